"""Gamma and dead-time sources against their interval distributions."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pyNN.errors import InvalidParameterValueError
from scipy import stats


def simulate_sources(sim, cell_type, durations, size=200):
    sim.setup(timestep=0.1)
    sources = sim.Population(size, cell_type)
    sources.record("spikes")
    for duration in durations:
        sim.run(duration)
    return sources.take_spikes()


@pytest.mark.parametrize(
    ("model", "parameters", "distribution"),
    [
        ("SpikeSourceGamma", {"alpha": 4, "beta": 200.0}, stats.gamma(4, scale=5)),
        ("SpikeSourcePoissonRefractory", {"rate": 50.0, "tau_refrac": 8.0}, stats.expon(8, 12)),
        ("SpikeSourceInhGamma", {"a": [2.5], "b": [0.008]}, stats.gamma(2.5, scale=8)),
    ],
)
def test_intervals_match_distribution_from_equilibrium(load, model, parameters, distribution):
    sim = load("numba")
    ids, times = simulate_sources(sim, getattr(sim, model)(**parameters), [300], size=2000)
    intervals = [np.diff(times[ids == index][:2])[0] for index in range(2000)]
    assert stats.kstest(intervals, distribution.cdf).pvalue > 0.01
    assert (times <= 10).sum() == pytest.approx(2000 * 10 / distribution.mean(), rel=0.1)


def test_inhomogeneous_poisson_rate_follows_time_bins(load):
    sim = load("numba")
    cell_type = sim.SpikeSourceInhGamma(
        a=[1.0] * 3, b=[0.01, 1e9, 0.002], tbins=[20.0, 120.0, 200.0]
    )
    times = simulate_sources(sim, cell_type, [220]).times
    counts, _ = np.histogram(times - 0.05, [0, 20, 120, 200, 220])
    assert counts == pytest.approx([0, 2000, 0, 2000], rel=0.08)


def test_spikes_are_identical_for_every_backend_and_run_length(sim, load, needs):
    needs("SpikeSourceGamma")
    parameters = {
        "alpha": [1, 2, 6],
        "beta": [8000.0, 900.0, 2000.0],
        "start": 5.0,
        "duration": 20.0,
    }
    spikes = simulate_sources(sim, sim.SpikeSourceGamma(**parameters), [7.3, 0.1, 22.6], size=3)
    assert_array_equal(
        spikes, simulate_sources(load("numba"), sim.SpikeSourceGamma(**parameters), [30], 3)
    )
    assert spikes.times.min() > 5
    assert 24 < spikes.times.max() <= 25


def test_restart_repeats_spikes_for_equal_seed(sim, needs):
    needs("SpikeSourceGamma")
    sources = sim.Population(20, sim.SpikeSourceGamma(beta=500.0))
    sources.record("spikes")
    trials, results = sim.TrialController(), []
    for seed in 1, 2, 1:
        trials.restart([], seed)
        sim.run(10)
        results.append(sources.take_spikes())
    assert_array_equal(results[0], results[2])
    assert not np.array_equal(results[0], results[1])


def test_rate_change_preserves_dead_time(load):
    sim = load("numba")
    sim.setup(timestep=0.1)
    sources = sim.Population(100, sim.SpikeSourcePoissonRefractory(rate=0.0, tau_refrac=5.0))
    sources.record("spikes")
    for rate in [0.0] + [100.0, 101.0] * 25:
        sources.set(rate=rate)
        sim.run(4)
    ids, times = sources.take_spikes()
    assert times.min() > 4
    assert len(times) == pytest.approx(2000, rel=0.06)
    assert min(np.diff(times[ids == index]).min() for index in range(100)) > 4.99


@pytest.mark.parametrize(
    ("model", "parameters", "message"),
    [
        ("SpikeSourcePoissonRefractory", {"rate": 500.0, "tau_refrac": 2.0}, "below 1000"),
        ("SpikeSourceGamma", {"alpha": 0}, "alpha must be greater than 0"),
        ("SpikeSourceGamma", {"beta": 1e12}, "mean rate"),
        ("SpikeSourceInhGamma", {"a": [1.0, 2.0]}, "got 2, 1, 1"),
    ],
)
def test_invalid_parameters_are_rejected(load, model, parameters, message):
    sim = load("numba")
    sim.setup()
    with pytest.raises(InvalidParameterValueError, match=message):
        sim.Population(1, getattr(sim, model)(**parameters))
