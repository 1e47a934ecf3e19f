"""The regimes of Brunel (2000) beside mean-field theory: `python -m experiments.brunel`."""

from dataclasses import replace
from functools import cache
from time import process_time
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import erfcx

from experiments.common import markdown, publish
from snnexp.analysis.population_statistics import compute_population_rate, compute_result_statistics
from snnexp.networks import Brunel
from snnexp.report.style import BLUE, COLOURS, FULL, create_figure, format_log_ticks
from snnexp.spikes import Spikes

NETWORK = Brunel(backend="numba", duration=700.0)
SHORT_NETWORK = replace(NETWORK, duration=300.0, transient=100.0)
# The four points of the paper's figure 8, with the simulated rate and frequency of its table 1.
REGIMES = {
    "synchronous regular": (3.0, 2.0, "", ""),
    "synchronous irregular, fast": (6.0, 4.0, "60.7", "180"),
    "asynchronous irregular": (5.0, 2.0, "37.7", ""),
    "synchronous irregular, slow": (4.5, 0.9, "5.5", "22"),
}
G_VALUES, ETA_VALUES = (3.0, 4.0, 4.5, 5.0, 6.0, 8.0), (0.9, 2.0, 4.0)
RASTER_NEURONS, RASTER_DURATION = 50, 100.0

METHOD = """
# Brunel's network

Written by `python -m experiments.brunel`. The network has the paper's size: 10,000 excitatory and
2,500 inhibitory neurons, each with 1,250 recurrent synapses. Every value describes the excitatory
population in one run with seed 0. Theory is the self-consistent rate of the Siegert formula (the
paper's equation 21), which assumes asynchronous activity and small weights. The
[statistics](../docs/guide/population-statistics.md) are those of `metrics.json`; the synchrony of
200 independent neurons is 0.07. The peak is that of the population rate's spectrum, at a resolution
of 4 Hz.
"""
REGIME_TEXT = """
## The four regimes

The points of the paper's figure 8, on numba, over 500 ms after a transient of 200 ms. "Paper" is
the simulation in its table 1.
"""
BACKEND_TEXT = """
## Three simulators

The asynchronous irregular point (g = 5, eta = 2), over 200 ms after a transient of 100 ms. The
target is a rate within 10 % of theory. The CV is lower than above, because a short recording
contains few long intervals. CPU time includes building the network and any compilation.
"""
GRID_TEXT = """
## Over g and eta

On numba, over 500 ms after a transient of 200 ms. Theory is not expected to hold where the
population oscillates. At eta = 0.9 the mean input is below the threshold, and for g of 4 or more
the rates are over 10 % below theory, also where the synchrony is low. The paper's simulation at
g = 4.5 is 15 % below. The CV of such low rates is underestimated, as 500 ms hold few intervals.
"""


class Measurement(NamedTuple):
    means: dict[str, Any]
    peak_frequency: float
    raster: Spikes
    population_rate: np.ndarray
    cpu_seconds: float


@cache
def solve_siegert_rate(g: float, eta: float) -> float:
    """Return the highest self-consistent rate in Hz. The constants are the paper's, in s and mV."""
    tau, refractory_period, threshold, reset, weight, indegree = 0.02, 0.002, 20, 10, 0.1, 1000
    external_rate = eta * threshold / (weight * indegree * tau)

    def compute_residual(rate: float) -> float:
        mean = indegree * weight * tau * (external_rate + rate * (1 - g / 4))
        deviation = weight * np.sqrt(indegree * tau * (external_rate + rate * (1 + g**2 / 4)))
        lower, upper = (reset - mean) / deviation, min((threshold - mean) / deviation, 20)
        integral, _ = quad(lambda u: erfcx(-u), min(lower, upper - 1e-9), upper)
        return 1 / (refractory_period + tau * np.sqrt(np.pi) * integral) - rate

    rates = np.geomspace(1 / refractory_period, 1e-9, 200)
    index = next(index for index, rate in enumerate(rates) if compute_residual(rate) > 0)
    return brentq(compute_residual, rates[index], rates[index - 1])


def measure_network(network: Brunel) -> Measurement:
    start = process_time()
    result = network.run()
    seconds, layer = process_time() - start, result.layers["E"]
    means = compute_result_statistics(result, network.transient)["E"].compute_means()
    rate = compute_population_rate(layer, network.transient, network.duration, network.timestep)
    frequencies, power = rate.compute_spectrum()
    ids, times = layer.spikes.shifted(RASTER_DURATION - network.duration).between(0, np.inf)
    raster = Spikes(ids[ids < RASTER_NEURONS], times[ids < RASTER_NEURONS])
    print(network.backend, network.g, network.eta, means, f"{seconds:.1f} s", flush=True)
    last_bins = rate.values[-int(RASTER_DURATION / rate.bin_width) :]
    return Measurement(means, frequencies[power.argmax()], raster, last_bins, seconds)


