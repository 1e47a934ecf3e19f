"""Cells, static synapses and sources against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

V_REST = -65.0


def simulate_psp(sim, celltype, weight, receptor="excitatory", delay=1.0):
    """Return the time since one spike's arrival, and the membrane potential minus V_REST."""
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[2.0]))
    cell = sim.Population(1, celltype)
    synapse = sim.StaticSynapse(weight=weight, delay=delay)
    sim.Projection(source, cell, sim.OneToOneConnector(), synapse, receptor_type=receptor)
    cell.record("v")
    sim.run(30)
    v = cell.get_data().segments[0].analogsignals[0]
    return np.maximum(v.times.magnitude - 2.0 - delay, 0), v.magnitude.ravel() - V_REST


@pytest.mark.parametrize("model", ["IF_curr_exp", "IF_curr_alpha", "IF_curr_delta", "IF_cond_exp"])
def test_constant_current_spike_times_match_closed_form(sim, model):
    current, refractory = np.array([0.7, 0.8, 1.0, 2.5]), np.array([2.0, 0.0, 0.25, 5.0])
    cells = sim.Population(4, getattr(sim, model)(i_offset=current, tau_refrac=refractory))
    cells.record("spikes")
    sim.run(120)
    ids, times = cells.take_spikes()
    assert 0 not in ids  # 0.7 nA into 20 MΩ stays below the 15 mV to threshold
    for i in (1, 2, 3):
        rise = np.ceil(-200 * np.log(1 - 15 / (20 * current[i]))) / 10
        period = rise + np.ceil(refractory[i] * 10) / 10
        assert_allclose(times[ids == i], np.arange(rise, 120.05, period))


def test_conductance_cell_spike_times_at_large_timestep(sim):
    sim.setup(timestep=0.5)
    cell = sim.Population(1, sim.IF_cond_exp(i_offset=1.0))
    cell.record("spikes")
    sim.run(100)
    assert cell.take_spikes().times.tolist() == [28, 56.5, 85]


@pytest.mark.parametrize(("receptor", "weight"), [("excitatory", 0.5), ("inhibitory", -0.5)])
def test_exponential_current_psp(sim, receptor, weight):
    t, v = simulate_psp(
        sim, sim.IF_curr_exp(cm=0.5, tau_syn_E=3.0, tau_syn_I=8.0), weight, receptor
    )
    tau = 3 if weight > 0 else 8
    shape = (np.exp(-t / 20) - np.exp(-t / tau)) * 20 * tau / (20 - tau)
    assert_allclose(v, weight / 0.5 * shape, atol=1e-10)


def test_psp_with_equal_time_constants(sim):
    t, v = simulate_psp(sim, sim.IF_curr_exp(tau_m=10.0, tau_syn_E=10.0), 1.0)
    assert_allclose(v, t * np.exp(-t / 10), atol=1e-9)


def test_alpha_current_psp(sim):
    t, v = simulate_psp(sim, sim.IF_curr_alpha(tau_syn_E=2.0), 0.5)
    k = 1 / 2 - 1 / 20
    shape = (np.exp(-t / 20) - np.exp(-t / 2) * (1 + k * t)) / k**2
    assert_allclose(v, 0.5 * np.e / 2 * shape, atol=1e-10)


@pytest.mark.parametrize("delay", [0.1, 0.3, 7.7])
def test_delta_psp_starts_after_delay(sim, delay):
    _, v = simulate_psp(sim, sim.IF_curr_delta(), 3.0, delay=delay)
    arrival = round((2 + delay) * 10)
    assert not v[:arrival].any()
    assert_allclose(v[arrival:], 3 * np.exp(-np.arange(len(v) - arrival) / 200), atol=1e-10)


@pytest.mark.parametrize("model", ["IF_cond_exp", "IF_cond_alpha"])
@pytest.mark.parametrize(
    ("receptor", "reversal", "weight"), [("excitatory", 0, 0.02), ("inhibitory", -70, 2.0)]
)
def test_conductance_psp(sim, model, receptor, reversal, weight):
    t, v = simulate_psp(sim, getattr(sim, model)(tau_syn_E=2.0, tau_syn_I=2.0), weight, receptor)

    def compute_derivative(t, v):
        g = weight * np.exp(-t / 2) * (np.e * t / 2 if "alpha" in model else 1)
        return -v / 20 + g * (reversal - V_REST - v)

    exact = solve_ivp(
        compute_derivative, (0, 30), [0], dense_output=True, rtol=1e-10, atol=1e-10
    ).sol(t)[0]
    assert_allclose(v, exact, atol=2e-3)
    assert np.sign(v[-1]) == np.sign(reversal - V_REST)


def test_large_conductance_does_not_overshoot_reversal_potential(sim):
    sim.setup(timestep=1.0)
    _, v = simulate_psp(sim, sim.IF_cond_exp(), 50.0, "inhibitory")
    assert_allclose(v.min(), -5, atol=0.01)


def test_tsodyks_markram_synapse_depresses(sim):
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[1.0, 21.0]))
    cell = sim.Population(1, sim.IF_cond_exp(tau_syn_E=2.0))
    synapse = sim.TsodyksMarkramSynapse(weight=0.01, delay=1.0, U=0.4, tau_rec=50.0)
    sim.Projection(source, cell, sim.OneToOneConnector(), synapse)
    cell.record("gsyn_exc")
    sim.run(25)
    g = cell.get_data().segments[0].analogsignals[0].magnitude.ravel()
    unavailable = 0.4 * (50 * np.exp(-20 / 50) - 2 * np.exp(-20 / 2)) / 48
    assert_allclose([g[20], g[220] - g[219]], [0.004, 0.004 * (1 - unavailable)], rtol=1e-4)


def test_poisson_rates_can_be_raised_from_zero(sim):
    sim.setup(timestep=1.0)
    sources = sim.Population(200, sim.SpikeSourcePoisson(rate=0.0, start=10.0, duration=500.0))
    sources.record("spikes")
    sim.run(5)
    sources.set(rate=np.repeat([20.0, 800.0], 100))
    sim.run(600)
    ids, times = sources.take_spikes()
    assert (times.min(), times.max()) == (11, 510)
    expected = np.array([1000, 40_000])
    assert (abs(np.bincount(ids // 100) - expected) < 4 * np.sqrt(expected)).all()


def test_poisson_spikes_depend_on_rng_seed(sim):
    def simulate_spikes(seed):
        sim.setup(timestep=1.0, rng_seed=seed)
        sources = sim.Population(10, sim.SpikeSourcePoisson(rate=100.0))
        sources.record("spikes")
        sim.run(50)
        return np.concatenate(sources.take_spikes()).tolist()

    assert simulate_spikes(0) == simulate_spikes(0) != simulate_spikes(1)


def test_hodgkin_huxley_conductance_recording_across_runs(sim, backend):
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[0.2]))
    cell = sim.Population(1, sim.HH_cond_exp(tau_syn_E=2.0))
    sim.Projection(source, cell, sim.OneToOneConnector(), sim.StaticSynapse(weight=0.001))
    cell.record("gsyn_exc")
    if backend == "nest":
        with pytest.raises(NotImplementedError, match=r"gsyn_exc.*backend=numba"):
            sim.run(0.5)
        return
    sim.run(0.5)
    sim.run(0.5)
    g = cell.get_data().segments[0].analogsignals[0].magnitude[:, 0]
    assert_allclose(g, np.r_[0, 0, 0, 0.001 * np.exp(-np.arange(8) / 20)], rtol=1e-5)
