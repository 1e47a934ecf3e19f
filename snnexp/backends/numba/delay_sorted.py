"""Large static projections with varied delays, delivered in the step before they arrive.

A ring buffer with one row per delay would not fit in the CPU cache. Here, all synapses of one
source cell are sorted by partition and delay, whatever their target population. A spike stays
pending, and each step adds its next segment to a single input vector that stays in the cache.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from snnexp.backends.connectivity.connections import Connections, select_values
from snnexp.backends.connectivity.generated import SOURCES_PER_BLOCK
from snnexp.backends.numba.buffers import get_input_row
from snnexp.backends.numba.compiler.kernels import Kernel, inlined
from snnexp.backends.numba.compiler.records import Record
from snnexp.backends.numba.partitions import Partitions, Shard
from snnexp.backends.numba.restart import StateArray
from snnexp.backends.numba.storage import sort_by_key
from snnexp.backends.spec import ConnectionBlock, PopulationSpec, ProjectionSpec
from snnexp.lanes import allocate_aligned, get_width, load, offset, prefetch, store
from snnexp.utils.memory import validate_memory
from snnexp.utils.time_grid import to_steps

_MIN_SYNAPSE_COUNT = 2**20  # from one population; fewer have a ring buffer that fits in the cache
_MIN_SYNAPSES_PER_DELAY = 4  # from one cell, on average
_PREFETCH_DISTANCE = 6  # segments
_PREFETCH_LENGTH = 256  # synapses; the hardware prefetcher follows longer segments
_ALWAYS = 2**62  # a step that no run reaches


class _Origin(NamedTuple):
    """The synapses of one projection onto one population, in blocks of source cells."""

    target: PopulationSpec
    receptor: str
    block_sizes: np.ndarray
    get_block: Callable[[int], Connections]


def select_delay_sorted(specs: Sequence[ProjectionSpec], dt: float) -> list[ProjectionSpec]:
    """Return the projections of `specs` for which this storage is faster than a ring buffer."""
    selected = []
    candidates = [
        spec
        for spec in specs
        if spec.synapse_model == "StaticSynapse" and np.ndim(spec.storage.parameters["delay"])
    ]
    for source, members in _group_by_source(candidates).items():
        count = sum(spec.synapse_count for spec in members)
        max_delay = max(np.max(spec.storage.parameters["delay"]) for spec in members) / dt
        if count >= max(_MIN_SYNAPSE_COUNT, _MIN_SYNAPSES_PER_DELAY * max_delay * source.size):
            selected += members
    return selected


def _group_by_source(specs: Sequence[ProjectionSpec]) -> dict[PopulationSpec, list[ProjectionSpec]]:
    groups: dict[PopulationSpec, list[ProjectionSpec]] = {}
    for spec in specs:
        if len(sources := {population for population, _ in spec.pre.members}) == 1:
            groups.setdefault(sources.pop(), []).append(spec)
    return groups


def _build_origins(spec: ProjectionSpec) -> list[_Origin]:
    if spec.generated and spec.pre.population and (target := spec.post.population):
        return [
            _Origin(target, spec.receptor_type, spec.generated.block_sizes, spec.generated.draw)
        ]
    return [_build_listed_origin(spec, block) for block in spec.iterate_blocks()]


def _build_listed_origin(spec: ProjectionSpec, block: ConnectionBlock) -> _Origin:
    block_count = -(-block.source.size // SOURCES_PER_BLOCK)
    starts, positions = sort_by_key(block.pre // SOURCES_PER_BLOCK, block_count)
    order = np.empty_like(positions)
    order[positions] = np.arange(len(order))
    parameters = {
        k: select_values(v, block.synapses) for k, v in spec.connections.parameters.items()
    }

    def get_block(index: int) -> Connections:
        synapses = order[starts[index] : starts[index + 1]]
        values = {name: select_values(values, synapses) for name, values in parameters.items()}
        return Connections(block.pre[synapses], block.post[synapses], values)

    return _Origin(block.target, spec.receptor_type, np.diff(starts), get_block)


class DelaySortedSynapses:
    """The tables of `specs`, one per source population, and one input vector per partition."""

    def __init__(
        self, specs: list[ProjectionSpec], cells: Sequence[Any], partitions: Partitions, dt: float
    ) -> None:
        self.specs, self._cells, self._partitions, self._dt = specs, cells, partitions, dt
        origins = {
            source: [origin for spec in members for origin in _build_origins(spec)]
            for source, members in _group_by_source(specs).items()
        }
        targets = {(o.receptor, o.target.index) for members in origins.values() for o in members}
        self._dtype = cells[min(targets)[1]].dtype
        self._allocate_inputs(sorted(targets))
        self._tables = [
            kernel
            for source, members in origins.items()
            for kernel in self._build_table(cells[source.index], members)
        ]

    def _allocate_inputs(self, targets: list[tuple[str, int]]) -> None:
        """Lay out the input rows of all targets. A ring buffer of one row moves into the vector."""
        self._offsets: dict[tuple[str, Shard], int] = {}
        lengths = [0] * self._partitions.count
        for receptor, index in targets:
            for shard in self._cells[index].shards:
                self._offsets[receptor, shard] = lengths[shard.partition]
                lengths[shard.partition] += shard.input_buffers[receptor].row_length
        self._vectors = [allocate_aligned(length, self._dtype) for length in lengths]
        self._transfers = []
        for (receptor, shard), start in self._offsets.items():
            inputs = shard.input_buffers[receptor]
            row = self._vectors[shard.partition][start : start + inputs.row_length]
            inputs.busy_until = _ALWAYS
            if not inputs.ring_mask:
                inputs.move_to(row)
            data = Record(row=row, inputs=inputs)
            self._transfers.append(Kernel(_transfer_input, data, partition=shard.partition))

    def _build_table(self, source: Any, origins: list[_Origin]) -> list[Kernel]:
        partition_count = self._partitions.count
        maps = [self._map_targets(origin) for origin in origins]
        bases = np.full(partition_count, np.iinfo(np.int32).max)
        for partition_map, index_map in maps:
            np.minimum.at(bases, partition_map, index_map)
        max_index = max(
            (index_map - bases[partition_map]).max() for partition_map, index_map in maps
        )
        index_dtype = np.dtype(np.uint16 if max_index < 2**16 else np.uint32)
        maps = [(p, (index_map - bases[p]).astype(index_dtype)) for p, index_map in maps]
        block_starts = np.r_[0, np.sum([origin.block_sizes for origin in origins], axis=0).cumsum()]
        count = int(block_starts[-1])
        description = f"The {count:,} synapses from {source.spec.label}"
        validate_memory(description, count * (index_dtype.itemsize + self._dtype.itemsize + 1))
        targets, weights = np.empty(count, index_dtype), np.empty(count, self._dtype)

        def sort_block(index: int) -> np.ndarray:
            blocks = [origin.get_block(index) for origin in origins]
            return self._sort_block(blocks, maps, int(block_starts[index]), targets, weights)

        with ThreadPoolExecutor(self._partitions.thread_count) as pool:
            counts = list(pool.map(sort_block, range(len(block_starts) - 1)))
        starts, rows = _index_segments(counts)
        max_delay = max(block.shape[2] for block in counts)
        kernels = []
        for partition in np.flatnonzero(bases < np.iinfo(np.int32).max).tolist():
            data = Record(
                spikes=self._partitions.get_spikes(source.shards, partition),
                accepts_spikes=True,
                rows=np.ascontiguousarray(rows[:, partition]),
                starts=starts,
                targets=targets,
                weights=weights,
                inputs=self._vectors[partition][bases[partition] :],
                pending_count=allocate_aligned(1, np.int64),
                pending=np.empty(0, np.int64),
                segments=np.empty(0, np.int64),
            )
            reserve = partial(_reserve_pending, data, source, max_delay)
            kernels.append(Kernel(_deliver_segments, data, reserve, partition=partition))
        return kernels

    def _map_targets(self, origin: _Origin) -> tuple[np.ndarray, np.ndarray]:
        """Return each target cell's partition, and its index in that partition's vector."""
        shards = self._cells[origin.target.index].shards
        indices = [self._offsets[origin.receptor, s] + np.arange(s.size) for s in shards]
        partitions = np.repeat([s.partition for s in shards], [s.size for s in shards])
        return partitions.astype(np.int16), np.concatenate(indices)

    def _sort_block(
        self, blocks: list[Connections], maps: list, start: int, targets: Any, weights: Any
    ) -> np.ndarray:
        """Store `blocks` from `start`, and return the counts by source, partition and delay."""
        delays = [np.full(len(b.pre), to_steps(b.parameters["delay"], self._dt)) for b in blocks]
        max_delay = max(block_delays.max(initial=1) for block_delays in delays)
        counts = np.zeros((SOURCES_PER_BLOCK, self._partitions.count, max_delay), np.int32)
        for block, keys, (partition_map, _) in zip(blocks, delays, maps, strict=True):
            _count_segments(counts, block.pre, block.post, keys, partition_map)
        cursors = start + counts.cumsum() - counts.ravel()
        for block, keys, (_, index_map) in zip(blocks, delays, maps, strict=True):
            block_weights = np.full(len(keys), block.parameters["weight"], weights.dtype)
            _store_synapses(cursors, keys, block.post, block_weights, index_map, targets, weights)
        return counts

    @property
    def kernels(self) -> list[Kernel]:
        transfers = (k for k in self._transfers if k.data.inputs.ring is not k.data.row)
        return [*self._tables, *transfers]

    @property
    def has_pending_spikes(self) -> bool:
        return any(kernel.data.pending_count[0] for kernel in self._tables)

    def retire(self) -> None:
        """Deliver the pending spikes, but no new ones."""
        self.specs = []
        for kernel in self._tables:
            kernel.data.accepts_spikes = False

    def get_state_arrays(self) -> list[StateArray]:
        return [StateArray(kernel.partition, kernel.data.pending_count) for kernel in self._tables]


def _index_segments(counts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the first synapse of each segment, and the segments of each source and partition.

    The second array has shape (n_sources, n_partitions, 2): the first and the stop segment.
    """
    rows, first = [], 0
    for block in counts:
        max_delay = block.shape[2]
        firsts = first + max_delay * np.arange(block[..., 0].size).reshape(block.shape[:2])
        lengths = np.where(block, np.arange(1, max_delay + 1), 0).max(axis=2)
        rows.append(np.stack([firsts, firsts + lengths], axis=2))
        first += block.size
    starts = np.concatenate([[0], *(block.ravel() for block in counts)]).cumsum()
    return starts, np.concatenate(rows)


