"""The kernels of `StdpSynapses`, one for each layout, and the arithmetic that they share."""

from typing import Any

from snnexp.backends.numba.buffers import begin_spike_delivery, get_input_row
from snnexp.backends.numba.compiler.kernels import inlined
from snnexp.backends.numba.storage import add_delayed_row, add_row, begin_delayed_delivery
from snnexp.lanes import find_lowest_bit, get_width, load, offset, pack_mask, store

_MIN_TRACE_SCALE = 0.05
_POSTSYNAPTIC, _PRESYNAPTIC = 0, 1

# Each compiled variant of `learn_sparse` has `pair_always` or `pair_alternately` here.
_is_paired: Any = None
# It also has `keep_weight` or `subtract_drift` here, which follows each presynaptic update.
_apply_drift: Any = None
_potentiate_site: Any = None  # `potentiate_site`, compiled with the variant's `_is_paired`


def learn_dense(stdp: Any, now: int) -> None:
    n_arrived = _begin_step(stdp, now)
    rows, x, y = stdp.rows, stdp.x.values, stdp.y.values
    for k in range(n_arrived):
        scale = _get_potentiation_scale(stdp, stdp.arrived[k])
        base, slope, low, high = get_linear_terms(stdp.potentiation, scale)
        column, stride = offset(rows.weights, stdp.arrived[k]), rows.stride
        for first in range(0, stdp.x.size, get_width(x)):
            recent_sources = pack_mask(load(x, first) != 0)
            while recent_sources:
                i = first + find_lowest_bit(recent_sources)
                recent_sources &= recent_sources - 1
                w = column[i * stride]
                w += x[i] * (base + slope * w)
                column[i * stride] = low if w < low else high if w > high else w  # NaN stays NaN
    base, slope, low, high = get_linear_terms(stdp.depression, stdp.y.scale)
    input_row, row_length = get_input_row(rows.inputs, now + rows.delay), rows.inputs.row_length
    recent, n_recent = stdp.recent, stdp.n_recent if base or slope else 0
    for k in range(begin_spike_delivery(rows, now)):
        row = offset(rows.weights, rows.spikes.ids[k] * rows.stride)
        for j in range(n_recent):
            weights = load(row, recent[j])
            weights += load(y, recent[j]) * (base + slope * weights)
            store(row, recent[j], min(max(weights, low), high))
        add_row(input_row, row, row_length)
    _end_step(stdp, n_arrived)
    if n_arrived or stdp.y.scale == 1:
        stdp.n_recent = 0  # only the blocks of targets that fired recently can be depressed
        for i in range(0, row_length, get_width(y)):
            recent[stdp.n_recent] = i
            stdp.n_recent += pack_mask(load(y, i) != 0) != 0


def learn_delay_matrix(stdp: Any, now: int) -> None:
    """Give the results of `learn_sparse`, but depress only the targets that fired recently."""
    n_arrived, rows = _begin_step(stdp, now), stdp.rows
    for k in range(n_arrived):
        _potentiate_site(stdp, stdp.arrived[k])
    weights, y, y_scale, recent = rows.weights, stdp.y.values, stdp.y.scale, stdp.recent
    indices, delay_count, row_length = rows.delay_indices, rows.delay_count, rows.inputs.row_length
    depression, terms_stride = stdp.depression, stdp.terms_stride
    n_recent = stdp.n_recent if terms_stride or depression[0] else 0
    for k in range(begin_delayed_delivery(rows, now)):
        start = rows.spikes.ids[k] * rows.stride
        for j in range(n_recent):
            i = start + recent[j]
            if indices[i] < delay_count:
                trace = y_scale * y[indices[i] * row_length + recent[j]]
                weights[i] = update_weight(weights[i], offset(depression, i * terms_stride), trace)
        add_delayed_row(rows, rows.spikes.ids[k])
    _end_step(stdp, n_arrived)
    _update_recent_targets(stdp, n_arrived)


@inlined
def _update_recent_targets(stdp: Any, n_arrived: int) -> None:
    """Keep in `recent` the targets that have a nonzero trace at any site."""
    recent, is_recent, row_length = stdp.recent, stdp.is_recent, stdp.rows.inputs.row_length
    for k in range(n_arrived):
        target = stdp.arrived[k] % row_length
        if not is_recent[target]:
            recent[stdp.n_recent], is_recent[target] = target, 1
            stdp.n_recent += 1
    if stdp.y.scale == 1:  # traces become 0 only when they are rescaled
        count = 0
        for j in range(stdp.n_recent):
            target, has_trace = recent[j], False
            for index in range(stdp.n_delays):
                has_trace |= stdp.y.values[index * row_length + target] != 0
            recent[count], is_recent[target] = target, has_trace
            count += has_trace
        stdp.n_recent = count


