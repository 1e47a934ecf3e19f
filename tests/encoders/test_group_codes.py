import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from snnexp.encoders import (
    Population,
    Synchrony,
)

VALUES = np.array([0.55, 1.0, 0.0, 0.325, 0.775])


def encode(code, rates, duration=100.0, timestep=0.01):
    return code.encode(np.asarray(rates, float), duration, timestep, np.random.default_rng(0))


def test_gaussian_tuning_curves_decode_at_any_gain():
    code = Population(size=5, width=1.0)
    curves = stats.norm(np.linspace(0, 1, 5), 0.25)
    assert_allclose(code.spread(np.array([0.3])), curves.pdf(0.3) / curves.pdf(curves.mean()))
    for peak in 100, 900:
        spikes = encode(code, peak * code.spread(np.array([0.0, 0.3, 1.0])), 2000.0)
        assert_allclose(code.decode(spikes, 3, 2000.0, 0.01), [0, 0.3, 1], atol=0.01)


def test_synchrony_spike_counts_are_independent_of_values():
    assert np.bincount(encode(Synchrony(), VALUES).ids).tolist() == [10] * 25
