"""Statistics of the continuous activity of a population, computed with Elephant.

Only the rates use every neuron. The other statistics use evenly spaced samples of the neurons, so
that their cost hardly depends on the population's size.
"""

from collections.abc import Mapping
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from elephant import spectral, statistics
from elephant.conversion import BinnedSpikeTrainView
from elephant.spike_train_correlation import correlation_coefficient, covariance
from quantities import ms
from scipy.sparse import csr_matrix

from snnexp.analysis.recording import select_evenly
from snnexp.analysis.spike_statistics import MIN_INTERVALS, compute_psth, suppress_elephant_warnings
from snnexp.errors import InputError
from snnexp.networks.system import Layer, Result
from snnexp.spikes import Spikes, split_by_neuron

MAX_CV_NEURONS = 1000
MAX_COUNT_NEURONS = 200  # for correlations, synchrony and Fano factors
CORRELATION_BIN = 2.0  # ms
FANO_WINDOW, MAX_FANO_WINDOWS = 100.0, 100  # ms; a count
SPECTRUM_SEGMENT_BINS = 250
EDGE_OFFSET = 1e-4  # ms. A spike's time is the end of its step, so bins include their right edge.


class PopulationStatistics(NamedTuple):
    """The distributions of one population. Each is empty if there are too few spikes."""

    rate_hz: np.ndarray
    """One value per neuron, including silent ones."""
    cv_isi: np.ndarray
    """One value per sampled neuron with at least `MIN_INTERVALS` inter-spike intervals."""
    correlation: np.ndarray
    """Pearson's coefficient of the binned counts, per pair of sampled neurons that fired."""
    fano_factor: np.ndarray
    """The variance of the count over time windows divided by its mean, for the same neurons."""
    synchrony: float | None
    """Golomb's chi of the same neurons: 1 for identical trains, n ** -0.5 for n independent."""

    def compute_means(self) -> dict[str, float | None]:
        """Return this population's entry in metrics.json."""
        arrays = {name: v for name, v in self._asdict().items() if isinstance(v, np.ndarray)}
        means = {name: float(v.mean()) if len(v) else None for name, v in arrays.items()}
        return {"neuron_count": len(self.rate_hz), **means, "synchrony": self.synchrony}


class PopulationRate(NamedTuple):
    """The PSTH of a population: its mean rate in Hz, in bins of `bin_width` ms."""

    values: np.ndarray
    bin_width: float

    def compute_spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the frequencies above 0 in Hz and Welch's power spectral density in Hz²/Hz."""
        length = min(SPECTRUM_SEGMENT_BINS, len(self.values))
        if length < 2:
            return np.empty(0), np.empty(0)
        sampling_rate = 1000 / self.bin_width
        frequencies, power = spectral.welch_psd(self.values, len_segment=length, fs=sampling_rate)
        return frequencies[1:], power[1:]


def compute_population_statistics(layer: Layer, start: float, stop: float) -> PopulationStatistics:
    """Return the statistics of a population's spikes within a time range.

    Parameters
    ----------
    layer : Layer
        The number of recorded neurons, and their spikes in any order.
    start, stop : float
        The range `start < time <= stop` in ms. With `start=0`, spikes at 0 ms are included.
    """
    spikes, duration = _select_range(layer, start, stop), stop - start
    counts = np.bincount(spikes.ids, minlength=layer.size)
    cv_neurons = select_evenly(np.flatnonzero(counts > MIN_INTERVALS), MAX_CV_NEURONS)
    count_neurons = select_evenly(np.flatnonzero(counts), MAX_COUNT_NEURONS)
    trains = split_by_neuron(spikes, count_neurons)
    with suppress_elephant_warnings():
        cv = _compute_cv(split_by_neuron(spikes, cv_neurons))
        correlation, synchrony = _compute_correlations(trains, duration)
        fano = _compute_fano_factors(trains, duration)
    return PopulationStatistics(1000 * counts / duration, cv, correlation, fano, synchrony)


def compute_population_rate(
    layer: Layer, start: float, stop: float, timestep: float
) -> PopulationRate:
    """Return the PSTH from `start` to `stop` ms, in bins of 1 ms rounded up to whole steps."""
    bin_width = timestep * ceil(1 / timestep - 1e-9)
    if stop - start < bin_width:
        return PopulationRate(np.empty(0), bin_width)
    spikes = _select_range(layer, start, stop)
    return PopulationRate(compute_psth([spikes], layer.size, stop - start, bin_width), bin_width)


