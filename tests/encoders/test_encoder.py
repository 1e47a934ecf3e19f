import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from snnexp.encoders import (
    Encoder,
)
from snnexp.spikes import NO_SPIKES

CODES = [name for name, cls in Encoder.choices.items() if cls.__module__.startswith("snnexp.")]
VALUES = np.array([0.55, 1.0, 0.0, 0.325, 0.775])


def encode(code, rates, duration=100.0, timestep=0.01):
    return code.encode(np.asarray(rates, float), duration, timestep, np.random.default_rng(0))


@pytest.mark.parametrize("name", CODES)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=9), st.sampled_from([1e-3, 300, 1e4]))
def test_spikes_are_sorted_unique_on_the_grid_and_inside_the_window(name, values, peak):
    code = Encoder.from_config(name)
    ids, times = encode(code, peak * code.spread(np.array(values)), 30.0, 0.5)
    assert np.all((times >= 0) & (times < 30) & (times % 0.5 == 0))
    assert np.all(np.diff(times * 1000 + ids) > 0)
    assert np.all(ids < len(values) * getattr(code, "size", 1))


@pytest.mark.parametrize("name", CODES)
def test_no_spikes_decode_to_zero_or_nan(name):
    decoded = Encoder.from_config(name).decode(NO_SPIKES, 3, 40.0, 1.0)
    assert_allclose(decoded, [np.nan if name in ("population", "synchrony") else 0] * 3)


@pytest.mark.parametrize(
    ("name", "duration", "scale", "tolerance"),
    [
        *((name, 40_000, 200, 0.05) for name in ("poisson", "gamma", "regular", "binary")),
        ("filter", 200, 200, 0.03),
        ("first_spike", 100, 200, 0.02),
        ("latency", 100, 1, 0.002),
        ("rank_order", 100, 1, 1e-9),
        ("phase", 100.1, 1, 0.005),
        ("population", 1000, 1, 0.005),
        ("synchrony", 10_000, 1, 0.04),
    ],
)
def test_each_decoder_recovers_the_values(name, duration, scale, tolerance):
    code = Encoder.from_config(name)
    spikes = encode(code, 200 * code.spread(VALUES), duration, 0.1)
    decoded = code.decode(spikes, len(VALUES), duration, 0.1)
    assert_allclose(decoded / scale, VALUES, atol=tolerance)
