"""backend=cuda on the command line."""

import json
import subprocess
import sys

import numpy as np

from snnexp import DiehlClassifier
from snnexp.analysis.evaluation import Evaluation
from snnexp.tasks import doctor

SCRIPT = """
import pyNN.nest as sim
current = 1.0
sim.setup(timestep=1.0)
cells = sim.Population(2, sim.IF_curr_exp(i_offset=current), label="cells")
cells.record("spikes")
sim.run(100.0)
"""


def run_command(directory, *overrides):
    (directory / "model.py").write_text(SCRIPT)
    command = [sys.executable, "-c", "from snnexp.tasks.cli import main; main()", *overrides]
    script = ["network=script", "network.path=model.py", "report=false"]
    process = subprocess.run([*command, *script], cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_sweep_runs_each_job_in_a_fork(tmp_path):
    """In a new process, because this one may have used the GPU."""
    sweep = "+network.parameters.current=0.0,1.0", "hydra.sweep.dir=sweep"
    run_command(tmp_path, "-m", "backend=cuda", *sweep)
    metrics = [json.loads(path.read_text()) for path in tmp_path.glob("sweep/*/metrics.json")]
    assert sorted(m["populations"]["cells"]["rate_hz"] for m in metrics) == [0, 30]


def test_comparison_includes_cuda(cli, tmp_path):
    (tmp_path / "model.py").write_text(SCRIPT)
    script = "network=script", "network.path=model.py", "report=false"
    directory = cli("task=compare", "backends=[numba,cuda]", *script)
    runs = json.loads((directory / "metrics.json").read_text())["runs"]
    assert [runs[name]["populations"]["cells"]["rate_hz"] for name in ("numba", "cuda")] == [30, 30]


def test_saved_classifier_has_the_predictions_and_the_cost_of_numba(tmp_path):
    y = np.arange(12) % 2
    X = np.eye(2)[y] + np.random.default_rng(0).uniform(0, 0.1, (12, 2))
    settings = {"n_neurons": 4, "duration": 40.0, "rest": 4.0, "timestep": 1.0}
    model = DiehlClassifier(backend="numba", samples_per_build=16, weight_norm=1.4, **settings)
    model.fit(X, y).save(tmp_path / "model.npz")
    loaded = DiehlClassifier.load(tmp_path / "model.npz", backend="cuda")
    expected, actual = (Evaluation.from_samples(m, X, y, counts_cost=True) for m in (model, loaded))
    assert expected.has_prediction.all()
    assert actual.predictions.tolist() == expected.predictions.tolist()
    assert actual.cost == expected.cost


def test_doctor_names_the_gpu(gpu):
    result = doctor.check_backend("cuda")
    assert (result.status, result.remark) == ("works", gpu.get_device().description)


def test_doctor_reports_a_missing_gpu_without_a_reinstallation(monkeypatch):
    error = "SnnexpError: backend=cuda found no NVIDIA driver."
    monkeypatch.setattr(doctor, "run_self_test", lambda name: error)
    monkeypatch.setattr(doctor, "get_version", lambda package: "1.0")
    assert doctor.check_backend("cuda")[2:] == ("absent", "backend=cuda found no NVIDIA driver.")
