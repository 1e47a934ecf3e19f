"""Trials as arrays: spike counts in a few bins, or rasters at the time step of a network."""

from collections.abc import Iterable, Iterator
from math import ceil
from typing import Any

import numpy as np

from snnexp.datasets.limits import validate_array_size
from snnexp.datasets.notes import format_values, logger
from snnexp.datasets.spike_trains.trials import SpikeTrial
from snnexp.errors import InputError

DEFAULT_BINS = 5
MAX_UNPACKED_BYTES = 5 * 10**8  # of the rasters that `packed=None` leaves unpacked


def count_spikes(trials: Any, neurons: list[str], edges: np.ndarray) -> np.ndarray:
    """Return counts of shape (trials, neurons, bins). `edges` are in ms after a trial's start."""
    shape = len(trials), len(neurons), len(edges) - 1
    validate_array_size("The data", shape[0], shape[1] * shape[2], 4, "Lower dataset.bins.")
    counts = np.zeros(shape, np.float32)
    for row, (indices, bins) in enumerate(_assign_bins(trials, neurons, edges)):
        np.add.at(counts[row], (indices, bins), 1)
    return counts


def build_rasters(
    trials: Any, neurons: list[str], edges: np.ndarray, packed: bool, keep_counts: bool
) -> np.ndarray:
    """Return bytes of shape (trials, steps, neurons), or with 8 steps per byte if `packed`."""
    step_count = len(edges) - 1
    shape = len(trials), ceil(step_count / 8) if packed else step_count, len(neurons)
    advice = "Raise dataset.step, or lower dataset.duration."
    validate_array_size("The data", shape[0], shape[1] * shape[2], 1, advice)
    X, spike_count, kept_count = np.zeros(shape, np.uint8), 0, 0
    for row, (indices, steps) in enumerate(_assign_bins(trials, neurons, edges)):
        spike_count += len(steps)
        cells, counts = np.unique(steps * len(neurons) + indices, return_counts=True)
        counts = counts.clip(max=255 if keep_counts else 1).astype(np.uint8)
        if packed:  # the bit order of numpy.packbits
            steps, indices = np.divmod(cells, len(neurons))
            bits = (128 >> steps % 8).astype(np.uint8)
            np.add.at(X[row].reshape(-1), steps // 8 * len(neurons) + indices, bits)
        else:
            X[row].reshape(-1)[cells] = counts
        kept_count += int(counts.sum())
    if merged_count := spike_count - kept_count:
        logger.warning(
            f"{merged_count:,} of {spike_count:,} spikes are merged with another of the same "
            "neuron and step. A lower dataset.step and network.timestep separate them."
        )
    return X


def count_raster_spikes(X: np.ndarray, packed: bool) -> np.ndarray:
    """Reduce rasters to counts of shape (trials, bins, neurons), for models that ignore timing."""
    starts = np.unique(np.arange(DEFAULT_BINS) * X.shape[1] // DEFAULT_BINS)
    rasters = map(np.bitwise_count, X) if packed else X
    return np.array([np.add.reduceat(raster, starts, dtype=np.float32) for raster in rasters])


def _assign_bins(
    trials: Iterable[SpikeTrial], neurons: list[str], edges: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each trial's neuron index and bin per spike, then log what was left out."""
    index_by_name, bin_count = {name: index for index, name in enumerate(neurons)}, len(edges) - 1
    unknown_neurons, rounded_edges = set[str](), edges.round(6)
    trial_count = outside_count = silent_count = short_count = 0
    names, indices_by_id = None, np.empty(0, int)
    for trial in trials:
        if trial.neurons is not names:
            names = trial.neurons
            indices_by_id = np.array([index_by_name.get(name, -1) for name in names], int)
        ids, times = trial.spikes
        indices = indices_by_id[ids]
        # Rounded, so that a spike on an edge falls in the same bin in any unit of time.
        bins = np.searchsorted(rounded_edges, (times - trial.start).round(6), "right") - 1
        is_inside = (bins >= 0) & (bins < bin_count)
        is_counted = is_inside & (indices >= 0)
        unknown_neurons.update(trial.neurons[i] for i in np.unique(ids[indices < 0]))
        trial_count += 1
        outside_count += int(np.count_nonzero(~is_inside))
        silent_count += not is_counted.any()
        short_count += trial.stop is not None and trial.stop - trial.start < edges[-1] - 1e-6
        yield indices[is_counted], bins[is_counted]
    window = f"from {edges[0]:g} to {edges[-1]:g} ms"
    if silent_count == trial_count:
        raise InputError(f"None of the neurons {format_values(neurons)} has a spike {window}.")
    logger.warning(
        f"Spikes are counted in {bin_count} bins {window}; {outside_count:,} lie outside."
    )
    if silent_count:
        logger.warning(f"{silent_count:,} of the {trial_count:,} trials have no spike {window}.")
    if unknown := format_values(sorted(unknown_neurons)):
        logger.warning(f"Left out, as they never fired in training: neurons {unknown}.")
    if short_count:
        logger.warning(
            f"{short_count:,} trials end before {edges[-1]:g} ms and are padded with silence."
        )
