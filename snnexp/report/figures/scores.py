"""Figures of a classifier's predictions and weights. Each function returns SVG text."""

from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from snnexp.analysis.recording import select_evenly
from snnexp.report.style import FULL, GREY, HALF, ORANGE, SHADE, create_figure, format_label

MAX_LABELLED_CLASSES = 20  # larger confusion matrices omit the counts and some class names
MAX_TILE_PIXELS = 100  # per side
MAX_MATRIX_SIZE = 600  # rows and columns of a weight matrix


@create_figure
def plot_confusion(classes: np.ndarray, counts: np.ndarray) -> Figure:
    """Plot the result of `compute_confusion`."""
    figure = Figure((HALF, 4.2 if len(classes) > 5 else 2.8))
    axes = figure.add_subplot(xlabel="Predicted class", ylabel="True class")
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if len(classes) <= MAX_LABELLED_CLASSES:
        for row, column in np.argwhere(counts):
            text = axes.text(column, row, str(counts[row, column]), ha="center", va="center")
            colour = "white" if fractions[row, column] > 0.5 else "black"
            text.set(color=colour, size=9 if len(classes) <= 12 else 6, in_layout=False)
    ticks = select_evenly(np.arange(len(classes)), MAX_LABELLED_CLASSES)
    names = [format_label(name) for name in classes[ticks]]
    rotation = {"rotation": 45, "ha": "right"} if len("".join(names)) > 30 else {}
    axes.set_yticks(ticks, names)
    axes.set_xticks([*ticks, len(classes)], [*names, "none"], **rotation)  # type: ignore[arg-type]
    axes.axvline(len(classes) - 0.5, color=GREY, linewidth=0.6)
    return figure


@create_figure
def plot_accuracy_over_time(rows: np.ndarray, duration: float, scored_on: str) -> Figure:
    """Plot `Evaluation.accuracy_over_time` for a stimulus of `duration` ms."""
    figure, (time, accuracy, predicted) = Figure(), rows.T
    axes = figure.subplots()
    axes.axvspan(0, duration, color=SHADE, linewidth=0, label="stimulus")
    axes.plot(time, predicted, "--", color=GREY, label="with a prediction")
    axes.plot(time, accuracy, ".-", label="correct")
    _label_percent_axes(axes, "Time since stimulus onset (ms)", f"{scored_on.capitalize()} samples")
    return figure


@create_figure
def plot_learning_curve(curve: np.ndarray, accuracy: float | None, scored_on: str) -> Figure:
    """Plot rows of presentation count and training accuracy, and the final `accuracy`."""
    figure = Figure()
    axes = figure.subplots()
    axes.plot(*curve.T, ".-", label="training samples")
    if accuracy is not None:
        axes.axhline(accuracy, ls="--", color=ORANGE, label=f"{scored_on} samples, after training")
    axes.xaxis.set(major_locator=MaxNLocator(5), major_formatter="{x:,.0f}")
    _label_percent_axes(axes, "Samples presented", "Accuracy")
    return figure


def _label_percent_axes(axes: Axes, xlabel: str, ylabel: str) -> None:
    axes.set(xlabel=xlabel, ylabel=ylabel, ylim=(0, 1.02), xlim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="best")


def plot_image_grid(images: np.ndarray, titles: list[str], columns: int, cmap: str) -> str:
    """Plot `images` (count, height, width[, channels]) on one colour scale, with titles below."""
    height = np.clip(images.shape[1] / images.shape[2], 0.5, 2)  # in units of the tile width
    stride_y, stride_x = (ceil(side / MAX_TILE_PIXELS) for side in images.shape[1:3])
    tiles = images[:, ::stride_y, ::stride_x].astype(float)
    return _plot_tiles((tiles - tiles.min()) / (np.ptp(tiles) or 1), height, titles, columns, cmap)


@create_figure
def _plot_tiles(
    tiles: np.ndarray, height: float, titles: list[str], columns: int, cmap: str
) -> Figure:
    step_x, step_y = 1.12, height + (0.5 if "\n" in titles[0] else 0.35)
    right, bottom = columns * step_x, ceil(len(tiles) / columns) * step_y
    figure = Figure((FULL, FULL * bottom / right), layout="none")  # type: ignore[arg-type]
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, right), ylim=(bottom, 0))
    for index, (tile, title) in enumerate(zip(tiles, titles, strict=True)):
        x, y = index % columns * step_x, index // columns * step_y
        extent = (x, x + 1, y + height, y)
        axes.imshow(tile, cmap, vmin=0, vmax=1, extent=extent, interpolation="none")
        axes.text(x + 0.5, y + height + 0.04, title, ha="center", va="top", size=8)
    axes.set_axis_off()
    return figure


def plot_weights(weights: np.ndarray, neuron_labels: np.ndarray) -> str:
    """Plot `weights` (sources, targets) as a sorted matrix and as a histogram."""
    targets = select_evenly(np.argsort(neuron_labels, kind="stable"), MAX_MATRIX_SIZE)
    subset = select_evenly(weights, MAX_MATRIX_SIZE)[:, targets]
    subset = subset[np.argsort(np.nan_to_num(np.abs(subset)).argmax(axis=1), kind="stable")]
    return _plot_weight_subset(subset, weights.shape, bool((neuron_labels >= 0).any()))


@create_figure
def _plot_weight_subset(subset: np.ndarray, shape: tuple[int, ...], has_classes: bool) -> Figure:
    figure, (n_sources, n_targets) = Figure((FULL, 3.0)), shape
    matrix, histogram = figure.subplots(1, 2, width_ratios=[2.2, 1])
    values = subset[~np.isnan(subset)]
    low, high, limit = values.min(initial=0), values.max(initial=0), abs(values).max(initial=0)
    cmap, limits = ("RdBu", (-limit, limit)) if low < 0 else ("Blues", (0, limit))  # 0 is white
    extent = (-0.5, n_sources - 0.5, n_targets - 0.5, -0.5)
    image = matrix.imshow(subset.T, cmap, aspect="auto", interpolation="none", extent=extent)
    image.set_clim(limits)
    matrix.locator_params(integer=True)
    figure.colorbar(image, pad=0.01)
    ylabel = "Target neurons, by class" if has_classes else "Targets"
    matrix.set(xlabel="Source neurons, by strongest target", ylabel=ylabel)
    counts, edges = np.histogram(values, 40, (low, high))
    histogram.stairs(100 * counts / max(counts.sum(), 1), edges, fill=True)
    histogram.xaxis.set_major_locator(MaxNLocator(4))
    histogram.set(xlabel="Weight", ylabel="Synapses (%)")
    return figure
