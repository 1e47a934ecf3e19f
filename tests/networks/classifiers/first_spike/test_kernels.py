"""The host's spike times and gradient, against the published equations in continuous time."""

import numpy as np
import pytest
from scipy.optimize import brentq

from snnexp import SpikePropClassifier

X = np.array([[0.0, 0.3], [0.6, 1.0], [1.0, 0.0]])
Y = np.array([0, 1, 1])
STEP = 0.001


def find_crossing(inputs, weights, delays, tau):
    def excess(t):
        lags = np.maximum(t - inputs[:, None] - delays, 0) / tau
        return (weights * lags * np.exp(1 - lags)).sum() - 1

    above = next(t for t in np.arange(0, 40, 0.25) if excess(t) > 0)
    return brentq(excess, above - 0.25, above, xtol=1e-13)


def compute_exact_times(model, times):
    for layer in ("hidden", "output"):
        weights, delays = (model.state_[f"{layer}.{key}"].T for key in ("weights", "delays"))
        neurons = zip(weights, delays, strict=True)
        times = np.array([find_crossing(times, w.T, d.T, model.tau) for w, d in neurons])
    return times


def compute_exact_loss(model, inputs):
    times = np.array([compute_exact_times(model, row * STEP) for row in inputs])
    targets = np.where(Y[:, None] == [0, 1], model.early, model.late)
    return np.square(times - targets).sum() / 2 / len(Y)


@pytest.fixture(params=[0, 1])
def model(request):
    sizes = {"fields": 1, "n_hidden": 3, "terminals": 3, "max_delay": 6.0}
    settings = {"timestep": STEP, "min_slope": 1e-9, "initial_spread": 0.3, "seed": request.param}
    return SpikePropClassifier(**sizes, **settings).initialise(X, Y)


def test_spike_times_match_continuous_threshold_crossings(model):
    inputs = model.compute_input_steps(X)
    exact = np.array([compute_exact_times(model, row * STEP) for row in inputs])
    assert model.forward(inputs, model.state_)[1].steps * STEP == pytest.approx(exact, abs=3 * STEP)


@pytest.mark.parametrize("layer", ["hidden", "output"])
def test_gradient_matches_finite_differences(model, layer):
    inputs, weights = model.compute_input_steps(X), model.state_[f"{layer}.weights"]
    differences = np.zeros(weights.shape)
    for index in np.ndindex(weights.shape):
        for sign in (1, -1):
            weights[index] += sign * 1e-6
            differences[index] += sign * compute_exact_loss(model, inputs) / 2e-6
            weights[index] -= sign * 1e-6
    gradient, largest = model.compute_gradients(inputs, Y)[0][layer], abs(differences).max()
    assert largest > 1
    assert gradient == pytest.approx(differences, abs=0.003 * largest)
