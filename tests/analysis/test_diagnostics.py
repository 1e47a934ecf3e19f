import re

import numpy as np
import pytest

from snnexp.analysis.diagnostics import REMEDIES, diagnose_run
from snnexp.analysis.evaluation import Evaluation
from snnexp.analysis.recording import Recording
from snnexp.networks import DiamondClassifier, DiehlClassifier, SchmukerClassifier

Y = np.array(["a", "b"] * 10)
SEPARABLE = np.array([[2, 0], [0, 2]] * 10)
PERFECT = {"naive_bayes": {"accuracy": 1.0}}


def get_advice(model, X, baselines=PERFECT):
    rows = diagnose_run(
        Evaluation.from_samples(model, X, Y),
        Recording.from_model(model, X, repeat=False),
        baselines,
    )
    return {row["symptom"]: row["advice"] for row in rows}


@pytest.mark.parametrize(
    ("settings", "samples", "symptoms"),
    [
        ({}, [[2, 0], [0, 2]], []),
        ({}, [[0, 0], [0, 0]], ["silent input", "below_baseline"]),
        ({"weight": 0.1}, [[2, 0], [0, 2]], ["silent output", "no_answer", "below_baseline"]),
        ({}, [[2, 2], [1, 1]], ["ties", "below_baseline"]),
        ({"vote": "first_spike"}, [[2, 2], [1, 1]], ["ties", "below_baseline"]),
        ({}, [[2, 0], [2, 0]], ["one_class", "below_baseline"]),
        ({}, [[4, 3], [0, 0]], ["no_answer", "too_short", "below_baseline"]),
    ],
)
def test_diagnosis_reports_the_cause_without_its_consequences(relay, settings, samples, symptoms):
    assert list(get_advice(relay(**settings), np.array(samples * 10))) == symptoms


def test_frequent_ties_are_reported_although_the_score_is_good(relay):
    X = np.array([[2, 0], [0, 2]] * 8 + [[2, 2]] * 4)
    assert list(get_advice(relay(), X, {})) == ["ties"]


def test_layer_near_its_maximum_rate_is_saturated(relay):
    assert next(iter(get_advice(relay(bias=50.0), SEPARABLE))) == "saturated output"


def test_score_is_compared_with_chance_without_baselines(relay):
    assert list(get_advice(relay(), SEPARABLE[::-1], {})) == ["chance"]


@pytest.mark.parametrize(
    ("weights", "w_max", "symptom"),
    [
        ([1.0, 1.0, 1.0, 0.2], None, "weights_high"),
        ([1.0, 1.0, 1.0, 1.0], 1.0, "weights_high"),
        ([1.0, 1.0, 1.0, 1.0], None, "weights_flat"),
        ([0.3, 0.3, 0.3, 0.3], 1.0, "weights_flat"),
        ([0.0, 0.0, 0.0, 0.0], None, "weights_low"),
        ([0.1, 0.4, 0.7, 1.0], 1.0, "below_baseline"),
    ],
)
def test_weights_are_reported_only_for_a_low_score(relay, weights, w_max, symptom):
    model = relay()
    model.state_["weights"] = np.reshape(weights, (2, 2))
    if w_max:
        model.w_max = w_max
    assert next(iter(get_advice(model, SEPARABLE[::-1]))) == symptom
    assert get_advice(model, SEPARABLE) == {}


@pytest.mark.parametrize(
    ("curve", "is_rising"), [([0.3, 0.5, 0.8], True), ([0.86, 0.75, 0.87], False)]
)
def test_rising_learning_curve_is_distinguished_from_noise(relay, curve, is_rising):
    model = relay()
    model.learning_curve_ = np.column_stack([[1, 2, 3], curve])
    assert ("still_learning" in get_advice(model, SEPARABLE[::-1])) == is_rising


def test_class_without_output_neuron_is_reported(relay):
    model = relay()
    model.state_["neuron_labels"][:] = 0
    assert "unlabelled" in get_advice(model, SEPARABLE)


def test_layer_remedy_overrides_network_remedy_and_default(relay):
    model = relay(weight=0.1)
    assert get_advice(model, SEPARABLE)["silent output"] == REMEDIES["silent"]
    model.remedies = {"silent": "any layer"}
    assert get_advice(model, SEPARABLE)["silent output"] == "any layer"
    model.remedies |= {"silent output": "this layer"}
    assert get_advice(model, SEPARABLE)["silent output"] == "this layer"


@pytest.mark.parametrize("network", [DiamondClassifier, DiehlClassifier, SchmukerClassifier])
def test_remedies_use_known_symptoms_and_existing_settings(network):
    assert {key.split()[0] for key in network.remedies} <= REMEDIES.keys()
    settings = re.findall(r"network\.(\w+)", " ".join((REMEDIES | network.remedies).values()))
    assert set(settings) <= network().get_settings().keys()