@njit(cache=True, nogil=True)
def _count_segments(counts: Any, pre: Any, post: Any, delays: Any, partition_map: Any) -> None:
    """Count each synapse in its segment, and replace its delay with that segment's index."""
    flat, (source_count, partition_count, max_delay) = counts.reshape(-1), counts.shape
    for k in range(len(pre)):
        row = (pre[k] & (source_count - 1)) * partition_count + partition_map[np.uint32(post[k])]
        delays[k] = row * max_delay + delays[k] - 1
        flat[np.uint64(delays[k])] += 1


@njit(cache=True, nogil=True)
def _store_synapses(
    cursors: Any, keys: Any, post: Any, values: Any, index_map: Any, targets: Any, weights: Any
) -> None:
    for k in range(len(keys)):
        position = np.uint64(cursors[np.uint64(keys[k])])
        cursors[np.uint64(keys[k])] += 1
        targets[position], weights[position] = index_map[np.uint32(post[k])], values[k]


def _reserve_pending(data: Record, source: Any, max_delay: int, first: int, last: int) -> None:
    """Allocate for the worst case. Pages that are never written take no memory."""
    new_count = min(source.get_max_spike_count(first, last), len(data.spikes.ids) * max_delay)
    length = 2 * int(data.pending_count[0])
    if length + 2 * new_count + 2 > len(data.pending):
        pending, data.segments = np.empty((2, 2 * length + 4 * new_count + 2), np.int64)
        pending[:length] = data.pending[:length]
        data.pending = pending


