import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal, stats

from snnexp.decoders.trains import binary_states
from snnexp.encoders import (
    BinarySampling,
    ExponentialFilter,
    Gamma,
    Poisson,
    Regular,
)
from snnexp.encoders.rate_codes import encode_truncated_intervals

CODES = [Poisson(), Regular(), Gamma(order=5)]


def draw_counts(code, rate, duration, n=4000):
    spikes = code.encode(np.full(n, rate), duration, 0.01, np.random.default_rng(0))
    return np.bincount(spikes.ids, minlength=n)


def draw_intervals(code, rate):
    spikes = code.encode(np.array([rate]), 200_000.0, 0.01, np.random.default_rng(0))
    return np.diff(spikes.times)


@pytest.mark.parametrize("code", CODES, ids=repr)
@pytest.mark.parametrize("expected", [0.3, 2.5, 20])
def test_mean_count_is_rate_times_duration(code, expected):
    assert draw_counts(code, 10.0 * expected, 100.0).mean() == pytest.approx(
        expected, abs=0.1, rel=0.02
    )


def test_poisson_counts_have_a_fano_factor_of_one():
    counts = draw_counts(Poisson(), 50.0, 200.0)
    assert counts.var() / counts.mean() == pytest.approx(1, abs=0.06)


def test_regular_intervals_are_equal():
    assert draw_intervals(Regular(), 40.0) == pytest.approx(25.0, abs=0.011)


@pytest.mark.parametrize("order", [1, 2, 5])
def test_gamma_intervals_follow_the_gamma_distribution(order):
    distribution = stats.gamma(order, scale=50.0 / order)
    assert stats.kstest(draw_intervals(Gamma(order=order), 20.0), distribution.cdf).pvalue > 0.01


@given(
    st.sampled_from(CODES),
    st.lists(st.floats(0, 3000), min_size=1, max_size=20),
    st.sampled_from([0.1, 0.5, 1.0]),
    st.integers(0, 99),
)
def test_spikes_are_sorted_unique_on_the_grid_and_inside_the_window(code, rates, timestep, seed):
    rates = np.array(rates)
    ids, times = code.encode(rates, 30.0, timestep, np.random.default_rng(seed))
    steps = np.round(times / timestep)
    assert times == pytest.approx(steps * timestep)
    assert np.all((times >= 0) & (times < 30.0))
    assert np.all(np.diff(steps * len(rates) + ids) > 0)
    assert np.all(rates[ids] > 0)


@pytest.mark.parametrize("code", CODES, ids=repr)
def test_extreme_rate_saturates_at_one_spike_per_step(code):
    spikes = code.encode(np.array([1e18]), 50.0, 1.0, np.random.default_rng(0))
    assert spikes.times.tolist() == list(range(50))


def encode(code, rates, duration=100.0, timestep=0.01):
    return code.encode(np.asarray(rates, float), duration, timestep, np.random.default_rng(0))


@pytest.mark.parametrize("probability", [0.1, 0.7, 1.0])
def test_binary_on_probability_is_stationary(probability):
    spikes = encode(BinarySampling(window=5.0), [200 * probability] * 5000, 30.0, 1.0)
    assert_allclose(binary_states(spikes, 5000, 30.0, 1.0, 5.0)[4:].mean(1), probability, atol=0.03)
    assert np.diff(np.sort(100 * spikes.ids + spikes.times)).min() == 5


def test_filtered_train_is_within_one_spike_of_the_rate():
    times = encode(ExponentialFilter(tau=20.0), [500], 100.0, 0.1).times
    train = np.bincount(np.rint(times * 10).astype(int), minlength=1000)
    rates = signal.lfilter([1000 / 20], [1, -np.exp(-0.1 / 20)], train)
    assert np.abs(rates[10:] - 500).max() < 1000 / 20


def test_truncated_intervals_are_whole_steps_and_start_in_the_first_half():
    rates = np.tile([168.0, 300.0, 0.0, 1e18, 1e-300], 200)
    ids, times = encode_truncated_intervals(rates, 84.0, 1.0, np.random.default_rng(0))
    assert set(ids % 5) == {0, 1, 3}
    for offset, interval, first_times in (0, 5, {0, 1, 2}), (1, 3, {0, 1}), (3, 1, {0}):
        trains = [times[ids == index] for index in range(offset, len(rates), 5)]
        assert {train[0] for train in trains} == first_times
        assert all(np.array_equal(train, np.arange(train[0], 84, interval)) for train in trains)
    assert not len(encode_truncated_intervals(np.zeros(3), 84.0, 1.0, np.random.default_rng(0)).ids)
