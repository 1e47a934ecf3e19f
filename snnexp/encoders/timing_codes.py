"""Timing codes, in which a larger value causes an earlier spike."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from snnexp.decoders.trains import first_times, mean_phases
from snnexp.encoders.encoder import Encoder
from snnexp.errors import InputError
from snnexp.spikes import Spikes

DUTY_CYCLE = 0.8  # of the phase code; the remainder separates the spikes of consecutive cycles


class TimingCode(Encoder, abstract=True):
    """The base class of timing codes."""

    kind = "timing"
    strength: PositiveFloat = 2.0
    """Factor on the input weights, which compensates for input lost in refractory periods."""

    def gain(self, rate: float, duration: float) -> float:
        return self.strength * rate * duration / 1000


class FirstSpike(TimingCode, name="first_spike"):
    """Time to first spike: one spike at 1 / rate after the onset, as from a perfect integrator."""

    def draw(self, counts: np.ndarray, rng: np.random.Generator) -> Spikes:
        return Spikes(np.arange(len(counts)), 1 / np.maximum(counts, 1))

    def decode(self, spikes: Spikes, n_values: int, duration: float, timestep: float) -> np.ndarray:
        return 1000 / (first_times(spikes, n_values) + timestep / 2)


class RelativeCode(TimingCode, abstract=True):
    """A scale-invariant code, which encodes each value as a fraction of the sample's maximum."""

    floor: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """Values up to this fraction of the sample's maximum cause no spike."""

    def compute_delays(self, fractions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return delays from 0 for a fraction of 1, to 1 for a fraction of `floor`."""
        return (1 - fractions) / (1 - self.floor)

    def invert_delays(self, delays: np.ndarray) -> np.ndarray:
        """Return the fractions for `delays`, and 0 for an infinite delay."""
        return np.where(np.isfinite(delays), 1 - delays * (1 - self.floor), 0)

    def draw(self, counts: np.ndarray, rng: np.random.Generator) -> Spikes:
        fractions = counts / counts.max(initial=0)
        ids = np.flatnonzero(fractions > self.floor)
        return Spikes(ids, self.compute_delays(fractions[ids], rng))


class Latency(RelativeCode, name="latency"):
    """One spike per neuron, whose delay after the sample's first spike is linear in the value."""

    def decode(self, spikes: Spikes, n_values: int, duration: float, timestep: float) -> np.ndarray:
        delays = first_times(spikes, n_values) - spikes.times.min(initial=1e300)
        return self.invert_delays(delays / duration)


class RankOrder(RelativeCode, name="rank_order"):
    """One spike per neuron, evenly spaced in descending order of value; ties in random order."""

    def compute_delays(self, fractions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.lexsort((rng.random(len(fractions)), -fractions)).argsort() / len(fractions)

    def decode(self, spikes: Spikes, n_values: int, duration: float, timestep: float) -> np.ndarray:
        """Estimate the fractions from the spike order, assuming evenly spaced values."""
        times = first_times(spikes, n_values)
        has_spike, ranks = np.isfinite(times), np.searchsorted(np.sort(times), times)
        return self.invert_delays(np.where(has_spike, ranks / max(has_spike.sum(), 1), np.inf))


class Phase(RelativeCode, name="phase"):
    """One spike per cycle of an oscillation, at a phase that is linear in the value."""

    cycles: PositiveInt = 4
    """Number of cycles per presentation."""

    def draw(self, counts: np.ndarray, rng: np.random.Generator) -> Spikes:
        ids, phases = super().draw(counts, rng)
        fractions = (np.arange(self.cycles)[:, None] + DUTY_CYCLE * phases) / self.cycles
        return Spikes(np.tile(ids, self.cycles), fractions.ravel())

    def decode(self, spikes: Spikes, n_values: int, duration: float, timestep: float) -> np.ndarray:
        period, margin = duration / self.cycles, (1 - DUTY_CYCLE) / 2
        phases = mean_phases(spikes.shifted(timestep / 2 + margin * period), n_values, period)
        return self.invert_delays((phases - margin) / DUTY_CYCLE)

    def gain(self, rate: float, duration: float) -> float:
        return super().gain(rate, duration) / self.cycles

    def validate_time_grid(self, duration: float, timestep: float) -> None:
        if self.cycles > (max_cycles := round(duration / timestep) // 2):
            raise InputError(
                f"encoder.cycles must be at most {max_cycles} for a presentation of {duration:g} "
                f"ms with a time step of {timestep:g} ms; got {self.cycles}."
            )
