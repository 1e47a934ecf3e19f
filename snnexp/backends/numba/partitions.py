"""Divides cells among partitions, each of which one thread simulates, and exchanges their spikes.

A partition owns its cells and all synapses onto them. Every cell therefore receives its inputs in
the same order, and the results are identical, for any number of partitions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numba import config

from snnexp.backends.numba.buffers import InputRingBuffer, SpikeBuffer
from snnexp.backends.numba.compiler.kernels import Kernel
from snnexp.backends.numba.compiler.records import Record
from snnexp.backends.spec import NetworkSpec
from snnexp.lanes import pad_to_lanes

_MIN_CHUNK_SIZE, _MAX_CHUNK_COUNT = 256, 64
# A thread pays from this much work per step, counted in cells. 1,000 synapses count as one cell.
_WORK_PER_THREAD = 10_000


@dataclass(eq=False)
class Shard:
    """The cells `first` to `stop - 1` of a population. `fired` holds indices in the population."""

    partition: int
    first: int
    stop: int
    fired: SpikeBuffer
    input_buffers: dict[str, InputRingBuffer] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.stop - self.first


def compute_chunk_edges(size: int) -> np.ndarray:
    """Return the cell indices at which a population may be divided, including 0 and `size`."""
    chunk_count = min(1 << max(size // _MIN_CHUNK_SIZE, 1).bit_length() - 1, _MAX_CHUNK_COUNT)
    edges = [pad_to_lanes(size * k // chunk_count, np.float32) for k in range(chunk_count)]
    return np.array([*edges, size])


def count_usable_cores() -> int:
    from joblib import cpu_count  # slow to import, and small networks do not need it

    return min(cpu_count(), config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def choose_partition_count(network: NetworkSpec) -> int:
    """Return the option `threads`, or else as many as the network's size and the cores justify."""
    if threads := network.options.get("threads"):
        return threads
    synapse_count = sum(projection.synapse_count for projection in network.projections)
    useful_count = (network.cell_count + synapse_count // 1000) // _WORK_PER_THREAD
    return min(useful_count, count_usable_cores()) if useful_count > 1 else 1


class Partitions:
    def __init__(self, count: int) -> None:
        self.count = count
        self.thread_count = min(count, count_usable_cores()) if count > 1 else 1
        self.kernels: list[Kernel] = []
        self._next_partition = 0
        self._copies: dict[tuple, SpikeBuffer] = {}
        self._buffers: list[SpikeBuffer] = []

    def divide_population(self, size: int, is_divisible: bool) -> list[Shard]:
        """Return at most one shard per partition. Small populations take turns."""
        chunk_edges = compute_chunk_edges(size) if is_divisible else np.array([0, size])
        shard_count = min(self.count, len(chunk_edges) - 1)
        edges = chunk_edges[np.arange(shard_count + 1) * (len(chunk_edges) - 1) // shard_count]
        start = 0 if shard_count == self.count else self._next_partition
        self._next_partition += shard_count
        shards = [
            Shard(index % self.count, first, stop, SpikeBuffer(stop - first))
            for index, (first, stop) in enumerate(pairwise(edges.tolist()), start)
        ]
        self._buffers += [shard.fired for shard in shards]
        return shards

    def get_spikes(
        self, shards: Sequence[Shard], partition: int, indices: np.ndarray | None = None
    ) -> SpikeBuffer:
        """Return a buffer from which `partition` can read the spikes of at least `indices`."""
        if indices is not None and len(shards) > 1:
            low, high = indices.min(), indices.max()
            shards = [shard for shard in shards if shard.first <= high and low < shard.stop]
        if len(shards) == 1 and shards[0].partition == partition:
            return shards[0].fired
        if (key := (partition, *shards)) not in self._copies:
            self._copies[key] = self._build_copy([shard.fired for shard in shards], partition)
        return self._copies[key]

    def _build_copy(self, sources: list[SpikeBuffer], partition: int) -> SpikeBuffer:
        ids = np.concatenate([source.get_ids() for source in sources])
        copy = SpikeBuffer(sum(len(source.ids) for source in sources))
        copy.ids[: len(ids)], copy.count = ids, len(ids)
        self._buffers.append(copy)

        def reserve(first: int, last: int) -> None:
            copy.reserve(sum(len(source.ids) for source in sources))

        for index, source in enumerate(sources):
            data = Record(source=source, copy=copy, appends=index > 0)
            before = None if index else reserve
            self.kernels.append(Kernel(_copy_spikes, data, before, partition=partition))
        return copy

    def clear_spikes(self) -> None:
        for buffer in self._buffers:
            buffer.count = 0


def _copy_spikes(data: Any, now: int) -> None:
    ids, copied_ids, count = data.source.ids, data.copy.ids, data.source.count
    start = data.copy.count if data.appends else 0
    for k in range(count):
        copied_ids[start + k] = ids[k]
    data.copy.count = start + count
