"""Figures of metrics against swept settings. Each `plot_` function returns SVG and PDF.

`means` has one row per group of jobs, with the columns "mean", "low" and "high". The series `x`,
`y` and `by` hold each row's value of one setting, and are named after it.
"""

from math import ceil
from textwrap import wrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from snnexp.report.figures.sweep_axes import (
    AXIS_CHARACTERS,
    MAX_TICKS,
    configure_setting_axis,
    format_level,
    get_levels,
    is_numeric,
    set_category_ticks,
    set_number_ticks,
    spans_decades,
)
from snnexp.report.style import (
    BLUE,
    COLOURS,
    FULL,
    GREY,
    ORANGE,
    create_vector_figure,
    format_label,
)

PANEL_COLUMNS, PANEL_HEIGHT, PANEL_CHARACTERS = 4, 1.9, 28
SERIES_SPACING = 4  # points between the error bars of two series
MAX_ANNOTATIONS = 12


@create_vector_figure
def plot_means(
    means: pd.DataFrame, x: pd.Series, by: pd.Series | None, jobs: pd.DataFrame, label: str
) -> Figure:
    """Plot means and intervals. `jobs` has each job's "value" and its "row" in `means`."""
    figure = Figure()
    axes = figure.add_subplot(ylabel=label)
    _draw_series(axes, means, configure_setting_axis(axes, x), is_numeric(x), by, jobs)
    if by is not None:
        axes.legend(title=format_label(by.name, 30), loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@create_vector_figure
def plot_jobs(values: pd.Series, x: pd.Series, label: str) -> Figure:
    """Plot each job's score against its seed or split."""
    figure = Figure()
    axes = figure.add_subplot(ylabel=label)
    axes.plot(configure_setting_axis(axes, x, is_log=False), values, "o")
    return figure


@create_vector_figure
def plot_metrics(
    tables: dict[str, pd.DataFrame], x: pd.Series, by: pd.Series | None, is_log: bool | None
) -> Figure:
    """Plot one panel per table of means. Only a grid's means, with `is_log=None`, are connected."""
    row_count, has_legend = ceil(len(tables) / PANEL_COLUMNS), by is not None
    bottom = 0.45 if is_numeric(x) else 1.0  # inches, as are the other margins
    top = 0.4 + 0.45 * has_legend
    height = PANEL_HEIGHT * row_count + (bottom - 0.45) * row_count + 0.45 * has_legend
    figure = Figure((FULL, height))
    figure.set_layout_engine("none")  # a constrained layout is slow for many panels
    panel_height = (height - top - row_count * bottom - (row_count - 1) * 0.4) / row_count
    margins = {"top": 1 - top / height, "bottom": bottom / height, "left": 0.06, "right": 0.985}
    spacing = {"wspace": 0.32, "hspace": (bottom + 0.4) / panel_height}
    grid = figure.add_gridspec(row_count, PANEL_COLUMNS, **margins, **spacing)
    for index, (name, means) in enumerate(tables.items()):
        axes = figure.add_subplot(grid[index])
        axes.set_title("\n".join(wrap(format_label(name, 70), 36)), y=1)  # no search for a position
        positions = configure_setting_axis(axes, x, is_log, PANEL_CHARACTERS)
        set_number_ticks(axes.yaxis, 0, 0, max_count=4)
        axes.xaxis.set_label_coords(0.5, -(bottom - 0.18) / panel_height)
        axes.yaxis.set_label_coords(0, 0)
        _draw_series(axes, means, positions, is_log is None and is_numeric(x), by)
    if by is not None:
        handles, labels = figure.axes[0].get_legend_handles_labels()
        title = format_label(by.name, 60)
        figure.legend(handles, labels, title=title, loc="upper center", ncols=len(labels))
    return figure


@create_vector_figure
def plot_heat_map(means: pd.DataFrame, x: pd.Series, y: pd.Series, label: str) -> Figure:
    """Plot the mean score for each combination of two settings."""
    xs, ys = get_levels(x), get_levels(y)
    cells, figure = np.full((len(ys), len(xs)), np.nan), Figure()
    cells[list(map(ys.index, y)), list(map(xs.index, x))] = means["mean"]
    axes = figure.add_subplot(xlabel=x.name, ylabel=y.name)
    mesh = axes.pcolormesh(range(len(xs)), range(len(ys)), cells, cmap="viridis", shading="nearest")
    figure.colorbar(mesh, label=label)
    if max(cells.shape) <= MAX_TICKS:
        for row, column in np.argwhere(~np.isnan(cells)):
            colour = "black" if cells[row, column] >= np.mean(mesh.get_clim()) else "white"
            options: Any = {"ha": "center", "va": "center", "size": 8, "in_layout": False}
            axes.text(column, row, f"{cells[row, column]:.3g}", color=colour, **options)
    set_category_ticks(axes.xaxis, xs, AXIS_CHARACTERS * 3 // 4)
    set_category_ticks(axes.yaxis, ys)
    return figure


@create_vector_figure
def plot_progress(scores: pd.Series, best_scores: pd.Series, label: str) -> Figure:
    """Plot the score of each trial of a search, and the cumulative best."""
    figure, numbers = Figure(), np.arange(1, len(scores) + 1)
    axes = figure.add_subplot(xlabel="trial", ylabel=label)
    axes.plot(numbers, scores, "o", color=GREY)
    axes.step(numbers, best_scores, where="post", color=ORANGE)
    axes.locator_params("x", integer=True, min_n_ticks=1)
    return figure


@create_vector_figure
def plot_trials(ranking: pd.DataFrame, x: pd.Series, is_log: bool | None, label: str) -> Figure:
    """Plot the score of each trial. `ranking` is sorted best first, and has "is_worse"."""
    figure = Figure()
    axes = figure.add_subplot(ylabel=label)
    _draw_ranked_points(axes, configure_setting_axis(axes, x, is_log), ranking)
    return figure


@create_vector_figure
def plot_score_against_cost(
    ranking: pd.DataFrame, controls: pd.DataFrame, cost_label: str, label: str
) -> Figure:
    """Plot "mean" against "cost". `ranking` also has "is_worse" and "is_efficient"."""
    figure = Figure()
    axes = figure.add_subplot(xlabel=cost_label, ylabel=label)
    costs = np.concatenate([ranking["cost"], controls["cost"]])
    if spans_decades(costs):
        axes.set_xscale("log")
    set_number_ticks(axes.xaxis, costs.min(), costs.max())
    front = ranking[ranking["is_efficient"]].sort_values("cost")
    axes.step(front["cost"], front["mean"], where="post", color=BLUE, lw=0.8, alpha=0.6)
    if len(ranking) <= MAX_ANNOTATIONS:
        axes.vlines(ranking["cost"], ranking["low"], ranking["high"], color=GREY, lw=0.8)
    if len(controls):
        axes.plot(
            controls["cost"], controls["mean"], "x", color="black", label="non-spiking control"
        )
    _draw_ranked_points(axes, ranking["cost"].to_numpy(), ranking)
    for rank, point in enumerate(ranking.itertuples(), start=1):
        if len(ranking) <= MAX_ANNOTATIONS or point.is_efficient:
            position: Any = point.cost, point.mean
            axes.annotate(str(rank), position, (4, 4), textcoords="offset points", size=8)
    return figure


def _draw_ranked_points(axes: Axes, x: np.ndarray, ranking: pd.DataFrame) -> None:
    y, is_worse = ranking["mean"].to_numpy(), ranking["is_worse"].to_numpy()
    is_best = np.arange(len(y)) == 0
    for label, mask, style in (
        ("worse than the best", is_worse, {"color": GREY, "mfc": "white"}),
        ("not shown to be worse", ~is_worse & ~is_best, {"color": BLUE}),
        ("best", is_best, {"color": ORANGE}),
    ):
        if mask.any():
            axes.plot(x[mask], y[mask], "o", label=label, ms=5, **style)  # type: ignore[arg-type]
    options = {"ncols": 4, "columnspacing": 0.8, "handletextpad": 0.1, "fontsize": 8}
    axes.figure.legend(loc="outside upper center", reverse=True, **options)


def _draw_series(
    axes: Axes,
    means: pd.DataFrame,
    x: np.ndarray,
    is_connected: bool,
    by: pd.Series | None,
    jobs: pd.DataFrame | None = None,
) -> None:
    """Draw one series per value of `by`, each shifted by a few points."""
    levels = [None] if by is None else get_levels(by)
    mean, low, high = means[["mean", "low", "high"]].to_numpy().T
    for index, level in enumerate(levels):
        rows = np.argsort(x, kind="stable")
        rows = rows if by is None else rows[by.to_numpy()[rows] == level]
        shift = SERIES_SPACING * (index - (len(levels) - 1) / 2)
        transform = axes.transData + ScaledTranslation(shift / 72, 0, axes.figure.dpi_scale_trans)
        style: Any = {"color": COLOURS[index]}
        bar_y = np.column_stack([low[rows], high[rows], np.full(len(rows), np.nan)]).ravel()
        label = f" {format_level(level)}"  # a legend omits a label that starts with "_"
        lines = axes.plot(x[rows].repeat(3), bar_y, lw=1, alpha=0.7, **style)
        marker = "o-" if is_connected else "o"
        lines += axes.plot(x[rows], mean[rows], marker, ms=4, lw=1.2, label=label, **style)
        if jobs is not None:
            members = jobs[jobs["row"].isin(rows)]
            lines += axes.plot(x[members["row"]], members["value"], ".", alpha=0.3, **style)
        for line in lines:  # after `plot`, which takes the axis limits only from data coordinates
            line.set_transform(transform)
