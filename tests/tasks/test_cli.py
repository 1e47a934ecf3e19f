import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from omegaconf import OmegaConf

SMALL_RUN = ("backend=numba", "dataset=iris", "network.min_showings=0", "report=false")


def get_exit_message(cli, *overrides, **options):
    with pytest.raises(SystemExit) as raised:
        cli(*overrides, **options)
    return raised.value.code


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("netwrk=diamond", "Unknown setting 'netwrk'. Did you mean 'network'?"),
        ("network=diamnd", "Unknown network 'diamnd'. Did you mean 'diamond'?"),
        ("network.n_receptor=3", "Did you mean 'network.n_receptors'?"),
        ("network.n_receptors=-3", "network.n_receptors should be greater than 0, not -3."),
        ("network=null", "must be a string"),
        ("~dataset", "Unknown dataset"),
        ("encoder.order=3", "choose one too"),
        ("network=window network.rule=hebb", "Write rule=, not network.rule=."),
        ("task=evaluate model=m.npz network.fields=3", "network=evolution or spikeprop. Add that"),
        ("dataset.scatter=8", "is a setting of dataset=grasps."),
        ("backend.precision=float64", "of backend=cuda or numba. Add that choice"),
        ("network=spikeprop network.timestep=1e-9", "at most 10,000,000; got 4e+10"),
        ("dataset.path=my.csv", "Add dataset=table"),
        ("task=fitt", "Did you mean 'fit'?"),
        ("workers=0", "error: workers "),
        ("seed=1.5", "error: seed "),
        ("seed=18446744073709551616", "seed must be at most 4,294,967,295"),
        ("network.epochs=1000000000", "network.epochs must be at most 100,000,000"),
        ("network=nef network.duration=1e308", "network.duration must be at most"),
        ("network=synfire network.sizes=[1,10000000000]", "network.sizes must be at most"),
        ("report=maybe", "error: report "),
        ("seed=0,1", "Add -m to sweep"),
        ("diamond", "Cannot read 'diamond'. Write key=value"),
        ("network.rest=${nope}", "'nope' not found"),
        ("network._target_=nope.Net", "cannot be imported"),
        ("task=evaluate model=nope.npz", "no model file at nope.npz"),
        ("--experimental-rerun config.pickle", "loads a pickle"),
        ("seed=0,1 -m network.n_receptors=-3", "should be greater than 0"),
        ("-m seed=0,1 hydra.sweep.subdir=same", "gives several jobs the directory 'same'"),
        ("-m backend=numba,nset", "Did you mean 'nest'?"),
        ("-m backend=numba seed=0,1 dataset=mnist dataset.path=nowhere", "nowhere"),
        ("-m seed=range(0,100000000000)", "more than 10,000 values"),
        ("-m seed=range(0,200) network.epochs=range(1,201)", "this one has 40,000"),
        ("-m network.rest=interval(1,2)", "hydra/sweeper=optuna"),
    ],
)
def test_invalid_command_gives_one_line_and_writes_nothing(cli, capsys, tmp_path, command, message):
    actual = get_exit_message(cli, *command.split())
    assert actual.startswith("error: ")
    assert message in actual
    assert "\n" not in actual
    assert capsys.readouterr().err == ""
    assert list(tmp_path.iterdir()) == []


def test_timestep_above_delays_is_rejected(cli):
    assert "network.timestep" in get_exit_message(cli, *SMALL_RUN, "network.timestep=5")


def test_missing_simulator_error_has_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "snnexp.backends.brian2", None)
    assert "pip install brian2" in get_exit_message(cli, "backend=brian2", "dataset=iris")


