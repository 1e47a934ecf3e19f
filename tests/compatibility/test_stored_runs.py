"""Runs, checkpoints, sweeps and models that version 0.1.0 wrote still open, and lose no file."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal

from snnexp import SpikingClassifier

FIXTURES = Path(__file__).parents[1] / "data" / "format1"
COMMANDS = yaml.safe_load((FIXTURES / "commands.yaml").read_text())
COMMON_OVERRIDES = ("backend=numba", "workers=1", "report=false")


@pytest.fixture(autouse=True)
def copy_fixtures(tmp_path):
    """The `cli` fixture runs in `tmp_path`, so the commands' relative paths resolve to the copy."""
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)


def repeat_command(cli, name):
    return cli(*COMMANDS[name].split(), *COMMON_OVERRIDES, directory=Path(name))


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


@pytest.mark.parametrize("name", ["finished", "evaluated", "system", "duplicates"])
def test_repeating_finished_run_is_rejected_and_keeps_every_file(cli, name):
    with pytest.raises(SystemExit, match="another version of snnexp"):
        repeat_command(cli, name)
    assert read_files(Path(name)) == read_files(FIXTURES / name)


def test_checkpoint_resumes_to_weights_of_uninterrupted_run(cli):
    directory = repeat_command(cli, "interrupted")
    actual = SpikingClassifier.load(directory / "model.npz").state_
    expected = SpikingClassifier.load(FIXTURES / "finished" / "model.npz").state_
    partial = SpikingClassifier.load(FIXTURES / "interrupted" / "checkpoint.npz").state_
    tolerance = 0.05 * np.abs(partial["weights"] - expected["weights"]).max()
    assert_allclose(actual["weights"], expected["weights"], atol=tolerance)
    assert read_metrics(directory)["accuracy"] > 0.9


@pytest.mark.parametrize("name", ["sweep", "search"])
def test_repeating_sweep_keeps_every_job_and_summary(cli, name):
    directory = repeat_command(cli, name)
    actual = read_files(directory)
    for path, content in read_files(FIXTURES / name).items():
        if len(path.parts) > 1:
            assert actual[path] == content, path
        else:  # a summary may be renamed
            assert content in actual.values(), path
    assert pd.read_csv(directory / "sweep.csv")["status"].tolist() == ["ok", "ok"]


@pytest.mark.parametrize("pattern", ["finished", "sweep/seed=1_*"])
def test_model_evaluates_to_stored_predictions(cli, pattern):
    stored = next(Path().glob(pattern))
    directory = cli("task=evaluate", f"model='{stored}/model.npz'", *COMMON_OVERRIDES)
    actual, expected = (pd.read_csv(path / "predictions.csv") for path in (directory, stored))
    assert_array_equal(actual[["label", "prediction"]], expected[["label", "prediction"]])


def test_search_model_evaluates_on_test_split(cli):
    stored = next(Path("search").glob("rest=61_*"))
    metrics = read_metrics(cli("task=evaluate", f"model='{stored}/model.npz'", *COMMON_OVERRIDES))
    assert (metrics["scored_on"], metrics["n_test"]) == ("test", 30)
    assert metrics["accuracy"] > 0.85


def test_model_trained_on_duplicate_rows_is_not_tested_on_them(cli, capsys):
    """Version 0.1.0 held out 12 rows, of which 7 have a duplicate among the training rows."""
    metrics = read_metrics(cli("task=evaluate", "model=duplicates/model.npz", *COMMON_OVERRIDES))
    assert (metrics["n_test"], metrics["accuracy"]) == (5, 1.0)
    assert "7 of the 12 samples equal training samples" in "".join(capsys.readouterr())


def test_model_trained_on_duplicate_rows_predicts_every_row(cli):
    overrides = ("model=duplicates/model.npz", "dataset=table", "dataset.path=duplicates.csv")
    directory = cli("task=predict", *overrides, *COMMON_OVERRIDES)
    predictions = pd.read_csv(directory / "predictions.csv")["prediction"]
    assert (predictions == pd.read_csv("duplicates.csv")["kind"]).mean() > 0.9
