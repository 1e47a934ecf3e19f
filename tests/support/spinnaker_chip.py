"""A model of a core's tick for the stand-in, following sPyNNaker's C source. Not an emulator.

It keeps the 16-bit input sums, the cells' fixed-point updates and the deferred STDP.
Weights are whole numbers, worth 2**shift / 2**15 of the chip's unit.
"""

import numpy as np
from numba import njit

ONE = 2**11  # of an STDP trace, which is an int16 and wraps at 16
HISTORY = 15  # postsynaptic spikes that a neuron stores
SOURCE, CURRENT, CONDUCTANCE = range(3)
STATIC, ADDITIVE, MULTIPLICATIVE = range(3)

LEAKY = ["v", "v_rest", "v_reset", "v_thresh", "tau_m", "cm", "tau_refrac", "i_offset"]
CELL = np.dtype(
    [("kind", "i8"), ("slots", "i8"), ("shift", "i8", 2), ("tau_syn", "f8", 2), ("e_rev", "f8", 2)]
    + [(name, "f8") for name in LEAKY]
    + [(name, "i8") for name in ("first", "last", "refractory", "sampled", "substeps")]
    + [
        (name, "i8")
        for name in ("nearest", "w_min", "w_max", "A_plus", "A_minus", "history_length")
    ]
    + [("tau_plus", "f8"), ("tau_minus", "f8"), ("input", "f8", 2)]
    + [("times", "i8", HISTORY), ("traces", "i2", HISTORY)]
)
SYNAPSE = np.dtype(
    [(name, "i8") for name in ("pre", "post", "receptor", "weight", "delay", "rule")]
    + [(name, "i8") for name in ("number", "last_pre")]
    + [("trace", "i2")]
)


@njit(cache=True)
def simulate(cells, synapses, input_ids, input_ticks, ticks, dt, v):
    """Fills `v`; returns the spikes as (cell, tick), and the saturation and skip counts."""
    slots = 1 + (synapses["delay"].max() if len(synapses) else 0)
    ring = np.zeros((slots, len(cells), 2), np.int64)
    spikes, input_index, saturated, skipped = [(0, 0)][:0], 0, 0, 0
    for tick in range(ticks):
        first = len(spikes)
        while input_index < len(input_ids) and input_ticks[input_index] == tick:
            spikes.append((input_ids[input_index], tick))
            input_index += 1
        for i in range(len(cells)):
            cell = cells[i]
            if cell.sampled >= 0:
                v[tick, cell.sampled] = cell.v
            if cell.kind != SOURCE and _advance_neuron(cell, ring[tick % slots, i], dt):
                spikes.append((i, tick))
                _store_post_spike(cell, tick, dt)
        for i, _ in spikes[first:]:
            for synapse in synapses[cells[i].first : cells[i].last]:
                if synapse.rule != STATIC:
                    # The delay is masked to the ring buffer's size. A masked delay of 0 selects
                    # the correct slot for a static synapse, but counts as late for a plastic one.
                    delay = synapse.delay % cells[synapse.post].slots
                    _update_weight(synapse, cells[synapse.post], delay, tick, dt)
                    if delay == 0:
                        skipped += 1
                        continue
                sums = ring[(tick + synapse.delay) % slots, synapse.post]
                total = sums[synapse.receptor] + synapse.weight
                saturated += total >= 2**16
                sums[synapse.receptor] = min(total, 2**16 - 1)
    return spikes, saturated, skipped


@njit(cache=True)
def _to_fixed_point(value):
    """Rounded down to 15 binary places, and wrapped around at 16 whole ones."""
    return ((int(np.floor(value * 2**15)) + 2**31) % 2**32 - 2**31) / 2**15


@njit(cache=True)
def _advance_neuron(cell, sums, dt):
    dt, fired = dt / cell.substeps, False
    for r in range(2):
        if sums[r]:
            charge_factor = (
                cell.tau_syn[r] / dt * (1 - np.exp(-dt / cell.tau_syn[r]))
            )  # keeps the charge
            cell.input[r] += _to_fixed_point(charge_factor * (sums[r] << cell.shift[r]) / 2**15)
            sums[r] = 0
    for _ in range(cell.substeps):
        current = cell.i_offset
        for r in range(2):
            if cell.kind == CURRENT:
                current += cell.input[r] * (1 - 2 * r)
            else:
                current += _to_fixed_point(
                    _to_fixed_point(cell.input[r] / 1024) * (cell.e_rev[r] - cell.v)
                )
            if cell.input[r]:
                cell.input[r] = _to_fixed_point(cell.input[r] * np.exp(-dt / cell.tau_syn[r]))
        if cell.refractory > 0:
            cell.refractory -= 1
            continue
        v_inf = _to_fixed_point(cell.v_rest + current * cell.tau_m / cell.cm)
        cell.v = v_inf - _to_fixed_point(
            _to_fixed_point(np.exp(-dt / cell.tau_m)) * _to_fixed_point(v_inf - cell.v)
        )
        if cell.v >= cell.v_thresh:
            cell.v, cell.refractory, fired = cell.v_reset, round(cell.tau_refrac / dt), True
    return fired


@njit(cache=True)
def _decay_trace(trace, ticks, dt, tau):
    return np.int64(trace) * int(ONE * np.exp(-ticks * dt / tau)) >> 11


@njit(cache=True)
def _store_post_spike(cell, tick, dt):
    trace = ONE
    if cell.history_length and cell.tau_minus and not cell.nearest:
        trace += _decay_trace(cell.traces[0], tick - cell.times[0], dt, cell.tau_minus)
    for k in range(HISTORY - 1, 0, -1):
        cell.times[k], cell.traces[k] = cell.times[k - 1], cell.traces[k - 1]
    cell.times[0], cell.traces[0] = tick, trace
    cell.history_length = min(cell.history_length + 1, HISTORY)


@njit(cache=True)
def _update_weight(synapse, cell, delay, tick, dt):
    """Apply the deferred updates of the postsynaptic spikes, at a presynaptic spike."""
    shift, additive = cell.shift[synapse.receptor], synapse.rule == ADDITIVE
    w, y, paired = synapse.weight << shift, 0, False
    for k in range(cell.history_length - 1, -1, -1):
        arrival = cell.times[k] + delay
        if arrival > tick:
            break
        if arrival > synapse.last_pre and not (cell.nearest and paired):
            x = _decay_trace(synapse.trace, arrival - synapse.last_pre, dt, cell.tau_plus)
            step = cell.A_plus if additive else (cell.w_max - w) * cell.A_plus >> 15
            w, paired = w + (step * x >> 11), True
            if additive:  # the multiplicative rule has no clamp
                w = min(w, cell.w_max)
        y = _decay_trace(cell.traces[k], tick - arrival, dt, cell.tau_minus)  # also if coincident
    step = cell.A_minus if additive else (w - cell.w_min) * cell.A_minus >> 15
    w -= step * y >> 11
    if additive:
        w = max(w, cell.w_min)
    previous_trace = (
        0
        if cell.nearest
        else _decay_trace(synapse.trace, tick - synapse.last_pre, dt, cell.tau_plus)
    )
    synapse.weight, synapse.last_pre, synapse.trace = (
        (w >> shift) % 2**16,
        tick,
        previous_trace + ONE,
    )
