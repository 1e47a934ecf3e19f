"""Runs many projections of one kind as one, since each Brian2 object costs time in every step."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from snnexp.backends.brian2.populations import Brian2Population
from snnexp.backends.brian2.projections import Brian2Projection
from snnexp.backends.connectivity.connections import Connections, Values, to_scalar_if_uniform
from snnexp.backends.spec import CellGroup, PopulationSpec, ProjectionSpec

_MAX_UNMERGED_COUNT = 4  # a separate projection stores each uniform parameter only once


class Brian2MergedProjection:
    """The `ProjectionHandle` of the synapses of `merged` from index `start` on."""

    def __init__(self, merged: Brian2Projection, start: int) -> None:
        self._merged, self._start = merged, start
        self.blocks = [] if start else merged.blocks  # the engine runs each block once

    def read(self, synapses: np.ndarray) -> np.ndarray:
        return self._merged.read(synapses + self._start)

    def write(self, name: str, synapses: np.ndarray, values: Values) -> None:
        self._merged.write(name, synapses + self._start, values)


def build_projections(
    specs: Sequence[ProjectionSpec], populations: list[Brian2Population]
) -> list[Brian2Projection | Brian2MergedProjection]:
    """Return the handle of each of `specs`."""
    groups: dict[Hashable, list[ProjectionSpec]] = {}
    for spec in specs:
        groups.setdefault(_get_merge_key(spec), []).append(spec)
    handles: dict[ProjectionSpec, Brian2Projection | Brian2MergedProjection] = {}
    for members in groups.values():
        if len(members) <= _MAX_UNMERGED_COUNT:
            handles |= {spec: Brian2Projection(spec, populations) for spec in members}
            continue
        merged, start = Brian2Projection(_merge_specs(members), populations), 0
        for spec in members:
            handles[spec] = Brian2MergedProjection(merged, start)
            start += spec.synapse_count
    return [handles[spec] for spec in specs]


def _get_populations(group: CellGroup) -> tuple[PopulationSpec, ...]:
    return tuple(dict.fromkeys(population for population, _ in group.members))


def _get_merge_key(spec: ProjectionSpec) -> Hashable:
    ends = _get_populations(spec.pre), _get_populations(spec.post)
    return ends, spec.receptor_type, spec.synapse_model, spec.timing_rule, *spec.storage.parameters


def _merge_specs(specs: list[ProjectionSpec]) -> ProjectionSpec:
    """Concatenate the synapses. Brian2 does not need them sorted by target."""
    sources, pre = _merge_ends([(spec.pre, spec.connections.pre) for spec in specs])
    targets, post = _merge_ends([(spec.post, spec.connections.post) for spec in specs])
    parameters = {}
    for name in specs[0].connections.parameters:
        values = [np.full(spec.synapse_count, spec.connections.parameters[name]) for spec in specs]
        parameters[name] = to_scalar_if_uniform(np.concatenate(values))
    return replace(specs[0], pre=sources, post=targets, storage=Connections(pre, post, parameters))


def _merge_ends(ends: list[tuple[CellGroup, np.ndarray]]) -> tuple[CellGroup, np.ndarray]:
    """Return one group of whole populations, and the indices of all `ends` in it."""
    populations = sorted(_get_populations(ends[0][0]), key=lambda population: population.offset)
    whole = CellGroup([(population, np.arange(population.size)) for population in populations])
    cell_ids = np.concatenate([group.get_cell_ids()[indices] for group, indices in ends])
    return whole, whole.get_cell_ids().searchsorted(cell_ids).astype(np.int32)
