"""Diamond's accuracy against receptors, training size and cluster sizes.

python -m experiments.diamond_sizes
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise, product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

from experiments.common import markdown, publish
from snnexp import preset
from snnexp.analysis.non_spiking.matching import build_control
from snnexp.datasets import Mnist, Mnist5k, Split
from snnexp.networks.network import FIRST_EPOCH, limit_blas_threads
from snnexp.networks.timeline import Activity
from snnexp.report.style import FULL, create_figure

SWEEP_RECEPTOR_COUNTS = range(100, 601, 100)
SWEEP_TRAINING_SIZES = [1000, 5000]
SWEEP_CLUSTER_SIZE = 20
SATURATION_FRACTIONS = np.geomspace(0.001, 1, 31)  # of the largest Hebbian sum
VARIANT_RECEPTOR_COUNTS = [10, 25, 50, 100, 400]
VARIANT_TRAINING_SIZES = [100, 1000, 4000]
CLUSTER_SIZES = [15, 30, 60]
PLOTTED_COLUMNS = ["Network", "Ideal Hebbian", "Control"]
SWEEP_TEXT = """
# Diamond's network at other sizes

Written by `python -m experiments.diamond_sizes`, with one seed, on numba.

## The authors' sweep

`network=diamond_paper` with clusters of 20 neurons and 100 to 600 receptors, as in the authors'
code. That code trains on 100 digits per class, and has 500 per class in a comment. Here the
receptors are placed on all 5,000 digits, since 1,000 yield too few
[averaged receptors](../docs/networks/receptors.md#placement). All figures are in per cent, on 1,000
validation digits from MNIST's training set.

| Column | Meaning |
| --- | --- |
| Network | The accuracy of the output spikes |
| Silent | Digits without an output spike, which count as errors |
| Saturated | Plastic weights at `w_max` |
| Learned weights | The projection layer's spike counts times the learned weights, without output neurons |
| Ideal Hebbian | The rule without STDP: a weight is its cluster's spike count, summed over its class's digits and clipped. The best of 31 clipping levels is selected on the scored digits, which favours it. |
| Regression on spikes | Logistic regression on the projection layer's spike counts |
| Control | Logistic regression on the receptor responses |
"""  # noqa: E501
SWEEP_FINDINGS = """
After 1,000 digits, more receptors do not raise the accuracy: each weight receives fewer updates,
and more outputs stay silent. The projection layer retains the information, as the regression on its
spikes shows. The remaining gap is that of the rule: the ideal Hebbian weights are more than 3
points below the control at every size.
"""
GRID_TEXT = """
## Cluster sizes

This is the grid of Zanatta's thesis (figure 3.16) for receptor (RN), projection (PN) and
association (AN) neurons: `network=diamond_demo` without noise and with `w_max` 0.9 nA. It trains on
100 digits of mnist5k and tests on 100, where the thesis used all of MNIST; longer training makes
the weights [diverge](diamond_divergence.md). Where the sizes differ, each PN has one RN as input.
"""
FIGURE_TEXT = """
## Receptors and training size

The first two panels show the sweep above. The third shows the default variant on the 1,000 test
digits of mnist5k, after figure 3.14 of the thesis. Its receptor count is an upper limit, which
small training sets do not reach.
"""


def count_projection_spikes(responses: Iterable[Activity], receptor_count: int) -> np.ndarray:
    """Return the mean spike count of each projection cluster, with shape (samples, receptors)."""
    clusters = (response["projection"].ids // SWEEP_CLUSTER_SIZE for response in responses)
    counts = np.array([np.bincount(ids, minlength=receptor_count) for ids in clusters])
    return counts / SWEEP_CLUSTER_SIZE


def predict_hebbian(train_counts: np.ndarray, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the class indices for `counts`, with one row per clipping level of the weights."""
    sums = train_counts.T @ np.eye(y.max() + 1)[y]
    limits = SATURATION_FRACTIONS * sums.max()
    return np.array([(counts @ np.minimum(sums, limit)).argmax(axis=1) for limit in limits])


def measure_preset(data: Split, max_receptor_count: int) -> Iterator[dict[str, float]]:
    """Train the faithful preset once, and yield its scores at each of SWEEP_TRAINING_SIZES."""
    layers = "receptor", "projection", "association"
    settings = {f"{layer}_cluster": SWEEP_CLUSTER_SIZE for layer in layers}
    settings |= {"n_receptors": max_receptor_count, "samples_per_build": 4 * len(data.y_test)}
    model = preset("diamond_paper", backend="numba", workers=1, **settings)
    X, X_scored = (samples.reshape(len(samples), -1) for samples in (data.X_train, data.X_test))
    y, state = data.y_train, model.initialise(X, data.y_train).state_
    receptor_count, chunks = len(state["centres"]), []
    for start, stop in pairwise([0, *SWEEP_TRAINING_SIZES]):
        trials = model.trials(X[start:stop], np.full(stop - start, FIRST_EPOCH), y[start:stop])
        with model.timeline(learning=True, record=["projection"]) as timeline:
            chunks.append(count_projection_spikes(model.respond(timeline, trials), receptor_count))
            state["weights"] = timeline["weights"].get_weights()
        responses = list(model.simulate(X_scored, record=["projection"]))
        train_counts, counts = np.vstack(chunks), count_projection_spikes(responses, receptor_count)
        shape = receptor_count, SWEEP_CLUSTER_SIZE, len(model.classes_), SWEEP_CLUSTER_SIZE
        class_weights = state["weights"].reshape(shape).sum(axis=(1, 3))
        predictions = {
            "Network": model.decode_predictions(responses),
            "Learned weights": (counts @ class_weights).argmax(axis=1),
            "Ideal Hebbian": predict_hebbian(train_counts, y[:stop], counts),
            "Regression on spikes": LogisticRegression(max_iter=1000)
            .fit(train_counts, y[:stop])
            .predict(counts),
            "Control": build_control(model, X[:stop], y[:stop], stop).predict(X_scored),
        }
        fractions = {
            "Silent": np.mean([not len(response["output"].ids) for response in responses]),
            "Saturated": np.mean(state["weights"][state["mask"]] > 0.999 * model.w_max),
        } | {key: np.mean(each == data.y_test, axis=-1).max() for key, each in predictions.items()}
        sizes = {"Training digits": stop, "Receptors": receptor_count}
        yield sizes | {key: round(100 * fraction, 1) for key, fraction in fractions.items()}


def measure_accuracy(name: str, n_train: int, n_test: int | None, **settings: float) -> float:
    data = Mnist5k(n_train=n_train, n_test=n_test).load()
    model = preset(name, backend="numba", workers=1, **settings).fit(data.X_train, data.y_train)
    return 100 * model.score(data.X_test, data.y_test)


def build_grid_row(receptor_size: int, projection_size: int) -> dict[str, object]:
    row: dict[str, object] = {"RN": receptor_size, "PN": projection_size}
    settings = {"receptor_cluster": receptor_size, "projection_cluster": projection_size}
    for size in CLUSTER_SIZES:
        settings["association_cluster"] = size
        accuracy = measure_accuracy("diamond_demo", 100, 100, n_noise=0, w_max=0.9, **settings)
        row[f"AN {size}"] = f"{accuracy:.0f} %"
    return row


@create_figure
def plot_accuracy(sweep: pd.DataFrame, variant: dict[int, list[float]]) -> Figure:
    figure = Figure((FULL, 3.2))
    *preset_axes, variant_axes = figure.subplots(1, 3, sharey=True)
    for axes, (size, rows) in zip(preset_axes, sweep.groupby("Training digits"), strict=True):
        axes.plot(rows["Receptors"], rows[PLOTTED_COLUMNS], "o-", label=PLOTTED_COLUMNS)
        axes.set(title=f"network=diamond_paper, {size:,} training digits", xlabel="receptors")
    for index, (size, scores) in enumerate(variant.items(), len(PLOTTED_COLUMNS)):
        label = f"{size:,} training digits"
        variant_axes.semilogx(VARIANT_RECEPTOR_COUNTS, scores, f"C{index}o-", label=label)
    variant_axes.set(title="network=diamond", xlabel="receptors", ylim=(0, 100))
    variant_axes.set_xticks(VARIANT_RECEPTOR_COUNTS, map(str, VARIANT_RECEPTOR_COUNTS))
    preset_axes[0].set_ylabel("accuracy (%)")
    preset_axes[1].legend(loc="lower right")
    variant_axes.legend(loc="lower right")
    return figure


def main() -> None:
    data = Mnist(validate=True, n_train=SWEEP_TRAINING_SIZES[-1], n_test=1000).load()
    with limit_blas_threads():
        rows = [row for count in SWEEP_RECEPTOR_COUNTS for row in measure_preset(data, count)]
    rows.sort(key=lambda row: row["Training digits"])
    print(markdown(rows), flush=True)
    grid = markdown([build_grid_row(*sizes) for sizes in product(CLUSTER_SIZES, repeat=2)])
    variant = {
        size: [
            measure_accuracy("diamond", size, None, n_receptors=n) for n in VARIANT_RECEPTOR_COUNTS
        ]
        for size in VARIANT_TRAINING_SIZES
    }
    figure = plot_accuracy(pd.DataFrame(rows), variant)
    sections = SWEEP_TEXT, markdown(rows), SWEEP_FINDINGS, GRID_TEXT, grid, FIGURE_TEXT
    publish("diamond_sizes", *sections, diamond_sizes=figure)


if __name__ == "__main__":
    main()
