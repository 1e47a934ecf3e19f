"""Summaries of learning in non-classifier networks."""

import numpy as np

from snnexp.decoders.detection import compute_latencies
from snnexp.networks.hidden_pattern import Chunk


def compute_block_means(values: np.ndarray, n_blocks: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the end index and the mean of each of `n_blocks` consecutive blocks of `values`."""
    blocks = np.array_split(values, n_blocks)
    return np.cumsum(list(map(len, blocks))), np.array(list(map(np.mean, blocks)))


def compute_onset_histogram(
    chunk: Chunk, selected: np.ndarray, pattern_length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return times from the pattern onset (ms) and the mean rate (Hz) in bins of 1 ms.

    `selected` is a boolean mask of shape (n_afferents,).
    """
    (ids, times), onsets, _ = chunk
    lead = pattern_length // 2
    edges = np.arange(-lead, pattern_length + 1)
    latencies = compute_latencies(times, np.sort(onsets) - lead, len(edges)) - lead
    counts, _ = np.histogram(latencies[selected[ids]], edges)
    return edges[1:] - 0.5, 1000 * counts / max(selected.sum() * len(onsets), 1)
