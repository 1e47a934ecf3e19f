import csv
import json
import random
import sys
from importlib import import_module
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

from snnexp.errors import InputError, SnnexpError
from snnexp.networks import Script
from snnexp.networks.circuits.script import files

SOURCES = """
times = [2.0, 7.0]
sim.setup(timestep=1.0)
cells = sim.Population(3, sim.SpikeSourceArray(spike_times=times), label="cells")
cells.record("spikes")
sim.run(10.0)
"""
MODEL = f"import pyNN.nest as sim\n{SOURCES}"
COMMAND = ("network=script", "network.path=model.py", "backend=numba", "report=false")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(name, *texts):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join(map(dedent, texts)))


def run_script(*texts, path="model.py", backend="numba", **settings):
    write_file(path, *texts)
    return Script(path=path, backend=backend, **settings).run()


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


@pytest.mark.parametrize(
    "statement",
    [
        "import pyNN.neuron as sim",
        "import pyNN.spiNNaker as sim",
        "import pyNN.brian2; sim = pyNN.brian2",
        "from pyNN import nest as sim",
        "import sys; from pyNN.nest import *; sim = sys.modules[__name__]",
        "import snnexp.backends.nest as sim",
        "from snnexp.backends import brian2 as sim",
        "import importlib, sys; sim = importlib.import_module('pyNN.' + sys.argv[1])",
        "from pyNN.utility import get_simulator; sim, options = get_simulator()",
        "from pyNN.utility import *; exec('import pyNN.%s as sim' % get_script_args(1)[0])",
    ],
)
def test_simulator_import_resolves_to_backend(statement):
    result = run_script(statement, SOURCES, "metrics = {'name': sim.simulator.name}")
    assert result.metrics == {"name": "numba", "rate_hz": 200.0}


@pytest.mark.needs_nest
def test_process_state_is_restored():
    def get_state():
        names = ("pyNN", "pyNN.nest", "pyNN.random", "pyNN.neuron", "snnexp.backends.numba")
        modules = [sys.modules.get(name) for name in (*names, "__main__", "helper")]
        return modules, sys.modules["pyNN"].nest, Path.cwd(), [*sys.path], random.getstate()

    import_module("snnexp.backends.numba")
    state = get_state()
    write_file("helper.py", "import pyNN.nest as sim")
    for backend in ("nest", "numba"):
        text = "metrics = {'name': sim.simulator.name}"
        result = run_script("from helper import sim", SOURCES, text, backend=backend)
        assert result.metrics["name"] == backend
    assert get_state() == state


def test_arguments_follow_simulator_name():
    header = """
        from pyNN.utility import get_simulator
        sim, options = get_simulator(("--title", ""))
        metrics = vars(options)
    """
    metrics = run_script(header, SOURCES, args="--title 'a b'").metrics
    assert (metrics["simulator"], metrics["title"]) == ("numba", "a b")
    assert run_script(header, SOURCES, args=["neuron"]).metrics["simulator"] == "neuron"
    with pytest.raises(SnnexpError, match=r"line 3: .*network\.args"):
        run_script(header, SOURCES, args="--unknown")


def test_parameters_replace_constants():
    text = """
        import sys
        g: float = 5.0
        n, m = 1, 2
        cell = dict(tau_m=20.0, cm=1.0)
        g = 2 * g
        if __name__ == "__main__":
            mode = "a"
            metrics = {"g": g, "sum": n + m, "cell": cell, "mode": mode}
            sys.exit(0)
    """
    parameters = {"g": 3, "m": 10, "cell": {"cm": 2}, "mode": "it's"}
    metrics = run_script(MODEL, text, parameters=parameters).metrics
    expected = {"g": 6.0, "sum": 11, "cell": {"tau_m": 20, "cm": 2}, "mode": "it's"}
    assert metrics == expected | {"rate_hz": 200}
    assert isinstance(metrics["g"], float)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"wieght": 1}, "Did you mean 'weight'"),
        ({"local": 1}, "Unknown constant"),
        ({"weight": "high"}, "must not be a string"),
        ({"cell": {"tau": 1}}, "Did you mean 'tau_m'"),
    ],
)
def test_invalid_parameter_is_rejected_before_running(parameters, message):
    with pytest.raises(InputError, match=message):
        run_script(
            "1 / 0\nweight = 1\ncell = {'tau_m': 1}\ndef f(): local = 1", parameters=parameters
        )
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\nprint(y)", r"project/model\.py, line 2: NameError"),
        ("x = (", r"project/model\.py, line 1: SyntaxError"),
        ("import broken", r"project/broken\.py, line 2 \(called from .*line 1\): SyntaxError"),
        ("import pyNN.nest as sim\nsim.setup(timestep=-1)", r"line 2: setup\(\) requires"),
        ("import sys; sys.exit('no data')", "line 1: The script exited with 'no data'"),
        ("open('absent.txt')", r"absent\.txt.*network\.files"),
        ("x = 1", r"without calling PyNN's run\(\)"),
    ],
)
def test_error_names_original_file_and_line(text, message):
    write_file("project/broken.py", "x = 1\ny = = 2")
    with pytest.raises(SnnexpError, match=message):
        run_script(text, path="project/model.py")


