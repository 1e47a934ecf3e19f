"""Reading and writing the Neuromorphic Intermediate Representation.

As in other libraries, a spike is a 1 that lasts for one of the reader's steps, and the reader
integrates by Euler's method. Time constants are translated so that a step decays by as much.
"""

from collections.abc import Iterator
from io import BytesIO
from math import prod
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import nir
import numpy as np

from snnexp.errors import InputError
from snnexp.networks.classifiers.nir_graph import Graph, Node, parse_graph, validate_graph_file
from snnexp.networks.classifiers.scnn.cell import LifCell
from snnexp.networks.classifiers.scnn.chain import LayerBuilder, to_pair
from snnexp.networks.classifiers.scnn.layers import ConvLayer, Shape, compute_shapes
from snnexp.networks.classifiers.scnn.spiking_network import InputCode, SpikingNetwork
from snnexp.utils.io import open_atomic

_SUPPORTED = "Conv2d, Affine, Linear, AvgPool2d, SumPool2d, Flatten, LIF and CubaLIF"
_MIN_DECAY = 1e-9  # per step, for a cell without a synaptic filter
_ADVICE = "network=nir runs more general graphs."


def write_nir(
    path: Path, network: SpikingNetwork, image: Shape, timestep: float, step: float
) -> None:
    """Write `network` for a reader whose time step is `step` seconds."""
    if any(cell.tau_refrac for cell in network.cells):
        raise InputError(
            "NIR has no refractory period. Convert without one: "
            "model.set_params(tau_refrac=0).calibrate(X_train)."
        )
    first, *outputs = network.shapes(image)
    input_shape = np.roll(first, 1)  # channels first
    nodes = [nir.Input(input_shape)]
    for layer, cell, output in zip(network.layers, network.cells, outputs, strict=True):
        is_flat = _is_dense(layer, input_shape)
        nodes += _generate_weight_nodes(layer, input_shape, is_flat)
        input_shape = np.array(output[2:]) if is_flat else np.roll(output, 1)
        nodes.append(_build_neuron_node(cell, np.ones(input_shape), timestep, step))
    graph = nir.NIRGraph.from_list(*nodes, nir.Output(input_shape), type_check=False)
    graph.metadata = {"step": step, **network.code.to_metadata()}
    with open_atomic(path) as file, BytesIO() as data:
        nir.write(data, graph)
        file.write(data.getvalue())


