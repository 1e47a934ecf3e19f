"""Projections on the board: the handle in this process, and their construction in sPyNNaker."""

from math import exp
from typing import Any

import numpy as np

from snnexp.backends.spec import ProjectionSpec
from snnexp.backends.spinnaker.network import BoardNetwork, BoardProjection, StdpRule
from snnexp.backends.spinnaker.populations import reject_change
from snnexp.errors import SnnexpError
from snnexp.utils.time_grid import to_ms


class BoardProjectionHandle:
    """The `ProjectionHandle`, which holds the weights after the latest run."""

    write = reject_change

    def __init__(self, spec: ProjectionSpec) -> None:
        self.weights = np.full(spec.synapse_count, spec.connections.parameters["weight"])

    def read(self, synapses: np.ndarray) -> np.ndarray:
        return self.weights[synapses]


def build_projection(sim: Any, spec: BoardProjection, populations: list[Any], dt: float) -> Any:
    """Create the projection `spec` between `populations` of the sPyNNaker module `sim`."""
    pre, post, _ = spec.connections
    rows = np.column_stack([pre, post, np.abs(spec.weights), to_ms(spec.delay_steps + 1, dt)])
    # For a list in any other order, sPyNNaker miscalculates the length of its synaptic rows.
    connector = sim.FromListConnector(rows[np.lexsort((post, pre))])
    synapse = _build_stdp_mechanism(sim, spec.rule, dt) if spec.rule else sim.StaticSynapse()
    source, target = populations[spec.source], populations[spec.target]
    return sim.Projection(source, target, connector, synapse, receptor_type=spec.receptor_type)


def pad_ring_buffers(sim: Any, network: BoardNetwork, populations: list[Any]) -> None:
    """Make each population's ring buffer longer than its longest plastic delay.

    sPyNNaker rounds the longest incoming delay up to a power of two slots and masks delays to that
    size. A plastic synapse whose delay is masked to 0 transmits nothing. One static synapse with
    weight 0 and a longer delay, from a source that never fires, doubles the number of slots.
    """
    source = None
    for index, target in enumerate(populations):
        delays = [(int(p.delay_steps.max()) + 1, p.is_plastic) for p in network.get_inputs(index)]
        max_delay, is_plastic = max(delays, default=(0, False))
        if is_plastic and max_delay.bit_count() == 1:
            if source is None:
                label, cell_type = "ring buffer padding", sim.SpikeSourceArray()
                source = sim.Population(1, cell_type, label=label, additional_parameters={})
            connector = sim.FromListConnector([(0, 0, 0.0, to_ms(max_delay + 1, network.dt))])
            synapse = sim.StaticSynapse()
            sim.Projection(source, target, connector, synapse, receptor_type="excitatory")


def _build_stdp_mechanism(sim: Any, rule: StdpRule, dt: float) -> Any:
    w_min, w_max = abs(rule.w_min), abs(rule.w_max)
    # The chip's additive amplitudes are absolute weights.
    scale = w_max if rule.weight_dependence == "AdditiveWeightDependence" else 1
    module = sim if rule.timing_rule == "SpikePairRule" else sim.extra_models
    timing = getattr(module, rule.timing_rule)(
        tau_plus=rule.tau_plus,
        tau_minus=rule.tau_minus,
        # With the longer delay, each postsynaptic spike reaches the synapse one step late.
        A_plus=rule.A_plus * scale * exp(dt / rule.tau_plus),
        A_minus=rule.A_minus * scale * exp(-dt / rule.tau_minus),
    )
    return sim.STDPMechanism(timing, getattr(sim, rule.weight_dependence)(w_min=w_min, w_max=w_max))


def read_weights(projection: Any, spec: BoardProjection) -> np.ndarray:
    """Return the weights of a sPyNNaker `projection`, in the order and with the signs of `spec`."""
    rows, count = list(projection.get(["weight", "delay"], "list")), spec.synapse_count
    if len(rows) != count:
        raise SnnexpError(f"sPyNNaker kept {len(rows)} of the {count} synapses of {spec.label}.")
    pre, post, magnitudes, delays = np.array(rows).T
    order = np.lexsort((spec.delay_steps, spec.connections.post, spec.connections.pre))
    weights = magnitudes[np.lexsort((delays, post, pre))][np.argsort(order)]
    return np.copysign(weights, spec.rule.w_max if spec.rule else spec.weights)