def test_inputs_are_readable_and_never_overwritten(cli):
    inputs = {"state.txt": "1", "w_0.txt": "2", "data/a": "3", "../common/b.csv": "4"}
    for name, text in inputs.items():
        write_file(f"thèse (2)/src/{name}", text)
    write_file("thèse (2)/library/tools.py", "value = 5")
    text = """
        import glob, sys
        from pathlib import Path
        import numpy as np
        sys.path.append(str(Path(__file__).parent.parent))
        from library.tools import value
        names = ["state.txt", f"w_{0}.txt", *glob.glob("data/*"), "../common/b.csv"]
        metrics = {"values": [*map(np.loadtxt, names), value], "score": np.nan, "f": print}
        Path(__file__).with_name("state.txt").write_text("new")
        Path("metrics.json").write_text("own")
    """
    write_file("thèse (2)/src/model.py", MODEL, text)
    directory = cli(*COMMAND, "network.path=thèse (2)/src/model.py")
    metrics = read_metrics(directory)
    assert (metrics["values"], metrics["script_score"]) == ([1, 2, 3, 4, 5], None)
    assert "metrics['f'] is omitted" in metrics["problems"][0]
    outputs = {path.name: path.read_text() for path in (directory / "script/src").iterdir()}
    assert outputs.keys() == {"model.py", "state.txt", "metrics.json"}
    assert outputs["state.txt"] == "new"
    assert {name: Path("thèse (2)/src", name).read_text() for name in inputs} == inputs


def test_files_setting_selects_inputs_within_size_limit(monkeypatch):
    write_file("ab", "1")
    write_file("large.txt", "0" * 1000)
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    text = "name = 'large.txt'; metrics = {'text': open('a' + 'b').read()}"
    with pytest.raises(InputError, match=r"network\.files"):
        run_script(MODEL, text)
    assert run_script(MODEL, text, files=["a*"]).metrics["text"] == "1"
    with pytest.raises(InputError, match="matches nothing"):
        run_script(MODEL, text, files=["c*"])


@pytest.mark.parametrize("name", ["model.py", "helper.py", "data.txt", "elsewhere/installed.py"])
def test_changed_file_makes_another_run(cli, name, monkeypatch):
    write_file("model.py", MODEL, "import helper, installed")
    write_file("helper.py", "open('data.txt').close()")
    write_file("data.txt", "")
    write_file("elsewhere/installed.py", "")
    monkeypatch.syspath_prepend(Path("elsewhere").absolute())
    directory = cli(*COMMAND)
    sys.modules.pop("installed")
    write_file("unrelated.txt", "")
    cli(*COMMAND, directory=directory)
    write_file(name, Path(name).read_text(), "# changed")
    with pytest.raises(SystemExit, match="differs in its script files"):
        cli(*COMMAND, directory=directory)


def test_corrected_script_reuses_directory_of_failed_run(cli):
    write_file("model.py", "open('partial', 'w').close(); 1 / 0")
    with pytest.raises(SystemExit, match="ZeroDivisionError"):
        cli(*COMMAND, directory=Path("run"))
    write_file("model.py", MODEL)
    cli(*COMMAND, directory=Path("run"))
    assert Path("run/earlier_1/script/partial").exists()
    assert Path("run/script/model.py").read_text() == MODEL


def test_figures_are_saved_without_blocking():
    text = """
        import matplotlib
        matplotlib.use("TkAgg")
        import matplotlib.pyplot as plt
        plt.rcParams["lines.linewidth"] = 17
        plt.figure(figsize=(1, 1))
        plt.show()
        plt.figure(figsize=(1, 1))
    """
    directory = run_script(MODEL, text).details["directory"]
    assert {path.name for path in directory.glob("*.png")} == {"figure_1.png", "figure_2.png"}
    assert sys.modules["matplotlib"].rcParams["lines.linewidth"] != 17


