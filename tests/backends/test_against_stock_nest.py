"""numba and cuda, spike for spike against stock pyNN.nest."""

import numpy as np
import pytest

pytestmark = pytest.mark.needs_nest

DT = 0.1


@pytest.fixture(params=["numba", "cuda"])
def run_on_both(request, load):
    """Return a function that returns the results of `script(sim)` on stock NEST and the backend."""
    import pyNN.nest as nest

    def run_script(script, dt=DT, **options):
        sim = load(request.param)
        sim.setup(timestep=dt, min_delay=dt, max_delay=10.0, **options)
        actual = script(sim)
        nest.setup(timestep=dt, min_delay=dt, max_delay=10.0, spike_precision="on_grid")
        return script(nest), actual

    return run_script


def get_trains(population):
    """Spike steps of each neuron."""
    segment = population.get_data("spikes").segments[0]
    return [np.round(train.magnitude / DT).astype(int).tolist() for train in segment.spiketrains]


def get_potentials(population):
    return population.get_data("v").segments[0].analogsignals[0].magnitude


def build_sources(sim, rng, size, rate, duration, dt=DT):
    """Times lie between steps, since stock pyNN.nest moves some that are on the grid a step on."""
    fires = rng.random((size, round(duration / dt))) < rate * dt / 1000
    times = [sim.Sequence((np.flatnonzero(row) + 2.5) * dt) for row in fires]
    return sim.Population(size, sim.SpikeSourceArray(spike_times=times))


def build_list_connector(sim, rng, shape, p, weight, delays):
    pre, post = np.nonzero(rng.random(shape) < p)
    columns = pre, post, weight * rng.uniform(0.2, 1, len(pre)), rng.choice(delays, len(pre))
    return sim.FromListConnector(list(zip(*columns, strict=True)))


def build_stdp(sim, dependence, w_max):
    rule = sim.SpikePairRule(tau_plus=15.0, tau_minus=25.0, A_plus=0.02, A_minus=0.015)
    return sim.STDPMechanism(rule, getattr(sim, dependence)(w_max=w_max), weight=0.0, delay=1.0)


@pytest.mark.parametrize("delays", [[1.5], np.arange(1, 60) * DT], ids=["one", "mixed"])
@pytest.mark.parametrize(
    ("seed", "cell", "scale", "dependence"),
    [
        (0, "IF_curr_exp", 1.0, "AdditiveWeightDependence"),
        (1, "IF_curr_exp", 1.0, "MultiplicativeWeightDependence"),
        (2, "IF_curr_alpha", 3.0, "AdditivePotentiationMultiplicativeDepression"),
        (3, "IF_curr_exp", 1.0, "GutigWeightDependence"),
    ],
)
def test_random_recurrent_networks_learn_exactly_as_on_nest(
    run_on_both, seed, cell, scale, dependence, delays
):
    def script(sim):
        rng, n = np.random.default_rng(seed), 37
        inputs = build_sources(sim, rng, 30, rate=30, duration=400)
        varied = {"tau_m": (10, 25), "tau_refrac": (1, 4), "v_thresh": (-54, -48)}
        parameters = {name: rng.uniform(*span, n).round(1) for name, span in varied.items()}
        cells = sim.Population(n, getattr(sim, cell)(i_offset=0.3, **parameters))
        cells.initialize(v=rng.uniform(-65, -55, n))
        cells.record("spikes")
        plastic = [
            sim.Projection(
                pre,
                cells,
                build_list_connector(sim, rng, (pre.size, n), 0.4, w_max, delays),
                build_stdp(sim, dependence, w_max),
                receptor_type="excitatory",
            )
            for pre, w_max in [(inputs, 0.9 * scale), (cells, 0.2 * scale)]
        ]
        inhibition = build_list_connector(sim, rng, (n, n), 0.2, -0.4 * scale, delays)
        sim.Projection(cells, cells, inhibition, sim.StaticSynapse(), receptor_type="inhibitory")
        sim.run(1200.0)
        spikes = get_trains(cells)
        if sim.__name__ == "pyNN.nest":
            # NEST updates a weight only at a presynaptic spike. All traces have died away by now,
            # so one more spike from every cell brings the weights up to date and adds nothing.
            cells.set(v_thresh=500.0)
            inputs.set(spike_times=[1200.55])
            sim.run(1.0)
            cells.initialize(v=1000.0)
            sim.run(1.0)
        return spikes, np.vstack([projection.get("weight", "array") for projection in plastic])

    (nest_spikes, nest_weights), (spikes, weights) = run_on_both(script)
    assert sum(map(len, spikes)) > 200
    assert spikes == nest_spikes
    np.testing.assert_allclose(weights, nest_weights, rtol=0, atol=1e-9)


def run_driven_cells(run_on_both, cell, parameters, weights, dt, **options):
    """Spikes and potentials of ten cells under random excitation and rare, strong inhibition."""

    def script(sim):
        rng, n = np.random.default_rng(0), 10
        celltype = getattr(sim, cell)(**parameters)
        if cell == "IF_curr_delta":  # stock pyNN.nest lacks NEST's name for its potential
            celltype.variable_map, celltype.scale_factors = {"v": "V_m"}, {"v": 1}
        cells = sim.Population(n, celltype)
        cells.record(["spikes", "v"])
        for size, weight, receptor in zip((60, 1), weights, cells.receptor_types, strict=False):
            inputs = build_sources(sim, rng, size, rate=30, duration=300, dt=dt)
            connector = build_list_connector(sim, rng, (size, n), 0.9, weight, [1.0, 2.0])
            sim.Projection(inputs, cells, connector, sim.StaticSynapse(), receptor_type=receptor)
        sim.run(320.0)
        assert cells.mean_spike_count() > 2
        return get_trains(cells), get_potentials(cells)

    return run_on_both(script, dt, **options)


