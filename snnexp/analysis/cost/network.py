"""The operations and the size of spiking networks, from the spike count of each cell."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from snnexp.networks.operations import Operations, add_operations
from snnexp.networks.recordings import get_stable_label

if TYPE_CHECKING:  # these import PyNN, which is slow
    from snnexp.backends.pynn.counting import SpikeCounts
    from snnexp.backends.spec import CellGroup, PopulationSpec, ProjectionSpec


class LayerCost(NamedTuple):
    """All projections between two groups of cells, as one weight matrix or kernel."""

    operations: Operations
    synapses: int
    synaptic_events: float
    counted_synapse_steps: float
    """The sum over synapses of the steps in which the source's spikes were counted."""


class NetworkCost:
    """Totals over all networks that run inside `measure`. Sizes are those of the largest one.

    Attributes
    ----------
    totals : Counter
        "steps", "milliseconds", "spikes", "neuron_spikes", "neuron_steps", "counted_neuron_steps"
        and "synapse_steps".
    layers : dict
        The `LayerCost` of each pair of connected groups, by name.
    size : Operations
        Only the parameter counts are set. `other_parameters` includes the neurons' state.
    """

    def __init__(self) -> None:
        self.totals: defaultdict[str, float] = defaultdict(float)
        self.layers: dict[str, LayerCost] = {}
        self.size, self.neuron_count, self.synapse_count = Operations(), 0, 0

    @contextmanager
    def measure(self, records_neurons: bool = False) -> Iterator[None]:
        """Count the simulations of this process. `records_neurons` records every neuron."""
        from snnexp.backends.pynn.counting import count_spikes

        with count_spikes(self.add_counts, records_neurons):
            yield

    def add_counts(self, counts: SpikeCounts) -> None:
        """Add the activity of one network."""
        neurons = [population for population in counts.populations if population.receptor_types]
        neuron_count = sum(population.size for population in neurons)
        synapse_count = sum(projection.synapse_count for projection in counts.projections)
        for name, value in {
            "steps": counts.step_count,
            "milliseconds": counts.step_count * counts.dt,
            "spikes": sum(spikes.sum() for spikes in counts.spikes.values()),
            "neuron_spikes": sum(counts.spikes[population].sum() for population in neurons),
            "neuron_steps": counts.step_count * neuron_count,
            "counted_neuron_steps": sum(counts.counted_steps[p].sum() for p in neurons),
            "synapse_steps": counts.step_count * synapse_count,
        }.items():
            self.totals[name] += float(value)
        layers = {name: _count_layer(group, counts) for name, group in _group_projections(counts)}
        for name, layer in layers.items():
            self.layers[name] = (
                _add_layers(self.layers[name], layer) if name in self.layers else layer
            )
        if (synapse_count, neuron_count) >= (self.synapse_count, self.neuron_count):
            self.neuron_count, self.synapse_count = neuron_count, synapse_count
            state = Operations(other_parameters=sum(map(_count_cell_values, neurons)))
            sizes = (Operations(0, 0, 0, *layer.operations[3:]) for layer in layers.values())
            self.size = add_operations([state, *sizes])

    def compute_operations(self, divisor: float) -> Operations:
        """Return `size` with the total operations divided by `divisor`."""
        total = add_operations(layer.operations for layer in self.layers.values())
        dense, macs, acs = (count / divisor for count in total[:3])
        return self.size._replace(dense=dense, effective_macs=macs, effective_acs=acs)


def _group_projections(counts: SpikeCounts) -> Iterator[tuple[str, list[ProjectionSpec]]]:
    """Yield the projections that share both ends, such as the two signs of one weight matrix."""
    groups: defaultdict[Hashable, list[ProjectionSpec]] = defaultdict(list)
    for projection in counts.projections:
        form = projection.compact and projection.compact.connector.weights.shape
        groups[_get_cells_key(projection.pre), _get_cells_key(projection.post), form].append(
            projection
        )
    occurrences = Counter[str]()
    for group in groups.values():
        name = f"{_format_cells(group[0].pre)} to {_format_cells(group[0].post)}"
        occurrences[name] += 1
        yield name if occurrences[name] == 1 else f"{name} ({occurrences[name]})", group


def _get_cells_key(cells: CellGroup) -> Hashable:
    return tuple((population.index, indices.tobytes()) for population, indices in cells.members)


def _format_cells(cells: CellGroup) -> str:
    return "+".join(get_stable_label(population) for population, _ in cells.members)


def _count_layer(projections: list[ProjectionSpec], counts: SpikeCounts) -> LayerCost:
    from snnexp.backends.connectivity.degrees import compute_out_degrees, count_compact_weights

    pre, post = projections[0].pre, projections[0].post
    spikes, counted_steps = (
        np.concatenate([values[population][indices] for population, indices in pre.members])
        for values in (counts.spikes, counts.counted_steps)
    )
    events = macs = acs = counted = 0.0
    nonzero_count = delay_count = 0
    for projection in projections:
        storage = projection.storage
        degrees = nonzero_degrees = compute_out_degrees(storage, pre.size)
        # A plastic weight of 0 is still read and updated.
        if not (
            projection.is_plastic or projection.compact or np.all(storage.parameters["weight"])
        ):
            nonzero_degrees = compute_out_degrees(storage, pre.size, nonzero=True)
        nonzero_count += int(nonzero_degrees.sum())
        delay_count += projection.synapse_count * np.ndim(storage.parameters.get("delay", 0))
        if projection.is_electrical:  # passes a current in every step
            macs += counts.step_count * float(nonzero_degrees.sum())
            counted += counts.step_count * projection.synapse_count
        else:
            events += float(spikes @ degrees)
            acs += float(spikes @ nonzero_degrees)
            counted += float(counted_steps @ degrees.astype(float))
    weight_count = dense_count = pre.size * post.size
    if compact := [p.compact for p in projections if p.compact]:
        tensors = [count_compact_weights(storage, (pre.size, post.size)) for storage in compact]
        dense_count = max(tensors[0].dense_synapses, nonzero_count)
        weight_count, nonzero_count = tensors[0].total, sum(t.nonzero for t in tensors)
    # Several synapses may connect one pair of cells.
    weight_count, dense_count = max(weight_count, nonzero_count), max(dense_count, nonzero_count)
    dense = float(counts.step_count) * dense_count
    operations = Operations(dense, macs, acs, weight_count, nonzero_count, delay_count)
    return LayerCost(operations, sum(p.synapse_count for p in projections), events, counted)


def _add_layers(first: LayerCost, second: LayerCost) -> LayerCost:
    """Add the activity of one layer in two networks, and keep the larger size."""
    larger = max(second, first, key=lambda layer: layer.synapses)
    total = add_operations([first.operations, second.operations])
    return LayerCost(
        Operations(*total[:3], *larger.operations[3:]),
        larger.synapses,
        first.synaptic_events + second.synaptic_events,
        first.counted_synapse_steps + second.counted_synapse_steps,
    )


def _count_cell_values(population: PopulationSpec) -> int:
    """Return the number of state variables and parameters. A uniform parameter is stored once."""
    variables = getattr(population.cell_type, "default_initial_values", population.initial_state)
    parameters = population.parameters.values()
    parameter_count = sum(v[0].size if (v == v[0]).all() else v.size for v in parameters)
    return population.size * len(variables) + int(parameter_count)
