"""Functions that deliver `count` spikes of `cell` through the synapses `start` to `stop - 1`.

Each thread of a warp calls one with its `lane`. Input is summed in fixed point, so the order of the
atomic additions does not matter.
"""

from collections.abc import Callable
from math import exp
from typing import Any

from snnexp.backends.cuda.kernels.cells import get_spike_count
from snnexp.backends.cuda.kernels.primitives import (
    accumulate,
    advance_index,
    divide,
    get_warp_size,
    offset,
    to_fixed,
    to_float,
)
from snnexp.backends.cuda.kernels.records import Launch, Table
from snnexp.backends.numba.stdp_kernels import unpack_terms, update_weight
from snnexp.backends.numba.stochastic import compute_spike_seed, draw_bernoulli, draw_quantal
from snnexp.backends.numba.tsodyks import FIELD_COUNT, release_block

# The columns of `Table.values`. Synapses without STDP have only the first two.
WEIGHT, RELEASED = range(2)
RELEASE_VALUE_COUNT = 2
_X, _Y, _SLOW, _LAST_STEP, _LAST_SIDE = range(1, 6)
STDP_VALUE_COUNT = 6
# The columns of `Table.terms`. The rates are those of the traces' decay per step.
_DEPRESSION, _X_RATE, _Y_RATE, _SLOW_RATE, _DRIFT = 6, 12, 13, 14, 15
ALL_PAIRS, NEAREST, RESTRICTED, TRIPLET = range(4)
_POSTSYNAPTIC, _PRESYNAPTIC = 0.0, 1.0

Spike = tuple[int, int, int, int]  # cell, count, start, stop


def _get_ring(launch: Launch, now: int) -> tuple[Any, int, int]:
    return launch.inputs, (now & launch.input_mask) * launch.row_length, launch.ring_length


def _add_input(ring: tuple[Any, int, int], target: int, amount: int) -> None:
    """`target` counts from the start of the current row."""
    inputs, row, ring_length = ring
    index = advance_index(target, row - ring_length)
    accumulate(inputs, advance_index(index, ring_length if index < 0 else 0), amount)


def deliver_static(launch: Launch, table: Table, spike: Spike, now: int, lane: int) -> None:
    """Four loads precede the first addition, because their latency dominates."""
    _, count, start, stop = spike
    ring, scale, width = _get_ring(launch, now), launch.scale, get_warp_size()
    index = advance_index(start, lane)
    while index < stop:
        a, b = _load_synapse(table, index, 0, stop), _load_synapse(table, index, width, stop)
        c = _load_synapse(table, index, 2 * width, stop)
        d = _load_synapse(table, index, 3 * width, stop)
        _add_input(ring, a[0], count * to_fixed(a[1] * scale))
        _add_input(ring, b[0], count * to_fixed(b[1] * scale))
        _add_input(ring, c[0], count * to_fixed(c[1] * scale))
        _add_input(ring, d[0], count * to_fixed(d[1] * scale))
        index = advance_index(index, 4 * width)


def _load_synapse(table: Table, index: int, distance: int, stop: int) -> tuple[int, float]:
    """Return the target and the weight, which is 0 beyond `stop`, without a branch."""
    is_inside = advance_index(index, distance) < stop
    index = advance_index(index, distance if is_inside else 0)
    return table.targets[index], table.weights[index & table.weight_mask] * is_inside


def deliver_by_thread(launch: Launch, table: Table, spike: Spike, now: int) -> None:
    """Deliver all static synapses of `spike` without the other lanes."""
    _, count, i, stop = spike
    while i < stop:
        amount = count * to_fixed(table.weights[i & table.weight_mask] * launch.scale)
        _add_input(_get_ring(launch, now), table.targets[i], amount)
        i = advance_index(i, 1)


def deliver_convolution(launch: Launch, table: Table, spike: Spike, now: int, lane: int) -> None:
    cell, count, start, stop = spike
    ring, scale, first_input = _get_ring(launch, now), launch.scale, table.first_input
    targets, rows, channel_count = table.targets, table.rows, table.out_channels
    in_channel = cell - divide(cell, table.in_channels) * table.in_channels
    weights, i = offset(table.weights, in_channel * channel_count), lane
    while i < (stop - start) * channel_count:
        tap = divide(i, channel_count)
        channel = i - tap * channel_count
        amount = count * to_fixed(weights[rows[start + tap] + channel] * scale)
        _add_input(ring, first_input + targets[start + tap] + channel, amount)
        i = advance_index(i, get_warp_size())