def test_help_lists_choices_and_imports_no_simulator(tmp_path):
    script = Path(__file__).parents[2] / "run.py"
    command = [sys.executable, "-X", "importtime", script, "network=diehl", "--help"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    for text in (
        "task=evaluate",
        "backend: brian2, cuda, nest, numba",
        "network.n_neurons: ",
        "number of cores",
    ):
        assert text in process.stdout
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "hydra" in imported
    assert not imported & {"pyNN", "nest", "brian2", "matplotlib", "elephant", "optuna"}


@pytest.mark.needs_nest
def test_nest_runs_twice_in_one_process(cli):
    for workers in (1, 2):
        sizes = ("dataset.n_train=6", "dataset.n_test=3", f"workers={workers}")
        assert (cli(*SMALL_RUN, "backend=nest", *sizes) / "metrics.json").exists()


def test_finished_run_is_kept_and_different_run_is_rejected(cli):
    directory = cli(*SMALL_RUN)
    before = {path: path.stat().st_mtime_ns for path in directory.glob("[!.]*")}
    cli(*SMALL_RUN, "workers=1", directory=directory)
    assert "differs in its seed" in get_exit_message(cli, *SMALL_RUN, "seed=1", directory=directory)
    assert "its network.rest" in get_exit_message(
        cli, *SMALL_RUN, "network.rest=77", directory=directory
    )
    assert {path: path.stat().st_mtime_ns for path in directory.glob("[!.]*")} == before


@pytest.mark.parametrize("name", ["config.yaml", "predictions.csv", "report.html"])
def test_user_file_is_not_overwritten(cli, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert f"already holds {name}" in get_exit_message(cli, *SMALL_RUN, directory=tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_locked_directory_is_rejected(cli, tmp_path):
    with FileLock(tmp_path / ".lock"):
        assert "Another run is using" in get_exit_message(cli, *SMALL_RUN, directory=tmp_path)


def test_changed_data_at_same_path_is_rejected(cli):
    X, y = np.random.default_rng(0).random((40, 3)), np.arange(40) % 2
    command = (*SMALL_RUN, "dataset=arrays", "dataset.path=data.npz")
    np.savez("data.npz", X=X, y=y)
    directory = cli(*command)
    X[7, 1] += 0.001
    np.savez("data.npz", X=X, y=y)
    assert "differs in its data." in get_exit_message(cli, *command, directory=directory)


def test_changed_model_at_same_path_is_rejected(cli, tmp_path):
    from snnexp import SpikingClassifier

    model = SpikingClassifier.load(cli(*SMALL_RUN) / "model.npz")
    model.save("model.npz")
    command = ("task=evaluate", "model=model.npz", "backend=numba", "report=false")
    directory = cli(*command)
    model.state_["centres"] *= 2
    model.save("model.npz")
    assert "differs in its model file" in get_exit_message(cli, *command, directory=directory)


PROBE = """
import json
from joblib import cpu_count
from threadpoolctl import threadpool_info
from snnexp import DiamondClassifier

class Probe(DiamondClassifier):
    note: str = "hello"

    def finish(self, X, y):
        with open("cores.json", "w") as file:
            json.dump([cpu_count(), *(pool["num_threads"] for pool in threadpool_info())], file)
"""


@pytest.fixture
def probe(tmp_path, monkeypatch):
    from snnexp import SpikingClassifier

    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "cli_probe.py").write_text(PROBE)
    (tmp_path / "configs/network").mkdir(parents=True)
    (tmp_path / "configs/network/probe.yaml").write_text("_target_: cli_probe.Probe\nrest: 33.0")
    yield tmp_path / "cli_probe.py"
    sys.modules.pop("cli_probe", None)
    SpikingClassifier.choices.pop("Probe", None)


def test_user_network_has_all_inherited_settings(cli, probe):
    directory = cli(*SMALL_RUN, "network=probe", "network.n_active=3")
    network = OmegaConf.load(directory / "config.yaml").network
    assert (network.note, network.rest, network.n_active) == ("hello", 33, 3)
    probe.write_text(PROBE + "# edited\n")
    actual = get_exit_message(
        cli, *SMALL_RUN, "network=probe", "network.n_active=3", directory=directory
    )
    assert "differs in its code" in actual


def test_user_network_extends_preset(cli, probe):
    text = "defaults: [diamond_paper, _self_]\n_target_: cli_probe.Probe"
    Path("configs/network/probe.yaml").write_text(text)
    directory = cli(
        *SMALL_RUN, "network=probe", "network.note=bye", "dataset.n_train=9", "dataset.n_test=3"
    )
    network = OmegaConf.load(directory / "config.yaml").network
    assert (network.note, network.rule) == ("bye", "published")


def test_invalid_yaml_error_names_file(cli, probe):
    Path("configs/network/probe.yaml").write_text("rest: [1,")
    assert "probe.yaml" in get_exit_message(cli, "network=probe")


def test_workers_limits_every_thread_pool(cli, probe):
    cli(*SMALL_RUN, "network=probe", "workers=1")
    counts = json.loads(Path("cores.json").read_text())
    assert len(counts) > 1
    assert set(counts) == {1}
