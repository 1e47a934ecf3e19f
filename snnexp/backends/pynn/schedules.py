"""Conversions between spike times in ms and the schedule of a SpikeSourceArray."""

import numpy as np
from numba import njit
from pyNN import errors
from pyNN.parameters import Sequence

from snnexp.backends.spec import SpikeSchedule
from snnexp.spikes import Spikes
from snnexp.utils.time_grid import ceil_to_steps, to_ms, to_spike_schedule

_GRID_TOLERANCE_STEPS = 1e-6


def is_array_of(value: object, dtype: type, shape: tuple[int, ...] | None = None) -> bool:
    """Return whether `value` is an array of `dtype` and `shape` (default: one dimension)."""
    if not isinstance(value, np.ndarray) or value.dtype != dtype:
        return False
    return value.shape == shape if shape else value.ndim == 1


def build_schedule(spikes: Spikes, size: int, dt: float, current_step: int) -> SpikeSchedule:
    """Validate and convert `spikes`. Sorted spikes on the time grid take one compiled pass."""
    ids, times = spikes.ids, spikes.times
    if is_array_of(ids, np.int64) and is_array_of(times, float, ids.shape):
        steps = np.empty_like(ids, order="C")
        if _fill_steps(steps, ids, times, size, dt, current_step):
            return SpikeSchedule(ids.copy(), steps)
    return SpikeSchedule(*to_spike_schedule(spikes, size, dt, earliest=current_step + 1))


@njit(cache=True)
def _fill_steps(
    steps: np.ndarray, ids: np.ndarray, times: np.ndarray, size: int, dt: float, current_step: int
) -> bool:
    """Return whether the spikes are on the grid, in range, in the future, and sorted."""
    is_valid, steps_per_ms = True, 1 / dt
    for k in range(len(ids)):
        step = np.rint(times[k] * steps_per_ms)
        is_valid &= abs(times[k] * steps_per_ms - step) < _GRID_TOLERANCE_STEPS
        is_valid &= (step > current_step) & (step < 2.0**53) & (ids[k] >= 0) & (ids[k] < size)
        steps[k] = step
    for k in range(1, len(ids)):
        is_valid &= (steps[k] > steps[k - 1]) | ((steps[k] == steps[k - 1]) & (ids[k] > ids[k - 1]))
    return is_valid


def to_spike_trains(schedule: SpikeSchedule, size: int, dt: float) -> np.ndarray:
    """Return an object array with one PyNN `Sequence` of spike times per cell."""
    order = np.argsort(schedule.ids, kind="stable")
    boundaries = np.searchsorted(schedule.ids[order], np.arange(1, size))
    trains = np.empty(size, object)
    for index, times in enumerate(np.split(to_ms(schedule.steps[order], dt), boundaries)):
        trains[index] = Sequence(times)
    return trains


def convert_spike_trains(
    indices: np.ndarray, trains: list[np.ndarray], dt: float
) -> tuple[np.ndarray, np.ndarray]:
    """Validate the `trains` of the cells `indices`, and return the id and step of each spike."""
    new_ids = np.repeat(indices, [train.size for train in trains])
    times = np.concatenate([train.ravel() for train in trains])
    if not np.isfinite(times).all() or (np.diff(times)[np.diff(new_ids) == 0] < 0).any():
        raise errors.InvalidParameterValueError("spike_times must be finite and increasing.")
    if (times < 0).any():
        raise errors.InvalidParameterValueError(
            f"spike_times must be at least 0 ms; got {times.min():g}."
        )
    return new_ids, np.maximum(ceil_to_steps(times, dt), 1)  # a spike at 0 ms fires in step 1


def replace_spike_trains(
    schedule: SpikeSchedule, indices: np.ndarray, trains: list[np.ndarray], dt: float
) -> SpikeSchedule:
    """Return `schedule` with the spike times of the cells `indices` replaced by `trains`."""
    new_ids, new_steps = convert_spike_trains(indices, trains, dt)
    is_kept = ~np.isin(schedule.ids, indices)
    ids, steps = np.r_[schedule.ids[is_kept], new_ids], np.r_[schedule.steps[is_kept], new_steps]
    order = np.lexsort((ids, steps))
    return SpikeSchedule(ids[order], steps[order])
