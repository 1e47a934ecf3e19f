"""Temperature scaling, which converts class scores to probabilities and preserves their order."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

TEMPERATURE_BOUNDS = 1e-3, 1e2  # relative to the standard deviation of the centred scores
TIE_MARGIN = 1e-4  # the lead in score of a class that won a tie


def fit_temperature(scores: np.ndarray, y: np.ndarray) -> float:
    """Return the temperature that minimises the cross-entropy of `scores` (samples, classes).

    As in Platt scaling, the targets of the class indices `y` are smoothed by the sample count, so
    a few samples that are all correct do not yield certainty.
    """
    sample_count, class_count = scores.shape
    targets = np.full(scores.shape, 1 / (sample_count + 2) / (class_count - 1))
    targets[np.arange(sample_count), y] = (sample_count + 1) / (sample_count + 2)
    scale = (scores - scores.mean(axis=1, keepdims=True)).std() or 1.0

    def compute_loss(log_temperature: float) -> float:
        return -np.sum(targets * log_softmax(scores / (scale * np.exp(log_temperature)), axis=1))

    result = minimize_scalar(compute_loss, bounds=np.log(TEMPERATURE_BOUNDS), method="bounded")
    return float(scale * np.exp(result.x))


def compute_probabilities(scores: np.ndarray, temperature: float) -> np.ndarray:
    """Return the softmax of `scores` (samples, classes) at `temperature`."""
    return softmax(scores / temperature, axis=1)


def resolve_ties(scores: np.ndarray, winners: np.ndarray) -> np.ndarray:
    """Return `scores` in which each row's winner strictly leads. A negative winner means none."""
    scores, rows = np.array(scores, float), np.flatnonzero(winners >= 0)
    own = scores[rows, winners[rows]]
    scores[rows, winners[rows]] = -np.inf
    best_other = scores[rows].max(axis=1)
    scores[rows, winners[rows]] = np.where(own > best_other, own, best_other + TIE_MARGIN)
    return scores