DIEHL = {"cm": 100, "tau_m": 100, "tau_refrac": 5, "tau_syn_E": 1, "tau_syn_I": 2, "e_rev_I": -100}
ADAPTIVE = {"tau_refrac": 2.0, "i_offset": 0.4}


@pytest.mark.parametrize(
    ("cell", "parameters", "weights", "dt", "tolerance"),
    [
        ("IF_curr_delta", {"tau_refrac": 2.0}, (1.0, -5.0), 0.1, 1e-9),
        ("IF_curr_exp", {"tau_syn_E": 20.0, "tau_refrac": 0.0}, (0.1, -1.0), 1.0, 1e-9),
        ("IF_curr_alpha", {"tau_syn_I": 20.0, "tau_refrac": 1.2}, (1.0, -0.3), 0.5, 1e-9),
        ("Izhikevich", {"i_offset": 0.002}, (2.0, -5.0), 0.1, 1e-6),
        ("IF_cond_exp", {}, (0.005, 0.05), 0.1, 1e-6),
        ("IF_cond_exp", DIEHL, (1.0, 100.0), 0.5, 1e-4),
        ("IF_cond_exp", DIEHL, (1.0, 100.0), 1.0, 2e-3),
        ("IF_cond_exp", DIEHL, (1.0, 3000.0), 0.5, 0.3),
        ("IF_cond_alpha", {}, (0.03, 0.2), 0.1, 1e-3),
        ("IF_cond_alpha", DIEHL, (1.0, 100.0), 1.0, 0.02),
    ],
)
def test_driven_cells_fire_in_the_same_steps_as_nest(
    run_on_both, cell, parameters, weights, dt, tolerance
):
    """`tolerance` is in mV, for every sample of the potential."""
    (nest_spikes, nest_v), (spikes, v) = run_driven_cells(
        run_on_both, cell, parameters, weights, dt
    )
    assert spikes == nest_spikes
    np.testing.assert_allclose(v, nest_v, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("cell", "parameters", "weights", "dt"),
    [
        ("EIF_cond_exp_isfa_ista", ADAPTIVE, (0.002, 0.02), 0.1),
        ("EIF_cond_exp_isfa_ista", ADAPTIVE | {"v_spike": 0.0}, (0.002, 0.02), 0.5),
        ("EIF_cond_exp_isfa_ista", ADAPTIVE | {"delta_T": 0.0}, (0.002, 0.02), 0.1),
        ("HH_cond_exp", {}, (0.02, 0.05), 0.1),
    ],
)
def test_nonlinear_cells_fire_within_a_step_of_nest(run_on_both, cell, parameters, weights, dt):
    (nest_spikes, nest_v), (spikes, v) = run_driven_cells(
        run_on_both, cell, parameters, weights, dt
    )
    assert list(map(len, spikes)) == list(map(len, nest_spikes))
    shifts = np.concatenate(spikes) - np.concatenate(nest_spikes)
    assert abs(shifts).max() <= round(dt / DT)
    assert np.mean(shifts == 0) >= 0.95
    assert np.median(abs(v - nest_v)) < 0.01


@pytest.mark.parametrize("cell", ["IF_cond_exp", "IF_cond_alpha"])
def test_single_precision_stays_close(run_on_both, cell):
    (nest_spikes, nest_v), (spikes, v) = run_driven_cells(
        run_on_both, cell, DIEHL, (1, 100), 0.5, precision="float32"
    )
    assert spikes == nest_spikes
    np.testing.assert_allclose(v, nest_v, rtol=0, atol=2e-3)


@pytest.mark.parametrize("tau_facil", [0.0, 200.0])
def test_short_term_plasticity(run_on_both, tau_facil):
    def script(sim):
        rng = np.random.default_rng(0)
        inputs = build_sources(sim, rng, 5, rate=60, duration=300)
        cells = sim.Population(3, sim.IF_curr_exp(tau_syn_E=3.0))
        cells.record("v")
        synapse = sim.TsodyksMarkramSynapse(U=0.2, tau_rec=80.0, tau_facil=tau_facil)
        connector = build_list_connector(sim, rng, (5, 3), 0.8, 1.0, [0.5, 2.0])
        sim.Projection(inputs, cells, connector, synapse, receptor_type="excitatory")
        sim.run(300.0)
        return get_potentials(cells)

    expected, v = run_on_both(script)
    assert np.ptp(v) > 1
    np.testing.assert_allclose(v, expected, rtol=0, atol=1e-9)


def test_current_sources_add_up(run_on_both):
    def script(sim):
        cells = sim.Population(20, sim.IF_curr_exp())
        cells.record("v")
        sim.DCSource(amplitude=0.3, start=10.0, stop=60.0).inject_into(cells)
        sim.StepCurrentSource(times=[20.0, 45.0], amplitudes=[0.2, -0.1]).inject_into(cells[5:12])
        sim.ACSource(start=30.0, stop=70.0, amplitude=0.2, frequency=80.0).inject_into(cells[10:])
        sim.run(100.0)
        return get_potentials(cells)

    expected, v = run_on_both(script)
    np.testing.assert_allclose(v, expected, rtol=0, atol=1e-9)
