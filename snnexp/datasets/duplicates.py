"""Detection of identical samples, which a generated split keeps on one side."""

import hashlib
from math import isqrt

import numpy as np

MAX_DISCRETE_SAMPLES = 100
MIN_COVERAGE = 0.75
MIN_SAMPLES_PER_COMBINATION = 10


def find_first_copies(X: np.ndarray) -> np.ndarray:
    """Return, for each sample, the index of the first sample with identical values."""
    rows = X.reshape(len(X), -1)
    # Samples with distinct sums are distinct, so most need no hash.
    _, codes, counts = np.unique(rows.sum(axis=1), return_inverse=True, return_counts=True)
    first_copies, index_by_hash = np.arange(len(rows)), dict[bytes, int]()
    for index in np.flatnonzero(counts[codes] > 1).tolist():
        digest = hashlib.sha256((rows[index] + 0).data).digest()  # adding 0 turns -0.0 into 0.0
        first_copies[index] = index_by_hash.setdefault(digest, index)
    return first_copies


def has_few_distinct_samples(
    X: np.ndarray, y: np.ndarray, first_copies: np.ndarray, fold_count: int
) -> bool:
    """Return whether holding out all copies of a sample would misrepresent future data.

    That is so if no class has a distinct sample for each fold, or if the samples nearly exhaust a
    small discrete feature space, as in XOR: a future sample then also equals a training sample.
    """
    distinct = np.unique(first_copies)
    if np.unique(y[distinct], return_counts=True)[1].max() < fold_count:
        return True
    if len(distinct) > min(MAX_DISCRETE_SAMPLES, len(X) // 2):
        return False
    max_combinations = max(len(distinct) / MIN_COVERAGE, len(X) / MIN_SAMPLES_PER_COMBINATION)
    level_counts = _count_levels(X[distinct].reshape(len(distinct), -1))
    is_discrete = max(level_counts) <= isqrt(len(X))
    return is_discrete and np.log(level_counts).sum() <= np.log(max_combinations)


def _count_levels(rows: np.ndarray) -> list[int]:
    """Return the number of values of each variable. Adjacent one-hot columns are one variable."""
    variables: list[np.ndarray] = []
    is_one_hot = False
    for column in rows.T[(rows != rows[0]).any(axis=0)]:
        is_binary = bool(((column == 0) | (column == 1)).all())
        if is_binary and is_one_hot and not variables[-1][column == 1].any():
            variables[-1][column == 1] = variables[-1].max() + 1
        else:
            variables.append(column.astype(np.float64))
            is_one_hot = is_binary
    return [len(np.unique(variable)) for variable in variables]
