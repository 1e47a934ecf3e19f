"""The buffers that pass spikes to projections, and synaptic input to populations."""

from typing import Any

import numpy as np

from snnexp.backends.numba.compiler.kernels import inlined
from snnexp.backends.numba.compiler.records import Record
from snnexp.lanes import allocate_aligned, offset, pad_to_lanes


class SpikeBuffer(Record):
    """The neurons that fired in this step: the first `count` of `ids`."""

    ids: np.ndarray

    def __init__(self, size: int) -> None:
        super().__init__(ids=allocate_aligned(size, np.int32), count=0)

    def get_ids(self) -> np.ndarray:
        return self.ids[: self.count]

    def reserve(self, count: int) -> None:
        """Grow to `count` spikes, for sources that fire several times in a step."""
        if count > len(self.ids):
            self.ids = np.pad(self.ids, (0, 2 * count - len(self.ids)))


class InputRingBuffer(Record):
    """The summed weights in transit to one receptor type, with one row per future step.

    All rows after step `busy_until` are zero.
    """

    ring: np.ndarray
    ring_mask: int

    def __init__(self, size: int, dtype: Any) -> None:
        row_length = pad_to_lanes(size, dtype)
        ring = allocate_aligned(row_length, dtype)
        super().__init__(ring=ring, row_length=row_length, ring_mask=0, busy_until=0)

    def reserve(self, delay: int, now: int) -> None:
        """Grow to hold a `delay` in steps, and keep the input in transit at step `now`."""
        old, ring_mask = self.ring.reshape(-1, self.row_length), compute_ring_length(delay) - 1
        if ring_mask > self.ring_mask:
            self.ring = allocate_aligned((ring_mask + 1) * self.row_length, old.dtype)
            future_steps = now + 1 + np.arange(len(old))
            self.ring.reshape(-1, self.row_length)[future_steps & ring_mask] = old[
                future_steps & self.ring_mask
            ]
            self.ring_mask = ring_mask
            old.fill(0)  # it may be part of a longer vector, which stays in use

    def move_to(self, memory: np.ndarray) -> None:
        """Continue in `memory`, which has the size of the ring."""
        memory[:] = self.ring
        self.ring.fill(0)
        self.ring = memory

    def add(self, steps: Any, targets: np.ndarray, amounts: Any) -> None:
        """Add `amounts` to the input that `targets` receive in `steps`."""
        np.add.at(self.ring, (steps & self.ring_mask) * self.row_length + targets, amounts)


def compute_ring_length(steps: int) -> int:
    """Round `steps` up to a power of two, so that a bit mask wraps the ring's index."""
    return 1 << (int(steps) - 1).bit_length()


@inlined
def get_input_row(inputs: Any, step: int) -> Any:
    return offset(inputs.ring, (step & inputs.ring_mask) * inputs.row_length)


@inlined
def begin_spike_delivery(rows: Any, now: int) -> int:
    """Return the number of spikes to deliver, and mark the input buffer busy if there are any."""
    if rows.spikes.count:
        rows.inputs.busy_until = max(rows.inputs.busy_until, now + rows.inputs.ring_mask + 1)
    return rows.spikes.count
