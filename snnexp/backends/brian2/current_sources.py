"""Injects current sources into their target populations."""

import numpy as np

from snnexp.backends.brian2.populations import Brian2Population
from snnexp.backends.spec import CURRENT_LATENCY_STEPS, CurrentSourceSpec
from snnexp.utils.time_grid import to_steps


class Brian2CurrentSource:
    """Adds a source's current to the ring buffers of its targets."""

    def __init__(
        self, spec: CurrentSourceSpec, populations: list[Brian2Population], rng: np.random.Generator
    ) -> None:
        self._spec, self._populations, self._rng = spec, populations, rng
        self._noise = np.empty(0)

    def prepare_run(self, start: int, step_count: int) -> None:
        """Resolve the targets and compute the waveform of the `step_count` steps after `start`."""
        spec, self._start, self._routes = self._spec, start, []
        for population in self._populations:
            indices = spec.targets - population.spec.offset
            if (mask := (indices >= 0) & (indices < population.spec.size)).any():
                self._routes.append((population.current_buffer, mask, indices[mask]))
        if spec.is_noisy:
            self._amplitudes = spec.is_active(start + CURRENT_LATENCY_STEPS + np.arange(step_count))
            times = [spec.parameters["start"], spec.parameters["dt"]]
            self._onset_step, self._hold_steps = to_steps(times, spec.dt)
        else:
            self._amplitudes = spec.compute_amplitudes(start, step_count)

    def inject_current(self, step: int) -> None:
        """Send the current that arrives `CURRENT_LATENCY_STEPS` after `step`."""
        if amplitude := self._amplitudes[step - self._start]:
            arrival_step = step + CURRENT_LATENCY_STEPS
            noise = self._draw_noise(arrival_step) if self._spec.is_noisy else None
            if noise is not None and len(noise) and self._spec.recording is not None:
                self._spec.record_amplitudes(arrival_step, noise.mean(keepdims=True))
            for buffer, mask, indices in self._routes:
                current = amplitude if noise is None else noise[mask]
                np.add.at(buffer[arrival_step % len(buffer)], indices, current)

    def _draw_noise(self, step: int) -> np.ndarray:
        target_count, p = len(self._spec.targets), self._spec.parameters
        if len(self._noise) != target_count or (step - self._onset_step) % self._hold_steps == 0:
            self._noise = self._rng.normal(p["mean"], p["stdev"], target_count)
        return self._noise
