"""Spike train statistics of recorded layers, computed with Elephant."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import neo
import numpy as np
from elephant import statistics, utils
from elephant.conversion import BinnedSpikeTrain
from elephant.spike_train_correlation import correlation_coefficient
from quantities import ms

from snnexp.analysis.neo_export import build_spike_trains
from snnexp.analysis.recording import Recording, select_evenly
from snnexp.spikes import Spikes, concatenate_in_time, concatenate_spikes

MAX_NEURONS = 60  # per layer, for statistics that need one Elephant call per neuron
MIN_INTERVALS = 3
BINS_PER_STIMULUS = 5  # for correlations


class LayerStatistics(NamedTuple):
    """One value per neuron, or per pair for `correlation`. Empty if there are too few spikes."""

    rate: np.ndarray
    cv: np.ndarray
    fano: np.ndarray
    correlation: np.ndarray


@contextmanager
def suppress_elephant_warnings() -> Iterator[None]:
    """Elephant warns of deprecated calls, constant counts and each spike on a bin edge."""
    level = utils.logger.level
    utils.logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        utils.logger.setLevel(level)


def compute_layer_statistics(recording: Recording, label: str) -> LayerStatistics:
    """Return the rates in Hz and the spike train statistics of one layer."""
    responses, duration = recording.select_stimulus_spikes(label), recording.duration
    spikes, stop = concatenate_in_time(responses, duration), len(responses) * duration
    fano = [f for trials in recording.repeats for f in compute_fano([r[label] for r in trials])]
    correlations = compute_correlations(spikes, stop, duration / BINS_PER_STIMULUS)
    rates = recording.compute_rates(label)
    return LayerStatistics(rates, compute_isi_cv(responses), np.array(fano), correlations)


def compute_isi_cv(trials: list[Spikes]) -> np.ndarray:
    """Return the coefficient of variation of the inter-spike intervals of active neurons.

    Each neuron's trial with the most spikes is used, so that rate changes do not contribute.
    """
    longest = (max((t.times[t.ids == n] for t in trials), key=len) for n in _select_active(trials))
    trains = (np.sort(times) for times in longest if len(np.unique(times)) > MIN_INTERVALS)
    return np.array([statistics.cv(statistics.isi(times)) for times in trains])


def compute_fano(trials: list[Spikes]) -> np.ndarray:
    """Return the Fano factor of the spike count over `trials` for active neurons."""
    trains = ([t.times[t.ids == n] for t in trials] for n in _select_active(trials))
    return np.array([statistics.fanofactor(times) for times in trains])


@suppress_elephant_warnings()
def compute_correlations(spikes: Spikes, duration: float, bin_width: float) -> np.ndarray:
    """Return the Pearson correlation of binned counts for pairs of active neurons."""
    trains = build_spike_trains(spikes, _select_active([spikes]), duration)
    if len(trains) < 2:
        return np.empty(0)
    matrix = correlation_coefficient(BinnedSpikeTrain(trains, bin_width * ms))
    pairs = matrix[np.triu_indices(len(trains), 1)]
    return pairs[np.isfinite(pairs)]


@suppress_elephant_warnings()
def compute_psth(trials: list[Spikes], size: int, duration: float, bin_width: float) -> np.ndarray:
    """Return the mean rate in Hz over `size` neurons and all trials, in bins of `bin_width` ms."""
    # The offset keeps rounding errors from moving spikes on a bin edge to the previous bin.
    spikes = concatenate_spikes(trials).shifted(1e-6)
    stop = bin_width * int(duration / bin_width + 1e-9)
    train = neo.SpikeTrain(spikes.between(0, stop).times, stop, "ms")
    rate = statistics.time_histogram([train], bin_width * ms, output="rate").rescale("Hz")
    return rate.magnitude.ravel() / (size * len(trials))


def _select_active(trials: list[Spikes]) -> np.ndarray:
    return select_evenly(np.unique(concatenate_spikes(trials).ids), MAX_NEURONS)
