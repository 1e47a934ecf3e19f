"""Limiting a run, and every library that it uses, to a number of cores."""

from collections.abc import Iterator
from contextlib import contextmanager

from hydra.core.utils import env_override
from joblib import cpu_count, parallel_config
from threadpoolctl import ThreadpoolController

# These limit libraries that load later, child processes and joblib's core count. OMP_NUM_THREADS
# is omitted: OpenMP is already loaded, and NEST prints a warning if it is set.
LIMIT_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT")


def get_core_count(workers: int | None) -> int:
    """Return the number of cores that the setting `workers` allows."""
    return min(workers or cpu_count(), cpu_count())


@contextmanager
def limit_cores(core_count: int) -> Iterator[None]:
    """Limit every thread pool and process pool to `core_count`."""
    pools = ThreadpoolController()
    # No pool is enlarged, because NEST crashes if its pool grows.
    oversized = [pool["num_threads"] for pool in pools.info() if pool["num_threads"] > core_count]
    with (
        env_override(dict.fromkeys(LIMIT_VARIABLES, str(core_count))),
        pools.select(num_threads=oversized).limit(limits=core_count),
        # Inside a sweep, joblib would default to threads, which would share one simulator.
        parallel_config("loky", inner_max_num_threads=1),
    ):
        yield
