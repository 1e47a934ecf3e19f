"""Functions that advance one cell by a step, and return a cell index and its number of spikes.

`index` counts the threads of the group, `now` is the step, and `time` counts the steps of the
launch over all instances.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from snnexp.backends.cuda.kernels.primitives import (
    FieldLayout,
    advance_index,
    divide,
    get_term,
    get_warp_size,
    offset,
    to_real,
)
from snnexp.backends.cuda.kernels.records import COUNT_BITS, COUNT_MASK, Group, Launch
from snnexp.backends.numba.escape_noise import draw_hazard
from snnexp.backends.stochastic_cells.split_mix import draw_split_mix

POISSON_FIELD_COUNT = 4
_STEP_INCREMENT = np.uint64(0xD1342543DE82EF95)  # odd, and unrelated to SplitMix64's increment


def build_neuron_update(
    step: Callable, state_names: tuple[str, ...], constant_names: tuple[str, ...]
) -> Callable:
    """Return the function for neurons whose `CellType.step` is `step`."""
    view_state: Any = FieldLayout(state_names)
    view_constants: Any = FieldLayout(constant_names)
    receive_input = _receive_terms if "arrived[0]" in state_names else _receive_pair
    after_spike = _redraw_hazard if "hazard_left" in state_names else _ignore_spike

    def advance_neuron(launch: Launch, group: Group, index: int, now: int, time: int) -> Any:
        width = get_warp_size()
        tile, lane = divide(index, width), index & (width - 1)
        state = offset(group.state, tile * width * group.field_count + lane)
        s = view_state(state)
        p = view_constants(offset(group.constants, tile * group.constants_stride + lane))
        row = (now & launch.input_mask) * launch.row_length
        inputs = offset(launch.inputs, row + group.first_input + index)
        if group.current_count:
            s.injected = _sum_currents(group, index, time)
        stride, unit = (group.stop_tile - group.first_tile) * width, launch.inverse_scale
        excitation, inhibition = receive_input(group, s, inputs, stride, unit)
        fired = step(s, p, to_real(excitation * unit, state), to_real(inhibition * unit, state))
        if excitation:  # only now, so that all loads of the step are in flight together
            inputs[0] = 0
        if inhibition:
            inputs[stride] = 0
        if fired:
            after_spike(group, s, index)
        if group.sample_count:
            _record_samples(group, state, index, time)
        if now == launch.first_step + launch.step_count - 1:
            _validate_state(launch, group, state)
        return index, 1 if fired else 0

    return advance_neuron


def _receive_pair(group: Group, s: Any, inputs: Any, stride: int, unit: float) -> Any:
    return inputs[0], inputs[stride]


def _receive_terms(group: Group, s: Any, inputs: Any, stride: int, unit: float) -> Any:
    """Move the input of a PointNeuron's receptors into its state."""
    for receptor in range(group.receptor_count):
        get_term(s, receptor).arrived = inputs[receptor * stride] * unit
        inputs[receptor * stride] = 0
    return 0, 0


def _ignore_spike(group: Group, s: Any, index: int) -> None:
    pass


def _redraw_hazard(group: Group, s: Any, index: int) -> None:
    group.hazard_seeds[index], s.hazard_left = draw_hazard(np.int64(group.hazard_seeds[index]))


def _sum_currents(group: Group, index: int, time: int) -> float:
    total, k = 0.0, group.current_starts[index]
    while k < group.current_starts[index + 1]:
        total += group.amplitudes[time * group.current_count + group.current_columns[k]]
        k = advance_index(k, 1)
    return total


def _record_samples(group: Group, state: Any, index: int, time: int) -> None:
    k = group.sample_starts[index]
    while k < group.sample_starts[index + 1]:
        value = state[group.sample_fields[k] * get_warp_size()]
        group.samples[time * group.sample_count + k] = value
        k = advance_index(k, 1)


def _validate_state(launch: Launch, group: Group, state: Any) -> None:
    field = 0
    while field < group.field_count:
        value = state[field * get_warp_size()]
        if value - value != 0:
            launch.status[1] = 1 + group.first_cell
        field = advance_index(field, 1)


def replay_spike(launch: Launch, group: Group, index: int, now: int, time: int) -> Any:
    """Thread k takes the step's k-th spike. The first of equal ones counts them all."""
    start, stop, ids = group.entry_starts[time], group.entry_starts[time + 1], group.entries
    position, cell, count = start + index, 0, 0
    if position < stop:
        cell = ids[position]
        if index == 0 or ids[position - 1] != cell:
            count = 1
            while position + count < stop and ids[position + count] == cell:
                count += 1
    return cell, count


def draw_poisson_spikes(launch: Launch, group: Group, index: int, now: int, time: int) -> Any:
    """Knuth's method, on a random stream that depends only on the cell's seed and the step."""
    fields, threshold = offset(group.entries, index * POISSON_FIELD_COUNT), group.thresholds[index]
    seed = np.int64(np.uint64(fields[0]) + np.uint64(now) * _STEP_INCREMENT)
    draw_count, count = fields[3] * ((fields[1] < now) & (now <= fields[2])), 0
    for _ in range(draw_count):
        product = 1.0
        while product > threshold:
            seed, high, low = draw_split_mix(seed)
            product *= (high + 0.5) * 2.0**-32
            count += product > threshold
            product *= (low + 0.5) * 2.0**-32
            count += product > threshold
    return index, np.int64(count)


def check_site(launch: Launch, group: Group, index: int, now: int, time: int) -> Any:
    """An STDP site fires when a spike of its cell reaches it through the dendritic delay."""
    step = now - group.entries[2 * index + 1]
    if step <= group.start_step:
        return index, 0
    return index, get_spike_count(launch, group.entries[2 * index], step)


def get_spike_count(launch: Launch, cell: int, step: int) -> int:
    """Return the spikes of `cell` in `step`, which must be recent enough for the history."""
    entry = launch.history[(step & launch.history_mask) * launch.history_length + cell]
    return entry & COUNT_MASK if entry >> COUNT_BITS == step else 0
