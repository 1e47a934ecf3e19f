import csv
import json
import multiprocessing
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from joblib import cpu_count
from omegaconf import OmegaConf

from snnexp import DiamondClassifier, SpikingClassifier
from snnexp.networks import cache
from snnexp.report.pages.sweep_figures import SweepFigures
from snnexp.tasks.cli import main
from snnexp.utils.hashing import compute_hash

SMALL = ("-m", "backend=numba", "dataset=iris", "network.min_showings=0", "report=false")
SMALL += ("network.n_receptors=10",)
SERIAL = (*SMALL, "workers=1")
SEARCH = (*SERIAL, "hydra/sweeper=optuna", "hydra.sweeper.n_jobs=2")
COMMAND = [sys.executable, str(Path(__file__).parents[3] / "run.py")]
needs_two_cores = pytest.mark.skipif(cpu_count() < 2, reason="needs two cores")

FAULTY = """
import ctypes, json, os, pathlib, signal, time
from joblib import cpu_count
from threadpoolctl import threadpool_info
from snnexp import DiamondClassifier

class Faulty(DiamondClassifier):
    fault: str = "none"

    def initial_state(self, X, y, n_classes):
        if not os.path.exists("repaired"):  # a retried job may get all the cores
            threads = [cpu_count(), *(pool["num_threads"] for pool in threadpool_info())]
            pathlib.Path(f"{os.getpid()}.pid").write_text(json.dumps(threads))
            if self.fault == "segfault":
                ctypes.string_at(0)
            if self.fault == "exit":
                os._exit(0)
            if self.fault == "raise":
                raise RuntimeError("<b>broken</b>")
            if self.fault == "hang":
                time.sleep(120)
            if self.fault == "kill_worker":
                pathlib.Path("repaired").touch()
                os.kill(os.getppid(), signal.SIGKILL)
        return super().initial_state(X, y, n_classes)
"""


@pytest.fixture(autouse=True)
def omit_figures(request, monkeypatch):
    """Drawing takes longer than these sweeps, and test_summary.py covers it."""
    if "escaped" not in request.node.name:
        for kind in ("score", "cost", "metric"):
            monkeypatch.setattr(SweepFigures, f"build_{kind}_figures", lambda *_: [])


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("faulty.py").write_text(FAULTY)
    Path("configs/network").mkdir(parents=True)
    Path("configs/network/faulty.yaml").write_text("_target_: faulty.Faulty")
    yield "network=faulty"
    sys.modules.pop("faulty", None)
    SpikingClassifier.choices.pop("Faulty", None)


def read_table(directory):
    with (Path(directory) / "sweep.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def read_column(directory, name):
    return [row[name] for row in read_table(directory)]


def get_finish_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.glob("*/metrics.json")}


def test_job_equals_single_run(cli):
    directory = cli(*SERIAL, "seed=0,1", "network.n_active=1,8", "network.n_receptors=20")
    rows = read_table(directory)
    assert [(row["seed"], row["network.n_active"], row["status"]) for row in rows] == [
        (seed, n_active, "ok") for seed in "01" for n_active in "18"
    ]
    assert len(list(directory.glob(".cache/*/*.npz"))) == 2  # receptors depend on the seed only
    single = cli(*SMALL[1:], "seed=1", "network.n_active=8", "network.n_receptors=20")
    assert (
        float(rows[3]["accuracy"]) == json.loads((single / "metrics.json").read_text())["accuracy"]
    )
    swept_model, single_model = (
        SpikingClassifier.load(f / "model.npz") for f in (directory / rows[3]["job"], single)
    )
    for key, learned in single_model.state_.items():
        np.testing.assert_array_equal(swept_model.state_[key], learned)
    assert not (single / ".cache").exists()

    assert re.fullmatch(r"seed-1_n_active-8_[0-9a-f]{10}", rows[3]["job"])
    summary, command = (directory / "best.txt").read_text().splitlines()
    means = {n: np.mean([float(row["accuracy"]) for row in rows[i::2]]) for i, n in enumerate("18")}
    best = max(means, key=means.get)
    assert f"test accuracy {means[best]:.1%} (mean of 2 runs)" in summary and "biased" in summary
    assert {"-m", "seed=0,1", f"network.n_active={best}"} < set(shlex.split(command))


