"""Compiled, event-driven forward and backward passes of the recurrent layer.

`weights` has one row per input and then per cell, and one column per cell. Arrays are padded with
cells to fill the last SIMD vector; padding cells have no weights and stay at rest.
"""

from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from snnexp import lanes
from snnexp.lanes import (
    allocate_aligned,
    find_lowest_bit,
    get_lane_count,
    get_width,
    load,
    pack_mask,
    store,
    where,
)
from snnexp.networks.classifiers.lsnn.cells import LAG, StepConstants
from snnexp.utils.hashing import compute_hash

Array = np.ndarray
TILE = 4  # vectors that `_propagate_to_sources` keeps in registers

_OPTIONS: Any = {"error_model": "numpy", "_nrt": False}  # kernels allocate nothing
_INLINED_SOURCE_HASH = compute_hash(Path(lanes.__file__), Path(__file__).with_name("cells.py"))
_inlined = njit(forceinline=True, **_OPTIONS)


def _compile_cached(function: Any) -> Any:
    """Numba's cache tracks only this file, so the cache key also names the inlined sources."""
    function.__qualname__ += f"_{_INLINED_SOURCE_HASH}"
    return njit(cache=True, **_OPTIONS)(function)


class ForwardTrace(NamedTuple):
    """Arrays of shape (sample, step, cell). Step 0 is the first that input can affect."""

    inputs: Array
    excess: Array  # (potential - threshold) / threshold; -1 while refractory
    threshold: Array


def forward(
    inputs: Array, weights: Array, step: StepConstants, window_start: int = 0
) -> tuple[ForwardTrace, Array]:
    """Simulate input rasters (sample, step, input), each from rest, in the dtype of `weights`.

    Return the trace, in which a cell fires where `excess` >= 0, and the spike counts before and
    from step `window_start`, of shape (sample, 2, cell).
    """
    size, dtype, rows = weights.shape[1], weights.dtype, _pad_cells(weights)
    trace = ForwardTrace(inputs, *_allocate_padded((2, *inputs.shape[:2], size), dtype))
    counts = _allocate_padded((len(inputs), 2, size), dtype)
    state = _allocate_padded((3, size), dtype)
    step, indices = _pad_constants(step, dtype), _allocate_indices(rows)
    for *sample, count in zip(*trace, counts, strict=True):
        state.fill(0)
        _forward(ForwardTrace(*sample), count, window_start, rows, step, state, indices)
    return trace, counts[..., :size].copy()


def backward(
    trace: ForwardTrace,
    weights: Array,
    step: StepConstants,
    dampening: float,
    window_start: int,
    d_counts: Array,
) -> Array:
    """Return the loss gradient with respect to `weights`, given that of the spike counts."""
    size, dtype = weights.shape[1], weights.dtype
    gradient = _allocate_padded(weights.shape, dtype)
    state = _allocate_padded((3, LAG, size), dtype)
    tiles = _pad_cells(weights[-size:].T).reshape(size, -1, TILE * get_lane_count(dtype))
    tiles = _pad_cells(tiles.swapaxes(0, 1))  # (source tile, target, source)
    step, buffers = _pad_constants(step, dtype), (state, _allocate_indices(gradient), gradient)
    for *sample, d_count in zip(*trace, _pad_cells(d_counts), strict=True):
        state.fill(0)
        _backward(ForwardTrace(*sample), d_count, window_start, tiles, step, dampening, *buffers)
    return gradient[:, :size].copy()


