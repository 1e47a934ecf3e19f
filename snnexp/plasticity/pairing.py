"""The compiled kernel that sums an STDP window over the spike pairs of an episode."""

import numpy as np
from numba import njit


@njit(cache=True)
def apply_pair_updates(
    values: np.ndarray,
    spikes: tuple[tuple[np.ndarray, np.ndarray], ...],
    traces: tuple[np.ndarray, ...],
    latest: tuple[np.ndarray, ...],
    terms: np.ndarray,
    per_spike: np.ndarray,
    per_ms: float,
    pairing: tuple[bool, bool],
    exponents: tuple[float, float],
    bounds: tuple[float, float],
    fade: float,
    end: float,
) -> None:
    """Update `values` (n_pre, n_post) in place, spike by spike.

    Tuples are indexed by side: presynaptic (0) and postsynaptic (1). `terms[side]` holds the
    (amplitude, tau) rows of the window for pairs that start on that side. `traces[side][neuron]`
    holds one trace per row, as of the last spike time `latest[side][neuron]`. Each change decays
    with the time constant `fade` until `end`.
    """
    nearest, restricted = pairing
    (pre_ids, pre_times), (post_ids, post_times) = spikes
    i = j = 0
    previous = 0.0
    while i < len(pre_ids) or j < len(post_ids):
        now = min(_get_time(pre_times, i), _get_time(post_times, j))
        pre = pre_ids[i : np.searchsorted(pre_times, now, "right")]
        post = post_ids[j : np.searchsorted(post_times, now, "right")]
        i, j = i + len(pre), j + len(post)
        _apply_drift(values, per_ms, previous, now, end, fade, exponents, bounds)
        previous, decay = now, np.exp((now - end) / fade)

        # Within a time step, postsynaptic spikes act first, and coincident spikes do not pair.
        if len(post):
            sums = _sum_traces(traces[0], latest[0], terms[0], now)
            for b in post:
                for a in range(len(sums)):
                    paired = not restricted or latest[0][a] >= latest[1][b]
                    change = decay * (paired * sums[a] + per_spike[1])
                    values[a, b] = _apply_change(values[a, b], change, exponents, bounds)
        sums = _sum_traces(traces[1], latest[1], terms[1], now)
        _update_traces(post, traces[1], latest[1], terms[1], now, nearest)
        for a in pre:
            for b in range(len(sums)):
                paired = not restricted or latest[1][b] > latest[0][a]
                change = decay * (paired * sums[b] + per_spike[0])
                values[a, b] = _apply_change(values[a, b], change, exponents, bounds)
        _update_traces(pre, traces[0], latest[0], terms[0], now, nearest)
    _apply_drift(values, per_ms, previous, end, end, fade, exponents, bounds)


@njit(cache=True)
def _get_time(times: np.ndarray, index: int) -> float:
    return times[index] if index < len(times) else np.inf


@njit(cache=True)
def _sum_traces(
    traces: np.ndarray, latest: np.ndarray, terms: np.ndarray, now: float
) -> np.ndarray:
    """Return the window summed over the earlier spikes of each neuron."""
    sums = np.zeros(len(latest))
    for k in range(len(terms)):
        if terms[k, 0]:
            for n in range(len(latest)):
                sums[n] += terms[k, 0] * traces[n, k] * np.exp((latest[n] - now) / terms[k, 1])
    return sums


@njit(cache=True)
def _update_traces(
    ids: np.ndarray,
    traces: np.ndarray,
    latest: np.ndarray,
    terms: np.ndarray,
    now: float,
    nearest: bool,
) -> None:
    for n in ids:
        for k in range(len(terms)):
            kept = 0.0 if nearest else traces[n, k] * np.exp((latest[n] - now) / terms[k, 1])
            traces[n, k] = kept + 1
        latest[n] = now


@njit(cache=True)
def _apply_change(
    value: float, change: float, exponents: tuple[float, float], bounds: tuple[float, float]
) -> float:
    if change > 0 and exponents[0]:
        change *= 1 - value if exponents[0] == 1 else (1 - value) ** exponents[0]
    elif change < 0 and exponents[1]:
        change *= value if exponents[1] == 1 else value ** exponents[1]
    return min(max(value + change, bounds[0]), bounds[1])


@njit(cache=True)
def _apply_drift(
    values: np.ndarray,
    per_ms: float,
    start: float,
    stop: float,
    end: float,
    fade: float,
    exponents: tuple[float, float],
    bounds: tuple[float, float],
) -> None:
    if per_ms:
        span = stop - start if fade == np.inf else -fade * np.expm1((start - stop) / fade)
        change = per_ms * span * np.exp((stop - end) / fade)
        for a in range(values.shape[0]):
            for b in range(values.shape[1]):
                values[a, b] = _apply_change(values[a, b], change, (0.0, 0.0), bounds)
