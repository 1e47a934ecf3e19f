"""The STDP updates that NEST has not yet applied.

NEST changes a weight only when it delivers a presynaptic spike, one step after that spike. Until
then the stored weight lacks all potentiation since the last one. Weights here are from 0 to 1.
"""

from typing import NamedTuple

import numpy as np

from snnexp.backends.connectivity.connections import Values

TRACE_HORIZON = 30  # time constants after which a trace (1e-13) is negligible
_NEVER = -(2**38)
_KEY_STRIDE = 2**40  # exceeds any step count: key = neuron * _KEY_STRIDE + step


class PendingUpdate(NamedTuple):
    """One potentiation or depression of the synapses at `indices`."""

    indices: np.ndarray
    amount: np.ndarray
    exponent: Values
    is_potentiation: bool

    def _compute_change(self, weights: np.ndarray) -> np.ndarray:
        distance = np.maximum(1 - weights if self.is_potentiation else weights, 0)
        return (1 if self.is_potentiation else -1) * self.amount * distance**self.exponent

    def apply(self, weights: np.ndarray, ceiling: np.ndarray) -> None:
        """Update `weights`. As in NEST, clip potentiation at `ceiling` and depression at 0."""
        before = weights[self.indices]
        after = before + self._compute_change(before)
        bounds = (None, ceiling[self.indices]) if self.is_potentiation else (0, None)
        weights[self.indices] = after.clip(*bounds)

    def undo(self, weights: np.ndarray) -> None:
        """Invert the unclipped update by fixed-point iteration."""
        after = before = weights[self.indices]
        for _ in range(200):
            before, estimate = after - self._compute_change(before), before
            if np.abs(before - estimate).max() < 1e-15:
                break
        weights[self.indices] = before


class SpikeHistory:
    """The pre- and postsynaptic spikes that can still affect a weight. Times are in steps."""

    def __init__(self, source_count: int, horizon: int) -> None:
        self.delivered_steps = np.full(source_count, _NEVER)  # last spike per source
        self.undelivered_counts = np.zeros(source_count, np.int64)  # spikes in the last step
        self.current_step = 0
        self._horizon = horizon  # the longest interval at which spikes interact
        self._keys = np.array([np.iinfo(np.int64).max])  # sorted postsynaptic spikes; a sentinel

    def add_spikes(self, pre: tuple, post: tuple, current_step: int) -> None:
        """Add the spikes (indices, steps) of a run, and drop those that can have no effect."""
        indices, steps = pre
        self.delivered_steps[self.undelivered_counts > 0] = self.current_step
        is_delivered, size = steps < current_step, len(self.delivered_steps)
        np.maximum.at(self.delivered_steps, indices[is_delivered], steps[is_delivered])
        self.undelivered_counts = np.bincount(indices[~is_delivered], minlength=size)
        self.current_step = current_step
        keys = np.r_[self._keys[:-1], post[0] * _KEY_STRIDE + post[1]]
        steps = keys % _KEY_STRIDE
        anchors = np.r_[np.sort(self.delivered_steps), current_step]
        nearest = anchors[np.searchsorted(anchors, steps - self._horizon)]
        self._keys = np.r_[np.sort(keys[nearest <= steps + self._horizon]), self._keys[-1]]

    def has_spikes(self, post: np.ndarray, after: np.ndarray, until: np.ndarray) -> np.ndarray:
        """Return whether each synapse has a postsynaptic spike in (after, until]."""
        base = post * np.int64(_KEY_STRIDE)
        return self._keys[self._find_first_key(base, after)] <= base + until

    def _find_first_key(self, base: np.ndarray, after: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._keys, base + np.maximum(after, 0), "right")

    def find_spikes(self, post: np.ndarray, after: np.ndarray, until: np.ndarray) -> list[tuple]:
        """Return each synapse's postsynaptic spikes in (after, until], grouped by rank.

        Item k holds the indices of the synapses that have a k-th spike, and its steps.
        """
        base = post * np.int64(_KEY_STRIDE)
        cursors = self._find_first_key(base, after)
        indices = np.arange(len(post))
        groups = []
        while (has_spike := self._keys[cursors] <= (base + until)[indices]).any():
            indices, cursors = indices[has_spike], cursors[has_spike]
            groups.append((indices, self._keys[cursors] - base[indices]))
            cursors = cursors + 1
        return groups
