"""The report sections on population statistics, signals, weights and their comparison."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from snnexp.analysis import population_statistics as analysis
from snnexp.analysis.distribution_distances import (
    SEED_FACTOR,
    SIGNIFICANCE_LEVEL,
    STATISTIC_TITLES,
    RunStatistics,
    find_largest_distance,
)
from snnexp.networks.system import Result, SpikingSystem
from snnexp.report.figures import populations as figures
from snnexp.report.figures.populations import AXIS_LABELS
from snnexp.report.figures.spikes import MAX_LAYERS
from snnexp.report.html import Block, Picture, Table
from snnexp.report.style import format_label

MAX_WEIGHT_PANELS, PANELS_PER_ROW = 64, 4
COLUMN_TITLES = {"neuron_count": "Recorded neurons", **AXIS_LABELS, "synchrony": "Synchrony"}
SAMPLING_NOTE = (
    f"Rates use every recorded neuron. The CV uses at most {analysis.MAX_CV_NEURONS:,} evenly "
    f"spaced neurons with {analysis.MIN_INTERVALS} or more intervals. The correlation and Golomb's "
    f"synchrony ({analysis.CORRELATION_BIN:g} ms bins) and the Fano factor (at most "
    f"{analysis.MAX_FANO_WINDOWS} windows of {analysis.FANO_WINDOW:g} ms) use at most "
    f"{analysis.MAX_COUNT_NEURONS} neurons that fired. A dash means too few spikes."
)


def build_activity_blocks(
    system: SpikingSystem, result: Result, populations: RunStatistics, suffix: str = ""
) -> list[Block]:
    """Return the tables and figures of one run. `suffix` is appended to the figures' names."""
    blocks: list[Block] = []
    if populations:
        blocks.append(_build_means_table(system, result, populations))
        blocks += _build_population_figures(system, result, populations, suffix)
    signals = {
        (label, name): signal
        for label, variables in result.signals.items()
        for name, signal in variables.items()
        if len(signal.values) and len(signal.neurons)
    }
    if signals:
        caption = f"Recorded signals of at most {figures.MAX_TRACES} neurons each."
        svg = figures.plot_signals(_select_first(signals))
        blocks.append(Picture(f"signals{suffix}", svg, caption + _format_omission(signals)))
    for number, items in enumerate(_split_rows(result.weights), start=1):
        svg = figures.plot_histograms({format_label(label, 40): {"": w} for label, w in items})
        caption = "Final weights of the plastic projections, in PyNN's units."
        caption += _format_omission(result.weights, MAX_WEIGHT_PANELS)
        name = "weight_distributions" + (f"_{number}" if number > 1 else "")
        blocks.append(Picture(name + suffix, svg, caption))
    return blocks


def build_distance_blocks(
    metrics: Mapping[str, Any], statistics: Mapping[str, RunStatistics]
) -> list[Block]:
    """Return the distances in the `metrics` of task=compare, and the distributions of each run."""
    labels = [k for k in metrics["ks_limits"] if all(k in run for run in statistics.values())]
    if not labels:
        return []
    between_seeds = [pair["ks"] for pair in metrics["between_seeds"]]
    rows = [
        {"Population": label, "Distribution": title}
        | {p["runs"]: _format_distance(p["ks"][label][name]) for p in metrics["between_backends"]}
        | {"Between seeds": _format_distance(find_largest_distance(between_seeds, label, name))}
        | {"Limit": _format_distance(metrics["ks_limits"][label][name])}
        for label in labels
        for name, title in STATISTIC_TITLES.items()
    ]
    caption = (
        "Kolmogorov-Smirnov distances, from 0 (equal distributions) to 1. Between seeds is the "
        f"largest of {len(between_seeds)} pairs. The limit is {SEED_FACTOR} times that, plus the "
        f"test's critical value at the {SIGNIFICANCE_LEVEL:.0%} level. A dash is not tested."
    )
    samples = {
        label: {
            AXIS_LABELS[name]: {run: getattr(s[label], name) for run, s in statistics.items()}
            for name in STATISTIC_TITLES
        }
        for label in labels
    }
    svg = figures.plot_cumulative_distributions(_select_first(samples))
    text = "Cumulative distributions. A distance is the largest vertical gap between two curves."
    picture = Picture("cumulative_distributions", svg, text + _format_omission(samples))
    return [Table(rows, caption), picture]


def _build_means_table(system: SpikingSystem, result: Result, populations: RunStatistics) -> Table:
    rows = [
        {"Population": label, "Time (ms)": f"{start:g} to {stop:g}"}
        | {COLUMN_TITLES[name]: mean for name, mean in populations[label].compute_means().items()}
        for label, (start, stop) in analysis.get_analysis_ranges(result, system.transient).items()
    ]
    return Table(rows, f"Means, as in metrics.json. {SAMPLING_NOTE}")


def _build_population_figures(
    system: SpikingSystem, result: Result, populations: RunStatistics, suffix: str
) -> list[Block]:
    shown, omission = _select_first(populations), _format_omission(populations)
    blocks: list[Block] = []
    if not suffix:  # a comparison overlays the distributions of its runs instead
        panels = {
            title: {label: getattr(population, name) for label, population in shown.items()}
            for name, title in AXIS_LABELS.items()
            if any(len(getattr(population, name)) for population in shown.values())
        }
        caption = f"Distributions over neurons, or over pairs for the correlation.{omission}"
        blocks.append(Picture("population_distributions", figures.plot_histograms(panels), caption))
    ranges = analysis.get_analysis_ranges(result, system.transient)
    timestep, rates = result.timestep or system.timestep, {}
    for label in shown:
        rate = analysis.compute_population_rate(result.layers[label], *ranges[label], timestep)
        if len(rate.values):
            rates[label] = ranges[label][0], rate
    if rates:
        caption = (
            f"The PSTH of all recorded neurons in bins of {rate.bin_width:g} ms, averaged to at "
            f"most {figures.MAX_POINTS:,} points, and its power spectrum (Welch's method, segments "
            f"of up to {analysis.SPECTRUM_SEGMENT_BINS} bins).{omission}"
        )
        svg = figures.plot_rates_and_spectra(rates)
        blocks.append(Picture(f"population_rates{suffix}", svg, caption))
    return blocks


def _split_rows(weights: Mapping[str, Any]) -> list[list[tuple[str, Any]]]:
    items = list(_select_first(weights, MAX_WEIGHT_PANELS).items())
    return [items[k : k + PANELS_PER_ROW] for k in range(0, len(items), PANELS_PER_ROW)]


def _select_first(items: Mapping[Any, Any], count: int = MAX_LAYERS) -> dict[Any, Any]:
    return dict(islice(items.items(), count))


def _format_omission(items: Mapping[Any, Any], count: int = MAX_LAYERS) -> str:
    return f" The first {count} of {len(items)} are shown." if len(items) > count else ""


def _format_distance(distance: float | None) -> str | None:
    return None if distance is None else f"{distance:.3f}"
