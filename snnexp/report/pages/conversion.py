"""The report section that compares a spiking CNN with its rate networks."""

from math import ceil
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from snnexp.analysis.conversion import Conversion, apply_alpha_filter
from snnexp.analysis.metrics import compute_confusion
from snnexp.analysis.recording import Recording
from snnexp.report.figures.scores import plot_confusion
from snnexp.report.html import Block, Card, Picture, Table, format_percent
from snnexp.report.pages.classifier import format_outcomes
from snnexp.report.style import BLUE, FULL, GREY, ORANGE, SHADE, create_figure

TRACED_SAMPLES, PANELS_PER_ROW = 3, 5
FILTER_TAU = 5.0  # ms
SCORE_TITLES = {
    "accuracy": "accuracy",
    "same_as_spiking": "same prediction as the spiking network",
    "called_healthy": "diseased predicted as healthy",
}


def build_conversion_section(
    conversion: Conversion, recording: Recording, metrics: dict[str, Any]
) -> list[Block]:
    """Build the section. `metrics["conversion"]` must include `compute_report_metrics`."""
    (model, _, data, predictions), results = conversion, metrics["conversion"]
    cnn_name = "ReLU CNN" if model.cnn_ and model.cnn_.curve is None else "Soft-LIF CNN"
    names = {"spiking": "Spiking network", "cnn": cnn_name, "baseline": "ReLU baseline"}
    scores = {names[key]: results[key] for key in predictions}
    blocks: list[Block] = [Card(name, format_percent(s["accuracy"])) for name, s in scores.items()]
    if model.cnn_:
        events, operations = metrics["per_sample"]["synaptic_events"], results["multiply_adds"]
        detail = f"{events:,.0f} events and {operations:,} multiply-adds per sample"
        blocks.append(
            Card("Synaptic events per multiply-add", f"{events / operations:.2f}", detail)
        )
    blocks.append(_build_score_table(scores, conversion.find_diseased_classes(), data.scored_on))
    for key, labels in predictions.items():
        svg = plot_confusion(*compute_confusion(data.y_test, labels, labels != model.no_answer_))
        blocks.append(Picture(f"confusion_{key}", svg, f"{names[key]}."))
    stored = {name: model.state_.get(f"{key}.history", np.empty(0)) for key, name in names.items()}
    if histories := {name: rows for name, rows in stored.items() if len(rows)}:
        caption = "Accuracy on held-out training samples. A dot marks the selected epoch."
        blocks.append(Picture("validation", _plot_validation(histories), caption))
    if rates := conversion.compute_layer_rates(recording):
        caption = (
            f"Rates of each layer's neurons for {len(recording.responses)} {data.scored_on} "
            "samples, with Pearson's r. CNN activations are scaled to Hz by least squares. For the "
            "output layer, they are the scores above their mean."
        )
        svg = _plot_correlations(rates, results["rate_correlation"])
        blocks.append(Picture("rate_correlation", svg, caption))
    caption = (
        f"Mean rate of each class's output neurons, unfiltered and with a {FILTER_TAU:g} ms alpha "
        "filter. The true class is orange. The prediction is the class with the most spikes."
    )
    return [*blocks, Picture("output_traces", _plot_output_rates(conversion), caption)]


def _build_score_table(scores: dict[str, Any], diseased: np.ndarray, scored_on: str) -> Table:
    rows = [
        {"network": name} | {t: f"{score[k]:.2%}" for k, t in SCORE_TITLES.items() if k in score}
        for name, score in scores.items()
    ]
    caption = f"All networks are scored on the same {scored_on} samples."
    if len(diseased):
        caption += f" Diseased is {', '.join(map(str, diseased))}; all other classes are healthy."
    return Table(rows, caption)


@create_figure
def _plot_validation(histories: dict[str, np.ndarray]) -> Figure:
    figure = Figure()
    axes = figure.add_subplot(xlabel="Epoch", ylabel="Validation accuracy")
    for name, rows in histories.items():
        epochs, (loss, accuracy) = 1 + np.arange(len(rows)), rows.T
        axes.plot(epochs, accuracy, "o-", markevery=[int(np.nanargmin(loss))], label=name)
    axes.locator_params("x", integer=True)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right")
    return figure


def _plot_correlations(rates: dict[str, tuple], correlations: dict[str, float | None]) -> str:
    histograms = {}
    for label, (expected, actual) in rates.items():
        width = min(np.diff(np.unique(actual)), default=1.0)  # one bin per spike count
        edges = np.arange(-width / 2, actual.max() + width, width)
        histograms[label] = edges, np.histogram2d(expected, actual, edges)[0]
    return _plot_rate_histograms(histograms, correlations)


@create_figure
def _plot_rate_histograms(
    histograms: dict[str, tuple], correlations: dict[str, float | None]
) -> Figure:
    n_rows = ceil(len(histograms) / PANELS_PER_ROW)
    figure = Figure((FULL, 2.4 * n_rows))
    for index, (label, (edges, counts)) in enumerate(histograms.items(), start=1):
        axes = figure.add_subplot(n_rows, min(len(histograms), PANELS_PER_ROW), index)
        axes.pcolormesh(edges, edges, counts.T, norm=LogNorm(0.3), cmap="Blues", rasterized=True)
        axes.set(xlim=edges[[0, -1]], ylim=edges[[0, -1]])
        axes.axline((0, 0), slope=1, color=ORANGE, linewidth=0.8)
        r = correlations[label]
        axes.set(title=label if r is None else f"{label}: r = {r:.3f}", xlabel="CNN (Hz)")
    figure.supylabel("Spiking (Hz)", size=9)
    return figure


def _plot_output_rates(conversion: Conversion) -> str:
    model, evaluation, samples = conversion.model, conversion.evaluation, []
    titles = format_outcomes(evaluation, range(len(evaluation.responses))[:TRACED_SAMPLES], 36)
    for index, title in enumerate(titles):
        labels = evaluation.predictions[index], evaluation.labels[index]
        masks = [model.classes_ == label for label in labels]
        samples.append((title, conversion.compute_class_rates(index), masks))
    return _plot_class_rates(samples, model.duration, model.timestep)


@create_figure
def _plot_class_rates(samples: list[tuple], duration: float, timestep: float) -> Figure:
    """Each of `samples` has a title, rates (steps, classes), and the predicted and true class."""
    figure = Figure((FULL, 4))
    grid = figure.subplots(2, len(samples), sharex=True, sharey="row", squeeze=False)
    for index, (title, raw, masks) in enumerate(samples):
        smoothed = apply_alpha_filter(raw, FILTER_TAU, timestep)
        times = np.arange(len(raw)) * timestep
        for axes, rates in zip(grid[:, index], (raw, smoothed), strict=True):
            axes.axvspan(0, duration, color=SHADE, linewidth=0)
            axes.plot(times, rates, color=GREY, linewidth=0.6)
            for mask, colour in zip(masks, (BLUE, ORANGE), strict=True):
                for trace in rates.T[mask]:
                    axes.plot(times, trace, color=colour, linewidth=1.2)
        grid[0, index].set_title(title)
        grid[1, index].set_xlabel("Time since stimulus onset (ms)")
    grid[0, 0].set_ylabel("Unfiltered (Hz)")
    grid[1, 0].set_ylabel("Alpha-filtered (Hz)")
    return figure
