"""The standard PyNN API: views, assemblies, Neo data, reset, current sources."""

import neo
import numpy as np
import pyNN.mock
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from snnexp.errors import InputError, UnsupportedError

CONNECTORS = {
    "all": lambda sim, rng: sim.AllToAllConnector(allow_self_connections=False),
    "one to one": lambda sim, rng: sim.OneToOneConnector(),
    "probability": lambda sim, rng: sim.FixedProbabilityConnector(0.4, rng=rng),
    "number pre": lambda sim, rng: sim.FixedNumberPreConnector(3, rng=rng),
    "number post": lambda sim, rng: sim.FixedNumberPostConnector(9, rng=rng),
    "distance": lambda sim, rng: sim.DistanceDependentProbabilityConnector("exp(-d/3)", rng=rng),
    "list": lambda sim, rng: sim.FromListConnector([(3, 1, 0.5, 2.0), (0, 0, 0.2, 1.0)]),
}


def get_voltages(cells, segment=0):
    return cells.get_data("v").segments[segment].analogsignals[0].magnitude


@pytest.mark.parametrize("connector", CONNECTORS)
@pytest.mark.parametrize("weight", ["random", "0.1 + 0.01 * d"])
def test_connections_match_stock_pynn(sim, connector, weight):
    def list_connections(module):
        module.setup(timestep=0.1, min_delay=0.1)
        rng = sim.NumpyRNG(3)
        weights = sim.RandomDistribution("uniform", (0, 1), rng) if weight == "random" else weight
        cells = module.Population(8, module.IF_cond_exp())
        synapse = module.StaticSynapse(weight=weights, delay=0.5)
        ends = cells[1:], cells[:6]
        instance = CONNECTORS[connector](sim, rng)
        projection = module.Projection(*ends, instance, synapse, receptor_type="excitatory")
        return sorted(projection.get(["weight", "delay"], "list"))

    assert_allclose(list_connections(sim), list_connections(pyNN.mock))


def test_projection_between_assemblies_of_views(sim):
    first, second = (sim.Population(3, sim.IF_curr_delta(tau_m=1e12)) for _ in range(2))
    sources = [sim.Population(2, sim.SpikeSourceArray(spike_times=[[1.0], []])) for _ in range(2)]
    weights = np.arange(16.0).reshape(4, 4) / 4
    projection = sim.Projection(
        sources[1] + sources[0],
        second[[0, 2]] + first[1:],
        sim.AllToAllConnector(),
        sim.StaticSynapse(weight=1.0),
    )
    first[1:][1:].initialize(v=-70.0)
    (first + second).record("v")
    sim.run(0.5)
    projection.set(weight=weights)
    sim.run(2)
    jumps = weights[0] + weights[2]
    assert_allclose(get_voltages(second)[-1] + 65, [jumps[0], 0, jumps[1]], atol=1e-9)
    assert_allclose(get_voltages(first[1:])[-1] + 65, [jumps[2], jumps[3] - 5])
    assert (first + second).get_data().segments[0].analogsignals[0].shape == (26, 6)


def test_parameters_are_read_and_set_through_views_and_cells(sim):
    cells = sim.Population(4, sim.IF_cond_exp(tau_m=lambda i: 10.0 + i))
    sim.run(1)
    cells[::2].set(cm=0.5)
    cells[3].tau_m = 30.0
    assert_allclose(cells.get(["tau_m", "cm"]), [[10, 11, 12, 30], [0.5, 1, 0.5, 1]])
    assert cells[2].cm == 0.5
    with pytest.raises(sim.errors.NonExistentParameterError):
        cells.set(tau=1.0)


def test_spike_times_are_rounded_up_and_can_be_set_between_runs(sim):
    sources = sim.Population(2, sim.SpikeSourceArray(spike_times=[[0.3, 1.01, 1.05], [4.0]]))
    sources.record("spikes")
    sim.run(2)
    sources[:1].set(spike_times=[3.0])
    sim.run(3)
    trains = sources.get_data().segments[0].spiketrains
    assert [train.magnitude.tolist() for train in trains] == [[0.3, 1.1, 1.1, 3.0], [4.0]]
    assert sorted(sources.get_spike_counts().values()) == [1, 4]
    assert sources[1].spike_times.value.tolist() == [4.0]


def test_signals_continue_across_runs_and_clears(sim):
    cells = sim.Population(3, sim.IF_curr_exp(i_offset=[0.1, 0.2, 0.3]))
    cells[1:].record("v", sampling_interval=0.5)
    for start, lengths in [(0, [0.1, 0.6, 1.3]), (2, [250.0, 0.2])]:
        for length in lengths:
            sim.run(length)
        v = cells.get_data(clear=True).segments[0].analogsignals[0]
        t = np.arange(start, start + sum(lengths) + 0.01, 0.5)
        assert_allclose(v.times.magnitude, t)
        assert_allclose(v.magnitude, -65 - np.outer(np.expm1(-t / 20), [4, 6]))


def test_recording_can_start_late_and_stop(sim):
    cells = sim.Population(2, sim.IF_curr_exp(i_offset=0.1))
    cells[:1].record("v")
    sim.run(1)
    cells.record("v")
    sim.run(1)
    v = get_voltages(cells)
    assert np.isnan(v[:11, 1]).all()
    assert_array_equal(v[11:, 0], v[11:, 1])
    cells.record(None)
    sim.run(1)
    assert not cells.get_data().segments[0].analogsignals


