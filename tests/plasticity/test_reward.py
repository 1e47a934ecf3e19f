"""The reward rules on prescribed spikes, without a simulator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import kstest, norm

from snnexp.errors import InputError
from snnexp.plasticity import Episode, RewardStdp, Sampling
from snnexp.spikes import NO_SPIKES, Spikes, build_single_spike


def build_episode(
    pre=NO_SPIKES, post=NO_SPIKES, shape=(1, 1), duration=100.0, reward=0.0, rng=None
):
    return Episode(pre, post, shape, duration, reward, rng or np.random.default_rng(0))


def to_spikes(raster):
    steps, ids = np.nonzero(raster)
    return Spikes(ids, steps + 1.0)


def filter_raster(raster):
    """Convolve `raster` with SPORE's kernel, in steps of 1 ms."""
    t = np.arange(len(raster))
    kernel = 20 / 18 * (np.exp(-t / 20) - np.exp(-t / 2))
    return np.array([np.convolve(train, kernel)[: len(t)] for train in raster.T]).T


@pytest.mark.parametrize(
    ("lag", "window"), [(10, 0.02 * np.exp(-10 / 15)), (-7, -0.005 / np.e**0.2)]
)
@pytest.mark.parametrize("reward", [1.0, -2.0])
def test_reward_stdp_delayed_reward_uses_decayed_eligibility(lag, window, reward):
    rule, weights = RewardStdp(tau_baseline=1e15), np.full((1, 1), 0.5)
    memory = rule.start(weights, None)
    for step in (
        build_episode(build_single_spike(50.0), build_single_spike(50.0 + lag)),
        build_episode(),
        build_episode(),
    ):
        weights = rule.update(weights, step, memory)
    assert weights == 0.5
    weights = rule.update(weights, build_episode(reward=reward), memory)
    eligibility = window * np.exp(-(400 - max(50, 50 + lag)) / 1000)
    assert_allclose(weights - 0.5, rule.learning_rate * eligibility * (reward - reward / 4))


def test_reward_stdp_expected_reward_causes_no_change():
    rule, weights = RewardStdp(), np.full((1, 1), 0.5)
    memory = rule.start(weights, None)
    for _ in range(5):
        weights = rule.update(
            weights,
            build_episode(build_single_spike(1.0), build_single_spike(5.0), reward=3.0),
            memory,
        )
    assert_allclose(weights, 0.5)
    assert memory["eligibility"] > 0


def test_reward_stdp_supports_soft_bounds_and_per_target_reward():
    def compute_change(**settings):
        rule, weights = RewardStdp(**settings), np.full((1, 2), 0.2)
        memory, both = rule.start(weights, None), Spikes(np.arange(2), np.full(2, 5.0))
        rule.update(weights, build_episode(build_single_spike(1.0), both, (1, 2)), memory)
        return (
            rule.update(weights, build_episode(shape=(1, 2), reward=np.r_[1, -1]), memory)[0] - 0.2
        )

    assert compute_change()[0] == pytest.approx(-compute_change()[1]) and compute_change()[0] > 0
    assert_allclose(compute_change(mu_plus=1.0, mu_minus=1.0), compute_change() * [0.8, 0.2])


@pytest.mark.parametrize(("temperature", "duration"), [(0.1, 100.0), (0.4, 2000.0)])
def test_sampling_without_reward_converges_to_tempered_prior(temperature, duration):
    """The Ornstein-Uhlenbeck process: its stationary law, correlation time and zero crossings."""
    settings = {"learning_rate": 1.0, "prior_mean": 0.3, "prior_precision": 2.0}
    rule = Sampling(temperature=temperature, theta_min=-9.0, theta_max=9.0, **settings)
    rng, weights = np.random.default_rng(0), np.full((100, 50), 0.001)
    memory, silence = (
        rule.start(weights, rng),
        build_episode(shape=(100, 50), duration=duration, rng=rng),
    )
    for _ in range(int(6000 / duration)):
        weights = rule.update(weights, silence, memory)
    before, distribution = memory["theta"].ravel().copy(), norm(0.3, np.sqrt(temperature / 2))
    assert kstest(before, distribution.cdf).pvalue > 0.01
    assert np.mean(weights == 0) == pytest.approx(distribution.cdf(0), abs=0.02)
    assert_allclose(weights.ravel(), (before > 0) * np.exp(before - 9))
    later = rule.update(weights, silence, memory)
    correlation = np.corrcoef(before, memory["theta"].ravel())[0, 1]
    assert correlation == pytest.approx(np.exp(-2 * duration / 1000), abs=0.03)
    assert ((weights == 0) & (later > 0)).any() and ((weights > 0) & (later == 0)).any()