def _deliver_segments(table: Any, now: int) -> None:
    segments, targets, weights, inputs = table.segments, table.targets, table.weights, table.inputs
    count = _list_segments(table)
    for k in range(-_PREFETCH_DISTANCE, count):
        if k + _PREFETCH_DISTANCE < count:
            start = segments[2 * (k + _PREFETCH_DISTANCE)]
            length = min(segments[2 * (k + _PREFETCH_DISTANCE) + 1] - start, _PREFETCH_LENGTH)
            _prefetch_range(offset(targets, start), length)
            _prefetch_range(offset(weights, start), length)
        if k >= 0:
            for i in range(segments[2 * k], segments[2 * k + 1]):
                inputs[targets[i]] += weights[i]


@inlined
def _list_segments(table: Any) -> int:
    """List the synapses that arrive in the next step, oldest spike first, and return how many."""
    pending, segments, starts, rows = table.pending, table.segments, table.starts, table.rows
    pending_count, kept_count, count = table.pending_count[0], 0, 0
    for k in range(table.spikes.count * table.accepts_spikes):
        first, stop = rows[2 * table.spikes.ids[k]], rows[2 * table.spikes.ids[k] + 1]
        pending[2 * pending_count], pending[2 * pending_count + 1] = first, stop
        pending_count += first < stop
    for k in range(pending_count):
        segment, stop = pending[2 * k], pending[2 * k + 1]
        segments[2 * count], segments[2 * count + 1] = starts[segment], starts[segment + 1]
        count += starts[segment] < starts[segment + 1]
        pending[2 * kept_count], pending[2 * kept_count + 1] = segment + 1, stop
        kept_count += segment + 1 < stop
    table.pending_count[0] = kept_count
    return count


@inlined
def _prefetch_range(pointer: Any, length: int) -> None:
    for i in range(0, length, get_width(pointer)):
        prefetch(offset(pointer, i))
    prefetch(offset(pointer, length - 1))


def _transfer_input(data: Any, now: int) -> None:
    """Move a row of the input vector to a ring buffer that other projections need too."""
    row, ring_row = data.row, get_input_row(data.inputs, now + 1)
    for i in range(0, data.inputs.row_length, get_width(row)):
        store(ring_row, i, load(ring_row, i) + load(row, i))
        store(row, i, 0)
