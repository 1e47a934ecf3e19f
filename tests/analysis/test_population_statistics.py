import neo
import numpy as np
import pytest
from elephant.conversion import BinnedSpikeTrain
from elephant.spike_train_correlation import correlation_coefficient
from quantities import ms

from snnexp.analysis.distribution_distances import (
    compare_populations,
    compute_limits,
    decide_verdict,
)
from snnexp.analysis.population_statistics import (
    compute_population_rate,
    compute_population_statistics,
    compute_result_statistics,
)
from snnexp.errors import InputError
from snnexp.networks.system import Layer, Result
from snnexp.spikes import NO_SPIKES, Spikes


def build_layer(trains):
    ids = np.arange(len(trains)).repeat([len(train) for train in trains])
    order = np.random.default_rng(0).permutation(len(ids))
    return Layer(len(trains), Spikes(ids[order], np.concatenate(trains)[order]))


def draw_gamma_layer(seed, shape=1.0, rate=50.0, size=100, duration=2000.0):
    """The trains start 500 ms early, so that they are stationary from 0."""
    count = int(2 * rate * (duration + 500) / 1000)
    intervals = np.random.default_rng(seed).gamma(shape, 1000 / rate / shape, (size, count))
    return build_layer(list(intervals.cumsum(axis=1) - 500))


@pytest.mark.parametrize("shape", [1.0, 4.0])
def test_gamma_trains_match_closed_forms(shape):
    layer = draw_gamma_layer(0, shape, rate=200.0)
    means = compute_population_statistics(layer, 0, 2000).compute_means()
    assert means["rate_hz"] == pytest.approx(200, rel=0.02)
    assert means["cv_isi"] == pytest.approx(shape**-0.5, rel=0.02)
    # A renewal process with a mean count of 20 per window.
    assert means["fano_factor"] == pytest.approx(1 / shape + (1 - shape**-2) / 120, rel=0.1)
    assert means["correlation"] == pytest.approx(0, abs=0.002)
    assert means["synchrony"] == pytest.approx(100**-0.5, rel=0.1)


def test_regular_trains_match_closed_forms_and_exclude_the_transient():
    train = np.r_[1:50, 125:1101:25].astype(float)
    layer = build_layer([train, train, train, np.empty(0)])
    statistics = compute_population_statistics(layer, 100, 1100)
    assert statistics.rate_hz.tolist() == [40, 40, 40, 0]
    assert statistics.cv_isi == pytest.approx([0] * 3)
    assert statistics.fano_factor.tolist() == [0] * 3
    assert statistics.correlation == pytest.approx([1] * 3)
    assert statistics.synchrony == pytest.approx(1)
    rate = compute_population_rate(layer, 100, 1100, timestep=0.1)
    assert np.flatnonzero(rate.values).tolist() == list(range(24, 1000, 25))
    assert rate.values.mean() == pytest.approx(30)


@pytest.mark.filterwarnings("ignore:The .copy. argument")
def test_correlation_equals_the_shared_fraction_and_that_of_neo_trains():
    rng = np.random.default_rng(0)
    mother = np.sort(rng.uniform(0, 10000, 2000))
    trains = [mother[rng.random(2000) < 0.3] for _ in range(10)]
    actual = compute_population_statistics(build_layer(trains), 0, 10000).correlation
    assert actual.mean() == pytest.approx(0.3, abs=0.02)
    binned = BinnedSpikeTrain([neo.SpikeTrain(train, 10000, "ms") for train in trains], 2 * ms)
    assert actual == pytest.approx(correlation_coefficient(binned)[np.triu_indices(10, 1)])


def test_spectrum_has_the_modulation_frequency_and_the_poisson_floor():
    rng = np.random.default_rng(0)
    times = rng.uniform(0, 4000, 40000)
    times = times[2 * rng.random(40000) < 1 + np.sin(2 * np.pi * 0.06 * times)]
    layer = Layer(100, Spikes(rng.integers(100, size=len(times)), times))
    frequencies, power = compute_population_rate(layer, 0, 4000, 0.1).compute_spectrum()
    assert frequencies[power.argmax()] == 60
    assert power[frequencies > 100].mean() == pytest.approx(2 * 50 / 100, rel=0.1)


def test_large_population_is_subsampled_except_for_its_rates():
    statistics = compute_population_statistics(draw_gamma_layer(0, size=1500, duration=300), 0, 300)
    assert [len(values) for values in statistics[:4]] == [1500, 1000, 19900, 200]


def test_undefined_statistics_are_none_and_periods_are_respected():
    one_spike = Layer(1, Spikes(np.array([0]), np.array([0.0])))
    layers = {"silent": Layer(2, NO_SPIKES), "one": one_spike}
    result = Result("", {}, layers, 500.0, periods={"one": (0.0, 1.0)})
    silent, one = (s.compute_means() for s in compute_result_statistics(result, 0).values())
    assert list(silent.values()) == [2, 0, None, None, None, None]
    assert list(one.values()) == [1, 1000, None, None, None, None]
    assert list(compute_result_statistics(result, 1.0)) == ["silent"]
    with pytest.raises(InputError, match="start must be below stop=5"):
        compute_population_statistics(one_spike, 5, 5)


@pytest.mark.parametrize(
    ("changes", "outcome", "text"),
    [
        ({}, "agree", "all 3"),
        ({"rate": 60.0}, "differ", "the rate of 'E'"),
        ({"rate": 0.1}, "differ", "1 of 1"),
        ({"shape": 2.0}, "differ", "the ISI CV of 'E'"),
    ],
)
def test_verdict_detects_other_rates_and_regularity(changes, outcome, text):
    reference, other_seed = {"E": draw_gamma_layer(0)}, {"E": draw_gamma_layer(1)}
    seeds = compare_populations(reference, other_seed, 0, 2000)
    backends = compare_populations(reference, {"E": draw_gamma_layer(2, **changes)}, 0, 2000)
    pair = {"runs": "a / b", "spikes": 0.0, "ks": backends.distances}
    verdict = decide_verdict([pair], compute_limits(seeds.first, [seeds.distances]))
    assert (verdict.outcome, text in verdict.text) == (outcome, True)


def test_few_neurons_are_inconclusive_unless_their_spikes_are_identical():
    first, second = ({"E": build_layer([np.arange(1.0, n) for n in c])} for c in ([2, 3], [3, 4]))
    comparison = compare_populations(first, second, 0, 100)
    assert comparison.distances == {"E": {"rate_hz": 0.5, "cv_isi": None, "correlation": 1}}
    limits = compute_limits(comparison.first, [])
    for overlap, outcome in (0.5, "inconclusive"), (1.0, "identical"):
        pair = {"runs": "a / b", "spikes": overlap, "ks": comparison.distances}
        assert decide_verdict([pair], limits).outcome == outcome


def test_agreement_requires_tested_rates_and_names_untested_ones():
    pairs = [{"runs": "a / b", "spikes": 0.0, "ks": {"E": {"rate_hz": 1.0, "correlation": 0.0}}}]
    limits = {"E": {"rate_hz": None, "correlation": 0.4}}
    assert decide_verdict(pairs, limits).outcome == "inconclusive"
    pairs[0]["ks"]["I"], limits["I"] = {"rate_hz": 0.1}, {"rate_hz": 0.2}
    verdict = decide_verdict(pairs, limits)
    assert verdict.outcome == "agree"
    assert verdict.text.endswith("The rates of 'E' could not be tested.")
