"""Evaluates PyNN's lazy arrays of synapse parameters at the connected pairs of cells only."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from pyNN import parameters
from pyNN.core import IndexBasedExpression
from pyNN.parameters import LazyArray
from pyNN.random import MAX_REDRAWS, NumpyRNG, RandomDistribution
from pyNN.space import Space

from snnexp.backends.connectivity.candidates import CHUNK_SIZE
from snnexp.errors import InputError

_MAX_DRAWS_PER_VALUE = 250  # on average; PyNN's limit on redraws fails at about this rate too


def build_distance_function(projection: Any) -> Callable[[Any, Any], np.ndarray]:
    """Return the distance as a function of source and target indices, which broadcast.

    PyNN's own function returns the distance of every source to every target.
    """
    space = projection.space

    @cache
    def get_positions() -> tuple[np.ndarray, np.ndarray]:
        return projection.pre.positions, projection.post.positions

    @cache
    def get_scaled_targets() -> np.ndarray:
        return (space.scale_factor * (get_positions()[1].T + space.offset)).T

    def compute_distances(pre: Any, post: Any) -> np.ndarray:
        sources, targets, total = get_positions()[0], get_scaled_targets(), 0.0
        for axis in space.axes:
            difference = sources[axis][pre] - targets[axis][post]
            if (
                space.periodic_boundaries is not None
                and space.periodic_boundaries[axis] is not None
            ):
                low, high = space.periodic_boundaries[axis]
                difference = np.minimum(abs(difference), high - low - abs(difference))
            total = total + difference**2
        return np.sqrt(total)

    def compute_custom_distances(pre: Any, post: Any) -> np.ndarray:
        (sources, targets), (pre, post) = get_positions(), np.broadcast_arrays(pre, post)
        distances = np.empty(pre.size)
        for column in _split_columns(post.ravel()):
            target = targets.T[post.flat[column.start]]
            distances[column] = space.distances(sources.T[pre.flat[column]], target)
        return distances.reshape(pre.shape)

    is_standard = type(space).distances is Space.distances
    return compute_distances if is_standard else compute_custom_distances


def bind_expressions(projection: Any, parameter_space: Any) -> Any:
    """Turn each function in `parameter_space` into one of the cell indices of `projection`."""
    for name, lazy in parameter_space.items():
        if isinstance(lazy.base_value, IndexBasedExpression):
            bound = copy(lazy)
            bound.base_value = copy(lazy.base_value)
            bound.base_value.projection = projection
            parameter_space[name] = bound
        elif callable(lazy.base_value):
            distances = LazyArray(build_distance_function(projection), projection.shape)
            parameter_space[name] = lazy(distances)
    return parameter_space


def evaluate_lazy_array(
    lazy: Any, pre: np.ndarray, post: np.ndarray, draws_by_target: bool
) -> np.ndarray:
    """Return the entries (`pre`, `post`) of `lazy`, with `post` sorted.

    With `draws_by_target`, random values equal those of PyNN's one call for each target.
    """
    values, start = np.empty(len(pre)), 0
    while start < len(pre):
        stop = len(pre)
        if start + CHUNK_SIZE < stop and (draws_by_target or not _is_clipped(lazy.base_value)):
            stop = int(post.searchsorted(post[start + CHUNK_SIZE], "right"))
        chunk = slice(start, stop)
        values[chunk] = _evaluate_chunk(lazy, pre[chunk], post[chunk], draws_by_target)
        start = stop
    return values


def _evaluate_chunk(lazy: Any, pre: np.ndarray, post: np.ndarray, draws_by_target: bool) -> Any:
    base = lazy.base_value
    if isinstance(base, RandomDistribution):
        is_replayed = draws_by_target and _is_clipped(base)
        values = _draw_clipped_normal(base, post) if is_replayed else base.next(len(pre))
    elif getattr(base, "__module__", None) == __name__:  # from `build_distance_function`
        values = base(pre, post)
    elif callable(base):  # PyNN passes one target at a time
        values = _map_columns(lambda rows: base(pre[rows].astype(int), int(post[rows.start])), post)
    else:
        values = _select_entries(base, pre, post)
    for function, operand in lazy.operations:
        if operand is None:
            values = _apply_function(function, values, post)
        elif isinstance(operand, LazyArray):
            values = function(values, _evaluate_chunk(operand, pre, post, draws_by_target))
        else:
            values = function(values, _select_entries(operand, pre, post))
    return values


def _select_entries(matrix: Any, pre: np.ndarray, post: np.ndarray) -> Any:
    """Index a dense or sparse `matrix`. A scalar is returned as it is."""
    return np.asarray(matrix[pre, post]).ravel() if np.ndim(matrix) == 2 else matrix


def _apply_function(function: Callable, values: Any, post: np.ndarray) -> Any:
    """Give a user's function one target's values at a time, as PyNN does: it may normalize them."""
    is_string_expression = getattr(function, "__globals__", None) is vars(parameters)
    if is_string_expression or isinstance(function, np.ufunc) or not np.ndim(values):
        return function(values)
    return _map_columns(lambda rows: function(values[rows]), post)


def _find_column_bounds(post: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.flatnonzero(post[1:] != post[:-1]) + 1, [len(post)]])


def _split_columns(post: np.ndarray) -> Iterator[slice]:
    return (slice(*bounds) for bounds in pairwise(_find_column_bounds(post).tolist()))


def _map_columns(compute_column: Callable[[slice], Any], post: np.ndarray) -> np.ndarray:
    values = np.empty(len(post))
    for column in _split_columns(post):
        values[column] = compute_column(column)
    return values


def _is_clipped(value: Any) -> bool:
    """Return whether `value` redraws outliers, so that its values depend on the size of a call."""
    return isinstance(value, RandomDistribution) and value.name == "normal_clipped"


def _draw_clipped_normal(distribution: Any, post: np.ndarray) -> np.ndarray:
    """Replay PyNN, which redraws the outliers of one target before it draws for the next one."""
    if not isinstance(distribution.rng, NumpyRNG):
        return _map_columns(lambda rows: distribution.next(rows.stop - rows.start), post)
    stream, is_outlier = _draw_normal_stream(distribution, len(post))
    if len(stream) == len(post):
        return stream
    bounds = _find_column_bounds(post)
    counts = np.diff(bounds)
    # A target's part of the stream ends with the value that completes its count.
    starts = np.concatenate([[0], np.flatnonzero(~is_outlier)[bounds[1:-1] - 1] + 1])
    indices = np.arange(len(post)) + np.repeat(starts - bounds[:-1], counts)
    pending = np.flatnonzero(is_outlier[indices])
    columns = np.repeat(np.arange(len(counts)), counts)[pending]
    while len(pending):
        starts += counts
        counts = np.bincount(columns, minlength=len(counts))
        redrawn = np.arange(len(pending)) + (starts - counts.cumsum() + counts)[columns]
        indices[pending] = redrawn
        pending, columns = pending[is_outlier[redrawn]], columns[is_outlier[redrawn]]
    return stream[indices]


def _draw_normal_stream(distribution: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw until `count` values lie within the bounds. Return all, and which are outliers."""
    mu, sigma, low, high = (distribution.parameters[k] for k in ("mu", "sigma", "low", "high"))
    chunks, masks, max_draw_count = [], [], _MAX_DRAWS_PER_VALUE * count + 10 * MAX_REDRAWS
    while count:
        if (max_draw_count := max_draw_count - count) < 0:
            raise InputError(
                f"normal_clipped with mu={mu:g} and sigma={sigma:g} "
                f"has too few values between low={low:g} and high={high:g}."
            )
        chunks.append(distribution.rng.rng.normal(mu, sigma, count))
        masks.append((chunks[-1] < low) | (chunks[-1] > high))
        count = int(np.count_nonzero(masks[-1]))
    return np.concatenate(chunks), np.concatenate(masks)
