"""Conversions between times in ms and integer steps, with NEST's rounding."""

from typing import Any

import numpy as np

from snnexp.errors import InputError
from snnexp.spikes import Spikes

_TOLERANCE = 1e-4  # of a step: above the rounding error of a long run, below any intended offset


def to_steps(ms: Any, dt: float) -> Any:
    """Return the nearest step, with halves rounded up, as for delays."""
    return np.floor(np.divide(ms, dt) + 0.5 + _TOLERANCE).astype(np.int64)


def ceil_to_steps(ms: Any, dt: float) -> Any:
    """Return the first step at or after `ms`, as for spike times and refractory periods."""
    return np.ceil(np.divide(ms, dt) - _TOLERANCE).astype(np.int64)


def compute_dead_time(tau_refrac: float, dt: float) -> float:
    """Return the refractory period plus the mean wait for the next grid point, in ms."""
    return float(ceil_to_steps(tau_refrac, dt) + 0.5) * dt


def to_ms(steps: Any, dt: float) -> Any:
    """Return times in ms, rounded so that step 3 of 0.1 ms is 0.3 and not 0.30000000000000004."""
    return np.rint(np.multiply(steps, dt) * 1e9) / 1e9  # np.round is slow on single numbers


def to_spike_schedule(
    spikes: Spikes, size: int, dt: float, earliest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Check what `Population.feed` was given; return ids and steps, sorted by step, then id."""
    ids, times = np.asarray(spikes.ids), np.asarray(spikes.times, float)
    if ids.ndim != 1 or ids.shape != times.shape:
        raise InputError(f"Spikes have ids of shape {ids.shape} but times of shape {times.shape}.")
    if not ids.size:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    if ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= size:
        raise InputError(f"Spike ids must be whole numbers from 0 to {size - 1}.")
    if not np.isfinite(times).all():
        raise InputError("Spike times must be finite.")
    keys = np.sort(ceil_to_steps(times, dt) * size + ids.astype(np.int64))
    steps, ids = np.divmod(keys, size)
    if steps[0] < earliest:
        raise InputError(
            f"A spike at {times.min():g} ms is too early: the first time that can still be "
            f"honoured is {earliest * dt:g} ms."
        )
    if (twice := np.flatnonzero(keys[1:] == keys[:-1])).size:
        raise InputError(
            f"Neuron {ids[twice[0]]} has two spikes in the step at {steps[twice[0]] * dt:g} ms."
        )
    return ids, steps
