"""Networks that snnTorch runs and exports, and graphs with the structure of the NIR paper's."""

import h5py
import nir
import numpy as np
import pytest
import snntorch as snn
import torch
from numpy.testing import assert_allclose, assert_array_equal
from snntorch.export_nir import export_to_nir
from torch import nn

from snnexp import NirClassifier
from tests.support.nir_graphs import DT, build_graph, build_neuron, fit_graph, run_graph

pytestmark = pytest.mark.filterwarnings("ignore:nirtorch.extract_nir_graph")


def build_cells(cls, shape, **options):
    """snnTorch exports a usable node only if each cell has its own parameters."""
    names = ("alpha", "beta") if "Synaptic" in cls.__name__ else ("beta",)
    values = {name: 0.5 + 0.4 * torch.rand(shape) for name in names}
    values["threshold"] = 0.3 + 0.4 * torch.rand(shape)
    return cls(**values | options, init_hidden=True)


@torch.no_grad()
def run_network(network, X):
    for module in network:
        if isinstance(module, snn.SpikingNeuron):
            module.reset_mem()
    frames = torch.tensor(X, dtype=torch.float32).unbind(1)
    return torch.stack([network(frame) for frame in frames], 1).numpy()


def assert_same_output(network, X, directory, samples=None, **settings):
    expected = run_network(network, X)
    run_network(network, X[:1, :1])
    graph = export_to_nir(network, torch.zeros(1, *X.shape[2:]), ignore_dims=[0])
    samples = X if samples is None else samples
    model = fit_graph(graph, directory, samples, np.arange(len(X)) % 3, **settings)
    assert 0.02 < expected.mean() < 0.9
    assert_array_equal(model.simulate_output(samples), expected)
    assert_array_equal(model.predict(samples), expected.sum(axis=1).argmax(axis=1))


@pytest.mark.parametrize("backend", ["numba", "nest"])
@pytest.mark.parametrize("mechanism", ["zero", "subtract"])
def test_recurrent_network_equals_snntorch(tmp_path, backend, mechanism):
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Linear(12, 16),
        build_cells(snn.RSynaptic, 16, linear_features=16, reset_mechanism=mechanism),
        nn.Linear(16, 8),
        build_cells(snn.RLeaky, 8, linear_features=8, reset_mechanism=mechanism),
        nn.Linear(8, 3),
        build_cells(snn.Leaky, 3, reset_mechanism=mechanism),
    )
    X = np.random.default_rng(0).random((4, 25, 12)) < 0.3
    resets = {"3": "zero_delayed", "5": "zero"} if mechanism == "zero" else None
    settings = {"backend": backend, "reset": f"{mechanism}_delayed", "node_resets": resets}
    assert_same_output(network, X, tmp_path, **settings)


@pytest.mark.parametrize("backend", ["numba", "nest"])
def test_cnn_on_channels_last_events_equals_snntorch(tmp_path, backend):
    torch.manual_seed(1)
    network = nn.Sequential(
        nn.Conv2d(2, 4, 3),
        nn.AvgPool2d(2),
        build_cells(snn.Leaky, (4, 3, 4), reset_mechanism="zero"),
        nn.Flatten(),
        nn.Linear(48, 3),
        build_cells(snn.Synaptic, 3, reset_mechanism="zero", reset_delay=False),
    )
    X = np.random.default_rng(0).random((4, 15, 2, 8, 10)) < 0.5
    assert_same_output(network, X, tmp_path, np.moveaxis(X, 2, -1), backend=backend)


def test_subtraction_without_delay_equals_snntorch(tmp_path):
    torch.manual_seed(3)
    cells = build_cells(snn.Leaky, 3, reset_delay=False)
    network = nn.Sequential(nn.Linear(6, 3, bias=False), cells)
    network[0].weight.data.uniform_(0.02, 0.05)  # so that no cell stays above its threshold
    X = np.random.default_rng(0).random((4, 25, 6)) < 0.8
    assert_same_output(network, X, tmp_path, reset="subtract")


def test_decay_factors_that_snntorch_clamps_are_clamped(tmp_path):
    torch.manual_seed(2)
    cells = build_cells(snn.Leaky, 3, beta=torch.tensor([1.0, 1.1, -0.2]), reset_mechanism="zero")
    X = np.random.default_rng(0).random((4, 25, 6)) < 0.5
    with np.errstate(divide="ignore"):
        assert_same_output(nn.Sequential(nn.Linear(6, 3), cells), X, tmp_path)


