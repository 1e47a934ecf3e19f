"""NIR files, against snnTorch's reading of them."""

from copy import copy

import nir
import numpy as np
import pytest
import snntorch
import torch
from numpy.testing import assert_allclose, assert_array_equal
from snntorch.export_nir import export_to_nir
from snntorch.import_nir import import_from_nir

from snnexp import NirClassifier
from snnexp.errors import InputError
from snnexp.networks.classifiers.scnn.spiking_network import LAYER_STEPS


def build_raster(spikes, size, first, n_steps):
    """A row for each of the steps from `first`."""
    rows = np.zeros((200, size), np.float32)
    rows[spikes.times.round().astype(int), spikes.ids] = 1
    return rows[first : first + n_steps]


def simulate_with_snntorch(model, path, sample, flat=False):
    """The output spikes of `model`, and of snnTorch for the same input spikes."""
    [response] = model.simulate(sample[None], record=["input"])
    n_steps, shape = round(model.duration), model.spiking_.code.shape(model.image_shape_)
    frames = build_raster(response["input"], np.prod(shape), 0, n_steps).reshape(-1, *shape)
    net, reference = import_from_nir(nir.read(path)), []
    with torch.no_grad():
        for frame in torch.tensor(frames).permute(0, 3, 1, 2):
            reference.append(net(frame.flatten() if flat else frame)[0].numpy())
    lag = LAYER_STEPS * len(model.spiking_.layers)  # snnTorch's layers have no delay
    return build_raster(response["output"], reference[0].size, lag, n_steps), np.array(reference)


def test_snntorch_reproduces_spikes_from_exported_file(model, digits, tmp_path):
    model.to_nir(tmp_path / "exported.nir")
    for digit in digits.X_test[:3]:
        actual, reference = simulate_with_snntorch(model, tmp_path / "exported.nir", digit)
        assert actual.sum() > 50
        assert np.sum(actual != reference) <= 0.05 * actual.sum()  # rounding may move one


def test_round_trip_preserves_network(build_classifier, tiles, tmp_path):
    X, y = tiles
    model = build_classifier(layers="conv4s2-pool2-dense6", baseline=False).fit(X, y)
    model.to_nir(tmp_path / "exported.nir", step=1e-3)
    back = build_classifier().from_nir(tmp_path / "exported.nir", X, y)
    for key in model.spiking_.to_arrays():
        assert_allclose(back.state_[key], model.state_[key], rtol=1e-5)
    assert_array_equal(back.predict(X), model.predict(X))
    with pytest.raises(InputError, match="no rate network"):
        back.predict_rates(X)


def test_imported_snntorch_file_reproduces_spikes(build_classifier, tiles, tmp_path):
    torch.manual_seed(0)
    X, y = tiles

    def per_neuron(size, **values):
        return {name: torch.full((size,), value) for name, value in values.items()}

    net = torch.nn.Sequential(
        torch.nn.Linear(240, 30),
        snntorch.Leaky(**per_neuron(30, beta=0.9, threshold=0.8), init_hidden=True),
        torch.nn.Linear(30, 12),
        snntorch.Synaptic(**per_neuron(12, alpha=0.7, beta=0.8, threshold=0.5), init_hidden=True),
    )
    nir.write(tmp_path / "theirs.nir", export_to_nir(net, torch.zeros(240)))
    model = build_classifier().from_nir(tmp_path / "theirs.nir", X, y, std=255)
    actual, reference = simulate_with_snntorch(model, tmp_path / "theirs.nir", X[0], flat=True)
    assert actual.sum() > 50
    assert_array_equal(actual, reference)


def build_lif(size, **changes):
    values = {"tau": 1e-3, "r": 1, "v_leak": 0, "v_threshold": 1} | changes
    return nir.LIF(**{name: np.ones(size) * value for name, value in values.items()})


def test_sum_pool_sums_inputs(build_classifier, tiles, tmp_path):
    two = np.array([2, 2])
    nodes = nir.Input(np.array([3, 10, 8])), nir.SumPool2d(two, two, 0 * two)
    nodes += (
        nir.Flatten({"input": np.array([3, 5, 4])}, 0),
        nir.Linear(np.ones((3, 60))),
        build_lif(3),
    )
    nir.write(tmp_path / "sum.nir", nir.NIRGraph.from_list(*nodes))
    [layer] = build_classifier().from_nir(tmp_path / "sum.nir", *tiles).spiking_.layers
    assert_allclose(layer(np.ones((1, 10, 8, 3))), 240)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ([nir.IF(np.ones(3), np.ones(3))], "node if, IF. The nodes that"),
        ([build_lif(3, v_leak=0.5)], "v_leak and v_reset must be 0"),
        ([build_lif(3, tau=[1e-3, 2e-3, 3e-3])], "differ in tau"),
        ([build_lif(3, tau=1e-5)], "at least step"),
        ([build_lif(3, tau=1e-2)], "need rest=298 ms"),
        ([], "must end in one flat layer of spiking neurons"),
        ([build_lif(3), nir.Linear(np.ones((4, 3))), build_lif(4)], "4 outputs for 3 classes"),
    ],
)
def test_unsupported_nodes_raise_input_error(build_classifier, tiles, tmp_path, last, message):
    nir.write(tmp_path / "bad.nir", nir.NIRGraph.from_list(nir.Linear(np.ones((3, 240))), *last))
    with pytest.raises(InputError, match=message):
        build_classifier().from_nir(tmp_path / "bad.nir", *tiles)


def test_cycles_shape_mismatch_and_non_nir_files_raise(build_classifier, tiles, tmp_path):
    path, graph = (
        tmp_path / "bad.nir",
        nir.NIRGraph.from_list(nir.Linear(np.ones((3, 3))), build_lif(3)),
    )
    nir.write(path, graph)
    with pytest.raises(InputError, match=r"takes \(3,\) values"):
        build_classifier().from_nir(path, *tiles)
    graph.edges.append(("lif", "linear"))
    nir.write(path, graph)
    with pytest.raises(InputError, match="no branch or loop"):
        build_classifier().from_nir(path, *tiles)
    path.write_text("not HDF5")
    with pytest.raises(InputError, match="cannot be read as a NIR graph"):
        build_classifier().from_nir(path, *tiles)


def test_export_with_refractory_period_raises(model, digits, tmp_path):
    slow = copy(model).set_params(tau_refrac=2.0).calibrate(digits.X_train)
    assert slow.score(digits.X_test, digits.y_test) > 0.88
    with pytest.raises(InputError, match="no refractory period"):
        slow.to_nir(tmp_path / "exported.nir")


def test_exported_file_gives_same_spikes_under_network_nir(build_classifier, tiles, tmp_path):
    X, y = tiles
    model = build_classifier(
        layers="conv4s2-pool2-dense6", baseline=False, rest=2 * LAYER_STEPS + 4.0
    ).fit(X, y)
    model.to_nir(path := tmp_path / "exported.nir", step=1e-3)
    graph = NirClassifier(path=str(path), backend="numba", steps=round(model.duration), workers=1)
    expected = model.transform(X)
    assert expected.sum() > 50
    assert np.abs(graph.initialise(X, y).transform(X) - expected).sum() <= 0.05 * expected.sum()
    assert np.mean(graph.predict(X) == model.predict(X)) >= 0.9
