import json

import numpy as np
import pandas as pd
import pytest

from snnexp.datasets import Grasps, Motions
from snnexp.errors import InputError
from snnexp.networks import Grasp
from snnexp.plasticity import Hebb, Stdp

DATA = Grasps(per_grasp=5, split_seed=7).load()[:4]


def write_glove_table(path, lengths=(20, 35, 50, 30, 41)):
    """Write two grasps of varying length for two fingers with two joints each."""
    rows = [
        [grasp, take, 0.01 * frame, *(fraction * np.array(angles))]
        for grasp, angles in (("first", [80, 40, 0, 0]), ("second", [0, 0, 30, 60]))
        for take, length in enumerate(lengths)
        for frame, fraction in enumerate(np.linspace(0, 1, length))
    ]
    columns = ["grasp", "take", "time", "a1", "a2", "b1", "b2"]
    pd.DataFrame(rows, columns=columns).to_csv(path, index=False)
    return {"path": str(path), "label": "grasp", "group_by": "take", "ignore": "time"}


@pytest.mark.parametrize(
    ("settings", "location"), [({}, "simulator"), ({"rule": Hebb(learning_rate=0.001)}, "host")]
)
def test_held_out_grasps_are_replayed(settings, location):
    result = Grasp(backend="numba", **settings).run(DATA)
    angles = result.arrays["angles"].reshape(DATA[2].shape)
    error = np.sqrt(((angles - DATA[2])[:, 1:] ** 2).mean(axis=(1, 2))).mean()
    assert result.metrics["rmse_degrees"] == pytest.approx(error)
    assert error < 5 < 20 < result.metrics["untrained_degrees"]
    assert (result.metrics["right_grasp"], result.metrics["learned_on"]) == (1, location)
    assert not result.problems


def test_replay_is_independent_of_test_demonstrations():
    X, y, X_test, y_test = DATA
    other = X_test.copy()
    other[:, 1:] = 90
    actual, reference = (
        Grasp(backend="numba").run((X[:4], y[:4], x, y_test)) for x in (X_test, other)
    )
    assert actual.arrays["angles"] == pytest.approx(reference.arrays["angles"])


def test_touch_stops_fingers():
    class NoTouch(Grasp, abstract=True):
        def sense(self, observation):
            return super().sense(observation | {"touch": np.zeros(5)})

    with_touch, without_touch = (
        cls(backend="numba", ball=0.03).run(DATA).metrics for cls in (Grasp, NoTouch)
    )
    assert 0 < with_touch["deepest_touch_m"] < without_touch["deepest_touch_m"] / 2


def test_saturated_weights_are_reported():
    rule = Stdp(A_plus=0.02, A_minus=0.01)
    assert "Lower rule.A_plus" in Grasp(backend="numba", rule=rule).run(DATA).problems[0]


@pytest.mark.parametrize("rule", ["hebb", "hebb_decay", "pre_gated", "post_gated", "covariance"])
def test_every_rate_rule_learns_with_defaults(rule):
    metrics = Grasp(backend="numba", rule=rule).run(DATA).metrics
    assert metrics["rmse_degrees"] < metrics["mean_motion_degrees"] + 2


@pytest.mark.needs_nest
def test_backends_agree(cli):
    short = ("dataset.n_train=4", "dataset.n_test=1", "network.duration=500", "report=false")
    runs = json.loads((cli("network=grasp", "task=compare", *short) / "metrics.json").read_text())
    errors = [run["rmse_degrees"] for run in runs["runs"].values()]
    assert errors == pytest.approx([errors[0]] * 3, rel=0.01)
    assert errors[0] < runs["untrained_degrees"] / 2


def test_motions_are_resampled_to_equal_length(tmp_path):
    X, y, X_test, y_test, *_ = Motions(**write_glove_table(tmp_path / "glove.csv")).load()
    assert (len(X), sorted(y_test)) == (8, ["first", "second"])
    assert X[y == "first"] == pytest.approx(np.array([np.linspace(0, [80, 40, 0, 0], 101)] * 4))
    assert X_test[y_test == "second"][0, -1] == pytest.approx([0, 0, 30, 60])


def test_cli_learns_user_demonstrations(cli, tmp_path):
    overrides = [
        f"dataset.{key}={value}" for key, value in write_glove_table(tmp_path / "glove.csv").items()
    ]
    directory = cli(
        "network=grasp", "backend=numba", "network.joints=2", "dataset=motions", *overrides
    )
    metrics = json.loads((directory / "metrics.json").read_text())
    assert metrics["rmse_degrees"] < 3
    assert metrics["right_grasp"] == 1
    assert "ran in the simulator" in (directory / "report.html").read_text()


def test_invalid_tables_are_rejected(tmp_path):
    settings = write_glove_table(tmp_path / "glove.csv", lengths=(9, 1))
    with pytest.raises(InputError, match="'1' of 'first' has only one row"):
        Motions(**settings).load()
    with pytest.raises(InputError, match=r"Set dataset\.group_by"):
        Motions(**settings | {"group_by": None}).load()
    with pytest.raises(InputError, match="non-contiguous rows"):
        Motions(**settings | {"group_by": "time", "ignore": "take"}).load()
    with pytest.raises(InputError, match="no column left"):
        Motions(**settings | {"ignore": ["time", "a1", "a2", "b1", "b2"]}).load()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (np.radians, "must be in degrees"),
        (lambda X: 3 * X, "up to 180"),
        (lambda X: X[..., 1:], r"14 joints.*network\.joints=3"),
        (lambda X: X[:, :1], "shape"),
        (lambda X: X * np.nan, "finite angles"),
    ],
)
def test_invalid_demonstrations_are_rejected(change, message):
    X, y, X_test, y_test = DATA
    with pytest.raises(InputError, match=message):
        Grasp(backend="numba").run((change(X), y, change(X_test), y_test))


@pytest.mark.parametrize("data", [np.zeros((5, 10, 15)), (np.zeros((5, 10, 15)), np.zeros(5))])
def test_unsplit_demonstrations_are_rejected(data):
    with pytest.raises(InputError, match="one tuple"):
        Grasp(backend="numba").run(data)
