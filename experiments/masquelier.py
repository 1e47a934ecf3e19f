"""Pattern finding over many seeds, and its known failures: `python -m experiments.masquelier`."""

from dataclasses import replace
from typing import Any

import numpy as np

from experiments.common import markdown, publish
from snnexp.backends.choice import Numba
from snnexp.networks import Masquelier
from snnexp.networks.system import Plot
from snnexp.report.pages.system import plot_curves
from snnexp.report.pages.systems import add_figures

NETWORK = Masquelier(backend="numba")
VARIANTS: dict[str, tuple[int, dict[str, Any]]] = {  # with the number of seeds
    "Defaults": (30, {}),
    "The paper's threshold, 500": (30, {"threshold": 0.25}),
    "All pairs": (5, {"pairing": "all"}),
    "Nearest pairs, unrestricted": (5, {"pairing": "nearest"}),
    "A step of 1 ms": (5, {"timestep": 1.0}),
}

TEXT = """
# One neuron finds a repeating pattern

Written by `python -m experiments.masquelier`, on numba, with seeds from 0. The threshold was chosen
on seeds 100 to 179. A run succeeds if, in the last 150 of its 450 s, the hit rate is above 98 %,
there is no false alarm, and the mean latency is under 10 ms. The other columns are medians, with
the range. Published: over 95 % of runs succeed, and the neuron is selective after about 13.5 s.
"""


def spread(runs: list[dict[str, Any]], key: str, form: str) -> str:
    values = [run[key] for run in runs if run[key] is not None]
    if not values:
        return "none"
    return f"{np.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def row(name: str, n_seeds: int, settings: dict[str, Any]) -> dict[str, str]:
    runs = [replace(NETWORK, seed=seed, **settings).run().metrics for seed in range(n_seeds)]
    return {
        "Run": name,
        "Successes": f"{sum(run['success'] for run in runs)} of {n_seeds}",
        "Hit rate": spread(runs, "hit_rate", ".1%"),
        "False alarms": spread(runs, "false_alarms", ",.0f"),
        "Latency (ms)": spread(runs, "latency_ms", ".1f"),
        "Last false alarm (s)": spread(runs, "last_false_alarm_seconds", ".1f"),
        "Weights above 0.5": spread(runs, "strong_synapses", ",.0f"),
    }


if __name__ == "__main__":
    rows = [row(name, *variant) for name, variant in VARIANTS.items()]
    exact = Numba(precision="float64")
    nest, numba = (replace(NETWORK, backend=backend).run() for backend in ("nest", exact))
    ours, nests = numba.arrays["spike_times"], nest.arrays["spike_times"]
    gap = abs(numba.arrays["weights"] - nest.arrays["weights"]).max()
    agreement = (
        f"Seed 0 on NEST, which the figures show. {nest.summary} With `backend.precision=float64`, "
        f"numba fires {len(ours):,} spikes and NEST {len(nests):,}, of which "
        f"{len(np.intersect1d(ours, nests)):,} fall on the same step. The final weights differ by "
        f"at most {gap:.0e}."
    )
    plots = {f.name: f for f in add_figures(NETWORK, nest).figures if isinstance(f, Plot)}
    figures = {
        f"masquelier_{k}": plot_curves(plots[k]) for k in ("latency", "weights", "potential_end")
    }
    publish("masquelier", TEXT, markdown(rows), agreement, **figures)
