"""The NEF's errors against Nengo's and against theory: `python -m experiments.nef`."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.peers.nef_on_nengo import aligned_error, on_nengo
from experiments.common import markdown, publish
from snnexp.networks.nef import Integrator, NefSystem, Oscillator, Transformation, Tuning
from snnexp.report.style import GREY, create_figure

SEEDS = range(5)
SIZES = [25, 50, 100, 200, 400, 800, 1600]
COMPARED = [50, 200, 2000]
SYSTEMS = {
    "identity": Transformation(),
    "square": Transformation(function="square"),
    "product": Transformation(function="product"),
    "integrator": Integrator(),
    "oscillator": Oscillator(),
}
HARDER = {
    "identity at 4 Hz": Transformation(frequency=4.0),
    "identity at 10 Hz": Transformation(frequency=10.0),
    "oscillator at 3 Hz": Oscillator(frequency=3.0),
    "oscillator, general tuning": Oscillator(tau_m=Tuning.tau_m, intercepts=[*Tuning.intercepts]),
}

TEXT = f"""
# Neural Engineering Framework

Written by `python -m experiments.nef`. RMS errors of the decoded output over 4 s, as means of
{len(SEEDS)} seeds that played no part in choosing the defaults. Both sides have the same signals,
synapses, neuron counts and range of peak rates. snnexp runs on numba in steps of 0.2 ms; Nengo
takes its own 1 ms and interpolates spike times. Each output is shifted by the latency, up to 5 ms,
that suits it best; `rmse` in a run's metrics is the unshifted figure. Each side has its own default
cells, intercepts and regularisation, so a ratio below 1 speaks for those choices and not for the
simulator.
"""
LIMITS = """
Faster signals, and an oscillator with the cells that nonlinear systems get:
"""
THEORY = """
For `network=nef`, the mean squared error goes as N to the power {:.2f} with spikes, where
theory gives -1, and to the power {:.2f} from rates alone, where it gives -2.
"""


def row(name: str, system: NefSystem, size: int) -> dict[str, Any]:
    errors = []
    for seed in SEEDS:
        each = replace(system, backend="numba", n_neurons=size, seed=seed)
        result = each.run()
        ours = result.metrics["rmse"], aligned_error(each, result.arrays["decoded"])
        errors.append([*ours, on_nengo(each)["rmse"]])
    unshifted, ours_shifted, nengo = np.mean(errors, axis=0)
    return {
        "System": name,
        "Neurons": f"{size:,}",
        "snnexp, unshifted": f"{unshifted:.4f}",
        "snnexp": f"{ours_shifted:.4f}",
        "Nengo": f"{nengo:.4f}",
        "Ratio": f"{ours_shifted / nengo:.2f}",
    }


def squared_errors(size: int) -> np.ndarray:
    """With spikes, and from rates alone."""
    errors = []
    for seed in SEEDS:
        system = Transformation(backend="numba", n_neurons=size, seed=seed)
        result = system.run()
        errors.append(
            [aligned_error(system, result.arrays["decoded"]), result.metrics["static_rmse"]]
        )
    return np.mean(np.square(errors), axis=0)


@create_figure
def scaling(errors: np.ndarray) -> Figure:
    figure = Figure()
    axes, sizes = figure.subplots(), np.array(SIZES, float)
    for values, name, power in zip(errors.T, ("spikes", "rates alone"), (1, 2), strict=True):
        axes.loglog(sizes, values, "o", label=name)
        theory = sizes**-power * np.exp(np.mean(np.log(values * sizes**power)))
        axes.loglog(sizes, theory, "--", color=GREY, lw=1)
        axes.text(sizes[-1] * 1.1, theory[-1], ["1 / N", "1 / N²"][power - 1], va="center")
    axes.set(xlabel="Neurons in an ensemble, N", ylabel="Mean squared error")
    axes.set_xticks(SIZES, map(str, SIZES))
    axes.yaxis.set_major_formatter("{x:.0e}")
    axes.minorticks_off()
    axes.legend()
    return figure


if __name__ == "__main__":
    errors = np.array([squared_errors(size) for size in SIZES])
    publish(
        "nef",
        TEXT,
        markdown(
            [row(name, system, size) for name, system in SYSTEMS.items() for size in COMPARED]
        ),
        LIMITS,
        markdown([row(name, system, NefSystem.n_neurons) for name, system in HARDER.items()]),
        THEORY.format(*np.polyfit(np.log(SIZES), np.log(errors), 1)[0]),
        nef_scaling=scaling(errors),
    )
