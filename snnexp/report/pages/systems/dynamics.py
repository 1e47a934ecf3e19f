"""Figures of the synfire chain, the NEF networks and the event forecast."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from snnexp.networks import LiquidForecast, NefSystem, Synfire
from snnexp.networks.circuits.forecast import LAST_WINDOW
from snnexp.networks.classifiers.lsm.liquid import NO_LIQUID_CONTROL
from snnexp.networks.system import Curve, Images, Plot, Result

MAX_POINTS, MAX_NEURONS, MAX_DIMENSIONS = 1000, 40, 3


def build_synfire_figures(network: Synfire, result: Result) -> Iterator[Plot | dict]:
    """Yield the packets' state space and the survival table."""
    paths, survived = result.arrays["paths"][0], result.details["survived"][0]
    boundary, survival = result.metrics["boundary"], result.arrays["survival"]
    spreads, sizes = np.meshgrid(network.spreads, network.sizes, indexing="ij")
    x, y = np.dstack([spreads, paths[..., 1]]), np.dstack([sizes, paths[..., 0]])
    masks = {"survives": survived, "dies out": ~survived}
    curves = {name: Curve(x[mask].T, y[mask].T) for name, mask in masks.items() if mask.any()}
    curves["boundary"] = Curve(np.array(network.spreads), np.array(boundary, float), "dashes")
    curves["input"] = Curve(spreads.ravel(), sizes.ravel(), "dots")
    caption = "Each packet of the first trial, from group to group until it is no longer detected."
    yield Plot("state_space", caption, "Spread (ms)", "Spikes", curves)
    rows = [
        {"spread (ms)": spread, "boundary": critical_size}
        | {f"{size} spikes": f"{p:.0%}" for size, p in zip(network.sizes, row, strict=True)}
        for spread, critical_size, row in zip(network.spreads, boundary, survival, strict=True)
    ]
    yield {"The fraction of packets that survive, and the size at which half survive.": rows}


def build_nef_figures(network: NefSystem, result: Result) -> Iterator[Plot]:
    """Yield the decoded output, the tuning curves and the static decoding error."""
    arrays, ensemble = result.arrays, result.details["ensemble"]
    index = np.s_[:: ceil(len(arrays["seconds"]) / MAX_POINTS), :MAX_DIMENSIONS]
    times = arrays["seconds"][index[0]]
    curves = {"decoded": Curve(times, arrays["decoded"][index])}
    curves["ideal"] = Curve(times, arrays["ideal"][index], "dashes")
    caption = "The decoded output, and the exact solution filtered by the same synapses."
    yield Plot("output", caption, "Time (s)", "Value", curves, wide=True)
    x = np.linspace(-1, 1, 101)
    points = np.outer(x, np.eye(ensemble.dimensions)[0])
    curves = {"rates": Curve(x, ensemble.rates(points)[:, :: ceil(ensemble.size / MAX_NEURONS)])}
    caption = f"Tuning curves of up to {MAX_NEURONS} output neurons, along the first dimension."
    yield Plot("tuning_curves", caption, "Value", "Rate (Hz)", curves)
    curves = {"error": Curve(x, ensemble.compute_distortion(points)[:, 0])}
    yield Plot("distortion", "Decoding from rates, without spike noise.", "Value", "Error", curves)


def build_forecast_figures(
    network: LiquidForecast, result: Result
) -> Iterator[Plot | Images | dict]:
    """Yield the error over time, the most active window and the error table."""
    starts, observed = result.arrays["starts"], result.arrays["truth"]
    errors = result.details["errors"]
    curves = {
        name: Curve(starts, errors[name]) for name in ("liquid", NO_LIQUID_CONTROL, LAST_WINDOW)
    }
    caption = "Mean squared error in each held-out window."
    yield Plot("error", caption, "Time (ms)", "Error (events²)", curves, wide=True)
    peak = observed.sum(axis=(1, 2, 3)).argmax()
    frames = {"observed": observed, "liquid": result.arrays["predicted"]}
    frames[LAST_WINDOW] = result.details["last_window"]
    caption = f"Events in the most active held-out window, from {starts[peak]:g} ms."
    yield Images("busiest_window", caption, {k: v[peak].sum(axis=-1) for k, v in frames.items()})
    errors = result.metrics["errors"]
    rows = [
        {"prediction": name, "mean squared error": error, "relative": error / errors[LAST_WINDOW]}
        for name, error in errors.items()
    ]
    yield {"Events per window, pooled pixel and polarity in the held-out period.": rows}
