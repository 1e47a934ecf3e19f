"""The pairs of cells that a connector's `allow_self_connections` permits."""

from functools import cached_property
from typing import Any

import numpy as np

Pairs = tuple[np.ndarray, np.ndarray]  # pre and post, as indices in the projection, sorted by post

CHUNK_SIZE = 2**18  # pairs or synapses per temporary array


class Candidates:
    """Every pair of cells of the PyNN `projection`, less those that `connector` excludes.

    Cells are compared by id, so the exclusion also holds between overlapping views.
    """

    def __init__(self, projection: Any, connector: Any) -> None:
        self._projection, self.shape = projection, projection.shape
        self.mode = getattr(connector, "allow_self_connections", True)

    @cached_property
    def own_targets(self) -> np.ndarray:
        """For each source, the excluded target that is the same cell, or -1."""
        return self._match_cells(self._projection.pre, self._projection.post)

    @cached_property
    def own_sources(self) -> np.ndarray:
        """For each target, the excluded source that is the same cell, or -1."""
        return self._match_cells(self._projection.post, self._projection.pre)

    @property
    def count(self) -> int:
        shared = int(np.count_nonzero(self.own_targets >= 0))
        excluded = shared * (shared + 1) // 2 if self.mode == "NoMutual" else shared
        return self.shape[0] * self.shape[1] - excluded

    def select_pairs(self, pre: np.ndarray, post: np.ndarray) -> Pairs:
        """Return the permitted pairs. "NoMutual" keeps the direction from the higher index."""
        if self.mode is True:
            return pre, post
        own = self.own_targets[pre]
        if self.mode == "NoMutual":
            is_permitted = (own > post) | (own < 0) | (self.own_sources[post] < 0)
        else:
            is_permitted = own != post
        return pre[is_permitted], post[is_permitted]

    def to_pairs(self, flat_indices: np.ndarray) -> Pairs:
        """Return the permitted pairs among `flat_indices` into a (post, pre) matrix."""
        post = flat_indices // self.shape[0]
        pre = flat_indices - post * self.shape[0]
        return self.select_pairs(pre.astype(np.int32), post.astype(np.int32))

    def list_pairs(self) -> Pairs:
        pre, post = (np.arange(size, dtype=np.int32) for size in self.shape)
        return self.select_pairs(np.tile(pre, len(post)), np.repeat(post, len(pre)))

    def _match_cells(self, group: Any, other: Any) -> np.ndarray:
        matches = np.full(group.size, -1, np.int32)
        if self.mode is not True:
            ids = (cells.all_cells.astype(np.int64) for cells in (group, other))
            _, indices, other_indices = np.intersect1d(*ids, return_indices=True)
            matches[indices] = other_indices
        return matches


def concatenate_pairs(chunks: list[Pairs]) -> Pairs:
    empty = np.empty(0, np.int32)
    pre, post = (np.concatenate([empty, *(chunk[row] for chunk in chunks)]) for row in (0, 1))
    return pre, post


def compute_target_order(post: np.ndarray, post_size: int) -> np.ndarray:
    """Return the stable sorting order in linear time: NumPy uses a radix sort for 16-bit keys."""
    order = np.argsort(post.astype(np.uint16), kind="stable")
    if post_size > 2**16:
        order = order[np.argsort((post >> 16).astype(np.uint16)[order], kind="stable")]
    return order


def sort_by_target(pre: np.ndarray, post: np.ndarray, post_size: int) -> Pairs:
    order = compute_target_order(post, post_size)
    counts = np.bincount(post, minlength=post_size)
    return pre[order], np.repeat(np.arange(post_size, dtype=np.int32), counts)
