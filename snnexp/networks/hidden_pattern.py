"""The input of Masquelier et al. (2008): a recurring spike pattern in trains with drifting rates.

The pattern differs from the background only in spike timing, not in any firing rate.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from numba import njit
from pydantic import Field

from snnexp.encoders.encoder import deduplicate_spikes
from snnexp.spikes import Spikes, concatenate_spikes

MAX_RATE = 90.0  # Hz
MAX_SLOPE, MAX_CURVATURE = 1.8, 0.36  # Hz/ms and Hz/ms², the limits of a rate's derivatives
MAX_SILENCE = 50  # ms, after which a spike is forced
CHUNK = 1000  # approximate chunk duration, in ms
_LEVELS = 2**16  # of a random draw


class Chunk(NamedTuple):
    """The input from the end of the previous chunk to `end`. Times are absolute, in ms."""

    spikes: Spikes
    onsets: np.ndarray  # pattern onset times, in ms
    end: float


@dataclass(kw_only=True, eq=False, repr=False)
class HiddenPattern:
    """Mixin that generates the input and holds its settings."""

    n_afferents: Annotated[int, Field(ge=10, le=100_000)] = 2000
    """Number of input neurons."""
    pattern_share: Annotated[float, Field(gt=0, le=1)] = 0.5
    """Fraction of the afferents that carry the pattern. They have the lowest indices."""
    pattern_length: Annotated[int, Field(ge=10, le=CHUNK // 2)] = 50
    """Duration of the pattern, in ms."""
    pattern_frequency: Annotated[float, Field(gt=0, le=0.5)] = 0.25
    """Fraction of the time during which the pattern is present."""
    jitter: Annotated[float, Field(ge=0, le=20)] = 1.0
    """Standard deviation of the pattern's spike times, in ms."""
    noise_rate: Annotated[float, Field(ge=0, le=100)] = 10.0
    """Rate of additional Poisson spikes per afferent, in Hz."""

    @property
    def n_carriers(self) -> int:
        """The number of afferents that carry the pattern."""
        return round(self.pattern_share * self.n_afferents)

    def generate_chunks(
        self, duration: float, timestep: float, rng: np.random.Generator
    ) -> Iterator[Chunk]:
        """Yield `duration` ms of input in order, with spike times on the grid of `timestep`.

        Time is divided into slots of `pattern_length`. The pattern never fills consecutive slots.
        """
        n, length = self.n_afferents, self.pattern_length
        afferents, n_slots = _Afferents(n, rng), CHUNK // length
        span, max_jitter = n_slots * length, 5 * self.jitter
        ids, times = afferents.draw(length)
        pattern = Spikes(ids[ids < self.n_carriers], times[ids < self.n_carriers])
        filled, onsets, deferred = np.zeros(n_slots, bool), np.empty(0), np.empty(0, np.int64)
        start = 0
        while start < duration:
            for slot, draw in enumerate(rng.random(n_slots) * (1 - self.pattern_frequency)):
                filled[slot] = draw < self.pattern_frequency and not filled[slot - 1]
            new_onsets = length * np.flatnonzero(filled)
            ids, times = afferents.draw(span)
            kept = (ids >= self.n_carriers) | ~filled[(times / length).astype(int)]
            shifts = rng.normal(0, self.jitter, (len(new_onsets), len(pattern.ids)))
            shifts = shifts.clip(-max_jitter, max_jitter)
            count = rng.poisson(n * self.noise_rate * span / 1000)
            noise = Spikes(rng.integers(n, size=count), rng.uniform(0, span, count))
            copies = map(pattern.shifted, new_onsets[:, None] + shifts)
            ids, times = concatenate_spikes([Spikes(ids[kept], times[kept]), noise, *copies])

            # Jitter can move spikes of the next chunk into this one, so defer the last spikes.
            steps = np.ceil((start + times) / timestep).astype(np.int64)
            keys = deduplicate_spikes(np.r_[deferred, (steps * n + ids)[steps > 0]])
            onsets, start = np.r_[onsets, start + new_onsets], start + span
            last = round(duration / timestep)
            if start < duration:
                last = int((start - max_jitter) / timestep) - 1
            ready, deferred = np.split(keys, [keys.searchsorted((last + 1) * n)])
            end, steps = round(last * timestep, 9), ready // n
            chunk_onsets, onsets = onsets[onsets < end], onsets[onsets >= end]
            yield Chunk(Spikes(ready - steps * n, steps * timestep), chunk_onsets, end)


class _Afferents:
    """Poisson trains whose rates follow a random walk in [0, `MAX_RATE`], in steps of 1 ms."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self._rng = rng
        lows, highs = np.array([[0, -MAX_SLOPE, 0], [MAX_RATE, MAX_SLOPE, MAX_SILENCE]])[..., None]
        self._state = rng.uniform(lows, highs, (3, size)).astype(np.float32)
        self.draw(CHUNK)  # burn-in

    def draw(self, duration: int) -> Spikes:
        """Return the spikes of the next `duration` ms, with times starting at 0."""
        size = self._state.shape[1]
        bits = self._rng.bit_generator.random_raw((duration * size + 1) // 2)
        draws = bits.view(np.uint16)[: 2 * duration * size].reshape(duration, 2, size)
        indices = np.flatnonzero(_advance_rates(self._state, draws))
        ms = indices // size
        return Spikes(indices - ms * size, ms + self._rng.random(len(ms)))


@njit(cache=True)
def _advance_rates(state: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Return whether each afferent fires in each ms. float32 allows wider SIMD vectors."""
    f, rates, slopes, silences = np.float32, state[0], state[1], state[2]
    fired = np.empty((len(draws), len(rates)), np.bool_)
    for ms in range(len(draws)):
        spike_draws, slope_draws, row = draws[ms, 0], draws[ms, 1], fired[ms]
        for i in range(len(rates)):
            fires = f(spike_draws[i]) < rates[i] * f(_LEVELS / 1000)
            fires |= silences[i] >= f(MAX_SILENCE)
            row[i], silences[i] = fires, f(1) if fires else silences[i] + f(1)
            curvature = (f(slope_draws[i]) - f((_LEVELS - 1) / 2)) * f(2 * MAX_CURVATURE / _LEVELS)
            rates[i] = min(max(rates[i] + slopes[i], f(0)), f(MAX_RATE))
            slopes[i] = min(max(slopes[i] + curvature, f(-MAX_SLOPE)), f(MAX_SLOPE))
    return fired
