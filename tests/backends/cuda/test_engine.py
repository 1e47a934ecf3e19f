"""cuda against numba, whose arithmetic it shares: scheduling, batches and the fixed-point sums."""

from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from snnexp import lanes
from snnexp.backends.cuda import engine, recorders, static
from snnexp.backends.numba.cells import CellType
from snnexp.backends.numba.nonlinear import exp
from snnexp.errors import InputError, UnsupportedError
from snnexp.networks.timeline import IndependentTimeline
from snnexp.spikes import Spikes

MODELS = ["StaticSynapse", "TsodyksMarkramSynapse", "STDPMechanism", "MultiQuantalSynapse"]


def build_synapse(sim, model, **values):
    if model == "STDPMechanism":
        rule = sim.SpikeNearestTripletRule(A_plus=0.1, A_minus=0.05)
        return sim.STDPMechanism(rule, sim.MultiplicativeWeightDependence(0.0, 3.0), **values)
    return getattr(sim, model)(**values)


def build_network(sim, model="StaticSynapse", size=9, max_delay=4, **options):
    """Return a recurrent network with a convolution, whose input synapses are of `model`."""
    rng = np.random.default_rng(0)
    sim.setup(timestep=1.0, **options)
    sources = sim.Population(size, sim.SpikeSourceArray(), label="input")
    cell_type = sim.IF_curr_exp(tau_m=rng.uniform(10, 20, size), v_thresh=-60.0, tau_refrac=1.0)
    cells = sim.Population(size, cell_type, label="cells")
    output = sim.Population(3 * size, sim.IF_curr_delta(v_thresh=-62.0), label="output")
    probability = min(0.7, 20 / size)

    def connect(pre, model, max_weight, receptor):
        values = {
            "weight": max_weight * rng.random((size, size)),
            "delay": rng.integers(1, max_delay + 1, (size, size)).astype(float),
        }
        connector = sim.ArrayConnector(rng.random((size, size)) < probability)
        synapse = build_synapse(sim, model, **values)
        return sim.Projection(pre, cells, connector, synapse, None, receptor)

    projection = connect(
        sources, model, 2.0 if model in ("StaticSynapse", "STDPMechanism") else 9.0, "excitatory"
    )
    connect(cells, "StaticSynapse", 0.2, "excitatory")
    connect(cells, "StaticSynapse", -0.6, "inhibitory")
    connector = sim.ConvolutionConnector(rng.random((3, 1, 1, 3)), (size, 1, 1), padding=(1, 0))
    sim.Projection(cells, output, connector, sim.StaticSynapse(delay=2.0))
    return sources, cells, output, projection


def draw_spikes(size, step_count, seed=0):
    steps, ids = np.nonzero(np.random.default_rng(seed).random((step_count, size)) < 0.15)
    return Spikes(ids, steps + 1.0)


def simulate_network(sim, durations=(40,), **options):
    sources, cells, output, projection = build_network(sim, **options)
    sources.feed(draw_spikes(sources.size, sum(durations)))
    output.record("spikes")
    cells.record(["spikes", "v"])
    for duration in durations:
        sim.run(duration)
    v = cells.get_data("v").segments[0].analogsignals[0].magnitude
    spikes = output.take_spikes()
    assert len(spikes.ids) > 10
    return np.c_[spikes], v, projection.get_weights()


@pytest.mark.parametrize("model", MODELS)
def test_concurrent_blocks_match_numba(concurrent_cuda, load, has_gpu, model):
    options = {"model": model, "size": 700 if has_gpu else 9}
    actual, expected = (simulate_network(s, **options) for s in (concurrent_cuda, load("numba")))
    for values, reference in zip(actual, expected, strict=True):
        assert_allclose(values, reference, rtol=0, atol=1e-8)


@pytest.mark.parametrize("model", MODELS)
def test_results_do_not_depend_on_launches_or_barriers(cuda, monkeypatch, model):
    expected = simulate_network(cuda, model=model, precision="float32")
    monkeypatch.setattr(engine, "_MAX_LAUNCH_STEPS", 7)
    monkeypatch.setattr(static, "_MAX_WARP_ROW_LENGTH", 0)
    actual = simulate_network(cuda, (1, 22, 17), model=model, precision="float32")
    for values, reference in zip(actual, expected, strict=True):
        assert_array_equal(values, reference)


