"""Out-degrees and weight counts of stored, compact and generated synapses, without listing them."""

from typing import NamedTuple

import numpy as np

from snnexp.backends.connectivity.compact import CompactConnections
from snnexp.backends.connectivity.connections import Connections
from snnexp.backends.connectivity.convolution import ConvolutionConnector
from snnexp.backends.connectivity.generated import GeneratedConnections

Storage = Connections | CompactConnections | GeneratedConnections

_CHUNK_SIZE = 2**18  # synapses; `bincount` copies its input to int64


class WeightCounts(NamedTuple):
    """The size of the tensors that hold a projection's weights, with zeros for absent synapses."""

    total: int
    nonzero: int
    dense_synapses: int
    """The number of synapses if no weight were zero."""


def compute_out_degrees(storage: Storage, source_count: int, nonzero: bool = False) -> np.ndarray:
    """Return the number of synapses from each source; with `nonzero`, those with a weight."""
    if isinstance(storage, CompactConnections):  # a weight of 0 creates no synapse
        return storage.connector.compute_fan_out()
    degrees, weights = np.zeros(source_count, np.int64), storage.parameters["weight"]
    if nonzero and not np.ndim(weights) and not weights:
        return degrees
    if isinstance(storage, GeneratedConnections):  # randomly drawn weights count as nonzero
        return storage.out_degrees
    pre = storage.pre[weights != 0] if nonzero and np.ndim(weights) else storage.pre
    for start in range(0, len(pre), _CHUNK_SIZE):
        degrees += np.bincount(pre[start : start + _CHUNK_SIZE], minlength=source_count)
    return degrees


def count_compact_weights(storage: CompactConnections, shape: tuple[int, int]) -> WeightCounts:
    """Count the kernel of a convolution, or both factors of a low-rank matrix of `shape`."""
    connector = storage.connector
    if isinstance(connector, ConvolutionConnector):
        tensors = [connector.weights]
        dense_synapses = len(connector.taps.tap) * connector.weights[0].size
    else:
        tensors = [connector.weights, getattr(connector, "left", np.empty(0))]
        dense_synapses = shape[0] * shape[1]
    nonzero = sum(int(np.count_nonzero(tensor)) for tensor in tensors)
    return WeightCounts(sum(tensor.size for tensor in tensors), nonzero, dense_synapses)
