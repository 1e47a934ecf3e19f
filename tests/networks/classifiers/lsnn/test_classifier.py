"""LSNNClassifier, through its public interface."""

import json
import subprocess
import sys
from copy import copy

import numpy as np
import pytest
from sklearn.base import clone

from experiments.lsnn import recall
from snnexp import LSNNClassifier, SpikingClassifier
from snnexp.analysis.diagnostics import diagnose_run
from snnexp.analysis.evaluation import Evaluation
from snnexp.analysis.recording import Recording
from snnexp.datasets import Iris
from snnexp.errors import InputError, SnnexpError, UnsupportedError
from snnexp.networks import training
from snnexp.networks.classifiers.lsnn.classifier import FORWARD_PASS_CONTROL
from snnexp.networks.classifiers.lsnn.training import BpttOptimiser
from tests.support.stored_models import FORMAT1_MODELS


def build_classifier(**settings):
    defaults = {"backend": "numba", "workers": 1, "n_neurons": 24, "duration": 60.0, "epochs": 8}
    return LSNNClassifier(**defaults | {"min_showings": 0, "batch_size": 16} | settings)


def generate_sweeps(n, seed):
    """A bump that moves up or down six channels. Only the order in time tells which."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    bumps = np.exp(-((np.linspace(-1, 6, 20)[:, None] - np.arange(6)) ** 2))
    X = np.array([bumps, bumps[::-1]])[y] + rng.normal(0, 0.1, (n, 20, 6))
    return X, np.array(["up", "down"])[y]


def compute_mean_rate(model, X):
    spikes = np.mean([len(response["recurrent"].ids) for response in model.simulate(X)])
    return 1000 * spikes / model.n_neurons / model.duration


@pytest.fixture(scope="module")
def model():
    return build_classifier().fit(*generate_sweeps(128, 0))


@pytest.mark.needs_nest
def test_learns_temporal_order_and_nest_matches_forward_pass(model, tmp_path):
    X, y = generate_sweeps(40, 1)
    model.save(tmp_path / "model.npz")
    answers = SpikingClassifier.load(tmp_path / "model.npz", backend="nest").predict(X)
    assert np.mean(answers == y) > 0.9
    assert np.array_equal(answers, model.controls(X)[FORWARD_PASS_CONTROL])
    assert not np.diagonal(model.weights_[6:]).any()


def test_spikes_are_independent_of_sample_order(model):
    X, _ = generate_sweeps(6, 1)
    forward_order, reverse_order = (
        [np.column_stack(r["recurrent"]).tolist() for r in model.simulate(rows)]
        for rows in (X, X[::-1])
    )
    assert all(forward_order)
    assert forward_order == reverse_order[::-1]


def test_adaptation_retains_item_for_fifteen_membrane_time_constants():
    rng = np.random.default_rng(0)
    train, test = recall(256, 300, rng), recall(100, 300, rng)
    adapting, plain = (
        build_classifier(
            duration=400.0, window=50.0, n_neurons=48, epochs=15, adaptive=fraction
        ).fit(*train)
        for fraction in (0.5, 0.0)
    )
    assert adapting.score(*test) > 0.9
    assert plain.score(*test) < 0.5
    assert (adapting.decode_predictions_at(adapting.simulate(test[0]), 340) == -1).all()


@pytest.mark.parametrize("target", [15.0, 80.0])
def test_rate_penalty_drives_rates_to_target(target):
    X, y = generate_sweeps(128, 0)
    model = build_classifier(target_rate=target, rate_penalty=10.0, epochs=15).fit(X, y)
    assert compute_mean_rate(model, X[:30]) == pytest.approx(target, rel=0.25)


@pytest.mark.parametrize("encoder", ["poisson", "population", "first_spike"])
def test_learns_static_rows_with_each_encoder_kind(encoder):
    iris = Iris().load()
    model = build_classifier(encoder=encoder, epochs=30).fit(iris.X_train, iris.y_train)
    assert model.score(iris.X_test, iris.y_test) > 0.75


def test_weight_shape_mismatch_raises_input_error(model):
    with pytest.raises(InputError, match=r"network\.n_neurons"):
        copy(model).set_params(n_neurons=25).controls(generate_sweeps(2, 1)[0])


def test_silent_network_predicts_no_answer(model):
    assert model.predict(np.full((1, 20, 6), -9.0)).tolist() == [""]


def test_training_is_deterministic_per_seed(model):
    same, other = (
        clone(model).set_params(seed=s).fit(*generate_sweeps(128, 0)).state_ for s in (0, 1)
    )
    assert np.array_equal(model.weights_, same["weights"])
    assert not np.array_equal(model.weights_, other["weights"])


def test_resumed_training_equals_uninterrupted_training(model, tmp_path, monkeypatch):
    learn, updates = BpttOptimiser.train_batch, []

    def interrupted(*arguments):
        updates.append(1)
        if len(updates) == 28:
            raise KeyboardInterrupt
        return learn(*arguments)

    monkeypatch.setattr(BpttOptimiser, "train_batch", interrupted)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt):
        build_classifier().fit(*generate_sweeps(128, 0), tmp_path / "checkpoint.npz")
    resumed = build_classifier().fit(*generate_sweeps(128, 0), tmp_path / "checkpoint.npz")
    assert len(updates) == 28 + 5 * 8  # three of the eight epochs were done
    assert resumed.state_.keys() == model.state_.keys()
    assert all(np.array_equal(value, resumed.state_[key]) for key, value in model.state_.items())
    assert np.array_equal(resumed.learning_curve_, model.learning_curve_)


def test_format1_model_gives_stored_predictions_without_pytorch():
    script = """
