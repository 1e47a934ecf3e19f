import numpy as np
import pytest

from snnexp.errors import InputError
from snnexp.networks.plastic import Plastic, RuleChoice
from snnexp.networks.teacher import build_output_population
from snnexp.plasticity import Rule
from snnexp.spikes import NO_SPIKES, build_single_spike


def test_learn_rejects_invalid_spikes_rewards_and_weights():
    class Broken(Rule, abstract=True):
        name = "broken"

        def update(self, weights, episode, memory):
            return weights * np.nan

    network = RuleChoice(backend="numba", rule=Broken())
    with network.session() as sim:
        plastic = Plastic(
            network,
            sim,
            build_output_population(sim, 1),
            build_output_population(sim, 1),
            0.5,
            1.0,
            1.0,
        )
        with pytest.raises(InputError, match="run the simulator first"):
            plastic.learn(NO_SPIKES, NO_SPIKES)
        sim.run(10)
        with pytest.raises(InputError, match="reward must be finite"):
            plastic.learn(NO_SPIKES, NO_SPIKES, np.nan)
        with pytest.raises(InputError, match="finite weights"):
            plastic.learn(NO_SPIKES, NO_SPIKES)
        sim.run(10)
        with pytest.raises(InputError, match="from 10 ms on"):
            plastic.learn(build_single_spike(5.0), NO_SPIKES)


def test_numeric_mask_selects_connections():
    network, mask = RuleChoice(backend="numba"), np.array([[1, 0], [1, 1], [0, 1]])
    with network.session() as sim:
        plastic = Plastic(
            network,
            sim,
            build_output_population(sim, 3),
            build_output_population(sim, 2),
            0.5,
            1.0,
            1.0,
            mask,
        )
        assert plastic.weights == pytest.approx(0.5 * mask)


@pytest.mark.parametrize(
    "overrides, message",
    [
        ({"weights": 2.0}, "weights must be from 0 to 1"),
        ({"mask": np.ones((2, 3), bool)}, r"mask .* shape \(3, 2\)"),
        ({"w_max": 0.0}, "above 0"),
        ({"delay": np.ones((3, 2))}, "scalar delay"),
    ],
)
def test_invalid_arguments_are_rejected(overrides, message):
    network = RuleChoice(backend="numba", rule="hebb")
    settings = {"weights": 0.5, "w_max": 1.0, "delay": 1.0} | overrides
    with network.session() as sim, pytest.raises(InputError, match=message):
        Plastic(
            network,
            sim,
            build_output_population(sim, 3),
            build_output_population(sim, 2),
            **settings,
        )
