"""Figures of the activity of populations. Each `plot_` function returns SVG text."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from snnexp.analysis.population_statistics import PopulationRate
from snnexp.analysis.recording import select_evenly
from snnexp.networks.system import Signal
from snnexp.report.style import COLOURS, FULL, HALF, create_figure, format_label, format_log_ticks

MAX_POINTS, MAX_TRACES, QUANTILE_COUNT = 2000, 3, 200
AXIS_LABELS = {
    "rate_hz": "Rate (Hz)",
    "cv_isi": "ISI CV",
    "correlation": "Pairwise correlation",
    "fano_factor": "Fano factor",
}

Samples = Mapping[str, np.ndarray]  # by legend entry


def plot_histograms(panels: Mapping[str, Samples]) -> str:
    """Plot one panel per axis label, with a histogram of fractions per legend entry."""
    histograms = {}
    for title, samples in panels.items():
        edges = _compute_bin_edges(np.concatenate([np.ravel(v) for v in samples.values()]))
        counts = [np.histogram(v, edges)[0] / max(np.size(v), 1) for v in samples.values()]
        histograms[title] = edges, counts
    return _plot_fractions(histograms, list(next(iter(panels.values()))))


@create_figure
def _plot_fractions(
    panels: Mapping[str, tuple[np.ndarray, list[np.ndarray]]], names: list[str]
) -> Figure:
    figure = Figure((FULL if len(panels) > 1 else HALF, 2.6))
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, (edges, histograms)) in zip(row, panels.items(), strict=True):
        for fractions, colour in zip(histograms, COLOURS, strict=False):
            axes.stairs(fractions, edges, color=colour, lw=1.2)
        axes.set(xlabel=title, ylim=(0, None))
        axes.locator_params("x", nbins=4)
    row[0].set_ylabel("Fraction")
    if len(names) > 1:
        _add_legend(figure, list(row[0].patches), names)
    return figure


@create_figure
def plot_cumulative_distributions(rows: Mapping[str, Mapping[str, Samples]]) -> Figure:
    """Plot one row per population and one column per axis label, with one curve per run."""
    first_row = next(iter(rows.values()))
    figure = Figure((FULL, 0.8 + 1.4 * len(rows)))
    grid = figure.subplots(len(rows), len(first_row), sharey=True, squeeze=False)
    levels = np.linspace(0, 1, QUANTILE_COUNT)
    for row, (label, panels) in zip(grid, rows.items(), strict=True):
        for axes, samples in zip(row, panels.values(), strict=True):
            for values in samples.values():
                quantiles = np.quantile(values, levels) if len(values) else levels * np.nan
                axes.plot(quantiles, levels, lw=1.1)
        row[0].set_ylabel(format_label(label))
    for axes, title in zip(grid[-1], first_row, strict=True):
        axes.set_xlabel(title)
    _add_legend(figure, list(grid[0, 0].lines), list(next(iter(first_row.values()))))
    return figure


@create_figure
def plot_rates_and_spectra(rates: Mapping[str, tuple[float, PopulationRate]]) -> Figure:
    """Plot each population's PSTH from its start time in ms, and the PSTH's power spectrum."""
    figure = Figure((FULL, 2.8))
    left, right = figure.subplots(1, 2, width_ratios=[2, 1])
    for (start, rate), colour in zip(rates.values(), COLOURS, strict=False):
        group_size = -(-len(rate.values) // MAX_POINTS)
        means = _group_rows(rate.values, group_size).mean(axis=1)
        times = start + rate.bin_width * group_size * (np.arange(len(means)) + 0.5)
        left.plot(times, means, color=colour, lw=0.7)
        frequencies, power = rate.compute_spectrum()
        if power.max(initial=0) > 0:
            right.semilogy(frequencies, np.maximum(power, power.max() * 1e-6), color=colour, lw=1)
            format_log_ticks(right.yaxis)
    left.set(xlabel="Time (ms)", ylabel="Population rate (Hz)", ylim=(0, None), xmargin=0)
    right.set(xlabel="Frequency (Hz)", ylabel="Power (Hz²/Hz)", xmargin=0)
    _add_legend(figure, list(left.lines), list(rates))
    return figure


def plot_signals(signals: Mapping[tuple[str, str], Signal]) -> str:
    """Plot one panel per population label and variable, each with up to `MAX_TRACES` neurons."""
    panels = []
    for (label, variable), signal in signals.items():
        columns = select_evenly(np.arange(len(signal.neurons)), MAX_TRACES)
        traces = {f"neuron {signal.neurons[k]}": _reduce_trace(signal, k) for k in columns}
        panels.append((f"{format_label(label)}\n{variable} ({signal.units})", traces))
    return _plot_traces(panels)


@create_figure
def _plot_traces(rows: list[tuple[str, dict[str, tuple[np.ndarray, np.ndarray]]]]) -> Figure:
    figure = Figure((FULL, 0.7 + 1.4 * len(rows)))
    panels = figure.subplots(len(rows), sharex=True, squeeze=False)[:, 0]
    for axes, (ylabel, traces) in zip(panels, rows, strict=True):
        for name, (times, values) in traces.items():
            axes.plot(times, values, lw=0.7, label=name)
        axes.set(ylabel=ylabel, xmargin=0)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)
    panels[-1].set_xlabel("Time (ms)")
    figure.align_ylabels()
    return figure


def _reduce_trace(signal: Signal, column: int) -> tuple[np.ndarray, np.ndarray]:
    """Return times and values; of a long trace only local extremes, which keeps brief peaks."""
    values = np.asarray(signal.values)[:, column]
    indices = np.arange(len(values))
    if (group_size := len(values) // MAX_POINTS) > 2:
        groups = _group_rows(values, group_size)
        extremes = np.sort([groups.argmin(axis=1), groups.argmax(axis=1)], axis=0)
        indices = (extremes + group_size * np.arange(len(groups))).T.ravel()
    return signal.start + signal.interval * indices, values[indices]


def _group_rows(values: np.ndarray, group_size: int) -> np.ndarray:
    return values[: len(values) // group_size * group_size].reshape(-1, group_size)


def _compute_bin_edges(values: np.ndarray, max_count: int = 30) -> np.ndarray:
    """Evenly spaced values, such as rates from counts, get an equal number of them in each bin."""
    distinct = np.unique(values[np.isfinite(values)].round(9))
    if len(distinct) < 2:
        return (distinct[0] if len(distinct) else 0) + np.linspace(-0.5, 0.5, max_count)
    step = np.diff(distinct).min()
    width = step * np.ceil(np.ptp(distinct) / step / max_count)
    return np.arange(distinct[0] - step / 2, distinct[-1] + width, width)


def _add_legend(figure: Figure, handles: list, names: list[str]) -> None:
    labels = [format_label(name, 30) for name in names[: len(handles)]]
    figure.legend(handles, labels, loc="outside upper right", ncols=len(COLOURS))
