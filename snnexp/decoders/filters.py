"""The first-order exponential filter."""

import numba
import numpy as np


def apply_exponential_filter(
    increments: np.ndarray, decay: float | np.ndarray, carry: float | np.ndarray = 0.0
) -> np.ndarray:
    """Return `y` with `y[k] = increments[k] + decay * y[k - 1]` along the first axis.

    Parameters
    ----------
    increments : ndarray of shape (steps, ...)
        The filter input. The result is float32 for float32 input, and float64 otherwise.
    decay : float or ndarray of shape (steps - 1,)
        The decay factor between consecutive steps, `exp(-interval / tau)`.
    carry : float or ndarray
        Added to `y[0]`. Pass `decay * y[-1]` of the previous call to continue a signal.
    """
    outputs = np.array(increments, "f4" if increments.dtype == np.float32 else "f8", order="C")
    if outputs.size:
        outputs[0] += carry
        _accumulate_rows(outputs.reshape(len(outputs), -1), np.full(len(outputs) - 1, decay, float))
    return outputs


def apply_lowpass(signal: np.ndarray, tau: float, timestep: float) -> np.ndarray:
    """Filter `signal` (steps, ...) with a unit-area exponential kernel. Times are in ms."""
    decay = np.exp(-timestep / tau)
    return apply_exponential_filter((1 - decay) * signal, decay)


@numba.njit(cache=True)
def _accumulate_rows(rows: np.ndarray, decays: np.ndarray) -> None:
    for step, decay in enumerate(decays):
        for column in range(rows.shape[1]):
            rows[step + 1, column] += decay * rows[step, column]
