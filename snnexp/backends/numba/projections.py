"""Chooses how each projection is stored, and reads and writes its synapses."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from snnexp.backends.connectivity.connections import Values, select_values, to_scalar_if_uniform
from snnexp.backends.connectivity.convolution import ConvolutionConnector
from snnexp.backends.connectivity.low_rank import LowRankConnector
from snnexp.backends.numba.columns import read_dense_columns, write_dense_columns
from snnexp.backends.numba.compiler.kernels import Kernel
from snnexp.backends.numba.convolution import build_convolution_kernel
from snnexp.backends.numba.delay_sorted import DelaySortedSynapses, select_delay_sorted
from snnexp.backends.numba.gap_junctions import GapJunctions
from snnexp.backends.numba.low_rank import build_low_rank_kernel
from snnexp.backends.numba.partitions import Partitions
from snnexp.backends.numba.restart import StateArray
from snnexp.backends.numba.storage import MatrixStorage, fits_matrix
from snnexp.backends.numba.synapse_sets import SynapseSet
from snnexp.backends.spec import (
    ConnectionBlock,
    NetworkSpec,
    ProjectionSpec,
    SynapseIndices,
    locate_synapses,
)
from snnexp.backends.standard_models.release import QUANTAL_MODELS, add_release_defaults
from snnexp.backends.standard_models.stdp import convert_vogels_parameters
from snnexp.utils.time_grid import to_steps

_MAX_UNMERGED_COUNT = 4  # of projections between two populations, each in its own best layout
_COMPACT_KERNELS: dict[type, Callable[..., Kernel]] = {
    ConvolutionConnector: build_convolution_kernel,
    LowRankConnector: build_low_rank_kernel,
}


def has_compact_kernel(spec: ProjectionSpec) -> bool:
    """Return whether a kernel can run `spec` without listing its synapses."""
    is_whole = bool(spec.pre.population and spec.post.population)
    return (
        is_whole and spec.compact is not None and type(spec.compact.connector) in _COMPACT_KERNELS
    )


class Projection:
    """A projection's handle. Writing to unlisted synapses first moves them to a `SynapseSet`."""

    def __init__(self, spec: ProjectionSpec, owner: "Projections") -> None:
        self.spec, self._owner = spec, owner
        # For each block: its synapses, their set, and their indices in it unless they are all.
        self.blocks: list[tuple[SynapseIndices, tuple[SynapseSet, np.ndarray | None]]] = []

    def read(self, synapses: np.ndarray) -> np.ndarray:
        weights = np.empty(len(synapses))
        for (synapse_set, positions), selection, indices in locate_synapses(self.blocks, synapses):
            weights[selection] = synapse_set.read(
                indices if positions is None else positions[indices]
            )
        return weights

    def write(self, name: str, synapses: np.ndarray, values: Values) -> None:
        if self.spec.is_electrical:
            self._owner.gap_junctions.invalidate_kernels()
        elif not self.blocks:
            self._owner.make_writable(self)
        for (synapse_set, positions), selection, indices in locate_synapses(self.blocks, synapses):
            indices = indices if positions is None else positions[indices]
            synapse_set.write(name, indices, select_values(values, selection), self._owner.step)

    def read_columns(self, targets: np.ndarray) -> np.ndarray | None:
        storages = self._get_matrices()
        return read_dense_columns(storages, self.spec, targets) if storages else None

    def write_columns(self, targets: np.ndarray, matrix: np.ndarray) -> bool:
        storages, step = self._get_matrices(), self._owner.step
        return bool(storages) and write_dense_columns(storages, self.spec, targets, matrix, step)

    def _get_matrices(self) -> list[MatrixStorage]:
        """Return each shard's storage, if they form one matrix between whole populations."""
        storages = [group.storage for _, group in self.blocks[0][1][0].groups]
        is_whole = self.spec.pre.population and self.spec.post.population
        return storages if is_whole and isinstance(storages[0], MatrixStorage) else []


class _Block(NamedTuple):
    projection: Projection
    connections: ConnectionBlock
    parameters: dict[str, Values]


