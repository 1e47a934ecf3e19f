"""Spikes as two flat arrays: the form in which every part of snnexp passes them on."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Spikes(NamedTuple):
    """The spikes of one population.

    Attributes
    ----------
    ids : ndarray of int, shape (n_spikes,)
        Each spike's neuron, counted from 0 within the population.
    times : ndarray of float, shape (n_spikes,)
        Each spike's time in ms.
    """

    ids: np.ndarray
    times: np.ndarray

    def shifted(self, offset: float) -> "Spikes":
        """Return the spikes `offset` ms later."""
        return Spikes(self.ids, self.times + offset)

    def before(self, time: float) -> "Spikes":
        """Return the spikes earlier than `time` ms."""
        return self.between(-np.inf, time)

    def between(self, start: float, stop: float) -> "Spikes":
        """Return the spikes with `start <= time < stop`, in ms."""
        inside = (self.times >= start) & (self.times < stop)
        return Spikes(self.ids[inside], self.times[inside])


NO_SPIKES = Spikes(np.empty(0, np.int64), np.empty(0))


def build_single_spike(time: float) -> Spikes:
    return Spikes(np.array([0]), np.array([time]))


def concatenate_spikes(parts: Iterable[Spikes]) -> Spikes:
    ids, times = zip(NO_SPIKES, *parts, strict=True)
    return Spikes(np.concatenate(ids), np.concatenate(times))


def concatenate_in_time(parts: Iterable[Spikes], slot: float) -> Spikes:
    """Concatenate `parts` on one time axis, each `slot` ms after the previous one."""
    return concatenate_spikes(part.shifted(k * slot) for k, part in enumerate(parts))


def split_by_neuron(spikes: Spikes, neurons: np.ndarray) -> list[np.ndarray]:
    """Return the sorted spike times of each of `neurons`."""
    is_selected = np.isin(spikes.ids, neurons)
    ids, times = spikes.ids[is_selected], spikes.times[is_selected]
    order = np.lexsort((times, ids))
    ids, times = ids[order], times[order]
    bounds = zip(ids.searchsorted(neurons), ids.searchsorted(neurons, "right"), strict=True)
    return [times[first:last] for first, last in bounds]


def get_step_events(spikes: Spikes, timestep: float) -> set[tuple[int, int]]:
    """Return the (step, neuron) pair of each spike."""
    steps = np.round(spikes.times / timestep).astype(int)
    return set(zip(steps.tolist(), spikes.ids.tolist(), strict=True))


def compute_spike_overlap(a: Spikes, b: Spikes, timestep: float) -> float:
    """Return the fraction of all spikes in `a` and `b` that occur in both."""
    keys_a, keys_b = (_compute_event_keys(spikes, timestep) for spikes in (a, b))
    total = len(keys_a) + len(keys_b)
    return 2 * len(np.intersect1d(keys_a, keys_b, assume_unique=True)) / total if total else 1.0


def _compute_event_keys(spikes: Spikes, timestep: float) -> np.ndarray:
    """Return one integer for each distinct (step, neuron) pair."""
    steps = np.round(spikes.times / timestep).astype(np.int64)
    keys = np.sort(steps * 2**32 + spikes.ids.astype(np.int64))
    return keys[np.diff(keys, prepend=keys[:1] - 1) > 0]
