"""Reduces a graph to layers of cells that are connected by delayed matrices."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from snnexp.errors import InputError
from snnexp.networks.classifiers.nir.dynamics import (
    NEURON_NODES,
    SPIKING_NODES,
    Discretisation,
    Dynamics,
    read_dynamics,
)
from snnexp.networks.classifiers.nir.linear_nodes import LINEAR_NODES
from snnexp.networks.classifiers.nir.signals import (
    BIAS,
    ShapeError,
    Signal,
    Term,
    build_source_signal,
    compute_cell_order,
    merge_terms,
    multiply_matrices,
    strip_batch_axes,
    to_image_axes,
    validate_size,
    validate_term_count,
)
from snnexp.networks.classifiers.nir.topology import find_feedback, sort_acyclic, sort_nodes
from snnexp.networks.classifiers.nir_graph import Graph
from snnexp.networks.classifiers.scnn.chain import LayerBuilder
from snnexp.networks.classifiers.scnn.layers import ConvLayer, Shape


class Connection(NamedTuple):
    """A `Term` onto a layer, with the equivalent convolution of channels-last images if any."""

    source: str
    delay: int
    matrix: sparse.csr_array
    convolution: ConvLayer | None


class Layer(NamedTuple):
    """The cells of one neuron node, ordered channels last.

    The weights of `inputs` include the gain and the drift of `dynamics`.
    """

    kind: str
    shape: Shape
    dynamics: Dynamics
    inputs: list[Connection]

    @property
    def is_spiking(self) -> bool:
        return self.kind in SPIKING_NODES


class LayerGraph(NamedTuple):
    """Spiking layers take only spikes. The others are listed after their non-spiking sources."""

    input_name: str
    input_shape: Shape
    layers: dict[str, Layer]
    output: Signal
    weight_count: int

    def get_shape(self, source: str) -> Shape:
        """Return the channels-first shape of a term's source."""
        if source in self.layers:
            return self.layers[source].shape
        return (1,) if source == BIAS else self.input_shape


def build_layer_graph(
    graph: Graph, dt: float, method: Discretisation, node_order: Sequence[str]
) -> LayerGraph:
    """Return the layers of `graph` for a step of `dt` seconds."""
    for name in graph.nodes:
        with graph.name_errors(name) as node:
            if node.kind not in (supported := (*NEURON_NODES, *LINEAR_NODES)):
                raise InputError(f"The supported nodes are {', '.join(supported)}.")
    order = sort_nodes(graph)
    with graph.name_errors(order[0]) as node:
        shape = node.get_integers("shape", 1)
    # Exporters copy the shape of their sample data, whose leading axes may be time and batch.
    errors = []
    for suffix in dict.fromkeys(strip_batch_axes(shape[k:]) for k in range(len(shape))):
        try:
            return _GraphReducer(graph, order, dt, method).reduce_graph(suffix, node_order)
        except ShapeError as error:
            errors.append(error)
    raise errors[0]


