"""Tests on the board that the user's sPyNNaker configuration names: `make test-board`."""

import json
import os

import pytest

# They check the conventions that were taken from sPyNNaker's source, so they matter most here.
from tests.backends.spinnaker.test_engine import (  # noqa: F401
    test_chain_spike_times_match_nest,
    test_stdp_updates_match_reference,
    test_voltages_match_reference,
)
from tests.backends.spinnaker.test_stdp import (  # noqa: F401
    test_on_chip_window_matches_closed_form_except_at_lag_zero,
    test_plastic_synapse_transmits_at_every_delay,
    test_weights_include_potentiation_after_the_last_presynaptic_spike,
    test_window_network_measures_both_sides_on_the_chip,
)

pytestmark = [
    pytest.mark.skipif(os.getenv("SNNEXP_BOARD") != "1", reason="needs a board: make test-board"),
    pytest.mark.filterwarnings("error:The board reported"),
]

DIGITS = ("dataset.n_train=1500", "dataset.n_test=250")


@pytest.fixture
def home():
    """Keep the user's home directory, which the other tests replace."""


def read_accuracy(directory):
    metrics = json.loads((directory / "metrics.json").read_text())
    assert "not reported" not in metrics["backend"].get("SpiNNaker provenance", {}).values()
    return metrics["accuracy"]


def test_saved_model_accuracy_matches_simulator(cli):
    trained = cli("backend=numba", *DIGITS)
    tested = cli("task=evaluate", f"model={trained}/model.npz", "backend=spinnaker")
    assert read_accuracy(tested) == pytest.approx(read_accuracy(trained), abs=0.03)


def test_diamond_learns_on_the_chip(cli):
    assert read_accuracy(cli("backend=spinnaker", *DIGITS)) > 0.75
