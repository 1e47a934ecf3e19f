"""Compiled access to columns of a plastic weight matrix, for updates between samples."""

from typing import Any

import numpy as np
from numba import njit

from snnexp.backends.numba.storage import MatrixStorage
from snnexp.backends.spec import ProjectionSpec


def read_dense_columns(
    storages: list[MatrixStorage], spec: ProjectionSpec, targets: np.ndarray
) -> np.ndarray | None:
    """Return the weights onto `targets`, or None if a target is out of range."""
    columns = np.zeros((len(targets), spec.pre.size))
    for storage in storages:
        if not _read_columns(columns, targets, *_get_layout(storage, spec)):
            return None
    return columns.T


def write_dense_columns(
    storages: list[MatrixStorage],
    spec: ProjectionSpec,
    targets: np.ndarray,
    matrix: np.ndarray,
    step: int,
) -> bool:
    """Set the weights onto `targets`, or return False if a target or a weight is out of range."""
    parameters, assigned = spec.connections.parameters, spec.get_writable_values("weight")
    low, high = sorted((parameters["w_min"], parameters["w_max"]))
    columns = np.ascontiguousarray(matrix.T)
    for storage in storages:
        sources = storage.data.spikes.get_ids()
        sent_weights = storage.matrix[sources] if len(sources) else None
        if not _write_columns(columns, targets, assigned, low, high, *_get_layout(storage, spec)):
            return False
        if sent_weights is not None:  # the spikes of the last step take the new weights
            changes, delays = (
                storage.matrix[sources] - sent_weights,
                storage.get_row_delays(sources),
            )
            if not np.ndim(delays):
                changes = np.nansum(changes, axis=0, keepdims=True)
            changed = np.nonzero(changes)
            steps = step + np.broadcast_to(delays, changes.shape)[changed]
            storage.data.inputs.add(steps, changed[1], changes[changed])
    return True


def _get_layout(storage: MatrixStorage, spec: ProjectionSpec) -> tuple:
    shard = storage.target
    return storage.matrix, shard.first, shard.stop, spec.column_starts, spec.connections.pre


@njit(cache=True)
def _read_columns(
    columns: Any, targets: Any, matrix: Any, first: int, stop: int, starts: Any, pre: Any
) -> bool:
    for column, target in enumerate(targets):
        if not 0 <= target < len(starts) - 1:
            return False
        if first <= target < stop:
            for source in pre[starts[target] : starts[target + 1]]:
                row = np.uint32(source)
                columns[column, row] = matrix[row, np.uint32(target - first)]
    return True


@njit(cache=True)
def _write_columns(
    columns: Any, targets: Any, assigned: Any, low: Any, high: Any, *layout: Any
) -> bool:
    """Also write to `assigned`, the weights that a reset restores."""
    matrix, first, stop, starts, pre = layout
    is_valid = True
    for target in targets:
        is_valid &= 0 <= target < len(starts) - 1
    for weight in columns.ravel():
        is_valid &= (low <= weight) & (weight <= high)
    for column, target in enumerate(targets):
        if is_valid and first <= target < stop:
            for k in range(np.uint64(starts[target]), np.uint64(starts[target + 1])):
                source = np.uint32(pre[k])
                matrix[source, np.uint32(target - first)] = assigned[k] = columns[column, source]
    return is_valid
