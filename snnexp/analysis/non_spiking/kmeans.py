"""Spherical k-means as a classifier: clusters are fitted without labels, then assigned a class."""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import sparse

from snnexp.encoders.distances import normalize_rows

PASSES = 5
MIN_BATCHES, MAX_BATCH_SIZE = 10, 1000


class NearestCentre(NamedTuple):
    """Maps rows to the class index in `labels` of the most similar of the unit-length `centres`."""

    compute_points: Callable[[np.ndarray], np.ndarray]
    centres: np.ndarray
    labels: np.ndarray

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.labels[(self.compute_points(rows) @ self.centres.T).argmax(axis=1)]


def fit_spherical_kmeans(
    X: np.ndarray,
    y: np.ndarray,
    centre_count: int,
    transform: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> NearestCentre:
    """Return the centres, each labelled with the majority class index of its rows.

    The centres move after every batch, which needs fewer passes than Lloyd's algorithm, and
    `transform(X)` is never stored in full.
    """

    def compute_points(rows: np.ndarray) -> np.ndarray:
        return normalize_rows(transform(rows).astype(np.float32))

    def build_membership(clusters: np.ndarray) -> sparse.csr_array:
        columns = np.flatnonzero(clusters >= 0)
        entries = np.ones(len(columns), np.float32), (clusters[columns], columns)
        return sparse.csr_array(entries, shape=(len(centres), len(clusters)))

    order = rng.permutation(len(X))
    centres = compute_points(X[order[:centre_count]])
    sums, clusters = np.zeros_like(centres), np.full(len(X), -1)
    batch_size = min(ceil(len(X) / MIN_BATCHES), MAX_BATCH_SIZE)
    for _ in range(PASSES):
        for rows in np.split(order, range(batch_size, len(X), batch_size)):
            points = compute_points(X[rows])
            nearest = (points @ centres.T).argmax(axis=1)
            sums += (build_membership(nearest) - build_membership(clusters[rows])) @ points
            clusters[rows] = nearest
            occupied = np.unique(nearest)
            centres[occupied] = normalize_rows(sums[occupied])
    counts = np.zeros((len(centres), y.max() + 1), int)
    np.add.at(counts, (clusters, y), 1)
    is_occupied = counts.any(axis=1)
    centres, labels = normalize_rows(sums[is_occupied]), counts[is_occupied].argmax(axis=1)
    return NearestCentre(compute_points, centres, labels)
