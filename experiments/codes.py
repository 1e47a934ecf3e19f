"""Accuracy, spikes and latency under each neural code: `python -m experiments.codes`."""

from copy import copy
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from experiments.common import markdown, publish
from snnexp import SpikingClassifier, preset
from snnexp.analysis.evaluation import Evaluation
from snnexp.datasets import Mnist5k, Split
from snnexp.encoders import Encoder
from snnexp.networks.cache import caching
from snnexp.networks.classifiers.receptor_network import MIN_TIMING_REST, ReceptorNetwork
from snnexp.report.style import COLOURS, FULL, create_figure
from snnexp.spikes import Spikes
from snnexp.utils.rng import build_rng

CODES = ["poisson", "gamma", "regular", "binary", "filter", "population", "synchrony"]
CODES += ["first_spike", "latency", "rank_order", "phase"]
PEAK, DURATION, STEP = 200.0, 100.0, 0.5  # Hz, ms, ms
COUNTED = 50  # samples
TEXT = f"""
# Neural codes

Written by `python -m experiments.codes`.

## There and back

A hundred values from 0.1 to 1, given as up to {PEAK:g} Hz for {DURATION:g} ms on a grid of {STEP}
ms, and read back by the code's own decoder. The error is the root mean square. The figure shows
eight rising values.
The values are evenly spaced, as the rank-order decoder assumes, so its error here is its best case.
"""
METHOD = f"""
## In the classifiers

Trained on the 4,000 training digits of `mnist5k` and tested on its 1,000, on numba with seed 0. One
standard error is about 1 point. Networks and codes have their defaults; Diehl takes the timing
codes as `diehl_timing`. Spikes are means over {COUNTED} digits. Latency is the first time after the
onset by which the vote has 95 % of its final accuracy. "First spike" tests the same model with
`network.vote=first_spike` and the rest that it needs; its time is the first output spike's median.
For "shuffled", the inputs that fire swap their spike times at random in testing, so what it loses
was carried by time.
"""


def there_and_back(name: str, values: np.ndarray) -> tuple[Spikes, np.ndarray]:
    code = Encoder.from_config(name)
    spikes = code.encode(PEAK * code.spread(values), DURATION, STEP, build_rng(0, name))
    decoded = code.decode(spikes, len(values), DURATION, STEP)
    return spikes, decoded / PEAK if code.kind == "rate" or name == "first_spike" else decoded


def fidelity(name: str) -> dict[str, Any]:
    values = np.linspace(0.1, 1, 101)[1:]
    spikes, decoded = there_and_back(name, values)
    error = np.sqrt(np.mean((decoded - values) ** 2))
    return {"Code": name, "Spikes a value": f"{len(spikes.ids) / 100:.1f}", "Error": f"{error:.3f}"}


@create_figure
def rasters() -> Figure:
    figure = Figure((FULL, 4.6))
    panels = figure.subplots(3, 4, sharex=True).ravel()
    for axes, name in zip(panels, CODES, strict=False):
        ids, times = there_and_back(name, np.linspace(0.125, 1, 8))[0]
        axes.plot(times, ids, "|", markersize=60 / (ids.max() + 2), rasterized=True)
        axes.set(title=name, yticks=[])
    panels[-1].remove()
    figure.supxlabel("time (ms)", fontsize=9)
    figure.supylabel("neuron", fontsize=9)
    return figure


def shuffled_accuracy(model: SpikingClassifier, data: Split) -> float:
    def encode(rates: np.ndarray, rng: np.random.Generator) -> Spikes:
        ids, times = type(model).encode(model, rates, rng)
        fired, which = np.unique(ids, return_inverse=True)
        return Spikes(rng.permutation(fired)[which], times)

    model.encode = encode
    return model.score(data.X_test, data.y_test)


def trial(network: str, code: str, data: Split) -> tuple[dict[str, Any], np.ndarray]:
    timed = Encoder.from_config(code).kind == "timing"
    network += "_timing" if timed and network == "diehl" else ""
    model = preset(network, encoder=code, backend="numba", workers=1).fit(
        data.X_train, data.y_train
    )
    evaluation = Evaluation.from_samples(model, data.X_test, data.y_test)
    times = np.arange(model.duration + model.rest + 1, step=max(model.duration // 40, 1))
    course = np.array([(time, 100 * evaluation.compute_accuracy_at(time)[0]) for time in times])
    counted = list(model.simulate(data.X_test[:COUNTED], record=None))
    spikes = {k: sum(len(r[k].ids) for r in counted) / COUNTED for k in counted[0]}
    hasty = evaluation
    if isinstance(model, ReceptorNetwork):
        hasty = Evaluation.from_samples(
            copy(model).set_params(rest=MIN_TIMING_REST), data.X_test, data.y_test
        )
    hasty = replace(hasty, model=copy(hasty.model).set_params(vote="first_spike"))
    outputs = [response[model.output].times for response in hasty.responses]
    row = {
        "Code": code,
        "Accuracy (%)": f"{100 * evaluation.is_correct.mean():.1f}",
        "Input spikes": f"{spikes['input']:,.0f}",
        "Neurons' spikes": round(
            sum(spikes[k] for k in spikes.keys() - {"input", "noise", "clear"})
        ),
        "Latency (ms)": f"{times[course[:, 1] >= 0.95 * course[-1, 1]][0]:g}",
        "First spike (%)": f"{100 * hasty.compute_accuracy_at(np.inf)[0]:.1f}",
        "at (ms)": f"{np.median([train[0] for train in outputs if len(train)]):.1f}",
        "Shuffled (%)": f"{100 * shuffled_accuracy(model, data):.1f}" if timed else "",
    }
    return row, course


@create_figure
def time_courses(courses: dict[str, dict[str, np.ndarray]]) -> Figure:
    figure = Figure((FULL, 3.2))
    panels = figure.subplots(1, len(courses), sharey=True)
    for axes, (network, by_code) in zip(panels, courses.items(), strict=True):
        for code, course in by_code.items():
            dashes = "--" if Encoder.from_config(code).kind == "timing" else "-"
            axes.plot(*course.T, dashes, color=COLOURS[CODES.index(code) % 7], label=code)
        axes.set(title=network, xlabel="time since the onset (ms)")
    panels[0].set(ylabel="accuracy (%)")
    figure.legend(*panels[-1].get_legend_handles_labels(), loc="outside right center")
    return figure


if __name__ == "__main__":
    data, sections, courses = Mnist5k().load(), [], {}
    with TemporaryDirectory() as folder, caching(folder):
        for network in "diamond", "schmuker", "diehl":
            codes = [code for code in CODES if code != "population" or network == "diehl"]
            rows, curves = zip(*(trial(network, code, data) for code in codes), strict=True)
            sections += [f"### {network}", markdown(list(rows))]
            courses[network] = dict(zip(codes, curves, strict=True))
    figures = {"code_rasters": rasters(), "code_latency": time_courses(courses)}
    publish("codes", TEXT, markdown(list(map(fidelity, CODES))), METHOD, *sections, **figures)
