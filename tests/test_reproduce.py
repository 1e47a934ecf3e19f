import json
import shutil

import pytest

from experiments import pages, reproduce


def write_run(name, seed, predictions, control_accuracy, source_hash="0123abcd"):
    (directory,) = reproduce.get_directories(name, seed)
    directory.mkdir(parents=True)
    rows = [f"{index},{index % 2},{prediction}" for index, prediction in predictions.items()]
    (directory / "predictions.csv").write_text("\n".join(["index,label,prediction", *rows]))
    control = {"accuracy": control_accuracy, "n_test": len(rows)}
    cost = {"effective_operations": 1000, "control": {"effective_operations": 30}}
    metrics = {"controls": {"non_spiking": control}, "cost": cost}
    (directory / "metrics.json").write_text(json.dumps(metrics))
    directory.with_suffix(".cpu").write_text("3\n4\n")  # one line per attempt
    (directory / "inputs.json").write_text(json.dumps({"snnexp source": source_hash}))


@pytest.fixture(autouse=True)
def results_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(reproduce, "RUNS", tmp_path)
    monkeypatch.setattr(pages, "RESULTS", tmp_path)


def test_page_sets_finished_runs_beside_their_controls():
    assert reproduce.build_page() == []
    write_run("diehl_100", 0, {4: 0, 7: 1, 2: 0, 9: ""}, 0.9)
    write_run("diehl_100", 1, {4: 0, 7: 1, 2: 0, 9: 0}, 0.8, "ffff0000")
    write_run("diehl_100_paper", 0, {4: 0, 7: 0, 2: 0, 9: 0}, 0.7)
    page = "\n".join(reproduce.build_page())
    assert "| 82.9 % | 50.00 | 70.00 | 75.00 ± 0.00 | 85.00 ± 7.07 |" in page
    assert "| 91.9 % | not run | not run | not run | not run |" in page
    assert "| 1,000 / 30 | 7 s | not run | `0123abcd`, `ffff0000` |" in page

    write_run("diehl_100", "nest", {9: 1, 4: 0}, 0.9)
    assert "50.0% of 2 equal; 100.0% correct" in reproduce.build_page()[-1]


def test_study_without_runs_keeps_its_published_row(tmp_path):
    write_run("diehl_400", 0, {0: 0, 1: 1}, 0.9)
    page = reproduce.build_page()
    (tmp_path / "reproduce.md").write_text("\n\n".join(page))
    shutil.rmtree(tmp_path / "reproduce")
    assert reproduce.build_page() == page
