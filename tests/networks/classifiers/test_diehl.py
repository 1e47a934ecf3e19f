"""The triplet rule on the host, the published presets, and the defaults for tables."""

import numpy as np
import pytest

import snnexp.backends.numba as sim
from experiments.ablation import build_components
from snnexp import DiehlClassifier, SpikingClassifier, preset
from snnexp.datasets.builtin.mnist import Mnist5k
from snnexp.errors import InputError
from snnexp.plasticity.triplet import TripletParameters, compute_triplet_weights
from snnexp.spikes import Spikes


@pytest.fixture(scope="module")
def two_digits():
    data = Mnist5k(classes=[0, 1], n_train=8, n_test=2).load()
    return data.X_train, data.y_train


def fit_published(data, **settings):
    small = {"n_neurons": 6, "epochs": 1, "n_label": 0, "workers": 1}
    return preset("diehl_paper", **small, **settings).fit(*data)


def test_host_triplet_rule_equals_simulator_for_the_same_spikes():
    rng, shape = np.random.default_rng(0), (12, 16)
    initial, delays = rng.random(shape), 0.5 * rng.integers(1, 21, shape)
    parameters = TripletParameters(20.0, 15.0, 40.0, A_plus=0.25, A_minus=0.15)
    steps, ids = np.nonzero(rng.random((400, shape[0])) < 0.05)
    pre = Spikes(ids, 0.5 * (steps + 1))
    sim.setup(timestep=0.5, precision="float32")
    inputs = sim.Population(shape[0], sim.SpikeSourceArray())
    cells = sim.Population(shape[1], sim.IF_curr_exp(i_offset=np.linspace(-3, 0, shape[1])))
    rule = sim.SpikeNearestTripletRule(**parameters._asdict())
    synapse = sim.STDPMechanism(rule, sim.AdditiveWeightDependence(), weight=initial, delay=delays)
    projection = sim.Projection(inputs, cells, sim.AllToAllConnector(), synapse)
    cells.record("spikes")
    inputs.feed(pre)
    sim.run(300.0)
    actual = compute_triplet_weights(initial, delays, pre, cells.take_spikes(), parameters, 0.5)
    assert actual.min() == 0 and actual.max() == 1  # both bounds are exercised
    assert np.count_nonzero((actual > 0) & (actual < 1) & (actual != initial)) > 20
    np.testing.assert_allclose(actual, projection.get_weights(), atol=1e-5)


@pytest.mark.needs_nest
def test_published_network_learns_on_nest_like_on_numba(two_digits):
    on_nest = fit_published(two_digits, backend="nest")
    on_host = fit_published(two_digits, backend="numba", learn_on="host")
    in_simulator = fit_published(two_digits, backend="numba")
    assert on_nest.get_rule_metrics() == {"rule": "triplet", "learned_on": "host"}
    assert in_simulator.get_rule_metrics() == {}
    weights = [model.state_["weights"] for model in (on_nest, on_host, in_simulator)]
    np.testing.assert_allclose(weights[0], weights[1], atol=1e-3)
    initial = on_host.initialise(*two_digits).state_["weights"]
    changes = [(each - initial).sum(axis=1) for each in weights]  # the winners may differ
    assert np.corrcoef(changes[0], changes[2])[0, 1] > 0.9
    assert np.linalg.norm(changes[0]) == pytest.approx(np.linalg.norm(changes[2]), rel=0.35)


def test_pair_rule_on_host_is_rejected():
    with pytest.raises(InputError, match=r"requires network\.rule=triplet"):
        DiehlClassifier(learn_on="host").validate_parameters()


@pytest.mark.parametrize(("size", "epochs"), [(100, 1), (400, 3), (1600, 7), (6400, 15)])
def test_presets_have_published_passes_and_poisson_input(size, epochs):
    model, _ = build_components([f"experiment=diehl_{size}_paper"])
    assert (model.n_neurons, model.epochs, model.n_label) == (size, epochs, None)
    assert (model.encoder.name, model.tau_theta) == ("poisson", 1e7 * size / 400)


def test_published_network_resumes_from_checkpoint(two_digits, tmp_path, monkeypatch):
    settings = {"backend": "numba", "samples_per_build": 3}
    expected, save = fit_published(two_digits, **settings), DiehlClassifier.save

    def save_and_interrupt(*arguments, **notes):
        save(*arguments, **notes)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(DiehlClassifier, "save", save_and_interrupt)
        fit_published((*two_digits, tmp_path / "checkpoint.npz"), **settings)
    actual = fit_published((*two_digits, tmp_path / "checkpoint.npz"), **settings)
    np.testing.assert_equal(actual.state_, expected.state_)


def test_defaults_learn_imbalanced_table_and_are_saved(tmp_path):
    rng = np.random.default_rng(0)
    y = (rng.random(900) < 0.05).astype(int)
    X = rng.normal(size=(900, 5)) + 2 * y[:, None]  # the classes differ mostly in magnitude
    model = DiehlClassifier(backend="numba", workers=1).fit(X[:600], y[:600])
    model.save(tmp_path / "model.npz")
    predictions = SpikingClassifier.load(tmp_path / "model.npz").predict(X[600:])
    assert np.mean(predictions == y[600:]) > 0.97
    assert predictions[y[600:] == 1].mean() > 0.4  # recall of the rare class


@pytest.mark.parametrize(
    ("shape", "settings", "input_count", "epoch_count"),
    [
        ((4,), {}, 24, 200),
        ((4,), {"tabular": False}, 4, 1),
        ((4,), {"encoder": "synchrony"}, 4, 200),
        ((2, 2), {}, 4, 1),
        ((784,), {}, 784, 1),
        ((784,), {"tabular": True}, 6 * 784, 200),
    ],
)
def test_table_defaults_depend_on_sample_shape(shape, settings, input_count, epoch_count):
    X = np.random.default_rng(0).random((10, *shape))
    model = DiehlClassifier(**settings).initialise(X, np.arange(10) % 2)
    assert len(model.state_["weights"]) == input_count
    assert model.compute_epoch_count(10) == epoch_count
