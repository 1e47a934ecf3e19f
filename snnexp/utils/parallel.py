"""Distributes independent shards of work over processes if that is faster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from time import perf_counter
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed

from snnexp.utils import mpi

Shard = TypeVar("Shard")
Result = TypeVar("Result")

MIN_PARALLEL_SECONDS = 8.0  # of remaining work; a new process needs about 3 to import a simulator


def map_shards(
    work: Callable[[Shard], Iterable[Result]], shards: Sequence[Shard], workers: int | None
) -> Iterator[Result]:
    """Yield the results of every shard in order. The first shards run in-process and are timed."""
    if mpi.get_rank_count() > 1:  # every rank takes part in every simulation
        workers = 1
    for done, shard in enumerate(shards, start=1):
        start = perf_counter()
        yield from work(shard)
        remaining = shards[done:]
        process_count = min(workers or cpu_count(), len(remaining))
        if process_count > 1 and (perf_counter() - start) * len(remaining) > MIN_PARALLEL_SECONDS:
            pool = Parallel(process_count, return_as="generator", mmap_mode="c")
            for results in pool(delayed(_collect_results)(work, shard) for shard in remaining):
                yield from results
            return


def _collect_results(work: Callable[[Shard], Iterable[Result]], shard: Shard) -> list[Result]:
    return list(work(shard))
