import json

import numpy as np
import pytest
from sklearn.datasets import load_digits

from snnexp import DiamondClassifier, DiehlClassifier
from snnexp.analysis.controls import score_controls
from snnexp.analysis.evaluation import Evaluation
from snnexp.datasets import Split
from snnexp.networks.operations import count_elementwise
from snnexp.networks.timeline import Timeline

X, Y = np.array([[0, 0], [3, 1]]), np.array(["b", "a"])


def count_cost(model, X=X, y=Y):
    return Evaluation.from_samples(model, X, y, counts_cost=True).cost


@pytest.mark.parametrize("backend", ["numba", "nest"])
def test_relay_has_exact_counts(relay, backend):
    cost = count_cost(relay(backend=backend))
    # A sample has 2 input spikes on average, 2 in the output, and 1.5 in each of 5 listeners.
    assert (cost["spikes"], cost["synaptic_events"]) == (2 + 2 + 7.5, 2 + 7.5)
    assert cost["network"]["dense"] == 70 * (2 * 2 + 1 * 5)
    assert cost["activation_sparsity"] == 1 - (2 + 7.5) / (70 * 7)
    assert cost["effective_operations"] == 9.5 + 2 + 2  # with spike generation and the vote


def test_cost_covers_first_shard_and_leaves_predictions_unchanged(relay):
    model, X = relay(samples_per_build=8), np.array([[1, 0], [0, 1], [4, 0], [0, 4], [4, 1]])
    evaluation = Evaluation.from_samples(model, X, np.array(list("ababa")), counts_cost=True)
    assert (evaluation.cost["n_samples"], evaluation.cost["synaptic_events"]) == (2, 1 + 2.5)
    assert evaluation.predictions.tolist() == model.predict(X).tolist() == list("ababa")
    assert [list(response) for response in evaluation.responses] == [["output"]] * 5


def test_repeated_presentations_are_counted(monkeypatch):
    X, y = load_digits(n_class=2, return_X_y=True)
    settings = {"n_neurons": 4, "min_spikes": 10**6, "max_repeats": 2, "clear": False}
    model = DiehlClassifier(backend="numba", **settings).initialise(X[:20], y[:20])
    input_counts, show = [], Timeline.show

    def show_and_count(self, stimuli):
        input_counts.extend(len(stimulus["input"].ids) for stimulus in stimuli)
        return show(self, stimuli)

    monkeypatch.setattr(Timeline, "show", show_and_count)
    cost = count_cost(model, X[:3], y[:3])
    assert cost["presentations"] == len(input_counts) / 3 == 3
    events = cost["network"]["layers"]["input to output"]["synaptic_events"]
    assert events == pytest.approx(4 * sum(input_counts) / 3)


def test_receptor_distances_count_for_network_and_control():
    X, y = load_digits(return_X_y=True)
    settings = {"n_receptors": 30, "n_active": 3, "metric": "cosine", "standardize": False}
    model = DiamondClassifier(backend="numba", **settings).initialise(X[:300], y[:300])
    data = Split(X[:300], y[:300], X[300:310], y[300:310])
    distances = count_cost(model, data.X_test, data.y_test)["host"]["stages"]["receptor distances"]
    products = data.X_test[:, None] * model.state_["centres"]
    assert distances["dense"] == 64 * 30
    assert distances["effective_macs"] == np.count_nonzero(products) / 10
    control = score_controls(model, data, 300)["non_spiking"]["cost"]
    assert control["stages"]["receptor distances"] == distances
    readout = control["stages"]["read-out"]
    assert (readout["dense"], readout["effective_macs"]) == (30 * 10, 3 * 10)
    assert control["activation_sparsity"] == 0.9


def test_custom_features_are_reported_as_uncounted_until_hook_counts_them(relay):
    model = relay()
    assert count_cost(model)["host"]["is_complete"]
    model.features = lambda X: X
    assert not count_cost(model)["host"]["is_complete"]
    model.count_host_operations = lambda X: {"filter": count_elementwise(100)}
    cost = count_cost(model)
    assert (cost["host"]["is_complete"], cost["host"]["effective_macs"]) == (True, 100)


def test_fit_and_evaluate_write_equal_cost_without_report(cli):
    options = "backend=numba", "report=false"
    fitted = cli(*options, "dataset=iris", "network.min_showings=0", "network.n_receptors=10")
    evaluated = cli(*options, "task=evaluate", f"model={fitted}/model.npz")
    cost, repeated = (
        json.loads((d / "metrics.json").read_text())["cost"] for d in (fitted, evaluated)
    )
    assert cost == repeated
    assert cost["control_ratio"] * cost["effective_operations"] == pytest.approx(
        cost["control"]["effective_operations"]
    )
