"""Seeded random graphs, whose spikes must equal those of a step-by-step interpreter."""

import nir
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.nir_graphs import (
    DT,
    add_branch,
    build_affine,
    build_graph,
    build_neuron,
    fit_graph,
    run_graph,
)

RESETS = ("zero", "subtract", "zero_delayed", "subtract_delayed")
SPIKING = ("IF", "LIF", "CubaLIF")


def assert_same_activity(graph, directory, X, reset="zero", **settings):
    model = fit_graph(graph, directory, X, reset=reset, **settings)
    expected, circuit = run_graph(graph, X, reset), model.program_.circuit
    responses = list(model.simulate(X, record=None))
    for name in circuit.cells:
        actual = circuit.build_raster(name, [r[name] for r in responses], model.timestep).toarray()
        assert_array_equal(actual.ravel(), np.moveaxis(expected[name], 2, -1).ravel(), name)
        assert 0 < actual.mean() < 1
    output = expected["output"].reshape(*X.shape[:2], -1)
    assert_allclose(model.simulate_output(X), output, atol=1e-9)
    return model


def build_random_graph(rng):
    """Three layers, with a random choice of cycles, a skip connection, delays and read-out."""
    nodes, sizes = {}, [5, 7, 6, 4]
    for index in 1, 2, 3:
        nodes[f"w{index}"] = build_affine(rng, sizes[index - 1], sizes[index])
        if rng.random() < 0.3:
            nodes[f"scale{index}"] = nir.Scale(rng.uniform(0.5, 1.5, sizes[index]))
        nodes[f"n{index}"] = build_neuron(rng.choice(SPIKING), sizes[index], rng)
    if readout := rng.choice(["", "LI", "CubaLI", "I"]):
        nodes |= {"w4": build_affine(rng, 4, 3), "n4": build_neuron(readout, 3, rng)}
        nodes["w5"] = build_affine(rng, 3, 2)
    graph = build_graph([5], nodes)
    for pre, post in (1, 1), (2, 2), (2, 1), (3, 1), (1, 3), (0, 2):
        if rng.random() < 0.35:
            branch = {f"w{pre}{post}": build_affine(rng, sizes[pre], sizes[post], 0.7)}
            if pre < post and rng.random() < 0.7:
                branch[f"delay{pre}{post}"] = nir.Delay(DT * rng.integers(0, 4, sizes[post]))
            add_branch(graph, f"n{pre}" if pre else "input", branch, f"n{post}")
    return graph


@pytest.mark.parametrize(
    ("backend", "seeds"), [("numba", range(16)), ("nest", range(24, 28)), ("brian2", [32, 33])]
)
def test_random_graph_spikes_equal_interpreter(tmp_path, backend, seeds):
    for seed in seeds:
        rng, reset = np.random.default_rng(seed), RESETS[seed % 4]
        graph, X = build_random_graph(rng), rng.random((2, 20, 5)) < 0.3
        settings = {} if backend == "numba" else {"backend": backend}
        settings["node_order"] = ["n1", "n2", "n3"]
        assert_same_activity(graph, tmp_path, X, reset, timestep=(1, 0.5)[seed % 3 > 1], **settings)