def _allocate_padded(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Return aligned zeros, with the last axis padded to whole tiles."""
    *others, size = shape
    size += -size % (TILE * get_lane_count(dtype))
    return allocate_aligned(prod(others) * size, dtype).reshape(*others, size)


def _pad_cells(values: Array) -> Array:
    padded = _allocate_padded(values.shape, values.dtype)
    padded[..., : values.shape[-1]] = values
    return padded


def _pad_constants(step: StepConstants, dtype: np.dtype) -> StepConstants:
    return step._replace(increment=_pad_cells(step.increment.astype(dtype)))


def _allocate_indices(rows: Array) -> Array:
    return np.empty(sum(rows.shape), np.uint32)


@_compile_cached
def _forward(
    trace: ForwardTrace,
    counts: Array,
    window_start: int,
    weights: Array,
    step: StepConstants,
    state: Array,
    indices: Array,
) -> None:
    """Simulate one sample."""
    potential, adaptation, refractory = state[0], state[1], state[2]
    for t in range(len(trace.inputs)):
        for source in indices[: _list_sources(trace, t, indices)]:
            _add_row(potential, weights[source])
        count = counts[int(t >= window_start)]
        for i in range(0, len(refractory), get_width(refractory)):
            v, a, remaining = load(potential, i), load(adaptation, i), load(refractory, i)
            excess = where(remaining > 0, -1, (v - (1 + a)) / (1 + a))
            spike = where(excess >= 0, 1, 0)
            store(trace.excess[t], i, excess)
            store(trace.threshold[t], i, 1 + a)
            store(count, i, load(count, i) + spike)
            store(potential, i, step.leak * (v - spike))
            store(adaptation, i, step.decay * (a + load(step.increment, i) * spike))
            store(refractory, i, max(remaining - 1, step.refractory_steps * spike))


@_compile_cached
def _backward(
    trace: ForwardTrace,
    d_counts: Array,
    window_start: int,
    tiles: Array,
    step: StepConstants,
    gain: float,
    state: Array,
    indices: Array,
    gradient: Array,
) -> None:
    """Add the gradient of one sample to `gradient`. `d_x` is the loss gradient for x."""
    d_potential, d_adaptation, directs, d_spikes = state[0, 0], state[0, 1], state[1], state[2]
    for t in range(len(trace.inputs) - 1, -1, -1):
        d_count, slot = d_counts[int(t >= window_start)], t % LAG
        for i in _get_reversed_offsets(d_count):
            excess = load(trace.excess[t], i)
            slope = gain * max(1 - max(excess, -excess), 0) / load(trace.threshold[t], i)
            leaked, decayed = (step.leak * load(d_potential, i), step.decay * load(d_adaptation, i))
            d_spike = load(d_count, i) + load(d_spikes[slot], i)
            direct = slope * (d_spike - leaked + load(step.increment, i) * decayed)
            store(directs[slot], i, direct)
            store(d_potential, i, leaked + direct)
            store(d_adaptation, i, decayed - direct * (1 + excess))
        for source in indices[: _list_sources(trace, t, indices)]:
            _add_row(gradient[source], d_potential)
        if slot == 0:
            _propagate_to_sources(directs, tiles, step.leak, indices, d_spikes)


@_inlined
def _propagate_to_sources(
    directs: Array, tiles: Array, leak: float, indices: Array, d_spikes: Array
) -> None:
    """Update the gradient for the spikes of the two preceding steps.

    It equals the weights times `d_potential`, so it decays by `leak`, and only cells with a nonzero
    pseudo-derivative contribute. Loading weights dominates training time, so both steps share one
    pass.
    """
    count, n = 0, get_width(tiles)
    for i in range(0, directs.shape[1], n):
        is_nonzero = (load(directs[0], i) != 0) | (load(directs[1], i) != 0)
        count = _append_lanes(is_nonzero, i, indices, count)
    for number in range(len(tiles)):
        tile, i = tiles[number], number * TILE * n
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = where(load(directs[0], i) != 0, 0, 0)
        for cell in indices[:count]:
            a, b, w = directs[0, cell], directs[1, cell], tile[cell]
            w0, w1, w2, w3 = load(w, 0), load(w, n), load(w, 2 * n), load(w, 3 * n)
            a0, a1, a2, a3 = a0 + a * w0, a1 + a * w1, a2 + a * w2, a3 + a * w3
            b0, b1, b2, b3 = b0 + b * w0, b1 + b * w1, b2 + b * w2, b3 + b * w3
        for k, first, second in (0, a0, b0), (1, a1, b1), (2, a2, b2), (3, a3, b3):
            later = leak * load(d_spikes[0], i + k * n) + second
            store(d_spikes[1], i + k * n, later)
            store(d_spikes[0], i + k * n, leak * later + first)


@_inlined
def _get_reversed_offsets(row: Array) -> range:
    """Return vector offsets in descending order, so that prefetching sees one stream."""
    return range(len(row) - get_width(row), -1, -get_width(row))


@_inlined
def _add_row(total: Array, row: Array) -> None:
    for i in range(0, len(row), get_width(row)):
        store(total, i, load(total, i) + load(row, i))


@_inlined
def _list_sources(trace: ForwardTrace, t: int, indices: Array) -> int:
    """Write the weight rows whose spikes arrive at step `t` to `indices`; return the count."""
    count, n_inputs = 0, trace.inputs.shape[1]
    for source in range(n_inputs):  # branch-free
        indices[np.uint64(count)] = source
        count += trace.inputs[t, source]
    if t >= LAG:
        excess = trace.excess[t - LAG]
        for i in _get_reversed_offsets(excess):
            count = _append_lanes(load(excess, i) >= 0, n_inputs + i, indices, count)
    return count


@_inlined
def _append_lanes(mask: Any, first: int, indices: Array, count: int) -> int:
    """Append `first` + lane for each true lane of `mask`; return the new count."""
    remaining = pack_mask(mask)
    while remaining:
        indices[np.uint64(count)] = first + find_lowest_bit(remaining)
        count, remaining = count + 1, remaining & (remaining - 1)
    return count
