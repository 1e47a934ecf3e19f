"""Min-max scaling of input values."""

import numpy as np

OUTLIER_FRACTION = 0.002  # of the values of a column, at each end of its range


def scale_to_unit_interval(values: np.ndarray, low: np.ndarray, span: np.ndarray) -> np.ndarray:
    """Return `(values - low) / span`, clipped to [0, 1]. Columns with `span` 0 map to 0."""
    return np.clip((values - low) / np.where(span > 0, span, np.inf), 0, 1)


def compute_robust_range(values: np.ndarray) -> np.ndarray:
    """Return the lower and upper bound of each column of `values`, with shape (2, columns).

    Outliers are excluded, unless the column would then be constant.
    """
    bounds = np.quantile(values, [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION], axis=0)
    return np.where(bounds[0] < bounds[1], bounds, [values.min(axis=0), values.max(axis=0)])
