"""Converts the lists that `Projection.set()` accepts to one value per synapse."""

from typing import Any

import numpy as np

from snnexp.backends.connectivity.connections import Connections, Values, to_scalar_if_uniform
from snnexp.errors import InputError


def is_value_list(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim == 1)


def convert_value_list(
    name: str, entries: Any, connections: Connections, order: np.ndarray
) -> Values:
    """Return `entries` in the order of `connections`. `order` sorts those by source.

    `entries` has one value or (source, target, value) row per synapse or, as in PyNN, one value
    per connected pair of cells.
    """
    values = np.asarray(entries, float)
    addresses = np.column_stack([connections.pre[order], connections.post[order]])
    pair_indices = np.r_[0, np.diff(addresses, axis=0).any(axis=1).cumsum()]
    if values.shape == (len(order), 3):
        rows = values[np.lexsort((values[:, 1], values[:, 0]))]
        if not np.array_equal(rows[:, :2], addresses):
            raise InputError(f"The (source, target) indices in {name} do not match the synapses.")
        values = rows[:, 2]
    elif values.shape in ((1,), (pair_indices[-1] + 1,)):
        values = np.broadcast_to(values, pair_indices[-1] + 1)[pair_indices]
    elif values.shape not in ((len(order),), (len(order), 1)):
        raise InputError(
            f"{name} must list one value for each of the {len(order)} synapses; "
            f"got shape {values.shape}."
        )
    converted = np.empty(len(order))
    converted[order] = values.ravel()
    return to_scalar_if_uniform(converted)
