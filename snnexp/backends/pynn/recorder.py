"""Recorded spikes and signals, stored as arrays. PyNN builds Neo objects from them on demand."""

from typing import Any

import numpy as np
from pyNN import recording

from snnexp.backends.pynn.counting import active_counter
from snnexp.errors import InputError
from snnexp.spikes import Spikes, concatenate_spikes
from snnexp.utils.time_grid import to_ms, to_steps


class _VariableList(list):
    """Also contains the variables' names, which PyNN looks up in segments before a reset."""

    def __contains__(self, item: object) -> bool:
        return any(item in (variable, variable.name) for variable in self)


class Recorder(recording.Recorder):
    """PyNN's recorder of one population, and the `RecorderSink` of its engine."""

    def __init__(self, population: Any, file: Any = None) -> None:
        self._simulator, self._network = population._simulator, population._network
        super().__init__(population, file)
        self._simulator.state.recorders.remove(self)  # the population adds it after validation
        self.sampling_interval = self._network.dt
        self._clear_simulator()

    def add_spikes(self, indices: np.ndarray, steps: np.ndarray) -> None:
        spike_mask = self.population.spec.spike_mask
        if spike_mask is not None and (kept := spike_mask[indices]).any():
            kept = slice(None) if kept.all() else kept  # boolean indexing is slow
            if counter := active_counter.get():
                counter.add_spikes(self.population.spec, indices[kept])
                if counter.is_only_counted(self.population.spec):
                    return
            self._spikes.append(Spikes(indices[kept].copy(), to_ms(steps[kept], self._network.dt)))

    def add_samples(self, variable: str, first_step: int, values: np.ndarray) -> None:
        interval = self._interval_steps
        row, remainder = divmod(first_step - self._first_step + interval - 1, interval)
        samples = values[interval - 1 - remainder :: interval].copy()
        indices = self.population.spec.sampled_indices[variable]
        self._samples.append((variable, row, indices, samples))

    def begin_run(self) -> None:
        """Take the first sample of each signal, if the recording starts now."""
        self.clear_flag = False  # otherwise PyNN drops the new data at the next reset
        if self._network.step == self._first_step:
            for variable, indices in self.population.spec.sampled_indices.items():
                values = self.population.handle.read(variable, indices)
                self.add_samples(variable, self._first_step, values[None])

    def get_spikes(self) -> Spikes:
        """Return the spikes since the last reset or clear, without removing them."""
        return concatenate_spikes(self._spikes)

    def get_signal(self, name: str) -> tuple[np.ndarray, float]:
        """Return the samples of `name` since the last reset or clear, and the first one's time."""
        variable = next(variable for variable in self.recorded if variable.name == name)
        values, _ = self._get_all_signals(variable, list(self.recorded[variable]))
        return values, float(to_ms(self._first_step, self._network.dt))

    def take_spikes(self) -> Spikes:
        if self.population.spec.spike_mask is None:
            raise InputError(f"Call record('spikes') on {self.population.label} first.")
        ids, times = concatenate_spikes(self._spikes)
        self._spikes.clear()
        is_sorted = (times[1:] > times[:-1]) | ((times[1:] == times[:-1]) & (ids[1:] >= ids[:-1]))
        order = slice(None) if is_sorted.all() else np.lexsort((ids, times))  # sorting is slow
        return Spikes(ids[order], times[order])

    @property
    def _interval_steps(self) -> int:
        return int(to_steps(self.sampling_interval, self._network.dt))

    def _to_indices(self, ids: Any) -> np.ndarray:
        return np.array(sorted(ids), np.int64) - self.population.spec.offset

    # PyNN's backend interface

    def _localize_variables(self, variables: Any, locations: Any) -> list:
        return _VariableList(super()._localize_variables(variables, locations))

    def _check_sampling_interval(self, interval: float | None) -> None:
        super()._check_sampling_interval(interval)
        if interval is not None:
            steps = interval / self._network.dt
            if steps < 0.5 or not np.isclose(steps, round(steps)):
                raise InputError(
                    f"sampling_interval must be a multiple of the time step; got {interval:g}."
                )

    def _record(self, variable: Any, new_ids: Any, sampling_interval: float | None = None) -> None:
        spec, indices = self.population.spec, self._to_indices(self.recorded[variable])
        if variable.name == "spikes":
            if len(new_ids):
                self.spike_start_step = self._network.step
            spec.spike_mask = np.isin(np.arange(spec.size), indices)
        elif indices.size:
            spec.sampled_indices[variable.name] = indices
            self.sampling_interval = sampling_interval or self.sampling_interval

    def _reset(self) -> None:
        self.population.spec.spike_mask, self.population.spec.sampled_indices = None, {}
        self._clear_simulator()
        self._first_step = int(to_steps(float(self._recording_start_time), self._network.dt))

    def _clear_simulator(self) -> None:
        self._first_step = self._network.step
        self.spike_start_step = self._network.step  # since when no recorded cell's spike is missing
        self._spikes: list[Spikes] = []
        self._samples: list[tuple[str, int, np.ndarray, np.ndarray]] = []

    def _get_spiketimes(self, ids: list, clear: bool = False) -> tuple[np.ndarray, np.ndarray]:
        indices, times = concatenate_spikes(self._spikes)
        is_selected = np.isin(indices, self._to_indices(ids))
        return indices[is_selected] + self.population.spec.offset, times[is_selected]

    def _get_all_signals(self, variable: Any, ids: list, clear: bool = False) -> tuple:
        """Return the samples, with NaN for the steps before a cell's recording started."""
        recorded = self.population.spec.sampled_indices.get(variable.name, np.empty(0, int))
        row_count = (self._network.step - self._first_step) // self._interval_steps + 1
        signals = np.full((row_count if self._samples else 0, len(recorded)), np.nan)
        for name, row, indices, values in self._samples:
            if name == variable.name:
                signals[row : row + len(values), np.searchsorted(recorded, indices)] = values
        return signals[:, np.searchsorted(recorded, self._to_indices(ids))], None

    def _local_count(self, variable: Any, filter_ids: Any = None) -> dict[int, int]:
        spec = self.population.spec
        counts = np.bincount(concatenate_spikes(self._spikes).ids, minlength=spec.size)
        indices = self._to_indices(self.filter_recorded(variable, filter_ids))
        return {int(index + spec.offset): int(counts[index]) for index in indices}
