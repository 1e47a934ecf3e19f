"""Neural gas (Martinetz and Schulten 1991) in mini-batches."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from snnexp.encoders.distances import Metric, compute_distances

ITERATIONS = 24
SAMPLES_PER_NODE = 12  # per iteration, so the cost is independent of the number of samples
CHUNK_SIZE = 2048


def fit_neural_gas(
    samples: np.ndarray,
    n_nodes: int,
    metric: Metric,
    rng: np.random.Generator,
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> np.ndarray:
    """Return node positions (n_nodes, features) in the space of `transform(samples)`.

    A sample attracts each node with weight exp(-rank / radius). The radius decreases in each
    iteration, so the nodes first move together and finally follow only their nearest samples.
    """

    def sample_rows(count: int) -> np.ndarray:
        return rng.choice(len(samples), min(count, len(samples)), replace=False)

    nodes = transform(samples[sample_rows(n_nodes)]).astype(np.float32)
    if len(nodes) == len(samples):
        return nodes
    weight_sums, sums = np.zeros((n_nodes, 1), np.float32), np.zeros_like(nodes)
    for radius in np.geomspace(min(4, n_nodes / 2), 0.05, ITERATIONS):
        batch = sample_rows(max(SAMPLES_PER_NODE * n_nodes, CHUNK_SIZE))
        # The sums of earlier iterations represent the samples that are not in this batch.
        momentum = min(0.7, 1 - len(batch) / len(samples))
        weight_sums *= momentum
        sums *= momentum
        for start in range(0, len(batch), CHUNK_SIZE):
            chunk = transform(samples[batch[start : start + CHUNK_SIZE]]).astype(np.float32)
            distances = compute_distances(chunk, nodes, metric)
            weights = _compute_rank_weights(distances, radius)
            weight_sums += weights.sum(axis=0)[:, None]
            sums += weights.T @ chunk
        np.divide(sums, weight_sums, out=nodes, where=weight_sums > 1e-6)
        # Reinitialize unused nodes at the samples with the largest quantization error.
        unused = np.flatnonzero(weight_sums < 0.5)[: len(chunk)]
        nodes[unused] = chunk[np.argsort(-distances.min(axis=1))[: len(unused)]]
    return nodes


def _compute_rank_weights(distances: np.ndarray, radius: float) -> sparse.csr_array:
    """Return exp(-rank / radius) for each sample's nearest nodes; it is negligible elsewhere."""
    n_ranks = min(distances.shape[1], int(6 * radius) + 2)
    nearest = np.argpartition(distances, n_ranks - 1, axis=1)[:, :n_ranks]
    order = np.argsort(np.take_along_axis(distances, nearest, axis=1), axis=1)
    ranked = np.take_along_axis(nearest, order, axis=1)
    weights = np.tile(np.exp(-np.arange(n_ranks) / radius, dtype=np.float32), len(distances))
    row_starts = np.arange(0, ranked.size + 1, n_ranks)
    return sparse.csr_array((weights, ranked.ravel(), row_starts), shape=distances.shape)
