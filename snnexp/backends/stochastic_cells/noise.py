"""The current of a NoisyCurrentSource, for engines that draw it on the host."""

import numpy as np

from snnexp.backends.spec import CURRENT_LATENCY_STEPS, CurrentSourceSpec, NetworkSpec
from snnexp.utils.time_grid import to_steps


def build_noise_seeds(network: NetworkSpec) -> np.random.SeedSequence:
    """Return the sequence that spawns one seed per pair of a source and a target population."""
    seeds = network.build_seed_sequence()
    seeds.spawn(len(network.populations))  # those of the populations
    return seeds


class NoiseGenerator:
    """The noise from one source into one population. It does not depend on the run lengths."""

    def __init__(self, source: CurrentSourceSpec, seed: np.random.SeedSequence) -> None:
        self._source, self._rng = source, np.random.default_rng(seed)
        self._noise, self._period = np.empty(0), None  # the last draw, which may continue

    def draw_amplitudes(self, first: int, last: int, target_count: int) -> np.ndarray:
        """Return the currents in nA to send in the steps `first` to `last`, one row per step."""
        source, parameters = self._source, self._source.parameters
        steps = np.arange(first - 1, last) + CURRENT_LATENCY_STEPS
        start, period_steps = to_steps([parameters["start"], parameters["dt"]], source.dt)
        periods = (steps - start) // period_steps
        noise = np.empty((periods[-1] + 1 - periods[0], target_count))
        continues = int(periods[0] == self._period and len(self._noise) == target_count)
        noise[continues:] = self._rng.standard_normal(noise[continues:].shape)
        if continues:
            noise[0] = self._noise
        self._noise, self._period = noise[-1], periods[-1]
        amplitudes = parameters["mean"] + parameters["stdev"] * noise[periods - periods[0]]
        amplitudes *= source.is_active(steps)[:, None]
        if source.recording is not None:  # each population adds its part of the mean
            source.record_amplitudes(steps[0], amplitudes.sum(axis=1) / len(source.targets))
        return amplitudes
