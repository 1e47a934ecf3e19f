"""NIR files that are malformed, too large, or outside what network=nir supports."""

from io import BytesIO

import h5py
import nir
import numpy as np
import pytest

from snnexp.errors import InputError
from snnexp.networks.classifiers import nir_graph
from snnexp.networks.classifiers.nir.layers import build_layer_graph
from snnexp.networks.classifiers.nir_graph import parse_graph, validate_graph_file
from tests.support.nir_graphs import DT, add_branch, build_graph, build_neuron

WEIGHT = "node/nodes/w/weight"


def build_chain(**nodes):
    return build_graph([3], {"w": nir.Linear(np.eye(3)), "cells": build_neuron("LIF", 3), **nodes})


def import_graph(graph, edit=None, node_order=()):
    nir.write(content := BytesIO(), graph)
    if edit:
        with h5py.File(content, "a") as file:
            edit(file)
    parsed = parse_graph(content.getvalue(), "graph.nir")
    return build_layer_graph(parsed, DT, "euler", node_order)


def assert_rejected(message, *arguments):
    with pytest.raises(InputError, match=message) as error:
        import_graph(*arguments)
    assert "\n" not in str(error.value)


def replace_entry(name, value=None, **options):
    def edit(file):
        del file[name]
        if options:
            file.create_dataset(name, **options)
        elif value is not None:
            file[name] = value(file) if callable(value) else value

    return edit


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (replace_entry("node"), "no group 'node' of type NIRGraph"),
        (replace_entry("node/edges"), "lacks nodes or edges"),
        (replace_entry("node/edges", [[b"input", b"x"]]), "node x, which does not exist"),
        (replace_entry("node/nodes/w/type"), "node w has no type"),
        (replace_entry("node/nodes/w/type", "MaxPool2d"), "node w, MaxPool2d. The supported"),
        (replace_entry("node/nodes/input/shape", [10**6, 10**6]), "values; the limit is"),
        (replace_entry("node/nodes/input/shape", [-3]), "shape must have up to 8 integers"),
        (replace_entry(WEIGHT), "node w, Linear. Its parameter weight is missing"),
        (replace_entry(WEIGHT, "text"), "weight is missing or not numeric"),
        (replace_entry(WEIGHT, np.full((3, 3), np.nan)), "weight is empty or not finite"),
        (replace_entry(WEIGHT, np.ones((2, 3, 3))), "must be one matrix"),
        (replace_entry(WEIGHT, np.ones((3, 4))), r"takes 4 values, but gets shape \(3,\)"),
        (replace_entry(WEIGHT, np.ones((4, 3))), r"node cells, LIF.* has shape \(3,\)"),
        (replace_entry(WEIGHT, shape=(10**6, 10**6), dtype="f4", chunks=True), "limit of 1,000 MB"),
        (replace_entry(WEIGHT, shape=(10**6,), dtype=h5py.string_dtype()), "50,000 HDF5 entries"),
        (replace_entry(WEIGHT, lambda file: file["node"]), "form a cycle"),
        (replace_entry(WEIGHT, h5py.SoftLink("/version")), "is a link"),
    ],
)
def test_malformed_file_raises(edit, message):
    assert_rejected(message, build_chain(), edit)


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_other_files_are_not_read(tmp_path, kind):
    with h5py.File(other := str(tmp_path / "other.h5"), "w") as file:
        file["weight"] = np.eye(3)

    def edit(file):
        del file[WEIGHT]
        if kind == "link":
            file[WEIGHT] = h5py.ExternalLink(other, "weight")
        elif kind == "storage":
            file.create_dataset(WEIGHT, (3, 3), "u1", external=[(other, 0, 9)])
        else:
            layout = h5py.VirtualLayout((3, 3), float)
            layout[:] = h5py.VirtualSource(other, "weight", (3, 3))
            file.create_virtual_dataset(WEIGHT, layout)

    assert_rejected("is a link|refers to other files", build_chain(), edit)


def test_missing_large_and_truncated_files_raise(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="There is no NIR file"):
        validate_graph_file(tmp_path)
    nir.write(path := tmp_path / "graph.nir", build_chain())
    for content in b"", b"text", path.read_bytes()[:3000]:
        with pytest.raises(InputError, match="cannot be read as a NIR graph"):
            parse_graph(content, path)
    monkeypatch.setattr(nir_graph, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="MB; the limit is"):
        validate_graph_file(path)


def build_scale():
    return nir.Scale(np.ones(3))


def build_two_entry_cycle():
    graph = build_chain(last=build_neuron("LIF", 3))
    graph.edges += [("input", "last"), ("last", "cells")]
    return graph


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (add_branch(build_chain(), "w", {"s": build_scale()}, "w"), "w.* has no neuron node"),
        (
            add_branch(build_chain(li=build_neuron("LI", 3)), "li", {"s": build_scale()}, "li"),
            "cycle li -> li has no spiking node",
        ),
        (
            build_chain(li=build_neuron("LI", 3), last=build_neuron("CubaLIF", 3)),
            "node last, CubaLIF. It takes the potential of li",
        ),
        (build_chain(last=build_neuron("LIF", 3, tau=DT / 2, r=1)), "tau must be at least network"),
        (build_chain(last=build_neuron("IF", 3, v_reset=2)), "v_reset must be below"),
        (build_chain(delay=nir.Delay(np.full(3, -1.0))), "delays must be from 0 to 10,000 steps"),
        (build_chain(pool=nir.SumPool2d(2, 2, 0)), r"takes \(channels, height, width\)"),
        (
            build_chain(conv=nir.Conv1d(3, np.ones((1, 1, 2)), 1, 10**7, 1, 1, np.ones(1))),
            "node conv, Conv1d. It has 20,000,002 values",
        ),
        (build_two_entry_cycle(), r"several entry points.*network\.node_order"),
    ],
)
def test_unsupported_graph_raises(graph, message):
    assert_rejected(message, graph)


@pytest.mark.parametrize(
    ("node", "edge", "message"),
    [
        (nir.Input(np.array([3])), ("extra", "cells"), r"one Input node; got 2: \['extra'"),
        (nir.Output(np.array([3])), ("w", "extra"), "one Output node; got 2"),
        (build_scale(), ("extra", "cells"), "No path leads from the input to the node extra"),
    ],
)
def test_further_port_or_unreachable_node_raises(node, edge, message):
    graph = build_chain()
    graph.nodes["extra"] = node
    graph.edges.append(edge)
    assert_rejected(message, graph)


@pytest.mark.parametrize("node_order", [["cells", "last"], ["last", "cells"]])
def test_node_order_selects_feedback_connection(node_order):
    layers, (first, second) = (
        import_graph(build_two_entry_cycle(), None, node_order).layers,
        node_order,
    )
    delays = {(c.source, name): c.delay for name in layers for c in layers[name].inputs}
    assert (delays[first, second], delays[second, first]) == (0, 1)


def test_feedback_does_not_depend_on_edge_order():
    graph = add_branch(build_chain(last=build_neuron("LIF", 3)), "last", {"s": build_scale()}, "w")
    for seed in range(5):
        np.random.default_rng(seed).shuffle(graph.edges)
        imported = import_graph(graph)
        assert [term[:2] for term in imported.output.terms] == [("last", 0)]
        assert {c[:2] for c in imported.layers["cells"].inputs} == {("input", 0), ("last", 1)}
