"""What the encoders make of one digit: `python -m experiments.encoders`."""

import numpy as np
from matplotlib.figure import Figure

from experiments.common import publish
from snnexp.datasets import Mnist5k
from snnexp.encoders import Gamma, Poisson, Regular, VirtualReceptors
from snnexp.report.style import FULL, create_figure
from snnexp.utils.rng import build_rng

TEXT = """
# Encoders

Written by `python -m experiments.encoders`, after figures 3.1 to 3.3 of Zanatta's thesis. First,
one digit as Poisson spikes of up to 63.75 Hz, counted over ever longer times. Then 25 virtual
receptors, placed by neural gas with the Manhattan distance, and their responses to that digit (20
to 70 Hz) under each rate code.
"""


@create_figure
def build_up(digit: np.ndarray) -> Figure:
    spikes = Poisson().encode(digit.ravel() / 4, 350.0, 1.0, build_rng(0, "pixels"))
    images = {
        f"{time} ms": np.bincount(spikes.ids[spikes.times < time], minlength=digit.size)
        for time in (1, 3, 9, 30, 100, 200, 350)
    } | {"the digit": digit}
    figure = Figure((FULL, 1.6))
    for axes, (title, image) in zip(figure.subplots(1, len(images)), images.items(), strict=True):
        axes.imshow(image.reshape(digit.shape), cmap="gray_r")
        axes.set(title=title, xticks=[], yticks=[])
    return figure


@create_figure
def receptor_spikes(X: np.ndarray, digit: np.ndarray) -> Figure:
    receptors = VirtualReceptors.fit(X.reshape(len(X), -1), 25, build_rng(0, "gas"), "manhattan")
    rates = 20 + 50 * receptors.compute_minmax_response(digit.reshape(1, -1))[0]
    figure = Figure((FULL, 2.9))
    tiles, *rasters = figure.subplots(1, 4)
    centres = (receptors.centres * receptors.scale + receptors.offset).reshape(5, 5, *digit.shape)
    tiles.imshow(np.block([list(row) for row in centres]), cmap="gray_r")
    tiles.set(title="receptors 0 to 24, row by row", xticks=[], yticks=[])
    for axes, code in zip(rasters, (Poisson(), Gamma(), Regular()), strict=True):
        ids, times = code.encode(rates, 1000.0, 1.0, build_rng(0, "receptors"))
        axes.plot(times, ids, "|", markersize=4, markeredgewidth=0.6, rasterized=True)
        axes.set(title=code.name, xlabel="time (ms)", ylabel="receptor")
    return figure


if __name__ == "__main__":
    X = Mnist5k().load().X_train
    figures = {"encoder_pixels": build_up(X[0]), "encoder_receptors": receptor_spikes(X, X[0])}
    publish("encoders", TEXT, **figures)
