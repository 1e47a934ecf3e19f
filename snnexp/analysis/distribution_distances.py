"""Kolmogorov-Smirnov distances between the spike statistics of runs, and a verdict on them.

Two correct simulations of a chaotic network share few spikes, so they are compared statistically.
"""

from collections.abc import Iterable, Mapping
from math import sqrt
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import kolmogi
from scipy.stats import ks_2samp

from snnexp.analysis.population_statistics import (
    MAX_COUNT_NEURONS,
    PopulationStatistics,
    compute_population_statistics,
)
from snnexp.networks.system import Layer

STATISTIC_TITLES = {"rate_hz": "rate", "cv_isi": "ISI CV", "correlation": "correlation"}
SEED_FACTOR, SIGNIFICANCE_LEVEL = 2, 0.05  # see `compute_limits`

RunStatistics = Mapping[str, PopulationStatistics]  # by population label
Distances = dict[str, dict[str, float | None]]  # by population label, then statistic


class PopulationComparison(NamedTuple):
    """The statistics of two runs by population label, and the distances between them."""

    first: RunStatistics
    second: RunStatistics
    distances: Distances


class Verdict(NamedTuple):
    """Whether backends agree statistically, and the sentences that give the evidence."""

    outcome: Literal["identical", "agree", "differ", "inconclusive"]
    text: str


def compare_populations(
    first: Mapping[str, Layer], second: Mapping[str, Layer], start: float, stop: float
) -> PopulationComparison:
    """Compare the distributions of rate, ISI CV and correlation of two runs.

    Parameters
    ----------
    first, second : mapping of str to Layer
        The recorded populations of each run, by label.
    start, stop : float
        The analysed range `start < time <= stop`, in ms.

    Returns
    -------
    PopulationComparison
        `distances[label][name]` is the Kolmogorov-Smirnov distance for "rate_hz", "cv_isi" or
        "correlation", or None if a run has too few spikes.
    """
    a, b = (
        {label: compute_population_statistics(layer, start, stop) for label, layer in run.items()}
        for run in (first, second)
    )
    return PopulationComparison(a, b, compute_distances(a, b))


def compute_distances(first: RunStatistics, second: RunStatistics) -> Distances:
    """Return the Kolmogorov-Smirnov distances for the populations that both runs have."""
    return {
        label: {
            name: _compute_distance(getattr(first[label], name), getattr(second[label], name))
            for name in STATISTIC_TITLES
        }
        for label in first
        if label in second
    }


def compute_limits(reference: RunStatistics, between_seeds: Iterable[Distances]) -> Distances:
    """Return the largest distances that count as agreement, or None where every one would.

    A limit is `SEED_FACTOR` times the largest distance between seeds, plus the test's critical
    value for the number of neurons. The first term covers fluctuations that all neurons share,
    which the test ignores. The second covers sampling noise, also where seeds have no effect.
    """
    between_seeds = list(between_seeds)

    def compute_limit(label: str, name: str) -> float | None:
        count = len(getattr(reference[label], name))
        if name == "correlation" and count:  # pairs are not independent samples
            count = min(MAX_COUNT_NEURONS, int((reference[label].rate_hz > 0).sum()))
        if not count:
            return None
        seed_distance = find_largest_distance(between_seeds, label, name) or 0.0
        limit = SEED_FACTOR * seed_distance + float(kolmogi(SIGNIFICANCE_LEVEL)) * sqrt(2 / count)
        return limit if limit < 1 else None

    return {k: {name: compute_limit(k, name) for name in STATISTIC_TITLES} for k in reference}


def find_largest_distance(pairs: Iterable[Distances], label: str, name: str) -> float | None:
    """Return the maximum over `pairs` for one population and statistic, or None if undefined."""
    values = (distances.get(label, {}).get(name) for distances in pairs)
    return max((value for value in values if value is not None), default=None)


def decide_verdict(between_backends: list[dict[str, Any]], limits: Distances) -> Verdict:
    """Judge the pairs of backends, each with its `runs`, shared `spikes` and `ks` distances."""
    if limits and all(pair["spikes"] == 1 for pair in between_backends):
        return Verdict("identical", "The backends give identical recorded spikes.")
    tests = [
        (distance / limit, distance, limit, name, label, pair["runs"])
        for pair in between_backends
        for label, distances in pair["ks"].items()
        for name, distance in distances.items()
        if distance is not None and (limit := limits.get(label, {}).get(name))
    ]
    failure_count = sum(ratio > 1 for ratio, *_ in tests)
    untested = [f"'{label}'" for label in limits if limits[label]["rate_hz"] is None]
    if not tests or (not failure_count and len(untested) == len(limits)):
        return Verdict(
            "inconclusive",
            "The comparison is inconclusive: too few neurons or spikes were recorded, or seeds "
            "differ too much, for the rates to be tested.",
        )
    _, distance, limit, name, label, runs = max(tests)
    evidence = (
        f"{distance:.3f} for the {STATISTIC_TITLES[name]} of '{label}' ({runs}), where the "
        f"variation between seeds allows {limit:.3f}."
    )
    if untested:
        evidence += f" The rates of {', '.join(untested)} could not be tested."
    if failure_count:
        return Verdict(
            "differ",
            f"The backends differ by more than seeds do: {failure_count} of {len(tests)} "
            f"Kolmogorov-Smirnov distances exceed their limits. The worst is {evidence}",
        )
    return Verdict(
        "agree",
        f"The backends agree statistically: all {len(tests)} Kolmogorov-Smirnov distances are "
        f"within their limits. The closest to its limit is {evidence}",
    )


def _compute_distance(first: np.ndarray, second: np.ndarray) -> float | None:
    if not len(first) or not len(second):
        return None
    # Rounding keeps equal values equal, such as the CV of 0 of two regular trains.
    with np.errstate(all="ignore"):  # the unused p-value is undefined for single values
        return float(ks_2samp(first.round(9), second.round(9), method="asymp").statistic)
