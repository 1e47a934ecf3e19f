"""Input, read-out, saved models and the command line of network=nir."""

import json

import nir
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from snnexp import NirClassifier, SpikingClassifier
from snnexp.errors import InputError, UnsupportedError
from snnexp.networks.timeline import Timeline
from tests.support.nir_graphs import (
    DT,
    add_branch,
    build_affine,
    build_graph,
    build_neuron,
    fit_graph,
    run_graph,
)


def build_relay_graph(shape=(3,), **cell_parameters):
    """Each input value drives one cell."""
    cells = build_neuron("IF", int(np.prod(shape)), **cell_parameters)
    return build_graph(shape, {"flatten": nir.Flatten(np.array(shape), 0), "cells": cells})


@pytest.fixture
def series():
    """Three classes, each with one channel that fires more."""
    y = np.arange(30) % 3
    return np.random.default_rng(0).random((30, 12, 3)) < 0.1 + 0.7 * np.eye(3)[y, None], y


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.poisson(1.0, shape),
        lambda rng, shape: rng.integers(-3, 4, shape),
        lambda rng, shape: rng.normal(0.3, 1, shape),
    ],
)
def test_counts_and_real_values_reach_graph(tmp_path, draw):
    rng = np.random.default_rng(0)
    graph = build_graph([4], {"w": build_affine(rng, 4, 3), "cells": build_neuron("LIF", 3, rng)})
    add_branch(graph, "input", {"direct": nir.Linear(rng.normal(size=(3, 4)))}, "output")
    X = draw(rng, (3, 20, 4))
    model = fit_graph(graph, tmp_path, X, input_bits=24)
    assert_allclose(model.simulate_output(X), run_graph(graph, X)["output"], atol=1e-5)


def test_sample_without_time_axis_is_scaled_and_repeated(tmp_path):
    X, graph = np.array([[40, 90, 250], [130, 10, 70]]), build_relay_graph()
    model = fit_graph(graph, tmp_path, X, input_mean=10, input_std=256, steps=9)
    frames = np.repeat((X[:, None] - 10) / 256, 9, axis=1)
    assert_array_equal(model.simulate_output(X), run_graph(graph, frames)["output"])


def test_rate_code_sets_spikes_per_step(tmp_path):
    X = np.array([[0.1, 0.5, 1.0], [0.3, -1.0, 0.0]])
    model = fit_graph(build_relay_graph(v_threshold=0.5), tmp_path, X, input_code="rate", steps=40)
    assert_allclose(model.transform(X), 40 * X.clip(0), atol=1)


@pytest.mark.parametrize("value", [2, 0.5, -1])
def test_value_outside_input_code_raises_until_range_is_set(tmp_path, series, value):
    model, X = fit_graph(build_relay_graph(), tmp_path, *series), np.full((1, 12, 3), value)
    with pytest.raises(InputError, match=rf"input value {value:g}.*network\.input_range"):
        model.predict(X)
    model.set_params(input_range=[-1, 2])
    assert_array_equal(model.simulate_output(X), run_graph(build_relay_graph(), X)["output"])


def test_channel_order_for_flat_input_must_be_stated(tmp_path):
    X = np.random.default_rng(0).random((2, 3, 5, 6, 2)) < 0.5
    graph = build_relay_graph([60], v_threshold=0.5)
    with pytest.raises(InputError, match=r"two orders\. Set network\.channels_last"):
        fit_graph(graph, tmp_path, X)
    for channels_last, frames in (False, X), (True, np.moveaxis(X, -1, 2)):
        model = fit_graph(graph, tmp_path, X, channels_last=channels_last)
        assert_array_equal(model.simulate_output(X), frames.reshape(2, 3, 60))


@pytest.mark.parametrize("shape", [(2, 3, 12), (2, 6), (2, 4, 5, 2, 6)])
def test_sample_of_other_shape_raises(tmp_path, shape):
    graph = build_relay_graph([2, 6, 5] if len(shape) > 3 else [3])
    with pytest.raises(InputError, match="The graph takes frames of shape"):
        fit_graph(graph, tmp_path, np.zeros(shape))


@pytest.mark.parametrize("backend", ["numba", "nest"])
@pytest.mark.parametrize("reset", ["zero", "subtract"])
def test_potential_equal_to_threshold_fires_only_if_set(tmp_path, backend, reset):
    X, graph = np.ones((2, 12, 3)), build_relay_graph(v_threshold=3)
    model = fit_graph(graph, tmp_path, X, backend=backend, reset=reset)
    steps = [3, 7, 11] if reset == "zero" else [3, 6, 9]
    assert np.flatnonzero(model.simulate_output(X)[0, :, 0]).tolist() == steps
    model.set_params(fires_at_threshold=True)
    assert np.flatnonzero(model.simulate_output(X)[0, :, 0]).tolist() == [2, 5, 8, 11]


@pytest.mark.parametrize(("readout", "reduce"), [("sum", np.sum), ("max", np.max), ("last", None)])
def test_exponential_integrator_output_follows_closed_form(tmp_path, series, readout, reduce):
    X, y = series
    graph = build_graph(
        [3], {"cells": build_neuron("Threshold", 3), "li": build_neuron("LI", 3, tau=5, r=2)}
    )
    graph.metadata = {"dt": 2.0}
    model = fit_graph(graph, tmp_path, X, y, discretisation="exponential", readout=readout)
    lags, decay = np.subtract.outer(np.arange(12), np.arange(12)), np.exp(-2 / 5)
    expected = np.tril(2 * (1 - decay) * decay**lags) @ X
    scores = reduce(expected, axis=1) if reduce else expected[:, -1]
    assert_allclose(model.decision_function(X), scores, atol=2e-4)


