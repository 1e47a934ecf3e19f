"""Why Diamond's published rule fails on long runs: `python -m experiments.diamond_divergence`."""

from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.common import publish
from snnexp import preset
from snnexp.datasets import Mnist5k
from snnexp.report.style import FULL, create_figure

PRESENTATION_COUNTS = [10, 30, 100, 300, 1000, 3000, 10_000]
# A saturated network fires continuously, which makes further points slow to simulate.
MAX_PRESENTATIONS = {"diamond_demo": 1000, "diamond_paper": 10_000, "diamond": 10_000}
TEXT = """
# Why Diamond's network diverges

Written by `python -m experiments.diamond_divergence`. Each preset is trained on mnist5k, with 50
receptors, and tested on 200 held-out digits at each point.

The published rule potentiates for both orders of a spike pair, so no weight ever decreases. In the
demo, which Zanatta's thesis follows, the projection neurons soon drive the wrong classes too.
Those spikes cause further potentiation, until all classes fire at the same rate and accuracy is
near chance. In the paper's larger model the teacher inhibits the wrong classes, and accuracy
levels off. Its weights still grow, from every receptor that a class's digits excite. The default
rule also depresses, so a weight converges to its class's fraction of that receptor's activity.
"""


def measure_learning_curve(name: str, max_count: int) -> pd.DataFrame:
    """Return the scores of the preset `name` after up to `max_count` presentations."""
    data = Mnist5k(n_test=200).load()
    X, y = data.X_train.reshape(len(data.y_train), -1), data.y_train
    model = preset(name, backend="numba", workers=1, n_receptors=50).initialise(X, y)
    rows, counts = [], [count for count in PRESENTATION_COUNTS if count <= max_count]
    for start, stop in pairwise([0, *counts]):
        epochs, indices = np.divmod(np.arange(start, stop), len(y))
        with model.timeline(learning=True, record=[]) as timeline:
            model.train(timeline, model.trials(X[indices], epochs, y[indices]))
        responses = list(model.simulate(data.X_test))
        spikes = np.mean([len(response["output"].ids) for response in responses])
        weights = model.state_["weights"][model.state_["mask"]]
        rows.append(
            {
                "accuracy (%)": 100 * np.mean(model.decode_predictions(responses) == data.y_test),
                "mean weight / w_max": weights.mean() / model.w_max,
                "output spikes per neuron and digit": spikes / len(model.state_["neuron_labels"]),
            }
        )
    return pd.DataFrame(rows, counts)


@create_figure
def plot_curves(runs: dict[str, pd.DataFrame]) -> Figure:
    figure = Figure((FULL, 3))
    for axes, measure in zip(figure.subplots(1, 3), runs["diamond"], strict=True):
        for name, table in runs.items():
            axes.semilogx(table[measure], "o-", label=f"network={name}")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set(xlabel="digits presented", ylabel=measure)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(runs))
    return figure


if __name__ == "__main__":
    runs = {name: measure_learning_curve(name, count) for name, count in MAX_PRESENTATIONS.items()}
    publish("diamond_divergence", TEXT, diamond_divergence=plot_curves(runs))
