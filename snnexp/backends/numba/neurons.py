"""A population of neurons of any cell type: its arrays, and the kernel that advances them."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from snnexp.backends.numba.buffers import InputRingBuffer, get_input_row
from snnexp.backends.numba.compiler.kernels import Kernel, inlined
from snnexp.backends.numba.compiler.records import BlockTable, Record, copy_to_registers, get_block
from snnexp.backends.numba.partitions import Shard
from snnexp.backends.numba.restart import StateArray
from snnexp.backends.spec import PopulationSpec
from snnexp.errors import InputError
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

# Stored with the state, so that the other parameters stay shared while thresholds adapt.
THRESHOLD = "v_thresh"
# Smaller values are flushed to 0 before they become denormal, which is slow on CPUs.
_FLUSH_THRESHOLD = 1e-16
_MAINTENANCE_INTERVAL = 64  # steps

step: Any = None  # each compiled variant of `_advance` has its cell type's function here


def get_state_names(spec: PopulationSpec, model: Any) -> list[str]:
    """Return the fields of the argument `s` of `model.step`."""
    names = [*model.default_initial_values, *model.hidden_variables, "injected"]
    return [*names, *spec.parameters.keys() & {THRESHOLD}]


def compute_constants(spec: PopulationSpec, model: Any, dt: float) -> tuple[dict[str, Any], int]:
    """Return the fields of the argument `p` of `model.step`, and their length: 1 if uniform."""
    given = {name: values for name, values in spec.parameters.items() if name != THRESHOLD}
    is_uniform = all((values == values[0]).all() for values in given.values())
    size = 1 if is_uniform else spec.size
    given = {name: values[:size] for name, values in given.items()}
    derived = model.constants(SimpleNamespace(**given), dt)
    return {k: v for k, v in given.items() if v.ndim == 1} | derived | {"dt": dt}, size


def build_divergence_error(spec: PopulationSpec, time: float) -> InputError:
    return InputError(
        f"The state of {spec.label} was no longer finite by {time:g} ms. "
        "Check the weights, the currents and the time step."
    )


class Neurons:
    """One table holds the state of all neurons. Each shard has a record and a kernel."""

    def __init__(
        self, spec: PopulationSpec, shards: list[Shard], model: Any, dt: float, dtype: np.dtype
    ) -> None:
        self.spec, self.shards, self.size, self.dtype = spec, shards, spec.size, dtype
        self._model, self._dt = model, dt
        names = get_state_names(spec, model)
        self.state = BlockTable(names, spec.size, dtype)
        self._initial_state = BlockTable(names, spec.size, dtype)
        for name, values in spec.initial_state.items():
            self.state[name] = self._initial_state[name] = values
        constants = self._build_constants()
        self.input_kernels: list[Kernel] = []  # run before `kernels` in each step
        self.kernels = [self._build_kernel(shard, constants) for shard in shards]
        self.load_parameters(list(spec.parameters))

    def _build_kernel(self, shard: Shard, constants: BlockTable) -> Kernel:
        for receptor in "excitatory", "inhibitory":
            shard.input_buffers[receptor] = InputRingBuffer(shard.size, self.dtype)
        state = self.state.get_view(shard.first, shard.stop)
        mask_words = allocate_aligned(-(-shard.size // 64), np.int64)  # one bit per neuron
        data = Record(
            first=shard.first,
            size=shard.size,
            state=state,
            values=state.flat,
            block_length=state.blocks[0].size,
            block_count=len(state.blocks),
            previous_values=allocate_aligned(state.flat.size, self.dtype),
            has_no_input=allocate_aligned(len(state.blocks), np.uint8),
            is_inactive=allocate_aligned(len(state.blocks), np.uint8),
            constants=constants,
            constants_vary=0,
            mask_words=mask_words,
            masks=mask_words.view(f"u{get_lane_count(self.dtype) // 8}"),
            diverged=0,
            excitation=shard.input_buffers["excitatory"],
            inhibition=shard.input_buffers["inhibitory"],
            fired=shard.fired,
        )
        substitutes = {"step": self._model.step, "_advance_blocks": _advance_blocks}
        after = partial(self._validate_state, data)
        return Kernel(_advance, data, None, after, shard.partition, **substitutes)

    def load_parameters(self, names: list[str]) -> None:
        if THRESHOLD in names:
            self.state[THRESHOLD] = self.spec.parameters[THRESHOLD]
            row = self.state.names.index(THRESHOLD)
            self._initial_state.blocks[:, row] = self.state.blocks[:, row]
        if names != [THRESHOLD]:
            table = self._build_constants()
            for shard, kernel in zip(self.shards, self.kernels, strict=True):
                kernel.data.constants_vary = varies = table.size > 1
                kernel.data.constants = table.get_view(shard.first, shard.stop) if varies else table
        self._activate_blocks()

    def _activate_blocks(self) -> None:
        for kernel in self.kernels:
            kernel.data.is_inactive.fill(0)

    def _build_constants(self) -> BlockTable:
        """Return the constants of each neuron, or one block if all neurons share them."""
        constants, size = compute_constants(self.spec, self._model, self._dt)
        table = BlockTable(list(constants), size, self.dtype)
        for name, values in constants.items():
            table[name] = values
        return table

    def read(self, variable: str, indices: np.ndarray) -> np.ndarray:
        return self.state.flat[self.state.get_offsets(variable, indices)].astype(float)

    def write(self, variable: str, indices: np.ndarray, values: np.ndarray) -> None:
        positions = self.state.get_offsets(variable, indices)
        self.state.flat[positions] = self._initial_state.flat[positions] = values
        self._activate_blocks()

    def get_state_arrays(self) -> list[StateArray]:
        states = []
        for shard, kernel in zip(self.shards, self.kernels, strict=True):
            start = shard.first * len(self.state.names)
            initial = self._initial_state.flat[start : start + kernel.data.values.size]
            zeroed = kernel.data.is_inactive, *(b.ring for b in shard.input_buffers.values())
            states.append(StateArray(shard.partition, kernel.data.values, initial))
            states += [StateArray(shard.partition, array) for array in zeroed]
        return states

    def restart(self) -> None:
        """Do nothing: all state is in `get_state_arrays`."""

    def get_max_spike_count(self, first: int, last: int) -> int:
        return self.size * (last + 1 - first)

    def _validate_state(self, data: Record, first: int, last: int) -> None:
        if data.diverged:
            raise build_divergence_error(self.spec, last * self._dt)


def _advance(cells: Any, now: int) -> None:
    """Skip each block that a step has left unchanged until it receives input, which is exact."""
    if now % _MAINTENANCE_INTERVAL == 0:
        _save_previous_state(
            cells, get_input_row(cells.excitation, now), get_input_row(cells.inhibition, now)
        )
    if cells.constants_vary:
        _advance_blocks(cells, cells.constants, 1, now)
    else:
        _advance_blocks(cells, copy_to_registers(cells.constants), 0, now)
    if now % _MAINTENANCE_INTERVAL == 0:
        _mark_inactive_blocks(cells)


def _advance_blocks(cells: Any, constants: Any, vary: int, now: int) -> None:
    excitation, inhibition = (
        get_input_row(cells.excitation, now),
        get_input_row(cells.inhibition, now),
    )
    busy = now <= max(cells.excitation.busy_until, cells.inhibition.busy_until)
    state, is_inactive, masks, any_fired = cells.state, cells.is_inactive, cells.masks, 0
    for block in range(cells.block_count):
        first = block * get_width(excitation)
        if is_inactive[block]:
            if not (busy and _has_input(excitation, inhibition, first)):
                continue
            is_inactive[block] = 0
        exc, inh = load(excitation, first), load(inhibition, first)
        store(excitation, first, 0)
        store(inhibition, first, 0)
        fired = pack_mask(
            step(get_block(state, block), get_block(constants, block * vary), exc, inh)
        )
        masks[block] = fired  # a branch on it here would be mispredicted at the step's full cost
        any_fired |= fired
    cells.fired.count = _list_spikes(cells) if any_fired else 0


@inlined
def _list_spikes(cells: Any) -> int:
    size, words, ids, count = cells.size, cells.mask_words, cells.fired.ids, 0
    for word in range(-(-size // 64)):
        fired = words[word]
        while fired:
            words[word] = 0
            neuron = 64 * word + find_lowest_bit(fired)
            if neuron < size:
                ids[count] = cells.first + neuron
                count += 1
            fired &= fired - 1
    return count


@inlined
def _has_input(excitation: Any, inhibition: Any, first: int) -> bool:
    return pack_mask((load(excitation, first) != 0) | (load(inhibition, first) != 0)) != 0


@inlined
def _save_previous_state(cells: Any, excitation: Any, inhibition: Any) -> None:
    values, previous, length = cells.values, cells.previous_values, cells.block_length
    for block in range(cells.block_count):
        cells.has_no_input[block] = not _has_input(
            excitation, inhibition, block * get_width(values)
        )
        if not cells.is_inactive[block]:
            for i in range(block * length, (block + 1) * length, get_width(values)):
                store(previous, i, load(values, i))


@inlined
def _mark_inactive_blocks(cells: Any) -> None:
    """Flush negligible values to 0, detect overflow, and mark the blocks that can be skipped."""
    values, previous, length, diverged = cells.values, cells.previous_values, cells.block_length, 0
    for block in range(cells.block_count):
        if cells.is_inactive[block]:
            continue
        changed = 0
        for i in range(block * length, (block + 1) * length, get_width(values)):
            x = load(values, i)
            changed |= pack_mask(x != load(previous, i))
            diverged |= pack_mask(x - x != 0)
            store(values, i, where(max(x, -x) < _FLUSH_THRESHOLD, 0, x))
        cells.is_inactive[block] = cells.has_no_input[block] and not changed
    for k in range(cells.fired.count):
        cells.is_inactive[(cells.fired.ids[k] - cells.first) // get_width(values)] = 0
    cells.diverged |= diverged
