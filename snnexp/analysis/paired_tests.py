"""Student's t intervals and paired tests for the few repeats of an experiment.

`overlap` is the ratio of scored to training samples if the repeats are resampled splits, and
otherwise 0. Such repeats share training data, so the variance of their mean is that of one repeat
times 1/n + overlap (Nadeau and Bengio 2003).
"""

from typing import Any

import numpy as np
from scipy import stats

ALPHA = 0.05
_RELATIVE_TOLERANCE = 1e-9  # a smaller spread is rounding error


def compute_half_width(deviation: Any, count: Any, overlap: float = 0.0) -> Any:
    """Return the half-width of the 95 % interval of a mean of `count` values.

    `deviation` is their sample standard deviation. The result is NaN for a count of 1.
    """
    return stats.t.isf(ALPHA / 2, count - 1) * deviation * np.sqrt(1 / count + overlap)


def compute_paired_p_value(
    differences: np.ndarray, overlap: float = 0.0, resolution: float = 0.0
) -> float:
    """Return the two-sided p-value for a mean difference of 0, or NaN with fewer than two pairs.

    Equal differences have no sample variance. If scores are multiples of `resolution`, that of two
    rounding errors replaces it. Otherwise the exact sign test is used.
    """
    if (count := len(differences)) < 2:
        return np.nan
    mean, deviation = differences.mean(), differences.std(ddof=1)
    if deviation <= _RELATIVE_TOLERANCE * abs(mean):
        if not resolution:
            return 2 * 0.5**count if mean else 1.0
        deviation = resolution / np.sqrt(6)
    statistic = abs(mean) / (deviation * np.sqrt(1 / count + overlap))
    return float(2 * stats.t.sf(statistic, count - 1))
