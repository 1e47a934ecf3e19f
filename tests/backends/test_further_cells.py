"""PointNeuron, GIF_cond_exp and the variants of IF_cond_exp, against closed forms and NEST."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyNN.errors import InvalidParameterValueError

from snnexp.errors import UnsupportedError

# With delta_v near 0, GIF_cond_exp fires deterministically at its threshold.
GIF_PARAMETERS = {"delta_v": 1e-7, "v_t_star": -55.0, "tau_eta": [3.0, 20.0], "a_eta": [0.5, 0.1]}
# By name: the cell type, the weights by receptor, and the tolerance of v in mV.
CASES = {
    "lif": (
        lambda sim: sim.PointNeuron(
            sim.LIF(i_offset=2.0),
            AMPA=sim.CurrExpPostSynapticResponse(tau_syn=[1.0, 2.0]),
            GABAA=sim.CurrExpPostSynapticResponse(tau_syn=4.0),
            slow=sim.CurrExpPostSynapticResponse(tau_syn=20.0),
        ),
        {"AMPA": 2.0, "GABAA": -1.0, "slow": -0.2},
        1e-9,
    ),
    "adex_alpha": (
        lambda sim: sim.PointNeuron(
            sim.AdExp(i_offset=1.0),
            excitatory=sim.AlphaPSR(tau_syn=[1.0, 2.0]),
            inhibitory=sim.AlphaPSR(tau_syn=3.0, e_syn=-80.0),
            NMDA=sim.AlphaPSR(tau_syn=20.0),
        ),
        {"excitatory": 0.02, "inhibitory": 0.01, "NMDA": 0.005},
        0.05,
    ),
    "adex_beta": (
        lambda sim: sim.PointNeuron(sim.AdExp(i_offset=1.0), AMPA=sim.BetaPSR(tau_rise=[0.2, 1.0])),
        {"AMPA": 0.02},
        0.05,
    ),
    "EIF_cond_alpha_isfa_ista": (
        lambda sim: sim.EIF_cond_alpha_isfa_ista(i_offset=1.0),
        {"excitatory": 0.02, "inhibitory": 0.01},
        0.05,
    ),
    "GIF_cond_exp": (
        lambda sim: sim.GIF_cond_exp(i_offset=[2.0, 3.0], **GIF_PARAMETERS),
        {"excitatory": 0.02, "inhibitory": 0.01},
        1e-4,
    ),
    "IF_facets_hardware1": (
        lambda sim: sim.IF_facets_hardware1(g_leak=[30.0, 40.0]),
        {"excitatory": 0.03, "inhibitory": 0.01},
        1e-4,
    ),
    "IF_cond_exp_gsfa_grr": (
        lambda sim: sim.IF_cond_exp_gsfa_grr(i_offset=3.0),
        {"excitatory": 0.02, "inhibitory": 0.01},
        1e-3,
    ),
}


def simulate_case(sim, name):
    """Return the spikes and every signal. Each receptor receives one spike, at 3, 4, ... ms."""
    build_cell_type, weights, _ = CASES[name]
    sim.setup(timestep=0.1)
    cells = sim.Population(2, build_cell_type(sim))
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[2.0]))
    for delay, (receptor, weight) in enumerate(weights.items(), 1):
        synapse = sim.StaticSynapse(weight=weight, delay=delay)
        sim.Projection(source, cells, sim.AllToAllConnector(), synapse, receptor_type=receptor)
    cells.record(cells.celltype.recordable)
    sim.run(3)
    sim.run(17)
    signals = {s.name: s.magnitude for s in cells.get_data().segments[0].analogsignals}
    return cells.take_spikes(), signals


@pytest.mark.needs_nest
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("backend", ["numba", "brian2", "cuda"])
def test_spikes_and_signals_match_nest(load, backend, name):
    if (backend, name) == ("brian2", "IF_cond_exp_gsfa_grr"):
        with pytest.raises(UnsupportedError, match="backend=nest or backend=numba"):
            simulate_case(load(backend), name)
        return
    expected_spikes, expected_signals = simulate_case(load("nest"), name)
    spikes, signals = simulate_case(load(backend), name)
    assert len(spikes.ids)
    assert_array_equal(spikes, expected_spikes)
    for variable, expected in expected_signals.items():
        if variable == "v":  # the upswing of a spike amplifies any difference
            is_subthreshold = expected < -48
            error = np.abs(signals["v"] - expected)[is_subthreshold]
            assert error.max() < CASES[name][2]
        else:  # NEST's last sample is NaN for some variables
            assert_allclose(
                signals[variable][:-1], expected[:-1], rtol=1e-2, atol=1e-5, err_msg=variable
            )


def test_receptor_currents_match_closed_form(sim, needs):
    needs("PointNeuron")
    _, signals = simulate_case(sim, "lif")
    for receptor, arrival_step, weight, tau in (
        ("AMPA", 30, 2, [1, 2]),
        ("slow", 50, -0.2, [20, 20]),
    ):
        age = (np.arange(200)[:, None] - arrival_step) / 10
        assert_allclose(signals[f"{receptor}.isyn"][:-1], (age >= 0) * weight * np.exp(-age / tau))


def test_receptor_parameters_are_readable_and_validated(load):
    sim = load("numba")
    sim.setup()
    cells = sim.Population(2, CASES["lif"][0](sim))
    cells[1:].set(**{"GABAA.tau_syn": 7.0})
    assert cells.get("GABAA.tau_syn").tolist() == [4, 7]
    with pytest.raises(InvalidParameterValueError, match=r"AMPA\.tau_syn must be greater than 0"):
        cells.set(**{"AMPA.tau_syn": 0.0})
    with pytest.raises(UnsupportedError, match=r"PointNeuron\(LIF, CondAlpha"):
        sim.Population(1, sim.PointNeuron(sim.LIF(), AMPA=sim.AlphaPSR()))
    gif_cells = sim.Population(2, sim.GIF_cond_exp(**GIF_PARAMETERS))
    assert gif_cells.get("tau_eta").value.tolist() == [3, 20]
    with pytest.raises(InvalidParameterValueError, match="a_eta and tau_eta"):
        gif_cells.set(a_eta=[1.0])


def build_constant_hazard_cells(sim):
    """Return GIF cells that rest at their threshold, where the hazard is lambda0."""
    no_adaptation = {"a_eta": [0.0] * 2, "tau_eta": [1.0] * 2, "a_gamma": [0.0] * 3}
    cell_type = sim.GIF_cond_exp(v_t_star=-65.0, lambda0=500.0, tau_refrac=1.0, **no_adaptation)
    cells = sim.Population(600, cell_type)
    cells.record("spikes")
    return cells


def test_escape_rate_matches_closed_form(sim, needs):
    needs("GIF_cond_exp")
    cells = build_constant_hazard_cells(sim)
    sim.run(30)
    mean_interval = 1 + 0.1 / -np.expm1(-500 * 0.1 / 1000)
    assert (cells.take_spikes().times > 10).sum() == pytest.approx(
        600 * 20 / mean_interval, rel=0.04
    )


def test_escape_noise_is_independent_of_threads_run_lengths_and_earlier_trials(load):
    sim, results = load("numba"), []
    for threads, durations, earlier_duration, seed in (
        (1, [10], 0, 1),
        (2, [0.1, 3.2, 6.7], 4, 1),
        (1, [10], 0, 2),
    ):
        sim.setup(timestep=0.1, threads=threads)
        cells, trials = build_constant_hazard_cells(sim), sim.TrialController()
        assert trials.is_stochastic
        sim.run(earlier_duration)
        trials.restart([], seed)
        for duration in durations:
            sim.run(duration)
        results.append(cells.take_spikes())
    assert_array_equal(results[0], results[1])
    assert not np.array_equal(results[0], results[2])
