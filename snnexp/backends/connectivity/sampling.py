"""Selects the connected pairs of cells of each PyNN connector, in whole-array code."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pyNN import connectors, errors
from pyNN.random import NumpyRNG

from snnexp.backends.connectivity import fixed_number, probabilistic
from snnexp.backends.connectivity.candidates import Candidates, Pairs


def estimate_synapse_count(connector: Any, shape: tuple[int, int]) -> float:
    """Return the expected number of synapses, or 0 if it is unknown before connecting."""
    pre_size, post_size = map(float, shape)
    if isinstance(connector, connectors.AllToAllConnector):
        return pre_size * post_size
    if isinstance(connector, connectors.FixedProbabilityConnector):
        return pre_size * post_size * min(connector.p_connect, 1)
    if isinstance(connector, connectors.ArrayConnector):
        return float(np.count_nonzero(connector.array))
    if isinstance(connector, connectors.FixedNumberConnector) and isinstance(connector.n, int):
        if isinstance(connector, connectors.FixedTotalNumberConnector):
            return connector.n
        per_target = isinstance(connector, connectors.FixedNumberPreConnector)
        return connector.n * (post_size if per_target else pre_size)
    return 0


def get_sampler(connector: Any) -> Callable[[Any, Any], Pairs] | None:
    """Return a function of the projection and `connector`, or None if only PyNN's loop applies.

    That is the case for a user's own connector class, and for generators other than NumPy's.
    """
    cls = type(connector)
    if cls is connectors.ArrayConnector and np.asarray(connector.array).dtype.kind not in "biuf":
        return None
    if isinstance(connector, connectors.FixedNumberConnector):
        return _SAMPLERS.get(cls) if isinstance(connector.rng, NumpyRNG) else None
    return _SAMPLERS.get(cls)


def _list_all_pairs(projection: Any, connector: Any) -> Pairs:
    return Candidates(projection, connector).list_pairs()


def _list_diagonal(projection: Any, connector: Any) -> Pairs:
    pre, post = np.tile(np.arange(min(projection.shape), dtype=np.int32), (2, 1))
    return pre, post


def _list_array_entries(projection: Any, connector: Any) -> Pairs:
    """Return the true entries, without np.nonzero's 64-bit arrays."""
    mask = _to_mask(np.asarray(connector.array), projection.shape).T
    post_size, pre_size = mask.shape
    pre = np.broadcast_to(np.arange(pre_size, dtype=np.int32), mask.shape)[mask]
    return pre, np.repeat(np.arange(post_size, dtype=np.int32), mask.sum(axis=1))


def _to_mask(array: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Convert to booleans. PyNN would read 0 and 1 as cell indices and connect the wrong cells."""
    if array.shape != shape:
        raise errors.ConnectionError(f"ArrayConnector needs shape {shape}; got {array.shape}.")
    if array.dtype != bool and not np.isin(array, (0, 1)).all():
        raise errors.ConnectionError("An ArrayConnector takes True and False, or 1 and 0.")
    return array.astype(bool, copy=False)


def _list_cloned_pairs(projection: Any, connector: Any) -> Pairs:
    """Return each connected pair of the reference projection once."""
    reference = connector.reference_projection
    if projection.pre != reference.pre or projection.post != reference.post:
        raise errors.ConnectionError(
            f"A CloneConnector requires the cells of its reference projection, "
            f"{reference.pre.label} and {reference.post.label}; "
            f"got {projection.pre.label} and {projection.post.label}."
        )
    pre, post, _ = reference.spec.connections
    flat_indices = np.sort(post * np.int64(projection.pre.size) + pre)
    is_first = np.diff(flat_indices, prepend=-1) > 0
    return Candidates(projection, connector).to_pairs(flat_indices[is_first])


_SAMPLERS: dict[type, Callable[[Any, Any], Pairs]] = {
    connectors.AllToAllConnector: _list_all_pairs,
    connectors.ArrayConnector: _list_array_entries,
    connectors.CloneConnector: _list_cloned_pairs,
    connectors.DisplacementDependentProbabilityConnector: probabilistic.sample_by_index,
    connectors.DistanceDependentProbabilityConnector: probabilistic.sample_by_distance,
    connectors.FixedNumberPostConnector: fixed_number.sample_fixed_out_degree,
    connectors.FixedNumberPreConnector: fixed_number.sample_fixed_in_degree,
    connectors.FixedProbabilityConnector: probabilistic.sample_fixed_probability,
    connectors.FixedTotalNumberConnector: fixed_number.sample_fixed_total,
    connectors.IndexBasedProbabilityConnector: probabilistic.sample_by_index,
    connectors.OneToOneConnector: _list_diagonal,
}
