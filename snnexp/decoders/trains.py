"""Measurements on the spike trains of `size` neurons. All times are in ms."""

import warnings

import numpy as np

from snnexp.spikes import Spikes


def first_times(spikes: Spikes, size: int) -> np.ndarray:
    """Return each neuron's first spike time, or infinity if it has no spike."""
    times = np.full(size, np.inf)
    np.minimum.at(times, spikes.ids, spikes.times)
    return times


def mean_phases(spikes: Spikes, size: int, period: float) -> np.ndarray:
    """Return each neuron's circular mean phase in [0, 1), or infinity if it has no spike."""
    vectors = np.zeros(size, complex)
    np.add.at(vectors, spikes.ids, np.exp(2j * np.pi * spikes.times / period))
    return np.where(vectors != 0, np.angle(vectors) / (2 * np.pi) % 1, np.inf)


def binary_states(
    spikes: Spikes, size: int, duration: float, timestep: float, window: float
) -> np.ndarray:
    """Return a mask (steps, size) of the neurons that fired in the preceding `window` ms."""
    totals = bin_spikes(spikes, size, duration, timestep).cumsum(axis=0)
    n_steps = count_window_steps(window, timestep)
    return totals > np.pad(totals, ((n_steps, 0), (0, 0)))[:-n_steps]


def count_window_steps(window: float, timestep: float) -> int:
    """Return `window` in whole time steps, at least 1."""
    return max(round(window / timestep), 1)


def likeliest_stimuli(counts: np.ndarray, stimuli: np.ndarray, tuning: np.ndarray) -> np.ndarray:
    """Return the maximum-likelihood stimulus for each row of `counts` (rows, neurons).

    The counts are modelled as Poisson, with means `tuning` (stimuli, neurons) times an unknown
    gain. A row of zeros gives NaN.
    """
    fractions = np.maximum(tuning / tuning.sum(axis=1, keepdims=True), 1e-300)
    best = (counts @ np.log(fractions).T).argmax(axis=1)
    return np.where(counts.any(axis=1), stimuli[best], np.nan)


def synchrony(
    spikes: Spikes, n_groups: int, size: int, duration: float, timestep: float
) -> np.ndarray:
    """Return the mean pairwise correlation in each group of `size` consecutive neurons.

    This is Elephant's correlation coefficient with one bin per time step. It is NaN for a group
    in which a neuron has no spike.
    """
    # Elephant takes a second to import, and no simulation needs it.
    from elephant.conversion import BinnedSpikeTrain
    from elephant.spike_train_correlation import correlation_coefficient
    from quantities import ms

    groups = bin_spikes(spikes, n_groups * size, duration, timestep).T.reshape(n_groups, size, -1)
    grid, pairs = {"bin_size": timestep * ms, "t_start": 0 * ms}, np.triu_indices(size, 1)
    with warnings.catch_warnings(action="ignore"):  # empty trains and deprecated calls
        matrices = [correlation_coefficient(BinnedSpikeTrain(g, **grid)) for g in groups]
    return np.array([matrix[pairs].mean() for matrix in matrices])


def bin_spikes(spikes: Spikes, size: int, duration: float, timestep: float) -> np.ndarray:
    """Return the spike counts in [0, duration) ms, with shape (steps, size)."""
    counts = np.zeros((round(duration / timestep), size), np.int64)
    steps = np.rint(spikes.times / timestep).astype(np.int64)
    is_inside = (steps >= 0) & (steps < len(counts))
    np.add.at(counts, (steps[is_inside], spikes.ids[is_inside]), 1)
    return counts
