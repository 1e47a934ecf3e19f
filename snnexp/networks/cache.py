"""A disk cache of fitted encoders, shared by the jobs of a sweep and enabled by `caching`."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from snnexp.networks.network import State
from snnexp.utils.hashing import compute_hash
from snnexp.utils.io import open_atomic

# Hashed on import, so that the key identifies the running code even if the files change later.
_SOURCES = ("encoders/*.py", "networks/classifiers/receptor_network.py", "utils/rng.py")
_SOURCE_HASH = compute_hash(*sorted(f for s in _SOURCES for f in Path(__file__).parents[1].glob(s)))
_cache_directory: ContextVar[Path | None] = ContextVar("cache_directory", default=None)


@contextmanager
def caching(directory: str | Path) -> Iterator[None]:
    """Cache fitted encoders in `directory` within this context."""
    token = _cache_directory.set(Path(directory))
    try:
        yield
    finally:
        _cache_directory.reset(token)


def fit_cached(fit: Callable[..., State], *arguments: Any) -> State:
    """Return `fit(*arguments)`, computed once per combination of arguments and source code.

    `fit` must be a pure function. Concurrent jobs with the same key wait for the first one.
    """
    if (directory := _cache_directory.get()) is None:
        return fit(*arguments)
    code = (_SOURCE_HASH, np.__version__, Path(fit.__code__.co_filename), fit.__qualname__)
    path = directory / f"{compute_hash(code, arguments)}.npz"
    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        with (
            suppress(OSError, ValueError, zipfile.BadZipFile),  # missing or corrupt: refit
            path.open("rb") as stored,
        ):
            return dict(np.lib.npyio.NpzFile(stored, allow_pickle=False))
        state = fit(*arguments)
        with open_atomic(path) as file:
            np.savez(file, allow_pickle=False, **state)
        return state