class Projections:
    """All projections of a network. `cells` is the engine's list of populations."""

    def __init__(self, network: NetworkSpec, cells: Sequence[Any], partitions: Partitions) -> None:
        self._network, self._cells, self._partitions = network, cells, partitions
        self.handles: list[Projection] = []
        self._compact_kernels: dict[ProjectionSpec, Kernel] = {}
        self._sets: list[SynapseSet] = []
        self.gap_junctions = GapJunctions(network, cells)
        self._delay_sorted: list[DelaySortedSynapses] = []
        self._removed_specs: set[ProjectionSpec] = set()  # from `_delay_sorted`, since the last run

    @property
    def step(self) -> int:
        return self._network.step

    def build_new(self) -> None:
        """Build the projections of the network that have no handle yet."""
        specs = self._network.projections[len(self.handles) :]
        handles = [Projection(spec, self) for spec in specs]
        self.handles += handles
        self._build_delay_sorted(selected := select_delay_sorted(specs, self._network.dt))
        if electrical := [spec for spec in specs if spec.is_electrical]:
            self.gap_junctions.invalidate_kernels()
        excluded = {*selected, *electrical}
        for spec in filter(has_compact_kernel, specs):
            if kernel := self._build_compact_kernel(spec):
                self._compact_kernels[spec] = kernel
                excluded.add(spec)
        self._build_sets([handle for handle in handles if handle.spec not in excluded])

    def make_writable(self, projection: Projection) -> None:
        self._compact_kernels.pop(projection.spec, None)
        self._removed_specs.add(projection.spec)
        self._build_sets([projection])

    def get_kernels(self) -> list[Kernel]:
        """Return the kernels for the next run, after rebuilding the tables that lost a member."""
        for tables in self._delay_sorted.copy():
            if not self._removed_specs.isdisjoint(specs := tables.specs):
                tables.retire()
                self._build_delay_sorted([s for s in specs if s not in self._removed_specs])
            if not tables.specs and not tables.has_pending_spikes:
                self._delay_sorted.remove(tables)
        self._removed_specs.clear()
        items: list[Any] = [*self._sets, *self._delay_sorted]
        kernels = [kernel for item in items for kernel in item.kernels]
        return [*self._compact_kernels.values(), *kernels]

    def get_state_arrays(self) -> list[StateArray]:
        items: list[Any] = [*self._sets, *self._delay_sorted]
        return [state for item in items for state in item.get_state_arrays()]

    def _build_delay_sorted(self, specs: list[ProjectionSpec]) -> None:
        if specs:
            tables = DelaySortedSynapses(specs, self._cells, self._partitions, self._network.dt)
            self._delay_sorted.append(tables)

    def _build_compact_kernel(self, spec: Any) -> Kernel | None:
        """Return None if the target is divided, which happens only if it was built earlier."""
        source, target = (self._cells[end.population.index] for end in (spec.pre, spec.post))
        if len(target.shards) > 1:
            return None
        shard, delay = target.shards[0], int(to_steps(spec.max_delay, self._network.dt))
        inputs, connector = shard.input_buffers[spec.receptor_type], spec.compact.connector
        inputs.reserve(delay, self.step)
        spikes = self._partitions.get_spikes(source.shards, shard.partition)
        kernel = _COMPACT_KERNELS[type(connector)](connector, spikes, inputs, delay)
        kernel.partition = shard.partition
        return kernel

    def _build_sets(self, projections: list[Projection]) -> None:
        """Merge numerous sparse blocks of one kind, so that a step does not visit each."""
        blocks = [block for projection in projections for block in _split_projection(projection)]
        keys = [_get_merge_key(block) for block in blocks]
        counts = Counter(keys)
        groups: dict[Hashable, list[_Block]] = {}
        for index, (key, block) in enumerate(zip(keys, blocks, strict=True)):
            _, source, target, pre, post = block.connections
            is_merged = counts[key] > _MAX_UNMERGED_COUNT
            is_merged = is_merged and not fits_matrix(
                pre, post, source.size, target.size, np.float32
            )
            groups.setdefault(key if is_merged else index, []).append(block)
        for members in groups.values():
            self._build_set(members)

    def _build_set(self, blocks: list[_Block]) -> None:
        (projection, (_, source, target, pre, post), parameters), is_merged = (
            blocks[0],
            len(blocks) > 1,
        )
        positions: list[Any] = [None]
        if is_merged:
            pre, post, parameters, positions = _merge_blocks(blocks)
        ends = self._cells[source.index], self._cells[target.index]
        context = self._partitions, self._network
        synapse_set = SynapseSet(
            projection.spec, ends, (pre, post), parameters, *context, is_merged
        )
        self._sets.append(synapse_set)
        for block, block_positions in zip(blocks, positions, strict=True):
            block.projection.blocks.append(
                (block.connections.synapses, (synapse_set, block_positions))
            )


def _split_projection(projection: Projection) -> list[_Block]:
    spec = projection.spec
    parameters = spec.connections.parameters.copy()
    if spec.synapse_model == "TsodyksMarkramSynapse":
        parameters["tau_syn"] = spec.get_synaptic_time_constants()
    elif spec.synapse_model in QUANTAL_MODELS:
        parameters = add_release_defaults(parameters)
    elif spec.timing_rule == "Vogels2011Rule":
        parameters = convert_vogels_parameters(parameters)
    return [
        _Block(
            projection, block, {k: select_values(v, block.synapses) for k, v in parameters.items()}
        )
        for block in spec.iterate_blocks()
    ]


def _get_merge_key(block: _Block) -> Hashable:
    """Return equal keys for blocks that one kernel can run. STDP's traces belong to the cells."""
    spec, (_, source, target, _, _) = block.projection.spec, block.connections
    names = ("tau_plus", "tau_minus", "tau_slow") if spec.is_plastic else ()
    time_constants = (np.asarray(block.parameters.get(name, 0.0)).tobytes() for name in names)
    return source, target, spec.receptor_type, spec.synapse_model, spec.timing_rule, *time_constants


def _merge_blocks(
    blocks: list[_Block],
) -> tuple[np.ndarray, np.ndarray, dict[str, Values], list[np.ndarray]]:
    """Return all synapses sorted by target, and the position of each block's synapses."""
    sizes = [len(block.connections.pre) for block in blocks]
    pre = np.concatenate([block.connections.pre for block in blocks])
    post = np.concatenate([block.connections.post for block in blocks])
    order = np.argsort(post, kind="stable")
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    parameters = {}
    for name in blocks[0].parameters:
        values = [
            np.full(n, block.parameters[name]) for n, block in zip(sizes, blocks, strict=True)
        ]
        parameters[name] = to_scalar_if_uniform(np.concatenate(values)[order])
    return pre[order], post[order], parameters, np.split(positions, np.cumsum(sizes)[:-1])
