"""The models that a network can choose, against closed forms and Izhikevich's descriptions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from experiments import izhikevich
from experiments.neurons import NEURONS, Bench, rates
from snnexp.backends.choice import Nest, Numba
from snnexp.errors import InputError
from snnexp.networks.classifiers.diamond import CELL
from snnexp.networks.wiring import connect

CONDUCTANCE_CELL = CELL | {"e_rev_E": 0.0, "e_rev_I": -80.0}


def get_signal(cells, variable="v"):
    signal = cells.get_data(variable).segments[0].analogsignals[0]
    return signal.times.magnitude, signal.magnitude.ravel()


def add_input(sim, cells, weight, times=(1.0,), inhibitory=False):
    """The spikes arrive 1 ms later."""
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=list(times)))
    connect(sim, source, cells, None, weight, 1.0, inhibitory)


@pytest.mark.parametrize("inhibitory", [False, True])
def test_beta_conductance_matches_ode_solution(sim, inhibitory):
    cell = sim.Population(1, sim.IF_cond_beta(tau_rise_E=1.0, tau_rise_I=2.0, e_rev_I=-80.0))
    add_input(sim, cell, 0.02, inhibitory=inhibitory)
    cell.record("v")
    sim.run(25)
    times, v = get_signal(cell)
    rise, reversal = (2, -80) if inhibitory else (1, 0)

    def compute_kernel(t):
        return np.exp(-t / 5) - np.exp(-t / rise)

    def compute_derivative(t, v):
        return (-65 - v) / 20 + 0.02 * compute_kernel(t) / peak * (reversal - v)

    peak = compute_kernel(np.linspace(0, 9, 9001)).max()
    solution = solve_ivp(
        compute_derivative, (0, 24), [-65.0], dense_output=True, rtol=1e-9, atol=1e-9
    ).sol
    assert_allclose(v, solution(np.maximum(times - 2, 0))[0], atol=1e-4)


def test_tau_rise_must_be_below_tau_syn(sim):
    with pytest.raises(sim.errors.InvalidParameterValueError, match="tau_rise_I must be below"):
        sim.Population(1, sim.IF_cond_beta(tau_rise_I=5.0, tau_syn_I=5.0))


def test_srm_matches_kernel_sum(sim):
    arrivals = np.arange(2.0, 40, 3)
    cell = sim.Population(1, sim.SRM_curr_exp(eta_slow=3.0, tau_slow=90.0, tau_refrac=1.0))
    add_input(sim, cell, 3.0, arrivals - 1)
    cell.record(["v", "spikes"])
    sim.run(60)
    times, v = get_signal(cell)
    ages = np.maximum(times[:, None] - arrivals, 0)
    expected = -65 + (3 * 100 / 15 * (np.exp(-ages / 20) - np.exp(-ages / 5))).sum(axis=1)
    spike_times = []
    for time, potential in zip(times, expected, strict=True):
        ages = time - np.array(spike_times)
        threshold = -50 + np.sum(15 * np.exp(-ages / 20) + 3 * np.exp(-ages / 90))
        spike_times += [time] * bool(potential >= threshold and np.all(ages > 1.05))
    assert len(spike_times) > 5
    assert_allclose(v, expected)
    assert_allclose(cell.take_spikes().times, spike_times)


@pytest.mark.parametrize("synapse", ["exponential", "alpha", "double_exponential"])
def test_synapse_shapes_have_equal_peak_and_area(synapse):
    with Numba(precision="float64").session(0.1, 0) as sim:
        cell = Bench(synapse=synapse).layer(sim, 1, "cell", CONDUCTANCE_CELL)
        add_input(sim, cell, 0.001)
        cell.record("gsyn_exc")
        sim.run(80)
        conductance = get_signal(cell, "gsyn_exc")[1]
    assert (conductance.max(), 0.1 * conductance.sum()) == pytest.approx((0.001, 0.005), rel=0.011)


@pytest.mark.parametrize("inhibitory", [False, True])
@pytest.mark.parametrize(
    ("neuron", "parameters", "weight", "tolerance"),
    [("adaptive_lif", CELL, 0.1, 0.002), ("srm", CONDUCTANCE_CELL, 0.0005, 0.03)],
)
def test_weight_conversion_between_current_and_conductance_preserves_psp(
    neuron, parameters, weight, tolerance, inhibitory
):
    parameters = parameters | {"i_offset": 0.1875 / 2}  # holds the cell halfway to its threshold
    with Numba(precision="float64").session(0.1, 0) as sim:
        pair = [Bench(neuron=n).layer(sim, 1, n, parameters, v=-57.5) for n in ("lif", neuron)]
        for cell in pair:
            add_input(sim, cell, weight, inhibitory=inhibitory)
            cell.record("v")
        sim.run(30)
        assert_allclose(*(get_signal(cell)[1] + 57.5 for cell in pair), rtol=tolerance, atol=1e-9)


@pytest.mark.needs_nest
@pytest.mark.parametrize("neuron", NEURONS)
def test_rheobase_matches_on_nest_and_numba(neuron):
    currents = 0.1875 * np.array([0.8, 1.25, 3])
    actual = rates(neuron, Nest(), currents)
    assert 0 == actual[0] < actual[1] < actual[2]
    assert_allclose(rates(neuron, Numba(precision="float64"), currents), actual, rtol=0.01)


def test_adaptive_lif_steady_rate_matches_closed_form():
    period = 1000 / rates("adaptive_lif", Numba(precision="float64"), np.array([0.5]))[0]
    t, b = period - 2.05, 0.01875  # from the end of the refractory time to the next spike
    w = b / (1 - np.exp(-period / 50)) * np.exp(-2.05 / 50)
    adaptation_term = w / 0.25 * (np.exp(-t / 50) - np.exp(-t / 20)) / (1 / 20 - 1 / 50)
    assert -25 + (-70 + 25) * np.exp(-t / 20) - adaptation_term == pytest.approx(-50, abs=0.1)


@pytest.mark.parametrize(
    ("name", "message"), [("tauw", "mean 'tau_w'"), ("tau_w", "greater than 0")]
)
def test_invalid_neuron_parameter_error_names_cause(name, message):
    with Numba().session(0.1, 0) as sim, pytest.raises(InputError, match=message):
        Bench(neuron="adaptive_lif", neuron_parameters={name: -9}).layer(sim, 1, "cell", CELL)


def get_burst_sizes(spikes):
    return [len(part) for part in np.split(spikes, np.flatnonzero(np.diff(spikes) > 12) + 1)]


def count_extrema(v):
    return np.count_nonzero(np.diff(np.sign(np.diff(v))))


def has_single_spike(spikes, start, stop):
    return len(spikes) == 1 and start < spikes[0] < stop


def compute_isi_ratio(spikes):
    return np.diff(spikes)[0] / np.diff(spikes)[-1]


# The paper's description of each panel, as a predicate of spike times and voltage per ms.
PATTERN_CRITERIA = {
    "tonic spiking": lambda s, v: (
        len(s) > 3 and compute_isi_ratio(s[-3:]) == pytest.approx(1, abs=0.05)
    ),
    "phasic spiking": lambda s, v: has_single_spike(s, 20, 50),
    "tonic bursting": lambda s, v: len(get_burst_sizes(s)) > 2 and min(get_burst_sizes(s)) > 2,
    "phasic bursting": lambda s, v: get_burst_sizes(s) == [len(s)] and len(s) > 2 and s[-1] < 100,
    "mixed mode": lambda s, v: get_burst_sizes(s)[0] > 2 and set(get_burst_sizes(s)[1:]) == {1},
    "frequency adaptation": lambda s, v: len(s) > 4 and np.all(np.diff(s, 2) > 0),
    "class 1 excitable": lambda s, v: np.diff(s)[0] > 35 and compute_isi_ratio(s) > 2.5,
    "class 2 excitable": lambda s, v: np.diff(s)[0] < 25 and compute_isi_ratio(s) < 2.5,
    "spike latency": lambda s, v: has_single_spike(s, 20, 100),
    "subthreshold oscillations": lambda s, v: (
        has_single_spike(s, 20, 30) and count_extrema(v[55:]) > 4
    ),
    "resonator": lambda s, v: has_single_spike(s, 320, 350),
    "integrator": lambda s, v: has_single_spike(s, 14, 25),
    "rebound spike": lambda s, v: has_single_spike(s, 25, 100),
    "rebound burst": lambda s, v: get_burst_sizes(s) == [len(s)] and len(s) > 2 and s[0] > 25,
    "threshold variability": lambda s, v: has_single_spike(s, 80, 100),
    "bistability": lambda s, v: len(s) > 3 and s[0] > 37 and s[-1] < 207,
    "depolarising after-potential": lambda s, v: has_single_spike(s, 9, 13) and v[13] > -60 + 3,
    "accommodation": lambda s, v: has_single_spike(s, 300, 320),
    "inhibition-induced spiking": lambda s, v: (
        set(get_burst_sizes(s)) == {1} and 50 < s[0] < s[-1] < 260
    ),
    "inhibition-induced bursting": lambda s, v: (
        min(get_burst_sizes(s)) > 2 and 50 < s[0] < s[-1] < 260
    ),
}


@pytest.fixture(scope="module")
def patterns():
    with Numba(precision="float64").session(izhikevich.STEP, 0) as sim:
        return izhikevich.respond(sim)


@pytest.mark.parametrize("name", izhikevich.PATTERNS)
def test_izhikevich_firing_patterns(patterns, name):
    v, spikes = patterns[name]
    assert PATTERN_CRITERIA[name](spikes, v[:: round(1 / izhikevich.STEP)])


@pytest.mark.parametrize("name", ["class 1 excitable", "integrator", "accommodation"])
def test_izhikevich_modified_equations_match_until_first_spike(patterns, name):
    p, (actual, spikes) = izhikevich.PATTERNS[name], patterns[name]
    step, accommodates = izhikevich.STEP, name == "accommodation"
    v, u, expected = p.v, -16 if accommodates else p.b * p.v, []
    for current in p.current(np.arange(step / 2, spikes[0] - 1, step)):
        expected.append(v)
        dv = 0.04 * v * v + (5 * v + 140 if accommodates else 4.1 * v + 108) - u + current
        v, u = v + step * dv, u + step * p.a * (p.b * (v + 65) if accommodates else p.b * v - u)
    assert_allclose(actual[: len(expected)], expected, atol=0.05)


def test_srm_threshold_state_can_be_initialized(sim):
    cells = sim.Population(2, sim.SRM_curr_exp(eta_slow=3.0, i_offset=2.0, tau_refrac=1.0))
    cells.record("spikes")
    sim.run(50)
    ids, first_times = cells.take_spikes()
    cells[:1].initialize(v=-65.0, theta_fast=0.0, theta_slow=0.0)
    cells[1:].initialize(v=-65.0)
    sim.run(50)
    later_ids, later_times = cells.take_spikes()
    assert_allclose(later_times[later_ids == 0] - 50, first_times[ids == 0])
    assert later_times[later_ids == 1][0] - 50 > first_times[0] + 1
