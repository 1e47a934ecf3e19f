"""The report of a non-classifier network on one or several backends."""

from collections.abc import Mapping
from itertools import cycle, islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure

from snnexp.analysis.distribution_distances import RunStatistics, Verdict
from snnexp.analysis.recording import select_evenly
from snnexp.networks.system import Images, Plot, Result, SpikingSystem, Trajectory
from snnexp.report.figures.spikes import MAX_LAYERS, label_raster_axes, plot_rasters
from snnexp.report.html import Block, Card, Note, Page, Picture, Table, format_cell, format_percent
from snnexp.report.pages.cost import build_system_cost_blocks
from snnexp.report.pages.populations import build_activity_blocks, build_distance_blocks
from snnexp.report.pages.systems import add_figures
from snnexp.report.style import COLOURS, FULL, GREY, HALF, create_figure, format_label

MAX_CARDS = 5
MAX_SEGMENTS, N_BINS, N_MARKS, TIME_COLOURS = 400, 250, 6, "viridis"  # of a trajectory
UNITS = {"ms": "(ms)", "seconds": "(s)", "hz": "(Hz)", "m": "(m)", "degrees": "(°)"}
TITLE_WORDS = UNITS | {"rmse": "RMSE"}
STYLES: dict[str, dict[str, Any]] = {
    "line": {"lw": 1.0},
    "dashes": {"lw": 1.0, "ls": "--"},
    "dots": {"ls": "", "marker": "o", "ms": 3.5},
}


def build_system_page(
    system: SpikingSystem,
    results: dict[str, Result],
    statistics: Mapping[str, RunStatistics],
    metrics: Mapping[str, Any],
) -> Page:
    """Return the page for `results` and `statistics` by run. `metrics` has their comparison."""
    results = {name: _prepare_result(system, result) for name, result in results.items()}
    if len(results) == 1:
        ((name, result),) = results.items()
        sections = {"": _build_headline(result), "Results": _build_blocks(result, "")}
        sections["Activity"] = build_activity_blocks(system, result, statistics[name])
        sections["Cost"] = build_system_cost_blocks(metrics.get("cost"))
    else:
        sections = {"": _build_comparison_headline(results, metrics)}
        sections["Distributions"] = build_distance_blocks(metrics, statistics)
        for name, result in results.items():
            activity = build_activity_blocks(system, result, statistics[name], f"_{name}")
            sections[name] = [*_build_notes(result), *_build_blocks(result, f"_{name}"), *activity]
    return Page(f"Network {system.name} on {', '.join(results)}", sections, f"seed {system.seed}")


def _build_comparison_headline(
    results: dict[str, Result], metrics: Mapping[str, Any]
) -> list[Block]:
    verdict = Verdict(**metrics["verdict"])
    note = Note("Verdict:", verdict.text, verdict.outcome in ("differ", "inconclusive"))
    rows = [{"backend": name, **_get_scalars(result)} for name, result in results.items()]
    pairs = [
        {"runs": pair["runs"], "spikes in common": format_percent(pair["spikes"])}
        for pair in metrics["between_backends"]
    ]
    caption = (
        "Recorded spikes with the same neuron and time step. With random input or chaotic "
        "dynamics, correct simulations share few."
    )
    scalars = [Table(rows)] if len(rows[0]) > 1 else []
    return [note, *scalars, *([Table(pairs, caption)] if metrics["ks_limits"] else [])]


def _get_scalars(result: Result) -> dict[str, Any]:
    metrics = result.metrics.items()
    return {_format_title(k): v for k, v in metrics if not isinstance(v, list | dict)}


def _prepare_result(system: SpikingSystem, result: Result) -> Result:
    """Add the built-in figures, and format the metrics in `system.shares` as percentages."""
    names = [name for name in system.shares if result.metrics.get(name) is not None]
    percentages = {name: format_percent(result.metrics[name]) for name in names}
    return add_figures(system, result)._replace(metrics=result.metrics | percentages)


def _format_title(key: str) -> str:
    text = " ".join(TITLE_WORDS.get(word, word) for word in key.split("_"))
    return text[:1].upper() + text[1:]


def _build_headline(result: Result) -> list[Block]:
    scalars = list(_get_scalars(result).items())
    cards = [Card(name, format_cell(value)) for name, value in scalars[:MAX_CARDS]]
    return [*cards, *_build_notes(result)]


def _build_notes(result: Result) -> list[Block]:
    return [result.summary, *(Note(problem) for problem in result.problems)]


def _build_blocks(result: Result, suffix: str) -> list[Block]:
    blocks: list[Block] = []
    for spec in result.figures:
        svg = plot_curves(spec) if isinstance(spec, Plot) else plot_images(spec)
        blocks.append(Picture(spec.name + suffix, svg, spec.caption))
    if trajectory := result.trajectory:
        caption = (
            f"{trajectory.caption} Colours and numbers mark the same times in both panels. "
            f"Darker rows mean more spikes per bin of {result.duration / N_BINS:.3g} ms."
        )
        svg = plot_trajectory(result, trajectory)
        blocks.insert(0, Picture(f"trajectory{suffix}", svg, caption))
    elif result.layers:
        caption = "One row per neuron. A grey note marks layers that are subsampled."
        svg = plot_rasters(result.layers, result.duration)
        blocks.append(Picture(f"rasters{suffix}", svg, caption))
    blocks += [Table(rows, caption) for caption, rows in result.tables.items()]
    if (others := list(_get_scalars(result).items())[MAX_CARDS:]) and not suffix:
        blocks.append(Table(dict(others), "The other values in metrics.json."))
    return blocks


