import numpy as np
import pytest

from snnexp.analysis.recording import Recording
from snnexp.networks import SpikingClassifier
from snnexp.spikes import Spikes


class Relay(SpikingClassifier, abstract=True):
    """Input k fires X[k] times, at 10, 20, ... ms. Output k repeats each spike 1 ms later."""

    name = "relay"
    backend: str = "numba"
    rest: float = 20.0
    weight: float = 20.0
    bias: float = 0.0
    delay: float = 1.0

    def initial_state(self, X, y, n_classes):
        return {"neuron_labels": np.arange(n_classes)}

    def build(self, sim, learning):
        n = len(self.classes_)
        source = sim.Population(n, sim.SpikeSourceArray(), label="input")
        output = sim.Population(n, sim.IF_curr_delta(i_offset=self.bias), label="output")
        listeners = sim.Population(5, sim.IF_curr_delta(), label="listeners")
        relay = sim.StaticSynapse(weight=self.weight, delay=self.delay)
        strong = sim.StaticSynapse(weight=20.0, delay=1.0)
        return [
            *(source, output, listeners),
            sim.Projection(source, output, sim.OneToOneConnector(), relay, label="relay"),
            sim.Projection(output[:1], listeners, sim.AllToAllConnector(), strong, label="view"),
        ]

    def stimulus(self, trial):
        counts = trial.features.astype(int)
        times = np.concatenate([10.0 * np.arange(1, count + 1) for count in counts])
        return {"input": Spikes(np.repeat(np.arange(len(counts)), counts), times)}


@pytest.fixture
def relay():
    """Return a factory of fitted two-class networks with analytically known spikes."""
    return lambda **settings: Relay(**settings).fit([[2, 0], [0, 2]], ["a", "b"])


@pytest.fixture
def build_recording():
    """Return a factory of recordings with one layer, "cells", from a list of Spikes."""

    def build(responses, size, duration):
        responses = [{"cells": spikes} for spikes in responses]
        sizes, max_rates = {"cells": size}, {"cells": 1000.0}
        return Recording(sizes, max_rates, responses, [responses], set(), duration, duration)

    return build
