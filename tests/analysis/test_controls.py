import json

import numpy as np
import pytest
from sklearn.datasets import load_iris

from snnexp import networks
from snnexp.analysis.controls import find_strongest, score_controls
from snnexp.datasets import Arrays, Split
from snnexp.networks.classifiers.lsnn.classifier import FORWARD_PASS_CONTROL
from snnexp.tasks.evaluate import format_scores

QUICK = "backend=numba", "workers=1", "report=false", "network.min_showings=0"


def split_samples(X, y):
    test, train = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 3])
    return Split(X[train], y[train], X[test], y[test])


def build_ramp_series():
    """Rising and falling noisy ramps, whose time averages are equal."""
    y = np.arange(150) % 2
    ramps = np.where(y[:, None], np.linspace(0, 1, 20), np.linspace(1, 0, 20))
    return ramps[..., None] + np.random.default_rng(0).normal(0, 0.2, (150, 20, 3)), y


def score_untrained(name, data, **settings):
    model = networks.SpikingClassifier.choices[name](backend="numba", **settings)
    model.initialise(data.X_train, data.y_train)
    model.controls = lambda X: {}  # the network's own controls need its training
    return score_controls(model, data, len(data.y_train))["non_spiking"]


def build_score(accuracy, n_train=100, n_test=50, **others):
    return {"accuracy": accuracy, "r_k": 0.5, "n_train": n_train, "n_test": n_test, **others}


@pytest.mark.parametrize(
    "name, settings, expected_description",
    [
        ("diamond", {"n_receptors": 10}, "same 10 receptors"),
        ("schmuker", {"n_receptors": 10, "response": "minmax"}, "same 10 receptors"),
        ("association", {"n_receptors": 10}, "same 10 receptors"),
        ("diehl", {"n_neurons": 15, "encoder": "population"}, "k-means with 15 centres"),
        ("spikeprop", {"n_hidden": 7}, "7 hidden"),
        ("evolution", {}, "6 hidden"),
        ("lsm", {"grid": [3, 3, 4]}, "36 tanh units"),
        ("lsnn", {"n_neurons": 16, "min_showings": 3000}, "GRU"),
    ],
)
def test_control_learns_from_training_labels_only(name, settings, expected_description):
    if name == "lsnn":
        pytest.importorskip("torch")
    is_series = name in ("lsm", "lsnn")
    X, y = build_ramp_series() if is_series else load_iris(return_X_y=True)
    data = split_samples(X, np.array(["a", "b", "c"])[y])
    control = score_untrained(name, data, **settings)
    assert expected_description in control["description"]
    assert control["accuracy"] > 0.85
    assert (control["n_train"], control["n_test"]) == (100, 50)
    swapped = data._replace(y_test=np.where(data.y_test == "a", "b", "a"))
    assert score_untrained(name, swapped, **settings)["accuracy"] <= 1 - control["accuracy"] + 1e-9


def test_custom_network_gets_a_default_control_that_its_hook_can_replace(relay):
    X, y = np.array([[2, 0], [0, 2]]), np.array(["a", "b"])
    model, data = relay(), Split(X, y, X, y)
    model.controls = lambda X: {"constant": np.array(["a", "a"])}
    scores = score_controls(model, data, 2)
    assert {key: s["accuracy"] for key, s in scores.items()} == {"non_spiking": 1, "constant": 0.5}
    model.controls = lambda X: {"non_spiking": y[::-1]}
    assert score_controls(model, data, 2)["non_spiking"]["accuracy"] == 0


@pytest.mark.parametrize("network", ["diamond", "diehl"])
def test_evaluate_refits_the_control_or_reports_the_reason(network, cli, tmp_path, capsys):
    def read_control(directory):
        return json.loads((directory / "metrics.json").read_text())["controls"]["non_spiking"]

    fitted = cli(*QUICK, "dataset=iris", f"network={network}")
    evaluate = (*QUICK[:3], "task=evaluate", f"model='{fitted / 'model.npz'}'")
    assert read_control(cli(*evaluate)) == read_control(fitted)

    X, y = load_iris(return_X_y=True)
    np.savez(tmp_path / "new.npz", X=X + 0.03, y=load_iris().target_names[y])
    control = read_control(cli(*evaluate, "dataset=arrays", "dataset.path=new.npz"))
    if network == "diamond":
        assert "learned weights" in control["description"]
        assert control["accuracy"] > 0.85
    else:
        assert control["accuracy"] is None
        assert "control was not computed" in capsys.readouterr().out


def test_summary_quotes_the_strongest_score_and_its_subset():
    metrics = build_score(0.9, scored_on="validation", no_answer=0) | {
        "naive_bayes": build_score(0.6),
        "nearest_neighbours": build_score(0.95, n_test=20),
        "controls": {
            "non_spiking": build_score(0.92, description="k-means"),
            FORWARD_PASS_CONTROL: build_score(0.99),
        },
    }
    summary, control_line, _ = format_scores(metrics)
    assert "50 validation samples" in summary
    assert "5 nearest neighbours 95.0% (R_K 0.500, scored on 20 of the 50 samples)" in summary
    assert control_line == "Non-spiking control (k-means): 92.0% (R_K 0.500)."
    del metrics["nearest_neighbours"]
    assert find_strongest(metrics)[0] == "non-spiking control (k-means)"


def test_scnn_control_is_its_rate_network(cli, tmp_path):
    pytest.importorskip("torch")
    y = np.arange(90) % 2
    X = 0.3 * np.random.default_rng(0).random((90, 4, 4)) + 0.7 * np.eye(4)[3 * y][:, None]
    np.savez(tmp_path / "bars.npz", X=X, y=np.where(np.arange(90) % 7, y, 1 - y))
    settings = "network=scnn", "network.layers=conv4-pool2", "network.learning_rate=0.02"
    directory = cli(*QUICK, *settings, "dataset=arrays", "dataset.path=bars.npz")
    control = json.loads((directory / "metrics.json").read_text())["controls"]["non_spiking"]
    model = networks.SpikingClassifier.load(directory / "model.npz")
    data = Arrays(path="bars.npz").load()
    assert "rate network" in control["description"]
    assert 0.6 < control["accuracy"] == np.mean(model.predict_rates(data.X_test) == data.y_test) < 1
    missing = score_controls(model, data, None)["non_spiking"]  # as for a model from a NIR file
    assert missing["accuracy"] is None
    assert "no rate network" in missing["description"]
