"""The entry `cost` of metrics.json."""

from typing import Any

import numpy as np

from snnexp.analysis.cost.host import (
    READOUT,
    count_feature_stages,
    count_readout_stages,
    has_custom_host_code,
)
from snnexp.analysis.cost.network import NetworkCost
from snnexp.networks import SpikingClassifier
from snnexp.networks.operations import Operations, Stages, add_operations, count_accumulates
from snnexp.networks.timeline import Activity

BYTES_PER_VALUE = 4  # float32, as in a PyTorch model

CostRecord = dict[str, Any]


def build_classifier_cost(
    model: SpikingClassifier, network: NetworkCost, X: np.ndarray, responses: list[Activity]
) -> CostRecord:
    """Return the cost per sample of the flat samples `X`, whose simulation `network` counted."""
    totals, sample_count = network.totals, len(X)
    input_spikes = (totals["spikes"] - totals["neuron_spikes"]) / sample_count
    stages = count_feature_stages(model, X) | (own_stages := model.count_host_operations(X))
    stages["spike generation"] = count_accumulates(input_spikes)
    if READOUT not in stages:
        stages |= count_readout_stages(model, responses)
    operations, host = network.compute_operations(sample_count), add_operations(stages.values())
    presentations = totals["milliseconds"] / (model.duration + model.rest) / sample_count
    return {
        "per": "sample",
        "n_samples": sample_count,
        "presentations": round(presentations, 9),
        **_build_totals(add_operations([operations, host])),
        **_build_network_record(network, sample_count),
        "host": _build_stage_record(host)
        | {
            "is_complete": bool(own_stages) or not has_custom_host_code(model),
            "stages": _build_stage_records(stages),
        },
    }


def build_system_cost(network: NetworkCost) -> CostRecord | None:
    """Return the cost per simulated second, or None if nothing was simulated."""
    if not (seconds := network.totals["milliseconds"] / 1000):
        return None
    counted = sum(layer.counted_synapse_steps for layer in network.layers.values())
    synapse_steps = network.totals["synapse_steps"]
    return {
        "per": "second",
        "simulated_seconds": round(seconds, 9),
        "counted_fraction": round(counted / synapse_steps, 9) if synapse_steps else 1.0,
        **_build_totals(network.compute_operations(seconds)),
        **_build_network_record(network, seconds),
    }


def build_control_cost(stages: Stages, activation_sparsity: float | None) -> CostRecord:
    """Return the cost per sample of a non-spiking model."""
    total = add_operations(stages.values())
    return _build_totals(total) | {
        "connection_sparsity": _compute_connection_sparsity(total),
        "activation_sparsity": activation_sparsity,
        "stages": _build_stage_records(stages),
    }


def compare_with_control(cost: CostRecord, control: CostRecord | None) -> CostRecord:
    """Return `cost` with the cost of the non-spiking control, and the ratio of the two."""
    operations = cost["effective_operations"]
    ratio = control["effective_operations"] / operations if control and operations else None
    return cost | {"control": control, "control_ratio": ratio}


def _build_network_record(network: NetworkCost, divisor: float) -> CostRecord:
    totals = network.totals
    neuron_steps = totals["counted_neuron_steps"]
    layers = {
        name: {
            "synapses": layer.synapses,
            "synaptic_events": layer.synaptic_events / divisor,
            "is_counted": bool(layer.counted_synapse_steps),
            **_build_stage_record(layer.operations, divisor),
        }
        for name, layer in network.layers.items()
    }
    return {
        "connection_sparsity": _compute_connection_sparsity(network.size),
        "activation_sparsity": 1 - totals["neuron_spikes"] / neuron_steps if neuron_steps else None,
        "neurons": network.neuron_count,
        "synapses": network.synapse_count,
        "spikes": totals["spikes"] / divisor,
        "synaptic_events": sum(layer["synaptic_events"] for layer in layers.values()),
        "neuron_updates": totals["neuron_steps"] / divisor,
        "network": _build_stage_record(network.compute_operations(divisor)) | {"layers": layers},
    }


def _build_totals(operations: Operations) -> CostRecord:
    return {
        "effective_operations": float(operations.effective_macs + operations.effective_acs),
        "dense_operations": float(operations.dense),
        "footprint_bytes": _compute_footprint(operations),
    }


def _build_stage_record(operations: Operations, divisor: float = 1) -> CostRecord:
    counts = {name: getattr(operations, name) / divisor for name in Operations._fields[:3]}
    return counts | {"footprint_bytes": _compute_footprint(operations)}


def _build_stage_records(stages: Stages) -> CostRecord:
    return {name: _build_stage_record(operations) for name, operations in stages.items()}


def _compute_footprint(operations: Operations) -> int:
    return BYTES_PER_VALUE * int(operations.weights + operations.other_parameters)


def _compute_connection_sparsity(operations: Operations) -> float | None:
    return 1 - operations.nonzero_weights / operations.weights if operations.weights else None
