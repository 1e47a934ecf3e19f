"""What the liquid can do, on made-up spikes: `python -m experiments.liquid`."""

from math import pi, prod, sqrt

import numpy as np
from scipy.optimize import brentq

from experiments.common import markdown, publish
from snnexp import LiquidClassifier, preset
from snnexp.backends.choice import Backend
from snnexp.decoders.readout import filtered
from snnexp.encoders.encoder import round_to_grid
from snnexp.networks.classifiers.lsm.liquid import CELL, NO_LIQUID_CONTROL
from snnexp.networks.system import Curve, Plot
from snnexp.networks.timeline import Timeline
from snnexp.report.pages.system import plot_curves
from snnexp.utils.rng import build_rng

DISTANCES, PAIRS, LENGTH, WIDTH = (0.0, 0.1, 0.2, 0.4), 200, 500.0, 5.0
GAPS, BIT, GROUP = (0, 25, 50, 100, 150, 200, 400), 50, 8
TEXT = f"""
# The liquid: separation and temporal XOR

Written by `python -m experiments.liquid`, on numba.

## Separation

After figure 2 of Maass, Natschläger and Markram (2002), with `network=lsm_paper`. One input train
reaches 30 % of the 135 cells, with a mean weight of 18 nA. For each distance, {PAIRS} Poisson
trains of 20 Hz are paired with copies whose spikes are moved until the two are that far apart:
the L2 norm of their difference, after a Gaussian kernel of {WIDTH:g} ms, over their length in
seconds. Every run starts from random potentials, which alone separate the states at distance 0.
"""
XOR_TEXT = f"""
## Temporal XOR

Two bits arrive one after the other, each as {BIT} ms of Poisson spikes at 100 Hz in one of two
groups of {GROUP} channels. The default liquid is read once, when the second bit ends, so it must
both hold the first and combine the two. Accuracy on 200 new samples, after training on 400.
"""


def distance(u: np.ndarray, v: np.ndarray) -> float:
    """Of two trains. Two kernels exp(-(t / WIDTH)²) overlap by a Gaussian of their gap."""
    times, signs = np.r_[u, v], np.r_[np.ones(len(u)), -np.ones(len(v))]
    overlaps = sqrt(pi / 2) * WIDTH / 1000 * np.exp(-(((times - times[:, None]) / WIDTH) ** 2) / 2)
    return sqrt(max(signs @ overlaps @ signs, 0)) / (LENGTH / 1000)


def pair_at(wanted: float, rng: np.random.Generator) -> list[np.ndarray]:
    u = rng.uniform(0, LENGTH, rng.poisson(20 * LENGTH / 1000))
    moves = rng.uniform(0, LENGTH, len(u)) - u  # all the way, to an independent train
    if distance(u, u + moves) <= wanted:
        return pair_at(wanted, rng)
    share = brentq(lambda share: distance(u, u + share * moves) - wanted, 0, 1) if wanted else 0
    return [u, u + share * moves]


def separation(backend: str, pairs: int) -> dict[float, Curve]:
    """The mean distance of two states over time, for each distance of their inputs."""
    model, rng = preset("lsm_paper", fan_in=0.3, input_weight=18.0), build_rng(0, "separation")
    trains = [train for d in DISTANCES for _ in range(pairs) for train in pair_at(d, rng)]
    ids = np.repeat(np.arange(len(trains)), [len(train) for train in trains])
    spikes = round_to_grid(ids, np.concatenate(trains) / model.timestep, LENGTH, model.timestep)
    wiring, size = model.draw_liquid(np.empty((0, 1))), len(trains) * prod(model.grid)
    with Backend.from_config(backend).session(model.timestep, 0) as sim:
        timeline = Timeline(sim, model.build_liquid(sim, wiring, 1, len(trains)), LENGTH + 1, None)
        timeline["liquid"].initialize(v=rng.uniform(CELL["v_reset"], CELL["v_thresh"], size))
        (response,) = timeline.show([{"input": spikes}])
    moments = np.arange(0, LENGTH + 1, 10)
    states = filtered(response["liquid"], size, moments, model.tau_state)
    states = states.reshape(len(moments), len(DISTANCES), pairs, 2, -1)
    apart = np.linalg.norm(states[..., 0, :] - states[..., 1, :], axis=-1).mean(axis=-1)
    return {d: Curve(moments, curve) for d, curve in zip(DISTANCES, apart.T, strict=True)}


def temporal_xor(backend: str, gap: int, n_train: int, n_test: int) -> dict[str, float]:
    rng = build_rng(0, "xor", gap)
    bits = rng.integers(2, size=(n_train + n_test, 2))
    groups = (bits[..., None] == np.arange(2)).repeat(GROUP, axis=-1)  # sample, bit, channel
    active = np.insert(groups.repeat(BIT, axis=1), [BIT] * gap, False, axis=1)
    X, y = active & (rng.random(active.shape) < 0.1), bits[:, 0] ^ bits[:, 1]
    model = LiquidClassifier(backend=backend, duration=float(X.shape[1]), moments=1, workers=1)
    model.fit(X[:n_train], y[:n_train])
    answers = {"liquid": model.predict(X[n_train:]), **model.controls(X[n_train:])}
    return {name: float(np.mean(given == y[n_train:])) for name, given in answers.items()}


if __name__ == "__main__":
    curves = separation("numba", PAIRS)
    apart = [
        {"Input distance": d, "State distance, mean from 100 to 500 ms": f"{c.y[10:].mean():.2f}"}
        for d, c in curves.items()
    ]
    scores = {gap: temporal_xor("numba", gap, 400, 200) for gap in GAPS}
    xor = [
        {"Gap between the bits (ms)": name} | {str(g): f"{s[name]:.1%}" for g, s in scores.items()}
        for name in ("liquid", NO_LIQUID_CONTROL)
    ]
    named = {f"input distance {d}": curve for d, curve in curves.items()}
    figure = plot_curves(Plot("", "", "Time (ms)", "State distance", named))
    publish("liquid", TEXT, markdown(apart), XOR_TEXT, markdown(xor), liquid_separation=figure)
