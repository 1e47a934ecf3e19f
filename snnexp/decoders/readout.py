"""Linear read-outs of exponentially filtered spikes."""

from math import ceil
from typing import NamedTuple, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn.linear_model import Ridge, RidgeCV

from snnexp.decoders.filters import apply_exponential_filter
from snnexp.spikes import Spikes

RIDGE_CANDIDATES = np.logspace(-3, 2, 11)  # relative to the total variance of the states
MAX_TUNING_ROWS = 1000


def filtered(spikes: Spikes, size: int, moments: np.ndarray, tau: float) -> np.ndarray:
    """Return each neuron's sum of exp(-(t - spike time) / tau) at the ascending times `moments`.

    The result is float32 with shape (moments, size). All times are in ms.
    """
    rows = np.searchsorted(moments + 1e-6, spikes.times)
    ids, times, rows = (values[rows < len(moments)] for values in (*spikes, rows))
    weights = np.exp((times - moments[rows]) / tau)
    increments = np.bincount(rows * size + ids, weights, len(moments) * size).astype(np.float32)
    decays = np.exp(-np.diff(moments) / tau)
    return apply_exponential_filter(increments.reshape(len(moments), size), decays)


def _select_ridge(X: np.ndarray, targets: np.ndarray) -> float:
    """Return the penalty with the lowest leave-one-out error on evenly spaced rows."""
    stride = ceil(len(X) / MAX_TUNING_ROWS)
    X, targets = X[::stride].astype(float), targets[::stride]
    return float(RidgeCV(RIDGE_CANDIDATES * (X.var(axis=0).sum() or 1)).fit(X, targets).alpha_)


def predict_left_out(
    X: np.ndarray, targets: np.ndarray, ridge: float | None = None
) -> tuple[np.ndarray, slice]:
    """Return leave-one-out predictions of `LinearReadout` for evenly spaced rows, and the rows."""
    rows = slice(None, None, ceil(len(X) / MAX_TUNING_ROWS))
    X, targets = X[rows].astype(float), targets[rows]
    penalties = np.array([ridge]) if ridge else RIDGE_CANDIDATES * (X.var(axis=0).sum() or 1)
    # With a scorer, `cv_results_` holds the predictions instead of their errors.
    search = RidgeCV(penalties, scoring="neg_mean_squared_error", store_cv_results=True)
    search.fit(X, targets)
    return search.cv_results_[..., abs(penalties - search.alpha_).argmin()], rows


class LinearReadout(NamedTuple):
    """An affine map with `weights` of shape (features, targets), fitted by ridge regression."""

    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, X: np.ndarray, targets: np.ndarray, ridge: float | None = None) -> Self:
        """Fit the map. With `ridge=None`, cross-validation selects the penalty."""
        model = Ridge(ridge or _select_ridge(X, targets)).fit(X, targets.astype(X.dtype))
        return cls(model.coef_.T, model.intercept_)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return X @ self.weights + self.bias


def fit_moments(
    states: np.ndarray, targets: np.ndarray, history: bool, ridge: float | None, threads: int = 1
) -> LinearReadout:
    """Fit one read-out per time point of `states` (samples, time points, neurons).

    The weights have shape (time points, time points * neurons, targets). Weights on later states
    are zero, as are weights on earlier states unless `history` is true.
    """
    _, n_moments, size = states.shape
    rows = states.reshape(len(states), -1)
    weights = np.zeros((n_moments, rows.shape[1], targets.shape[1]), np.float32)
    biases = np.zeros((n_moments, targets.shape[1]), np.float32)

    def fit_moment(k: int) -> None:
        columns = slice(0 if history else k * size, (k + 1) * size)
        weights[k, columns], biases[k] = LinearReadout.fit(rows[:, columns], targets, ridge)

    Parallel(threads, "threading")(map(delayed(fit_moment), range(n_moments)[::-1]))  # widest first
    return LinearReadout(weights, biases)
