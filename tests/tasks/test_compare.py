import json
import runpy
from pathlib import Path

import pytest

from snnexp.backends.choice import Numba

TRAINING = "dataset=iris", "dataset.n_test=12", "network.n_receptors=12", "network.min_showings=480"
COMPARE = "task=compare", "backends=[nest,numba]", "workers=1"
SCRIPT = Path(__file__).parents[2] / "experiments" / "agreement.py"

pytestmark = pytest.mark.needs_nest


def read_metrics(directory):
    return json.loads((directory / "metrics.json").read_text())


def test_saved_model_agrees_better_between_backends_than_between_seeds(cli, capsys):
    fitted = cli("backend=numba", "report=false", *TRAINING)
    command = *COMPARE, f"model='{fitted / 'model.npz'}'"
    directory = cli(*command)
    metrics = read_metrics(directory)
    (backends,), seeds = metrics["between_backends"], metrics["between_seeds"]
    assert (backends["runs"], metrics["agreement"], len(seeds)) == (["nest", "numba"], 1, 2)
    for seed in seeds:
        assert seed["first_parting"]["sample"] == 0
        for key in ("van_rossum", "victor_purpura"):
            assert backends["layers"]["output"][key] < seed["layers"]["output"][key]
    predictions = (fitted / "predictions.csv").read_text()
    assert (directory / "predictions_numba.csv").read_text() == predictions
    assert "The backends agree" in (directory / "report.html").read_text(encoding="utf-8")
    assert (directory / "figures" / "overlaid_rasters.svg").exists()
    assert "nest / numba: same prediction for 100.0%" in capsys.readouterr().out
    assert read_metrics(cli(*command, directory=directory)) == metrics  # finished, so not run again

    rows = runpy.run_path(str(SCRIPT))["rows"]("diamond", metrics).splitlines()
    assert len(rows) == 3
    assert rows[0].startswith("| diamond | nest / numba | 12 |")


def test_new_model_is_trained_on_each_backend_with_its_settings(cli, monkeypatch):
    precisions, session = set(), Numba.session

    def record_precision(self, *args):
        precisions.add(self.precision)
        return session(self, *args)

    monkeypatch.setattr(Numba, "session", record_precision)
    metrics = read_metrics(cli(*COMPARE, *TRAINING, "backend=numba", "backend.precision=float64"))
    assert precisions == {"float64"}
    assert metrics["n_train"] == 120
    assert all(run["seconds"]["train"] > 0 for run in metrics["runs"].values())
    assert metrics["between_backends"][0]["weights"]["largest"] < 1e-3
    assert metrics["between_seeds"][0]["weights"]["largest"] > 0.1


def test_faulty_backend_is_detected(cli, monkeypatch):
    from snnexp.backends import numba

    class IF_curr_exp(numba.IF_curr_exp):
        def __init__(self, **values):
            super().__init__(**values | {"v_thresh": 1e3})

    monkeypatch.setattr(numba, "IF_curr_exp", IF_curr_exp)
    directory = cli(*COMPARE, *TRAINING)
    (pair,) = read_metrics(directory)["between_backends"]
    assert pair["predictions"] < 0.5
    assert (pair["first_parting"]["layer"], pair["first_parting"]["only_on"]) == (
        "receptor",
        "nest",
    )
    assert "differ by more than two seeds do" in (directory / "report.html").read_text(
        encoding="utf-8"
    )


def test_report_warns_if_most_samples_have_no_answer(cli):
    directory = cli(*COMPARE, *TRAINING, "network.test_gain=1e-6")
    assert "Most samples get no answer" in (directory / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["backends=[numba,numba]"], "two backends or more"),
        (["backends=numba"], "error: backends .*list"),
        (["backends=[nest,nunba]"], "Did you mean 'numba'"),
        (
            ["backends=[numba,nest]", "network=diehl_paper", "network.learn_on=simulator"],
            "nest cannot run",
        ),
        (["model=absent.npz"], "no model file"),
    ],
)
def test_invalid_comparison_is_rejected_before_any_work(cli, tmp_path, overrides, message):
    with pytest.raises(SystemExit, match=message):
        cli("task=compare", *overrides)
    assert not list(tmp_path.rglob("config.yaml"))
