"""Imports NEST and controls its kernel. Only this module uses NEST's low-level interface."""

import os
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from threadpoolctl import ThreadpoolController

from snnexp.backends.nest import ranks
from snnexp.backends.spec import NetworkSpec
from snnexp.errors import InputError, UnsupportedError
from snnexp.utils import mpi

mpi.connect_ranks()
# Without a PATH, pyNN.nest finds no nest-config and does not try to compile its extensions.
with (
    mock.patch.dict(os.environ, PYNEST_QUIET="1", PATH=os.devnull),
    # NEST would load its BLAS and OpenMP globally, and a later import of PyTorch would use them.
    mock.patch("sys.setdlopenflags", create=True),  # Windows lacks this function
    warnings.catch_warnings(action="ignore"),
):
    # By default a waiting OpenMP thread spins for milliseconds, even on an oversubscribed core.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    if mpi.get_rank_count() > 1:  # a NEST without MPI would exit the process on reading these
        os.environ.pop("PMIX_RANK", None)
        os.environ.pop("PMI_RANK", None)
    import nest
    from nest import nestkernel_api
    from pyNN.nest.standardmodels import cells as pynn_cells  # noqa: F401

if mpi.get_rank_count() > 1:
    mpi.synchronize_at_exit()
    if not nest.build_info["have_mpi"]:
        raise mpi.build_launch_error("this NEST lacks MPI", "`make nest-mpi` builds one with it.")
if nest.num_processes != mpi.get_rank_count():
    raise InputError(
        f"NEST has {nest.num_processes} MPI ranks, but snnexp has {mpi.get_rank_count()}. "
        "Unset SNNEXP_MPI, and start the job with mpirun or srun."
    )

PICO_PER_NANO = 1000.0  # converts PyNN's nA and µS to NEST's pA and nS

get_connection_status = nestkernel_api.llapi_get_connection_status
set_connection_status = nestkernel_api.llapi_set_connection_status
if mpi.get_rank_count() > 1:
    get_connection_status = partial(ranks.gather_connection_status, get_connection_status)
    set_connection_status = partial(ranks.scatter_connection_status, set_connection_status)
set_kernel_status = nestkernel_api.llapi_set_kernel_status

_OPENMP = ThreadpoolController().select(user_api="openmp")
_thread_count = 1  # NEST's local_num_threads
MAX_SYNAPSES_PER_MODEL = 2**27 - 2  # NEST's limit for one thread
_generation_labels: list[int] = []  # the first label of each group with its own model copies
_copied_models: set[str] = set()


@dataclass
class Clock:
    """Converts between the network's steps and NEST's time, which is `origin` steps ahead."""

    network: NetworkSpec
    origin: int

    def to_nest_ms(self, steps: Any) -> Any:
        return (steps + self.origin) * self.network.dt

    def to_steps(self, nest_ms: np.ndarray) -> np.ndarray:
        return np.rint(np.divide(nest_ms, self.network.dt)).astype(np.int64) - self.origin


def build_status_rows(columns: dict[str, Any]) -> list[dict]:
    """Return one status dictionary per node or synapse, from one column of values per key."""
    lists = (c.tolist() if isinstance(c, np.ndarray) else c for c in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def set_node_status(nodes: Any, rows: list[dict]) -> None:
    """Apply one status dictionary to all `nodes`, or one to each."""
    nestkernel_api.llapi_set_nc_status(nodes._datum, rows)


def set_node_columns(node_ids: np.ndarray, columns: dict[str, Any]) -> None:
    """Set one value per node and key. `NodeCollection.set` would first read every node."""
    if len(node_ids) and columns:
        with guard_kernel():
            set_node_status(nest.NodeCollection(node_ids.tolist()), build_status_rows(columns))


def start_model_generation(first_label: int) -> None:
    """Give the projections from `first_label` on their own copies of the synapse models.

    NEST addresses the spikes of the last step by index in each model's sorted connections, so a new
    connection of the same model would send them to the wrong targets.
    """
    _generation_labels.append(first_label)


def distribute_over_models(first_label: int, synapse_counts: list[int]) -> None:
    """Start a new generation wherever the projections would exceed the capacity of one model."""
    total = 0
    for label, count in enumerate(synapse_counts, first_label):
        if total and total + count > MAX_SYNAPSES_PER_MODEL:
            start_model_generation(label)
            total = 0
        total += count


def resolve_synapse_model(model: str, label: int) -> str:
    """Return the name of the copy of `model` that the projection `label` uses."""
    if not (generation := bisect_right(_generation_labels, label)):
        return model
    if (name := f"{model}_{generation}") not in _copied_models:
        nest.CopyModel(model, name)
        _copied_models.add(name)
    return name


def validate_delay(delay: float) -> None:
    """Raise if `delay` in ms exceeds the length of NEST's buffers, which the first run fixes."""
    if delay > nest.max_delay + nest.resolution / 2:
        raise UnsupportedError(
            f"After run(), nest accepts delays up to {nest.max_delay:g} ms; got {delay:g}. "
            f"Call setup(max_delay={delay:g})."
        )


def find_connections(target_ids: np.ndarray, model: str, label: int) -> list:
    """Return the handles of the connections of `model` and `label` onto the given nodes."""
    targets = nest.NodeCollection(np.sort(target_ids).tolist())
    mpi.synchronize("find connections")  # NEST may communicate
    with guard_kernel():
        return ranks.gather_handles(nest.GetConnections(None, targets, model, label)._datum or [])


def take_events(device: Any) -> dict[str, np.ndarray]:
    """Return and delete the events of a recording device."""
    events = nestkernel_api.llapi_get_nc_status(device._datum, "events")
    if len(events["times"]):
        set_node_status(device, [{"n_events": 0}])
    return ranks.gather_events(events)


def reset_kernel(thread_count: int = 1) -> None:
    """Delete the network in NEST and set its number of threads."""
    global _thread_count
    with guard_kernel():
        nest.ResetKernel()
        _generation_labels.clear()
        _copied_models.clear()
        nest.verbosity = nest.VerbosityLevel.ERROR
        _thread_count = 1
        nest.local_num_threads = thread_count
        _thread_count = thread_count


@contextmanager
def guard_kernel() -> Iterator[None]:
    """Restore NEST's OpenMP thread count for a block, and convert NEST's errors to `InputError`.

    NEST crashes if another library, such as PyTorch, has resized a thread pool that they share.
    """
    # `_OPENMP.limit` would take as long as a short run.
    sizes = ((pool, pool.get_num_threads()) for pool in _OPENMP.lib_controllers)
    resized_pools = [(pool, size) for pool, size in sizes if size != _thread_count]
    try:
        for pool, _ in resized_pools:
            pool.set_num_threads(_thread_count)
        yield
    except nest.NESTError as error:
        raise InputError(f"NEST rejected the network: {error}") from error
    finally:
        for pool, size in resized_pools:
            pool.set_num_threads(size)
