"""Classifiers on the SpiNNaker stand-in, run through the command line."""

import json
import subprocess
import sys

import numpy as np
import pytest

from snnexp import DiamondClassifier, SpikingClassifier
from snnexp.backends.choice import Spinnaker
from snnexp.errors import InputError
from snnexp.networks.serialization import read_model, write_model

BOARD = ("backend=spinnaker", "backend.spalloc_server=pool.invalid", "backend.spalloc_user=someone")
IRIS = ("dataset=iris", "report=false")


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


def read_predictions(directory):
    return np.array((directory / "predictions.csv").read_text().splitlines()[1:])


def test_diamond_trains_on_the_chip_and_tests_with_frozen_weights(cli, board):
    digits = ("dataset.n_train=500", "dataset.n_test=200", "network.n_receptors=100")
    builds = ("network.min_showings=2000", "network.samples_per_build=1000")
    directory = cli(*BOARD, *digits, *builds, "report=false")
    assert read_metrics(directory)["accuracy"] > 0.7
    plastic = [[g for g in request.network.projections if g.rule] for request in board.requests]
    first, second = (groups[0].weights for groups in plastic if groups)
    assert np.ptp(first) == 0 < np.ptp(second)  # the second build continues from the first
    assert not plastic[-1]
    assert read_metrics(directory)["backend"]["SpiNNaker provenance"]["saturated inputs"] == 0


@pytest.mark.parametrize("network", ["diamond", "schmuker", "diehl"])
def test_simulator_model_gives_matching_predictions(cli, board, network):
    data = ("dataset.n_train=400", "dataset.n_test=100", "report=false")
    trained = cli(f"network={network}", "backend=numba", *data)
    tested = cli("task=evaluate", f"model={trained}/model.npz", *BOARD, "report=false")
    assert board.requests
    assert np.mean(read_predictions(trained) == read_predictions(tested)) >= 0.9


@pytest.mark.parametrize("network", ["schmuker", "diehl"])
def test_host_training_is_rejected_with_an_alternative(cli, board, network):
    with pytest.raises(SystemExit, match=r"backend=numba.*task=evaluate.*backend=spinnaker"):
        cli(f"network={network}", *BOARD, *IRIS)
    assert not board.requests


def test_lost_spikes_are_warned_about_and_reported(cli, board):
    trained = cli("backend=numba", "network.min_showings=0", *IRIS)
    board.counts = {"dropped packets": 1234, "timer overruns": None}
    board.warnings = ["The router on <0, 0> has dropped packets."]
    with pytest.warns(RuntimeWarning, match="1,234 dropped packets.*time_scale_factor"):
        directory = cli("task=evaluate", f"model={trained}/model.npz", *BOARD)
    provenance = read_metrics(directory)["backend"]["SpiNNaker provenance"]
    assert (provenance["dropped packets"], provenance["timer overruns"]) == (1234, "not reported")
    page = (directory / "report.html").read_text()
    assert "1,234" in page and "The router on &lt;0, 0&gt;" in page
    assert "pool.invalid" not in page


def test_board_model_omits_host_and_loads_without_spynnaker(cli, board):
    path = cli(*BOARD, "network.min_showings=0", *IRIS) / "model.npz"
    header = json.dumps(read_model(path)[0])
    assert "spinnaker" in header and "pool.invalid" not in header and "someone" not in header
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["spynnaker", "spinn_utilities", "appdirs"]))
from snnexp import SpikingClassifier
from snnexp.backends.choice import Spinnaker
print(SpikingClassifier.load({str(path)!r}).backend.name)
Spinnaker().load()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "nest\n"
    assert "pip install '.[spinnaker]'" in result.stderr


def test_model_file_cannot_select_a_board(cli, board):
    path = cli("backend=numba", "network.min_showings=0", *IRIS) / "model.npz"
    header, arrays = read_model(path)
    stored_backend = {"name": "spinnaker", "settings": {"host": "stored.invalid"}}
    header["network"]["settings"]["backend"] = stored_backend
    write_model(path, header, arrays)
    assert SpikingClassifier.load(path).backend.name == "nest"
    with pytest.raises(SystemExit, match="No SpiNNaker board is named"):
        cli("task=evaluate", f"model={path}", "backend=spinnaker")
    assert not board.requests


def test_virtual_board_rejects_fit():
    with pytest.raises(InputError, match="simulates nothing"):
        DiamondClassifier(backend=Spinnaker(virtual=True)).fit([[0.0], [1.0]], [0, 1])
