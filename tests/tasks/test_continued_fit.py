"""task=fit on a saved model, and the check of a saved model's input range."""

import json

import numpy as np
import pandas as pd
import pytest

from snnexp import SpikingClassifier
from tests.support.stored_models import FORMAT1_MODELS

QUICK = ["backend=numba", "report=false", "workers=1"]
NETWORK = ["network=diamond", "network.min_showings=0", "network.n_receptors=10"]


def select_table(name):
    return ["dataset=table", f"dataset.path={name}.csv", "dataset.label=y"]


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


def read_rows(directory):
    return set(pd.read_csv(directory / "predictions.csv")["index"])


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    y = np.arange(100) % 2
    values = rng.normal(10 + 3 * y[:, None], 1, (100, 3))
    return pd.DataFrame(values, columns=["a", "b", "c"]).assign(y=y)


@pytest.fixture
def first(cli, table):
    table[:60].to_csv("first.csv", index=False)
    return cli(*QUICK, *NETWORK, *select_table("first"))


@pytest.fixture
def run_task(cli):
    return lambda task, directory, *overrides: cli(
        f"task={task}", f"model='{directory}/model.npz'", *QUICK, *overrides
    )


def test_same_data_adds_epochs_and_keeps_test_set(first, run_task):
    second = run_task("fit", first, "network=diamond", "network.epochs=2")
    before, after = (SpikingClassifier.load(run / "model.npz") for run in (first, second))
    assert (before.history_.epochs, after.history_.epochs) == (1, 3)
    assert not np.array_equal(before.state_["weights"], after.state_["weights"])
    assert read_rows(second) == read_rows(first)
    assert read_metrics(second)["n_train"] == 48
    with pytest.raises(SystemExit, match="was trained on 12 of these 12"):
        run_task("fit", first, "dataset.fold=1")


def test_no_sample_of_either_training_is_tested(first, run_task, table):
    table.to_csv("all.csv", index=False)  # includes the first file's training and test rows
    table[::-1].to_csv("reversed.csv", index=False)
    second = run_task("fit", first, *select_table("all"))
    fold = read_rows(run_task("fit", first, *select_table("all"), "dataset.test_seen=true"))
    held_out = fold - (set(range(60)) - read_rows(first))
    assert read_rows(second) == held_out != fold
    assert read_metrics(second)["n_train"] == 100 - len(held_out)
    assert read_rows(run_task("evaluate", second)) == held_out
    assert read_rows(run_task("evaluate", second, *select_table("first"))) == fold & read_rows(
        first
    )
    rows = read_rows(run_task("evaluate", second, *select_table("reversed")))
    assert {99 - row for row in rows} == held_out


def test_training_in_python_is_reported_as_unrecorded(first, run_task, table, tmp_path, capsys):
    model = SpikingClassifier.load(first / "model.npz")
    model.partial_fit(table.to_numpy()[:, :3], table.y).save(tmp_path / "model.npz")
    assert read_metrics(run_task("evaluate", tmp_path))["n_train"] is None
    assert "no record of some of its training samples" in capsys.readouterr().err


def test_format1_model_is_continued_on_its_own_split(run_task):
    stored = FORMAT1_MODELS.parent / "finished"
    metrics = read_metrics(run_task("fit", stored))
    assert metrics["n_train"] == read_metrics(stored)["n_train"]
    assert metrics["accuracy"] > 0.8


def test_invalid_continuation_is_rejected(cli, first, run_task, table):
    with pytest.raises(SystemExit, match="add task=evaluate; to continue its training"):
        cli(f"model='{first}/model.npz'", *QUICK)
    with pytest.raises(SystemExit, match="lsm is fitted on all samples at once"):
        cli("task=fit", f"model='{FORMAT1_MODELS}/lsm.npz'", *QUICK)
    table.assign(y=table.y + 1).to_csv("new.csv", index=False)
    with pytest.raises(SystemExit, match="cannot add the classes '2'"):
        run_task("fit", first, *select_table("new"))


@pytest.mark.parametrize("task", ["predict", "fit"])
def test_column_in_other_units_is_rejected(task, first, run_task, table):
    table.assign(b=table.b * 1000).to_csv("new.csv", index=False)
    with pytest.raises(
        SystemExit, match=r"Column 'b' ranges from .* about \d+ to \d+ in the train"
    ):
        run_task(task, first, *select_table("new"))


def test_predict_marks_rows_far_outside_training_range(first, run_task, table, capsys):
    table.loc[[3, 5], "c"] = -999
    table.to_csv("new.csv", index=False)
    directory = run_task("predict", first, *select_table("new"))
    marks = pd.read_csv(directory / "predictions.csv")["out_of_range"].dropna()
    assert marks.to_dict() == {3: "c", 5: "c"}
    assert "Column 'c' ranges from -999" in capsys.readouterr().err
    table.assign(b=table.b * 1000).to_csv("new.csv", index=False)
    forced = run_task("predict", first, *select_table("new"), "dataset.allow_out_of_range=true")
    assert read_metrics(forced)["out_of_range"] == 100
