"""Diamond's ten-digit demo and the thesis's two ablations: `python -m experiments.diamond_demo`."""

import numpy as np
from matplotlib.figure import Figure

from experiments.common import markdown, publish
from snnexp import preset
from snnexp.datasets import Mnist5k
from snnexp.report.style import FULL, create_figure

VARIANTS = {
    "as published": {},
    "no noise": {"n_noise": 0, "w_max": 0.9},
    "no noise, no receptor layer": {"n_noise": 0, "w_max": 0.9, "receptor_cluster": 0},
}
TEXT = """
# Diamond's demo

Written by `python -m experiments.diamond_demo`. `network=diamond_demo` learns ten digits, one per
class, and is tested **on the same ten**, as in the authors' demo: this shows recall, not
generalisation. The last column tests on unseen digits. The 50 receptors are placed among 4,000
training digits. The ablations raise `w_max` to 0.9 nA, as Zanatta's thesis does. The rasters show
the association neurons, 30 per class, while the digits 0 to 9 are presented.
"""


@create_figure
def plot_rasters(runs: dict[str, dict[str, list]], slot: float) -> Figure:
    figure = Figure((FULL, 4.6))
    grid = figure.subplots(2, len(runs), sharex=True, sharey=True)
    for column, (name, phases) in zip(grid.T, runs.items(), strict=True):
        for axes, (phase, responses) in zip(column, phases.items(), strict=True):
            for index, response in enumerate(responses):
                ids, times = response["output"].shifted(index * slot)
                axes.plot(times, ids, ".", color="C0", markersize=1, rasterized=True)
            axes.set(title=f"{phase}, {name}", xlabel="time (ms)", ylabel="neuron")
            axes.label_outer()
    return figure


def main() -> None:
    data, rows, runs = Mnist5k().load(), [], {}
    y, first_indices = np.unique(data.y_train, return_index=True)
    X = data.X_train[first_indices].reshape(len(y), -1)
    for name, changes in VARIANTS.items():
        model = preset("diamond_demo", backend="numba", workers=1, **changes)
        model.initialise(data.X_train, data.y_train)
        with model.timeline(learning=True, record=["output"]) as timeline:
            training = list(model.respond(timeline, model.trials(X, np.zeros(len(y)), y)))
            model.state_["weights"] = timeline["weights"].get_weights()
        runs[name] = {"training": training, "testing": list(model.simulate(X))}
        recall, accuracy = model.score(X, y), model.score(data.X_test, data.y_test)
        rows.append(
            {
                "Network": name,
                "Training digits": f"{recall:.0%}",
                "1,000 unseen digits": f"{accuracy:.1%}",
            }
        )
    figure = plot_rasters(runs, model.duration + model.rest)
    publish("diamond_demo", TEXT, markdown(rows), diamond_demo=figure)


if __name__ == "__main__":
    main()
