"""The persistent kernel, which runs all steps of a launch.

In each step, the warps of a team advance tiles of cells. A spike's synapses are divided into work
items, which all warps process after a barrier. Synapses whose delay is one step are instead
delivered by the cell's own warp if they are few. Then no input of the next step is pending after
the barrier, so the items overlap with the next step, and a step needs only that one barrier.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from snnexp.backends.cuda.kernels.cells import build_neuron_update
from snnexp.backends.cuda.kernels.primitives import (
    add_atomic,
    advance_index,
    divide,
    find_lowest_bit,
    get_block_index,
    get_block_size,
    get_thread_index,
    get_warp_size,
    load_launch,
    load_volatile,
    offset,
    read_lane,
    sync_block,
    sync_blocks,
    vote_warp,
)
from snnexp.backends.cuda.kernels.records import (
    BY_THREAD,
    BY_WARP,
    COUNT_BITS,
    COUNT_MASK,
    MAX_CHUNK_LENGTH,
    QUEUE_COUNTER_MASK,
    Group,
    Launch,
)
from snnexp.backends.cuda.kernels.synapses import Spike, deliver_by_thread, deliver_static

_TABLE_SHIFT = COUNT_BITS + MAX_CHUNK_LENGTH.bit_length()
_CELL_BITS = 32


class NeuronKind(NamedTuple):
    """The arguments of `build_neuron_update`."""

    step: Callable
    state_names: tuple[str, ...]
    constant_names: tuple[str, ...]


class Variant(NamedTuple):
    """All that a kernel's code depends on. `Group.kind` and `Table.kind` index the tuples."""

    precision: str
    cell_kinds: tuple[NeuronKind | Callable, ...]
    synapse_kinds: tuple[Callable, ...]

    @property
    def functions(self) -> list[Callable]:
        kinds = *self.cell_kinds, *self.synapse_kinds
        return [kind.step if isinstance(kind, NeuronKind) else kind for kind in kinds]


@cache
def _get_update(kind: NeuronKind | Callable) -> Callable:
    """Return one function object per kind, so that the variants share its compiled code."""
    return build_neuron_update(*kind) if isinstance(kind, NeuronKind) else kind


def _build_dispatch(functions: list[Callable], kind: int = 0) -> Callable:
    """Return a function that calls `functions[record.kind - kind]`."""
    if len(functions) == 1:
        return functions[0]
    first, others = functions[0], _build_dispatch(functions[1:], kind + 1)

    def dispatch(launch: Launch, record: Any, a: Any, b: Any, c: Any) -> Any:
        if record.kind == kind:
            return first(launch, record, a, b, c)
        return others(launch, record, a, b, c)

    return dispatch


def build_kernel(variant: Variant) -> Callable:
    """Return the function `(words, word_count, team_size)`, whose `words` encode the records."""
    advance = _build_dispatch([_get_update(kind) for kind in variant.cell_kinds])
    deliver = _build_dispatch(list(variant.synapse_kinds))

    def advance_tiles(launch: Launch, worker: tuple, now: int, time: int, phase: int) -> None:
        tile, warp_count, lane, group_index = worker
        while tile < launch.tile_count:
            group_index = _find_group(launch, group_index, tile)
            group, cell, count = launch.groups[group_index], 0, 0
            index = advance_index((tile - group.first_tile) * get_warp_size(), lane)
            if index < group.size:
                cell, count = advance(launch, group, index, now, time)
            if vote_warp(count > 0):
                _send_spikes(launch, group, (cell, count, lane), now, phase)
                if count:
                    _record_spikes(launch, group, cell, count, now, time)
            tile = advance_index(tile, warp_count)

    def process_queue(launch: Launch, worker: tuple, now: int, phase: int) -> None:
        warp, warp_count, lane, _ = worker
        item = warp_count - 1 - warp  # the last warps have the fewest tiles
        queue = offset(launch.queue, (phase & 1) * launch.queue_length)
        # Before the count is known, to save one memory latency. The queue has room for this.
        first, second = load_volatile(queue, 2 * item), load_volatile(queue, 2 * item + 1)
        item_count = launch.queue_counts[phase & QUEUE_COUNTER_MASK]
        while item < item_count:
            start, length = first >> _CELL_BITS, second >> COUNT_BITS & MAX_CHUNK_LENGTH
            spike = first & (1 << _CELL_BITS) - 1, second & COUNT_MASK, start, start + length
            table = launch.tables[second >> _TABLE_SHIFT]
            item = advance_index(item, warp_count)
            first, second = load_volatile(queue, 2 * item), load_volatile(queue, 2 * item + 1)
            deliver(launch, table, spike, now, lane)

    def simulate(words: Any, word_count: int, team_size: int) -> None:
        team, width = divide(get_block_index(), team_size), get_warp_size()
        launch = load_launch(words, team, word_count)
        # Consecutive tiles go to different blocks, which balances small networks.
        warp = advance_index(
            (divide(get_thread_index(), width) - team) * team_size, get_block_index()
        )
        warp_count = advance_index(divide(get_block_size(), width) * team_size, 0)
        lane = get_thread_index() & (width - 1)
        worker = warp, warp_count, lane, _find_group(launch, 0, min(warp, launch.tile_count - 1))
        instance, phase, arrivals = team, 0, 0
        while instance < launch.instance_count:
            if launch.restore_count:
                arrivals = _sync_team(launch, team_size, arrivals)
                _restore_state(launch, warp * width + lane, warp_count * width)
                arrivals = _sync_team(launch, team_size, arrivals)
            step = 0
            while step < launch.step_count:
                now, time = launch.first_step + step, instance * launch.step_count + step
                if warp == warp_count - 1:  # last read before the previous barrier
                    launch.queue_counts[(phase + 2) & QUEUE_COUNTER_MASK] = 0
                advance_tiles(launch, worker, now, time, phase)
                arrivals = _sync_team(launch, team_size, arrivals)
                process_queue(launch, worker, now, phase)
                if launch.has_queued_unit_delay:
                    arrivals = _sync_team(launch, team_size, arrivals)
                step, phase = advance_index(step, 1), advance_index(phase, 1)
            instance = advance_index(instance, launch.team_count)

    return simulate