def format_row(g: float, eta: float, measurement: Measurement) -> dict[str, Any]:
    means, theory = measurement.means, solve_siegert_rate(g, eta)
    return {
        "g": f"{g:g}",
        "eta": f"{eta:g}",
        "Rate (Hz)": f"{means['rate_hz']:.1f}",
        "Theory (Hz)": f"{theory:.1f}",
        "Difference": f"{100 * (means['rate_hz'] / theory - 1):+.1f} %",
        "ISI CV": "" if means["cv_isi"] is None else f"{means['cv_isi']:.2f}",
        "Synchrony": f"{means['synchrony']:.2f}",
        "Peak (Hz)": f"{measurement.peak_frequency:.0f}",
    }


@create_figure
def plot_regimes(grid: dict[tuple[float, float], Measurement]) -> Figure:
    figure = Figure((FULL, 3.6))
    panels = figure.subplots(2, len(REGIMES), sharex=True, height_ratios=[3, 2])
    for (top, bottom), (name, (g, eta, *_)) in zip(panels.T, REGIMES.items(), strict=True):
        (ids, times), rate = grid[g, eta].raster, grid[g, eta].population_rate
        ticks = ids[:, None] + np.array([-0.4, 0.4, np.nan])
        top.plot(times.repeat(3), ticks.ravel(), color=BLUE, lw=1, solid_capstyle="butt")
        top.set(title=f"{name.capitalize()}\ng = {g:g}, eta = {eta:g}", ylim=(-1, RASTER_NEURONS))
        bottom.stairs(rate, np.linspace(0, RASTER_DURATION, len(rate) + 1), fill=True)
        bottom.set(xlabel="Time (ms)", xlim=(0, RASTER_DURATION))
    panels[0, 0].set_ylabel("Neuron")
    panels[1, 0].set_ylabel("Rate (Hz)")
    return figure


@create_figure
def plot_grid(grid: dict[tuple[float, float], Measurement]) -> Figure:
    figure, g_axis = Figure((FULL, 3.2)), np.linspace(G_VALUES[0], G_VALUES[-1], 51)
    titles = {"rate_hz": "Rate (Hz); lines are theory", "cv_isi": "ISI CV"}
    titles["synchrony"] = "Synchrony"
    panels = figure.subplots(1, len(titles))
    for eta, colour in zip(ETA_VALUES, COLOURS, strict=False):
        panels[0].semilogy(g_axis, [solve_siegert_rate(g, eta) for g in g_axis], color=colour, lw=1)
        for axes, (name, title) in zip(panels, titles.items(), strict=True):
            values = np.array([grid[g, eta].means[name] for g in G_VALUES], float)
            style = "o" if name == "rate_hz" else "o:"
            axes.plot(G_VALUES, values, style, color=colour, ms=4, label=f"eta = {eta:g}")
            axes.set(xlabel="g", ylabel=title)
    panels[0].legend()
    format_log_ticks(panels[0].yaxis)
    return figure


def main() -> None:
    points = [(g, eta) for eta in ETA_VALUES for g in G_VALUES]
    grid = {(g, eta): measure_network(replace(NETWORK, g=g, eta=eta)) for g, eta in points}
    regimes = [
        {"Regime": name, **format_row(g, eta, grid[g, eta])}
        | {"Paper's rate (Hz)": rate, "Paper's peak (Hz)": frequency}
        for name, (g, eta, rate, frequency) in REGIMES.items()
    ]
    backends = []
    for name in ("numba", "nest", "brian2"):
        measurement = measure_network(replace(SHORT_NETWORK, backend=name))
        row = format_row(NETWORK.g, NETWORK.eta, measurement)
        backends.append({"Backend": name, **row, "CPU (s)": f"{measurement.cpu_seconds:.0f}"})
    publish(
        "brunel",
        METHOD,
        REGIME_TEXT,
        markdown(regimes),
        BACKEND_TEXT,
        markdown(backends),
        GRID_TEXT,
        markdown([format_row(g, eta, grid[g, eta]) for g, eta in points]),
        brunel_regimes=plot_regimes(grid),
        brunel_grid=plot_grid(grid),
    )


if __name__ == "__main__":
    main()
