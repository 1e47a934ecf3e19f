"""LiquidClassifier and LiquidForecast, through their public interfaces."""

import json
from importlib import import_module

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score

from snnexp import LiquidClassifier, LiquidForecast
from snnexp.errors import InputError, UnsupportedError
from snnexp.networks.classifiers.lsm.liquid import NO_LIQUID_CONTROL
from snnexp.spikes import compute_spike_overlap


def build_classifier(**settings):
    defaults = {"backend": "numba", "grid": [5, 5, 5], "duration": 100.0, "workers": 1}
    return LiquidClassifier(**defaults | settings)


def generate_two_bits(n, seed):
    """Rasters in which one of two groups of channels fires, and then again one of the two."""
    rng = np.random.default_rng(seed)
    bits = rng.integers(2, size=(n, 2))
    active = (bits[..., None] == np.arange(2)).repeat(8, axis=-1).repeat(50, axis=1)
    return active & (rng.random(active.shape) < 0.1), bits


def generate_moving_bars(frames=3000):
    """Bars that cross a strip of pixels at one pixel in 50 ms, as Poisson events."""
    rng = np.random.default_rng(0)
    positions = (np.arange(frames)[:, None] // 50 - np.arange(8)) % 6
    rates = 0.3 * (positions[:, None, :, None] == np.arange(2))
    return rng.poisson(rates.repeat(2, axis=1))


def test_temporal_xor_requires_liquid():
    (X, bits), (new, answers) = generate_two_bits(200, 0), generate_two_bits(100, 1)
    model = build_classifier(moments=1).fit(X, bits[:, 0] ^ bits[:, 1])
    truth = answers[:, 0] ^ answers[:, 1]
    assert model.score(new, truth) > 0.9
    assert (
        np.mean(model.controls(new)[NO_LIQUID_CONTROL] == truth) < 0.75
    )  # the most that a line can do


def test_predictions_over_time_are_causal():
    (X, bits), (new, answers) = generate_two_bits(200, 0), generate_two_bits(100, 1)
    model = build_classifier(moments=4).fit(X, bits @ [2, 1])
    given = model.predict_over_time(new)
    assert model.moments_.tolist() == [25, 50, 75, 100]
    assert np.mean(given // 2 == answers[:, :1], axis=0).min() > 0.95
    second = np.mean(given % 2 == answers[:, 1:], axis=0)
    assert second[:2].max() < 0.65 < 0.95 < second[2:].min()
    responses = list(model.simulate(new))
    assert np.array_equal(model.decode_predictions_at(responses, 74), given[:, 1])
    assert (model.decode_predictions_at(responses, 24) == -1).all()


def test_raster_spike_times_are_preserved():
    X, bits = generate_two_bits(10, 0)
    response = next(build_classifier(timestep=0.5).fit(X, bits[:, 0]).simulate(X, ["input"]))
    assert np.array_equal(np.column_stack(response["input"][::-1]), np.argwhere(X[0]))


def test_learns_single_channel_of_any_scale_and_phase():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    angles = np.outer(3 + 3 * y, np.linspace(0, 2 * np.pi, 400)) + rng.uniform(0, 7, (200, 1))
    X = 1e4 + 1e-2 * np.sin(angles)
    X[0, 0] = 1e6
    model = build_classifier(channels=1, duration=300.0).fit(X[:140], y[:140])
    assert model.score(X[140:], y[140:]) > 0.9


@pytest.mark.parametrize("encoder", ["regular", "population", "first_spike"])
def test_learns_static_rows_with_each_encoder_kind(encoder):
    assert (
        cross_val_score(build_classifier(encoder=encoder), *load_iris(return_X_y=True), cv=2).mean()
        > 0.75
    )


def test_learns_with_adaptive_neurons():
    X, bits = generate_two_bits(80, 0)
    model = build_classifier(neuron="adaptive_lif").fit(X[:50], bits[:50, 0])
    assert model.score(X[50:], bits[50:, 0]) > 0.9


@pytest.mark.parametrize("backend", ["nest", "brian2"])
def test_saved_model_spikes_agree_across_simulators(backend, tmp_path, monkeypatch):
    if backend == "brian2":
        monkeypatch.setitem(import_module("brian2").prefs, "codegen.target", "numpy")
    X, bits = generate_two_bits(40, 0)
    model = build_classifier(rest=20.0).fit(X, bits[:, 0])
    model.save(tmp_path / "model.npz")
    other = LiquidClassifier.load(tmp_path / "model.npz", backend=backend, seed=5)
    for actual, reference in zip(model.simulate(X[:2]), other.simulate(X[:2]), strict=True):
        assert len(actual["liquid"].ids) > 100
        assert compute_spike_overlap(actual["liquid"], reference["liquid"], 1.0) > 0.98


def test_training_is_deterministic_per_seed():
    X, bits = generate_two_bits(20, 0)
    first, same, other = (
        model.fit(X, bits[:, 0]).state_["liquid.weights"]
        for model in (build_classifier(), clone(build_classifier()), build_classifier(seed=1))
    )
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"backend": "spinnaker"}, UnsupportedError, "TsodyksMarkramSynapse.*backend=nest"),
        ({"duration": 50.0}, InputError, "network.duration=100"),
        ({"channels": 7}, InputError, "does not divide 1600"),
        ({"encoder": "first_spike", "replay": False}, InputError, "cannot follow a series"),
        ({"encoder": "synchrony"}, InputError, "coincidence"),
        ({"vote": "first_spike"}, InputError, "network.vote"),
        ({"epochs": 2}, InputError, "network.epochs"),
        ({"grid": [1000, 1000, 1000]}, InputError, "GB of memory"),
    ],
)
def test_unsupported_settings_raise(settings, error, message):
    X, bits = generate_two_bits(10, 0)
    with pytest.raises(error, match=message):
        build_classifier(**settings).fit(X, bits[:, 0])


