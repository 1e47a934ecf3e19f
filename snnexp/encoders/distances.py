"""Distances from samples to receptors."""

from typing import Literal

import numba
import numpy as np

Metric = Literal["manhattan", "euclidean", "cosine"]


def normalize_rows(points: np.ndarray) -> np.ndarray:
    """Return `points` with each nonzero row scaled to a Euclidean norm of 1."""
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return points / np.where(lengths > 0, lengths, 1)


def compute_distances(samples: np.ndarray, centres: np.ndarray, metric: Metric) -> np.ndarray:
    """Return the distances with shape (samples, centres), in the dtype of the input."""
    if metric == "manhattan":
        return _compute_manhattan(np.ascontiguousarray(samples), np.ascontiguousarray(centres))
    if metric == "cosine":
        return np.maximum(1 - normalize_rows(samples) @ normalize_rows(centres).T, 0)
    squares = samples @ (-2 * centres.T)
    squares += np.square(samples).sum(axis=1)[:, None]
    squares += np.square(centres).sum(axis=1)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


# SciPy's cdist is not vectorised, and takes minutes for neural gas on MNIST.
@numba.njit(cache=True, fastmath=True)
def _compute_manhattan(samples: np.ndarray, centres: np.ndarray) -> np.ndarray:
    result = np.empty((len(samples), len(centres)), samples.dtype)
    for block in range(0, len(centres), 64):  # 64 centres fit in the CPU cache
        for i in range(len(samples)):
            for j in range(block, min(block + 64, len(centres))):
                total = samples.dtype.type(0)
                for k in range(samples.shape[1]):
                    total += abs(samples[i, k] - centres[j, k])
                result[i, j] = total
    return result
