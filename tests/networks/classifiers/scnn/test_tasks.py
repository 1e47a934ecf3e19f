"""The command line and the report."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from snnexp import SpikingClassifier
from snnexp.analysis.conversion import apply_alpha_filter
from snnexp.datasets import Arrays

QUICK = ("network=scnn", "network.layers=conv4-pool2", "network.n_calibration=30", "workers=1")
VIRTUAL = ("backend=spinnaker", "backend.virtual=true")


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


@pytest.fixture
def data(tiles, tmp_path):
    X, y = tiles
    y = np.where(np.arange(len(y)) % 7, y, np.roll(y, 1))  # some labels are wrong
    np.savez(tmp_path / "tiles.npz", X=X, y=y)
    return "dataset=arrays", f"dataset.path={tmp_path}/tiles.npz"


def test_report_compares_spiking_and_rate_networks(cli, data, tmp_path):
    directory = cli(*QUICK, *data, "backend=numba", "network.learning_rate=0.02")
    found, page = read_metrics(directory)["conversion"], (directory / "report.html").read_text()
    figures = {path.stem for path in (directory / "figures").iterdir()}
    assert figures >= {"confusion_spiking", "confusion_cnn", "confusion_baseline", "validation"}
    assert figures >= {"rate_correlation", "output_traces", "accuracy_over_time"}
    assert "Diseased is adenoma, carcinoma" in page
    assert "Synaptic events per multiply-add" in page
    assert found["multiply_adds"] == 10 * 8 * 27 * 4 + 5 * 4 * 4 * 3
    assert min(found["rate_correlation"].values()) > 0.9
    assert found["latency"][0]["accuracy"] == 0
    assert found["latency"][-1]["accuracy"] == found["spiking"]["accuracy"] > 0.7

    table = pd.read_csv(directory / "predictions.csv").query("label != 'healthy'")
    assert found["spiking"]["called_healthy"] == (table.prediction == "healthy").mean() > 0
    model, split = SpikingClassifier.load(directory / "model.npz"), Arrays(path="tiles.npz").load()
    assert found["cnn"]["accuracy"] == np.mean(model.predict_rates(split.X_test) == split.y_test)

    saved = f"model={directory}/model.npz"
    named = read_metrics(cli("task=evaluate", saved, "backend=numba", "report=false", *data))
    assert named["conversion"]["spiking"] == found["spiking"]
    assert len(pd.read_csv(cli("task=predict", saved, *data, "backend=numba") / "predictions.csv"))


def test_network_maps_on_virtual_board(cli, model, tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"):  # away from a lab's real board
        monkeypatch.setenv(name, str(tmp_path))
    model.save(tmp_path / "model.npz")
    found = read_metrics(cli("task=evaluate", "model=model.npz", "dataset.n_test=30", *VIRTUAL))
    assert found["estimate"]["agreement"] > 0.9
    assert found["estimate"]["accuracy"] > 0.8
    errors = [row["largest_error"] for row in found["spinnaker"]["testing"]["quantisation"]]
    assert 0 < max(errors) < 0.02


def test_alpha_filter_matches_closed_form():
    pulse, times = np.eye(2000, 1) / 0.1, np.arange(2000) * 0.1
    assert_allclose(
        apply_alpha_filter(pulse, 5, 0.1)[:, 0], times / 25 * np.exp(-times / 5), rtol=0.03
    )