def test_repeated_command_skips_finished_jobs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["snnexp", *SERIAL, "seed=0,1"])
    main()
    (directory,) = Path("results/runs").iterdir()
    before, rows = get_finish_times(directory), read_table(directory)
    main()
    assert capsys.readouterr().out.count("skipped") == len(before) == 2
    assert (get_finish_times(directory), read_table(directory)) == (before, rows)


def test_extended_sweep_keeps_previous_jobs_and_summary(cli):
    directory = cli(*SERIAL, "seed=0")
    (job,) = directory.glob("job_*")
    job.rename(job.with_name(job.name.replace("job", "seed=0,rest=40")))  # an older name format
    (directory / "sweep.csv").unlink()  # it lists the job under its previous name
    first = get_finish_times(directory)
    cli(*SERIAL, "seed=1,0", directory=directory)
    assert first.items() < get_finish_times(directory).items()
    assert len(get_finish_times(directory)) == 2
    assert not list(directory.glob("sweep_earlier*"))
    text = (directory / "sweep.csv").read_text()
    cli(*SERIAL, "seed=0", "network.rest=30", directory=directory)
    assert len(get_finish_times(directory)) == 3
    assert [path.read_text() for path in directory.glob("sweep_earlier*.csv")] == [text]


def test_finished_job_with_changed_data_is_rejected(cli):
    X, y = np.random.default_rng(0).random((40, 3)), np.arange(40) % 2
    command = (*SERIAL, "dataset=arrays", "dataset.path=data.npz", "seed=0,1")
    np.savez("data.npz", X=X, y=y)
    directory = cli(*command)
    np.savez("data.npz", X=X + 1, y=y)
    with pytest.raises(SystemExit, match=r"differs in its data\. Choose a new hydra\.sweep\.dir"):
        cli(*command, directory=directory)


def test_crash_fails_one_job_and_repeated_command_retries_it(cli, faulty, tmp_path):
    command = (*SERIAL, faulty, "network.fault=segfault,none,raise,exit")
    directory = tmp_path / "sweep"
    with pytest.raises(SystemExit, match="3 of 4 jobs did not finish"):
        cli(*command, directory=directory)
    crash, success, failure, _ = read_table(directory)
    assert read_column(directory, "status") == ["crashed", "ok", "failed", "crashed"]
    assert "SIGSEGV" in crash["error"]
    assert "faulty.py" in (directory / crash["job"] / "log.txt").read_text()
    assert "RuntimeError: <b>broken</b>" in failure["error"]
    assert (crash["accuracy"], float(success["accuracy"]) > 0.5) == ("", True)
    assert "&lt;b&gt;broken" in (directory / "sweep.html").read_text()

    first = get_finish_times(directory)
    Path("repaired").touch()
    cli(*command, directory=directory)
    assert read_column(directory, "status") == ["ok"] * 4
    assert first.items() < get_finish_times(directory).items()


def test_job_is_direct_child_of_sweep(cli, monkeypatch):
    def record_parent(self, X, y):
        Path("parent").write_text(str(os.getppid()))

    monkeypatch.setattr(DiamondClassifier, "finish", record_parent)
    cli(*SERIAL)
    assert int(Path("parent").read_text()) == os.getpid()


def test_invalid_value_fails_only_its_job(cli, tmp_path):
    with pytest.raises(SystemExit, match="1 of 2 jobs"):
        cli(*SERIAL, "network.n_receptors=-1,10", directory=tmp_path)
    assert read_column(tmp_path, "status") == ["failed", "ok"]
    assert read_column(tmp_path, "network.n_receptors") == ["-1", "10"]


