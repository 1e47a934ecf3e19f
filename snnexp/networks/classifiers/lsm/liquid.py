"""The liquid of Maass, Natschläger and Markram (2002): a grid of cells with dynamic synapses."""

from dataclasses import field
from math import pi, prod
from types import ModuleType
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from snnexp.errors import InputError
from snnexp.networks.network import BaseNetwork, Probability, State
from snnexp.networks.neurons import NeuronChoice, weight_unit
from snnexp.networks.wiring import RECEPTOR_SIGNS
from snnexp.utils.memory import validate_memory

Grid = Annotated[list[PositiveInt], Field(min_length=3, max_length=3)]

# The paper's cell, of 1 MΩ and held by a current at its reset, 1.5 mV below threshold. With ten
# times the resistance and the gap it fires just the same, and other neuron models can be fitted.
CELL = {
    "tau_m": 30.0,
    "cm": 3.0,
    "v_rest": -65.0,
    "v_reset": -65.0,
    "v_thresh": -50.0,
    "tau_syn_E": 3.0,
    "tau_syn_I": 6.0,
}
REFRACTORY = np.array([3.0, 2.0])  # ms; here and below, excitatory and then inhibitory
INPUT_WEIGHT_FACTOR = np.array([1.0, 0.5])  # by target type
UNSUPPORTED_NEURONS = {
    "izhikevich": "dynamic synapses need a synaptic time constant, and it has none"
}
NO_LIQUID_CONTROL = "same read-out, no liquid"
INHIBITORY_FRACTION = 0.2
MAX_DISTANCE = 4  # in units of `reach`; beyond it, the probability is below 1e-7


class SynapseMeans(NamedTuple):
    """Mean parameters, indexed by source type and target type (excitatory, inhibitory)."""

    probability: Any = ((0.3, 0.2), (0.4, 0.1))
    weight: Any = ((30.0, 60.0), (-19.0, -19.0))  # nA
    delay: Any = ((1.5, 0.8), (0.8, 0.8))  # ms, as are the last two
    U: Any = ((0.5, 0.05), (0.25, 0.32))
    tau_rec: Any = ((1100.0, 125.0), (700.0, 144.0))
    tau_facil: Any = ((50.0, 1200.0), (20.0, 60.0))