def learn_sparse(stdp: Any, now: int) -> None:
    n_arrived = _begin_step(stdp, now)
    rows, weights, y = stdp.rows, stdp.rows.weights, stdp.y.values
    for k in range(n_arrived):
        _potentiate_site(stdp, stdp.arrived[k])
    for k in range(begin_spike_delivery(rows, now)):
        source = rows.spikes.ids[k]
        for i in range(rows.starts[source], rows.starts[source + 1]):
            if _is_paired(stdp, i, _PRESYNAPTIC):
                terms = offset(stdp.depression, i * stdp.terms_stride)
                weight = update_weight(weights[i], terms, stdp.y.scale * y[stdp.sites[i]])
                weights[i] = _apply_drift(stdp, i, weight, terms)
            get_input_row(rows.inputs, now + rows.delays[i])[rows.targets[i]] += weights[i]
    _end_step(stdp, n_arrived)


def potentiate_site(stdp: Any, site: int) -> None:
    weights, x, scale = stdp.rows.weights, stdp.x.values, _get_potentiation_scale(stdp, site)
    for j in range(stdp.site_starts[site], stdp.site_starts[site + 1]):
        i, trace = stdp.site_synapses[j], scale * x[stdp.site_sources[j]]
        if _is_paired(stdp, i, _POSTSYNAPTIC) and trace != 0:  # each weight is a cache miss
            terms = offset(stdp.potentiation, i * stdp.terms_stride)
            weights[i] = update_weight(weights[i], terms, trace)


def keep_weight(stdp: Any, synapse: int, weight: float, terms: Any) -> float:
    return weight


def subtract_drift(stdp: Any, synapse: int, weight: float, terms: Any) -> float:
    _, _, _, _, low, high = unpack_terms(terms)
    return min(max(weight - stdp.drift[synapse], low), high)


def pair_always(stdp: Any, synapse: int, side: int) -> bool:
    return True


def pair_alternately(stdp: Any, synapse: int, side: int) -> bool:
    """Return whether the synapse's previous spike came from the other side."""
    last, stdp.last_side[synapse] = stdp.last_side[synapse], side
    return last != side


@inlined
def get_linear_terms(terms: Any, trace: float) -> tuple[float, ...]:
    rate, base, slope, _, low, high = unpack_terms(terms)
    return trace * rate * base, trace * rate * slope, low, high


@inlined
def update_weight(w: float, terms: Any, trace: float) -> float:
    rate, base, slope, power, low, high = unpack_terms(terms)
    factor = base + slope * w
    if power != 0 and power != 1:
        factor = max(factor, 0.0) ** power
    return min(max(w + rate * trace * factor, low), high)


@inlined
def unpack_terms(terms: Any) -> tuple[float, ...]:
    return terms[0], terms[1], terms[2], terms[3], terms[4], terms[5]


@inlined
def _get_potentiation_scale(stdp: Any, site: int) -> float:
    return stdp.x.scale * (stdp.slow.values[site] * stdp.slow.scale if stdp.triplet else 1.0)


@inlined
def _begin_step(stdp: Any, now: int) -> int:
    """Decay the traces, and list in `arrived` the sites that a postsynaptic spike reaches now."""
    _decay_trace(stdp.x)
    _decay_trace(stdp.y)
    _decay_trace(stdp.slow)
    fired, row_length, n_arrived = stdp.target_spikes, stdp.rows.inputs.row_length, 0
    stdp.history_counts[now & stdp.ring_mask] = fired.count
    for k in range(fired.count):
        stdp.history[(now & stdp.ring_mask) * row_length + k] = fired.ids[k] - stdp.first_target
    for d in range(stdp.n_delays):
        slot = (now - stdp.delays[d]) & stdp.ring_mask
        for k in range(stdp.history_counts[slot]):
            stdp.arrived[n_arrived] = d * row_length + stdp.history[slot * row_length + k]
            n_arrived += 1
    return n_arrived


@inlined
def _end_step(stdp: Any, n_arrived: int) -> None:
    """Add this step's spikes to the traces last, so that simultaneous spikes do not pair."""
    _add_spikes_to_trace(stdp.x, stdp.rows.spikes.ids, stdp.rows.spikes.count, stdp.nearest)
    _add_spikes_to_trace(stdp.y, stdp.arrived, n_arrived, stdp.nearest)
    if stdp.triplet:
        _add_spikes_to_trace(stdp.slow, stdp.arrived, n_arrived, stdp.nearest)


@inlined
def _decay_trace(trace: Any) -> None:
    trace.scale *= trace.decay
    if trace.scale < _MIN_TRACE_SCALE:
        values, scale, floor = trace.values, trace.scale, trace.floor  # so that LLVM vectorises
        for i in range(trace.size):
            value = values[i] * scale
            values[i] = value if value > floor else 0.0
        trace.scale = 1.0


@inlined
def _add_spikes_to_trace(trace: Any, ids: Any, count: int, nearest: int) -> None:
    for k in range(count):
        trace.values[ids[k]] = 1 / trace.scale + (0.0 if nearest else trace.values[ids[k]])