def _is_dense(layer: ConvLayer, input_shape: np.ndarray) -> bool:
    sides = tuple((input_shape[1:] if len(input_shape) > 1 else np.ones(2)) // layer.pool)
    return layer.kernel.shape[:2] == sides and not any(layer.padding)


def _generate_weight_nodes(
    layer: ConvLayer, input_shape: np.ndarray, is_dense: bool
) -> Iterator[Any]:
    weight, pool = layer.kernel.transpose(3, 2, 0, 1), np.array(layer.pool)
    if prod(layer.pool) > 1:
        yield nir.AvgPool2d(pool, pool, np.zeros(2, int))
        input_shape = input_shape // [1, *pool]
    if not is_dense:
        sides = tuple(input_shape[1:].tolist()) or (1, 1)
        yield nir.Conv2d(sides, weight, layer.stride, layer.padding, 1, 1, layer.bias)
        return
    if len(input_shape) > 1:
        yield nir.Flatten({"input": input_shape}, start_dim=0)
    yield nir.Affine(weight.reshape(len(weight), -1), layer.bias)


def _build_neuron_node(cell: LifCell, ones: np.ndarray, timestep: float, step: float) -> Any:
    """Return a CubaLIF node with unit gain from input to current and from current to v."""
    leak, decay = -np.expm1(-timestep / np.array([cell.tau_m, cell.tau_syn]))
    return nir.CubaLIF(
        tau_syn=ones * step / decay,
        tau_mem=ones * step / leak,
        r=ones / leak,
        v_leak=ones * 0,
        v_threshold=ones / (leak * decay),
        w_in=ones / decay,
    )


def read_nir(
    path: Path, code: InputCode, image: Shape, timestep: float, step: float
) -> SpikingNetwork:
    """Return the network at `path`; `code` and `step` apply unless the file specifies them."""
    graph = parse_graph(validate_graph_file(path).read_bytes(), path)
    names = _sort_nodes(graph)
    if stored_code := InputCode.from_metadata(graph.metadata, image):
        code, step = stored_code, graph.get_step(step)
    with graph.name_errors(names[0]) as node:
        shape, expected = code.shape(image), node.get_integers("shape", 1)
    if prod(expected) != prod(shape) or (len(expected) == 3 and expected != (shape[2], *shape[:2])):
        raise InputError(
            f"{path} takes {expected} values, channels first, "
            f"but the samples give {shape}, channels last."
        )
    builder, cells = LayerBuilder(shape), []
    for name in names:
        with graph.name_errors(name) as node:
            cells += _add_node(node, builder, timestep, step)
    if builder.is_open or not cells or compute_shapes(builder.layers, shape)[-1][:2] != (1, 1):
        raise InputError(f"{path} must end in one flat layer of spiking neurons. {_ADVICE}")
    return SpikingNetwork(code, builder.layers, cells)


def _sort_nodes(graph: Graph) -> list[str]:
    successors = dict(graph.edges)
    names = sorted(graph.nodes.keys() - successors.values())[:1]
    while names and names[-1] in successors and len(names) <= len(graph.nodes):
        names.append(successors[names[-1]])
    if sorted(names) != sorted(graph.nodes) or len(graph.edges) != len(names) - 1:
        raise InputError(f"The NIR nodes must form a chain, with no branch or loop. {_ADVICE}")
    return names


def _add_node(node: Node, builder: LayerBuilder, timestep: float, step: float) -> list[LifCell]:
    bias = node.get_array("bias") if "bias" in node.fields else None
    if node.kind == "Conv2d":
        geometry = SimpleNamespace(padding=node.fields.get("padding"))
        if not isinstance(geometry.padding, str):
            geometry.padding = node.get_integers("padding", 0)
        geometry.stride, geometry.dilation = (
            node.get_integers(k, 1) for k in ("stride", "dilation")
        )
        geometry.groups = node.get_integers("groups", 1)[0]
        builder.add_convolution(node.get_array("weight"), bias, geometry)
    elif node.kind in ("Affine", "Linear"):
        builder.add_dense(node.get_array("weight"), bias)
    elif node.kind in ("AvgPool2d", "SumPool2d"):
        size, stride = (node.get_integers(key, 1) for key in ("kernel_size", "stride"))
        builder.add_pool(size, stride, node.get_integers("padding", 0))
        if node.kind == "SumPool2d":
            builder.add_scale(prod(to_pair(size)))
    elif node.kind in ("LIF", "CubaLIF"):
        cell, gain = _read_cell(node, timestep, step)
        builder.add_scale(gain)
        builder.add_neurons()
        return [cell]
    elif node.kind not in ("Input", "Output", "Flatten"):
        raise InputError(f"The nodes that can be imported are {_SUPPORTED}. {_ADVICE}")
    return []


def _read_cell(node: Node, timestep: float, step: float) -> tuple[LifCell, float]:
    """Return the cell of `node`, and its drive for an input of 1."""

    def get_uniform(name: str, default: Any = None) -> float:
        values = np.unique(node.get_array(name, default))
        if len(values) != 1:
            raise InputError(f"Its neurons differ in {name}. {_ADVICE}")
        return float(values[0])

    if get_uniform("v_leak") or get_uniform("v_reset", 0) or not get_uniform("v_threshold") > 0:
        raise InputError("Its v_leak and v_reset must be 0, and its v_threshold positive.")
    membrane_key = "tau_mem" if node.kind == "CubaLIF" else "tau"
    taus = np.array([get_uniform(membrane_key), get_uniform("tau_syn", step)])
    if not 0 < step <= taus.min() * (1 + 1e-6):
        raise InputError(f"Its time constants must be at least step={step:g} s.")
    tau_m, tau_syn = (-timestep / np.log((1 - step / taus).clip(min=_MIN_DECAY))).tolist()
    gain = get_uniform("r") * get_uniform("w_in", 1) / get_uniform("v_threshold")
    return LifCell(tau_m, tau_syn, 0.0), gain
