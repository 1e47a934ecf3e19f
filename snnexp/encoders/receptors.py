"""Virtual receptors: points in feature space that respond to nearby samples."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Literal, Self

import numpy as np
from sklearn.utils import gen_batches

from snnexp.encoders.aggregation import fit_centres
from snnexp.encoders.distances import Metric, compute_distances, normalize_rows
from snnexp.encoders.neural_gas import CHUNK_SIZE

CALIBRATION_SIZE = 1500  # samples used to select a metric and to measure typical distances


@dataclass(frozen=True)
class VirtualReceptors:
    """Receptor positions and their metric space. The field names are stored in model files.

    The response methods map samples (samples, features) to values in [0, 1] with shape
    (samples, receptors).

    Attributes
    ----------
    metric : {"manhattan", "euclidean", "cosine"}
    offset, scale : ndarray of shape (features,)
        A sample is mapped to `(x - offset) / scale` before distances are computed.
    centres : ndarray of shape (receptors, features)
    typical : ndarray of shape (3,)
        For the training samples: the mean pairwise distance, and the minimum and maximum distance
        to a centre.
    """

    metric: Metric
    offset: np.ndarray
    scale: np.ndarray
    centres: np.ndarray = field(default_factory=lambda: np.empty(0))
    typical: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def fit(
        cls,
        X: np.ndarray,
        n_receptors: int,
        rng: np.random.Generator,
        metric: Metric | Literal["auto"] = "euclidean",
        standardize: bool | Literal["auto"] = False,
        y: np.ndarray | None = None,
    ) -> Self:
        """Fit at most `n_receptors` receptors to `X`. No receptor equals a single sample.

        "auto" selects the option with the highest nearest-neighbour accuracy on the labels `y`.
        On small data sets, `y` also assigns separate receptors to each class.
        """
        rows = rng.permutation(len(X))[:CALIBRATION_SIZE]
        subset = X[rows].astype(np.float64)
        metrics: list[Metric] = ["euclidean", "cosine"] if metric == "auto" else [metric]
        options = product(metrics, [True, False] if standardize == "auto" else [standardize])
        spaces = [cls(name, *_fit_scaling(subset, name, flag)) for name, flag in options]
        space = spaces[0]
        if len(spaces) > 1:
            if y is None:
                raise TypeError('metric="auto" and standardize="auto" require the labels y.')
            space = max(spaces, key=lambda s: s._score_nearest_neighbour(subset, y[rows]))
        centres = fit_centres(X, y, n_receptors, space.metric, rng, space._transform)
        mean = space._compute_pairwise(subset).sum() / max(len(rows) * (len(rows) - 1), 1)
        distances = replace(space, centres=centres).compute_distances(subset)
        typical = np.array([mean, distances.min(), distances.max()])
        return replace(space, centres=centres, typical=typical)

    def compute_distances(self, X: np.ndarray) -> np.ndarray:
        """Return the distances with shape (samples, receptors)."""
        return compute_distances(self._transform(X), self.centres.astype(np.float64), self.metric)

    def compute_nearest_response(self, X: np.ndarray, n_active: int) -> np.ndarray:
        """Return 1 for the nearest receptor, decreasing to 0 beyond the `n_active` nearest."""
        distances = self.compute_distances(X)
        rank = min(n_active, distances.shape[1] - 1)
        near = distances.min(axis=1, keepdims=True)
        far = np.partition(distances, rank, axis=1)[:, [rank]]
        return np.where(distances == near, 1, _compute_ramp(distances, near, far) ** 2)

    def compute_linear_response(self, X: np.ndarray, reach: float) -> np.ndarray:
        """Return Diamond's response: 0 beyond `reach` mean distances, 1 at each sample's peak."""
        responses = _compute_ramp(self.compute_distances(X), 0, reach * self.typical[0])
        return responses / np.maximum(responses.max(axis=1, keepdims=True), 1e-300)

    def compute_minmax_response(self, X: np.ndarray) -> np.ndarray:
        """Return Schmuker's response: 1 at the minimum training distance, 0 at the maximum."""
        return _compute_ramp(self.compute_distances(X), self.typical[1], self.typical[2])

    def compute_range_response(self, X: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        """Return 1 to 0 between each receptor's two distances in `ranges` (2, receptors)."""
        return _compute_ramp(self.compute_distances(X), ranges[0], ranges[1])

    def compute_distance_ranges(self, X: np.ndarray) -> np.ndarray:
        """Return each receptor's minimum and maximum distance to `X`, shape (2, receptors)."""
        chunks = (self.compute_distances(X[rows]) for rows in gen_batches(len(X), CHUNK_SIZE))
        extremes = np.concatenate([(chunk.min(axis=0), chunk.max(axis=0)) for chunk in chunks])
        return np.array([extremes.min(axis=0), extremes.max(axis=0)])

    def _transform(self, X: np.ndarray) -> np.ndarray:
        points = (X - self.offset) / self.scale
        return normalize_rows(points) if self.metric == "cosine" else points

    def _compute_pairwise(self, X: np.ndarray) -> np.ndarray:
        points = self._transform(X)
        return compute_distances(points, points, self.metric)

    def _score_nearest_neighbour(self, X: np.ndarray, y: np.ndarray) -> float:
        distances = self._compute_pairwise(X)
        np.fill_diagonal(distances, np.inf)
        return float(np.mean(y[distances.argmin(axis=1)] == y))


def _fit_scaling(X: np.ndarray, metric: Metric, standardize: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the offset and scale of each feature.

    Without `standardize`, they only bring the values into the range and precision of float32.
    """
    offset = X.mean(axis=0) if standardize or metric != "cosine" else np.zeros(X.shape[1])
    if standardize:
        return offset, np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.maximum(abs(offset), 1))
    # A power of 2, because the exact maximum would disclose a value of the most extreme sample.
    return offset, np.full(X.shape[1], 2 ** np.ceil(np.log2(np.abs(X - offset).max() or 1.0)))


def _compute_ramp(distances: np.ndarray, near: np.ndarray | float, far: np.ndarray) -> np.ndarray:
    return np.clip((far - distances) / np.maximum(far - near, 1e-300), 0, 1)
