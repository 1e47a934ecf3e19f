"""Codes in which a group of neurons represents each value."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from snnexp.decoders.trains import likeliest_stimuli, synchrony
from snnexp.encoders.encoder import Encoder, round_to_grid
from snnexp.encoders.rate_codes import Regular
from snnexp.errors import InputError
from snnexp.spikes import Spikes

GroupSize = Annotated[int, Field(ge=2, le=100)]
DECODER_RESOLUTION = 1001  # candidate values of the population decoder


class Population(Regular, name="population"):
    """Gaussian tuning curves with centres from 0 to 1. Encode `rate * spread(values)`."""

    kind = "population"
    size: GroupSize = 6
    """Number of neurons per value."""
    width: Annotated[float, Field(ge=0.1, le=10)] = 0.6
    """Standard deviation of a tuning curve, in units of the spacing between centres."""

    def spread(self, values: np.ndarray) -> np.ndarray:
        distances = (values[..., None] * (self.size - 1) - np.arange(self.size)) / self.width
        return np.exp(-(distances**2) / 2).reshape(*values.shape[:-1], -1)

    def decode(self, spikes: Spikes, n_values: int, duration: float, timestep: float) -> np.ndarray:
        """Estimate the values that were passed to `spread`; NaN for a group without spikes."""
        counts = np.bincount(spikes.ids, minlength=n_values * self.size).reshape(n_values, -1)
        values = np.linspace(0, 1, DECODER_RESOLUTION)
        return likeliest_stimuli(counts, values, self.spread(values[:, None]))


class Synchrony(Encoder, name="synchrony"):
    """One spike per neuron and period, with the value in the synchrony of a group.

    The value divided by the sample's maximum is the probability that its group fires in one step.
    Otherwise each neuron fires in an independently drawn step.
    """

    kind = "synchrony"
    size: GroupSize = 5
    """Number of neurons per value."""
    period: PositiveFloat = 10.0
    """Period in ms, from two time steps to the presentation time."""

    def encode(
        self, rates: np.ndarray, duration: float, timestep: float, rng: np.random.Generator
    ) -> Spikes:
        self.validate_time_grid(duration, timestep)
        period_steps = round(self.period / timestep)
        n_periods = round(duration / timestep) // period_steps
        steps = rng.integers(period_steps, size=(n_periods, len(rates), self.size))
        thresholds = rng.random((n_periods, len(rates), 1)) * rates.max(initial=0)
        steps = np.where(thresholds < rates[:, None], steps[..., :1], steps)
        steps += period_steps * np.arange(n_periods)[:, None, None]
        ids = np.tile(np.arange(len(rates) * self.size), n_periods)
        return round_to_grid(ids, steps.ravel(), duration, timestep)

    def decode(self, spikes: Spikes, n_values: int, duration: float, timestep: float) -> np.ndarray:
        return synchrony(spikes, n_values, self.size, duration, timestep)

    def gain(self, rate: float, duration: float) -> float:
        return rate * self.period / 1000

    def validate_time_grid(self, duration: float, timestep: float) -> None:
        if not 2 * timestep <= self.period <= duration:
            raise InputError(
                f"encoder.period must be between two time steps ({2 * timestep:g} ms) and the "
                f"presentation time ({duration:g} ms); got {self.period:g}."
            )
