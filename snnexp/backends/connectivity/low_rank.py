"""A connector whose weight matrix is the product of two low-rank factors."""

from functools import cached_property
from typing import Any

import numpy as np
from pyNN import errors

from snnexp.backends.connectivity.compact import CompactConnector


class LowRankConnector(CompactConnector):
    """Static synapses with the weights `left @ right`. A weight of 0 creates no synapse.

    Parameters
    ----------
    left : array, shape (pre.size, rank)
        Finite and non-negative.
    right : array, shape (rank, post.size)
        In PyNN's units and signs of weights.
    """

    parameter_names = ()

    def __init__(self, left: Any, right: Any) -> None:
        super().__init__()
        self.left, self.weights = np.asarray(left, float), np.asarray(right, float)
        if self.left.ndim != 2 or self.weights.ndim != 2 or len(self.weights) != len(self.left.T):
            raise errors.ConnectionError(
                f"Factors of shapes {self.left.shape} and {self.weights.shape} have no product."
            )
        if not (np.isfinite(self.left) & (self.left >= 0)).all():
            raise errors.ConnectionError("The left factor must be finite and not negative.")
        self.group_shapes = self.left.shape[:1], self.weights.shape[1:]

    def compute_fan_out(self) -> np.ndarray:
        """Count once for all cells whose factors have the same pattern of zeros."""
        rows, row_patterns = np.unique(self.left != 0, axis=0, return_inverse=True)
        columns, counts = np.unique(self.weights != 0, axis=1, return_counts=True)
        return ((rows @ columns) @ counts)[row_patterns]

    @cached_property
    def synapse_count(self) -> int:
        return int(self.compute_fan_out().sum())

    def list_synapses(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights = self.weights.T @ self.left.T
        post, pre = np.nonzero(weights)
        return pre.astype(np.int32), post.astype(np.int32), weights[post, pre]
