"""The range of a model's training values, and the detection of input far outside it.

A column is an index of the samples' last axis: a feature of a table, or a channel of a series.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from snnexp.errors import InputError

SAMPLE_MARGIN, COLUMN_MARGIN = 5.0, 0.5  # distances from the range, in widths of the range
MIN_COLUMN_FRACTION, MIN_COLUMN_SAMPLES = 1 / 3, 5  # of the outliers that reject a column
GRID_STEPS = 8  # the bounds are rounded outwards by up to a quarter of the range
SMALL_QUANTILE = 0.02  # of the non-zero magnitudes
# A column whose subset has fewer values than both limits that differ from its median is sparse.
SPARSE_COUNT, SPARSE_FRACTION = 100, 0.1
MIN_ROWS, MAX_ROWS, CHUNK_VALUES = 10, 2000, 2**20


class InputRange(NamedTuple):
    """Rounded statistics of the training values, each of shape (columns,).

    The extremes of a sparse column, such as a rare pixel, are a poor estimate of its range, so it
    has the range of all columns together.
    """

    low: np.ndarray
    high: np.ndarray
    min_magnitude: np.ndarray
    """A power of 2 well below nearly all non-zero magnitudes, or 0 for a sparse column."""

    @classmethod
    def fit(cls, X: np.ndarray, column_count: int) -> Self:
        """Return the range of the samples `X`. No bound is a function of one exact value."""
        values = X.reshape(-1, column_count)
        low, high = values.min(axis=0).astype(float), values.max(axis=0).astype(float)
        count = min(len(values), int(np.clip(CHUNK_VALUES // column_count, SPARSE_COUNT, MAX_ROWS)))
        subset = values[np.random.default_rng(0).choice(len(values), count, False)].astype(float)
        varying_counts = np.count_nonzero(subset != np.median(subset, axis=0), axis=0)
        is_sparse = varying_counts < min(SPARSE_COUNT, SPARSE_FRACTION * count)
        is_sparse |= count < MIN_ROWS
        low, high = np.where(is_sparse, low.min(), low), np.where(is_sparse, high.max(), high)
        width = np.where(high > low, high - low, np.maximum(abs(high), 1))
        step = 2 ** np.ceil(np.log2(width)) / GRID_STEPS
        low = step * np.floor(low / step)
        high = np.maximum(step * np.ceil(high / step), low + step)
        return cls(low, high, np.where(is_sparse, 0, _compute_min_magnitudes(subset)))

    def merge(self, other: "InputRange") -> "InputRange":
        """Return the range that covers both."""
        low, min_magnitude = (np.minimum(self[field], other[field]) for field in (0, 2))
        return InputRange(low, np.maximum(self.high, other.high), min_magnitude)

    def find_outliers(self, X: np.ndarray) -> np.ndarray:
        """Return per sample of `X` the first column that is far outside its range, or -1."""
        masks = (self._is_outside(chunk, SAMPLE_MARGIN).max(axis=1) for chunk in self._split(X))
        return np.concatenate([np.where(m.any(axis=1), m.argmax(axis=1), -1) for m in masks])

    def validate_columns(self, X: np.ndarray, names: Sequence[str], advice: str = "") -> None:
        """Raise InputError if many values of a column are outside its range, or far too small."""
        value_counts, outlier_counts, sample_counts = np.zeros((3, len(self.low)))
        for chunk in self._split(X):
            is_outlier = self._is_outside(chunk, COLUMN_MARGIN)
            is_outlier |= (chunk != 0) & (abs(chunk) < self.min_magnitude)
            # Zeros are the same in all units, so they would hide a change in a sparse column.
            value_counts += (is_outlier | (chunk != 0)).sum(axis=(0, 1))
            outlier_counts += is_outlier.sum(axis=(0, 1))
            sample_counts += is_outlier.any(axis=1).sum(axis=0)
        is_frequent = outlier_counts > MIN_COLUMN_FRACTION * value_counts
        if len(columns := np.flatnonzero(is_frequent & (sample_counts >= MIN_COLUMN_SAMPLES))):
            others = f" {len(columns) - 1:,} more columns differ likewise." * (len(columns) > 1)
            description = self.format_column(X, columns[0], names)
            raise InputError(f"{description}{others} Check the units.{advice}")

    def format_column(self, X: np.ndarray, column: int, names: Sequence[str]) -> str:
        """Return a sentence with the name of `column`, its range in `X` and its training range."""
        values = X.reshape(-1, len(self.low))[:, column]
        name = repr(names[column]) if len(names) == len(self.low) else f"{column} (counted from 0)"
        return (
            f"Column {name} ranges from {values.min():.4g} to {values.max():.4g}, but from about "
            f"{self.low[column]:.4g} to {self.high[column]:.4g} in the training data."
        )

    def _is_outside(self, values: np.ndarray, margin: float) -> np.ndarray:
        tolerance = margin * (self.high - self.low)
        return (values < self.low - tolerance) | (values > self.high + tolerance)

    def _split(self, X: np.ndarray) -> list[np.ndarray]:
        """Return views of shape (samples, rows, columns) with about `CHUNK_VALUES` values each."""
        samples = X.reshape(len(X), -1, len(self.low))
        return np.array_split(samples, min(X.size // CHUNK_VALUES + 1, len(X)))


def _compute_min_magnitudes(values: np.ndarray) -> np.ndarray:
    magnitudes, nonzero_counts = np.sort(abs(values), axis=0), np.count_nonzero(values, axis=0)
    rows = len(values) - np.ceil((1 - SMALL_QUANTILE) * nonzero_counts).astype(int).clip(1)
    mantissas, exponents = np.frexp(magnitudes[rows, np.arange(values.shape[1])])
    return np.ldexp(np.sign(mantissas), exponents - 2)
