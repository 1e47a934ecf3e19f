"""Records a population during one run."""

import numpy as np

from snnexp.backends.brian2.populations import Brian2Population
from snnexp.backends.engine import RecorderSink
from snnexp.errors import UnsupportedError


class Brian2Recorder:
    """Buffers the spikes and samples of the `step_count` steps after `start`."""

    def __init__(self, population: Brian2Population, start: int, step_count: int) -> None:
        self._population, self._start = population, start
        self._spikes: dict[int, np.ndarray] = {}
        self._samples = [
            (variable, indices, np.empty((step_count, len(indices))))
            for variable, indices in population.spec.sampled_indices.items()
        ]

    def record_step(self, step: int) -> None:
        """Record the population after it has advanced from `step` to `step + 1`."""
        population = self._population
        if len(population.spikes) and population.spec.spike_mask is not None:
            self._spikes[step + 1] = population.spikes
        for variable, indices, samples in self._samples:
            samples[step - self._start] = population.arrays[variable][indices]

    def flush_recordings(self, sink: RecorderSink) -> None:
        """Pass the recordings to `sink`. Raise if a membrane potential is not finite."""
        if self._spikes:
            steps = np.repeat(list(self._spikes), [len(ids) for ids in self._spikes.values()])
            sink.add_spikes(np.concatenate(list(self._spikes.values())), steps)
        if not np.isfinite(self._population.arrays.get("v", 0)).all():
            label = self._population.spec.label
            raise UnsupportedError(f"The potential of {label} diverged. Use backend=nest.")
        for variable, _, samples in self._samples:
            sink.add_samples(variable, self._start + 1, samples)