def write_in_old_format(path, graph):
    """Remove the entries that NIR did not have at the time of its paper."""
    nir.write(path, graph)
    with h5py.File(path, "a") as file:
        names = []
        file.visit(names.append)
        for name in (name for name in names if name.endswith(("v_reset", "input_shape"))):
            del file[name]
    return str(path)


@pytest.mark.parametrize(("reset", "size"), [("zero", 38), ("subtract", 40)])
@pytest.mark.parametrize("form", ["flat", "nested", "misnamed"])
def test_braille_graph_equals_interpreter(tmp_path, reset, size, form):
    rng = np.random.default_rng(0)

    def build_weights(*shape):
        weight = rng.normal(0.02, 0.25, shape)
        return (
            nir.Affine(weight, rng.normal(0, 0.1, shape[0])) if size == 38 else nir.Linear(weight)
        )

    def build_layer(count, alpha, beta):
        decays = {"tau_syn": DT / (1 - alpha), "tau_mem": DT / (1 - beta)}
        gains = {"w_in": 1 / (1 - alpha), "r": 1 / (1 - beta)}
        return build_neuron("CubaLIF", count, **decays, **gains)

    nodes = {"fc1": build_weights(size, 12), "lif1": build_layer(size, 0.75, 0.85)}
    nodes |= {"fc2": build_weights(7, size), "lif2": build_layer(7, 0.45, 0.7)}
    # The Input node has the shape of a whole sample, and one edge is listed twice.
    graph = build_graph([256, 12], nodes, [("lif1", "w_rec"), ("w_rec", "lif1")])
    graph.nodes["w_rec"] = build_weights(size, size)
    X = rng.random((7, 20, 12)) < 0.2
    expected, name = run_graph(graph, X, reset), "lif1"
    if form != "flat":
        loop = [("lif", "lin"), ("lin", "lif")]
        inner = build_graph([size], {"lif": graph.nodes["lif1"]}, loop)
        inner.nodes["lin"], name = graph.nodes["w_rec"], "lif1.lif"
        if form == "misnamed":
            inner.nodes["lif1"], name = inner.nodes.pop("lif"), "lif1.lif1"
        graph = build_graph([1, 12], nodes | {"lif1": inner})
    graph.edges.append(("input", "fc1"))
    path = write_in_old_format(tmp_path / "braille.nir", graph)
    letters = ["Space", "A", "E", "I", "O", "U", "Y"]
    model = NirClassifier(path=path, reset=reset, classes=letters, backend="numba", workers=1)
    assert_array_equal(model.initialise(X, letters).simulate_node(X, name), expected["lif1"])
    assert_array_equal(model.predict(X), np.array(letters)[expected["output"].sum(1).argmax(1)])


def test_nmnist_graph_equals_interpreter(tmp_path):
    rng, nodes = np.random.default_rng(0), []

    def add_layer(shape, weight_shape, stride=1):
        weight = rng.normal(0, 3 / np.prod(weight_shape[1:]) ** 0.5, weight_shape)
        bias = np.zeros(shape[0])
        convolution = weight.ndim == 4 and nir.Conv2d((34, 34), weight, stride, 1, 1, 1, bias)
        nodes.extend([convolution or nir.Affine(weight, bias), build_neuron("IF", (1, *shape))])

    add_layer((16, 16, 16), (16, 2, 5, 5), stride=2)
    add_layer((16, 16, 16), (16, 16, 3, 3))
    nodes.append(nir.SumPool2d((2, 2), (2, 2), (0, 0)))
    add_layer((8, 8, 8), (8, 16, 3, 3))
    nodes += [nir.SumPool2d((2, 2), (2, 2), (0, 0)), nir.Flatten(np.zeros(4, int), 1, -1)]
    add_layer((256,), (256, 128))
    add_layer((10,), (10, 256))
    graph = build_graph([1, 2, 34, 34], {str(index): node for index, node in enumerate(nodes)})
    X = rng.poisson(0.03, (2, 6, 2, 34, 34))  # Tonic's frames count events
    model = NirClassifier(path=write_in_old_format(tmp_path / "cnn.nir", graph), backend="numba")
    expected = run_graph(graph, X)
    assert X.max() > 1
    assert expected["output"].any()
    assert_allclose(model.initialise(X, [0, 1]).simulate_output(X), expected["output"])
    assert_array_equal(model.simulate_node(X, "6"), expected["6"])