def test_sampling_eligibility_is_log_likelihood_gradient_for_any_episode_split():
    rng, rule = np.random.default_rng(0), Sampling(tau_eligibility=1e15)
    pre, post = rng.random((200, 4)) < 0.05, rng.random((200, 1)) < 0.05
    theta = rng.uniform(1, 3, (4, 1))
    weights, y = np.exp(theta - 3), filter_raster(pre)

    def compute_log_likelihood(theta):
        f = expit(-4 + y @ np.exp(theta - 3))
        return np.log(np.where(post, f, 1 - f)).sum()

    perturbations = 1e-5 * np.eye(4)[..., None]
    gradient = [
        (compute_log_likelihood(theta + d) - compute_log_likelihood(theta - d)) / 2e-5
        for d in perturbations
    ]
    memory, eligibility = rule.start(weights, rng), 0
    for part in slice(0, 70), slice(70, 200):
        memory["fit"][:] = -4, 1
        episode = build_episode(
            to_spikes(pre[part]), to_spikes(post[part]), (4, 1), part.stop - part.start
        )
        eligibility += rule.compute_eligibility(weights, episode, memory)
    assert_allclose(eligibility[:, 0], gradient, rtol=1e-6)


def test_sampling_gradient_matches_expected_reward_gradient_of_unknown_neuron():
    """The reward is the count of late spikes minus that of early ones, whose mean is known."""
    rng, theta, slope, n = np.random.default_rng(0), np.array([[2.5], [2.0], [2.8]]), 1.5, 50
    pre = np.zeros((200, 3), bool)
    pre[[5, 15, 30], 0] = pre[[100, 105, 110, 130], 1] = pre[[40, 120], 2] = True
    reward_weights, y = np.sign(np.arange(200) - 99.5), filter_raster(pre)

    def compute_probability(theta):
        return expit(-3.5 + slope * y @ np.exp(theta - 3))

    perturbations = 1e-5 * np.eye(3)[..., None]
    expected = [
        reward_weights
        @ (compute_probability(theta + d) - compute_probability(theta - d))[:, 0]
        / 2e-5
        for d in perturbations
    ]
    rule = Sampling(learning_rate=0.0, reward_gain=1.0, tau_eligibility=1e15, tau_gradient=1e-9)
    weights = np.exp(theta - 3).repeat(n, axis=1)  # n cells, each with its own reward
    memory, gradients = rule.start(weights, rng), []
    for _ in range(400):
        post = rng.random((200, n)) < compute_probability(theta)
        memory["eligibility"][:] = 0
        episode = build_episode(
            to_spikes(pre), to_spikes(post), (3, n), 200.0, reward_weights @ post
        )
        rule.update(weights, episode, memory)
        gradients.append(memory["gradient"].mean(axis=1))
    assert_allclose(memory["fit"].mean(axis=0), [-3.5, slope], rtol=0.03)
    assert_allclose(slope * np.mean(gradients[100:], axis=0), expected, rtol=0.05, atol=0.2)


def test_sampling_gradient_is_clipped_and_zero_for_retracted_synapse():
    rule = Sampling(temperature=0.0, prior_precision=0.0, reward_gain=1e9)
    weights, both = np.array([[0.0], [0.5]]), Spikes(np.arange(2), np.ones(2))
    memory = rule.start(weights, None)
    start = memory["theta"].copy()
    for reward in 0.0, 1.0:
        episode = build_episode(
            both, Spikes(np.zeros(3, int), np.r_[4.0, 8, 12]), (2, 1), reward=reward
        )
        weights = rule.update(weights, episode, memory)
    assert_allclose(memory["theta"] - start, [[0], [40 * rule.learning_rate * 0.1]])


def test_sampling_rejects_tau_rise_not_below_tau_fall():
    with pytest.raises(InputError, match=r"rule\.tau_rise"):
        Sampling(tau_rise=20.0).validate_parameters()