def show_samples(sim, sample_count, is_sampled=False, **options):
    sources, cells, output, _ = build_network(sim, **options)
    if is_sampled:
        cells.record("v")
    timeline = IndependentTimeline(sim, [sources, cells, output], 16.0, ["cells", "output"])
    stimuli = [{"input": draw_spikes(sources.size, 13, seed)} for seed in range(sample_count)]
    responses = timeline.show(stimuli) + timeline.show(stimuli[:1])
    trains = [np.c_[spikes].tolist() for response in responses for spikes in response.values()]
    assert sum(map(len, trains)) > 5 * sample_count
    return trains


@pytest.mark.parametrize("model", MODELS[:2])
def test_concurrent_batch_matches_numba(concurrent_cuda, load, has_gpu, model):
    sample_counts, size = ((3, 500), 100) if has_gpu else ((3,), 9)
    for sample_count in sample_counts:
        actual, expected = (
            show_samples(sim, sample_count, model=model, size=size)
            for sim in (concurrent_cuda, load("numba"))
        )
        assert actual == expected


def test_batch_is_repeated_if_its_log_overflows(cuda, monkeypatch):
    expected = show_samples(cuda, 3)
    monkeypatch.setattr(recorders, "_BATCH_LOG_LENGTH", 2)
    assert show_samples(cuda, 3) == expected


def test_samples_with_recorded_signals_run_in_sequence(cuda):
    assert show_samples(cuda, 3, is_sampled=True) == show_samples(cuda, 3)


def test_generated_synapses_match_numba(cuda, load):
    def simulate_generated(sim):
        sim.setup(timestep=1.0)
        cells = sim.Population(300, sim.IF_curr_exp(i_offset=np.linspace(0, 9, 300)))
        weight = sim.RandomDistribution("uniform", (0, 1))
        synapse = sim.StaticSynapse(weight=weight, delay=sim.RandomDistribution("uniform", (1, 4)))
        projection = sim.Projection(cells, cells, sim.FixedTotalNumberConnector(3000), synapse)
        assert projection.spec.generated
        cells.record("v")
        sim.run(12.0)
        return cells.get_data().segments[0].analogsignals[0].magnitude

    assert_allclose(simulate_generated(cuda), simulate_generated(load("numba")), rtol=0, atol=1e-9)


def test_noise_currents_match_numba(cuda, load):
    def simulate_noise(sim):
        sim.setup(timestep=1.0)
        cells = sim.Population(4, sim.IF_curr_exp())
        sim.NoisyCurrentSource(mean=0.1, stdev=0.3, dt=3.0).inject_into(cells[1:])
        sim.DCSource(amplitude=0.2, start=4.0).inject_into(cells[:2])
        cells.record("v")
        for duration in 1, 1, 9, 20:
            sim.run(duration)
        return cells.get_data().segments[0].analogsignals[0].magnitude

    assert_allclose(simulate_noise(cuda), simulate_noise(load("numba")), rtol=0, atol=1e-9)


@pytest.mark.parametrize(("mean", "step_count"), [(0.02, 400), (1.5, 50), (1200, 2)])
def test_poisson_counts_follow_the_distribution(cuda, mean, step_count):
    cuda.setup(timestep=1.0)
    sources = cuda.Population(30, cuda.SpikeSourcePoisson(rate=1000 * mean))
    sources.record("spikes")
    cuda.run(step_count)
    ids, times = sources.take_spikes()
    counts = np.bincount(ids + 30 * (times.astype(int) - 1), minlength=30 * step_count)
    # The randomized distribution function of a discrete variable is uniform.
    jitter = np.random.default_rng(0).random(len(counts)) * stats.poisson.pmf(counts, mean)
    assert stats.kstest(stats.poisson.cdf(counts, mean) - jitter, "uniform").pvalue > 0.01
    assert abs(counts.mean() - mean) < 4 * np.sqrt(mean / len(counts))


