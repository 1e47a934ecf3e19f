"""Gamma and dead-time spike sources. Their spikes are drawn here, identically for every engine."""

import numpy as np
from pyNN.errors import InvalidParameterValueError
from scipy.special import gammaincc, gammainccinv, gammaincinv

from snnexp.backends.spec import NetworkSpec, PopulationSpec, SpikeSchedule
from snnexp.backends.stochastic_cells.split_mix import build_cell_seeds, draw_uniform
from snnexp.utils.time_grid import ceil_to_steps

_MIN_RATE = 1e-20  # Hz; replaces 0, so that every interval is finite
_MIN_SURVIVAL = 1e-250  # the hazard is constant at ages whose survival probability would underflow
_MAX_MEAN_RATE = 1e6  # Hz


def compute_interval_parameters(model: str, p: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Return the start time, shape, scale and dead time of each cell (row) in each time bin.

    An interval is the dead time plus a gamma variate. Times are in ms. The first bin starts at 0.
    """
    if model == "SpikeSourceInhGamma":
        starts, shape, scale = p["tbins"], p["a"], p["b"] * 1000
        if not starts.shape == shape.shape == scale.shape or not starts.size:
            lengths = ", ".join(str(p[name].shape[1]) for name in ("a", "b", "tbins"))
            raise InvalidParameterValueError(
                f"a, b and tbins must have the same nonzero length; got {lengths}."
            )
        if (np.diff(starts) <= 0).any() or min(shape.min(), scale.min()) <= 0:
            raise InvalidParameterValueError(
                "tbins must be strictly increasing, and a and b must be greater than 0."
            )
        silent_bin = (starts, 0), (shape, 1), (scale, 1000 / _MIN_RATE), (0 * starts, 0)
        return [np.insert(values, 0, first, axis=1) for values, first in silent_bin]
    zeros = np.zeros_like(p["start"])
    if model == "SpikeSourceGamma":
        columns = zeros, p["alpha"], 1000 / np.maximum(p["beta"], _MIN_RATE), zeros
    else:
        if (occupancy := (p["rate"] * p["tau_refrac"]).max()) >= 1000:
            raise InvalidParameterValueError(
                f"rate * tau_refrac must be below 1000 Hz ms; got {occupancy:g}."
            )
        scale = 1000 / np.maximum(p["rate"], _MIN_RATE) - p["tau_refrac"]
        columns = zeros, zeros + 1, scale, p["tau_refrac"]
    return [column[:, None] for column in columns]


def validate_interval_parameters(model: str, parameters: dict[str, np.ndarray]) -> None:
    """Raise if the parameters of `model` define no valid distribution of intervals."""
    _, shape, scale, dead_time = compute_interval_parameters(model, parameters)
    if (rate := 1000 / (shape * scale + dead_time).min()) > _MAX_MEAN_RATE:
        raise InvalidParameterValueError(
            f"The mean rate of {model} must be at most {_MAX_MEAN_RATE:g} Hz; got {rate:g}."
        )


class RenewalProcess:
    """The spike trains of one population, starting in equilibrium at the network's current step.

    The hazard depends on the time since a cell's last spike and on the current parameters (Muller
    et al. 2007). Every cell has its own generator, so the division into runs has no effect.
    """

    def __init__(self, spec: PopulationSpec, network: NetworkSpec) -> None:
        self._spec, self._network, self._cells = spec, network, np.arange(spec.size)
        self._seeds = build_cell_seeds(spec, network)
        self._load_parameters()
        shape, scale, dead_time = self._table[:, self._cells, self._bins]
        selector, quantile, fraction = (draw_uniform(self._seeds, self._cells) for _ in range(3))
        # The interval that contains a given time is length-biased.
        biased_shape = shape + (selector * (dead_time + shape * scale) >= dead_time)
        ages = fraction * (dead_time + scale * gammaincinv(biased_shape, quantile))
        self._last_times = network.step * network.dt - ages
        self._next_times = self._draw_next_times(self._cells, network.step * network.dt)

    def _load_parameters(self) -> None:
        self._parameters = self._spec.parameters
        starts, *table = compute_interval_parameters(self._spec.model, self._parameters)
        self._table = np.array(table)
        self._bin_ends = np.column_stack([starts[:, 1:], np.full(len(starts), np.inf)])
        self._bins = (self._bin_ends <= self._network.step * self._network.dt).sum(axis=1)

    def _draw_next_times(self, cells: np.ndarray, now: np.ndarray | float) -> np.ndarray:
        """Return the next spike times of `cells`, conditional on no spike up to `now`."""
        shape, scale, dead_time = self._table[:, cells, self._bins[cells]]
        age, survival = now - self._last_times[cells] - dead_time, draw_uniform(self._seeds, cells)
        scaled_age = np.maximum(age, 0) / scale
        if scaled_age.any():
            scaled_age = np.minimum(scaled_age, gammainccinv(shape, _MIN_SURVIVAL))
            survival *= gammaincc(shape, scaled_age)
        return now + np.maximum(-age, 0) + scale * (gammainccinv(shape, survival) - scaled_age)

    def draw_schedule(self, step_count: int) -> SpikeSchedule:
        """Return the spikes of the next `step_count` steps. A cell may fire twice in one step."""
        step, dt, p = self._network.step, self._network.dt, self._spec.parameters
        if p is not self._parameters:
            self._load_parameters()
            self._next_times = self._draw_next_times(self._cells, step * dt)
        cells, all_ids, all_times = self._cells, [self._cells[:0]], [np.empty(0)]
        while len(cells):
            bin_ends, next_times = self._bin_ends[cells, self._bins[cells]], self._next_times[cells]
            is_due = np.minimum(next_times, bin_ends) < (step + step_count) * dt
            cells, bin_ends, next_times = cells[is_due], bin_ends[is_due], next_times[is_due]
            has_fired = next_times < bin_ends
            all_ids.append(cells[has_fired])
            all_times.append(next_times[has_fired])
            self._last_times[all_ids[-1]] = all_times[-1]
            self._bins[cells] += ~has_fired
            self._next_times[cells] = self._draw_next_times(cells, np.minimum(next_times, bin_ends))
        ids, times = np.concatenate(all_ids), np.concatenate(all_times)
        steps = (times // dt + 1).astype(np.int64).clip(step + 1, step + step_count)
        window = np.array([p["start"][ids], (p["start"] + p["duration"])[ids]])
        onsets, ends = ceil_to_steps(window.clip(max=(step + step_count) * dt), dt)
        is_active = (onsets < steps) & (steps <= ends)
        order = np.lexsort((ids[is_active], steps[is_active]))
        return SpikeSchedule(ids[is_active][order], steps[is_active][order])
