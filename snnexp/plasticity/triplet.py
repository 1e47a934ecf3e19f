"""The nearest-spike triplet rule, computed on the host from the spikes of one episode."""

from typing import NamedTuple

import numpy as np
from numba import njit

from snnexp.spikes import Spikes


class TripletParameters(NamedTuple):
    """As in `SpikeNearestTripletRule`: times in ms, and amplitudes as fractions of w_max."""

    tau_plus: float
    tau_minus: float
    tau_slow: float
    A_plus: float
    A_minus: float


def compute_triplet_weights(
    weights: np.ndarray,
    delays: np.ndarray,
    pre: Spikes,
    post: Spikes,
    parameters: TripletParameters,
    timestep: float,
) -> np.ndarray:
    """Return the weights that `SpikeNearestTripletRule` gives, starting from traces of 0.

    Parameters
    ----------
    weights, delays : ndarray of shape (n_pre, n_post)
        The initial weights from 0 to 1, and the dendritic delays in ms.
    pre, post
        The spikes of both sides, sorted by time.
    """
    pre_steps, post_steps, delay_steps = (
        np.rint(times / timestep) for times in (pre.times, post.times, delays)
    )
    taus = tuple(float(tau) / timestep for tau in parameters[:3])
    amplitudes = float(parameters.A_plus), float(parameters.A_minus)
    order = np.argsort(pre.ids, kind="stable")
    starts = np.searchsorted(pre.ids[order], np.arange(len(weights) + 1))
    result = np.array(weights, float)
    for target in np.unique(post.ids):
        column, arrivals = result[:, target].copy(), post_steps[post.ids == target]
        column_delays = delay_steps[:, target].copy()
        _update_column(column, column_delays, starts, pre_steps[order], arrivals, taus, amplitudes)
        result[:, target] = column
    return result


@njit(cache=True)
def _update_column(
    weights: np.ndarray,
    delays: np.ndarray,
    starts: np.ndarray,
    pre_steps: np.ndarray,
    post_steps: np.ndarray,
    taus: tuple[float, ...],
    amplitudes: tuple[float, float],
) -> None:
    """Update one target's `weights`. Source i fires at `pre_steps[starts[i] : starts[i + 1]]`."""
    (tau_plus, tau_minus, tau_slow), (a_plus, a_minus) = taus, amplitudes
    for source in range(len(weights)):
        weight, last_pre, last_post, k = weights[source], -np.inf, -np.inf, 0
        for index in range(starts[source], starts[source + 1] + 1):
            now = pre_steps[index] if index < starts[source + 1] else np.inf
            earlier_post = last_post  # simultaneous spikes do not pair
            while k < len(post_steps) and post_steps[k] + delays[source] <= now:
                arrival, k = post_steps[k] + delays[source], k + 1
                exponent = (last_pre - arrival) / tau_plus + (last_post - arrival) / tau_slow
                weight, last_post = min(weight + a_plus * np.exp(exponent), 1.0), arrival
                earlier_post = arrival if arrival < now else earlier_post
            if now < np.inf:
                weight = max(weight - a_minus * np.exp((earlier_post - now) / tau_minus), 0.0)
            last_pre = now
        weights[source] = weight
