"""The base class of all neural codes."""

from typing import ClassVar

import numpy as np

from snnexp.component import Component
from snnexp.errors import InputError
from snnexp.spikes import Spikes

MAX_SPIKES_PER_STEP = 20  # an expected count that fills every step; more would only use memory


class Encoder(Component, group="encoder"):
    """A neural code, which converts one rate in Hz per value into spikes."""

    kind: ClassVar[str] = "rate"
    """One of rate, timing, population and synchrony; a key of a network's `refused_codes`."""

    def draw(self, counts: np.ndarray, rng: np.random.Generator) -> Spikes:
        """Return spikes for the positive expected `counts`, with shape (neurons,).

        Spike times are fractions of the presentation, from 0 to 1.
        """
        raise NotImplementedError

    def encode(
        self, rates: np.ndarray, duration: float, timestep: float, rng: np.random.Generator
    ) -> Spikes:
        """Encode one sample.

        Parameters
        ----------
        rates : ndarray of shape (neurons,)
            The rates in Hz.
        duration, timestep : float
            The presentation time and the simulation time step, in ms.
        rng : numpy.random.Generator
            The source of all randomness.

        Returns
        -------
        Spikes
            Spikes on the time grid in [0, duration) ms, sorted by time. Spikes of one neuron in
            the same step are merged, as the simulators require.
        """
        active = (rates > 0).nonzero()[0]
        counts = rates[active] * (duration / 1000)
        if self.kind in ("rate", "population"):  # other codes depend on the ratios of the values
            counts = np.minimum(counts, MAX_SPIKES_PER_STEP * duration / timestep)
        ids, fractions = self.draw(counts, rng)
        steps = np.minimum(fractions, 1) * round(duration / timestep)
        return round_to_grid(active[ids], steps, duration, timestep)

    def decode(self, spikes: Spikes, n_values: int, duration: float, timestep: float) -> np.ndarray:
        """Estimate the rates in Hz that were passed to `encode`, with shape (n_values,).

        A scale-invariant code returns the rates divided by their maximum.
        """
        return np.bincount(spikes.ids, minlength=n_values) * (1000 / duration)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Map `values` in [0, 1] (last axis) to the response of each input neuron, in [0, 1]."""
        return values

    def gain(self, rate: float, duration: float) -> float:
        """Return the number of rate-code spikes that one spike replaces, for `rate` in Hz."""
        return 1.0

    def validate_time_grid(self, duration: float, timestep: float) -> None:
        """Raise InputError if the code cannot be represented in `duration` ms at `timestep` ms."""


def round_to_grid(ids: np.ndarray, steps: np.ndarray, duration: float, timestep: float) -> Spikes:
    """Round `steps` down and return the spikes before `duration` ms, sorted and deduplicated."""
    from snnexp.encoders.compiled import sort_spikes

    ids, steps = np.ascontiguousarray(ids, np.int64), np.ascontiguousarray(steps, float)
    if ids.shape != steps.shape:
        raise InputError(f"Spikes have ids of shape {ids.shape} but times of shape {steps.shape}.")
    return Spikes(*sort_spikes(ids, steps, round(duration / timestep), float(timestep)))


def deduplicate_spikes(keys: np.ndarray) -> np.ndarray:
    """Sort `keys` in place and return the unique values, several times faster than `np.unique`."""
    keys.sort()
    return np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])
