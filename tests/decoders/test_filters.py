import numpy as np
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from snnexp.decoders.filters import apply_exponential_filter, apply_lowpass


def test_lowpass_step_response_matches_closed_form():
    times = 0.5 * np.arange(1, 41)
    assert_allclose(apply_lowpass(np.ones(40), 5.0, 0.5), 1 - np.exp(-times / 5))


def test_filter_with_carry_matches_scipy_on_the_whole_signal():
    signal = np.random.default_rng(0).normal(size=(50, 3))
    first = apply_exponential_filter(signal[:20], 0.9)
    second = apply_exponential_filter(signal[20:], 0.9, carry=0.9 * first[-1])
    assert_allclose(np.vstack([first, second]), lfilter([1], [1, -0.9], signal, axis=0))
