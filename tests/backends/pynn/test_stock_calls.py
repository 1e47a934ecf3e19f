"""Calls that stock PyNN accepts: signed lists, spike times, recorded noise, native models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from snnexp.errors import UnsupportedError


def get_signal(cells, name):
    return cells.get_data(name).segments[0].analogsignals[0].magnitude


def test_signed_weights_select_their_receptors(sim):
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[1.0, 3.0]))
    cells = sim.Population(2, sim.IF_cond_exp(tau_syn_E=1e9, tau_syn_I=1e9))
    cells.record(["gsyn_exc", "gsyn_inh"])
    connector = sim.FromListConnector([(0, 0, 0.001, 0.5), (0, 1, -0.002, 0.5)])
    projection = sim.Projection(source, cells, connector)
    sim.run(2.0)
    projection.set(weight=[-0.003, -0.004])
    sim.run(2.0)
    assert_allclose(projection.get_weights(), [[-0.003, -0.004]])
    assert_allclose(get_signal(cells, "gsyn_exc")[-1], [0.001, 0.0], atol=1e-9)
    assert_allclose(get_signal(cells, "gsyn_inh")[-1], [0.003, 0.006], atol=1e-9)
    with pytest.raises(sim.errors.ConnectionError, match="Weights must be"):
        sim.Projection(source, cells, connector, receptor_type="excitatory")


def test_spike_times_set_cell_by_cell(sim):
    sources = sim.Population(3, sim.SpikeSourceArray(spike_times=[0.0]))
    sources.record("spikes")
    sources[1].spike_times = [0.5]
    assert_allclose(sources[1].spike_times.value, [0.5])
    sim.run(1.0)
    sources[2].spike_times = [1.5, 1.7]
    sim.run(1.0)
    assert_allclose(sources.take_spikes(), [[0, 2, 1, 2, 2], [0.1, 0.1, 0.5, 1.5, 1.7]])


def test_recorded_noise_is_the_mean_injected_current(sim):
    cells = sim.Population(3, sim.IF_curr_exp(tau_m=1e6, cm=1.0))
    cells.record("v")
    noise = sim.NoisyCurrentSource(mean=0.5, stdev=1.0, start=1.0, dt=0.2)
    noise.inject_into(cells)
    noise.record()
    sim.run(2.0)
    sim.run(2.0)
    expected = np.diff(get_signal(cells, "v").mean(axis=1)) / 0.1
    assert expected.std() > 0.1
    assert_allclose(noise.get_data().magnitude[:-1, 0], expected, atol=1e-4)


def test_native_model_is_rejected_by_name(sim):
    with pytest.raises(UnsupportedError, match="cannot run native_cell_type"):
        sim.native_cell_type("iaf_psc_alpha")
