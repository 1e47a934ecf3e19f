import numpy as np
import pytest

from snnexp.analysis.spike_statistics import compute_layer_statistics, compute_psth
from snnexp.spikes import NO_SPIKES, Spikes


def test_poisson_spikes_have_poisson_statistics(build_recording):
    rng, size = np.random.default_rng(0), 20
    counts = rng.poisson(100 * size, 30)
    responses = [Spikes(rng.integers(size, size=n), rng.uniform(0, 1000, n)) for n in counts]
    recording = build_recording(responses, size, 1000.0)
    rate, cv, fano, correlation = (
        values.mean() for values in compute_layer_statistics(recording, "cells")
    )
    assert (rate, cv, fano) == pytest.approx((100, 1, 1), rel=0.15)
    assert abs(correlation) < 0.02
    assert compute_psth(responses, size, 1000.0, 250.0) == pytest.approx([100] * 4, rel=0.05)


def test_identical_regular_trains_have_zero_cv_and_unit_correlation(build_recording):
    burst = Spikes(np.tile([0, 1], 5), np.repeat(2.0 * np.arange(5), 2))
    statistics = compute_layer_statistics(build_recording([burst] * 4, 3, 100.0), "cells")
    assert statistics.rate.tolist() == [50, 50, 0]
    assert statistics.cv.tolist() == statistics.fano.tolist() == [0, 0]
    assert statistics.correlation == pytest.approx([1])


def test_silent_layer_has_zero_rate_and_no_other_statistics(build_recording):
    rate, *others = compute_layer_statistics(build_recording([NO_SPIKES] * 2, 3, 100.0), "cells")
    assert rate.tolist() == [0, 0, 0]
    assert [len(values) for values in others] == [0, 0, 0]
