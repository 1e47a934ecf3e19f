"""Output directories: ownership, intact outputs, source identity, and upgrades."""

import errno
import json
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from omegaconf import OmegaConf

from snnexp import SpikingClassifier
from snnexp.errors import SnnexpError
from snnexp.tasks import source_hashes
from snnexp.tasks.sweeps import slurm
from snnexp.utils.hashing import compute_hash

TRAIN = ("backend=numba", "dataset=iris", "report=false", "workers=1", "network.n_receptors=8")
TRAIN += ("network.min_showings=0", "network.samples_per_build=60")


def write_file(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("mode", [(), ("-m",)], ids=["run", "sweep"])
@pytest.mark.parametrize(
    "name", ["figures/confusion.svg", "inputs.json", "sweep.html", "best.txt", "log.txt", ".lock"]
)
def test_directory_with_user_file_is_rejected_unchanged(cli, tmp_path, name, mode):
    write_file(tmp_path / "output" / name, "user content")
    paths = set(tmp_path.rglob("*"))
    with pytest.raises(SystemExit, match="already holds"):
        cli(*mode, *TRAIN, directory=tmp_path / "output")
    assert set(tmp_path.rglob("*")) == paths
    assert (tmp_path / "output" / name).read_text() == "user content"


@pytest.mark.parametrize(
    "overrides", [("hydra/job_logging=default",), ("-m", "hydra/sweeper=basic")]
)
def test_hydra_writes_no_file(cli, tmp_path, overrides):
    with pytest.raises(SystemExit, match="error: hydra"):
        cli(*TRAIN, *overrides)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["sweep.csv", "best.txt", "named/log.txt"])
def test_sweep_preserves_user_file_in_its_own_directory(cli, name):
    directory = cli("-m", *TRAIN)
    write_file(directory / name, "user content")
    with pytest.raises(SystemExit, match=Path(name).name):
        cli("-m", *TRAIN, "hydra.sweep.subdir=named", directory=directory)
    assert (directory / name).read_text() == "user content"


def test_damaged_output_is_not_reported_as_finished(cli):
    directory = cli(*TRAIN)
    for name in ("model.npz", "predictions.csv", "metrics.json"):
        content = (directory / name).read_bytes()
        (directory / name).write_bytes(content[:-20])
        with pytest.raises(SystemExit, match=f"{name} is truncated"):
            cli(*TRAIN, directory=directory)
        (directory / name).write_bytes(content)
    (directory / "model.npz").unlink()
    with pytest.raises(SystemExit, match=r"model\.npz is missing"):
        cli(*TRAIN, directory=directory)
    (directory / "outputs.json").unlink()
    (directory / "predictions.csv").write_text("user content")
    SpikingClassifier.load(cli(*TRAIN, directory=directory) / "model.npz")
    assert (directory / "earlier_1/predictions.csv").read_text() == "user content"


def test_sweep_fails_job_with_missing_model(cli):
    directory = cli("-m", *TRAIN, "seed=0,1")
    next(directory.glob("seed-1_*/model.npz")).unlink()
    with pytest.raises(SystemExit, match=r"1 of 2 jobs.*model\.npz is missing"):
        cli("-m", *TRAIN, "seed=0,1", directory=directory)
    assert pd.read_csv(directory / "sweep.csv").accuracy.isna().tolist() == [False, True]


def test_changed_snnexp_source_is_another_job(cli, monkeypatch):
    run_directory, sweep_directory = cli(*TRAIN), cli("-m", *TRAIN)
    monkeypatch.setattr(source_hashes, "SNNEXP_SOURCE_HASH", "edited")
    with pytest.raises(SystemExit, match="differs in its snnexp source"):
        cli(*TRAIN, directory=run_directory)
    cli("-m", *TRAIN, directory=sweep_directory)
    assert len(list(sweep_directory.glob("*/metrics.json"))) == 2


def test_package_hash_follows_content_not_paths(tmp_path):
    write_file(tmp_path / "inner/a.py", "x = 1")
    original = source_hashes.compute_package_hash(tmp_path)
    (tmp_path / "inner/a.py").rename(tmp_path / "b.py")
    assert source_hashes.compute_package_hash(tmp_path) == original
    write_file(tmp_path / "b.py", "x = 2")
    assert source_hashes.compute_package_hash(tmp_path) != original


def test_component_is_identified_by_name(cli, capsys):
    for mode in ((), ("-m",)):
        directory = cli(*mode, *TRAIN)
        files = read_files(directory)
        cli(*mode, *TRAIN, "network._target_=snnexp.DiamondClassifier", directory=directory)
        assert read_files(directory).keys() == files.keys()
    assert "skipped" in capsys.readouterr().out
    assert OmegaConf.load(next(directory.glob("*/config.yaml"))).network.name == "diamond"


def test_user_modules_are_found_transitively_without_importing(tmp_path, monkeypatch):
    sources = {
        "entry.py": "import numpy, json, absent\ndef run():\n    from lab.filters import lazy",
        "lab/__init__.py": "raise RuntimeError",
        "lab/filters/lazy.py": "from ..constants import GAIN\nfrom . import sibling",
        "lab/filters/sibling.py": "import entry, importlib\nimportlib.import_module('literal')",
        "lab/constants.py": "",
        "literal.py": "not valid Python (",
        "configured.py": "",
    }
    for name, text in (sources | {"lab/unused.py": ""}).items():
        write_file(tmp_path / name, text)
    monkeypatch.syspath_prepend(tmp_path)
    found = source_hashes.find_user_modules({"entry"}, OmegaConf.create({"module": "configured"}))
    assert found == {tmp_path / name for name in sources}