@create_figure
def plot_curves(spec: Plot) -> Figure:
    """Plot the curves of `spec` on one pair of axes."""
    figure = Figure((FULL, 2.6) if spec.wide else (HALF, 3.4))
    axes, handles = figure.subplots(), []
    for index, (x, y, style) in enumerate(spec.curves.values()):
        handles.append(axes.plot(x, y, color=COLOURS[index % len(COLOURS)], **STYLES[style])[0])
    axes.set(xlabel=spec.x_label, ylabel=spec.y_label)
    if spec.to_scale:
        axes.set_aspect("equal", "datalim")
    if len(handles) > 1:
        names = [format_label(name, 30) for name in spec.curves]
        figure.legend(handles, names, loc="outside upper right", ncols=6 if spec.wide else 3)
    return figure


@create_figure
def plot_images(spec: Images) -> Figure:
    """Plot the matrices of `spec` side by side on one colour scale."""
    figure, matrices = Figure((FULL, 2.6)), spec.images.values()
    low, high = min(map(np.nanmin, matrices)), max(map(np.nanmax, matrices))
    panels = figure.subplots(1, len(matrices), squeeze=False)[0]
    for axes, (title, matrix) in zip(panels, spec.images.items(), strict=True):
        image = axes.imshow(matrix, cmap="Blues", vmin=low, vmax=high, interpolation="nearest")
        axes.set(title=format_label(title, 30), xticks=[], yticks=[])
    figure.colorbar(image, ax=panels, shrink=0.8)
    return figure


def plot_trajectory(result: Result, trajectory: Trajectory) -> str:
    """Plot the path beside binned spike counts; single ticks would merge in a long episode."""
    layers = {}
    for label, (size, (ids, times)) in islice(result.layers.items(), MAX_LAYERS):
        edges = (-0.5, size - 0.5), (0, result.duration)
        layers[label] = size, np.histogram2d(ids, times, (min(size, N_BINS), N_BINS), edges)[0]
    return _plot_path_and_counts(trajectory, layers, result.duration)


@create_figure
def _plot_path_and_counts(
    trajectory: Trajectory, layers: dict[str, tuple[int, np.ndarray]], duration: float
) -> Figure:
    figure, sizes = Figure((FULL, 4.4)), [size for size, _ in layers.values()]
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[2, 3])[0]
    heights = [0.25, *np.log10(np.add(sizes, 3))]
    bar, *panels = right.subplots(len(heights), sharex=True, height_ratios=heights)
    label_raster_axes(panels, layers, duration)
    for panel, (size, counts), colour in zip(panels, layers.values(), cycle(COLOURS)):
        _draw_counts(panel, counts, colour, (0, duration, -0.5, size - 0.5))
    right.align_ylabels()
    extent = (0, duration, 0, 1)
    bar.imshow([np.arange(256)], TIME_COLOURS, aspect="auto", extent=extent)
    bar.set_axis_off()

    axes, last = left.subplots(), len(trajectory.path) - 1
    _draw_path(axes, trajectory)
    for number, sample in enumerate(select_evenly(np.arange(last + 1), N_MARKS)):
        time = duration * sample / last
        _draw_marker(bar, (time, 0.5), number)
        _draw_marker(axes, trajectory.path[sample].reshape(-1, 2)[0], number)
        for panel in panels:
            panel.axvline(time, color=GREY, lw=0.5)
    return figure


def _draw_counts(axes: Axes, counts: np.ndarray, colour: str, extent: tuple[float, ...]) -> None:
    shades = LinearSegmentedColormap.from_list("", ["white", colour])
    geometry: Any = {"extent": extent, "origin": "lower", "aspect": "auto"}
    norm = PowerNorm(0.7, 0, counts.max() or 1)
    axes.imshow(counts, shades, norm, interpolation="nearest", **geometry)


def _draw_path(axes: Axes, trajectory: Trajectory) -> None:
    for index, (name, (x, y, style)) in enumerate(trajectory.scenery.items()):
        colour = (GREY, *COLOURS[1:])[index % len(COLOURS)]
        axes.plot(x, y, color=colour, **STYLES[style])[0].set_label(format_label(name, 30))
    samples = select_evenly(np.arange(len(trajectory.path)), MAX_SEGMENTS)
    for points in trajectory.path[samples].reshape(len(samples), -1, 2).swapaxes(0, 1):
        segments = np.stack([points[:-1], points[1:]], axis=1)
        line = LineCollection(list(segments), array=samples[1:], cmap=TIME_COLOURS, lw=2)
        line.set(capstyle="round", zorder=3)
        axes.add_collection(line)
    axes.autoscale()
    axes.set(xlabel=trajectory.x_label, ylabel=trajectory.y_label)
    if trajectory.to_scale:
        axes.set_aspect("equal", "datalim")
    if trajectory.scenery:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0)


def _draw_marker(axes: Axes, position: Any, number: int) -> None:
    ring = {"boxstyle": "circle,pad=0.15", "fc": "white", "ec": GREY, "lw": 0.6}
    style: Any = {"ha": "center", "va": "center", "size": 7, "zorder": 4}
    axes.annotate(str(number), position, bbox=ring, annotation_clip=False, **style)
