"""Classification by a vote of output neurons that are each assigned to one class."""

from typing import Literal

import numpy as np

from snnexp.decoders.trains import first_times
from snnexp.spikes import Spikes

NO_ANSWER = -1
RANK_DECAY = 0.9  # factor on a neuron's vote for each neuron that fired before it

VoteRule = Literal["count", "first_spike", "rank_order"]


def label_neurons(mean_counts: np.ndarray) -> np.ndarray:
    """Return the class with the highest of `mean_counts` (classes, neurons) for each neuron.

    A neuron with no spikes, or with tied classes, gets NO_ANSWER.
    """
    is_maximum = mean_counts == mean_counts.max(axis=0)
    has_label = (is_maximum.sum(axis=0) == 1) & mean_counts.any(axis=0)
    return np.where(has_label, is_maximum.argmax(axis=0), NO_ANSWER)


class LabelVote:
    """A callable that maps output spikes to a class index or NO_ANSWER.

    A tie is resolved by the earlier mean spike time. No spikes, or a tie in time as well, give
    NO_ANSWER, so the result never depends on the order of the classes.

    Parameters
    ----------
    neuron_labels : ndarray of shape (neurons,)
        The class index of each output neuron, or NO_ANSWER.
    rule : {"count", "first_spike", "rank_order"}
        "count" selects the highest mean spike count. "first_spike" stops counting as soon as one
        class leads. "rank_order" gives each neuron one vote, weighted by its first spike's rank.
    """

    def __init__(self, neuron_labels: np.ndarray, rule: VoteRule = "count") -> None:
        self.neuron_labels, self.rule = neuron_labels, rule
        self.sizes = np.maximum(np.bincount(neuron_labels[neuron_labels != NO_ANSWER]), 1)

    def __call__(self, spikes: Spikes) -> int:
        ids, times, weights = self._select_votes(spikes)
        if not len(ids):
            return NO_ANSWER
        if self.rule == "first_spike":
            masks = (times <= time for time in np.unique(times))
            winners = (self._find_winner(ids[mask], times[mask], None) for mask in masks)
            return next((winner for winner in winners if winner != NO_ANSWER), NO_ANSWER)
        return self._find_winner(ids, times, weights)

    def compute_scores(self, spikes: Spikes, class_count: int, duration: float) -> np.ndarray:
        """Return each class's mean vote or, for "first_spike", its negated first spike time.

        A class without a spike has the time `duration` (ms), or that of the last spike if later.
        """
        ids, times, weights = self._select_votes(spikes)
        votes = self.neuron_labels[ids]
        if self.rule == "first_spike":
            first = first_times(Spikes(votes, times), class_count)
            return -np.minimum(first, times.max(initial=duration))
        scores = np.bincount(votes, weights, class_count).astype(float)
        scores[: len(self.sizes)] /= self.sizes
        return scores

    def _select_votes(self, spikes: Spikes) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return the neuron, the time and, for "rank_order", the weight of each vote."""
        has_label = self.neuron_labels[spikes.ids] != NO_ANSWER
        ids, times, weights = spikes.ids[has_label], spikes.times[has_label], None
        if self.rule == "rank_order":
            first = first_times(Spikes(ids, times), len(self.neuron_labels))
            ids, times = np.unique(ids), first[np.unique(ids)]
            weights = RANK_DECAY ** np.searchsorted(np.sort(times), times)
        return ids, times, weights

    def _find_winner(self, ids: np.ndarray, times: np.ndarray, weights: np.ndarray | None) -> int:
        votes = self.neuron_labels[ids]
        scores = np.bincount(votes, weights, len(self.sizes)) / self.sizes
        leaders = np.flatnonzero(scores == scores.max())
        if len(leaders) > 1:
            mean_times = np.array([times[votes == leader].mean() for leader in leaders])
            leaders = leaders[mean_times <= mean_times.min() + 1e-6]
        return int(leaders[0]) if len(leaders) == 1 else NO_ANSWER