def get_period(result: Result, label: str) -> tuple[float, float]:
    """Return the first and last time in ms at which the layer `label` was recorded."""
    return result.periods.get(label, (result.start, result.duration))


def get_analysis_ranges(result: Result, transient: float) -> dict[str, tuple[float, float]]:
    """Return the analysed (start, stop) in ms of each layer that outlasts the transient."""
    periods = {label: get_period(result, label) for label in result.layers}
    ranges = {label: (max(start, transient), stop) for label, (start, stop) in periods.items()}
    return {label: (start, stop) for label, (start, stop) in ranges.items() if start < stop}


def compute_result_statistics(result: Result, transient: float) -> dict[str, PopulationStatistics]:
    """Return the statistics of each layer that outlasts the transient."""
    ranges = get_analysis_ranges(result, transient).items()
    return {label: compute_population_statistics(result.layers[label], *r) for label, r in ranges}


def build_activity_metrics(
    populations: Mapping[str, PopulationStatistics], weights: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """Return the `populations` and `projections` entries of metrics.json."""
    projections = {
        label: {"mean_weight": float(np.mean(values)), "weight_sd": float(np.std(values))}
        for label, values in weights.items()
    }
    means = {label: population.compute_means() for label, population in populations.items()}
    return {"populations": means} | ({"projections": projections} if projections else {})


def _select_range(layer: Layer, start: float, stop: float) -> Spikes:
    """Return the spikes in (`start`, `stop`], with times mapped to [0, `stop - start`)."""
    if not start < stop:
        raise InputError(f"start must be below stop={stop:g}; got {start:g}.")
    ids, times = layer.spikes
    shifted = Spikes(ids.astype(np.int64, copy=False), times.astype(float) - (start + EDGE_OFFSET))
    ids, times = shifted.between(0 if start else -2 * EDGE_OFFSET, stop - start)
    return Spikes(ids, np.maximum(times, 0, out=times))


def _compute_cv(trains: list[np.ndarray]) -> np.ndarray:
    """Trains of equal length share one call, which costs far more than its arithmetic."""
    lengths, cv = np.array([len(train) for train in trains]), np.empty(len(trains))
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        cv[rows] = statistics.cv(statistics.isi(np.array([trains[row] for row in rows])), axis=1)
    return cv[np.isfinite(cv)]


def _compute_correlations(
    trains: list[np.ndarray], duration: float
) -> tuple[np.ndarray, float | None]:
    """Return the pairwise correlations and the synchrony. A last, partial bin is dropped."""
    bin_count = int(duration / CORRELATION_BIN + 1e-9)
    if len(trains) < 2 or bin_count < 2:
        return np.empty(0), None
    rows = np.arange(len(trains)).repeat([len(train) for train in trains])
    columns = (np.concatenate(trains) / CORRELATION_BIN).astype(np.int64)
    counts = csr_matrix((np.ones(len(rows)), (rows, columns)), (len(trains), bin_count + 1))
    stop = bin_count * CORRELATION_BIN
    binned = BinnedSpikeTrainView(0.0, stop, CORRELATION_BIN, ms, counts[:, :bin_count])
    pairs = correlation_coefficient(binned)[np.triu_indices(len(trains), 1)]
    covariances = covariance(binned)
    variance = covariances.diagonal().mean()
    synchrony = float(np.sqrt(max(covariances.mean(), 0) / variance)) if variance > 0 else None
    return pairs[np.isfinite(pairs)], synchrony


def _compute_fano_factors(trains: list[np.ndarray], duration: float) -> np.ndarray:
    windows = np.arange(int(duration / FANO_WINDOW + 1e-9))
    if len(windows) < 2:
        return np.empty(0)
    edges = FANO_WINDOW * (select_evenly(windows, MAX_FANO_WINDOWS)[:, None] + [0, 1])
    trials = ([t[first:last] for first, last in t.searchsorted(edges).tolist()] for t in trains)
    factors = np.array([statistics.fanofactor(windowed) for windowed in trials])
    # Elephant's variance divides by n, which biases the factor when there are few windows.
    return factors[np.isfinite(factors)] * len(edges) / (len(edges) - 1)
