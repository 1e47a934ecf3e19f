"""Figures of recorded spikes. Each `plot_` function returns SVG text."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from snnexp.networks.system import Layer
from snnexp.report.style import COLOURS, FULL, GREY, SHADE, create_figure, format_label
from snnexp.spikes import Spikes

MAX_LAYERS = len(COLOURS)
MAX_TICKS, MAX_MARKERS = 5000, 400  # per panel; above these, only every n-th neuron is drawn
BOLD_TICK_LIMIT = 150  # fewer spikes are drawn larger
MARKERS = ["|", "o", "x", "s", "+"]
RASTER_NOTE = 'A grey "1 in n" marks a panel that shows only every n-th neuron.'


def select_layers(labels: Iterable[str], output: str) -> list[str]:
    """Return at most MAX_LAYERS of `labels` in their order, including `output`."""
    others = [label for label in labels if label != output][: MAX_LAYERS - 1]
    return [label for label in labels if label in others or label == output]


def plot_rasters(
    layers: Mapping[str, Layer],
    duration: float,
    titles: Sequence[str] = (),
    stimulus_duration: float = 0.0,
    runs: Mapping[str, Mapping[str, Layer]] | None = None,
) -> str:
    """Plot one raster per layer.

    Parameters
    ----------
    layers : mapping of str to Layer
        The layers by label. The first MAX_LAYERS are drawn.
    duration : float
        The length of the time axis in ms.
    titles : sequence of str
        One title per stimulus. The stimulus onsets divide `duration` evenly.
    stimulus_duration : float
        The shaded time after each onset, in ms.
    runs : mapping, optional
        The same layers from several runs, by run name. They are overlaid with one marker per run,
        and replace the spikes of `layers`.
    """
    shown, strides, max_count = {}, [], MAX_MARKERS if runs else MAX_TICKS
    for label, (size, spikes) in islice(layers.items(), MAX_LAYERS):
        variants = [run[label].spikes for run in runs.values()] if runs else [spikes]
        strides.append(n := ceil(max(len(each.ids) for each in variants) / max_count) or 1)
        shown[label] = size, [Spikes(i[i % n == 0], t[i % n == 0]) for i, t in variants]
    names = list(runs or ())
    return _plot_subsampled_rasters(
        shown, strides, duration, list(titles), stimulus_duration, names
    )


@create_figure
def _plot_subsampled_rasters(
    layers: Mapping[str, tuple[int, list[Spikes]]],
    strides: list[int],
    duration: float,
    titles: list[str],
    stimulus_duration: float,
    runs: list[str],
) -> Figure:
    """`layers` has each layer's size, and per run the spikes of every `strides`-th neuron."""
    count = len(layers)
    figure = Figure((FULL, 1.6 + (1.4 if runs else 0.8) * count))
    panels = list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])
    label_raster_axes(panels, layers, duration)
    onsets = np.linspace(0, duration, len(titles), endpoint=False)
    for onset, title in zip(onsets, titles, strict=True):
        panels[0].text(onset, 1.03, title, va="bottom", transform=panels[0].get_xaxis_transform())
    for axes, (size, variants), n, colour in zip(
        panels, layers.values(), strides, COLOURS, strict=False
    ):
        axes.broken_barh([(t, stimulus_duration) for t in onsets], (-0.5, size), color=SHADE, lw=0)
        if n > 1:
            axes.annotate(
                f"1 in {n}", (1.005, 0.5), xycoords=axes, rotation=90, va="center", c=GREY
            )
        if runs:
            _draw_markers(axes, variants)
        elif n > 1 or len(variants[0].ids):
            _draw_ticks(axes, variants[0], size, colour, rows=240 // count)
        else:
            axes.text(0.5, 0.5, "no spikes", ha="center", va="center", transform=axes.transAxes)
    if runs:
        figure.legend(panels[0].lines, runs, loc="outside upper right", ncols=len(runs))
    figure.align_ylabels()
    return figure


def label_raster_axes(
    panels: Sequence[Axes], layers: Mapping[str, tuple[int, Any]], duration: float
) -> None:
    """Set the labels and limits of one panel per layer, from 0 to `duration` ms."""
    for axes, (label, (size, _)) in zip(panels, layers.items(), strict=False):
        axes.set(
            ylabel=format_label(label, 13), ylim=(-0.5, size - 0.5), yticks=sorted({0, size - 1})
        )
    panels[-1].set(xlabel="Time (ms)", xlim=(0, duration))


def _draw_ticks(axes: Axes, spikes: Spikes, size: int, colour: str, rows: int) -> None:
    """Draw one tick per spike, with a height of at least 2 / `rows` of the panel."""
    ids, times = spikes
    scale = 2 if len(ids) < BOLD_TICK_LIMIT else 1
    # One line with NaN separators gives a much smaller SVG file than one marker per spike.
    ticks = ids[:, None] + max(0.4, scale * size / rows) * np.array([-1, 1, np.nan])
    axes.plot(times.repeat(3), ticks.ravel(), color=colour, lw=0.9 * scale, solid_capstyle="butt")


def _draw_markers(axes: Axes, runs: list[Spikes]) -> None:
    for index, (ids, times) in enumerate(runs):
        marker = MARKERS[index % len(MARKERS)]
        axes.plot(times, ids, marker, ms=4.5 if index else 8, mfc="none", mew=0.7)


@create_figure
def plot_population_rates(
    rates: Mapping[str, np.ndarray], bin_width: float, stimulus_duration: float
) -> Figure:
    """Plot each layer's rates in Hz, in bins of `bin_width` ms, divided by their peak."""
    figure = Figure((FULL, 2.4))
    axes = figure.add_subplot(xlabel="Time since stimulus onset (ms)", ylabel="Rate / peak")
    axes.axvspan(0, stimulus_duration, color=SHADE, linewidth=0)
    for values in rates.values():
        axes.plot(bin_width * (np.arange(len(values)) + 0.5), values / (values.max() or 1))
        axes.set_xlim(0, bin_width * len(values))
    names = [
        f"{format_label(label)}, peak {values.max():,.1f} Hz" for label, values in rates.items()
    ]
    figure.legend(axes.lines, names, loc="outside right upper")
    axes.set_ylim(bottom=0)
    return figure


@create_figure
def plot_distributions(layers: Mapping[str, Sequence[np.ndarray]], titles: list[str]) -> Figure:
    """Plot percentiles with one row per layer and one panel per quantity in `titles`."""
    figure = Figure((FULL, 0.8 + 0.32 * len(layers)))
    panels = figure.subplots(1, len(titles), sharey=True)
    for axes, title, *columns in zip(panels, titles, *layers.values(), strict=True):
        for row, (values, colour) in enumerate(zip(columns, COLOURS, strict=False)):
            if len(values):
                low, first, median, third, high = np.percentile(values, [5, 25, 50, 75, 95])
                axes.hlines([row, row], [low, first], [high, third], colour, linewidth=[1, 7])
                axes.plot(median, row, "o", mfc="white", mec=colour, ms=5)
        axes.set_xlabel(title)
        axes.locator_params("x", nbins=4)
    panels[0].set_yticks(range(len(layers)), [format_label(label) for label in layers])
    panels[0].set_ylim(len(layers) - 0.5, -0.5)
    return figure
