import csv
import json

import numpy as np
import pytest

from snnexp.analysis.system_export import load_recordings
from snnexp.backends.choice import Backend
from snnexp.networks.recordings import collect_recordings
from snnexp.networks.system import Result, Score, SpikingSystem
from snnexp.report.pages.system import build_system_page

NEF = ("network=nef", "backend=numba", "network.duration=300")


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


def test_run_writes_outputs_once(cli, capsys):
    command = ("network=synfire", "backend=numba", "network.sizes=[30,90]", "network.spreads=[0]")
    directory = cli(*command)
    metrics = read_metrics(directory)
    assert (metrics["accuracy"], metrics["survival"]) == (None, 0.5)
    assert "4 of 8 packets" in capsys.readouterr().out
    assert "4 of 8 packets" in (directory / "report.html").read_text()
    assert {p.stem for p in (directory / "figures").iterdir()} == {
        "state_space",
        "rasters",
        "population_distributions",
        "population_rates",
    }
    assert np.load(directory / "arrays.npz")["survival"].tolist() == [[0, 1]]
    trains = load_recordings(directory).segments[0].spiketrains
    times = [time for train in trains if "packets" in train.name for time in train.magnitude]
    assert sorted(times) == pytest.approx([60.0] * 30 + [120.0] * 90)

    assert (
        read_metrics(cli(*command, directory=directory)) == metrics
    )  # with its seconds: not run again
    with pytest.raises(SystemExit, match=r"differs in its network\.trials"):
        cli(*command, "network.trials=1", directory=directory)


@pytest.mark.needs_nest
def test_compare_runs_each_backend(cli):
    directory = cli(*NEF, "task=compare", "backends=[nest,numba]", "backend.precision=float64")
    metrics = read_metrics(directory)
    (pair,) = metrics["between_backends"]
    assert (pair["runs"], pair["spikes"]) == ("nest / numba", 1.0)
    assert metrics["verdict"]["outcome"] == "identical"
    assert [run.name for run in load_recordings(directory, 1).segments] == ["nest", "numba"]
    assert metrics["runs"]["numba"]["rmse"] == pytest.approx(metrics["rmse"])
    assert (directory / "figures" / "output_numba.svg").exists()


class PoissonSources(SpikingSystem):
    nest_rate: float = 40.0

    score = Score("populations.sources.rate_hz")

    def measure(self, data):
        rate = self.nest_rate if Backend.from_config(self.backend).name == "nest" else 40.0
        with self.session() as sim:
            sources = sim.Population(300, sim.SpikeSourcePoisson(rate=rate), label="sources")
            sources[:200].record("spikes")
            sim.run(1000)
            return Result("", {}, **collect_recordings([sources]))


@pytest.fixture
def run_sources(cli, tmp_path):
    (directory := tmp_path / "configs" / "network").mkdir(parents=True)
    (directory / "sources.yaml").write_text(f"_target_: {__name__}.PoissonSources")
    return lambda *overrides: read_metrics(cli("network=sources", "report=false", *overrides))


@pytest.mark.needs_nest
@pytest.mark.parametrize(("nest_rate", "outcome"), [(40, "agree"), (55, "differ")])
def test_compare_gives_a_statistical_verdict(run_sources, capsys, nest_rate, outcome):
    metrics = run_sources("task=compare", "backends=[nest,numba]", f"network.nest_rate={nest_rate}")
    assert metrics["between_backends"][0]["spikes"] < 0.1
    assert len(metrics["between_seeds"]) == 3
    assert metrics["verdict"]["outcome"] == outcome
    assert f"The backends {outcome}" in capsys.readouterr().out
    assert metrics["populations"]["sources"]["rate_hz"] == pytest.approx(nest_rate, rel=0.05)


def test_transient_beyond_the_recording_is_reported(run_sources):
    metrics = run_sources("backend=numba", "network.transient=1000")
    assert metrics["populations"] == {}
    assert "network.transient=1000 covers the whole recording" in metrics["problems"][0]


def test_sweep_ranks_lowest_error_first(cli):
    directory = cli("-m", *NEF, "network.n_neurons=10,200", "report=false", "workers=1")
    with (directory / "sweep.csv").open() as file:
        few, many = (float(row["rmse"]) for row in csv.DictReader(file))
    assert many < few / 2
    page = (directory / "sweep.html").read_text()
    assert "Best rmse" in page
    assert page.index(f"{many:.4g}") < page.index(f"{few:.4g}")
    assert "test data" not in page


def test_search_minimizes_error(cli):
    search = ("hydra/sweeper=optuna", "hydra.sweeper.n_trials=6", "report=false", "workers=1")
    directory = cli("-m", *NEF, "network.n_neurons=10,200", *search)
    assert len(list(directory.glob("*/metrics.json"))) == 2
    best = (directory / "best.txt").read_text()
    assert best.startswith("Best rmse 0.0")
    assert best.endswith("network.n_neurons=200 seed=1\n")  # a seed that it was not tuned on


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["task=evaluate", "model=model.npz"], "no saved model to test"),
        (["task=predict"], "no saved model to test"),
        (["model=model.npz"], "no saved model to test"),
        (["dataset=iris"], "reads no data set. Remove dataset="),
        (["dataset.n_train=10"], "Remove dataset.n_train="),
        (["encoder=poisson"], "takes no encoder"),
        (["task=compare", "backends=[nest]"], "two backends or more"),
        (["task=compare", "backends=[numba,spinnaker]"], "spinnaker cannot run IF_curr_alpha"),
    ],
)
def test_inapplicable_setting_is_rejected_before_any_work(cli, tmp_path, overrides, message):
    with pytest.raises(SystemExit, match=message):
        cli("network=synfire", "backend=numba", *overrides)
    assert not list(tmp_path.glob("run*"))


def test_only_declared_fractions_are_shown_as_percentages():
    class Reflex(SpikingSystem, abstract=True):
        name, shares = "reflex", ("caught", "dropped")

    result = Result("", {"response_time": 0.4, "caught": 0.25, "dropped": None})
    cards = build_system_page(Reflex(), {"nest": result}, {"nest": {}}, {}).sections[""][:3]
    assert [card.value for card in cards] == ["0.4", "25.0%", "\N{EN DASH}"]
    results, verdict = {"nest": result, "numba": result}, {"outcome": "inconclusive", "text": ""}
    metrics = {"verdict": verdict, "between_backends": [], "ks_limits": {}}
    page = build_system_page(Reflex(), results, {"nest": {}, "numba": {}}, metrics)
    table = page.sections[""][1]
    assert (table.rows[1]["Response time"], table.rows[1]["Caught"]) == (0.4, "25.0%")
    assert result.metrics["caught"] == 0.25
