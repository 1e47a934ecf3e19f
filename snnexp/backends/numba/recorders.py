"""Kernels that collect spikes and samples, and pass them to a population's recorder."""

from typing import Any

import numpy as np

from snnexp.backends.engine import RecorderSink
from snnexp.backends.numba.compiler.kernels import Kernel
from snnexp.backends.numba.compiler.records import Record
from snnexp.backends.numba.partitions import Partitions


class PopulationRecorder:
    def __init__(self, cells: Any, sink: RecorderSink, partitions: Partitions) -> None:
        self._cells, self._sink, self._partitions = cells, sink, partitions
        self._samplers: dict[str, Sampler] = {}
        self.sample_kernels: list[Kernel] = []
        self.spike_kernels: list[Kernel] = []

    def update_kernels(self) -> None:
        """Apply the calls of `record()` since the last run."""
        cells, samplers = self._cells, self._samplers
        self._samplers = {
            name: samplers[name]
            if name in samplers and samplers[name].indices is indices
            else Sampler(cells, self._sink, name, indices)
            for name, indices in cells.spec.sampled_indices.items()
        }
        self.sample_kernels = [sampler.kernel for sampler in self._samplers.values()]
        if cells.spec.spike_mask is None:
            self.spike_kernels = []
        elif not self.spike_kernels:
            self.spike_kernels = [SpikeRecorder(cells, self._sink, self._partitions).kernel]


class SpikeRecorder:
    def __init__(self, cells: Any, sink: RecorderSink, partitions: Partitions) -> None:
        self._cells, self._sink = cells, sink
        empty, partition = np.empty(0, np.int64), cells.shards[0].partition
        fired = partitions.get_spikes(cells.shards, partition)
        self._data = Record(fired=fired, ids=empty, steps=empty, count=0)
        self.kernel = Kernel(_record_spikes, self._data, self._reserve, self._flush, partition)

    def _reserve(self, first: int, last: int) -> None:
        """Allocate for the worst case. Pages that are never written take no memory."""
        if (max_count := self._cells.get_max_spike_count(first, last)) > len(self._data.ids):
            self._data.ids, self._data.steps = np.empty((2, max_count), np.int64)
        self._data.count = 0

    def _flush(self, first: int, last: int) -> None:
        if count := self._data.count:
            self._sink.add_spikes(self._data.ids[:count], self._data.steps[:count])


def _record_spikes(log: Any, now: int) -> None:
    for k in range(log.fired.count):
        log.ids[log.count + k], log.steps[log.count + k] = log.fired.ids[k], now
    log.count += log.fired.count


class Sampler:
    def __init__(self, cells: Any, sink: RecorderSink, name: str, indices: np.ndarray) -> None:
        self._sink, self._name, self.indices = sink, name, indices
        offsets, values = cells.state.get_offsets(name, indices), cells.state.flat
        self._data = Record(
            values=values, offsets=offsets, count=len(indices), samples=np.empty(0), first=0
        )
        self.kernel = Kernel(_record_samples, self._data, self._reserve, self._flush)

    def _reserve(self, first: int, last: int) -> None:
        self._data.samples = np.empty((last + 1 - first, len(self.indices)))
        self._data.first = first

    def _flush(self, first: int, last: int) -> None:
        self._sink.add_samples(self._name, first, self._data.samples)


def _record_samples(data: Any, now: int) -> None:
    for k in range(data.count):
        data.samples[(now - data.first) * data.count + k] = data.values[data.offsets[k]]
