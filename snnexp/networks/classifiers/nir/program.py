"""Combines a stored graph with a model's settings, sample shape and classes."""

from typing import NamedTuple

import numpy as np

from snnexp.errors import InputError, build_unknown_name_error
from snnexp.networks.classifiers.nir.circuit import Circuit
from snnexp.networks.classifiers.nir.dynamics import Reset
from snnexp.networks.classifiers.nir.inputs import (
    FrameLayout,
    compute_input_factors,
    find_frame_layout,
)
from snnexp.networks.classifiers.nir.labels import assign_outputs
from snnexp.networks.classifiers.nir.layers import LayerGraph, build_layer_graph
from snnexp.networks.classifiers.nir.readout import list_readout_sources
from snnexp.networks.classifiers.nir.settings import NirSettings
from snnexp.networks.classifiers.nir_graph import DEFAULT_DT, parse_graph
from snnexp.networks.classifiers.scnn.layers import to_image_shape
from snnexp.networks.classifiers.scnn.spiking_network import InputCode


class Program(NamedTuple):
    """Everything that a simulation needs. None of it is saved."""

    circuit: Circuit
    layout: FrameLayout
    pixel_code: InputCode | None  # of a file that network=scnn wrote
    is_rate_coded: bool
    output_classes: np.ndarray  # the class index of each group of outputs
    recorded: list[str]  # labels of the populations that the read-out needs


def compile_program(model: NirSettings) -> Program:
    """Return the program for the graph in `model.state_`."""
    if model.path != (fitted_path := model.state_["path"].item()):
        raise InputError(
            f"This model contains the graph of {fitted_path}. To use network.path={model.path}, "
            "fit a new model."
        )
    source = parse_graph(model.state_["graph"].tobytes(), model.path)
    dt = model.dt or source.get_step(DEFAULT_DT)
    graph = build_layer_graph(source, dt, model.discretisation, model.node_order or [])
    resets, sources = _select_resets(model, graph), list_readout_sources(graph)
    if not resets.keys() & sources:
        raise InputError(f"The output of {model.path} depends on no spiking node.")
    shape, channels_last = model.sample_shape_, model.channels_last
    if code := InputCode.from_metadata(source.metadata, shape):
        if (model.input_mean, model.input_std) != (0, 1):
            raise InputError(f"{model.path} scales its input; omit input_mean and input_std.")
        shape, channels_last = code.shape(to_image_shape(shape)), True
    layout = find_frame_layout(shape, graph.input_shape, channels_last)
    is_rate_coded = model.input_code == "rate" if model.input_code else code is not None
    factors = np.ones(1) if is_rate_coded else _select_input_factors(model, code is not None)
    circuit = Circuit(graph, resets, factors, layout.frame_count or model.steps)
    classes = _assign_classes(model, graph.output.size, code is not None)
    recorded = [circuit.labels[name] for name in sources]
    return Program(circuit, layout, code, is_rate_coded, classes, recorded)


def _select_input_factors(model: NirSettings, has_pixel_code: bool) -> np.ndarray:
    low, high = (model.state_["value_range"] - model.input_mean) / model.input_std
    is_integer = bool(model.state_["is_integer"]) and (model.input_mean % 1, model.input_std) == (
        0,
        1,
    )
    if model.input_range or has_pixel_code:
        (low, high), is_integer = model.input_range or (0, 1), False
    return compute_input_factors(low, high, is_integer, model.input_bits)


def _select_resets(model: NirSettings, graph: LayerGraph) -> dict[str, Reset]:
    kinds = {name: layer.kind for name, layer in graph.layers.items() if layer.is_spiking}
    resets = dict.fromkeys(kinds, model.reset)
    for key, reset in sorted((model.node_resets or {}).items()):
        if not (names := [name for name in kinds if f"{name}.".startswith(f"{key}.")]):
            raise build_unknown_name_error("spiking node in network.node_resets", key, kinds)
        resets |= dict.fromkeys(names, reset)
    return {k: "zero" if kinds[k] == "Threshold" else reset for k, reset in resets.items()}


def _assign_classes(model: NirSettings, output_count: int, has_groups: bool) -> np.ndarray:
    class_count = len(model.classes or model.classes_)
    group_size = model.neurons_per_class or max(output_count // class_count * has_groups, 1)
    if output_count % group_size:
        raise InputError(
            f"The graph has {output_count} outputs, which network.neurons_per_class={group_size} "
            "does not divide."
        )
    return assign_outputs(model.classes_, output_count // group_size, model.classes)