def test_sweep_reruns_after_lazily_imported_module_changes(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    source = """
from snnexp import DiamondClassifier
class Scaled(DiamondClassifier):
    def features(self, X):
        from feature_gain import GAIN
        return GAIN * super().features(X)
"""
    write_file("scaled.py", source)
    write_file("configs/network/scaled.yaml", "_target_: scaled.Scaled")
    accuracies = []
    try:
        for gain in ("1", "0.0"):
            write_file("feature_gain.py", f"GAIN = {gain}")
            directory = cli("-m", *TRAIN, "network=scaled", directory=Path("sweep"))
            accuracies += pd.read_csv(directory / "sweep.csv").accuracy.tolist()
    finally:
        sys.modules.pop("scaled", None)
        SpikingClassifier.choices.pop("Scaled", None)
    assert accuracies[0] > 0.5 > accuracies[1]


def convert_to_format1(directory):
    """Rewrite a run's records as format 1 stored them, with a module path that does not exist."""
    config = OmegaConf.load(directory / "config.yaml")
    classes = {"network": "DiamondClassifier", "backend": "Numba", "dataset": "Iris"}
    for group, class_name in classes.items():
        del config[group].name
        config[group]._target_ = f"snnexp.moved.{class_name}"
    OmegaConf.save(config, directory / "config.yaml")
    inputs = {"data": compute_hash("another encoding"), "code": compute_hash()}
    (directory / "inputs.json").write_text(json.dumps(inputs))
    (directory / "outputs.json").unlink(missing_ok=True)


def test_interrupted_format1_run_resumes_from_checkpoint(cli, tmp_path, monkeypatch):
    directory, save, checkpoints = tmp_path / "old", SpikingClassifier.save, []

    def save_and_interrupt(self, path, **notes):
        save(self, path, **notes)
        checkpoints.append(notes.get("shown"))
        if len(checkpoints) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(SpikingClassifier, "save", save_and_interrupt)
    with pytest.raises(SystemExit, match="130"):
        cli(*TRAIN, directory=directory)
    convert_to_format1(directory)
    with pytest.raises(SystemExit, match="differs in its seed"):
        cli(*TRAIN, "seed=1", directory=directory)
    cli(*TRAIN, directory=directory)
    assert checkpoints.count(60) == 1
    assert "checkpoint" in json.loads((directory / "versions.json").read_text())
    files = read_files(directory)
    assert read_files(cli(*TRAIN, directory=directory)) == files


def test_finished_format1_run_is_preserved_and_not_reported(cli):
    directory = cli(*TRAIN)
    convert_to_format1(directory)
    files = read_files(directory)
    with pytest.raises(SystemExit, match="another version of snnexp"):
        cli(*TRAIN, directory=directory)
    assert read_files(directory) == files


def test_format1_sweep_keeps_its_files(cli):
    directory = cli("-m", *TRAIN)
    (directory / ".sweep.json").unlink()
    (job_directory,) = directory.glob("job_*")
    convert_to_format1(job_directory.rename(directory / "job_0123456789"))
    contents = set(read_files(directory).values())
    assert contents < set(read_files(cli("-m", *TRAIN, directory=directory)).values())


@pytest.mark.parametrize("mode", [(), ("-m", "seed=0,1")], ids=["run", "sweep"])
def test_full_disk_is_rejected_before_any_work(cli, monkeypatch, mode):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(SystemExit, match="error: No space left"):
        cli(*TRAIN, *mode)


@pytest.mark.parametrize("mode", [(), ("-m", "seed=0,1")], ids=["run", "sweep"])
def test_disk_that_fills_gives_one_line(cli, monkeypatch, capfd, tmp_path, mode):
    def fsync_until_full(descriptor):
        if list(tmp_path.rglob("versions.json")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync_until_full)
    with pytest.raises(SystemExit, match=r"error: .*No space left on device: '.*run0/"):
        cli(*TRAIN, *mode)
    assert "Traceback" not in capfd.readouterr().err


@pytest.fixture
def failing_squeue(tmp_path, monkeypatch):
    scripts = {
        "squeue": "echo 'no controller' >&2; exit 1",
        "sbatch": f": > '{tmp_path}/submitted'",
    }
    for name, body in scripts.items():
        write_file(tmp_path / "bin" / name, f"#!/bin/sh\n{body}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def test_failing_squeue_is_reported_before_submission(cli, failing_squeue):
    with pytest.raises(SystemExit, match=r"squeue failed .*: no controller"):
        cli("-m", *TRAIN, "hydra/launcher=submitit_slurm")
    assert not Path("submitted").exists()


def test_squeue_that_fails_after_submission_times_out(failing_squeue, monkeypatch):
    pauses = []
    monkeypatch.setattr(slurm, "sleep", pauses.append)
    monkeypatch.setattr(slurm, "monotonic", lambda: 100.0 * len(pauses))
    with pytest.raises(SnnexpError, match="Slurm job 17 may still be running"):
        slurm._wait_for_array("17")
    assert len(pauses) == 3