def test_seed_reaches_unseeded_generators():
    text = """
        import random
        import numpy as np
        from pyNN.random import NumpyRNG, RandomDistribution
        metrics = {"early": NumpyRNG().next(), "numpy": np.random.rand(), "python": random.random()}
        import pyNN.nest as sim
        for trial in range(2):
            sim.setup()
            metrics[f"trial{trial}"] = RandomDistribution("normal", (0, 1)).next()
        sim.Population(1, sim.SpikeSourceArray())
        sim.run(1.0)
    """
    first, repeated, other = (run_script(text, seed=seed).metrics for seed in (0, 0, 1))
    assert first == repeated
    assert [key for key in first if first[key] == other[key]] == ["rate_hz"]
    assert first["trial0"] != first["trial1"]


def test_seed_zero_keeps_rng_seed_and_others_vary_it():
    text = MODEL.replace("timestep=1.0", "1.0, rng_seed=7")
    text += "metrics = {'value': sim.simulator.state.network.seed}"
    values = [run_script(text, seed=seed).metrics["value"] for seed in range(3)]
    assert (values[0], len(set(values))) == (7, 3)


def test_generators_that_seed_cannot_reach_are_reported():
    text = "import numpy as np\nnp.random.seed(3)\nnp.random.default_rng()"
    explicit, entropy = run_script(text, MODEL, seed=1).problems
    assert ("model.py:2" in explicit, "model.py:3" in entropy) == (True, True)


def test_spikes_survive_clear_reset_setup_and_end():
    text = """
        import pyNN.nest as sim
        for label in ("first", "second"):
            sim.setup(timestep=1.0)
            cells = sim.Population(3, sim.SpikeSourceArray(spike_times=[2.0, 7.0]))
            cells[[0, 2]].record("spikes")
            sim.Population(1, sim.SpikeSourceArray(spike_times=[4.0]), label=label).record("spikes")
            sim.run(5.0)
            cells.get_data(clear=True)
            sim.run(5.0)
            sim.reset()
            sim.run(5.0)
        sim.end()
        cells.get_data(clear=True)
    """
    result = run_script(text)
    size, (ids, times) = result.layers["population0"]
    assert (size, result.neuron_indices["population0"].tolist()) == (2, [0, 2])
    assert times[ids == 1].tolist() == [2, 7, 12, 17, 22, 27]
    assert result.layers["second"].spikes.times.tolist() == [19, 29]
    assert result.periods == {"population0": (0, 30), "first": (0, 15), "second": (15, 30)}
    assert (result.timestep, result.problems) == (1.0, [])


def test_cleared_signal_matches_closed_form_and_weights_are_kept():
    text = """
        import pyNN.nest as sim
        sim.setup(timestep=1.0)
        cells = sim.Population(2, sim.IF_curr_exp(i_offset=0.5), label="cells")
        cells.record("v")
        rule = sim.STDPMechanism(sim.SpikePairRule(), sim.AdditiveWeightDependence(), weight=0.5)
        sim.Projection(cells, cells, sim.OneToOneConnector(), rule, label="plastic")
        for _ in range(3):
            sim.run(4.0)
            cells.get_data(clear=True)
        sim.end()
    """
    result = run_script(text)
    expected = -65 + 10 * (1 - np.exp(-np.arange(13) / 20))
    assert result.signals["cells"]["v"].values[:, 1] == pytest.approx(expected, abs=1e-3)
    assert result.weights["plastic"].tolist() == [0.5, 0.5]


def test_sweep_varies_parameters_and_warns_about_explicit_seed(cli, capsys):
    write_file("model.py", MODEL, "g = 1\nmetrics = {'error': g**2}\nsim.NumpyRNG(seed=1)")
    directory = cli("-m", *COMMAND, "+network.parameters.g=2,3", "seed=0,1")
    with (directory / "sweep.csv").open() as file:
        assert [row["script_error"] for row in csv.DictReader(file)] == ["4", "4", "9", "9"]
    assert "seeds a generator itself at model.py:" in capsys.readouterr().err


def test_search_optimizes_objective(cli):
    write_file("model.py", MODEL, "g = 1\nmetrics = {'loss': abs(g - 2)}")
    command = ("-m", *COMMAND, "hydra/sweeper=optuna", "+network.parameters.g=2,3")
    with pytest.raises(SystemExit, match=r"network\.objective"):
        cli(*command)
    options = ("network.objective=loss", "network.minimize=true", "hydra.sweeper.n_trials=6")
    assert "+network.parameters.g=2" in (cli(*command, *options) / "best.txt").read_text()


@pytest.mark.needs_nest
def test_compare_gives_each_run_its_own_directory(cli):
    write_file("model.py", MODEL, "open('name.txt', 'w').write(sim.simulator.name)")
    directory = cli(*COMMAND, "task=compare", "backends=[nest,numba]")
    assert (directory / "script/name.txt").read_text() == "nest"
    assert (directory / "script_numba_seed0/name.txt").read_text() == "numba"
    assert read_metrics(directory)["populations"]["cells"]["rate_hz"] == 200
