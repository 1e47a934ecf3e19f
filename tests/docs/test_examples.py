"""Runs the examples of each page in an empty directory, and checks what the page claims."""

import json
import re
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

from snnexp.datasets import Dataset
from snnexp.encoders import Encoder
from snnexp.networks import SpikingClassifier
from snnexp.plasticity import Rule
from tests.docs.examples import call_cli, extract_blocks, list_pages, run_block
from tests.docs.input_files import write_input_files


@pytest.fixture(autouse=True)
def isolate_examples(monkeypatch, tmp_path):
    """Use an empty working directory, and unregister the examples' classes afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "argv", [*sys.argv])
    yield
    modules = {"__main__", *(path.stem for path in tmp_path.glob("*.py"))}
    for group in (SpikingClassifier, Dataset, Encoder, Rule):
        for name in [name for name, cls in group.choices.items() if cls.__module__ in modules]:
            del group.choices[name]
    for module in modules - {"__main__"}:
        sys.modules.pop(module, None)


def read_metrics(directory):
    return json.loads(Path(directory, "metrics.json").read_text())


def read_report(directory):
    return Path(directory, "report.html").read_text(encoding="utf-8")


def check_tutorial(namespace):
    assert namespace["metrics"]["scored_on"] == "test"
    assert namespace["metrics"]["accuracy"] > 0.8
    assert "control" in read_report("trained")
    predictions = pd.read_csv("predicted/predictions.csv")
    assert list(predictions["prediction"]) == ["setosa", "versicolor", "virginica"]


def check_python_interface(namespace):
    assert len(namespace["ids"]) == len(namespace["times"]) > 0
    assert namespace["probabilities"].shape == namespace["scores"].shape == (150, 3)
    assert namespace["stream"].score(namespace["X"], namespace["y"]) > 0.85
    best_rate = namespace["search"].best_params_["rule__learning_rate"]
    assert namespace["search"].best_estimator_.rule.learning_rate == best_rate


def check_custom_classifier(namespace):
    first, second = read_metrics("first"), read_metrics("second")
    assert first["accuracy"] > 0.6
    assert second["n_test"] == first["n_test"]
    assert second["accuracy"] == pytest.approx(first["accuracy"], abs=0.05)
    assert "teacher" in read_report("first")

    jobs = pd.read_csv("sweep/sweep.csv")
    assert list(jobs["network.duration"]) == [30, 50]
    assert all(jobs["accuracy"] > 0.7)

    del SpikingClassifier.choices["hebb"]  # as in a new process, which has not imported hebb.py
    with pytest.raises(SystemExit, match=r"'hebb'.*network=NAME"):
        call_cli(["task=evaluate", "model=first/model.npz", "backend=numba"])


def check_custom_rule(namespace):
    conditioning = read_metrics("oja")
    assert (conditioning["rule"], conditioning["learned_on"]) == ("oja", "host")
    assert conditioning["contrast"] > 0.9
    assert read_metrics("balance")["mean_weight"] > 0.51  # from 0.5 towards the ratio of the rates


def check_trajectory_figure(directory):
    figure = Path(directory, "figures", "trajectory.svg").read_text()
    assert all(f">{label}" in figure for label in ("x", "input", "output", "Time (ms)"))


def check_custom_track(namespace):
    assert read_metrics("track")["success"] == 1
    assert ">100.0%<" in read_report("track")
    assert np.load("track/arrays.npz")["paths"][:, 0].max() == pytest.approx(85, abs=1)
    check_trajectory_figure("track")


def check_custom_closed_loop(namespace):
    assert read_metrics("pole")["reward"] >= gymnasium.spec("CartPole-v1").reward_threshold
    assert read_metrics("pole")["real_time_factor"] > 0
    check_trajectory_figure("pole")


def check_custom_cell_type(namespace):
    assert len(namespace["times"]) == 200  # 0.25 mV/ms reaches 1 mV twice in 10 ms


def check_latency_code(namespace):
    assert namespace["values"] == pytest.approx([1, 0.25, 0.6], abs=0.01)


CHECKS = {
    "docs/guide/tutorial.md": check_tutorial,
    "docs/guide/python.md": check_python_interface,
    "docs/guide/extending.md": check_custom_classifier,
    "docs/guide/custom-rules.md": check_custom_rule,
    "docs/guide/custom-networks.md": check_custom_closed_loop,
    "docs/networks/robots.md": check_custom_track,
    "docs/networks/codes.md": check_latency_code,
    "docs/backends/numba.md": check_custom_cell_type,
}


@pytest.mark.parametrize("page", sorted({*list_pages(), *CHECKS}))
def test_page_examples_run(page):
    blocks = extract_blocks(page)
    runnable_text = "".join(block.text for block in blocks if block.is_runnable)
    if re.search(r"\bnest\b", runnable_text):
        pytest.importorskip("nest")
    write_input_files(runnable_text)
    namespace = {"__name__": "__main__"}
    for block in blocks:
        run_block(block, namespace)
    if page in CHECKS:
        CHECKS[page](namespace)