def _find_group(launch: Launch, group_index: int, tile: int) -> int:
    while launch.groups[group_index].stop_tile <= tile:
        group_index = advance_index(group_index, 1)
    return group_index


def _sync_team(launch: Launch, team_size: int, arrivals: int) -> int:
    """Wait for all threads of the team. Return the new number of arrivals at its barriers."""
    arrivals = advance_index(arrivals, team_size)
    sync_block()
    if team_size > 1:
        if get_thread_index() == 0:
            sync_blocks(launch.arrival_count, arrivals)
        sync_block()
    return arrivals


def _restore_state(launch: Launch, thread: int, thread_count: int) -> None:
    for index in range(launch.restore_count):
        restore, i = launch.restores[index], thread
        words, initial, has_initial = restore.words, restore.initial, restore.has_initial
        while i < restore.word_count:
            words[i] = initial[i] if has_initial else 0
            i += thread_count


def _send_spikes(launch: Launch, group: Group, source: tuple, now: int, phase: int) -> None:
    """All lanes of a warp call this together, also those whose cell did not fire."""
    cell, count, lane = source
    table_index = group.first_table
    while table_index < group.stop_table:
        table, start, stop = launch.tables[table_index], 0, 0
        if count:
            start, stop = table.starts[cell], table.stops[cell]
        if table.mode == BY_WARP:
            senders = vote_warp(start < stop)
            while senders:
                sender = find_lowest_bit(senders)
                row = read_lane(start, sender), read_lane(stop, sender)
                spike = 0, read_lane(count, sender), row[0], row[1]
                deliver_static(launch, table, spike, now, lane)
                senders &= senders - 1
        elif table.mode == BY_THREAD:
            deliver_by_thread(launch, table, (cell, count, start, stop), now)
        elif start < stop:
            _enqueue_spike(launch, table_index, (cell, count, start, stop), phase)
        table_index = advance_index(table_index, 1)


def _enqueue_spike(launch: Launch, table_index: int, spike: Spike, phase: int) -> None:
    cell, count, start, stop = spike
    chunk_length = launch.tables[table_index].chunk_length
    item_count = divide(stop - start + chunk_length - 1, chunk_length)
    item = add_atomic(launch.queue_counts, phase & QUEUE_COUNTER_MASK, item_count)
    queue = offset(launch.queue, (phase & 1) * launch.queue_length)
    while start < stop:
        length = min(chunk_length, stop - start)
        queue[2 * item] = start << _CELL_BITS | cell
        queue[2 * item + 1] = table_index << _TABLE_SHIFT | length << COUNT_BITS | count
        start, item = advance_index(start, length), advance_index(item, 1)


def _record_spikes(
    launch: Launch, group: Group, cell: int, count: int, now: int, time: int
) -> None:
    if group.first_cell >= 0:
        row = (now & launch.history_mask) * launch.history_length
        launch.history[row + group.first_cell + cell] = now << COUNT_BITS | count
    if group.log_base >= 0:
        position = add_atomic(launch.status, 0, 1)
        if position < launch.log_length:
            key = group.log_base + time * group.cell_count + cell
            launch.log[position] = key << COUNT_BITS | count