def test_cli_reports_control_and_reloads_model(cli, tmp_path, capsys):
    X, bits = generate_two_bits(60, 0)
    np.savez(tmp_path / "bits.npz", X=X, y=bits[:, 0] ^ bits[:, 1])
    data = "dataset=arrays", "dataset.path=bits.npz"
    run = cli("network=lsm", "backend=numba", "network.grid=[5,5,5]", "network.duration=100", *data)
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["accuracy"] > metrics["controls"][NO_LIQUID_CONTROL]["accuracy"]
    assert NO_LIQUID_CONTROL in (run / "report.html").read_text()
    saved = "task=evaluate", f"model={run / 'model.npz'}", "backend=numba", "report=false"
    assert (cli(*saved) / "predictions.csv").read_text() == (run / "predictions.csv").read_text()
    with pytest.raises(SystemExit) as stop:
        cli(*saved, "network.moments=3")
    assert "network.moments" in f"{stop.value}{capsys.readouterr().err}"


def test_forecast_of_moving_bars_approaches_poisson_limit():
    counts = generate_moving_bars()
    result = LiquidForecast(backend="numba").run((counts, 1.0))
    windows = counts.reshape(-1, 50, 2, 8, 2).sum(axis=1)
    assert np.array_equal(result.arrays["truth"], windows[36:])
    last = np.mean((windows[36:] - windows[35:-1]) ** 2)
    assert result.metrics["errors"]["same as the last window"] == pytest.approx(last)
    assert windows.mean() * 0.8 < result.metrics["errors"]["liquid"] < 0.2 * last
    assert result.metrics["liquid_alone"] < 0.2


def test_forecast_is_causal():
    counts = generate_moving_bars(1000)
    changed = np.concatenate([counts[:800], np.ones_like(counts[800:])])
    first, second = (
        LiquidForecast(backend="numba").run((c, 1.0)).arrays for c in (counts, changed)
    )
    same = (first["predicted"] == second["predicted"]).all(axis=(1, 2, 3))
    assert np.array_equal(same, first["starts"] <= 800)


def test_forecast_of_random_events_equals_mean_baseline():
    counts = np.random.default_rng(0).poisson(0.05, (1000, 6, 6, 2))
    metrics = LiquidForecast(backend="numba", window=2.0).run((counts, 1.0)).metrics
    for key in ("relative_error", "without_liquid"):
        assert metrics[key] == pytest.approx(0.5, abs=0.03)  # a variance, against twice that


@pytest.mark.needs_nest
def test_forecast_agrees_with_nest():
    data = generate_moving_bars(500), 1.0
    actual, reference = (LiquidForecast(backend=b).run(data).metrics for b in ("numba", "nest"))
    assert actual["relative_error"] == pytest.approx(reference["relative_error"], rel=0.05)


@pytest.mark.parametrize(
    ("counts", "step", "message"),
    [
        (generate_moving_bars(200), 1.0, "fewer than three windows"),
        (generate_moving_bars(500), 3.0, "must divide"),
        (generate_moving_bars(500)[0], 1.0, "must be counts of shape"),
        (0 * generate_moving_bars(500), 1.0, "no input spike"),
    ],
)
def test_invalid_forecast_recordings_raise_input_error(counts, step, message):
    with pytest.raises(InputError, match=message):
        LiquidForecast(backend="numba").run((counts, step))