def test_user_text_is_escaped(cli, faulty, tmp_path):
    texts = ["=1+1", "../../a, b", "$(touch x) <i>"]
    directory = tmp_path / "a b;$(touch x)[1]"
    cli(*SERIAL, faulty, f"network.fault={','.join(map(repr, texts))}", directory=directory)
    assert read_column(directory, "network.fault") == ["'=1+1", *texts[1:]]
    assert len(get_finish_times(directory)) == 3
    assert "<i>" not in (directory / "sweep.html").read_text()
    assert not Path("x").exists()


@needs_two_cores
@pytest.mark.parametrize("launcher", ["fork", "joblib"])
def test_parallel_jobs_use_one_core_each_and_survive_process_failures(faulty, launcher):
    # Only joblib has a worker process between the sweep and the job.
    faults = f"network.fault=segfault,none,{'kill_worker' if launcher == 'joblib' else 'other'}"
    command = [*COMMAND, *SMALL, faulty, faults, "workers=2", "hydra.launcher.n_jobs=8"]
    command.append(f"hydra/launcher={launcher}")
    process = subprocess.run([*command, "hydra.sweep.dir=out"], capture_output=True, text=True)
    assert "up to 2 at a time" in process.stdout
    assert read_column("out", "status")[1:] == ["ok", "ok"], process.stderr
    assert {n for path in Path().glob("*.pid") for n in json.loads(path.read_text())} == {1}


@needs_two_cores
@pytest.mark.parametrize("to_group", [True, False], ids=["ctrl-c", "kill"])
def test_interrupt_terminates_every_job(faulty, to_group):
    command = [*COMMAND, *SMALL, faulty, "network.fault=hang", "seed=0,1,2", "workers=2"]
    with subprocess.Popen(
        [*command, "hydra.sweep.dir=out"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as in a terminal
    ) as sweep:
        while len(list(Path().glob("*.pid"))) < 2 and sweep.poll() is None:
            time.sleep(0.1)
        descendants = psutil.Process(sweep.pid).children(recursive=True)
        if to_group:
            os.killpg(sweep.pid, signal.SIGINT)
        else:
            sweep.terminate()
        _, stderr = sweep.communicate(timeout=60)
    assert sweep.returncode == 130, stderr
    assert "Traceback" not in stderr
    _, remaining = psutil.wait_procs(descendants, timeout=1)
    assert [process for process in remaining if process.status() != psutil.STATUS_ZOMBIE] == []
    assert "ok" not in read_column("out", "status")


def test_slurm_launcher_requires_sbatch(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit, match="no sbatch"):
        cli(*SMALL, "seed=0,1", "hydra/launcher=submitit_slurm")


def test_search_ignores_test_samples_and_resumes(cli, capsys):
    rng = np.random.default_rng(0)
    y, is_test = np.arange(80) % 2, np.arange(80) >= 60
    X = rng.normal(y[:, None], 1, (80, 3))
    space = ("network.n_active=range(1,9)", "network.w_max=tag(log,interval(0.005,0.05))")
    command = (*SEARCH, *space, "dataset=arrays", "dataset.path=data.npz", "dataset.split=test")
    command += ("hydra.sweeper.n_startup_trials=2",)

    np.savez("data.npz", X=X, y=y, test=is_test)
    directory = cli(*command, "hydra.sweeper.n_trials=2")
    cli(*command, "hydra.sweeper.n_trials=4", directory=directory)
    assert capsys.readouterr().out.count("skipped") == 2
    np.savez("data.npz", X=X, y=np.where(is_test, 1 - y, y), test=is_test)
    flipped = cli(*command, "hydra.sweeper.n_trials=4")

    for name in ("network.n_active", "network.w_max", "accuracy"):
        assert read_column(directory, name) == read_column(flipped, name)
    assert read_column(directory, "scored_on") == ["validation"] * 4
    assert read_column(directory, "n_test") == ["12"] * 4  # a fifth of the training part
    best = max(read_table(directory), key=lambda row: float(row["accuracy"]))
    arguments = shlex.split((directory / "best.txt").read_text().splitlines()[1])
    assert f"network.n_active={best['network.n_active']}" in arguments
    assert not OmegaConf.load(cli(*arguments[1:]) / "config.yaml").dataset.validate


def test_search_averages_over_seeds_and_continues_after_failed_trials(cli, faulty, tmp_path):
    space = ("network.fault=none,raise", "seed=0,1", "hydra.sweeper.n_trials=4")
    with pytest.raises(SystemExit, match="jobs did not finish"):
        cli(*SEARCH, faulty, *space, directory=tmp_path / "out")
    assert read_column("out", "seed") == ["0", "1"] * 4
    scores = [float(accuracy) for accuracy in read_column("out", "accuracy") if accuracy]
    summary, command = Path("out/best.txt").read_text().splitlines()
    assert f"{np.mean(scores):.1%}" in summary
    assert read_column(cli(*shlex.split(command)[1:]), "scored_on") == ["test", "test"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("dataset.validate=false", "scores on validation data"),
        ("dataset.validate=true,false", "scores on validation data"),
        ("dataset.fold=0,1", "cannot vary dataset.fold"),
        ("dataset.split_seed=range(0,9)", "cannot vary dataset.split_seed"),
        ("task=evaluate", "needs task=fit"),
        ("network.w_max=tag(log,interval(0,1))", "above 0"),
        ("hydra.sweeper.n_trials=0", "hydra.sweeper.n_trials should be greater than 0"),
    ],
)
def test_invalid_search_is_rejected(cli, override, message):
    with pytest.raises(SystemExit, match=message):
        cli(*SEARCH, "network.n_active=1,2", override)


