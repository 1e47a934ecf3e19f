"""Collects the spikes and samples of a launch, and passes them to the populations' recorders."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from snnexp.backends.cuda.current_sources import index_by_cell
from snnexp.backends.cuda.devices.base import Buffer, Device
from snnexp.backends.cuda.kernels.records import COUNT_BITS, COUNT_MASK, Group
from snnexp.backends.cuda.populations import Neurons
from snnexp.backends.engine import RecorderSink
from snnexp.backends.spec import NetworkSpec

_MAX_LOG_LENGTH = 2**28
_MAX_LOG_FRACTION = 1 / 16  # of the free memory
_MAX_KEY = 2 ** (63 - COUNT_BITS)
_BATCH_LOG_LENGTH = 2**24  # at first; a batch that overflows its log is repeated


class SpikeLog:
    """One unordered list for all recorded populations, whose keys sort by population and step."""

    def __init__(self, network: NetworkSpec, sinks: Sequence[RecorderSink], device: Device) -> None:
        self._network, self._sinks, self.buffer = network, sinks, Buffer(device, np.int64)
        self._max_length = min(
            _MAX_LOG_LENGTH, int(device.get_free_bytes() * _MAX_LOG_FRACTION / 8)
        )

    @property
    def _cell_count(self) -> int:
        return sum(p.size for p in self._network.populations if p.spike_mask is not None)

    def get_max_steps(self, is_batch: bool) -> int:
        """Return the limit for one launch. A single instance cannot overflow the log within it."""
        return max(1, (_MAX_KEY if is_batch else self._max_length) // max(self._cell_count, 1))

    def reserve(self, groups: list[Group], step_count: int, is_batch: bool) -> None:
        """Set the log fields of `groups`, which begin with those of the populations."""
        key_count = 0
        for population, group in zip(self._network.populations, groups, strict=False):
            if population.spike_mask is not None:
                group.log_base = key_count
                key_count += step_count * population.size
        if is_batch:
            key_count = min(key_count, max(self.buffer.size, _BATCH_LOG_LENGTH))
        self.buffer.resize(key_count)

    def read(self, groups: list[Group], first_step: int, entry_count: int) -> Callable[[], None]:
        """Download the entries. Return the function that passes them on, which needs no device."""
        return partial(self._flush, self.buffer.read(0, entry_count), groups, first_step)

    def _flush(self, entries: np.ndarray, groups: list[Group], first_step: int) -> None:
        entries.sort()
        for sink, group in reversed(list(zip(self._sinks, groups, strict=False))):
            if group.log_base >= 0:
                start = entries.searchsorted(group.log_base << COUNT_BITS)
                entries, own = entries[:start], entries[start:]
                keys, counts = (own >> COUNT_BITS) - group.log_base, own & COUNT_MASK
                if counts.max(initial=1) > 1:
                    keys = keys.repeat(counts)
                times = keys // group.cell_count  # faster than np.divmod
                sink.add_spikes(keys - times * group.cell_count, times + first_step)


class Sampler:
    """Records the state variables `sampled_indices` of one population in every step."""

    def __init__(self, cells: Neurons, sink: RecorderSink, device: Device) -> None:
        self.sampled_indices, self._sink = cells.spec.sampled_indices.copy(), sink
        indices = list(self.sampled_indices.values())
        fields = [cells.state_names.index(name) for name in self.sampled_indices]
        sizes = list(map(len, indices))
        starts, order = index_by_cell(np.concatenate(indices), cells.spec.size)
        self._columns = np.split(np.argsort(order), np.cumsum(sizes)[:-1])
        self._starts = Buffer.from_array(device, starts, np.int32)
        self._fields = Buffer.from_array(device, np.repeat(fields, sizes)[order], np.int32)
        self._samples = Buffer(device, float)

    def matches(self, sampled_indices: dict[str, np.ndarray]) -> bool:
        own = self.sampled_indices
        return own.keys() == sampled_indices.keys() and all(
            sampled_indices[k] is own[k] for k in own
        )

    def reserve(self, group: Group, step_count: int) -> None:
        self._samples.resize(step_count * self._fields.size)
        group.sample_count, group.samples = self._fields.size, self._samples
        group.sample_starts, group.sample_fields = self._starts, self._fields

    def flush(self, first_step: int) -> None:
        samples = self._samples.read().reshape(-1, self._fields.size)
        for name, columns in zip(self.sampled_indices, self._columns, strict=True):
            self._sink.add_samples(name, first_step, samples[:, columns])
