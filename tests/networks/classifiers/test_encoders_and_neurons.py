"""Codes and neuron models in the classifiers."""

import json

import numpy as np
import pytest

from snnexp import DiamondClassifier, DiehlClassifier, SchmukerClassifier, SpikingClassifier, preset
from snnexp.datasets import Mnist5k
from snnexp.encoders import Phase, Synchrony
from snnexp.errors import InputError, UnsupportedError

RECEPTOR_NETWORKS = [DiamondClassifier, SchmukerClassifier]
TIMING = ["first_spike", "latency", "rank_order", "phase"]


def build_classifier(network, **settings):
    return network(backend="numba", workers=1, n_receptors=12, min_showings=0, **settings)


def fit_and_score(model, data):
    return model.fit(data.X_train, data.y_train).score(data.X_test, data.y_test)


@pytest.mark.parametrize("network", RECEPTOR_NETWORKS)
@pytest.mark.parametrize("encoder", ["binary", "filter", "synchrony", *TIMING])
def test_receptor_networks_learn_with_each_encoder(iris, network, encoder):
    assert fit_and_score(build_classifier(network, encoder=encoder, n_active=3), iris) > 0.75


@pytest.mark.parametrize("network", RECEPTOR_NETWORKS)
@pytest.mark.parametrize(
    "choice",
    [
        {"synapse": "double_exponential"},
        {"neuron": "adaptive_lif"},
        {"neuron": "srm"},
        {"neuron": "izhikevich", "timestep": 0.1},
        {"neuron": "hodgkin_huxley", "timestep": 0.25},
    ],
    ids=str,
)
def test_receptor_networks_learn_with_each_neuron_model(iris, network, choice):
    assert fit_and_score(build_classifier(network, n_active=3, **choice), iris) > 0.75


def test_diehl_learns_digits_from_rank_order_code():
    model = preset("diehl_timing", encoder="rank_order", backend="numba", workers=1)
    assert fit_and_score(model, Mnist5k(n_train=500, n_test=100).load()) > 0.5


def test_diehl_population_encoder_learns_table_and_is_saved(iris, tmp_path):
    model = DiehlClassifier(encoder="population", backend="numba", workers=1, epochs=4)
    assert fit_and_score(model, iris) > 0.85
    model.save(path := tmp_path / "model.npz")
    assert (SpikingClassifier.load(path).predict(iris.X_test) == model.predict(iris.X_test)).all()
    with pytest.raises(InputError, match="another number of neurons"):
        SpikingClassifier.load(path, encoder="regular")


@pytest.mark.needs_nest
def test_weights_transfer_to_another_neuron_model_and_backend(iris):
    model = build_classifier(DiamondClassifier, synapse="double_exponential", encoder="synchrony")
    actual = model.fit(iris.X_train, iris.y_train).predict(iris.X_test)
    assert model.state_["weights"].max() > model.w_initial
    reference = model.set_params(neuron="srm", synapse="exponential", backend="nest").predict(
        iris.X_test
    )
    assert np.mean(actual == reference) > 0.8


@pytest.mark.parametrize(
    ("network", "settings", "reason"),
    [
        ("diamond", {"encoder": "population"}, "a population code already"),
        ("scnn", {"encoder": "latency"}, "scnn cannot use encoder=latency"),
        ("diehl", {"encoder": "latency"}, "network=diehl_timing"),
        ("diamond", {"encoder": Phase(cycles=30)}, "encoder.cycles"),
        ("diamond", {"encoder": Synchrony(period=41.0)}, "encoder.period"),
        ("schmuker", {"vote": "first_spike"}, "network.rest=100"),
        ("schmuker", {"neuron": "izhikevich", "encoder": "latency"}, "fires once"),
        ("diehl", {"neuron": "srm"}, "shunts"),
        ("diamond", {"neuron": "hodgkin_huxley"}, "network.timestep=0.25"),
        ("schmuker", {"neuron": "srm", "synapse": "alpha"}, "no alpha synapses"),
        ("schmuker", {"neuron": "hh"}, "hodgkin_huxley"),
    ],
)
def test_incompatible_settings_raise_before_training(network, settings, reason):
    with pytest.raises((InputError, UnsupportedError), match=reason):
        SpikingClassifier.choices[network](backend="numba", **settings).validate_backend(
            learning=True
        )


def test_cli_selects_encoder_vote_and_neuron(cli):
    directory = cli(
        *("dataset=iris", "backend=numba", "workers=1", "network.min_showings=0", "report=false"),
        *("encoder=phase", "encoder.cycles=2", "network.vote=first_spike", "network.rest=100"),
        *("network.neuron=srm", "network.neuron_parameters={eta_slow:1}"),
    )
    model = SpikingClassifier.load(directory / "model.npz")
    with model.timeline(learning=False, record=[]) as timeline:
        assert timeline["output"].get("eta_slow") == 1
    assert (model.encoder_.cycles, model.vote) == (2, "first_spike")
    assert json.loads((directory / "metrics.json").read_text())["accuracy"] > 0.75
