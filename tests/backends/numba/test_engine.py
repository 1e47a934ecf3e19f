"""Storage layouts, inactive blocks, custom cell types and the kernel cache."""

import os
import subprocess
import sys
from typing import ClassVar

import numpy as np
import pytest
from scipy import stats

import snnexp.backends.numba as sim
from snnexp.backends.numba.cells import CellType, IF_cond_exp
from snnexp.backends.numba.compiler.kernels import inlined
from snnexp.errors import InputError, UnsupportedError
from snnexp.lanes import where
from snnexp.spikes import Spikes

PRECISIONS = ["float64", "float32"]


def get_signal(cells, name="v"):
    return cells.get_data(name).segments[0].analogsignals[0].magnitude


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("density", [0.02, 0.6])
@pytest.mark.parametrize("varies", ["nothing", "weight", "delay"])
@pytest.mark.parametrize("split", [False, True], ids=["populations", "assemblies"])
def test_every_layout_delivers_the_matrix_product(precision, density, varies, split):
    rng, shape = np.random.default_rng(0), (45, 70)
    connected = rng.random(shape) < density
    weights = rng.uniform(0.1, 1, shape) if varies == "weight" else np.full(shape, 0.5)
    delays = rng.integers(1, 9, shape) if varies == "delay" else np.full(shape, 3)
    fires = rng.random((20, shape[0])) < 0.2
    sim.setup(timestep=1.0, precision=precision)
    inputs = sim.Population(shape[0], sim.SpikeSourceArray())
    summing = sim.IF_curr_delta(tau_m=1e12, v_thresh=1e6, v_rest=0.0)
    sizes = (33, 37) if split else (70,)
    parts = [sim.Population(size, summing, initial_values={"v": 0.0}) for size in sizes]
    ends = (inputs[:10] + inputs[10:], parts[0] + parts[1]) if split else (inputs, *parts)
    synapse = sim.StaticSynapse(weight=weights, delay=delays.astype(float))
    projection = sim.Projection(*ends, sim.ArrayConnector(connected), synapse)
    ends[1].record("v")
    expected = np.zeros((61, shape[1]))
    for start in 0, 30:
        steps, ids = np.nonzero(fires)
        inputs.feed(Spikes(ids, start + 1.0 + steps))
        sim.run(30.0)
        for step, i in zip(start + 1 + steps, ids, strict=True):
            expected[step + delays[i], np.arange(shape[1])] += (weights * connected)[i]
        weights[:, [2, 50]] = rng.random((shape[0], 2))
        projection.set_weights(weights[:, [2, 50]], [2, 50])
    v = np.hstack([get_signal(part) for part in parts])
    np.testing.assert_allclose(v, expected.cumsum(axis=0), rtol=1e-5)


def compute_expected_weight(pre, post, delay, weight, p, nearest):
    """Return one synapse's weight from the definition, by summing over its spikes."""

    def compute_trace(times, now, tau):
        past = times[times < now]
        return np.exp((past[-1 if nearest else 0 :] - now) / tau).sum()

    post = post + delay
    for now in np.union1d(pre, post):
        if now in post:
            gate = compute_trace(post, now, p["tau_slow"]) if "tau_slow" in p else 1
            weight = np.clip(
                weight + p["A_plus"] * gate * compute_trace(pre, now, p["tau_plus"]), 0, 1
            )
        if now in pre:
            weight = np.clip(weight - p["A_minus"] * compute_trace(post, now, p["tau_minus"]), 0, 1)
    return weight


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-12), ("float32", 1e-5)])
@pytest.mark.parametrize("varies", ["nothing", "delay", "A_plus"])
@pytest.mark.parametrize(
    ("rule", "extra"),
    [
        ("SpikePairRule", {"A_minus": 0.05}),
        ("SpikePairRule", {"A_minus": 0.0}),
        ("SpikeNearestPairRule", {"A_minus": -0.01}),
        ("SpikeNearestTripletRule", {"A_minus": 0.02, "tau_slow": 40.0}),
    ],
)
def test_learning_follows_the_definition(precision, tolerance, varies, rule, extra):
    rng, shape = np.random.default_rng(1), (4, 18)
    connected, initial = rng.random(shape) < 0.7, rng.random(shape)
    delays = rng.integers(1, 6, shape).astype(float) if varies == "delay" else np.full(shape, 2.0)
    rates = rng.uniform(0.02, 0.1, shape) if varies == "A_plus" else np.full(shape, 0.06)
    p = {"tau_plus": 8.0, "tau_minus": 12.0} | extra  # traces are rescaled within the run
    trains = [1.0 + np.flatnonzero(rng.random(300) < 0.06) for _ in range(shape[0])]
    sim.setup(timestep=1.0, precision=precision)
    inputs = sim.Population(shape[0], sim.SpikeSourceArray(spike_times=trains))
    cells = sim.Population(shape[1], sim.IF_curr_exp(i_offset=np.linspace(0.6, 1.5, shape[1])))
    cells.record("spikes")
    timing = getattr(sim, rule)(A_plus=rates, **p)
    synapse = sim.STDPMechanism(
        timing, sim.AdditiveWeightDependence(), weight=initial, delay=delays
    )
    projection = sim.Projection(inputs, cells, sim.ArrayConnector(connected), synapse)
    sim.run(310.0)
    ids, times = cells.take_spikes()
    expected = np.zeros(shape)
    for i, j in np.argwhere(connected):
        post = times[(ids == j) & (times + delays[i, j] <= 310)]
        parameters, nearest = p | {"A_plus": rates[i, j]}, rule != "SpikePairRule"
        expected[i, j] = compute_expected_weight(
            trains[i], post, delays[i, j], initial[i, j], parameters, nearest
        )
    assert abs(expected - initial * connected).max() > 0.05
    np.testing.assert_allclose(projection.get_weights(), expected, rtol=0, atol=tolerance)