class Liquid(NeuronChoice, BaseNetwork, abstract=True):
    """The settings and connectivity that the liquid classifier and forecaster share."""

    grid: Grid = field(default_factory=lambda: [8, 8, 8])
    """Number of neurons along each of the three axes."""
    reach: PositiveFloat = 2.0
    """Length constant in grid units: connection probability is C exp(-(distance / reach)²)."""
    recurrence: NonNegativeFloat = 1.0
    """Factor on the paper's recurrent weights."""
    fan_in: PositiveFloat = 8.0
    """Mean number of input channels per neuron."""
    input_inhibition: Probability = 0.5
    """Fraction of input synapses that are inhibitory."""
    input_weight: PositiveFloat | None = None
    """Scale of the input weights (nA); None calibrates it to give `drive`."""
    drive: PositiveFloat = 5.0
    """RMS potential caused by the input, as a multiple of the rest-to-threshold distance."""
    tau_state: PositiveFloat = 30.0
    """Time constant of the filter between spikes and the read-out (ms)."""

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if reason := UNSUPPORTED_NEURONS.get(self.neuron):
            raise InputError(f"network={self.name} cannot use neuron={self.neuron}: {reason}.")

    def needs(self, learning: bool = False) -> set[str]:
        return {self.cell_type(CELL), "SpikeSourceArray", "StaticSynapse", "TsodyksMarkramSynapse"}

    def draw_liquid(self, inputs: np.ndarray) -> State:
        """Return the neuron types and synapse lists.

        `inputs` (time, channel) holds input spikes filtered with tau_m, and calibrates the input
        weight.
        """
        size, rng = prod(self.grid), self.stream("liquid")
        neighbour_count = min(size, 4 / 3 * pi * (MAX_DISTANCE * self.reach + 1) ** 3)
        n_bytes = 60 * size * (neighbour_count + self.fan_in)
        validate_memory(f"Wiring a liquid of {size:,} cells", n_bytes)
        kinds = (rng.permutation(size) < round(INHIBITORY_FRACTION * size)).astype(int)
        return {
            "kinds": kinds,
            "recurrent": self._draw_recurrent_synapses(
                np.argwhere(np.ones(self.grid, bool)), kinds, rng
            ),
            "feeding": self._draw_input_synapses(inputs, kinds, rng),
        }

    def build_liquid(
        self, sim: ModuleType, wiring: State, n_inputs: int, copies: int = 1
    ) -> list[Any]:
        """Return the populations "input" and "liquid" and their projections.

        The populations hold `copies` unconnected copies of the network.
        """
        size = len(wiring["kinds"])
        source = sim.Population(copies * n_inputs, sim.SpikeSourceArray(), label="input")
        cell = CELL | {"tau_refrac": np.tile(REFRACTORY[wiring["kinds"]], copies)}
        liquid = self.layer(sim, copies * size, "liquid", cell)
        parts = [source, liquid]
        for pre, rows, synapse in (
            (source, wiring["feeding"], sim.StaticSynapse),
            (liquid, wiring["recurrent"], sim.TsodyksMarkramSynapse),
        ):
            connections = np.tile(rows, (copies, 1))
            offsets = np.outer(np.arange(copies), [pre.size // copies, size])
            connections[:, :2] += offsets.repeat(len(rows), axis=0)
            connections[:, 3] = np.maximum(connections[:, 3], self.timestep)
            for receptor, sign in RECEPTOR_SIGNS.items():
                if len(selected := connections[sign * connections[:, 2] > 0]):
                    selected[:, 2] *= sign * weight_unit(liquid, inhibitory=sign < 0)
                    columns = SynapseMeans._fields[1 : rows.shape[1] - 1]
                    connector = sim.FromListConnector(selected, columns)
                    names = {"receptor_type": receptor, "label": f"{receptor} from {pre.label}"}
                    parts.append(sim.Projection(pre, liquid, connector, synapse(), **names))
        return parts

    def _draw_recurrent_synapses(
        self, positions: np.ndarray, kinds: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return rows of source, target, weight, delay, U, tau_rec and tau_facil."""
        pairs = KDTree(positions).query_pairs(MAX_DISTANCE * self.reach, output_type="ndarray")
        pre, post = np.divmod(np.sort(np.r_[pairs, pairs[:, ::-1]] @ [len(kinds), 1]), len(kinds))
        falloff = np.exp(-((positions[pre] - positions[post]) ** 2).sum(axis=1) / self.reach**2)
        probability = np.array(SynapseMeans().probability)[kinds[pre], kinds[post]] * falloff
        is_connected = rng.random(len(pre)) < probability
        pre, post = pre[is_connected], post[is_connected]
        mean = SynapseMeans(*(np.array(table)[kinds[pre], kinds[post]] for table in SynapseMeans()))
        weight = self.recurrence * mean.weight * rng.exponential(size=len(pre))
        U, *taus = (_draw_positive_normal(m, rng) for m in (mean.U, mean.tau_rec, mean.tau_facil))
        return np.column_stack([pre, post, weight, mean.delay, np.minimum(U, 1), *taus])

    def _draw_input_synapses(
        self, inputs: np.ndarray, kinds: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return rows of channel, target, weight and delay."""
        shape = inputs.shape[1], len(kinds)
        count = max(round(min(self.fan_in, shape[0]) * shape[1]), 1)
        pre, post = np.divmod(rng.choice(prod(shape), count, replace=False), shape[1])
        is_inhibitory = rng.random(count) < self.input_inhibition
        sizes = INPUT_WEIGHT_FACTOR[kinds[post]] * rng.exponential(size=count)
        # Inhibitory currents last longer, so they are made smaller to carry the same charge.
        weight = sizes * np.where(is_inhibitory, -CELL["tau_syn_E"] / CELL["tau_syn_I"], 1)
        if (scale := self.input_weight) is None:
            jumps = np.where(is_inhibitory, -sizes, sizes) * CELL["tau_syn_E"] / CELL["cm"]
            potentials = inputs @ csr_array((jumps, (pre, post)), shape)
            if not potentials.any():
                raise InputError("The training data makes no input spike that reaches the liquid.")
            gap = CELL["v_thresh"] - CELL["v_reset"]
            scale = self.drive * gap / np.sqrt(np.mean(potentials**2))
        return np.column_stack([pre, post, scale * weight, np.zeros(count)])


def _draw_positive_normal(means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw normal values with deviation `means` / 2; redraw negative ones uniformly."""
    factors = rng.normal(1, 0.5, len(means))
    return means * np.where(factors > 0, factors, 2 - rng.uniform(0, 2, len(means)))