class _GraphReducer:
    def __init__(self, graph: Graph, order: list[str], dt: float, method: Discretisation) -> None:
        self._graph, self._order, self._dt, self._method = graph, order, dt, method
        self._sources = {k: sorted(pre for pre, post in graph.edges if post == k) for k in order}
        self._neurons = [name for name in order if graph.nodes[name].kind in NEURON_NODES]
        self._integrators = [k for k in self._neurons if graph.nodes[k].kind not in SPIKING_NODES]
        self._signals: dict[str, Signal] = {}
        self._dynamics: dict[str, Dynamics] = {}
        self._layers: dict[str, Layer] = {}

    def reduce_graph(self, input_shape: Shape, node_order: Sequence[str]) -> LayerGraph:
        graph, neurons, inputs = self._graph, self._neurons, {}
        self._evaluate_nodes(input_shape)
        for name in neurons:
            with graph.name_errors(name):
                inputs[name] = self._sum_inputs(name).terms
        validate_term_count(sum(map(len, inputs.values())))
        links = [(t.source, k, t.delay) for k in neurons for t in inputs[k] if t.source in neurons]
        instant = [(pre, post) for pre, post, delay in links if not delay]
        feedback = find_feedback(graph, neurons, instant, node_order)
        integrators = sort_acyclic(
            self._integrators, [k[:2] for k in links], "has no spiking node."
        )
        for name in dict.fromkeys([*integrators, *neurons]):
            with graph.name_errors(name):
                terms = merge_terms(
                    term._replace(delay=max(term.delay, int((term.source, name) in feedback)))
                    for term in inputs[name]
                )
                self._layers[name] = self._build_layer(name, terms)
        weight_count = sum(np.size(graph.nodes[k].fields.get("weight", ())) for k in self._order)
        output = self._signals[self._order[-1]]
        return LayerGraph(self._order[0], input_shape, self._layers, output, weight_count)

    def _evaluate_nodes(self, input_shape: Shape) -> None:
        """Set the output signal of each node."""
        first, *others = self._order
        with self._graph.name_errors(first):
            validate_size(prod(input_shape))
        linear = [name for name in others if name not in self._neurons]
        linear = sort_acyclic(linear, self._graph.edges, "has no neuron node.")
        self._signals[first] = build_source_signal(first, input_shape)
        for name in others:
            self._evaluate_node(name)
        # In that pass, a linear node on a cycle may have lacked one of its inputs.
        stale: set[str] = set()
        for name in linear:
            if stale.union(others[others.index(name) :]).intersection(self._sources[name]):
                self._evaluate_node(name)
                stale.add(name)

    def _sum_inputs(self, name: str) -> Signal:
        inputs = {k: self._signals[k] for k in self._sources[name] if k in self._signals}
        shapes = {source: signal.shape for source, signal in inputs.items()}
        if len({prod(shape) for shape in shapes.values()}) > 1:
            raise ShapeError(f"Its inputs differ in shape: {shapes}.")
        terms = merge_terms(term for signal in inputs.values() for term in signal.terms)
        validate_term_count(len(terms))
        return Signal(max(shapes.values(), key=len), terms)

    def _evaluate_node(self, name: str) -> None:
        with self._graph.name_errors(name) as node:
            signal = self._sum_inputs(name)
            if node.kind in LINEAR_NODES:
                self._signals[name] = LINEAR_NODES[node.kind](node, signal, self._dt)
                return
            self._dynamics[name] = read_dynamics(node, signal.shape, self._dt, self._method)
            output = build_source_signal(name, signal.shape)
            is_spiking = node.kind in SPIKING_NODES
            self._signals[name] = (
                output if is_spiking else output.add_bias(self._dynamics[name].origin)
            )

    def _build_layer(self, name: str, terms: list[Term]) -> Layer:
        kind, shape = self._graph.nodes[name].kind, self._signals[name].shape
        dynamics = self._dynamics[name]
        signal = Signal(shape, terms).scale(dynamics.gain)
        if kind in SPIKING_NODES and any(term.source in self._integrators for term in terms):
            signal, current_decay = self._absorb_integrators(signal, dynamics)
            dynamics = dynamics._replace(current_decay=current_decay)
        drift = _cancel_filter(Signal(shape, []).add_bias(dynamics.drift), dynamics.current_decay)
        order = compute_cell_order(shape)
        inputs = [
            Connection(term.source, term.delay, term.matrix[order], self._fold_steps(term, shape))
            for term in merge_terms(signal.terms + drift)
        ]
        if not all(np.isfinite(connection.matrix.data).all() for connection in inputs):
            raise InputError("The product of its input weights overflows.")
        return Layer(kind, shape, Dynamics(*(values[order] for values in dynamics)), inputs)

    def _absorb_integrators(self, signal: Signal, dynamics: Dynamics) -> tuple[Signal, np.ndarray]:
        """Turn the LI and I nodes that feed spiking cells into the synaptic filter of those."""
        terms, decay = [], np.zeros(signal.size)
        filtered = [term for term in signal.terms if term.source in self._integrators]
        entries: list[Any] = [
            (*term.matrix.nonzero(), self._layers[term.source]) for term in filtered
        ]
        for rows, columns, layer in entries:
            decay[rows] = layer.dynamics.voltage_decay[columns]
        for term, (rows, columns, layer) in zip(filtered, entries, strict=True):
            if (
                dynamics.current_decay.any()
                or layer.dynamics.current_decay.any()
                or (decay[rows] != layer.dynamics.voltage_decay[columns]).any()
                or any(inner.source in self._integrators for inner in layer.inputs)
            ):
                raise InputError(
                    f"It takes the potential of {term.source}, which does not spike. That is "
                    "supported only as one synaptic filter per cell: from LI or I nodes with one "
                    "time constant to an IF, LIF or Threshold node."
                )
            terms += [
                Term(source, delay + term.delay, multiply_matrices(term.matrix, matrix))
                for source, delay, matrix, _ in layer.inputs
            ]
        direct = [term for term in signal.terms if term.source not in self._integrators]
        return Signal(
            signal.shape, terms + _cancel_filter(signal._replace(terms=direct), decay)
        ), decay

    def _fold_steps(self, term: Term, shape: Shape) -> ConvLayer | None:
        """Return the one convolution that equals `term`, if there is one."""
        if term.steps is None:
            return None
        channels, *sides = to_image_axes(self._signals[term.source].shape)
        builder = LayerBuilder((*sides, channels))
        try:
            for step in term.steps:
                step(builder)
        except InputError:
            return None
        channels, *sides = to_image_axes(shape)
        return (
            builder.layers[0] if builder.is_open and builder.shape == (*sides, channels) else None
        )


def _cancel_filter(signal: Signal, decay: np.ndarray) -> list[Term]:
    """Return the terms that equal `signal` after a synaptic filter with `decay`."""
    return signal.terms + signal.scale(-decay).shift(np.ones(1)).terms