def test_time_constants_that_differ_between_synapses_are_rejected():
    sim.setup()
    cells = sim.Population(2, sim.IF_curr_exp())
    timing = sim.SpikePairRule(tau_plus=np.array([[10.0, 20.0], [30.0, 40.0]]))
    synapse = sim.STDPMechanism(timing, sim.AdditiveWeightDependence())
    sim.Projection(cells, cells, sim.AllToAllConnector(), synapse)
    with pytest.raises(UnsupportedError, match="same STDP time constants"):
        sim.run(1.0)


ACTIVATIONS = {
    "spike": lambda cells, inputs: inputs.feed(Spikes(np.array([0]), np.array([2001.0]))),
    "threshold": lambda cells, inputs: cells.set(v_thresh=np.full(cells.size, -66.0)),
    "parameter": lambda cells, inputs: cells.set(i_offset=5.0),
    "state": lambda cells, inputs: cells.initialize(v=0.0),
    "current": lambda cells, inputs: sim.DCSource(amplitude=5.0).inject_into(cells),
}


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("cause", ACTIVATIONS)
def test_inactive_blocks_resume_after_each_kind_of_change(cause, precision):
    sim.setup(timestep=1.0, precision=precision)
    inputs = sim.Population(1, sim.SpikeSourceArray(spike_times=[1.0]))
    cells = sim.Population(40, sim.IF_curr_exp(v_reset=-70.0))
    sim.Projection(inputs, cells, sim.AllToAllConnector(), sim.StaticSynapse(weight=10.0))
    cells.record("spikes")
    sim.run(2000.0)
    cells.take_spikes()
    assert cells.handle.kernels[0].data.is_inactive.all()
    ACTIVATIONS[cause](cells, inputs)
    sim.run(10.0)
    assert set(cells.take_spikes().ids) == set(range(40))


def run_noisy_network(runs):
    sim.setup(rng_seed=3)
    inputs = sim.Population(50, sim.SpikeSourcePoisson(rate=np.linspace(0, 100, 50)))
    cells = sim.Population(20, sim.IF_curr_exp())
    sim.NoisyCurrentSource(stdev=2.0, dt=0.7).inject_into(cells)
    synapse = sim.STDPMechanism(sim.SpikePairRule(), sim.AdditiveWeightDependence(), weight=0.1)
    sim.Projection(inputs, cells, sim.AllToAllConnector(), synapse)
    cells.record("v")
    for duration in runs:
        sim.run(duration)
    return get_signal(cells)


def test_split_runs_equal_one_run():
    np.testing.assert_array_equal(
        run_noisy_network([500.0]), run_noisy_network([0.1, 33.3, 0.0, 466.6])
    )