import sys, numpy as np, snnexp
model, expected = snnexp.SpikingClassifier.load("lsnn.npz"), np.load("lsnn_expected.npz")
for answers in model.predict(expected["X"]), *model.controls(expected["X"]).values():
    assert np.array_equal(answers, expected["answers"])
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=FORMAT1_MODELS, check=True)


def test_training_without_pytorch_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, BpttOptimiser.__module__)
    with pytest.raises(SnnexpError, match=r"\[deep\]"):
        build_classifier().fit(*generate_sweeps(8, 0))


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"backend": "spinnaker"}, UnsupportedError, "SRM_curr_exp.*backend=nest"),
        ({"rest": 6.0, "tau_refrac": 3.0}, InputError, "network.rest.*at least 7"),
        ({"window": 61.0}, InputError, "network.window must not exceed"),
        ({"window": 0.5}, InputError, "network.window must be a whole number"),
        ({"tau_m": 0.5}, InputError, "network.tau_m"),
        ({"encoder": "synchrony"}, InputError, "coincidence"),
        ({"vote": "first_spike"}, InputError, "network.vote"),
        ({"n_neurons": 10**6}, InputError, "GB of memory"),
        ({"dampening": 1e4}, InputError, "overflowed.*network.dampening"),
        ({"max_rate": 1e-9}, InputError, "no input spike"),
    ],
)
def test_unsupported_settings_raise(settings, error, message):
    with pytest.raises(error, match=message):
        build_classifier(**settings).fit(*generate_sweeps(8, 0))


@pytest.mark.needs_nest
def test_cli_reports_control_and_reloads_model(cli, tmp_path, capsys):
    X, y = generate_sweeps(100, 0)
    np.savez(tmp_path / "sweeps.npz", X=X, y=y)
    data = "dataset=arrays", "dataset.path=sweeps.npz"
    sizes = "network.n_neurons=24", "network.duration=60", "network.min_showings=0"
    run = cli("network=lsnn", "backend=numba", "workers=1", *sizes, *data)
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["accuracy"] == metrics["controls"][FORWARD_PASS_CONTROL]["accuracy"] > 0.9
    assert FORWARD_PASS_CONTROL in (run / "report.html").read_text()
    saved = f"model={run / 'model.npz'}", "report=false", "workers=1"
    compared = cli("task=compare", "backends=[nest,numba]", *saved)
    assert json.loads((compared / "metrics.json").read_text())["agreement"] == 1
    assert (compared / "predictions.csv").read_text() == (run / "predictions.csv").read_text()
    with pytest.raises(SystemExit) as stop:
        cli("task=evaluate", "backend=numba", "network.n_neurons=9", *saved)
    assert "network.n_neurons" in f"{stop.value}{capsys.readouterr().err}"


def test_diagnosis_omits_ties_for_readout_classifier():
    X, y = generate_sweeps(20, 0)
    model = build_classifier().initialise(X, y)
    tested, recorded = (
        Evaluation.from_samples(model, X, y),
        Recording.from_model(model, X, repeat=False),
    )
    found = [
        row["symptom"] for row in diagnose_run(tested, recorded, {"naive_bayes": {"accuracy": 1}})
    ]
    assert "below_baseline" in found
    assert "ties" not in found
