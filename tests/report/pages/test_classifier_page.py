import json
import re
import shutil
import subprocess
from base64 import b64decode
from html.parser import HTMLParser
from itertools import chain
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from snnexp.backends.choice import Numba
from snnexp.report.html import Card, Listing, Note, Page, Table, format_cell

MARKUP = ["<script>x()</script>", r"$\frac{$ & y", "_猫\x07\"'"]
QUICK = "backend=numba", "network.min_showings=300", "network.n_receptors=20"
COMMON_FIGURES = {
    "confusion",
    "accuracy_over_time",
    "weights",
    "rasters",
    "population_rates",
    "spike_statistics",
    "voltages",
}


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def read_page(directory):
    return ParsedPage((directory / "report.html").read_text(encoding="utf-8"))


def read_figure_texts(directory):
    """Return the texts of each figure by name. Parsing also checks that the file is well-formed."""
    trees = {path.stem: ElementTree.parse(path) for path in (directory / "figures").glob("*.svg")}
    return {name: [t.text for t in tree.findall(".//{*}text")] for name, tree in trees.items()}


def write_dataset(directory, X, y):
    np.savez(directory / "data.npz", X=X, y=y)
    return "dataset=arrays", f"dataset.path='{directory / 'data.npz'}'"


@pytest.fixture
def silent_run(cli, tmp_path):
    """Colour images, markup for class names, and a network in which no neuron fires."""
    X = np.random.default_rng(0).random((30, 4, 6, 3))
    data = write_dataset(tmp_path, X, np.array(MARKUP * 10))
    return cli(*QUICK, *data, "network.input_weight=1e-6", "network.n_noise=0")


def test_every_block_type_escapes_markup():
    text = MARKUP[0]
    blocks = [text, Card(text, text, text), Note(text, text), Listing(text, text)]
    tables = [Table({text: text}, text), Table([{text: text}])]
    page = ParsedPage(Page(text, {text: blocks + tables}, text).render_html())
    assert "script" not in page.tags
    assert page.texts.count(text) == 18


def test_page_is_self_contained_and_matches_metrics(cli):
    directory = cli(*QUICK, "dataset=iris")
    metrics, page = json.loads((directory / "metrics.json").read_text()), read_page(directory)
    low, high = metrics["accuracy_interval"]
    assert 0.5 < low < metrics["accuracy"] <= high
    assert f"{metrics['accuracy']:.1%}" in page.texts
    control = metrics["controls"]["non_spiking"]
    card = ["Non-spiking control", f"{control['accuracy']:.1%}", control["description"]]
    assert "|".join(card) in "|".join(filter(None, page.texts))
    assert f"{metrics['per_sample']['synaptic_events']:,.0f}" in page.texts
    assert {"setosa", "5 nearest neighbours", "Fano factor", "this report"} <= set(page.texts)

    assert read_figure_texts(directory).keys() >= COMMON_FIGURES
    embedded = {b64decode(link.partition(",")[2]) for link in page.links if link[0] != "#"}
    assert embedded == {path.read_bytes() for path in (directory / "figures").iterdir()}
    assert (directory / "spikes.nix").exists()


def test_validation_score_is_never_labelled_as_test_score(cli, capsys):
    directory = cli(*QUICK, "dataset=iris", "dataset.validate=true", "network.samples_per_build=99")
    texts, figures = read_page(directory).texts, read_figure_texts(directory)
    assert json.loads((directory / "metrics.json").read_text())["scored_on"] == "validation"
    assert "25 validation samples" in capsys.readouterr().out
    assert "Validation accuracy" in texts
    assert "validation samples, after training" in figures["learning_curve"]
    text = " ".join(filter(None, chain(texts, *figures.values())))
    assert not re.findall(r"(?i)\btest(?:ed on| (?:sample|score|accuracy|split))", text)


def test_predictions_and_errors_use_source_row_indices(cli, tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 2)), rng.integers(4, size=100)
    directory = cli(*QUICK, *write_dataset(tmp_path, X, y))
    predictions = pd.read_csv(directory / "predictions.csv")
    assert y[predictions["index"]].tolist() == predictions.label.tolist()
    index = predictions["index"][predictions.label != predictions.prediction].iloc[0]
    texts = list(filter(None, read_page(directory).texts))
    assert texts[texts.index(format_cell(X[index, 0])) - 3] == str(index)


def test_silent_run_with_markup_class_names_is_diagnosed(silent_run):
    page, figures = read_page(silent_run), read_figure_texts(silent_run)
    assert "script" not in page.tags
    assert set(MARKUP) <= set(page.texts)
    assert MARKUP[1] in figures["confusion"]
    assert "no spikes" in figures["rasters"]
    assert "mistakes" in figures
    cause = json.loads((silent_run / "metrics.json").read_text())["diagnosis"][0]
    assert cause["symptom"] == "silent receptor"
    assert "network.input_weight" in cause["advice"]
    assert cause["advice"] in page.texts


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_chromium_renders_figures_and_executes_no_script(silent_run, tmp_path):
    def run_chromium(*options):
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        command = [
            "chromium",
            "--headless",
            "--no-sandbox",
            f"--user-data-dir={tmp_path / 'profile'}",
        ]
        page = (silent_run / "report.html").as_uri()
        return subprocess.check_output([*command, *offline, *options, page], text=True, timeout=120)

    screenshot = tmp_path / "page.png"
    dom = ParsedPage(
        run_chromium("--dump-dom", f"--screenshot={screenshot}", "--window-size=1100,1000")
    )
    assert "script" not in dom.tags
    assert MARKUP[0] in dom.texts
    darkest_blue = (np.asarray(Image.open(screenshot).convert("RGB")) == (8, 48, 107)).all(axis=2)
    assert darkest_blue.sum() > 5000  # the confusion matrix's column for missing predictions


def test_image_network_shows_receptive_fields_and_learning_curve(cli):
    sizes = "dataset.n_train=200", "dataset.n_test=30", "network.samples_per_build=100"
    directory = cli("network=diehl", "backend=numba", "network.n_neurons=12", *sizes)
    assert read_figure_texts(directory).keys() == COMMON_FIGURES | {
        "receptive_fields",
        "learning_curve",
        "mistakes",
    }


def test_class_table_is_truncated_to_lowest_f1(cli, tmp_path):
    y = np.arange(300) % 60
    X = np.random.default_rng(0).normal(size=(300, 2)) + y[:, None]
    page = read_page(cli(*QUICK, *write_dataset(tmp_path, X, y)))
    assert any(text.startswith("The 20 of 60 classes with the lowest F1.") for text in page.texts)


def test_report_false_writes_scores_only(cli):
    directory = cli(*QUICK, "dataset=iris", "report=false")
    assert not {"report.html", "figures", "spikes.nix"} & {
        path.name for path in directory.iterdir()
    }
    assert json.loads((directory / "metrics.json").read_text())["naive_bayes"]["accuracy"] > 0.8


def test_backend_tables_appear_in_page_and_metrics(cli, monkeypatch):
    board = {"Board": {"dropped packets": 4567}}
    monkeypatch.setattr(Numba, "build_report_tables", lambda self: board)
    directory = cli(*QUICK, "dataset=iris")
    metrics = json.loads((directory / "metrics.json").read_text())
    assert metrics["backend"] == board
    assert {"Board", "4,567"} <= set(read_page(directory).texts)