def build_convolution(rng, shape, channels, size, stride=1, padding=0, dilation=1, groups=1):
    weight = rng.normal(0.1, 0.5, (channels, shape[0] // groups, *size))
    cls = nir.Conv1d if len(size) == 1 else nir.Conv2d
    return cls(
        shape[1:] if len(size) == 2 else shape[1],
        weight,
        stride,
        padding,
        dilation,
        groups,
        rng.normal(0, 0.1, channels),
    )


@pytest.mark.parametrize(
    ("shape", "size", "options", "is_compact"),
    [
        ((2, 7, 6), (3, 2), {}, True),
        ((2, 7, 6), (3, 2), {"stride": (2, 1), "padding": (2, 1)}, True),
        ((2, 7, 6), (3, 3), {"padding": "same"}, True),
        ((2, 7, 6), (2, 3), {"padding": "same"}, False),
        ((2, 7, 6), (2, 3), {"dilation": (3, 2), "padding": 1}, False),
        ((4, 5, 6), (3, 2), {"groups": 2, "padding": "valid"}, False),
        ((2, 9), (3,), {"stride": 2, "padding": 1}, True),
        ((4, 9), (3,), {"dilation": 2, "groups": 2}, False),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_convolution_equals_pytorch(tmp_path, shape, size, options, is_compact):
    rng = np.random.default_rng(0)
    X, nodes = rng.poisson(0.3, (2, 8, *shape)), {}
    nodes["conv"] = build_convolution(rng, shape, 4, size, **options)
    nodes["cells"] = build_neuron("CubaLIF", (4, *[1] * len(size)), rng)  # per channel
    model = assert_same_activity(build_graph(shape, nodes), tmp_path, X)
    connection = model.program_.circuit.graph.layers["cells"].inputs[0]
    assert (connection.convolution is not None) == is_compact


@pytest.mark.parametrize("backend", ["numba", "nest"])
@pytest.mark.parametrize(
    ("stride", "padding", "reset"), [(2, 0, "subtract_delayed"), (1, 1, "zero")]
)
def test_pools_and_recurrent_convolution_equal_pytorch(tmp_path, backend, stride, padding, reset):
    rng, side = np.random.default_rng(1), 4 if stride == 2 else 10
    nodes = {
        "conv1": build_convolution(rng, (2, 9, 9), 3, (3, 3), padding=1),
        "pool1": nir.AvgPool2d(2, stride, padding),
        "cells1": build_neuron("CubaLIF", (3, side, side)),
        "pool2": nir.SumPool2d(2, 2, 0),
        "conv2": build_convolution(rng, (3, side // 2, side // 2), 2, (1, 1)),
        "conv3": build_convolution(rng, (2, side // 2, side // 2), 2, (2, 2)),
        "cells2": build_neuron("LIF", (2, side // 2 - 1, side // 2 - 1), rng),
        "flatten": nir.Flatten(np.array([2, side // 2 - 1, side // 2 - 1]), 0),
    }
    graph = build_graph([2, 9, 9], nodes)
    add_branch(
        graph,
        "cells1",
        {"loop": build_convolution(rng, (3, side, side), 3, (3, 3), 1, 1)},
        "cells1",
    )
    settings = {} if backend == "numba" else {"backend": backend}
    assert_same_activity(graph, tmp_path, rng.random((2, 8, 2, 9, 9)) < 0.3, reset, **settings)


@pytest.mark.parametrize(
    ("integrator", "cells"), [("LI", "LIF"), ("LI", "Threshold"), ("I", "IF"), (None, "Threshold")]
)
@pytest.mark.parametrize("is_recurrent", [False, True])
def test_integrator_before_cells_becomes_their_synapse(tmp_path, integrator, cells, is_recurrent):
    rng = np.random.default_rng(2)
    nodes = {"w1": build_affine(rng, 5, 6, 0.7)}
    if integrator:
        nodes |= {"filter": build_neuron(integrator, 6, v_leak=0.1), "w2": build_affine(rng, 6, 6)}
    nodes |= {"cells": build_neuron(cells, 6, rng), "w3": build_affine(rng, 6, 4)}
    graph = build_graph([5], nodes | {"last": build_neuron("LIF", 4, rng)})
    add_branch(graph, "input", {"direct": build_affine(rng, 5, 6, 0.5)}, "cells")
    if is_recurrent:
        add_branch(graph, "last", {"loop": build_affine(rng, 4, 4, 0.5)}, "last")
    assert_same_activity(graph, tmp_path, rng.random((2, 15, 5)) < 0.3)


def test_cells_with_leak_above_threshold_fire_from_reset_potential(tmp_path):
    rng = np.random.default_rng(3)
    cells = build_neuron("CubaLIF", 3, rng, v_leak=-45, v_threshold=-50, v_reset=-65)
    graph = build_graph([5], {"w": build_affine(rng, 5, 3), "cells": cells})
    assert_same_activity(graph, tmp_path, rng.random((2, 30, 5)) < 0.3)


def test_delay_node_in_cycle_replaces_implicit_step(tmp_path):
    rng = np.random.default_rng(4)
    X, loop = rng.random((2, 20, 5)) < 0.3, build_affine(rng, 4, 4, 1.0)
    nodes = {"w": build_affine(rng, 5, 4), "cells": build_neuron("CubaLIF", 4, rng)}

    def build_loop(steps):
        branch = {"delay": nir.Delay(np.full(4, steps * DT)), "loop": loop}
        return add_branch(build_graph([5], nodes), "cells", branch, "cells")

    model = fit_graph(build_loop(3), tmp_path, X)
    assert_array_equal(model.simulate_output(X), run_graph(build_loop(2), X)["output"])
    assert model.program_.circuit.period == 1
