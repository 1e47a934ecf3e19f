"""Receptor positions that disclose no single training sample, since a model file stores them."""

from collections.abc import Callable, Iterator
from hashlib import blake2b

import numpy as np
from scipy import sparse

from snnexp.encoders.distances import Metric, compute_distances
from snnexp.encoders.neural_gas import CHUNK_SIZE, fit_neural_gas

Transform = Callable[[np.ndarray], np.ndarray]

MIN_GROUP_SIZE = 3  # distinct samples per centre; with 2, either sample discloses the other
SAMPLES_PER_CENTRE = 40  # the maximum that is averaged, which bounds the cost
MIN_SAMPLES = 10_000  # the lower limit of that bound
POOLED_SAMPLES_PER_CENTRE = 6  # with fewer distinct samples per centre, classes are grouped apart
LOOKUP_COPIES = 3  # mean copies per distinct sample from which data counts as a lookup table
RANDOM_CENTRES_PER_SAMPLE = 25


def fit_centres(
    X: np.ndarray,
    y: np.ndarray | None,
    max_count: int,
    metric: Metric,
    rng: np.random.Generator,
    transform: Transform,
) -> np.ndarray:
    """Return at most `max_count` centres in the space of `transform(X)`.

    Neural gas forms disjoint groups of at least MIN_GROUP_SIZE distinct samples, and a centre is
    a group's mean, so the centres cannot be solved for the samples. Data with too few distinct
    samples for such means to resolve it, such as XOR, gets random centres too.
    """
    labels = np.zeros(len(X), int) if y is None else np.unique(y, return_inverse=True)[1]
    # A child stream leaves the gas's own random numbers independent of the grouping.
    (group_rng,) = rng.spawn(1)
    rows = group_rng.permutation(len(X))[: max(SAMPLES_PER_CENTRE * max_count, MIN_SAMPLES)]
    distinct = _select_distinct_rows(X, rows, transform)
    if len(distinct) >= POOLED_SAMPLES_PER_CENTRE * max_count:
        nodes = fit_neural_gas(X, max_count, metric, rng, transform)
        return _average_groups(X, distinct, nodes, metric, group_rng, transform)

    centres = [np.empty((0, X.shape[1]), np.float32)]
    strata = _stratify_rows(distinct, labels[distinct], max_count)
    for members in strata:
        quota = 1 + (max_count - len(strata)) * len(members) // len(distinct)
        count = min(quota, len(members) // MIN_GROUP_SIZE)
        nodes = fit_neural_gas(X[members], count, metric, rng, transform)
        centres.append(_average_groups(X, members, nodes, metric, group_rng, transform))
    is_lookup_table = len(distinct) <= min(max_count, len(rows) / LOOKUP_COPIES)
    if is_lookup_table or len(distinct) < 2 * MIN_GROUP_SIZE * (labels.max() + 1):
        count = min(max_count - sum(map(len, centres)), RANDOM_CENTRES_PER_SAMPLE * len(distinct))
        centres.append(_draw_centres(transform(X[distinct]), count, group_rng))
    return np.concatenate(centres)


def _stratify_rows(rows: np.ndarray, labels: np.ndarray, max_count: int) -> list[np.ndarray]:
    """Split `rows` by label into at most `max_count` strata of at least MIN_GROUP_SIZE rows."""
    strata = sorted((rows[labels == label] for label in np.unique(labels)), key=len)
    while len(strata) > 1 and (len(strata[0]) < MIN_GROUP_SIZE or len(strata) > max_count):
        strata = sorted([np.concatenate(strata[:2]), *strata[2:]], key=len)
    return strata if len(rows) >= MIN_GROUP_SIZE else []


def _iterate_chunks(X: np.ndarray, rows: np.ndarray, transform: Transform) -> Iterator[np.ndarray]:
    for start in range(0, len(rows), CHUNK_SIZE):
        yield transform(X[rows[start : start + CHUNK_SIZE]]).astype(np.float32)


def _select_distinct_rows(X: np.ndarray, rows: np.ndarray, transform: Transform) -> np.ndarray:
    """Return one of `rows` for each distinct transformed sample."""
    # Adding 0 turns -0.0 into 0.0.
    points = (point for chunk in _iterate_chunks(X, rows, transform) for point in chunk + 0)
    hashes = np.array([blake2b(point.data, digest_size=8).digest() for point in points])
    return rows[np.sort(np.unique(hashes, return_index=True)[1])]


def _average_groups(
    X: np.ndarray,
    rows: np.ndarray,
    nodes: np.ndarray,
    metric: Metric,
    rng: np.random.Generator,
    transform: Transform,
) -> np.ndarray:
    """Group `rows` by nearest node, dissolve undersized groups, and return each group's mean."""
    is_kept = np.ones(len(nodes), bool)

    def assign_nodes(rows: np.ndarray) -> np.ndarray:
        chunks, kept = _iterate_chunks(X, rows, transform), nodes[is_kept]
        nearest = [compute_distances(chunk, kept, metric).argmin(axis=1) for chunk in chunks]
        return np.flatnonzero(is_kept)[np.concatenate(nearest)]

    groups = assign_nodes(rows)
    while True:
        sizes = np.bincount(groups, minlength=len(nodes))
        is_kept &= sizes > 0
        smallest = np.where(is_kept, sizes, len(rows) + 1).argmin()
        if sizes[smallest] >= MIN_GROUP_SIZE:
            break
        is_kept[smallest] = False
        groups[groups == smallest] = assign_nodes(rows[groups == smallest])
    # With equal weights, the mean of evenly spaced samples would equal the middle one.
    weights = rng.uniform(1, 1.5, len(rows))
    weights /= np.bincount(groups, weights)[groups]
    means = sparse.csc_array((weights, (groups, np.arange(len(rows)))), (len(nodes), len(rows)))
    chunks = enumerate(_iterate_chunks(X, rows, transform))
    centres = sum(means[:, k * CHUNK_SIZE : (k + 1) * CHUNK_SIZE] @ chunk for k, chunk in chunks)
    return np.asarray(centres, np.float32)[is_kept]


def _draw_centres(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` centres from a Gaussian with the mean and covariance of `points`."""
    # The run's seed is stored too: from it alone, the mixing matrix could be rebuilt and inverted.
    key = int.from_bytes(blake2b(points.tobytes(), digest_size=16).digest())
    mixing_rng = np.random.default_rng([key, int(rng.integers(2**32))])
    mixing = mixing_rng.normal(size=(count, len(points)))
    mean = points.mean(axis=0)
    return (mean + mixing @ (points - mean) / len(points) ** 0.5).astype(np.float32)
