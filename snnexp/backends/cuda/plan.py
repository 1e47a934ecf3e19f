"""Arranges the groups and tables of one launch, and chooses its kernel variant and its grid."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from snnexp.backends.cuda.devices.base import Device, Grid
from snnexp.backends.cuda.dynamic import StdpSynapses
from snnexp.backends.cuda.kernels.cells import check_site, replay_spike
from snnexp.backends.cuda.kernels.loop import NeuronKind, Variant
from snnexp.backends.cuda.kernels.records import QUEUED, Group, Table
from snnexp.backends.cuda.kernels.synapses import deliver_static
from snnexp.backends.cuda.populations import Population
from snnexp.backends.cuda.static import Synapses

# Targets per lane in a work item. One instance needs low latency, and a batch needs few items.
_CHUNK_DEPTH, _BATCH_CHUNK_DEPTH = 4, 32
# A network within both limits runs in one block, which needs no barrier between blocks.
_MAX_BLOCK_TILES, _MAX_BLOCK_SYNAPSES = 32, 2**19
_MIN_BLOCK_WARPS = 4


class Plan:
    """`groups` begins with the populations, in their order, and continues with the STDP sites."""

    def __init__(
        self,
        populations: Sequence[Population],
        synapse_sets: list[Synapses],
        device: Device,
        steps: range,
        instance_count: int,
    ) -> None:
        self._device, self._instance_count = device, instance_count
        self._chunk_depth = _CHUNK_DEPTH if instance_count == 1 else _BATCH_CHUNK_DEPTH
        self.groups: list[Group] = []
        self.tables: list[Table] = []
        self._cell_kinds: list[Any] = []
        self._synapse_kinds: list[Callable] = []
        self.tile_count = self.max_item_count = 0
        self.input_row_count = self.history_row_count = 1
        self._target_count = sum(s.synapse_count * s.targets_per_synapse for s in synapse_sets)
        is_overlapped = instance_count == 1 and all(s.can_overlap for s in synapse_sets)
        self.has_queued_unit_delay = not is_overlapped
        outgoing: dict[Any, list[tuple[Synapses, Table]]] = defaultdict(list)
        for synapses in synapse_sets:
            outgoing[synapses.source] += [
                (synapses, t) for t in synapses.build_tables(is_overlapped)
            ]
        for cells in populations:
            group = cells.build_group(steps.start, len(steps))
            group.first_cell, group.cell_count = cells.spec.offset, cells.spec.size
            self._add_group(group, cells.kind, outgoing[cells.spec])
        for synapses in synapse_sets:
            if isinstance(synapses, StdpSynapses):
                sites = replace(synapses.sites, cell_count=synapses.sites.size)
                self._add_group(sites, check_site, [(synapses, synapses.build_site_table())])
                # The items of one step may still read it while the next step writes.
                self.history_row_count = max(self.history_row_count, synapses.max_delay + 2)

    def _add_group(self, group: Group, kind: Any, tables: list[tuple[Synapses, Table]]) -> None:
        width = self._device.warp_size
        group.first_tile, group.first_table = self.tile_count, len(self.tables)
        for synapses, table in tables:
            self.tables.append(table)
            self._synapse_kinds.append(synapses.kind)
            table.chunk_length = max(1, self._chunk_depth * width // synapses.targets_per_synapse)
            is_queued = table.mode == QUEUED  # the others add input while this step's is read
            self.input_row_count = max(self.input_row_count, synapses.max_delay + (not is_queued))
            if is_queued:
                self.max_item_count += (
                    synapses.synapse_count // table.chunk_length + group.cell_count
                )
        self.tile_count += -(-int(group.size) // width)
        group.stop_tile, group.stop_table = self.tile_count, len(self.tables)
        self.groups.append(group)
        self._cell_kinds.append(kind)

    def assign_kinds(self, precision: str) -> Variant:
        """Return the variant, and set the kinds of all records to their indices in it."""
        return Variant(
            precision,
            _assign_kinds(self.groups, self._cell_kinds, replay_spike),
            _assign_kinds(self.tables, self._synapse_kinds, deliver_static),
        )

    def choose_grid(self, max_team_count: int) -> Grid:
        device = self._device
        team_count, max_warps = (
            min(self._instance_count, max_team_count),
            device.max_block_size // device.warp_size,
        )
        if self.tile_count > _MAX_BLOCK_TILES or self._target_count > _MAX_BLOCK_SYNAPSES:
            team_count = min(team_count, device.multiprocessor_count)
            team_size = min(device.multiprocessor_count // team_count, device.max_team_size)
            return Grid(team_count, team_size, device.max_block_size)
        warps = min(1 << (max(self.tile_count, _MIN_BLOCK_WARPS) - 1).bit_length(), max_warps)
        team_count = min(team_count, device.multiprocessor_count * (max_warps // warps))
        return Grid(team_count, 1, warps * device.warp_size)


def _assign_kinds(records: Sequence[Any], kinds: list[Any], common_kind: Callable) -> tuple:
    """A fixed order, and always including `common_kind`, lets more networks share a kernel."""
    unique = sorted(dict.fromkeys([*kinds, common_kind]), key=_get_sort_key)
    for record, kind in zip(records, kinds, strict=True):
        record.kind = unique.index(kind)
    return tuple(unique)


def _get_sort_key(kind: Any) -> tuple:
    return (
        (kind.step.__qualname__, *kind[1:])
        if isinstance(kind, NeuronKind)
        else (kind.__qualname__,)
    )
