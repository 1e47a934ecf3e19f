"""Computes the graph's output from recorded spikes.

LI, CubaLI and I nodes do not spike, so their potentials are a linear filter of their input spikes.
That filter and the linear nodes before the output are evaluated here, on every backend alike.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from snnexp.networks.classifiers.nir.circuit import Circuit
from snnexp.networks.classifiers.nir.layers import LayerGraph
from snnexp.networks.classifiers.nir.signals import BIAS
from snnexp.networks.operations import Operations, add_operations, count_elementwise
from snnexp.networks.timeline import Activity


def list_readout_sources(graph: LayerGraph) -> list[str]:
    """Return the spiking layers, and the input, whose spikes the output is computed from."""
    sources = {term.source for term in _list_readout_terms(graph)}
    spiking = (name for name, layer in graph.layers.items() if layer.is_spiking)
    return [name for name in (graph.input_name, *spiking) if name in sources]


def compute_output(circuit: Circuit, responses: Sequence[Activity], timestep: float) -> np.ndarray:
    """Return the value of the Output node as (samples, steps, outputs)."""
    graph, step_count = circuit.graph, circuit.step_count

    @cache
    def compute_values(name: str) -> Any:
        if name == BIAS:
            return np.ones((len(responses) * step_count, 1))
        if name in circuit.labels:
            trains = [response[circuit.labels[name]] for response in responses]
            return circuit.build_raster(name, trains, timestep)
        layer = graph.layers[name]
        values = sum_terms(layer.inputs, prod(layer.shape))
        for decay in layer.dynamics.current_decay, layer.dynamics.voltage_decay:
            for step in range(1, step_count if decay.any() else 0):
                values[:, step] += decay * values[:, step - 1]
        return values.reshape(-1, values.shape[2])

    def sum_terms(terms: Iterable[Any], size: int) -> np.ndarray:
        total = np.zeros((len(responses), step_count, size))
        for source, delay, matrix, _ in terms:
            product = compute_values(source) @ matrix.T
            values = (product.toarray() if sparse.issparse(product) else product).reshape(
                total.shape
            )
            total[:, delay:] += values[:, : max(step_count - delay, 0)]
        return total

    return sum_terms(graph.output.terms, graph.output.size)


def count_readout_operations(
    circuit: Circuit, responses: Sequence[Activity], timestep: float
) -> Operations:
    """Return the mean operations of `compute_output` per response."""
    terms, step_count = _list_readout_terms(circuit.graph), circuit.step_count
    parts = [Operations()]
    for source, _, matrix, _ in (term for term in terms if term.source != BIAS):
        macs, accumulates = step_count * matrix.nnz, 0.0
        if source in circuit.labels:
            trains = [response[circuit.labels[source]] for response in responses]
            columns = circuit.build_raster(source, trains, timestep).indices
            degrees = np.bincount(matrix.indices, minlength=matrix.shape[1])
            macs, accumulates = 0, float(degrees[columns].sum()) / len(responses)
        parts.append(Operations(step_count * matrix.nnz, macs, accumulates, matrix.nnz, matrix.nnz))
    for name in {term.source for term in terms} - circuit.labels.keys():
        decay_count = int(np.count_nonzero(circuit.graph.layers[name].dynamics[:2]))
        parts.append(count_elementwise(step_count * decay_count, decay_count))
    return add_operations(parts)


def _list_readout_terms(graph: LayerGraph) -> list[Any]:
    """Return the inputs of the output, and of each non-spiking layer that it depends on."""
    terms: list[Any] = list(graph.output.terms)
    for name, layer in reversed(graph.layers.items()):
        if not layer.is_spiking and any(term.source == name for term in terms):
            terms += layer.inputs
    return terms