def build_summing_cell(sim, weights, delay=3.0):
    """Return a cell without leak and its projections, whose source fires at 1 and 3 ms."""
    sim.setup(timestep=1.0)
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[1.0, 3.0]))
    cell_type = sim.IF_curr_delta(tau_m=1e18, v_rest=0.0, v_thresh=1e20)
    cell = sim.Population(1, cell_type, initial_values={"v": 0.0})
    cell.record("v")
    synapses = (sim.StaticSynapse(weight=weight, delay=delay) for weight in weights)
    return cell, [sim.Projection(source, cell, sim.OneToOneConnector(), s) for s in synapses]


def test_larger_weight_rescales_the_input_in_transit(cuda):
    cell, (projection,) = build_summing_cell(cuda, [0.3])
    cuda.run(2.0)
    projection.set(weight=1000.0)
    cuda.run(5.0)
    v = cell.get_data().segments[0].analogsignals[0].magnitude.ravel()
    assert_allclose(v, [0, 0, 0, 0, 0.3, 0.3, 1000.3, 1000.3], rtol=0, atol=1e-9)


def test_weights_beyond_the_fixed_point_range_are_rejected(cuda):
    build_summing_cell(cuda, [1e12, 1e-3])
    with pytest.raises(UnsupportedError, match=r"cannot resolve a weight of 0\.001"):
        cuda.run(1.0)


def test_delay_beyond_the_index_range_is_rejected(cuda):
    build_summing_cell(cuda, [1.0], delay=2e9)
    with pytest.raises(UnsupportedError, match=r"Delays of up to .* exceed cuda's limit"):
        cuda.run(1.0)


def test_overflow_names_the_population(cuda):
    cuda.setup(precision="float32")
    source = cuda.Population(1, cuda.SpikeSourceArray(spike_times=[0.1]))
    cell = cuda.Population(1, cuda.IF_cond_exp(), label="diverging")
    cuda.Projection(source, cell, cuda.OneToOneConnector(), cuda.StaticSynapse(weight=1e30))
    with pytest.raises(InputError, match="diverging was no longer finite"):
        cuda.run(1.0)


def test_network_beyond_the_device_memory_is_rejected_before_building(cuda, monkeypatch):
    cuda.setup()
    cells = cuda.Population(10, cuda.IF_curr_exp())
    cuda.Projection(cells, cells, cuda.AllToAllConnector())
    monkeypatch.setattr(cuda.get_device(), "get_free_bytes", lambda: 1000)
    monkeypatch.setattr(engine, "build_population", None)
    with pytest.raises(InputError, match=r"The 100 synapses would need about .* of GPU memory"):
        cuda.run(1.0)


class ExponentialGrowth(CellType):
    """v(t) = exp(rate * t), with a reset to 1 at v = 10."""

    default_parameters: ClassVar = {"rate": 0.1}
    default_initial_values: ClassVar = {"v": 1.0}
    recordable: ClassVar = ["spikes", "v"]
    units: ClassVar = {"v": "mV"}
    conductance_based = False

    @staticmethod
    def step(s, p, excitation, inhibition):
        v = s.v * exp(p.rate * p.dt)
        is_below = lanes.where(v < 10, 1, 0) > 0
        s.v = lanes.where(is_below, v, 1)
        return ~is_below


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_custom_cell_type_fires_at_closed_form_times(cuda, precision):
    cuda.setup(timestep=1.0, precision=precision)
    cells = cuda.Population(2, ExponentialGrowth(rate=np.array([0.5, 0.25])))
    cells.record("spikes")
    cuda.run(11.0)
    ids, times = cells.take_spikes()
    assert (ids.tolist(), times.tolist()) == ([0, 0, 1], [5.0, 10.0, 10.0])


def test_gap_junctions_are_rejected_by_name(cuda):
    cuda.setup()
    cells = cuda.Population(2, cuda.HH_cond_exp())
    with pytest.raises(UnsupportedError, match="cuda cannot run ElectricalSynapse"):
        cuda.Projection(cells, cells, cuda.AllToAllConnector(), cuda.ElectricalSynapse(weight=1))
