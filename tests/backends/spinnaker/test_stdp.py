"""Plastic synapses on the stand-in, compared with closed forms and the Numba backend."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import snnexp.backends.numba as reference
import snnexp.backends.spinnaker as spinnaker
from snnexp.backends.choice import Spinnaker
from snnexp.backends.spinnaker import stdp
from snnexp.errors import SnnexpError, UnsupportedError
from snnexp.networks import Window
from snnexp.networks.circuits.conditioning import Conditioning
from snnexp.plasticity import Stdp

W_MAX = 0.5


@pytest.fixture(autouse=True)
def configure_board(board, home):
    (home / ".spynnaker.cfg").write_text("[Machine]\nmachine_name = stand-in.invalid")


def build_pairs(
    sim, pre_trains, post_trains, dependence="Additive", timing="Pair", delay=1.0, **parameters
):
    """Build one plastic synapse per pair of spike trains, with a time step of 1 ms."""
    sim.setup(1.0)
    size = len(pre_trains)
    sources = sim.Population(size, sim.SpikeSourceArray(spike_times=pre_trains))
    teacher_trains = [np.subtract(train, 2.0) for train in post_trains]
    teachers = sim.Population(size, sim.SpikeSourceArray(spike_times=teacher_trains))
    cells = sim.Population(size, sim.IF_curr_exp(cm=0.1, tau_m=1.0, tau_syn_E=0.2, tau_refrac=1.0))
    sim.Projection(teachers, cells, sim.OneToOneConnector(), sim.StaticSynapse(weight=30.0))
    rule = getattr(sim, f"Spike{timing}Rule")(**{"A_plus": 0.05, "A_minus": 0.04} | parameters)
    bounds = getattr(sim, f"{dependence}WeightDependence")(0.0, W_MAX)
    synapse = sim.STDPMechanism(rule, bounds, weight=W_MAX / 2, delay=delay)
    return sim.Projection(sources, cells, sim.OneToOneConnector(), synapse)


def get_weight_changes(projection):
    return projection.get_weights().diagonal() / W_MAX - 0.5


@pytest.mark.parametrize("timestep", [1.0, 0.1])
@pytest.mark.parametrize("delay_steps", [1, 2, 3, 7, 63, 126])
def test_plastic_synapse_transmits_at_every_delay(timestep, delay_steps):
    sim = spinnaker
    sim.setup(timestep)
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[5 * timestep]))
    cells = sim.Population(64, sim.IF_curr_exp(tau_syn_E=0.2, tau_refrac=3.0, cm=0.1))
    cells.record("spikes")
    bounds, delay = sim.AdditiveWeightDependence(0.0, 100.0), delay_steps * timestep
    synapse = sim.STDPMechanism(sim.SpikePairRule(), bounds, weight=100.0, delay=delay)
    sim.Projection(source, cells, sim.AllToAllConnector(), synapse)
    sim.run(140 * timestep)
    assert_allclose(cells.take_spikes().times, np.full(64, (6 + delay_steps) * timestep))
    assert sim.get_runs()[0].provenance.counts["skipped synapses"] == 0


def test_plastic_delay_that_fills_the_largest_ring_buffer_is_rejected(board):
    build_pairs(spinnaker, [[5.0]] * 64, [[9.0]] * 64, delay=127.0)
    with pytest.raises(UnsupportedError, match="126 ms"):
        spinnaker.run(10)
    assert not board.requests


@pytest.mark.parametrize("delay", [1.0, 2.0, 3.0])
def test_on_chip_window_matches_closed_form_except_at_lag_zero(delay):
    lags = np.arange(-3, 4)
    post_trains = [[20.0 + lag - delay] for lag in lags]
    projection = build_pairs(spinnaker, [[20.0, 300.0]] * 7, post_trains, delay=delay)
    spinnaker.run(310)
    expected = np.where(lags >= 0, 0.05, -0.04) * np.exp(-abs(lags) / 20)
    assert_allclose(get_weight_changes(projection), expected, atol=0.005)


@pytest.mark.parametrize("timing", ["Pair", "NearestPair"])
@pytest.mark.parametrize("dependence", ["Additive", "Multiplicative"])
def test_weights_include_potentiation_after_the_last_presynaptic_spike(timing, dependence):
    rng, changes = np.random.default_rng(0), []
    pre_trains = [np.sort(rng.choice(np.arange(5.0, 30), 3, replace=False)) for _ in range(20)]
    pre_trains[0] = np.empty(0)
    # The first arrival may coincide with the last presynaptic spike; some follow the run's end.
    post_trains = [
        train.max(initial=9) + rng.integers(-2, 3).clip(0) - 3 + np.array([0, 5, 12, 30])
        for train in pre_trains
    ]
    for sim in (reference, spinnaker):
        projection = build_pairs(sim, pre_trains, post_trains, dependence, timing, delay=3.0)
        sim.run(55)
        changes.append(get_weight_changes(projection))
    assert changes[0][0] == 0 and changes[0][1:].min() > 0.02
    assert_allclose(changes[1], changes[0], atol=0.005)


@pytest.mark.parametrize("rule", [Stdp(), Stdp(pairing="nearest"), Stdp(mu_plus=1.0, mu_minus=1.0)])
def test_window_network_measures_both_sides_on_the_chip(monkeypatch, rule):
    # Without the host's contribution, every measured change was computed by the chip.
    monkeypatch.setattr(stdp, "apply_pending_updates", lambda _, __, weights, ___: weights)
    result = Window(backend=Spinnaker(), rule=rule, reach=10.0).run()
    lags, scale = result.arrays["lags"], 0.5 if rule.mu_plus else 1
    expected = np.where(lags >= 0, 0.02 * np.exp(-lags / 15), -0.01 * np.exp(lags / 35))
    assert_allclose(result.arrays["changes"], scale * expected, atol=3e-4)
    assert not result.problems
    assert "coincident" in result.summary


def test_conditioning_loses_no_update_between_runs():
    settings = {"pairings": 2, "tests": 1, "noise_rate": 0.0, "lag": 25.0, "rest": 400.0}
    actual, expected = (
        Conditioning(backend=backend, **settings).run().arrays["weights"][-1]
        for backend in (Spinnaker(), "numba")
    )
    assert expected.max() > 0.12
    assert_allclose(actual, expected, atol=0.005)


DENSE_TRAIN, SPARSE_TRAIN = np.arange(5.0, 200, 3), [100.0, 210.0]
INVALID_CASES = [
    (DENSE_TRAIN, SPARSE_TRAIN, {"tau_plus": 100.0}, "presynaptic trace.*tau_plus=100"),
    (SPARSE_TRAIN, DENSE_TRAIN, {"tau_minus": 100.0}, "postsynaptic trace.*tau_minus=100"),
    (DENSE_TRAIN, SPARSE_TRAIN, {"dependence": "Multiplicative", "A_plus": 0.3}, "A_plus=0.3"),
    (SPARSE_TRAIN, DENSE_TRAIN, {"dependence": "Multiplicative", "A_minus": 0.3}, "A_minus=0.3"),
]


@pytest.mark.parametrize(
    ("pre_train", "post_train", "settings", "message"),
    [
        *INVALID_CASES,
        (SPARSE_TRAIN, DENSE_TRAIN, {"A_minus": -0.3}, "A_minus=-0.3.*w_max"),
        (DENSE_TRAIN, SPARSE_TRAIN, {"A_plus": -0.3}, "A_plus=-0.3.*w_min"),
        (SPARSE_TRAIN, SPARSE_TRAIN, {"A_plus": -0.1, "A_minus": -0.1}, "both"),
    ],
)
def test_overflow_is_rejected_before_launch(board, pre_train, post_train, settings, message):
    build_pairs(spinnaker, [pre_train], [post_train], **settings)
    with pytest.raises(UnsupportedError, match=message):
        spinnaker.run(220)
    assert not board.requests


@pytest.mark.parametrize(("pre_train", "post_train", "settings", "message"), INVALID_CASES)
def test_overflow_is_detected_from_recorded_spikes(
    board, monkeypatch, pre_train, post_train, settings, message
):
    """The board's spikes can differ from those of the reference simulation."""
    monkeypatch.setattr(stdp, "validate_reference_run", lambda *_: None)
    build_pairs(spinnaker, [pre_train], [post_train], **settings)
    with pytest.raises(UnsupportedError, match=message):
        spinnaker.run(220)
    assert board.requests


def test_weight_read_outside_its_bounds_is_an_error(monkeypatch):
    monkeypatch.setattr(stdp, "validate_reference_run", lambda *_: None)
    build_pairs(spinnaker, [[20.0]], [[15.0]], A_minus=-0.9)
    with pytest.raises(SnnexpError, match=r"magnitude 0\.6\d*, outside.*w_max=0\.5"):
        spinnaker.run(30)


@pytest.mark.parametrize(
    "settings",
    [
        {"timing": "NearestPair", "tau_plus": 100.0},
        {"tau_plus": 45.0, "A_plus": 0.01},  # the trace peaks at 15.3
        {"dependence": "Multiplicative", "A_plus": 0.13},  # times the trace: 0.93
        {"timing": "NearestPair", "A_plus": 0.01, "A_minus": -0.01},
    ],
)
def test_updates_within_the_limits_are_accepted(settings):
    changes = []
    for sim in (reference, spinnaker):
        projection = build_pairs(sim, [DENSE_TRAIN], [[191.0]], **settings)
        sim.run(220)
        changes.append(get_weight_changes(projection))
    assert_allclose(changes[1], changes[0], atol=0.02)