def test_reset_repeats_a_run_exactly(sim):
    sources = sim.Population(1, sim.SpikeSourceArray(spike_times=[2.0, 9.0, 19.5]))
    cells = sim.Population(1, sim.IF_curr_exp(i_offset=1.0), initial_values={"v": -55.0})
    rule = sim.SpikePairRule(A_plus=0.1), sim.AdditiveWeightDependence()
    synapse = sim.STDPMechanism(*rule, weight=0.5, delay=2.0)
    projection = sim.Projection(sources, cells, sim.OneToOneConnector(), synapse)
    cells.record(["spikes", "v"])
    sim.run(20)
    assert projection.get_weights() > 0.5
    sim.reset()
    assert (sim.get_current_time(), projection.get_weights()) == (0, 0.5)
    sim.run(20)
    assert_array_equal(get_voltages(cells, 0), get_voltages(cells, 1))


def test_current_source_waveforms(sim):
    t = np.arange(300) / 10
    is_active = (t >= 5) & (t < 20)
    sine_parameters = {"amplitude": 0.2, "offset": 0.1, "frequency": 80.0, "phase": 90.0}
    sources = [
        (sim.DCSource(amplitude=0.5, start=5.0, stop=20.0), 0.5 * is_active),
        (
            sim.StepCurrentSource(times=[5.0, 20.0], amplitudes=[0.3, -0.2]),
            0.3 * is_active - 0.2 * (t >= 20),
        ),
        (
            sim.ACSource(start=5.0, stop=20.0, **sine_parameters),
            is_active * (0.1 + 0.2 * np.cos(2 * np.pi * 0.08 * (t - 5))),
        ),
    ]
    cells = sim.Population(3, sim.IF_curr_exp(tau_m=1e6))  # so that v integrates the current
    for cell, (source, _) in zip(cells, sources, strict=True):
        cell.inject(source)
        source.record()
    cells.record("v")
    sim.run(5)
    sim.run(25)
    for v, (source, expected) in zip(get_voltages(cells).T, sources, strict=True):
        assert_allclose(np.diff(v) * 10, expected, atol=1e-4)
        assert_allclose(source.get_data().magnitude[:-1, 0], expected, atol=1e-12)


def test_current_can_be_added_and_changed_between_runs(sim):
    cells = sim.Population(1, sim.IF_curr_exp(tau_m=1e6))
    cells.record("v")
    sim.run(1)
    source = sim.DCSource(amplitude=1.0)
    cells.inject(source)
    sim.run(1)
    source.amplitude = 2.0
    sim.run(1)
    expected = np.repeat([0, 1, 2], [12, 10, 8])  # a change takes two steps to arrive
    assert_allclose(np.diff(get_voltages(cells)[:, 0]) * 10, expected, atol=1e-4)


def test_noisy_current_is_independent_per_cell(sim):
    cells = sim.Population(300, sim.IF_curr_exp(tau_m=1e6))
    cells.inject(sim.NoisyCurrentSource(mean=0.5, stdev=0.2, start=1.0, stop=5.0, dt=1.0))
    cells.record("v")
    sim.run(6)
    currents = np.diff(get_voltages(cells), axis=0) * 10
    assert_allclose(currents[np.r_[:10, 50:60]], 0, atol=1e-4)
    intervals = currents[10:50].reshape(4, 10, -1)
    assert np.ptp(intervals, axis=1).max() < 1e-4
    assert_allclose([intervals.mean(), intervals.std(axis=2).mean()], [0.5, 0.2], atol=0.025)


def test_end_writes_files_and_leaves_recordings_readable(sim, tmp_path):
    cells = sim.Population(1, sim.IF_curr_exp(i_offset=2.0))
    cells.record("spikes", to_file=str(tmp_path / "cells.pkl"))
    sim.run(10)
    sim.end()
    written = neo.io.PickleIO(str(tmp_path / "cells.pkl")).read_block()
    for block in (written, cells.get_data()):
        assert block.segments[0].spiketrains[0].magnitude.tolist() == [9.5]


def test_invalid_input_errors_name_cause(sim):
    with pytest.raises(InputError, match="Did you mean 'timestep'"):
        sim.setup(time_step=1.0)
    with pytest.raises(UnsupportedError, match="LIF, CondAlpha"):
        sim.Population(1, sim.PointNeuron(sim.LIF(), AMPA=sim.AlphaPSR()))
    for parameters in ({"tau_m": 0.0}, {"v_reset": -40.0}, {"cm": np.nan}):
        with pytest.raises(sim.errors.InvalidParameterValueError, match=next(iter(parameters))):
            sim.Population(1, sim.IF_curr_exp(**parameters))
    for times in ([2.0, 1.0], [-1.0]):
        with pytest.raises(sim.errors.InvalidParameterValueError, match="spike_times"):
            sim.Population(1, sim.SpikeSourceArray(spike_times=times))
    cells = sim.Population(1, sim.IF_curr_exp())
    with pytest.raises(sim.errors.ConnectionError, match="min_delay"):
        sim.Projection(cells, cells, sim.OneToOneConnector(), sim.StaticSynapse(delay=0.01))
    with pytest.raises(InputError, match="synapse type"):
        sim.Projection(cells, cells, sim.OneToOneConnector(), pyNN.mock.StaticSynapse(delay=1.0))
    synapse = sim.TsodyksMarkramSynapse()
    projection = sim.Projection(cells, cells, sim.OneToOneConnector(), synapse)
    sim.run(1)
    with pytest.raises(UnsupportedError, match="change U after run"):
        projection.set(U=0.1)
    sim.setup()
    with pytest.raises(InputError, match="earlier setup"):
        sim.Projection(cells, cells, sim.OneToOneConnector())
