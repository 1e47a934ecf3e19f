import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from matplotlib.figure import Figure

from snnexp.report.figures.sweep_axes import configure_setting_axis
from snnexp.report.html import Table
from snnexp.report.latex import escape_latex, format_latex_table
from snnexp.tasks.sweeps.summary import write_summary
from snnexp.tasks.sweeps.sweep_directory import format_file_name, mark_sweep_directory

SPECIAL_TEXT = r"[a]*\input{x}$^^5c%&#_~<|>--!`"


def build_rows(accuracies, **metrics):
    return [
        {"job": f"{index}_{seed}", "x": x, "seed": seed}
        | {"status": "ok" if accuracy else "crashed", "scored_on": "test", "accuracy": accuracy}
        | {name: values[index] for name, values in metrics.items() if values[index]}
        for index, (x, values) in enumerate(accuracies.items())
        for seed, accuracy in enumerate(values)
    ]


def test_summary_has_intervals_verdicts_and_figures_and_keeps_edited_figure(tmp_path):
    accuracies = {"a": [0.7, 0.8, 0.9], "<b>$": [0.5, None, 0.8], "c": [0.1, 0.1, 0.1]}
    metrics = {"cost.effective_operations": [100, None, 30], "r_k": [0.1, 0.2, 0.3]}
    mark_sweep_directory(tmp_path)
    write_summary(tmp_path, build_rows(accuracies, **metrics), ["x", "seed"])
    page, figures = (tmp_path / "sweep.html").read_text(), tmp_path / "sweep_figures"
    assert "cannot distinguish it from 1 of the 2 other settings" in page
    assert "Settings without a cost are omitted: 1." in page and "&lt;b&gt;$" in page
    lines = (tmp_path / "sweep.tex").read_text().splitlines()
    assert r"1 & a & 80.0 & {[}55.2, 100.0{]} & best & -- & 10.0 & 3 & 100 \\" in lines
    names = "metrics_1", "score_against_cost", "score_by_x"
    assert {p.name for p in figures.iterdir()} == {
        f"{n}.{k}" for n in names for k in ("svg", "pdf")
    }
    assert all(path.read_bytes().startswith(b"%PDF") for path in figures.glob("*.pdf"))
    assert all(f">{name}<" in (figures / "metrics_1.svg").read_text() for name in metrics)

    for name in ("score_by_x.svg", "metrics_1.svg"):
        (figures / name).write_text("edited")
    write_summary(tmp_path, build_rows(accuracies), ["x", "seed"])
    assert [path.read_text() for path in figures.glob("*_earlier_*")] == ["edited"]
    assert (figures / "metrics_1.svg").read_text() == "edited"
    assert not (figures / "metrics_1.pdf").exists()  # this summary has no such figure


def test_latex_escapes_every_special_character():
    commands = r"\\text(backslash|asciitilde|asciicircum|less|greater|bar)\{\}|\\[#$%&_{}]"
    assert not set(re.sub(commands, "", escape_latex(SPECIAL_TEXT + "\n"))) & set("\\#$%&_~^<>|\n")


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="no LaTeX")
def test_latex_table_prints_text_unchanged(tmp_path):
    table = format_latex_table(Table([{"x": SPECIAL_TEXT}] * 2, SPECIAL_TEXT), 1)
    preamble = r"\documentclass{article}\begin{document}"
    (tmp_path / "a.tex").write_text(rf"{preamble}{table}\end{{document}}")
    for command in ("pdflatex", "-interaction=nonstopmode", "a.tex"), ("pdftotext", "a.pdf"):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "a.txt").read_text().count(r"[a]*\input{x}$") == 3


@pytest.mark.parametrize("text", ["a=1,b=-2", "[1, 2]", "{'k': 'é'}", "${x}:$(y) z\\"])
def test_job_name_is_one_unquoted_override_value(text):
    path = f"sweep/{format_file_name(text, 80)}/model.npz"
    assert OverridesParser.create().parse_override(f"model={path}").value() == path


@pytest.mark.parametrize(
    ("values", "is_log", "expected"),
    [
        ([0.00512345, 0.0123456, 0.0523456], True, ["0.005", "0.01", "0.02", "0.05"]),
        ([1.23456e-5, 0.987654], True, ["1e-05", "0.0001", "0.001", "0.01", "0.1", "1"]),
        ([1, 2, 2, 3], False, ["1", "2", "3"]),
        ([0.123456, 0.5, 0.512345], False, ["0.2", "0.3", "0.4", "0.5"]),
        ([10, 100, 30000], None, ["10", "100", "30000"]),
        (["b", "null", 3], None, ["b", "null", "3"]),
    ],
)
def test_setting_axis_has_round_ticks(values, is_log, expected):
    axes = Figure().subplots()
    positions = configure_setting_axis(axes, pd.Series(values, dtype=object, name="x"), is_log)
    axes.plot(positions, np.zeros(len(values)))
    low, high = axes.get_xlim()
    ticks = zip(axes.get_xticks(), axes.get_xticklabels(), strict=True)
    assert [label.get_text() for tick, label in ticks if low <= tick <= high] == expected
