"""Five layouts of synapses by presynaptic neuron, each with a kernel for static weights."""

from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numba import njit

from snnexp.backends.connectivity.connections import Values, to_scalar_if_uniform
from snnexp.backends.numba.buffers import (
    InputRingBuffer,
    SpikeBuffer,
    begin_spike_delivery,
    get_input_row,
)
from snnexp.backends.numba.compiler.kernels import inlined
from snnexp.backends.numba.compiler.records import Record
from snnexp.backends.numba.partitions import Shard
from snnexp.lanes import (
    allocate_aligned,
    get_lane_count,
    get_width,
    load,
    offset,
    pad_to_lanes,
    store,
    unpack_mask,
    where,
)

_MIN_DENSE_FRACTION = 0.2  # the fraction of connected pairs above which whole rows are faster
_MIN_DELAY_MATRIX_FRACTION = 0.7  # the same with varied delays, where rows are not vectorised
_MAX_MATRIX_DELAY = 255  # steps; an index into the distinct delays takes one byte


class SynapseGroup(NamedTuple):
    """The synapses from one population onto one shard, grouped by `post`. Delays are in steps."""

    spikes: SpikeBuffer
    source_size: int
    target: Shard
    receptor: str
    pre: np.ndarray
    post: np.ndarray  # indices in the shard
    weight: Values
    delay: Any

    @property
    def inputs(self) -> InputRingBuffer:
        return self.target.input_buffers[self.receptor]

    @property
    def dtype(self) -> np.dtype:
        return self.inputs.ring.dtype


def fits_matrix(
    pre: np.ndarray,
    post: np.ndarray,
    source_size: int,
    target_size: int,
    dtype: Any,
    density: float = _MIN_DENSE_FRACTION,
) -> bool:
    """Return whether at least `density` of all pairs are connected, and none twice."""
    is_dense = len(pre) >= density * source_size * pad_to_lanes(target_size, dtype)
    return is_dense and not _has_duplicate_pairs(pre, post, source_size)


def fits_delay_matrix(
    pre: np.ndarray, post: np.ndarray, source_size: int, target_size: int, dtype: Any, delays: Any
) -> bool:
    """Return whether `DelayMatrixStorage` suits synapses with `delays` in steps."""
    layout = pre, post, source_size, target_size, dtype, _MIN_DELAY_MATRIX_FRACTION
    return np.max(delays) <= _MAX_MATRIX_DELAY and fits_matrix(*layout)


