"""Results are identical for every thread count, and for every storage of many synapses."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import snnexp.backends.numba as sim
from snnexp.backends.numba import delay_sorted
from snnexp.backends.numba.compiler.schedule import ModeSelector
from snnexp.errors import InputError
from snnexp.spikes import Spikes


@pytest.fixture
def small_tables(monkeypatch):
    monkeypatch.setattr(delay_sorted, "_MIN_SYNAPSE_COUNT", 1)
    monkeypatch.setattr(delay_sorted, "_MIN_SYNAPSES_PER_DELAY", 0)


def draw_uniform(low, high):
    return sim.RandomDistribution("uniform", (low, high))


def get_kernel_names():
    phases = sim.simulator.state.engine._schedule.phases
    return [kernel.compiled.__name__ for phase in phases for kernel in phase]


def run_mixed_network(threads, precision):
    """Return the spikes, potentials and weights of a chaotic network with every kind of kernel."""
    sim.setup(timestep=0.5, rng_seed=1, threads=threads, precision=precision)
    drive = sim.Population(1100, sim.SpikeSourcePoisson(rate=draw_uniform(500, 900)))
    cue = sim.Population(30, sim.SpikeSourceArray(spike_times=[5.0, 20.0, 60.0, 90.0]))
    cells = sim.Population(1100, sim.IF_curr_exp(tau_m=draw_uniform(15, 25)))
    output = sim.Population(600, sim.IF_cond_exp(i_offset=0.7))
    sim.NoisyCurrentSource(stdev=0.5, dt=1.0).inject_into(cells[400:900])

    def connect(pre, post, p, synapse, **options):
        return sim.Projection(pre, post, sim.FixedProbabilityConnector(p), synapse, **options)

    def build_stdp(**options):
        bounds = sim.MultiplicativeWeightDependence(0.0, 0.002)
        return sim.STDPMechanism(sim.SpikePairRule(), bounds, weight=0.001, **options)

    sim.Projection(drive, cells, sim.OneToOneConnector(), sim.StaticSynapse(weight=0.31))
    varied = sim.StaticSynapse(weight=draw_uniform(0, 0.1), delay=draw_uniform(0.5, 6))
    generated = sim.Projection(cells, cells, sim.FixedTotalNumberConnector(30_000), varied)
    shared = connect(
        cells[900:], cells, 0.1, sim.StaticSynapse(weight=-0.13), receptor_type="inhibitory"
    )
    connect(cells, output, 0.02, sim.TsodyksMarkramSynapse(weight=0.003, delay=1.0))
    dense = connect(cue, output, 0.8, build_stdp())
    sparse = connect(cells, output, 0.02, build_stdp(delay=draw_uniform(0.5, 3)))
    for population in drive, cells, output:
        population.record("spikes")
    cells[::50].record("v")
    sim.run(60.0)
    dense.set_weights(np.full((30, 2), 0.0005), np.array([3, 599]))
    shared.set(weight=draw_uniform(-0.2, -0.1))
    generated.set(weight=0.04)
    output.set(v_thresh=np.linspace(-52, -50, 600))
    sim.run(60.0)
    spikes = [array for p in (drive, cells, output) for array in p.take_spikes()]
    potentials = cells.get_data("v").segments[0].analogsignals[0].magnitude
    return [*spikes, potentials, dense.get_weights(np.arange(600)), sparse.get_weights()]


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_results_are_identical_for_every_thread_count(small_tables, precision):
    expected = run_mixed_network(1, precision)
    assert min(map(len, expected[:6])) > 500
    assert len(np.unique(expected[-1])) > 1000
    for threads in 2, 3, 16:
        for actual, reference in zip(run_mixed_network(threads, precision), expected, strict=True):
            np.testing.assert_array_equal(actual, reference)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("layout", ["generated", "listed", "merged"])
def test_potentials_equal_the_sum_of_arrived_weights(small_tables, layout, threads):
    rng, sizes = np.random.default_rng(0), (600, 40)
    sim.setup(timestep=1.0, threads=threads)
    inputs = sim.Population(300, sim.SpikeSourceArray())
    summing = sim.IF_curr_delta(tau_m=1e15, v_thresh=1e6, v_rest=0.0)
    targets = [sim.Population(size, summing, initial_values={"v": 0.0}) for size in sizes]
    projections = []
    for target in targets * (4 if layout == "merged" else 1) * 2:
        delay = 1.0 + len(projections) if layout == "merged" else draw_uniform(1, 12)
        connector = sim.FixedTotalNumberConnector(2000)
        connector = connector if layout == "generated" else sim.FixedProbabilityConnector(0.02)
        synapse = sim.StaticSynapse(weight=draw_uniform(0.1, 1), delay=delay)
        projections.append(sim.Projection(inputs, target, connector, synapse))
    assert all(bool(p.spec.generated) == (layout == "generated") for p in projections)
    for target in targets:
        target.record("v")
    expected = {target: np.zeros((80, target.size)) for target in targets}
    for start in 0, 10, 20:
        steps, ids = np.nonzero(rng.random((9, 300)) < 0.1)
        inputs.feed(Spikes(ids, start + 1.0 + steps))
        sim.run(10.0)
        if not start:
            names = get_kernel_names()
            assert ("_deliver_segments" in names) == (layout != "merged")
            assert names.count("deliver") == (1 + threads if layout == "merged" else 0)
        for projection in projections:
            pre, post, weight, delay = np.array(projection.get(["weight", "delay"], "list")).T
            spike, synapse = np.nonzero(ids[:, None] == pre)
            arrivals = (start + 1 + steps[spike] + delay[synapse]).astype(int)
            np.add.at(
                expected[projection.post], (arrivals, post[synapse].astype(int)), weight[synapse]
            )
        projections[start // 10].set(weight=draw_uniform(2, 3))  # while spikes are in transit
    sim.run(49.0)
    for target in targets:
        potentials = target.get_data("v").segments[0].analogsignals[0].magnitude
        np.testing.assert_allclose(potentials, expected[target].cumsum(axis=0), atol=1e-9)


@pytest.mark.parametrize("threaded_seconds", [25e-6, 2e-3], ids=["idle", "busy"])
def test_selector_loses_little_against_the_faster_mode(threaded_seconds):
    rng, selector, total_seconds, total_steps = np.random.default_rng(0), ModeSelector(), 0, 0
    while total_steps < 10**6:
        step_count = min(selector.get_chunk_steps(), 800)
        seconds = step_count * (threaded_seconds if selector.is_threaded else 50e-6)
        outlier = 0.03 * (rng.random() < 0.01)
        selector.add_timing(seconds + 3e-4 * selector.is_threaded + outlier, step_count)
        total_seconds, total_steps = total_seconds + seconds, total_steps + step_count
    assert total_seconds / total_steps < 1.1 * min(threaded_seconds, 50e-6)


def test_small_networks_use_one_partition():
    sim.setup()
    sim.Population(4000, sim.IF_curr_exp())
    sim.run(1.0)
    assert sim.simulator.state.engine.partitions.count == 1


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", 10**6])
def test_invalid_thread_count_is_rejected(threads):
    with pytest.raises(InputError, match="threads must be an integer from 1"):
        sim.setup(threads=threads)


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_interrupt_ends_a_threaded_run():
    script = """
import snnexp.backends.numba as sim
sim.setup(threads=2)
sim.Population(20000, sim.IF_curr_exp(i_offset=1.0))
sim.run(10.0)
print(flush=True)
sim.run(1e9)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
