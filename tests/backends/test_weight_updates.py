"""The weights that spikes transmit, after `set()` and at the bounds of STDP."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from snnexp.errors import UnsupportedError
from snnexp.spikes import Spikes

SYNAPSES = {
    "shared": lambda sim: sim.StaticSynapse(weight=0.5, delay=1.0),
    "varied": lambda sim: sim.StaticSynapse(weight=np.eye(2, 8), delay=np.eye(2, 8) + 1),
    "tsodyks": lambda sim: sim.TsodyksMarkramSynapse(weight=0.5, delay=1.0),
    "plastic": lambda sim: sim.STDPMechanism(
        sim.SpikePairRule(), sim.AdditiveWeightDependence(), weight=0.5, delay=1.0
    ),
}


def get_voltages(cells):
    return cells.get_data("v").segments[0].analogsignals[0].magnitude


@pytest.mark.parametrize("synapse_name", SYNAPSES)
def test_spike_in_last_step_takes_the_new_weight(sim, synapse_name):
    def simulate(change_time):
        sim.setup(timestep=1.0)
        sources = sim.Population(2, sim.SpikeSourceArray(spike_times=[[2.0, 5.0], [5.0]]))
        cells = sim.Population(8, sim.IF_curr_exp())
        projection = sim.Projection(
            sources, cells, sim.AllToAllConnector(), SYNAPSES[synapse_name](sim)
        )
        cells.record("v")
        sim.run(change_time)
        sources.feed(
            Spikes(np.r_[0, 1, np.zeros(9, int)], np.r_[5, 5, 6:15])
            if change_time < 5
            else Spikes(np.zeros(9, int), np.arange(6.0, 15))
        )
        projection.set(weight=0.2)
        projection.set_weights(np.array([[0.9, 0.1], [0.0, 0.7]]), np.array([3, 0]))
        sim.run_until(12)
        return get_voltages(cells)

    assert_allclose(simulate(5), simulate(4), rtol=0, atol=1e-9)


def simulate_learning(sim, rule, a_plus, a_minus, w_min):
    """Return the voltages and weights of teacher-driven cells, with weights set between runs."""
    rng = np.random.default_rng(0)
    sim.setup(timestep=1.0)
    pre, post = ([1.0 + np.flatnonzero(rng.random(90) < 0.3) for _ in range(6)] for _ in "ab")
    sources = sim.Population(6, sim.SpikeSourceArray(spike_times=pre))
    teachers = sim.Population(6, sim.SpikeSourceArray(spike_times=post))
    cells = sim.Population(6, sim.IF_curr_delta(tau_refrac=0.0, tau_m=2.0))
    sim.Projection(teachers, cells, sim.OneToOneConnector(), sim.StaticSynapse(weight=100.0))
    timing = getattr(sim, rule)(A_plus=a_plus, A_minus=a_minus)
    stdp = sim.STDPMechanism(timing, sim.AdditiveWeightDependence(w_min, 1.0), weight=0.6)
    projection = sim.Projection(sources, cells, sim.AllToAllConnector(), stdp)
    cells.record("v")
    weights = []
    for _ in range(5):
        sim.run(17)
        for _ in range(2):
            weights.append(projection.get_weights())
            projection.set_weights(rng.choice([w_min, 0.6, 0.99, 1.0], (6, 6)))
    projection.set(A_plus=-a_plus)
    sim.run(10)
    return get_voltages(cells), [*weights, projection.get_weights()]


@pytest.mark.parametrize("backend", ["nest", "brian2"])
@pytest.mark.parametrize(
    ("rule", "w_min"),
    [("SpikePairRule", 0.2), ("SpikeNearestPairRule", 0.0), ("SpikeRestrictedPairRule", 0.0)],
)
@pytest.mark.parametrize("amplitudes", [(0.1, 0.1), (0.1, -0.1), (-0.1, 0.1), (-0.1, -0.1)])
def test_transmitted_weights_agree_at_the_bounds(sim, load, backend, rule, w_min, amplitudes):
    if backend == "brian2" and rule != "SpikePairRule":
        pytest.skip("Brian2's clipping is the same code for every rule")
    expected = simulate_learning(load("numba"), rule, *amplitudes, w_min)
    actual = simulate_learning(sim, rule, *amplitudes, w_min)
    assert_allclose(actual[1], expected[1], rtol=0, atol=1e-8)
    assert_allclose(actual[0], expected[0], rtol=0, atol=1e-8)


def build_saturated_synapse(sim, celltype, dependence="AdditiveWeightDependence"):
    """Return two cells that fire at once, with a plastic input and a static input of w_max."""
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[3.0, 4.0, 5.0]))
    cells = sim.Population(2, celltype, initial_values={"v": -40.0})
    rule = sim.SpikeNearestPairRule(A_minus=-0.5)
    stdp = sim.STDPMechanism(rule, getattr(sim, dependence)(0.0, 0.5), weight=0.45)
    sim.Projection(source, cells[1:], sim.AllToAllConnector(), sim.StaticSynapse(weight=0.5))
    return cells, sim.Projection(source, cells[:1], sim.AllToAllConnector(), stdp)


def test_negative_a_minus_transmits_at_most_w_max(sim):
    cells, _ = build_saturated_synapse(sim, sim.IF_curr_exp())
    cells.record("v")
    sim.run(10)
    plastic, static = get_voltages(cells).T
    assert static[-1] > -64
    assert_allclose(plastic, static, rtol=0, atol=1e-9)


@pytest.mark.parametrize("backend", ["nest"])
def test_nest_rejects_negative_amplitudes_that_it_cannot_bound(sim):
    for arguments in (
        [sim.IF_cond_exp()],
        [sim.IF_curr_exp(tau_syn_I=2.0)],
        [sim.IF_curr_exp(), "MultiplicativeWeightDependence"],
    ):
        sim.setup()
        build_saturated_synapse(sim, *arguments)
        with pytest.raises(UnsupportedError, match=r"A_minus < 0.*backend=numba"):
            sim.run(1)
    sim.setup()
    _, projection = build_saturated_synapse(sim, sim.IF_curr_exp())
    sim.run(1)
    with pytest.raises(UnsupportedError, match="sign of A_minus"):
        projection.set(A_minus=0.1)


def test_multiple_synapses_of_one_pair_keep_their_identity(sim):
    rng = np.random.default_rng(0)
    sources = sim.Population(3, sim.SpikeSourceArray(spike_times=[1.0]))
    cells = sim.Population(2, sim.IF_curr_exp())
    rows = np.c_[rng.integers(3, size=200), rng.integers(2, size=200), rng.random(200) / 100]
    stdp = sim.STDPMechanism(sim.SpikePairRule(), sim.AdditiveWeightDependence())
    projection = sim.Projection(sources, cells, sim.FromListConnector(rows, ["weight"]), stdp)
    expected = projection.get("weight", "list")
    sim.run(3)
    assert_allclose(projection.get("weight", "list"), expected)


def test_repeated_spikes_each_transmit_their_own_weight(sim):
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[3.0, 3.0, 3.0, 5.0]))
    cell = sim.IF_curr_delta(tau_m=1e12, tau_refrac=0.0)
    cells = sim.Population(1, cell, initial_values={"v": -40.0})  # fires in the first step
    rule, bounds = sim.SpikePairRule(A_minus=0.1), sim.AdditiveWeightDependence()
    stdp = sim.STDPMechanism(rule, bounds, weight=1.0)
    sim.Projection(source, cells, sim.AllToAllConnector(), stdp)
    cells.record("v")
    sim.run(6)
    weights = 1 - np.cumsum(0.1 * np.exp((0.2 - np.array([3, 3, 3, 5])) / 20))
    assert_allclose(get_voltages(cells)[-1] + 65, weights.sum())


def test_poisson_sources_fire_from_the_first_step(sim):
    sources = sim.Population(1000, sim.SpikeSourcePoisson(rate=2000.0))
    sources.record("spikes")
    for trial_seed in range(2):
        sim.run(0.4)
        counts = np.bincount(np.rint(sources.take_spikes().times / 0.1).astype(int))
        assert counts[0] == 0
        assert_allclose(counts[1:], [200] * 4, rtol=0.3)
        sim.simulator.state.restart(trial_seed)


@pytest.mark.parametrize("rate", [2000.0, 200_000.0])  # NEST is rebuilt for the second
def test_poisson_rate_set_at_time_zero_applies_to_the_first_step(sim, rate):
    sources = sim.Population(200, sim.SpikeSourcePoisson(rate=500.0))
    sources.record("spikes")
    sim.run(0.2)
    for new_rate in 0.0, rate:
        sim.simulator.state.restart(0)
        sources.set(rate=new_rate)
        sim.run(0.1)
        assert_allclose(len(sources.take_spikes().ids), 0.02 * new_rate, rtol=0.5)


def test_float32_keeps_small_changes_at_small_timesteps(load):
    sim = load("numba")
    sim.setup(timestep=0.001, precision="float32")
    cells = sim.Population(1, sim.IF_curr_exp(i_offset=0.002))
    cells.record("v")
    sim.run(20)
    assert_allclose(get_voltages(cells)[-1] + 65, 0.04 * (1 - np.exp(-1)), rtol=1e-6)
