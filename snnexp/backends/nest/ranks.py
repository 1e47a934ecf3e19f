"""Presents NEST's rank-local data as global data, so that the backend is the same with MPI.

Every rank must call these functions in the same order. A connection on another rank has the
handle None.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from snnexp.backends.spec import NetworkSpec
from snnexp.errors import InputError
from snnexp.utils import mpi
from snnexp.utils.hashing import compute_hash


def gather_events(events: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Concatenate a recording device's events from all ranks."""
    if mpi.get_rank_count() == 1:
        return events
    parts = [part for part in mpi.gather_values("read events", events) if len(part["times"])]
    return {key: np.concatenate([p[key] for p in parts]) for key in parts[0]} if parts else events


def gather_status_keys(node: Any) -> set[str]:
    """Return the status keys of `node`, which only its own rank has."""
    return set().union(*mpi.gather_values("create population", set(node.get())))


def gather_node_values(nodes: Any, node_ids: np.ndarray, name: str) -> np.ndarray:
    """Return the status value `name` of `nodes`, whose ids are `node_ids`."""
    if mpi.get_rank_count() == 1:
        return np.atleast_1d(nodes.get(name))
    owners = node_ids % mpi.get_rank_count()  # NEST assigns neurons round-robin
    local_indices = np.flatnonzero(owners == mpi.get_rank())
    local_values = nodes[local_indices].get(name) if len(local_indices) else []
    values = np.empty(len(node_ids))
    operation = f"read {name} of nodes {node_ids[:1]}"
    for rank, part in enumerate(mpi.gather_values(operation, local_values)):
        values[owners == rank] = part
    return values


def gather_handles(local_handles: list) -> list:
    """Return one handle per connection of any rank, ordered by rank."""
    counts, rank = mpi.gather_values("count connections", len(local_handles)), mpi.get_rank()
    return [None] * sum(counts[:rank]) + local_handles + [None] * sum(counts[rank + 1 :])


def gather_connection_status(get_local_status: Callable, handles: list) -> list[dict]:
    """Return the status of each of `handles`, from the rank that holds it."""
    indices = _find_local_indices(handles)
    rows = get_local_status([handles[index] for index in indices]) if indices else []
    parts = mpi.gather_values("read connections", list(zip(indices, rows, strict=True)))
    rows_by_index = dict(chain.from_iterable(parts))
    return [rows_by_index[index] for index in range(len(handles))]


def scatter_connection_status(set_local_status: Callable, handles: list, rows: list | dict) -> None:
    """Apply one status dictionary to all local `handles`, or one to each."""
    if indices := _find_local_indices(handles):
        local_rows = rows if isinstance(rows, dict) else [rows[index] for index in indices]
        set_local_status([handles[index] for index in indices], local_rows)


def _find_local_indices(handles: list) -> list[int]:
    return [index for index, handle in enumerate(handles) if handle is not None]


def validate_same_network(network: NetworkSpec) -> None:
    """Reject ranks that describe different networks, of which NEST would simulate a mixture."""
    if mpi.get_rank_count() == 1:
        return
    hashes = [(name, compute_hash(*values)) for name, values in _list_contents(network)]
    all_hashes = mpi.gather_values("build network", hashes)
    for rank, other_hashes in enumerate(all_hashes):
        for (name, expected), (_, actual) in zip(all_hashes[0], other_hashes, strict=False):
            if actual != expected:
                raise InputError(
                    f"MPI ranks 0 and {rank} differ in {name}. Give every random generator the "
                    "same seed on all ranks, with parallel_safe=True."
                )


def _sort_values(values: dict[str, Any]) -> list:
    """Sort by key, as a dictionary that was filled from a set has another order on each rank."""
    return [values[key] for key in sorted(values)]


def _list_contents(network: NetworkSpec) -> Iterator[tuple[str, list]]:
    yield "the time step or rng_seed", [network.dt, network.seed]
    counts = [len(network.populations), len(network.projections)]
    yield "the number of populations or projections", counts
    for p in network.populations:
        arrays = [*_sort_values(p.parameters), *_sort_values(p.initial_state), *p.schedule]
        yield f"population '{p.label}'", [p.size, *(a for a in arrays if a.dtype != object)]
    for projection in network.projections:
        storage, values = projection.storage, _sort_values(projection.storage.parameters)
        if generated := projection.generated:
            values += generated.draw(int(generated.block_sizes.argmax()))[:2]
        elif not projection.compact:
            values += projection.connections[:2]
        yield f"projection '{projection.label}'", [storage.synapse_count, *values]