def _transmit(launch: Launch, table: Table, synapse: int, now: int, amount: int) -> None:
    target = table.delays[synapse] * launch.row_length + table.first_input + table.targets[synapse]
    _add_input(_get_ring(launch, now), target, amount)


def _build_release_delivery(name: str, release: Callable) -> Callable:
    """`release(table, synapse, elapsed_steps)` returns the factor on the weight of one spike."""

    def deliver(launch: Launch, table: Table, spike: Spike, now: int, lane: int) -> None:
        _, count, start, stop = spike
        for i in range(start + lane, stop, get_warp_size()):
            synapse, released = table.synapses[i], 0.0
            for _ in range(count):
                released += release(table, synapse, now - table.last_steps[synapse])
                table.last_steps[synapse] = now
            values = offset(table.values, synapse * RELEASE_VALUE_COUNT)
            values[RELEASED] = released
            amount = to_fixed(values[WEIGHT] * released * launch.scale)
            _transmit(launch, table, synapse, now, amount)

    deliver.__qualname__ = f"deliver_{name}"  # identifies it in the kernel cache
    return deliver


def _release_resources(table: Table, synapse: int, elapsed_steps: int) -> float:
    return to_float(release_block(offset(table.resources, synapse * FIELD_COUNT), elapsed_steps))


def _build_stochastic_release(draw_count: Callable) -> Callable:
    def release_sites(table: Table, synapse: int, elapsed_steps: int) -> float:
        sites = table.release_sites[0]
        spike_count = sites.spike_counts[synapse]
        sites.spike_counts[synapse] = spike_count + 1
        seed = compute_spike_seed(sites.seed + synapse, spike_count)
        return to_float(
            draw_count(sites, synapse, seed, elapsed_steps * sites.dt, spike_count == 0)
        )

    return release_sites


deliver_tsodyks = _build_release_delivery("tsodyks", _release_resources)
deliver_bernoulli = _build_release_delivery("bernoulli", _build_stochastic_release(draw_bernoulli))
deliver_quantal = _build_release_delivery("quantal", _build_stochastic_release(draw_quantal))


def deliver_plastic(launch: Launch, table: Table, spike: Spike, now: int, lane: int) -> None:
    """Update the synapses of a source or of a site. If both fire, the source's item does both.

    Each synapse has its own traces, so that no two threads share any state.
    """
    _, count, start, stop = spike
    is_site = table.first_source >= 0
    for i in range(start + lane, stop, get_warp_size()):
        synapse = table.synapses[i]
        if not (
            is_site and get_spike_count(launch, table.first_source + table.sources[synapse], now)
        ):
            _update_plastic(launch, table, synapse, now, 0 if is_site else count)


def _update_plastic(launch: Launch, table: Table, synapse: int, now: int, pre_count: int) -> None:
    values, rule = offset(table.values, synapse * STDP_VALUE_COUNT), table.rule
    terms = offset(table.terms, synapse * table.terms_stride)
    w, elapsed, last_side = values[WEIGHT], now - values[_LAST_STEP], values[_LAST_SIDE]
    x = values[_X] * exp(-elapsed * terms[_X_RATE])
    y = values[_Y] * exp(-elapsed * terms[_Y_RATE])
    slow = values[_SLOW] * exp(-elapsed * terms[_SLOW_RATE]) if rule == TRIPLET else 1.0
    step, target = now - table.delays[synapse], table.first_target + table.targets[synapse]
    has_arrived = step > table.start_step and get_spike_count(launch, target, step) > 0
    if has_arrived:
        if rule != RESTRICTED or last_side == _PRESYNAPTIC:
            w = update_weight(w, terms, x * slow)
        last_side, slow = _POSTSYNAPTIC, 1.0
    amount = 0
    for _ in range(pre_count):
        if rule != RESTRICTED or last_side == _POSTSYNAPTIC:
            _, _, _, _, low, high = unpack_terms(terms)
            w = update_weight(w, offset(terms, _DEPRESSION), y)
            w = min(max(w - terms[_DRIFT], low), high)
        last_side = _PRESYNAPTIC
        amount += to_fixed(w * launch.scale)
        x = x + 1 if rule == ALL_PAIRS else 1.0
    if has_arrived:  # last, so that simultaneous spikes do not pair
        y = y + 1 if rule == ALL_PAIRS else 1.0
    values[WEIGHT], values[_X], values[_Y], values[_SLOW] = w, x, y, slow
    values[_LAST_STEP], values[_LAST_SIDE] = now, last_side
    _transmit(launch, table, synapse, now, amount)