@pytest.mark.parametrize(
    ("labels", "settings", "expected"),
    [
        (["b", "c", "a", "d"], {}, ["a", "b", "c", "d"]),
        (["10", "2", "1", "3"], {}, ["1", "2", "3", "10"]),
        ([0, 2, 0, 2], {}, [0, -1, 2, -1]),
        (["x", "y", "x", "y"], {"classes": ["y", "w", "x", "z"]}, ["y", "", "x", ""]),
        (["x", "y", "x", "y"], {"neurons_per_class": 2}, ["x", "x", "y", "y"]),
    ],
)
def test_outputs_are_assigned_to_labels(tmp_path, labels, settings, expected):
    X = np.eye(4)
    model = fit_graph(build_relay_graph([4]), tmp_path, X, labels, steps=3, **settings)
    assert model.predict(X).tolist() == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "scores 3 classes, but the data has 2"),
        ({"classes": ["a", "c", "d"]}, "lacks the label 'b'"),
        ({"classes": ["a", "b", "a"]}, "must not repeat"),
        ({"neurons_per_class": 2}, "does not divide"),
        ({"node_resets": {"cell": "zero"}}, "Did you mean 'cells'"),
        ({"input_range": [1, 0]}, r"must be \[LOW,HIGH\]"),
        ({"epochs": 2}, r"does not use network\.epochs"),
    ],
)
def test_invalid_setting_raises(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        fit_graph(build_relay_graph(), tmp_path, np.eye(3)[:2], ["a", "b"], **settings)


def test_saved_model_contains_graph(tmp_path, series):
    X, y = series
    model = clone(fit_graph(build_relay_graph(), tmp_path, X, y)).fit(X, y)
    model.save(tmp_path / "model.npz")
    (tmp_path / "graph.nir").unlink()
    loaded = SpikingClassifier.load(tmp_path / "model.npz")
    assert loaded.score(X, y) == 1
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    loaded.set_params(reset="subtract")
    expected = run_graph(build_relay_graph(), X, "subtract")["output"]
    assert_array_equal(loaded.simulate_output(X), expected)
    with pytest.raises(InputError, match="fit a new model"):
        loaded.set_params(path="other.nir").predict(X)


def test_backend_without_restart_gets_one_run_per_sample(tmp_path, series, monkeypatch):
    model, batch_sizes = fit_graph(build_relay_graph(), tmp_path, *series), []
    monkeypatch.setattr(type(model.backend), "can_restart", False)
    show = Timeline.show
    monkeypatch.setattr(Timeline, "show", lambda t, s: batch_sizes.append(len(s)) or show(t, s))
    model.predict(series[0][:3])
    assert batch_sizes == [1, 1, 1]


def test_subtractive_reset_is_rejected_for_spinnaker():
    with pytest.raises(UnsupportedError, match="spinnaker cannot run SRM_curr_exp"):
        NirClassifier(path="", reset="subtract", backend="spinnaker").validate_backend(False)


@pytest.fixture
def arguments(tmp_path, series):
    cells = build_neuron("CubaLIF", 3, tau_mem=4 * DT, r=4)
    graph = build_graph([3], {"cells": cells, "last": build_neuron("IF", 3)})
    add_branch(graph, "cells", {"inhibition": nir.Linear(0.2 * (np.eye(3) - 1))}, "cells")
    nir.write(tmp_path / "graph.nir", graph)
    np.savez(tmp_path / "data.npz", X=series[0], y=series[1])
    return "network=nir", "network.path=graph.nir", "dataset=arrays", "dataset.path=data.npz"


def test_command_scores_graph_beside_control_and_notices_changed_file(cli, tmp_path, arguments):
    overrides = *arguments, "backend=numba", "report=false", "workers=1"
    run = cli(*overrides)
    metrics = json.loads((run / "metrics.json").read_text())
    assert (metrics["accuracy"], metrics["n_train"]) == (1, None)
    assert "GRU" in metrics["controls"]["non_spiking"]["description"]
    assert metrics["controls"]["non_spiking"]["accuracy"] > 0.8
    nir.write(tmp_path / "graph.nir", build_relay_graph())
    with pytest.raises(SystemExit, match="other"):
        cli(*overrides, directory=run)
    with pytest.raises(SystemExit, match=r"does not read network\.path again"):
        cli("task=evaluate", f"model='{run}/model.npz'", "network=nir", "network.path=other.nir")


def test_recurrent_and_perfect_integrator_cells_map_on_virtual_board(
    cli, tmp_path, arguments, monkeypatch
):
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"):  # away from a lab's real board
        monkeypatch.setenv(name, str(tmp_path))
    with pytest.warns(RuntimeWarning, match="last gets tau_m=4096 ms"):
        run = cli(*arguments, "backend=spinnaker", "backend.virtual=true", "report=false")
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["spinnaker"]["testing"]["mapping"]["cores"] >= 4
    assert not metrics["overloads"]
    assert metrics["estimate"]["accuracy"] == 1
