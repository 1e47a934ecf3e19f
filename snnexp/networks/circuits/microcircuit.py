"""The cortical microcircuit of Potjans and Diesmann (2014): 1 mm² of cortex in eight populations.

At full scale it has 77,169 neurons and 299 million synapses. It has no thalamic input. A reduced
in-degree is compensated as in van Albada, Helias and Diesmann (2015).
"""

from time import perf_counter
from types import ModuleType
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from snnexp.errors import InputError
from snnexp.networks.system import Layer, Result, Score, SpikingSystem

LABELS = "L23E", "L23I", "L4E", "L4I", "L5E", "L5I", "L6E", "L6I"
SIZES = np.array([20683, 5834, 21915, 5479, 4850, 1065, 14395, 2948])
EXTERNAL_INDEGREES = np.array([1600, 1500, 2100, 1900, 2000, 1900, 2900, 2100])
REFERENCE_RATES = np.array([0.903, 2.965, 4.414, 5.876, 7.569, 8.633, 1.105, 7.829])  # Hz
INITIAL_V_MEANS = -68.28, -63.16, -63.33, -63.45, -63.11, -61.66, -66.72, -61.43  # mV
INITIAL_V_DEVIATIONS = 5.36, 4.57, 4.74, 4.94, 4.94, 4.55, 5.46, 4.48
# Rows are targets, and columns are sources.
PROBABILITIES = np.array(
    [
        [0.1009, 0.1689, 0.0437, 0.0818, 0.0323, 0.0, 0.0076, 0.0],
        [0.1346, 0.1371, 0.0316, 0.0515, 0.0755, 0.0, 0.0042, 0.0],
        [0.0077, 0.0059, 0.0497, 0.135, 0.0067, 0.0003, 0.0453, 0.0],
        [0.0691, 0.0029, 0.0794, 0.1597, 0.0033, 0.0, 0.1057, 0.0],
        [0.1004, 0.0622, 0.0505, 0.0057, 0.0831, 0.3726, 0.0204, 0.0],
        [0.0548, 0.0269, 0.0257, 0.0022, 0.06, 0.3158, 0.0086, 0.0],
        [0.0156, 0.0066, 0.0211, 0.0166, 0.0572, 0.0197, 0.0396, 0.2252],
        [0.0364, 0.001, 0.0034, 0.0005, 0.0277, 0.008, 0.0658, 0.1443],
    ]
)
# The synapse counts for which drawing pairs with replacement gives these probabilities.
FULL_SYNAPSE_COUNTS = np.log1p(-PROBABILITIES) / np.log1p(-1 / np.outer(SIZES, SIZES))
CELL = {"cm": 0.25, "tau_m": 10.0, "tau_refrac": 2.0, "tau_syn_E": 0.5, "tau_syn_I": 0.5}
CELL |= {"v_rest": -65.0, "v_reset": -65.0, "v_thresh": -50.0}
RHEOBASE = (CELL["v_thresh"] - CELL["v_rest"]) * CELL["cm"] / CELL["tau_m"]  # nA
WEIGHT = 0.0878  # nA, for a postsynaptic potential of 0.15 mV
FULL_WEIGHTS = WEIGHT * np.tile([1.0, -4.0], (8, 4))
FULL_WEIGHTS[0, 2] *= 2
DELAYS = (1.5, 0.75) * 4  # ms, by source
RELATIVE_WEIGHT_DEVIATION, RELATIVE_DELAY_DEVIATION = 0.1, 0.5
EXTERNAL_RATE = 8.0  # Hz per external input

Scale = Annotated[float, Field(ge=0.001, le=10)]


