"""Connectors that connect each pair of cells independently, with some probability."""

from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from typing import Any

import numpy as np

from snnexp.backends.connectivity.candidates import CHUNK_SIZE, Candidates, Pairs, concatenate_pairs
from snnexp.backends.connectivity.expressions import build_distance_function
from snnexp.backends.connectivity.rng import BackendRNG, is_derived_stream


def has_geometric_sampling(connector: Any) -> bool:
    """Return whether a FixedProbabilityConnector draws one number per synapse, not per pair."""
    is_plain = not connector.callback and connector.allow_self_connections != "NoMutual"
    return is_derived_stream(connector.rng) or (is_plain and isinstance(connector.rng, BackendRNG))


def sample_fixed_probability(projection: Any, connector: Any) -> Pairs:
    candidates, p = Candidates(projection, connector), connector.p_connect
    if p >= 1:
        return candidates.list_pairs()
    if not has_geometric_sampling(connector):
        return _sample_bernoulli(candidates, connector.rng, lambda targets: p)
    chunks = _draw_geometric(connector.rng.seed, p, projection.pre.size * projection.post.size)
    return concatenate_pairs(list(map(candidates.to_pairs, chunks)))


def sample_by_distance(projection: Any, connector: Any) -> Pairs:
    compute_distances, sources = build_distance_function(projection), np.arange(projection.pre.size)
    return _sample_bernoulli(
        Candidates(projection, connector),
        connector.rng,
        lambda targets: connector.distance_function(compute_distances(sources, targets[:, None])),
    )


def sample_by_index(projection: Any, connector: Any) -> Pairs:
    """Call the expression with all sources and one target at a time, as PyNN does."""
    expression = copy(connector.index_expression)
    expression.projection = projection

    def compute_probabilities(targets: np.ndarray) -> np.ndarray:
        probabilities = np.empty((len(targets), projection.pre.size))
        for row, target in zip(probabilities, targets, strict=True):
            row[:] = expression(np.arange(len(row)), target)
        return probabilities

    candidates = Candidates(projection, connector)
    return _sample_bernoulli(candidates, connector.rng, compute_probabilities)


def _sample_bernoulli(
    candidates: Candidates, rng: Any, compute_probabilities: Callable[[np.ndarray], Any]
) -> Pairs:
    """Draw PyNN's one number per pair. `compute_probabilities` returns a row for each target."""
    rng = deepcopy(rng)  # as in PyNN, where these connectors do not advance the generator
    (pre_size, post_size), chunks = candidates.shape, []
    row_count = max(1, CHUNK_SIZE // 4 // max(pre_size, 1))
    for start in range(0, post_size, row_count):
        targets = np.arange(start, min(start + row_count, post_size))
        draws = rng.next(len(targets) * pre_size, "uniform", {"low": 0, "high": 1})
        is_connected = draws.reshape(len(targets), pre_size) < compute_probabilities(targets)
        chunks.append(candidates.to_pairs(start * pre_size + np.flatnonzero(is_connected)))
    return concatenate_pairs(chunks)


def _draw_geometric(seed: int, p: float, pair_count: int) -> Iterator[np.ndarray]:
    """Yield flat pair indices, by drawing the geometrically distributed distances between them."""
    generator, last = np.random.default_rng(seed), -1
    while p and last < pair_count:
        distances = generator.geometric(p, min(CHUNK_SIZE, int(p * pair_count) + 64))
        selected = last + distances.clip(max=pair_count + 1).cumsum()
        last = selected[-1]
        yield selected[: selected.searchsorted(pair_count)]
