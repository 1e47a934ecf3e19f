"""The typed description of a network, in PyNN's units (ms, mV, nA, nF, µS) and signs.

These objects are the only store of a network's data. The PyNN front end modifies them, and an
engine reads them. They are hashable by identity and hold no reference to the front end.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from snnexp.backends.connectivity.compact import CompactConnections
from snnexp.backends.connectivity.connections import (
    Connections,
    Values,
    select_values,
    to_scalar_if_uniform,
)
from snnexp.backends.connectivity.generated import GeneratedConnections
from snnexp.backends.standard_models.release import STOCHASTIC_MODELS
from snnexp.backends.standard_models.waveforms import WAVEFORMS, compute_active_mask
from snnexp.errors import UnsupportedError

SynapseIndices = np.ndarray | slice  # indices into `ProjectionSpec.connections`
ALL_SYNAPSES = slice(None)
Storage = Connections | CompactConnections | GeneratedConnections
Block = TypeVar("Block")
# In NEST, a current takes two steps to reach a cell. Engines send it that much earlier, so only
# the first two steps of a simulation, or after a change, are affected.
CURRENT_LATENCY_STEPS = 2
_RENEWAL_MODELS = ("SpikeSourceGamma", "SpikeSourceInhGamma", "SpikeSourcePoissonRefractory")


class SpikeSchedule(NamedTuple):
    """Cell `ids[k]` fires in step `steps[k]`. Both are int64, sorted by step, then id."""

    ids: np.ndarray = np.empty(0, np.int64)
    steps: np.ndarray = np.empty(0, np.int64)


@dataclass(eq=False)
class PopulationSpec:
    """Cells of one model, with their parameters, initial state and recorded variables."""

    label: str
    model: str
    """The name of the standard cell type, such as "IF_curr_exp"."""
    size: int
    index: int
    """The index in `NetworkSpec.populations`."""
    offset: int
    """The network-wide id of the first cell."""
    receptor_types: tuple[str, ...] = ()
    """Empty for spike sources."""
    conductance_based: bool = False
    voltage_based_synapses: bool = False
    """Whether weights are voltage steps in mV."""
    cell_type: object = None
    """The user's cell type object. Needed only to run a custom cell type."""
    parameters: dict[str, np.ndarray] = field(default_factory=dict)
    """Arrays of shape (size,), or (size, length) for a sequence such as `tau_eta`.

    A change replaces the dictionary and the changed arrays.
    """
    initial_state: dict[str, np.ndarray] = field(default_factory=dict)
    """Arrays of shape (size,). Synaptic currents always start at 0 and are absent."""
    schedule: SpikeSchedule = field(default_factory=SpikeSchedule)
    """The spikes of a SpikeSourceArray."""
    spike_mask: np.ndarray | None = None
    """Whether each cell's spikes are recorded, or None if none are."""
    sampled_indices: dict[str, np.ndarray] = field(default_factory=dict)
    """The sorted indices of the recorded cells, by state variable. A change replaces the array."""

    @property
    def is_random_source(self) -> bool:
        """Whether the cells are spike sources whose spike times the engine draws."""
        return not self.receptor_types and not self.is_scheduled

    @property
    def is_renewal_source(self) -> bool:
        """Whether the front end draws `schedule` before each run, by `stochastic_cells.renewal`."""
        return self.model in _RENEWAL_MODELS

    @property
    def is_scheduled(self) -> bool:
        """Whether the engine replays `schedule`."""
        return self.model == "SpikeSourceArray" or self.is_renewal_source

    @property
    def is_stochastic(self) -> bool:
        """Whether the spikes depend on the seed."""
        return self.is_random_source or self.is_renewal_source or self.model == "GIF_cond_exp"

    @property
    def is_point_neuron(self) -> bool:
        """Whether each receptor has parameters and a variable named "<receptor>.<name>"."""
        return self.model.startswith("PointNeuron(")

    def get_time_constant_name(self, receptor_type: str) -> str:
        """Return the name that the decay time constant of `receptor_type` has, if there is one."""
        if self.is_point_neuron:
            return f"{receptor_type}.tau_syn"
        return "tau_syn_I" if receptor_type == "inhibitory" else "tau_syn_E"


