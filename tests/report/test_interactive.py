"""Neo data, Matplotlib figures and inline reports of models, results and run directories."""

import io
import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import snnexp
from snnexp.errors import InputError
from snnexp.networks.recordings import collect_recordings
from snnexp.networks.system import Curve, Plot, Result, Score, SpikingSystem, Trajectory
from snnexp.report import figure_file
from snnexp.report.pages.model import build_weight_blocks
from snnexp.report.style import FigureCall
from tests.support.small_classifiers import SMALL_SETTINGS, build_small_classifier
from tests.support.stored_models import FORMAT1_MODELS

MARKUP = r'"></iframe><script>x()</script>$\frac{$'
X, Y = np.random.default_rng(0).random((12, 3)), np.arange(12) % 2


class ParsedHtml(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def read_frame_text(displayed):
    """Return the text of an inline report, which must be one sandboxed frame without scripts."""
    ((tag, attributes),) = ParsedHtml(displayed._repr_html_()).tags
    page = ParsedHtml(attributes["srcdoc"])
    assert (tag, attributes["sandbox"]) == ("iframe", None)
    assert "script" not in dict(page.tags)
    return page.text


class ConstantCurrent(SpikingSystem, abstract=True):
    name, score = "constant_current", Score("value")

    def measure(self, data):
        with self.session() as sim:
            cells = sim.Population(2, sim.IF_curr_exp(i_offset=[0.5, 1.0]), label=MARKUP)
            cells.record(["spikes", "v"])
            sim.run(50.0)
            recordings = collect_recordings([cells])
        plot = Plot("line", MARKUP, "x", "y", {MARKUP: Curve(range(3), pd.Series([1, 4, 9]))})
        path = Trajectory("", "x", "y", np.random.default_rng(0).random((9, 2)))
        return Result(MARKUP, {"value": 1}, figures=[plot], trajectory=path, **recordings)


def test_result_gives_closed_form_voltages_figures_and_report(tmp_path):
    result = ConstantCurrent(backend="numba").run()
    (segment,) = result.to_neo().segments
    (signal,) = segment.analogsignals
    expected = -65 + 10 * (1 - np.exp(-signal.times.magnitude / 20))
    assert signal.magnitude[:, 0] == pytest.approx(expected, abs=1e-3)
    assert [len(train) for train in segment.spiketrains] == [0, 1]
    view = result.build_report()
    assert MARKUP in read_frame_text(view)

    figure_file.write_figure_calls(tmp_path / "figures.npz", view._load_figure_calls())
    calls = figure_file.read_figure_calls(tmp_path / "figures.npz")
    figures = {name: calls[name].draw_figure() for name in ("line", "signals", "trajectory")}
    assert figures["line"].axes[0].lines[0].get_ydata().tolist() == [1, 4, 9]
    figures["signals"].savefig(io.BytesIO())  # outside the style, the label is still not TeX


def test_result_without_network_is_displayed():
    assert "constructed" in read_frame_text(Result("constructed", {}))


@pytest.mark.parametrize("backend", ["numba", "nest"])
def test_model_gives_neo_spikes_aligned_with_voltage_resets(backend):
    model = build_small_classifier("diamond").fit(X, Y).set_params(backend=backend)
    segments = model.to_neo(X[:2], record=["input"]).segments
    for segment, counts in zip(segments, model.transform(X[:2]), strict=True):
        trains = [t for t in segment.spiketrains if t.annotations["source_population"] == "output"]
        assert list(map(len, trains)) == counts.tolist()
        (signal,), times = segment.analogsignals, trains[counts.argmax()]
        assert signal.shape == (80, 8)
        voltages = signal.magnitude[:, counts.argmax()]
        assert len(times) and all(voltages[signal.time_index(times)] == -70)
        assert all(voltages[signal.time_index(times) - 1] > -70)


def test_report_records_shuffled_samples_and_names_their_rows(monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda _, file, **options: file.write('width="1pt"'))
    model = build_small_classifier("diamond").fit(X, Y)
    block = model.build_report(X, Y).to_neo()
    rows, (segment,) = block.annotations["sample_indices"], block.segments
    assert sorted(rows) == list(range(12)) != rows.tolist()
    (train,) = segment.filter(name="output[0]")
    counts, _ = np.histogram(train.magnitude, 80 * np.arange(13))
    assert counts.any() and counts.tolist() == model.transform(X)[rows, 0].tolist()


def test_model_is_displayed_before_and_after_fit():
    model = build_small_classifier("diamond")
    assert "<iframe" not in model._repr_mimebundle_()["text/html"]
    assert "Learned weights" in read_frame_text(model.fit(X, Y))
    image = model.plot()["weights"].axes[0].images[0].get_array()
    np.testing.assert_array_equal(np.sort(image, None), np.sort(model.state_["weights"], None))


@pytest.mark.parametrize("name, count", [("lsm", 1), ("lsnn", 3), ("scnn", 2), ("spikeprop", 2)])
def test_every_learned_projection_is_listed(name, count):
    model = snnexp.SpikingClassifier.load(FORMAT1_MODELS / f"{name}.npz")
    matrices = model.get_learned_weights().values()
    assert [matrix.ndim for matrix in matrices] == [2] * count


def test_custom_projections_in_state_are_drawn(tmp_path):
    class TwoProjections(snnexp.DiamondClassifier, abstract=True):
        def initial_state(self, X, y, n_classes):
            return super().initial_state(X, y, n_classes) | {"lateral": np.zeros((8, 8))}

        def build(self, sim, learning):
            parts = super().build(sim, learning)
            output = next(part for part in parts if part.label == "output")
            synapse = sim.StaticSynapse(weight=self.state_["lateral"])
            connector = sim.AllToAllConnector()
            return [*parts, sim.Projection(output, output, connector, synapse, label="lateral")]

    model = TwoProjections(backend="numba", **SMALL_SETTINGS["diamond"]).fit(X, Y)
    first, second = build_weight_blocks(model)
    assert (first.name, second.name) == ("weights", "weights_2")
    assert "(lateral) from 8 inputs" in second.caption


def test_run_directory_gives_its_figures_voltages_and_report(cli, tmp_path):
    np.savez("data.npz", X=X.repeat(2, 0) + np.arange(24)[:, None], y=np.array([MARKUP, "b"] * 12))
    settings = "backend=numba", "network.min_showings=0", "dataset=arrays", "dataset.path=data.npz"
    run = snnexp.load_run(directory := cli(*settings))
    assert run.metrics == json.loads((directory / "metrics.json").read_text())
    assert MARKUP in read_frame_text(run)
    figures = run.plot()
    assert figures.keys() == {path.stem for path in (directory / "figures").iterdir()}
    (signal,) = run.to_neo(max_neurons=2).segments[0].analogsignals
    assert signal.shape == (240, 3)
    plotted = figures["voltages"].axes[0].lines[0].get_ydata()
    np.testing.assert_array_equal(plotted, signal.magnitude[:, 0])


def test_run_without_report_has_metrics_and_explains_missing_figures():
    run = snnexp.load_run(FORMAT1_MODELS.parent / "finished")
    assert "The run has no report" in read_frame_text(run)
    with pytest.raises(InputError, match=r"figures\.npz is missing"):
        run.plot()
    with pytest.raises(InputError, match="is not a finished run"):
        snnexp.load_run(FORMAT1_MODELS)


def test_figure_file_cannot_name_other_functions(tmp_path):
    path = tmp_path / "figures.npz"
    figure_file.write_figure_calls(path, {"a": FigureCall("print", (), {})})
    with pytest.raises(InputError, match="'print' is not a figure function"):
        figure_file.read_figure_calls(path)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match="corrupt"):
        figure_file.read_figure_calls(path)
