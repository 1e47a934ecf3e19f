import numpy as np
import pytest

import snnexp.backends.numba as sim
from snnexp.errors import InputError
from snnexp.networks.recordings import collect_recordings
from snnexp.networks.system import Result


@pytest.fixture(autouse=True)
def session():
    sim.setup(timestep=1.0)
    yield
    sim.end()


def build_sources(label=None):
    times = [[5.0], [10.0, 30.0], [15.0], [35.0]]
    return sim.Population(4, sim.SpikeSourceArray(spike_times=times), label=label)


def test_recordings_equal_those_of_pynn():
    sources, cells = build_sources(), sim.Population(3, sim.IF_curr_exp(), label="cells")
    rule = sim.SpikePairRule(), sim.AdditiveWeightDependence(w_max=20.0)
    synapse = sim.STDPMechanism(*rule, weight=8.0)
    plastic = sim.Projection(sources, cells, sim.AllToAllConnector(), synapse)
    static = sim.Projection(sources, cells, sim.AllToAllConnector(), sim.StaticSynapse(weight=0.1))
    sources[[1, 3]].record("spikes")
    cells[1:].record("v", sampling_interval=2.0)
    sim.run(40)
    result = Result("", {}, **collect_recordings([sources, cells], [plastic, static]))

    ((label, (size, (ids, times))),) = result.layers.items()
    assert (label, size, result.start, result.duration) == ("population0", 2, 0, 40)
    assert (ids.tolist(), times.tolist()) == ([0, 0, 1], [10, 30, 35])
    assert result.neuron_indices[label].tolist() == [1, 3]
    values, neurons, *sampling = result.signals["cells"]["v"]
    assert (neurons.tolist(), sampling) == ([1, 2], [2.0, "mV", 0.0])
    assert np.array_equal(values, cells.get_data().segments[0].analogsignals[0].magnitude)
    ((label, weights),) = result.weights.items()
    expected = plastic.get("weight", format="list", with_address=False)
    assert (label, sorted(weights)) == ("population0 to cells", sorted(expected))
    assert np.ptp(weights) > 0


def test_start_is_the_time_of_a_late_record_call_and_labels_are_unique():
    early, late = build_sources("cells"), build_sources("cells")
    early.record("spikes")
    sim.run(20)
    late.record("spikes")
    sim.run(20)
    recordings = collect_recordings([early, late])
    assert (list(recordings["layers"]), recordings["start"]) == (["cells", "cells (2)"], 20)
    with pytest.raises(InputError, match="got PopulationView"):
        collect_recordings([early[:2]])
