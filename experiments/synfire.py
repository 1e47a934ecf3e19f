"""The synfire chain's attractor and boundary on each simulator: `python -m experiments.synfire`."""

from dataclasses import replace
from typing import Any

import numpy as np

from experiments.common import markdown, publish
from snnexp.networks import Synfire
from snnexp.networks.system import Curve, Plot, Result
from snnexp.report.pages.system import plot_curves
from snnexp.report.pages.systems import add_figures

CHAIN = Synfire(backend="numba", sizes=[*range(40, 101, 5)], spreads=[0.0, 1.0, 2.0, 3.0], trials=5)
GROUP_SIZES = range(70, 121, 10)

TEXT = f"""
# Synfire chain

Written by `python -m experiments.synfire`. Packets of {CHAIN.sizes[0]} to {CHAIN.sizes[-1]} spikes,
in steps of 5, enter a chain of 10 groups of 100 cells, {CHAIN.trials} times at each spread. The
attractor is the median packet that leaves the last group. The boundary is the size at which half of
the packets get there, with its standard error. Each simulator draws its own background.
"""
NARROW = """
The narrowest chain that has an attractor: 20 synchronous packets of one spike a cell, through 30
groups, on numba.
"""


def row(name: str, result: Result) -> dict[str, Any]:
    metrics, survival = result.metrics, result.arrays["survival"]
    errors = 5 * np.sqrt((survival * (1 - survival)).sum(axis=1) / (CHAIN.trials - 1))
    edges = zip(CHAIN.spreads, metrics["boundary"], errors, strict=True)
    return {
        "Run": name,
        "Attractor": "{attractor_spikes:.0f} spikes, {attractor_spread_ms:.2f} ms".format(
            **metrics
        ),
        "Group to group": f"{metrics['group_to_group_ms']:.2f} ms",
        "Stray rate": f"{metrics['stray_rate_hz']:.1f} Hz",
    } | {f"Boundary at {s:g} ms": f"{edge:.1f} ± {error:.1f}" for s, edge, error in edges}


def narrow(size: int) -> str:
    chain = replace(CHAIN, group_size=size, n_groups=30, sizes=[size], spreads=[0.0], trials=20)
    return f"{chain.run().metrics['survival']:.0%}"


if __name__ == "__main__":
    results = {name: replace(CHAIN, backend=name).run() for name in ("nest", "brian2", "numba")}
    results["numba, Poisson spikes"] = replace(CHAIN, background="spikes").run()
    spreads = np.array(CHAIN.spreads)
    edges = {name: Curve(spreads, found.metrics["boundary"]) for name, found in results.items()}
    publish(
        "synfire",
        TEXT,
        markdown([row(name, result) for name, result in results.items()]),
        NARROW,
        markdown([{"Group size": "Survival"} | {size: narrow(size) for size in GROUP_SIZES}]),
        synfire_state_space=plot_curves(add_figures(CHAIN, results["nest"]).figures[0]),
        synfire_boundary=plot_curves(Plot("", "", "Spread (ms)", "Spikes at the boundary", edges)),
    )
