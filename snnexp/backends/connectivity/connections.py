"""Evaluates any PyNN connector and synapse type as flat arrays.

With a seeded NumpyRNG, the connections are the same as in stock PyNN.
"""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
from pyNN import connectors, errors

from snnexp.backends.connectivity.candidates import compute_target_order
from snnexp.backends.connectivity.expressions import bind_expressions, evaluate_lazy_array
from snnexp.backends.connectivity.probabilistic import has_geometric_sampling
from snnexp.backends.connectivity.rng import BackendRNG
from snnexp.backends.connectivity.sampling import estimate_synapse_count, get_sampler
from snnexp.errors import UnsupportedError
from snnexp.utils.memory import validate_memory

Values = float | np.ndarray  # one value for all synapses, or one per synapse

_MIN_VALIDATED_COUNT = 10_000  # reading the free memory takes longer than building fewer synapses
_LIST_CONNECTORS = connectors.FromListConnector, connectors.FromFileConnector


class Connections(NamedTuple):
    """Synapse k connects `pre[k]` to `post[k]`, as indices in the projection. Sorted by `post`."""

    pre: np.ndarray
    post: np.ndarray
    parameters: dict[str, Values]

    @property
    def synapse_count(self) -> int:
        return len(self.pre)


def select_values(values: Values, synapses: np.ndarray | slice) -> Values:
    """Return the values of `synapses`. A scalar stays a scalar."""
    return values[synapses] if isinstance(values, np.ndarray) else values


def to_scalar_if_uniform(values: Any) -> Values:
    """Return one float if all `values` are equal, and otherwise a float array."""
    values = np.asarray(values, float)
    first = values.flat[0] if values.size else np.nan
    return float(first) if values.size == 1 or (values.size and (values == first).all()) else values


def evaluate_at_synapses(
    lazy: Any, pre: np.ndarray, post: np.ndarray, draws_by_target: bool = False
) -> Values:
    """Return the entries (`pre`, `post`) of a lazy array from `bind_expressions`."""
    if lazy.is_homogeneous:
        return float(lazy.evaluate(simplify=True))
    return to_scalar_if_uniform(evaluate_lazy_array(lazy, pre, post, draws_by_target))


def build_lazy_parameters(projection: Any) -> dict[str, Any]:
    """Return the synapse type's parameters. As in PyNN, each has its own copy of its generator."""
    space = projection.synapse_type.native_parameters
    space.shape = projection.shape
    return dict(bind_expressions(projection, space).items())


def build_connections(projection: Any, connector: connectors.Connector) -> Connections:
    """Evaluate `connector` and the synapse type of the PyNN `projection`."""
    if connector.location_selector is not None:
        raise UnsupportedError("location_selector is unsupported: all cells are point neurons.")
    lazy, cls = build_lazy_parameters(projection), type(connector)
    _validate_synapse_memory(projection, estimate_synapse_count(connector, projection.shape), lazy)
    sample_pairs, is_list = get_sampler(connector), cls in _LIST_CONNECTORS
    if is_list:
        pre, post, evaluated = _read_connection_list(projection, connector)
    elif sample_pairs:
        (pre, post), evaluated = sample_pairs(projection, connector), {}
        if cls in (connectors.FixedNumberPostConnector, connectors.FixedTotalNumberConnector):
            lazy = build_lazy_parameters(projection)  # these two advance a shared generator first
    else:
        pre, post, evaluated = _connect_by_column(projection, connector)
    pre, post = pre.astype(np.int32, copy=False), post.astype(np.int32, copy=False)
    by_target = not is_list and not _draws_values_at_once(connector)
    remaining = {
        name: evaluate_at_synapses(values, pre, post, by_target)
        for name, values in lazy.items()
        if name not in evaluated
    }
    if connector.callback and (is_list or sample_pairs):
        connector.callback(1.0)
    return Connections(pre, post, remaining | evaluated)


def _draws_values_at_once(connector: Any) -> bool:
    """Return whether random parameters come from one call, as in models saved with a NativeRNG."""
    if type(connector) is connectors.FixedProbabilityConnector:
        return has_geometric_sampling(connector)
    if type(connector) is not connectors.FixedNumberPreConnector or connector.callback:
        return False
    is_plain = connector.with_replacement and connector.allow_self_connections is True
    return is_plain and isinstance(connector.n, int) and isinstance(connector.rng, BackendRNG)


def _validate_synapse_memory(projection: Any, count: float, lazy: dict) -> None:
    """Count two indices and each non-uniform parameter, twice for temporary arrays."""
    if count < _MIN_VALIDATED_COUNT:
        return
    varying = sum(not values.is_homogeneous for values in lazy.values())
    validate_memory(f"The {count:,.0f} synapses of {projection.label}", count * 16 * (1 + varying))


def _read_file(projection: Any, connector: Any) -> tuple[list[str], np.ndarray]:
    """Return the parameter names and the rows of a FromFileConnector."""
    file = connector.file
    if connector.distributed:
        file.rename(f"{file.name}.{projection._simulator.state.mpi_rank}")
    columns = file.get_metadata().get("columns", ("weight", "delay"))
    names, rows = [name for name in columns if name not in ("i", "j")], np.atleast_2d(file.read())
    if rows.size and rows.shape[1] != 2 + len(names):
        raise errors.ConnectionError(
            f"{file.name} must have the columns {['i', 'j', *names]}; got {rows.shape[1]} columns."
        )
    return names, rows


def _read_connection_list(projection: Any, connector: Any) -> Connections:
    is_file = isinstance(connector, connectors.FromFileConnector)
    names, rows = (
        _read_file(projection, connector)
        if is_file
        else (connector.column_names, connector.conn_list)
    )
    for name in names:
        if name not in projection.synapse_type.get_parameter_names():
            raise ValueError(f"{name} is not a parameter of {projection.synapse_type}.")
    rows = np.asarray(rows, float).reshape(-1, 2 + len(names))
    if not ((rows[:, :2] >= 0) & (rows[:, :2] < projection.shape)).all():
        raise errors.ConnectionError(
            f"A FromListConnector index is out of range for {projection.shape} cells."
        )
    order = compute_target_order(rows[:, 1].astype(np.int32), projection.post.size)
    pre, post = (indices.astype(np.int32)[order] for indices in rows.T[:2])
    columns = (select_values(to_scalar_if_uniform(values), order) for values in rows.T[2:])
    return Connections(pre, post, dict(zip(names, columns, strict=True)))


def _connect_by_column(projection: Any, connector: Any) -> Connections:
    """Let the connector call back once for each postsynaptic cell, as it does in PyNN."""
    columns: list[tuple[int, np.ndarray, dict]] = []

    def collect(sources: Any, target: int, location_selector: None = None, **values: Any) -> None:
        columns.append((int(target), np.array(sources, np.int32, ndmin=1), values))

    collector = copy(projection)
    collector._convergent_connect = collect
    connector.connect(collector)
    if not columns:
        return Connections(np.empty(0), np.empty(0), {})
    targets, sources, values = zip(*sorted(columns, key=lambda column: column[0]), strict=True)
    counts = [len(column) for column in sources]

    def concatenate_values(name: str) -> Values:
        chunks = [column[name] for column in values]
        if not any(map(np.ndim, chunks)) and not np.ndim(value := to_scalar_if_uniform(chunks)):
            return value
        return to_scalar_if_uniform(np.concatenate(list(map(np.broadcast_to, chunks, counts))))

    parameters = {name: concatenate_values(name) for name in values[0]}
    return Connections(
        np.concatenate(sources), np.repeat(np.array(targets, np.int32), counts), parameters
    )
