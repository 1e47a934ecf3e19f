"""Delivers spikes through a convolution's kernel, with no list of synapses."""

from math import prod
from typing import Any

import numpy as np

from snnexp.backends.connectivity.convolution import ConvolutionConnector
from snnexp.backends.numba.buffers import begin_spike_delivery, get_input_row
from snnexp.backends.numba.compiler.kernels import Kernel
from snnexp.backends.numba.compiler.records import Record
from snnexp.lanes import allocate_aligned, get_width, load, offset, pad_to_lanes, store


def build_convolution_kernel(
    connector: ConvolutionConnector, fired: Any, inputs: Any, delay: int
) -> Kernel:
    """Memory is proportional to pixels times kernel positions, for any number of channels."""
    taps, dtype = connector.taps, inputs.ring.dtype
    n_taps, n_in, n_out = connector.weights.shape
    row_length = pad_to_lanes(n_out, dtype)
    weights = allocate_aligned(n_taps * n_in * row_length, dtype)
    weights.reshape(n_taps, n_in, row_length)[..., :n_out] = connector.weights
    data = Record(
        spikes=fired,
        inputs=inputs,
        delay=delay,
        weights=weights,
        starts=np.searchsorted(taps.source, np.arange(prod(connector.shape[:2]) + 1)),
        targets=taps.target * n_out,
        rows=taps.tap * n_in * row_length,
        n_in=n_in,
        n_out=n_out,
        row_length=row_length,
        aligned=row_length == n_out or not taps.target.any(),  # each pixel's cells start a vector
    )
    return Kernel(_deliver, data)


def _deliver(layer: Any, now: int) -> None:
    input_row, ids = get_input_row(layer.inputs, now + layer.delay), layer.spikes.ids
    starts, targets, rows = layer.starts, layer.targets, layer.rows
    n_in, n_out, length, aligned = layer.n_in, layer.n_out, layer.row_length, layer.aligned
    for k in range(begin_spike_delivery(layer, now)):
        pixel = np.int64(np.uint32(ids[k]) // np.uint32(n_in))
        weights = offset(layer.weights, (ids[k] - pixel * n_in) * length)
        for tap in range(starts[pixel], starts[pixel + 1]):
            cells, row = offset(input_row, targets[tap]), offset(weights, rows[tap])
            if aligned:
                for block in range(length // get_width(row)):
                    i = block * get_width(row)
                    store(cells, i, load(cells, i) + load(row, i))
            else:
                for i in range(n_out):
                    cells[i] += row[i]
