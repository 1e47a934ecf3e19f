"""The thesis's search over optimisers and learning rates: `python -m experiments.scnn_grid FILE`.

FILE is an .npz file of colour tiles, as `dataset=arrays` reads it. Finished trainings are kept in
results/runs/scnn_grid, so running the command again goes on with the next.
"""

import argparse
from itertools import product

import numpy as np

from experiments.common import RUNS, markdown, publish
from snnexp import SpikingCNNClassifier, preset
from snnexp.datasets import Arrays, Split

FOLDER = RUNS / "scnn_grid"
ACTIVATIONS = {"soft_lif": "Soft-LIF CNN", "relu": "ReLU CNN"}
OPTIMISERS = ("rmsprop", "adam", "sgd")
RATES = (1e-2, 1e-3, 1e-4)
LUMA = np.float32([0.299, 0.587, 0.114])
METHOD = """
# Optimisers and learning rates

Written by `python -m experiments.scnn_grid`. As in the thesis, its network (`network=scnn_thesis`)
learns grey tiles in three classes, with 10 % of the training set held out to choose an optimiser
and a learning rate. The tiles here are the Turin set at 32 x 32 pixels, not known to be the
thesis's set, so its 95 % is no target. With one seed and at most 10 epochs at a constant rate,
the figures are rough, and do not rank the networks. Validation accuracy at the epoch that was kept:
"""
RESULT = """
Each network's best pair is trained again on the whole training set, for the number of epochs that
was kept. The soft-LIF CNN is then converted and simulated on numba. On the {n_test:,} test tiles:
"""


def trained(name: str, data: Split, **settings: object) -> SpikingCNNClassifier:
    model = preset("scnn_thesis", backend="numba", workers=1, baseline=False, **settings)
    return model.fit_rates(data.X_train, data.y_train, FOLDER / f"{name}.npz")


def search(activation: str, data: Split) -> tuple[list[dict], SpikingCNNClassifier]:
    """The table, and the best pair's network."""
    found = {}
    for optimiser, rate in product(OPTIMISERS, RATES):
        settings = {"activation": activation, "optimiser": optimiser, "learning_rate": rate}
        model = trained(f"{activation}_{optimiser}_{rate}", data, **settings)
        losses, accuracies = model.state_["cnn.history"].T
        found[optimiser, rate] = accuracies[losses.argmin()], settings, losses.argmin() + 1
    table = [
        {"Network": ACTIVATIONS[activation], "Optimiser": optimiser}
        | {f"{rate:g}": f"{found[optimiser, rate][0]:.1%}" for rate in RATES}
        for optimiser in OPTIMISERS
    ]
    _, settings, epochs = max(found.values(), key=lambda entry: entry[0])
    return table, trained(activation, data, validation=0.0, epochs=epochs, **settings)


def test(name: str, model: SpikingCNNClassifier, answers: np.ndarray, y: np.ndarray) -> dict:
    recalls = {f"Recall, {c}": f"{np.mean(answers[y == c] == c):.1%}" for c in model.classes_}
    return {
        "Network": name,
        "Pair": f"{model.optimiser}, {model.learning_rate:g}",
        "Accuracy": f"{np.mean(answers == y):.1%}",
        **recalls,
        "Diseased called healthy": f"{np.mean(answers[y != 'healthy'] == 'healthy'):.1%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path")
    data = Arrays(path=parser.parse_args().path).load()
    X, X_test = ((images @ LUMA).round() for images in (data.X_train, data.X_test))
    FOLDER.mkdir(parents=True, exist_ok=True)
    (first, soft), (second, relu) = (search(a, data._replace(X_train=X)) for a in ACTIVATIONS)
    scores = [
        test("Spiking", soft, soft.calibrate(X).predict(X_test), data.y_test),
        test(ACTIVATIONS["soft_lif"], soft, soft.predict_rates(X_test), data.y_test),
        test(ACTIVATIONS["relu"], relu, relu.predict_rates(X_test), data.y_test),
    ]
    result = RESULT.format(n_test=len(X_test))
    publish("scnn_grid", METHOD, markdown(first + second), result, markdown(scores))


if __name__ == "__main__":
    main()