def index_delays(delays: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct `delays` in steps, and the index of each delay among them."""
    is_present = np.bincount(np.ravel(delays)) > 0  # `np.unique` would sort all synapses
    return np.flatnonzero(is_present), (is_present.cumsum() - 1)[delays]


class Storage:
    """The base class of the layouts. Methods take indices into the group."""

    deliver: ClassVar[Any]  # the kernel for static weights

    def __init__(self, group: SynapseGroup, **fields: Any) -> None:
        self.pre, self.post, self.target = group.pre, group.post, group.target
        self.data = Record(spikes=group.spikes, inputs=group.inputs, **fields)

    def get_delays(self, synapses: np.ndarray) -> Any:
        return self.data.delay


class SharedWeightStorage(Storage):
    """A read-only layout with one weight. It is rounded like those of the other layouts."""

    def __init__(self, group: SynapseGroup, **fields: Any) -> None:
        self._group, weight = group, np.array([group.weight], group.dtype)
        super().__init__(group, weight=weight, delay=group.delay, **fields)

    def read(self, synapses: np.ndarray) -> np.ndarray:
        return np.full(len(synapses), self.data.weight[0], float)

    def replace(self, synapses: np.ndarray, weights: Values) -> SynapseGroup:
        """Return the group with other `weights` at `synapses`."""
        all_weights = np.full(len(self.pre), self._group.weight)
        all_weights[synapses] = weights
        return self._group._replace(weight=to_scalar_if_uniform(all_weights))


class BitmaskStorage(SharedWeightStorage):
    """One weight, one delay, and a bit for each pair of neurons."""

    def __init__(self, group: SynapseGroup) -> None:
        rows = np.zeros((group.source_size, group.inputs.row_length // 8), np.uint8)
        _set_bits(rows, group.pre, group.post)
        masks = rows.view(f"u{get_lane_count(group.dtype) // 8}")
        super().__init__(group, masks=masks)

    @staticmethod
    def deliver(rows: Any, now: int) -> None:
        input_row, weight = get_input_row(rows.inputs, now + rows.delay), rows.weight[0]
        n_blocks = rows.inputs.row_length // get_width(input_row)
        for k in range(begin_spike_delivery(rows, now)):
            masks = offset(rows.masks, rows.spikes.ids[k] * n_blocks)
            for block in range(n_blocks):
                i = block * get_width(input_row)
                store(
                    input_row, i, load(input_row, i) + where(unpack_mask(masks[block]), weight, 0)
                )


def _compute_stride(group: SynapseGroup) -> int:
    """An odd number of vectors per row spreads each column over all sets of the CPU cache."""
    return pad_to_lanes(group.target.size, group.dtype) | get_lane_count(group.dtype)


class MatrixStorage(Storage):
    """The base class of layouts with a matrix of weights, which is `absent` without a synapse."""

    def __init__(self, group: SynapseGroup, absent: float, **fields: Any) -> None:
        stride = _compute_stride(group)
        weights = allocate_aligned(group.source_size * stride, group.dtype)
        weights.fill(absent)
        self.matrix = weights.reshape(-1, stride)
        super().__init__(group, weights=weights, stride=stride, **fields)
        self.matrix[group.pre, group.post] = group.weight

    def read(self, synapses: np.ndarray) -> np.ndarray:
        return _gather(self.matrix, self.pre, self.post, synapses)

    def write(self, synapses: np.ndarray, weights: Values) -> None:
        _scatter(self.matrix, self.pre, self.post, synapses, np.full(len(synapses), weights))

    def get_row_delays(self, sources: np.ndarray) -> Any:
        """Return the delays in steps of `matrix[sources]`, or one delay for all of it."""
        return self.data.delay


class DenseStorage(MatrixStorage):
    """One delay, and a matrix of weights with NaN where there is no synapse."""

    def __init__(self, group: SynapseGroup) -> None:
        super().__init__(group, np.nan, delay=group.delay)

    @staticmethod
    def deliver(rows: Any, now: int) -> None:
        input_row = get_input_row(rows.inputs, now + rows.delay)
        for k in range(begin_spike_delivery(rows, now)):
            row = offset(rows.weights, rows.spikes.ids[k] * rows.stride)
            add_row(input_row, row, rows.inputs.row_length)


@inlined
def add_row(input_row: Any, row: Any, length: int) -> None:
    for block in range(length // get_width(row)):
        weights, summed = load(row, block * get_width(row)), load(input_row, block * get_width(row))
        store(input_row, block * get_width(row), summed + where(weights == weights, weights, 0))


class DelayMatrixStorage(MatrixStorage):
    """A matrix of weights, and a matrix of indices into the distinct delays.

    A pair without a synapse has the weight 0 and the index `delay_count`.
    """

    def __init__(self, group: SynapseGroup) -> None:
        delays, indices = index_delays(group.delay)
        shape = group.source_size, _compute_stride(group)
        self._delay_indices = np.full(shape, len(delays), np.uint8)
        self._delay_indices[group.pre, group.post] = indices
        super().__init__(
            group,
            0.0,
            delay_indices=self._delay_indices,
            delay_words=self._delay_indices.view(np.int64),
            delays=np.r_[delays, delays[0]],
            delay_count=len(delays),
            ring_offsets=allocate_aligned(len(delays) + 1, np.int64),
        )

    @cached_property
    def positions(self) -> np.ndarray:
        """The index of each synapse in the flat matrix."""
        return self.pre * np.int64(self.data.stride) + self.post

    def to_storage_order(self, values: Any, dtype: Any) -> np.ndarray:
        """Reorder `values` from the order of the group to that of the flat matrix."""
        ordered = np.zeros(self.matrix.size, dtype)
        ordered[self.positions] = values
        return ordered

    def get_delays(self, synapses: np.ndarray) -> np.ndarray:
        return self.data.delays[self._delay_indices[self.pre[synapses], self.post[synapses]]]

    def get_row_delays(self, sources: np.ndarray) -> np.ndarray:
        return self.data.delays[self._delay_indices[sources]]

    @staticmethod
    def deliver(rows: Any, now: int) -> None:
        for k in range(begin_delayed_delivery(rows, now)):
            add_delayed_row(rows, rows.spikes.ids[k])


@inlined
def begin_delayed_delivery(rows: Any, now: int) -> int:
    """Like `begin_spike_delivery`, and locate each delay's row in the ring buffer."""
    count = begin_spike_delivery(rows, now)
    if count:
        offsets, delays = rows.ring_offsets, rows.delays
        ring_mask, length = rows.inputs.ring_mask, rows.inputs.row_length
        for index in range(rows.delay_count + 1):
            offsets[index] = ((now + delays[index]) & ring_mask) * length
    return count


@inlined
def add_delayed_row(rows: Any, source: int) -> None:
    """Deliver a spike of `source` through a `DelayMatrixStorage`, 8 targets at a time.

    Their addresses differ, so all loads can precede the stores, which halves the time.
    """
    ring, offsets, start = rows.inputs.ring, rows.ring_offsets, source * rows.stride
    weights, words = offset(rows.weights, start), offset(rows.delay_words, start // 8)
    for k in range(rows.inputs.row_length // 8):
        low, high = (
            _load_sums(ring, offsets, weights, words[k], 0),
            _load_sums(ring, offsets, weights, words[k], 4),
        )
        for index, value in low + high:
            ring[index] = value
        ring, weights = offset(ring, 8), offset(weights, 8)


@inlined
def _load_sums(ring: Any, offsets: Any, weights: Any, word: int, first: int) -> tuple:
    return (
        _load_sum(ring, offsets, weights, word, first),
        _load_sum(ring, offsets, weights, word, first + 1),
        _load_sum(ring, offsets, weights, word, first + 2),
        _load_sum(ring, offsets, weights, word, first + 3),
    )


@inlined
def _load_sum(ring: Any, offsets: Any, weights: Any, word: int, lane: int) -> tuple[int, float]:
    """Return the index and new value in `ring` for the delay index in byte `lane` of `word`."""
    index = offsets[word >> 8 * lane & 255] + lane
    return index, ring[index] + weights[lane]


class SparseStorage(Storage):
    """A list of targets per source, with a weight and a delay per synapse."""

    def __init__(self, group: SynapseGroup) -> None:
        starts, self.positions = sort_by_key(group.pre, group.source_size)
        super().__init__(
            group,
            starts=starts,
            targets=self.to_storage_order(group.post, np.int32),
            weights=self.to_storage_order(group.weight, group.dtype),
            delays=self.to_storage_order(group.delay, np.int32),
        )

    def to_storage_order(self, values: Any, dtype: Any) -> np.ndarray:
        """Reorder `values` from the order of the group to that of the lists."""
        ordered = np.empty(len(self.positions), dtype)
        ordered[self.positions] = values
        return ordered

    def get_delays(self, synapses: np.ndarray) -> np.ndarray:
        return self.data.delays[self.positions[synapses]]

    def read(self, synapses: np.ndarray) -> np.ndarray:
        return self.data.weights[self.positions[synapses]].astype(float)

    def write(self, synapses: np.ndarray, weights: Values) -> None:
        self.data.weights[self.positions[synapses]] = weights

    @staticmethod
    def deliver(rows: Any, now: int) -> None:
        for k in range(begin_spike_delivery(rows, now)):
            source = rows.spikes.ids[k]
            deliver_synapses(rows, now, rows.starts[source], rows.starts[source + 1], None)


@inlined
def deliver_synapses(rows: Any, now: int, start: int, stop: int, factors: Any) -> None:
    """Deliver synapses `start` to `stop` of a `SparseStorage`, scaled by `factors` unless None."""
    # Local variables, because each store would make LLVM reload the fields.
    ring, ring_mask, length = rows.inputs.ring, rows.inputs.ring_mask, rows.inputs.row_length
    targets, weights, delays = rows.targets, rows.weights, rows.delays
    for i in range(start, stop):
        weight = weights[i] if factors is None else weights[i] * factors[i - start]
        ring[((now + delays[i]) & ring_mask) * length + targets[i]] += weight


class AdjacencyListStorage(SharedWeightStorage):
    """One weight, one delay, and a list of targets per source."""

    def __init__(self, group: SynapseGroup) -> None:
        starts, positions = sort_by_key(group.pre, group.source_size)
        targets = np.empty_like(group.post)
        targets[positions] = group.post
        super().__init__(group, starts=starts, targets=targets)

    @staticmethod
    def deliver(rows: Any, now: int) -> None:
        input_row, weight = get_input_row(rows.inputs, now + rows.delay), rows.weight[0]
        ids, starts, targets = rows.spikes.ids, rows.starts, rows.targets
        for k in range(begin_spike_delivery(rows, now)):
            for i in range(starts[ids[k]], starts[ids[k] + 1]):
                input_row[targets[i]] += weight


def build_static_storage(group: SynapseGroup) -> Storage:
    """Return the layout that delivers these synapses fastest. All give the same sums."""
    layout = group.pre, group.post, group.source_size, group.target.size, group.dtype
    if np.ndim(group.delay):
        is_dense = fits_delay_matrix(*layout, group.delay)
        return DelayMatrixStorage(group) if is_dense else SparseStorage(group)
    if np.ndim(group.weight):
        return DenseStorage(group) if fits_matrix(*layout) else SparseStorage(group)
    is_dense = fits_matrix(*layout, density=0.5 / get_lane_count(group.dtype))
    return BitmaskStorage(group) if is_dense else AdjacencyListStorage(group)


@njit(cache=True)
def sort_by_key(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the start of each key and the position of each element after a stable sort."""
    starts = np.zeros(n_keys + 2, np.int64)
    for key in keys:
        starts[key + 2] += 1
    for key in range(n_keys):
        starts[key + 2] += starts[key + 1]
    positions = np.empty(len(keys), np.int64)
    for k, key in enumerate(keys):
        positions[k] = starts[key + 1]
        starts[key + 1] += 1
    return starts[:-1], positions


@njit(cache=True)
def _has_duplicate_pairs(pre: np.ndarray, post: np.ndarray, n_pre: int) -> bool:
    latest_target = np.full(n_pre, -1)
    for k in range(len(pre)):
        if latest_target[pre[k]] == post[k]:
            return True
        latest_target[pre[k]] = post[k]
    return False


@njit(cache=True)
def _set_bits(rows: np.ndarray, pre: np.ndarray, post: np.ndarray) -> None:
    for k in range(len(pre)):
        rows[pre[k], post[k] >> 3] |= 1 << (post[k] & 7)


@njit(cache=True)
def _gather(matrix: np.ndarray, pre: Any, post: Any, synapses: np.ndarray) -> np.ndarray:
    weights = np.empty(len(synapses))
    for i, k in enumerate(synapses):
        weights[i] = matrix[pre[k], post[k]]
    return weights


@njit(cache=True)
def _scatter(matrix: np.ndarray, pre: Any, post: Any, synapses: Any, weights: np.ndarray) -> None:
    for i, k in enumerate(synapses):
        matrix[pre[k], post[k]] = weights[i]
