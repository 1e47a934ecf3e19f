import numpy as np
import pytest

from snnexp.backends.choice import Numba
from snnexp.networks.plastic import Plastic, RuleChoice
from snnexp.networks.teacher import LATENCY, build_output_population, build_teacher


@pytest.fixture
def learn_from_spikes():
    """Return a function that forces the given spikes, updates every `interval` ms, and returns the
    weights."""

    def run(rule, pre, post, duration, interval, size=2, delay=1.0, backend=None, **settings):
        network = RuleChoice(rule=rule, backend=backend or Numba(precision="float64"), **settings)
        with network.session() as sim:
            source, output = (
                sim.Population(size, sim.SpikeSourceArray()),
                build_output_population(sim, size),
            )
            plastic = Plastic(network, sim, source, output, 0.5, 1e-3, delay)
            build_teacher(sim, output).feed(post.shifted(-LATENCY))
            source.feed(pre)
            output.record("spikes")
            for start in np.arange(0.0, duration, interval):
                sim.run(min(interval, duration - start))
                arrived = pre.between(start + 0.5, sim.get_current_time() + 0.5)
                plastic.learn(arrived, output.take_spikes())
            return plastic.weights

    return run
