"""Two local MPI ranks against one. `make nest-mpi` installs what `make test-mpi` needs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.skipif(not os.getenv("SNNEXP_TEST_MPI"), reason="run by make test-mpi")

SCENARIOS = Path(__file__).with_name("scenarios.py")
CLI = Path(__file__).parents[2] / "run.py"
TIMEOUT = 300  # s
OPEN_MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",  # shared memory only
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMP_WAIT_POLICY": "passive",
}
MICROCIRCUIT = (
    "network=microcircuit network.neuron_scale=0.002 network.indegree_scale=0.5 "
    "network.duration=60 network.transient=10 report=false"
)
CLASSIFIER = (
    "network=diamond dataset=iris dataset.n_train=9 dataset.n_test=6 network.min_showings=0 "
    "network.n_receptors=3"
)


def run_ranks(directory, rank_count, *arguments, expects_failure=False):
    directory.mkdir(exist_ok=True)
    launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "--timeout", str(TIMEOUT)]
    command = [*launcher, "-n", str(rank_count), sys.executable, *arguments]
    env = os.environ | OPEN_MPI_SETTINGS
    process = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
    assert process.returncode == int(expects_failure), process.stderr
    return process


def find_run_directory(directory):
    (run_directory,) = directory.glob("results/runs/*")
    return run_directory


def read_metrics(directory):
    return json.loads((find_run_directory(directory) / "metrics.json").read_text())


def test_script_reads_same_data_on_every_rank(tmp_path):
    single, double = tmp_path / "single", tmp_path / "double"
    run_ranks(single, 1, SCENARIOS, "plastic", "1")
    run_ranks(double, 2, SCENARIOS, "plastic", "1")
    expected = np.load(single / "rank0.npz")
    assert len(expected["ids"]) > 50 and len(np.unique(expected["weights"])) > 50
    ranks = [np.load(double / f"rank{rank}.npz") for rank in range(2)]
    for rank, actual in enumerate(ranks):
        assert actual["ranks"].tolist() == [rank, 2]
        for key in ("ids", "times", "train_lengths", "early_weights", "weights"):
            assert_array_equal(actual[key], expected[key], key)
        assert_allclose(actual["v"], expected["v"], rtol=1e-12)
        assert 50 < actual["local_count"] < 150 and not actual["is_listed"]
    assert sum(actual["local_count"] for actual in ranks) == expected["local_count"] == 200
    assert {p.name for p in double.iterdir()} == {"rank1.npz", *(p.name for p in single.iterdir())}
    assert (double / "weights.txt").read_text() == (single / "weights.txt").read_text()


def test_random_sources_depend_only_on_ranks_times_threads(tmp_path):
    run_ranks(tmp_path / "threads", 1, SCENARIOS, "random", "2")
    run_ranks(tmp_path / "ranks", 2, SCENARIOS, "random", "1")
    expected, actual = (np.load(tmp_path / name / "rank0.npz") for name in ("threads", "ranks"))
    assert len(expected["ids"]) > 20
    for key in ("ids", "times"):
        assert_array_equal(actual[key], expected[key])


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("exception", "ZeroDivisionError: on rank 1"),
        ("exit", "rank 0 reached 'run to step 20', but rank 1 reached 'exit'"),
        ("different_network", "MPI ranks 0 and 1 differ in population 'cells'"),
    ],
)
def test_failure_on_one_rank_ends_all(tmp_path, failure, message):
    assert message in run_ranks(tmp_path, 2, SCENARIOS, failure, "1", expects_failure=True).stderr


def test_microcircuit_writes_one_run_with_same_rates(tmp_path):
    single, double = tmp_path / "single", tmp_path / "double"
    run_ranks(single, 1, CLI, *MICROCIRCUIT.split())
    assert run_ranks(double, 2, CLI, *MICROCIRCUIT.split()).stdout.count("Took") == 1
    for key in ("rate_error", "synaptic_event_rate"):
        assert read_metrics(double)[key] == read_metrics(single)[key] > 0

    directory = find_run_directory(double)
    metrics = (directory / "metrics.json").read_text()
    run_ranks(double, 2, CLI, *MICROCIRCUIT.split(), f"hydra.run.dir={directory}")
    assert (directory / "metrics.json").read_text() == metrics  # finished, so not repeated
    arguments = [*MICROCIRCUIT.split(), "seed=1", f"hydra.run.dir={directory}"]
    process = run_ranks(double, 2, CLI, *arguments, expects_failure=True)
    assert process.stderr.count("holds another run") == 1


def test_classifier_learns_same_weights(tmp_path):
    single, double = tmp_path / "single", tmp_path / "double"
    run_ranks(single, 1, CLI, *CLASSIFIER.split(), "report=false")
    run_ranks(double, 2, CLI, *CLASSIFIER.split())
    single, double = find_run_directory(single), find_run_directory(double)
    expected, actual = np.load(single / "model.npz"), np.load(double / "model.npz")
    for key in set(expected) - {"header"}:
        assert_array_equal(actual[key], expected[key], key)
    assert (double / "predictions.csv").read_text() == (single / "predictions.csv").read_text()
    assert (double / "report.html").exists()


def test_script_runs_once_in_run_directory(tmp_path):
    (tmp_path / "model.py").write_text("""
import pyNN.nest as sim
sim.setup(timestep=1.0)
cells = sim.Population(5, sim.IF_curr_exp(i_offset=1.0))
cells.record("spikes")
sim.run(100)
cells.write_data("spikes.pkl")
metrics = {"ranks": sim.num_processes(), "spike_count": sum(cells.get_spike_counts().values())}
""")
    run_ranks(tmp_path, 2, CLI, "network=script", "network.path=model.py", "report=false")
    metrics = read_metrics(tmp_path)
    assert (metrics["ranks"], metrics["spike_count"]) == (2, 15)  # every 29 ms
    assert list(tmp_path.rglob("*.pkl")) == [find_run_directory(tmp_path) / "script/spikes.pkl"]


def test_every_rank_resumes_from_checkpoint_of_rank_zero(tmp_path):
    arguments = [*CLASSIFIER.split(), "report=false", "hydra.run.dir=run"]
    stop_after_training = (
        "from snnexp.tasks import cli, evaluate; "
        "evaluate.EvaluateTask.execute = lambda task: exit(1); cli.main()"
    )
    run_ranks(tmp_path, 1, "-c", stop_after_training, *arguments, expects_failure=True)
    assert (tmp_path / "run/checkpoint.npz").exists()
    run_ranks(tmp_path, 2, CLI, *arguments)  # a rank that trained again would end the job
    assert (tmp_path / "run/metrics.json").exists()
