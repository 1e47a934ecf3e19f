"""The compiled passes, against autograd and against the simulators."""

from importlib import import_module

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from benchmarks.lsnn import unrolled
from snnexp import LSNNClassifier
from snnexp.backends.choice import Numba
from snnexp.networks.classifiers.lsnn.cells import StepConstants
from snnexp.networks.classifiers.lsnn.recurrence import forward
from snnexp.networks.classifiers.lsnn.training import SpikeCounts
from snnexp.spikes import get_step_events


@given(st.integers(0, 999), st.integers(1, 70), st.integers(1, 4), st.integers(0, 29))
def test_spikes_and_gradients_match_autograd(seed, size, refractory_steps, window_start):
    rng = np.random.default_rng(seed)
    inputs, count_gradients = (
        rng.random((3, 30, 5)) < 0.3,
        torch.from_numpy(rng.normal(size=(3, 2, size))),
    )
    step = StepConstants(*rng.uniform(0.8, 1, 2), rng.random(size), refractory_steps)
    values = np.r_[rng.normal(0.3, 0.3, (5, size)), rng.normal(0, size**-0.5, (size, size))]
    weights = torch.from_numpy(values).requires_grad_()
    spikes = unrolled(weights, inputs, step, 0.3)
    expected = torch.stack(
        [spikes[:, :window_start].sum(1), spikes[:, window_start:].sum(1)], dim=1
    )
    counts = SpikeCounts.apply(weights, inputs, step, 0.3, window_start)
    assert np.array_equal(forward(inputs, values, step)[0].excess[..., :size] >= 0, spikes.detach())
    assert torch.equal(counts, expected)
    actual, reference = (
        torch.autograd.grad(each, weights, count_gradients)[0] for each in (counts, expected)
    )
    assert reference.any()
    assert_allclose(actual, reference, atol=1e-9)


@pytest.mark.parametrize(
    ("weight", "slope"), [(-1, 0), (0.5, 0.15), (1, 0.3), (1.75, 0.075), (3, 0)]
)
def test_pseudo_derivative_is_published_triangle(weight, slope):
    weights = torch.tensor([[weight], [0]], dtype=torch.float64, requires_grad=True)
    counts = SpikeCounts.apply(
        weights, np.ones((1, 1, 1), bool), StepConstants(1, 1, np.ones(1), 1), 0.3, 0
    )
    counts.sum().backward()
    assert (counts.sum().item(), weights.grad[0].item()) == (weight >= 1, pytest.approx(slope))


@pytest.mark.parametrize("backend", ["nest", "brian2", Numba(precision="float64")], ids=str)
@pytest.mark.parametrize(
    "settings", [{"rest": 5.0}, {"timestep": 0.5, "tau_refrac": 2.2, "tau_m": 7.0, "rest": 4.5}]
)
def test_simulators_reproduce_forward_pass_spikes(backend, settings, monkeypatch):
    """With the shortest rest, and recurrence so strong that activity would outlast a sample."""
    if backend == "brian2":
        monkeypatch.setitem(import_module("brian2").prefs, "codegen.target", "numpy")
    X = np.random.default_rng(0).random((4, 10, 6))
    strong = {"n_neurons": 80, "duration": 60.0, "recurrence": 5.0, "drive": 2.0}
    model = LSNNClassifier(backend=backend, workers=1, **strong, **settings)
    model.initialise(X, [0, 1, 0, 1])
    model.state_["weights"] = model.state_["weights"].astype(float)
    trained, simulated = (
        [get_step_events(response["recurrent"], model.timestep) for response in responses]
        for responses in (model.as_trained(X), model.simulate(X))
    )
    assert max(max(spikes)[0] for spikes in trained[:-1]) == model.n_steps + 1  # up to the end
    assert simulated == trained
