"""Scores of one neuron as a detector of a repeating spike pattern."""

from typing import Any

import numpy as np

# The success criterion of Masquelier et al. (2008), which also requires zero false alarms.
MIN_HIT_RATE = 0.98
MAX_LATENCY = 10.0  # ms


def compute_latencies(times: np.ndarray, onsets: np.ndarray, length: float) -> np.ndarray:
    """Return each spike's time in ms since the pattern onset, or NaN outside every pattern."""
    latencies = times - np.r_[-np.inf, onsets][onsets.searchsorted(times)]
    return np.where(latencies <= length, latencies, np.nan)


def score_detection(
    times: np.ndarray, onsets: np.ndarray, length: float, start: float, stop: float
) -> dict[str, Any]:
    """Score the spike `times` against patterns of `length` ms at the sorted `onsets`.

    Only patterns that lie entirely between `start` and `stop` ms are scored.
    """
    latencies = compute_latencies(times, onsets, length)
    false_alarms = int(np.sum(np.isnan(latencies) & (times > start) & (times <= stop)))
    scored = np.flatnonzero((onsets >= start) & (onsets + length <= stop))
    patterns = onsets.searchsorted(times) - 1
    is_hit = np.isin(patterns, scored) & ~np.isnan(latencies)
    hits = len(np.unique(patterns[is_hit]))
    hit_rate = hits / max(len(scored), 1)
    latency = float(latencies[is_hit].mean()) if hits else np.inf
    return {
        "success": hit_rate > MIN_HIT_RATE and not false_alarms and latency < MAX_LATENCY,
        "hit_rate": hit_rate,
        "false_alarms": false_alarms,
        "latency_ms": latency if hits else None,
        "f1": 2 * hits / max(hits + len(scored) + false_alarms, 1),
        "patterns": len(scored),
    }
