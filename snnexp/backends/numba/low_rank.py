"""Delivers spikes through the two factors of a weight matrix."""

from typing import Any

import numpy as np

from snnexp.backends.connectivity.low_rank import LowRankConnector
from snnexp.backends.numba.buffers import begin_spike_delivery, get_input_row
from snnexp.backends.numba.compiler.kernels import Kernel
from snnexp.backends.numba.compiler.records import Record
from snnexp.lanes import allocate_aligned, get_width, load, offset, store


def build_low_rank_kernel(
    connector: LowRankConnector, fired: Any, inputs: Any, delay: int
) -> Kernel:
    """A step costs the rank times the sum of spikes and targets, rather than their product."""
    rank, n_post = connector.weights.shape
    right = allocate_aligned(rank * inputs.row_length, inputs.ring.dtype)
    right.reshape(rank, inputs.row_length)[:, :n_post] = connector.weights
    left = np.ascontiguousarray(connector.left).ravel()
    data = Record(spikes=fired, inputs=inputs, delay=delay, left=left, right=right, rank=rank)
    return Kernel(_deliver, data)


def _deliver(factors: Any, now: int) -> None:
    count, rank, length = (
        begin_spike_delivery(factors, now),
        factors.rank,
        factors.inputs.row_length,
    )
    input_row, ids = get_input_row(factors.inputs, now + factors.delay), factors.spikes.ids
    for r in range(rank):
        total, row = 0.0, offset(factors.right, r * length)
        for k in range(count):
            total += factors.left[ids[k] * rank + r]
        if total:
            for block in range(length // get_width(row)):
                i = block * get_width(row)
                store(input_row, i, load(input_row, i) + total * load(row, i))