class Microcircuit(SpikingSystem, name="microcircuit"):
    """The spontaneous activity of four cortical layers, and the speed of its simulation."""

    timestep: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    neuron_scale: Scale = 1.0
    """Factor on the number of neurons."""
    indegree_scale: Scale = 1.0
    """Factor on the synapses per neuron. Weights and currents preserve the input's statistics."""
    drive: Literal["dc", "poisson"] = "dc"
    """External input: the mean current of the Poisson inputs, or their spikes."""
    duration: PositiveFloat = 1500.0
    """Simulated time in ms, including the transient."""
    transient: NonNegativeFloat = 500.0
    """Initial time in ms that the rates, the statistics and the timing exclude."""

    score = Score("rate_error", lower_is_better=True)

    def needs(self) -> set[str]:
        return {"IF_curr_exp", "StaticSynapse", "SpikeSourcePoisson"}

    def validate_parameters(self) -> None:
        super().validate_parameters()
        self.validate_steps("duration")
        if self.transient >= self.duration:
            raise InputError(
                f"network.transient must be below network.duration={self.duration:g}; "
                f"got {self.transient:g}."
            )
        if self.drive == "dc" and self.currents.min() <= RHEOBASE:
            raise InputError(
                f"With network.indegree_scale={self.indegree_scale:g}, the constant current is too "
                "weak to make every population fire. Add network.drive=poisson."
            )

    @property
    def sizes(self) -> list[int]:
        return np.rint(SIZES * self.neuron_scale).astype(int).tolist()

    @property
    def synapse_counts(self) -> np.ndarray:
        """Of shape (target, source), as are `weights`."""
        return np.rint(FULL_SYNAPSE_COUNTS * self.neuron_scale * self.indegree_scale).astype(int)

    @property
    def weights(self) -> np.ndarray:
        """The mean weights in nA, which keep the variance of the input at any in-degree."""
        return FULL_WEIGHTS / np.sqrt(self.indegree_scale)

    @property
    def currents(self) -> np.ndarray:
        """Each population's constant current in nA, which keeps the mean of the input."""
        recurrent = (FULL_SYNAPSE_COUNTS * FULL_WEIGHTS) @ REFERENCE_RATES / SIZES
        external = EXTERNAL_INDEGREES * WEIGHT * EXTERNAL_RATE
        missing_fraction = 1 - np.sqrt(self.indegree_scale)
        external *= missing_fraction if self.drive == "poisson" else 1
        return (missing_fraction * recurrent + external) * CELL["tau_syn_E"] / 1000

    def build(self, sim: ModuleType) -> list[Any]:
        """Create and connect the populations, and return them in the order of `LABELS`."""
        populations = [self._build_population(sim, index) for index in range(len(LABELS))]
        for target, source in np.argwhere(self.synapse_counts):
            weight, delay = self.weights[target, source], DELAYS[source]
            bounds = (0, np.inf) if weight > 0 else (-np.inf, 0)
            weights = weight, abs(weight) * RELATIVE_WEIGHT_DEVIATION, *bounds
            delays = delay, delay * RELATIVE_DELAY_DEVIATION, self.timestep / 2, np.inf
            synapse = sim.StaticSynapse(
                weight=sim.RandomDistribution("normal_clipped", weights),
                delay=sim.RandomDistribution("normal_clipped", delays),
            )
            connector = sim.FixedTotalNumberConnector(int(self.synapse_counts[target, source]))
            receptor = "excitatory" if weight > 0 else "inhibitory"
            ends = populations[source], populations[target]
            sim.Projection(*ends, connector, synapse, receptor_type=receptor)
        return populations

    def _build_population(self, sim: ModuleType, index: int) -> Any:
        size, label = self.sizes[index], LABELS[index]
        cell_type = sim.IF_curr_exp(i_offset=self.currents[index], **CELL)
        v = sim.RandomDistribution("normal", (INITIAL_V_MEANS[index], INITIAL_V_DEVIATIONS[index]))
        cells = sim.Population(size, cell_type, initial_values={"v": v}, label=label)
        if self.drive == "poisson":
            rate = EXTERNAL_RATE * EXTERNAL_INDEGREES[index] * self.indegree_scale
            sources = sim.Population(
                size, sim.SpikeSourcePoisson(rate=rate), label=f"{label} drive"
            )
            synapse = sim.StaticSynapse(weight=WEIGHT / np.sqrt(self.indegree_scale))
            sim.Projection(sources, cells, sim.OneToOneConnector(), synapse)
        cells.record("spikes")
        return cells

    def measure(self, data: Any) -> Result:
        with self.session() as sim:
            start = perf_counter()
            populations = self.build(sim)
            sim.run(self.timestep)  # simulators finish building in their first run
            build_seconds = perf_counter() - start
            sim.run_until(max(self.transient, self.timestep))
            start, timed_ms = perf_counter(), self.duration - sim.get_current_time()
            sim.run_until(self.duration)
            real_time_factor = 1000 * (perf_counter() - start) / max(timed_ms, self.timestep)
            layers = {cells.label: Layer(cells.size, cells.take_spikes()) for cells in populations}
        counts = np.array(
            [np.sum(layer.spikes.times > self.transient) for layer in layers.values()]
        )
        rates = 1000 * counts / self.sizes / (self.duration - self.transient)
        metrics = {
            "rate_error": np.abs(rates / REFERENCE_RATES - 1).mean(),
            "real_time_factor": real_time_factor,
            "build_seconds": build_seconds,
            "neuron_count": sum(self.sizes),
            "synapse_count": self.synapse_counts.sum(),
            "synaptic_event_rate": (rates * self.synapse_counts).sum(),
        }
        summary = (
            f"{metrics['neuron_count']:,} neurons and {metrics['synapse_count']:,} synapses took "
            f"{real_time_factor:.3g} s per simulated second. The rates differ from the full-scale "
            f"reference by {metrics['rate_error']:.1%} on average."
        )
        rows = [
            {"population": label, "rate (Hz)": f"{rate:.2f}", "reference (Hz)": f"{reference:.2f}"}
            for label, rate, reference in zip(LABELS, rates, REFERENCE_RATES, strict=True)
        ]
        return Result(summary, metrics, layers, self.duration, tables={"Firing rates": rows})
