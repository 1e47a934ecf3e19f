import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf

from snnexp import SpikingClassifier

ROOT = Path(__file__).parents[2]
QUICK = ["backend=numba", "dataset=iris", "report=false"]


def read_predictions(directory):
    return pd.read_csv(directory / "predictions.csv", keep_default_na=False)


@pytest.mark.needs_nest
def test_nest_run_writes_outputs_and_model_runs_on_other_backends(cli):
    directory = cli("dataset=iris", "network.min_showings=400", "network.n_receptors=20", "seed=3")
    metrics, table = (
        json.loads((directory / "metrics.json").read_text()),
        read_predictions(directory),
    )
    assert list(table) == ["index", "label", "prediction"]
    assert metrics["accuracy"] == np.mean(table.label == table.prediction) > 0.85
    assert (metrics["n_train"], metrics["n_test"]) == (120, 30)
    assert metrics["seconds"].keys() >= {"build", "train", "test", "total"}
    assert OmegaConf.load(directory / "config.yaml").seed == 3
    assert "nest-simulator" in json.loads((directory / "versions.json").read_text())
    assert (directory / "report.html").exists()
    for backend in ("brian2", "numba"):
        evaluated = cli(
            "task=evaluate", f"model={directory}/model.npz", f"backend={backend}", QUICK[2]
        )
        assert read_predictions(evaluated).equals(table)


def test_silent_network_has_empty_predictions(cli):
    directory = cli(*QUICK, "network.min_showings=0", "network.test_gain=1e-6")
    metrics = json.loads((directory / "metrics.json").read_text())
    assert (metrics["accuracy"], metrics["no_answer"]) == (0, 30)
    assert set(read_predictions(directory).prediction) == {""}


def test_killed_run_resumes_to_result_of_uninterrupted_run(cli, tmp_path):
    overrides = [*QUICK, "network=diehl", "network.epochs=40", "network.samples_per_build=200"]
    killed = tmp_path / "killed"
    command = [sys.executable, ROOT / "run.py", *overrides, f"hydra.run.dir={killed}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (killed / "checkpoint.npz").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    resumed, uninterrupted = (
        SpikingClassifier.load(cli(*overrides, directory=directory) / "model.npz").state_
        for directory in (killed, None)
    )
    assert all(np.array_equal(resumed[key], value) for key, value in uninterrupted.items())


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("snnexp/configs/[ne]*/*.yaml")), ids=lambda path: path.stem
)
def test_every_preset_builds_valid_components(path):
    from hydra import compose, initialize_config_module

    from snnexp.tasks.config import CONFIG_MODULE, GROUPS, build_component

    with initialize_config_module(CONFIG_MODULE, version_base=None):
        config = compose("config", [f"{path.parent.name}={path.stem}"], return_hydra_config=True)
    for group, base in GROUPS.items():
        if group in config and not OmegaConf.missing_keys(config[group]):
            assert isinstance(build_component(base, config[group]), base)


def test_setting_missing_from_stored_config_counts_as_default(cli):
    directory = cli(*QUICK, "network.min_showings=0")
    config, before = (
        OmegaConf.load(directory / "config.yaml"),
        (directory / "metrics.json").read_text(),
    )
    del config.network.n_active
    OmegaConf.save(config, directory / "config.yaml")
    cli(*QUICK, "network.min_showings=0", directory=directory)
    assert (directory / "metrics.json").read_text() == before
    with pytest.raises(SystemExit, match="n_active"):
        cli(*QUICK, "network.min_showings=0", "network.n_active=2", directory=directory)


def test_interrupt_inside_compiled_code_exits_as_interrupt(cli, monkeypatch, capsys):
    cause = KeyboardInterrupt()

    def fail(*_):
        raise SystemError("returned a result with an exception set") from cause

    monkeypatch.setattr("snnexp.tasks.fit.FitTask.execute", fail)
    with pytest.raises(SystemExit, match="130"):
        cli("backend=numba", "dataset=iris")
    assert "To resume" in capsys.readouterr().err
    cause = None
    with pytest.raises(SystemError):
        cli("backend=numba", "dataset=iris")