@pytest.mark.parametrize("rates", [np.full(400, 15000.0), np.linspace(5, 500, 400)])
def test_poisson_counts_are_poisson_and_respect_start_and_duration(rates):
    sim.setup()
    starts = np.where(np.arange(400) < 200, 20.0, 50.0)
    sources = sim.Population(400, sim.SpikeSourcePoisson(rate=rates, start=starts, duration=200.0))
    sources.record("spikes")
    sim.run(300.0)
    ids, times = sources.take_spikes()
    assert ((times > starts[ids]) & (times <= starts[ids] + 200)).all()
    means = rates * 0.2
    chi_squared = ((np.bincount(ids, minlength=400) - means) ** 2 / means).sum()
    assert 0.001 < stats.chi2.cdf(chi_squared, 400) < 0.999


class PerfectIntegrator(CellType):
    default_parameters: ClassVar = {"cm": 1.0, "i_offset": 0.0, "v_spike": 1.0, "v_reset": 0.0}
    default_initial_values: ClassVar = {"v": 0.0}
    recordable: ClassVar = ["spikes", "v"]
    units: ClassVar = {"v": "mV"}
    conductance_based = False

    @staticmethod
    def step(s, p, excitation, inhibition):
        v = s.v + p.dt * (p.i_offset + s.injected) / p.cm + excitation + inhibition
        s.v = where(v >= p.v_spike, p.v_reset, v)
        return v >= p.v_spike


def test_custom_cell_type_fires_at_closed_form_times():
    sim.setup(timestep=1.0)
    cells = sim.Population(2, PerfectIntegrator(i_offset=np.array([0.25, 0.125])))
    cells.record("spikes")
    sim.run(9.0)
    ids, times = cells.take_spikes()
    assert (ids.tolist(), times.tolist()) == ([0, 0, 1], [4.0, 8.0, 8.0])


def test_overflow_raises():
    sim.setup(precision="float32")
    inputs = sim.Population(1, sim.SpikeSourceArray(spike_times=[1.0]))
    cells = sim.Population(1, sim.IF_cond_exp(), label="flooded")
    synapse = sim.StaticSynapse(weight=1e30)
    sim.Projection(inputs, cells, sim.OneToOneConnector(), synapse, receptor_type="inhibitory")
    with pytest.raises(InputError, match="flooded was no longer finite"):
        sim.run(10.0)


def test_unknown_precision_is_rejected():
    with pytest.raises(InputError, match="Did you mean 'float"):
        sim.setup(precision="float16")


def test_population_too_large_for_memory_is_rejected():
    sim.setup()
    with pytest.raises(InputError, match="GB of memory"):
        sim.Population(10**12, sim.IF_curr_exp())


def test_second_process_loads_kernels_from_cache(tmp_path):
    script = """
import sys, snnexp.backends.numba as sim
sim.setup(timestep=float(sys.argv[1]))
cells = sim.Population(int(sys.argv[2]), sim.IF_curr_exp(i_offset=1.0))
sim.Projection(cells, cells, sim.AllToAllConnector(), sim.StaticSynapse(weight=0.1))
sim.run(10.0)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    first, second = (
        subprocess.check_output([sys.executable, "-c", script, *size], env=environment, text=True)
        for size in (["0.1", "10"], ["0.5", "300"])
    )
    assert "data saved" in first
    assert "data loaded" in second
    assert "data saved" not in second


@pytest.mark.parametrize(
    ("precision", "vector"), [("float64", "8 x double"), ("float32", "16 x f")]
)
def test_cell_kernel_is_one_vectorised_function(precision, vector):
    standard_step = inlined(IF_cond_exp.step)

    class Uncached(IF_cond_exp):  # cached code comes without its LLVM text
        @staticmethod
        def step(s, p, excitation, inhibition):
            return standard_step(s, p, excitation, inhibition)

    sim.setup(precision=precision)
    cells = sim.Population(1, Uncached())
    sim.run(1.0)
    code = cells.handle.kernels[0].compiled.inspect_llvm()
    assert f"fdiv contract <{vector}" in code
    assert "NRT_" not in code


def test_hodgkin_huxley_cell_far_below_rest_reaches_leak_equilibrium():
    sim.setup(0.1)
    cell = sim.Population(1, sim.HH_cond_exp(i_offset=-4.0, g_leak=0.01, e_rev_leak=-65.0))
    cell.record("v")
    sim.run(300)
    assert get_signal(cell)[-1, 0] == pytest.approx(-65 - 4 / 0.01, abs=0.01)