def compute_square_slowly(values, call_log):
    with Path(call_log).open("a") as file:
        file.write("x")
    time.sleep(0.05)
    return {"square": values**2}


def test_concurrent_jobs_compute_cached_value_once(tmp_path):
    def job():
        with cache.caching(tmp_path):
            state = cache.fit_cached(
                compute_square_slowly, np.arange(3), str(tmp_path / "call_log")
            )
        os._exit(0 if state["square"].tolist() == [0, 1, 4] else 1)

    jobs = [multiprocessing.get_context("fork").Process(target=job) for _ in range(4)]
    for process in jobs:
        process.start()
    for process in jobs:
        process.join()
    assert [process.exitcode for process in jobs] == [0] * 4
    assert (tmp_path / "call_log").read_text() == "x"


def test_cache_depends_on_data_settings_seed_and_code_and_replaces_damaged_entry(
    tmp_path, monkeypatch
):
    X, y = np.random.default_rng(0).random((30, 3)), np.arange(30) % 2

    def count_entries(X=X, y=y, **changes):
        model = DiamondClassifier(**{"n_receptors": 5} | changes)
        with cache.caching(tmp_path):
            centres = model.fit_receptors(X, y, 1)["centres"]
        np.testing.assert_array_equal(centres, model.fit_receptors(X, y, 1)["centres"])
        return len(list(tmp_path.glob("*.npz")))

    assert count_entries() == count_entries(w_max=0.5) == 1
    (entry,) = tmp_path.glob("*.npz")
    for damage in (b"", entry.read_bytes()[:200]):
        entry.write_bytes(damage)
        assert count_entries() == 1
    changes = [{"X": X + 1}, {"y": 1 - y}, {"seed": 1}, {"n_receptors": 6}, {"metric": "cosine"}]
    assert [count_entries(**change) for change in changes] == [2, 3, 4, 5, 6]
    monkeypatch.setattr(cache, "_SOURCE_HASH", "edited")
    assert count_entries() == 7


def test_hash_distinguishes_values_with_equal_bytes():
    zeros = np.zeros(4)
    values = [(zeros,), (zeros.reshape(2, 2),), (zeros.astype(int),), (1, 23), (12, 3), ((1,), 23)]
    assert len({compute_hash(*value) for value in values}) == len(values)
    assert compute_hash(np.arange(8)[::2]) == compute_hash(np.array([0, 2, 4, 6]))
