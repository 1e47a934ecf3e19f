import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from snnexp.errors import InputError, UnsupportedError
from snnexp.networks import RewardedPatterns

RULES = ["reward_stdp", "sampling"]


def run_network(**settings):
    return RewardedPatterns(
        **{"backend": "numba", "trials": 400, "test_trials": 100} | settings
    ).run()


@pytest.mark.parametrize("rule", RULES)
def test_learning_requires_unshuffled_reward(rule):
    result = run_network(rule=rule, trials=RewardedPatterns.trials)
    assert result.metrics["accuracy"] >= 0.9
    assert result.metrics["learned_on"] == "host"
    assert "on the host" in result.summary
    controls = [run_network(rule=rule, shuffle_reward=True, seed=seed).metrics for seed in range(5)]
    assert np.mean([m["accuracy"] for m in controls]) == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.needs_nest
def test_nest_matches_numba(rule):
    actual, reference = (
        run_network(rule=rule, backend=b, trials=15, test_trials=4) for b in ("numba", "nest")
    )
    assert abs(actual.arrays["weights"][-1] - actual.arrays["weights"][0]).max() > 0.01
    assert_allclose(actual.arrays["weights"], reference.arrays["weights"], atol=1e-6)
    assert_allclose(actual.layers["output"].spikes, reference.layers["output"].spikes)


def test_three_explicit_patterns_are_learned():
    rates = np.kron(np.eye(3), np.full(8, 30.0)) + 2
    assert run_network(rule="sampling", rates=rates.tolist()).metrics["accuracy"] >= 0.9


def test_critic_prevents_dominance_of_strong_pattern():
    rates = (np.kron([[0, 10], [50, 0]], np.ones(10)) + 2.0).tolist()
    assert run_network(rates=rates).metrics["accuracy"] >= 0.9
    assert run_network(rates=rates, critic_rate=0.0).metrics["accuracy"] < 0.75


def test_unrewarded_rule_is_reported_despite_high_accuracy():
    result = run_network(rule="covariance", trials=100, test_trials=20)
    assert result.metrics["accuracy"] >= 0.9
    (problem,) = result.problems
    assert "rule=reward_stdp" in problem


def test_invalid_settings_are_rejected():
    for rates in [[1.0, 2.0], [1.0]], [[0.0], [0.0]], [[1.0]], [[-1.0], [1.0]]:
        with pytest.raises(InputError, match=r"network\.rates"):
            run_network(rates=rates)
    with pytest.raises(UnsupportedError, match="host_updates"):
        run_network(backend="spinnaker")


def test_cli_temperature_increases_turnover(cli):
    def measure_turnover(*overrides):
        small = "backend=numba", "network.trials=80", "network.test_trials=4"
        directory = cli("network=reward", "rule=sampling", *small, *overrides)
        return json.loads((directory / "metrics.json").read_text())["turnover"]

    assert measure_turnover("rule.temperature=1") > 2 * measure_turnover(
        "rule.temperature=0.01", "report=false"
    )