@dataclass(eq=False)
class CellGroup:
    """The cells at one end of a projection: a population, a view or an assembly."""

    members: list[tuple[PopulationSpec, np.ndarray]]
    """Populations with the indices of their selected cells, in the order of the group."""
    population: PopulationSpec | None = None
    """The population, if the group is one whole population."""

    @cached_property
    def size(self) -> int:
        return sum(len(indices) for _, indices in self.members)

    def get_cell_ids(self) -> np.ndarray:
        """Return the network-wide id of each cell."""
        return np.concatenate([population.offset + indices for population, indices in self.members])

    def get_index_maps(self) -> dict[PopulationSpec, np.ndarray | None]:
        """Return, by population, each cell's index in it, or -1. None is the identity map."""
        if self.population:
            return {self.population: None}
        index_maps = {p: np.full(self.size, -1, np.int32) for p, _ in self.members}
        start = 0
        for population, indices in self.members:
            index_maps[population][start : start + len(indices)] = indices
            start += len(indices)
        return dict(index_maps)


class ConnectionBlock(NamedTuple):
    """The synapses of a projection from one whole population to another."""

    synapses: SynapseIndices
    source: PopulationSpec
    target: PopulationSpec
    pre: np.ndarray  # indices in `source`
    post: np.ndarray  # indices in `target`


