import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

from snnexp.decoders.trains import mean_phases
from snnexp.encoders import (
    FirstSpike,
    Latency,
    Phase,
    RankOrder,
)
from snnexp.spikes import Spikes

VALUES = np.array([0.55, 1.0, 0.0, 0.325, 0.775])


def encode(code, rates, duration=100.0, timestep=0.01):
    return code.encode(np.asarray(rates, float), duration, timestep, np.random.default_rng(0))


def test_first_spike_time_is_the_inverse_rate():
    ids, times = encode(FirstSpike(), [20, 250, 9, 0])
    assert ids.tolist() == [1, 0]
    assert_allclose(times, [4, 50], atol=0.011)


def test_latency_decoding_is_invariant_to_onset_and_scale():
    spikes = encode(Latency(), 7 * VALUES).shifted(1234.5)
    assert_allclose(Latency().decode(spikes, 5, 100.0, 0.01), VALUES, atol=1e-3)


def test_rank_order_is_invariant_to_monotonic_transforms():
    values = np.random.default_rng(1).uniform(1, 2, 50)
    linear, cubic = (encode(RankOrder(), v) for v in (values, values**3))
    assert_allclose(linear, cubic)
    assert_allclose(
        linear.times[linear.ids.argsort()], 2 * (stats.rankdata(-values) - 1), atol=0.011
    )


def test_phases_are_locked_and_use_the_circular_mean():
    ids, times = encode(Phase(cycles=5), VALUES)
    assert np.bincount(ids).tolist() == [5, 5, 0, 5, 5]
    assert signal.vectorstrength(times[ids == 0], 20.0)[0] == pytest.approx(1, abs=1e-4)
    times = np.array([19.0, 41.5, 62.0])
    expected = stats.circmean(times, 20) / 20
    assert mean_phases(Spikes(np.zeros(3, int), times), 1, 20.0) == pytest.approx(expected)
