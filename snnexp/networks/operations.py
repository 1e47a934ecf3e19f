"""The arithmetic of one non-spiking processing stage, counted as NeuroBench counts a layer."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Operations(NamedTuple):
    """The operations of a stage per sample, and the parameters that it stores."""

    dense: float = 0
    """All operations, including those on zeros."""
    effective_macs: float = 0
    """Multiply-accumulates of a nonzero real input with a nonzero weight."""
    effective_acs: float = 0
    """Accumulates of a nonzero weight, for a spike or another input of 1 or -1."""
    weights: int = 0
    """The number of connection weights, including zeros."""
    nonzero_weights: int = 0
    other_parameters: int = 0
    """The number of other stored values, such as biases."""


Stages = dict[str, Operations]  # by name, in the order of execution


def add_operations(parts: Iterable[Operations]) -> Operations:
    """Return the sum of each field."""
    return Operations(*map(sum, zip(*parts, strict=True)))


def count_linear(inputs: np.ndarray, weights: np.ndarray, bias_count: int = 0) -> Operations:
    """Count `inputs @ weights`, with `inputs` of shape (samples, ..., len(weights)).

    Biases are stored, but are not operations.
    """
    rows, degrees = inputs.reshape(-1, len(weights)), np.count_nonzero(weights, axis=1)
    effective = float(np.count_nonzero(rows, axis=0) @ degrees) / len(inputs)
    is_binary = np.count_nonzero(rows) == np.count_nonzero(abs(rows) == 1)
    macs, acs = (0.0, effective) if is_binary else (effective, 0.0)
    dense = len(rows) * weights.size / len(inputs)
    return Operations(dense, macs, acs, weights.size, int(degrees.sum()), bias_count)


def count_elementwise(value_count: float, parameter_count: int = 0) -> Operations:
    """Count one multiply-accumulate for each of `value_count` values."""
    return Operations(value_count, value_count, other_parameters=parameter_count)


def count_accumulates(count: float) -> Operations:
    """Count `count` additions."""
    return Operations(count, effective_acs=count)