@dataclass(eq=False)
class ProjectionSpec:
    """Synapses of one model from one group of cells to one receptor of another."""

    label: str
    pre: CellGroup
    post: CellGroup
    receptor_type: str
    synapse_model: str
    """A class name in `standard_models.synapses`, such as "StaticSynapse"."""
    storage: Storage
    """Read through `connections`, `compact` and `generated`."""
    timing_rule: str | None = None
    """For STDP, a class name in `standard_models.stdp`, such as "SpikePairRule"."""
    weight_dependence: str | None = None
    """For STDP, a class name in `standard_models.stdp`, such as "AdditiveWeightDependence"."""

    @property
    def is_plastic(self) -> bool:
        return self.synapse_model == "STDPMechanism"

    @property
    def is_stochastic(self) -> bool:
        return self.synapse_model in STOCHASTIC_MODELS

    @property
    def is_electrical(self) -> bool:
        return self.synapse_model == "ElectricalSynapse"

    @property
    def compact(self) -> CompactConnections | None:
        """The compact connector, until a parameter of any synapse is changed."""
        return self.storage if isinstance(self.storage, CompactConnections) else None

    @property
    def generated(self) -> GeneratedConnections | None:
        """The synapses as blocks that are drawn on demand, until any parameter is changed."""
        return self.storage if isinstance(self.storage, GeneratedConnections) else None

    @cached_property
    def connections(self) -> Connections:
        """Every synapse, sorted by target. The first access lists compact or generated synapses.

        The weights are those last assigned, from which learning starts after a reset.
        """
        storage = self.storage
        return storage if isinstance(storage, Connections) else storage.expand(self.label)

    @property
    def synapse_count(self) -> int:
        return self.storage.synapse_count

    @property
    def max_delay(self) -> float:
        """The longest delay in ms."""
        if self.generated:
            return self.generated.delay_range[1]
        return float(np.max(self.storage.parameters["delay"]))

    @property
    def weight_sign(self) -> int:
        """The factor that makes inhibitory weights negative, as in NEST, also for conductances."""
        is_conductance = all(population.conductance_based for population, _ in self.post.members)
        return -1 if self.receptor_type == "inhibitory" and is_conductance else 1

    @cached_property
    def column_starts(self) -> np.ndarray:
        """The synapses onto target `j` are `column_starts[j]` to `column_starts[j + 1] - 1`."""
        post = self.connections.post
        return np.searchsorted(post, np.arange(self.post.size + 1, dtype=post.dtype))

    def find_synapses(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the synapses onto `targets`, and the index in `targets` of each one's target."""
        starts = self.column_starts[targets]
        counts = self.column_starts[targets + 1] - starts
        synapses = np.arange(counts.sum()) + np.repeat(starts - counts.cumsum() + counts, counts)
        return synapses, np.repeat(np.arange(len(targets)), counts)

    def iterate_blocks(self) -> Iterator[ConnectionBlock]:
        """Yield one block for each pair of populations that the projection connects."""
        sources, targets = self.pre.get_index_maps(), self.post.get_index_maps()
        all_pre, all_post, _ = self.connections
        for source, source_map in sources.items():
            pre = all_pre if source_map is None else source_map[all_pre]
            for target, target_map in targets.items():
                post = all_post if target_map is None else target_map[all_post]
                if len(sources) == len(targets) == 1:
                    yield ConnectionBlock(ALL_SYNAPSES, source, target, pre, post)
                elif len(synapses := np.flatnonzero((pre >= 0) & (post >= 0))):
                    yield ConnectionBlock(synapses, source, target, pre[synapses], post[synapses])

    def gather_target_values(self, get_values: Callable[[PopulationSpec], Values]) -> Values:
        """Return, for each synapse, its target's entry in `get_values(population)`."""
        values = [np.broadcast_to(get_values(p), p.size)[cells] for p, cells in self.post.members]
        return select_values(to_scalar_if_uniform(np.concatenate(values)), self.connections.post)

    def get_synaptic_time_constants(self) -> Values:
        """Return each target's time constant in ms, with which Tsodyks-Markram resources decay."""
        names = {p: p.get_time_constant_name(self.receptor_type) for p, _ in self.post.members}
        for population, name in names.items():
            if name not in population.parameters:
                raise UnsupportedError(
                    f"TsodyksMarkramSynapse requires target cells that have {name}."
                )
        time_constants = self.gather_target_values(lambda p: p.parameters[names[p]])
        if np.any(time_constants == self.connections.parameters["tau_rec"]):
            raise UnsupportedError(f"tau_rec must differ from the target cells' {name}.")
        return time_constants

    def get_writable_values(self, name: str) -> np.ndarray:
        """Return the stored values of parameter `name`, as one element per synapse."""
        self.storage = connections = self.connections
        values = connections.parameters[name]
        if not isinstance(values, np.ndarray):
            values = connections.parameters[name] = np.full(self.synapse_count, values)
        return values


def locate_synapses(
    blocks: list[tuple[SynapseIndices, Block]], synapses: np.ndarray
) -> Iterator[tuple[Block, SynapseIndices, np.ndarray]]:
    """Yield each block that holds any of `synapses`, which of them, and their indices in it.

    `blocks` pairs each `ConnectionBlock.synapses` with an engine's object for that block.
    """
    for members, block in blocks:
        if isinstance(members, slice):
            yield block, ALL_SYNAPSES, synapses
            continue
        indices = members.searchsorted(synapses).clip(max=len(members) - 1)
        if len(selection := np.flatnonzero(members[indices] == synapses)):
            yield block, selection, indices[selection]


@dataclass(eq=False)
class CurrentSourceSpec:
    """A current that is injected into cells."""

    model: str
    """The name of the PyNN class, such as "DCSource"."""
    dt: float
    parameters: dict[str, Any] = field(default_factory=dict)
    """Floats, or PyNN sequences for a StepCurrentSource."""
    targets: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    """Network-wide cell ids. They are only ever appended."""
    recording: list[tuple[int, np.ndarray]] | None = None
    """First arrival steps with amplitudes in nA, which add up. None if not recorded."""

    def record_amplitudes(self, first_step: int, amplitudes: np.ndarray) -> None:
        """Add the current that arrives from `first_step` on to the recording, if there is one."""
        if self.recording is not None:
            self.recording.append((first_step, amplitudes))

    @property
    def is_noisy(self) -> bool:
        """Whether the engine draws the current, independently for each target."""
        return self.model == "NoisyCurrentSource"

    def compute_amplitudes(self, step: int, step_count: int) -> np.ndarray:
        """Return the current in nA to send in each of the `step_count` steps after `step`."""
        arrival_steps = step + CURRENT_LATENCY_STEPS + np.arange(step_count)
        return WAVEFORMS[self.model](self.parameters, arrival_steps, self.dt)

    def is_active(self, steps: np.ndarray) -> np.ndarray:
        """Return whether each of `steps` lies between the parameters `start` and `stop`."""
        return compute_active_mask(self.parameters, steps, self.dt)


@dataclass(eq=False)
class NetworkSpec:
    """A network and its clock. The lists are only ever appended to."""

    dt: float
    """The time step in ms. Step n ends at time n * dt."""
    seed: int
    options: dict[str, Any] = field(default_factory=dict)
    """The backend's own options of `setup()`."""
    populations: list[PopulationSpec] = field(default_factory=list)
    projections: list[ProjectionSpec] = field(default_factory=list)
    """Only projections that have at least one synapse."""
    current_sources: list[CurrentSourceSpec] = field(default_factory=list)
    max_delay: float | None = None
    """The `max_delay` of `setup()` in ms, unless it is automatic."""
    step: int = 0
    """The number of simulated steps. The front end advances it after each `Engine.run`."""
    reset_count: int = 0
    trial_seed: int | None = None
    """The seed of the latest restart, if any."""
    restart_interval: int = 0
    """If not 0, the engine restores the initial state after each such number of steps."""

    @property
    def cell_count(self) -> int:
        return self.populations[-1].offset + self.populations[-1].size if self.populations else 0

    @property
    def is_plastic(self) -> bool:
        return any(projection.is_plastic for projection in self.projections)

    def build_seed_sequence(self) -> np.random.SeedSequence:
        """Return the seeds of random sources and noise. They differ after each reset."""
        trial_seeds = [] if self.trial_seed is None else [self.trial_seed]
        return np.random.SeedSequence([self.seed, self.reset_count, *trial_seeds])
