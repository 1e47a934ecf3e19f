"""The neuron models' f-I curves and accuracy in networks: `python -m experiments.neurons`."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from experiments.common import markdown, publish
from snnexp import DiamondClassifier, SchmukerClassifier
from snnexp.analysis.evaluation import Evaluation
from snnexp.backends.choice import Backend, Brian2, Nest, Numba
from snnexp.datasets import Mnist5k
from snnexp.networks.classifiers.diamond import CELL
from snnexp.networks.neurons import CELL_TYPES, MAX_TIMESTEPS, NeuronChoice
from snnexp.report.style import FULL, create_figure

NEURONS = list(dict.fromkeys(neuron for neuron, _ in CELL_TYPES))
CURRENTS = np.linspace(0, 1, 41)  # nA
STEP, SETTLE, END = 0.1, 100.0, 500.0  # ms
TEXT = f"""
# Neuron models

Written by `python -m experiments.neurons`. Each model is fitted to Diamond's cell, whose rheobase
is 0.1875 nA. A rate is the inverse of the mean interval between {SETTLE:g} and {END:g} ms, at a
step of {STEP} ms; numba runs in float64. The first table gives the greatest difference from NEST
over {len(CURRENTS)} currents.

The second has accuracy (%) and output spikes a digit, with 100 receptors, 500 training and 200 test
digits, on numba with seed 0. One standard error is about 3 points. No setting was changed for a
model, except the step that it needs.
"""


class Bench(NeuronChoice):
    timestep = STEP


def rates(neuron: Any, backend: Backend, currents: np.ndarray = CURRENTS) -> np.ndarray:
    with backend.session(STEP, 0) as sim:
        cells = Bench(neuron=neuron).layer(
            sim, len(currents), "cells", CELL | {"i_offset": currents}
        )
        cells.record("spikes")
        sim.run(END)
        ids, times = cells.take_spikes()
    trains = (times[(ids == i) & (times > SETTLE)] for i in range(len(currents)))
    return np.array([1000 / np.diff(train).mean() if len(train) > 1 else 0 for train in trains])


@create_figure
def curves(found: dict[str, dict[str, np.ndarray]]) -> Figure:
    figure = Figure((FULL, 2.5))
    panels = figure.subplots(1, len(found), sharey=True)
    for axes, (neuron, by_backend) in zip(panels, found.items(), strict=True):
        for style, (backend, hertz) in zip(("-", "x", "."), by_backend.items(), strict=True):
            axes.plot(CURRENTS, hertz, style, markersize=4, label=backend)
        axes.set(title=neuron, xlabel="current (nA)")
    panels[0].set(ylabel="rate (Hz)")
    panels[0].legend()
    return figure


def agreement(neuron: str, by_backend: dict[str, np.ndarray]) -> dict[str, Any]:
    nest = by_backend["nest"]
    gaps = {f"{k} (Hz)": f"{np.abs(by_backend[k] - nest).max():.2f}" for k in ("brian2", "numba")}
    onset = f"{CURRENTS[nest > 0][0]:.3f}"
    return {"Model": neuron, "Fires from (nA)": onset, "At 1 nA (Hz)": round(nest[-1])} | gaps


def in_networks() -> list[dict[str, Any]]:
    data, rows = Mnist5k(n_train=500, n_test=200).load(), []
    for neuron, synapse in CELL_TYPES:
        if (neuron, synapse) == ("adaptive_lif", "alpha"):  # not on numba
            continue
        step = MAX_TIMESTEPS.get(neuron, 1.0)
        rows.append({"Model": neuron, "Synapse": synapse, "Step (ms)": step})
        for network in DiamondClassifier, SchmukerClassifier:
            model = network(neuron=neuron, synapse=synapse, timestep=step, backend="numba")
            model.set_params(n_receptors=100, min_showings=0, workers=1)
            model.fit(data.X_train, data.y_train)
            evaluation = Evaluation.from_samples(model, data.X_test, data.y_test)
            spikes = np.mean([len(r[model.output].ids) for r in evaluation.responses])
            rows[-1][model.name] = f"{100 * evaluation.is_correct.mean():.1f}"
            rows[-1][f"{model.name}, spikes"] = round(spikes)
    return rows


if __name__ == "__main__":
    backends = Nest(), Brian2(), Numba(precision="float64")
    found = {neuron: {b.name: rates(neuron, b) for b in backends} for neuron in NEURONS}
    tables = [agreement(*item) for item in found.items()], in_networks()
    publish("neurons", TEXT, *map(markdown, tables), neuron_rates=curves(found))
