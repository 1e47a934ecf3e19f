"""A copy of a `NetworkSpec` without views or assemblies, which sPyNNaker does not support."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import ceil
from typing import NamedTuple

import numpy as np

from snnexp.backends.connectivity.connections import Connections, select_values
from snnexp.backends.spec import CellGroup, NetworkSpec, ProjectionSpec, SpikeSchedule
from snnexp.errors import UnsupportedError
from snnexp.utils.time_grid import to_steps

RECEPTORS = ("excitatory", "inhibitory")


class StdpRule(NamedTuple):
    """The STDP parameters that all synapses onto one population must share."""

    timing_rule: str
    weight_dependence: str
    tau_plus: float
    tau_minus: float
    A_plus: float
    A_minus: float
    w_min: float
    w_max: float


@dataclass(eq=False, kw_only=True)
class BoardProjection(ProjectionSpec):
    """The part of a projection that connects two whole populations."""

    parent_index: int  # in the user's `NetworkSpec.projections`
    parent_synapses: np.ndarray  # indices into that projection's connections
    source: int  # a population index
    target: int
    delay_steps: np.ndarray
    rule: StdpRule | None

    @property
    def weights(self) -> np.ndarray:
        return np.broadcast_to(self.connections.parameters["weight"], self.synapse_count)


@dataclass(eq=False)
class BoardNetwork(NetworkSpec):
    """The network and the input of one run of `step_count` steps. It is pickled for sPyNNaker."""

    projections: list[BoardProjection] = field(default_factory=list)  # type: ignore[assignment]
    step_count: int = 0

    def get_inputs(self, target: int) -> list[BoardProjection]:
        """Return the projections onto the population with the index `target`."""
        return [projection for projection in self.projections if projection.target == target]


def select_spikes(spikes: SpikeSchedule, start: int, stop: int) -> SpikeSchedule:
    """Return the spikes of the steps (start, stop]."""
    mask = (spikes.steps > start) & (spikes.steps <= stop)
    return SpikeSchedule(spikes.ids[mask], spikes.steps[mask])


def flatten_network(network: NetworkSpec) -> BoardNetwork:
    """Return a copy of `network`, or raise `UnsupportedError` if no board can run it."""
    if ceil(network.dt * 1000) != round(network.dt * 1000):  # sPyNNaker would silently round up
        raise UnsupportedError(f"sPyNNaker rounds a time step of {network.dt} ms. Use 1 or 0.1.")
    copies = [replace(population, cell_type=None) for population in network.populations]
    groups = [CellGroup([(copy, np.arange(copy.size))], copy) for copy in copies]
    projections = list(_split_projections(network, groups))
    result = BoardNetwork(network.dt, network.seed, populations=copies, projections=projections)
    for copy in copies:
        copy.initial_state = {name: values.copy() for name, values in copy.initial_state.items()}
        if names := [name for name, v in copy.initial_state.items() if name != "v" and v.any()]:
            raise UnsupportedError(f"On spinnaker, the initial value of {names[0]} must be 0.")
        if len({projection.rule for projection in result.get_inputs(copy.index)} - {None}) > 1:
            raise UnsupportedError(
                f"spinnaker runs one STDP rule per population, but several target {copy.label}."
            )
    return result


def _split_projections(network: NetworkSpec, groups: list[CellGroup]) -> Iterator[BoardProjection]:
    for index, spec in enumerate(network.projections):
        for members, source, target, pre, post in spec.iterate_blocks():
            order = np.argsort(post, kind="stable")
            synapses = np.arange(spec.synapse_count)[members][order]
            values = {k: select_values(v, synapses) for k, v in spec.connections.parameters.items()}
            yield BoardProjection(
                *(spec.label, groups[source.index], groups[target.index], spec.receptor_type),
                *(spec.synapse_model, Connections(pre[order], post[order], values)),
                *(spec.timing_rule, spec.weight_dependence),
                parent_index=index,
                parent_synapses=synapses,
                source=source.index,
                target=target.index,
                delay_steps=to_steps(np.full(len(pre), values["delay"]), network.dt),
                rule=_get_stdp_parameters(spec) if spec.is_plastic else None,
            )


def _get_stdp_parameters(spec: ProjectionSpec) -> StdpRule:
    values = {name: spec.connections.parameters[name] for name in StdpRule._fields[2:]}
    if names := [name for name, value in values.items() if np.ptp(value)]:
        raise UnsupportedError(f"On spinnaker, all synapses of {spec.label} must share {names[0]}.")
    scalars = (float(np.max(value)) for value in values.values())
    return StdpRule(str(spec.timing_rule), str(spec.weight_dependence), *scalars)
