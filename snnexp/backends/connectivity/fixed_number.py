"""Connectors that make a given number of synapses: per target, per source or in total."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from pyNN import errors

from snnexp.backends.connectivity.candidates import (
    CHUNK_SIZE,
    Candidates,
    Pairs,
    concatenate_pairs,
    sort_by_target,
)
from snnexp.backends.connectivity.rng import is_derived_stream
from snnexp.errors import UnsupportedError


def sample_fixed_in_degree(projection: Any, connector: Any) -> Pairs:
    pre_size, post_size = projection.shape
    counts, excluded = _draw_counts(connector.n, post_size), Candidates(projection, connector)
    return _sample_partners(connector, counts, pre_size, excluded.own_sources)


def sample_fixed_out_degree(projection: Any, connector: Any) -> Pairs:
    (pre_size, post_size), n = projection.shape, connector.n
    counts: Iterable[int]
    if getattr(n, "rng", None) is connector.rng:  # PyNN alternates between n and the targets
        counts = (_draw_counts(n, 1)[0] for _ in range(pre_size))
    else:
        counts = _draw_counts(n, pre_size)
    excluded = Candidates(projection, connector).own_targets
    post, pre = _sample_partners(connector, counts, post_size, excluded)
    return sort_by_target(pre, post, post_size)


def sample_fixed_total(projection: Any, connector: Any) -> Pairs:
    candidates, generator = Candidates(projection, connector), connector.rng.rng
    count = int(_draw_counts(connector.n, 1)[0])
    _validate_candidate_count(count, candidates.count)
    generator.binomial(count, 1.0)  # PyNN's draw of the count of each MPI rank
    sample = _sample_any_pairs if connector.with_replacement else _sample_distinct_pairs
    chunks = sample(candidates, generator, count) if count else []
    pre, post = concatenate_pairs(chunks)
    chunks.clear()
    return sort_by_target(pre, post, projection.post.size)


def _draw_counts(n: Any, size: int) -> np.ndarray:
    counts = np.full(size, n) if isinstance(n, int) else n.next(size)
    if len(invalid := counts[(counts < 0) | (counts % 1 != 0)]):
        raise errors.ConnectionError(f"n must be an integer of at least 0; got {invalid[0]:g}.")
    return counts.astype(np.int64)


def _validate_candidate_count(count: int, candidate_count: int) -> None:
    if count and not candidate_count:
        raise errors.ConnectionError(
            f"n is {count}, but allow_self_connections leaves no cell to connect to."
        )


def _sample_partners(
    connector: Any, counts: Iterable[int], size: int, excluded: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw `counts[i]` indices below `size`, other than `excluded[i]`. Also return each one's i."""
    if connector.allow_self_connections == "NoMutual":
        raise UnsupportedError(
            f"{type(connector).__name__} requires allow_self_connections=True or False; "
            "got 'NoMutual'."
        )
    if connector.with_replacement and isinstance(counts, np.ndarray) and (excluded < 0).all():
        partners = connector.rng.rng.randint(size, size=counts.sum(), dtype=np.int32)
    else:
        draw, rows = _build_row_sampler(connector, size), []
        for count, index in zip(map(int, counts), excluded.tolist(), strict=True):
            _validate_candidate_count(count, size - (index >= 0))
            rows.append(draw(count, index) if count else np.empty(0, np.int32))
        partners, counts = np.concatenate([np.empty(0, np.int32), *rows]), list(map(len, rows))
    return partners, np.repeat(np.arange(len(excluded), dtype=np.int32), np.asarray(counts, int))


def _build_row_sampler(connector: Any, size: int) -> Callable[[int, int], np.ndarray]:
    """Return a function that draws `count` indices below `size`, other than `excluded`."""
    generator = connector.rng.rng
    # PyNN permutes all candidates for each cell. Generator.choice takes time linear in the count.
    own_generator = is_derived_stream(connector.rng) and np.random.default_rng(connector.rng.seed)

    def draw_any(count: int, excluded: int) -> np.ndarray:
        row = generator.randint(size, size=count, dtype=np.int32)
        while len(rejected := (row == excluded).nonzero()[0]):
            row[rejected] = generator.randint(size, size=len(rejected))
        return row

    def draw_distinct(count: int, excluded: int) -> np.ndarray:
        candidate_count = size - (excluded >= 0)
        repeat_count, remainder = divmod(count, candidate_count)
        row = np.arange(count, dtype=np.int32) % candidate_count
        if remainder:
            row[repeat_count * candidate_count :] = (
                own_generator.choice(candidate_count, remainder, replace=False, shuffle=False)
                if own_generator
                else generator.permutation(candidate_count)[:remainder]
            )
        return row + (row >= excluded) if excluded >= 0 else row

    return draw_any if connector.with_replacement else draw_distinct


def _sample_any_pairs(candidates: Candidates, generator: Any, count: int) -> list[Pairs]:
    """Alternate between drawing a source and a target, which gives PyNN's own draws."""
    chunks = []
    while count:
        size = min(count, CHUNK_SIZE), 2
        pre, post = generator.randint(candidates.shape, size=size, dtype=np.int32).T
        chunks.append(candidates.select_pairs(pre, post))
        count -= len(chunks[-1][0])
    return chunks


def _sample_distinct_pairs(candidates: Candidates, generator: Any, count: int) -> list[Pairs]:
    """Repeat a pair only once all are connected, like the other two connectors."""
    if count > candidates.count // 4:
        pre, post = candidates.list_pairs()
        repeat_count, remainder = divmod(count, len(pre))
        selected = generator.permutation(len(pre))[:remainder]
        return [(pre, post)] * repeat_count + [(pre[selected], post[selected])]
    flat_indices = np.empty(0, np.int64)
    while missing := count - len(flat_indices):
        pre, post = concatenate_pairs(_sample_any_pairs(candidates, generator, missing))
        drawn = np.sort(post * np.int64(candidates.shape[0]) + pre)
        merged = np.sort(np.concatenate([flat_indices, drawn]), kind="stable")  # of two sorted runs
        flat_indices = merged[np.concatenate([[True], merged[1:] != merged[:-1]])]
    return [candidates.to_pairs(flat_indices)]
