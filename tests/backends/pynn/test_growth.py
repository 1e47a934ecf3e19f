"""Adding populations and projections, and changing delays, between runs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from snnexp.errors import UnsupportedError


def build_integrators(sim, size):
    cells = sim.Population(size, sim.IF_curr_delta(tau_m=1e12, v_thresh=1e3))
    cells.record("v")
    return cells


def get_jumps(cells):
    """Return (time, cell index, size) of each step of the membrane potential."""
    signal = cells.get_data("v").segments[0].analogsignals[0]
    jumps, times = np.diff(signal.magnitude, axis=0), signal.times.magnitude[1:]
    return [(times[row], cell, jumps[row, cell]) for row, cell in np.argwhere(abs(jumps) > 1e-6)]


def test_growth_keeps_spikes_in_transit(sim):
    early = sim.Population(1, sim.SpikeSourceArray(spike_times=[2.0, 3.0]))
    sources = sim.Population(2, sim.SpikeSourceArray(spike_times=[[1.5], [2.0]]))
    cells = build_integrators(sim, 2)
    sim.Projection(sources, cells, sim.OneToOneConnector(), sim.StaticSynapse(weight=1, delay=1))
    sim.run(2.0)
    new_sources = sim.Population(1, sim.SpikeSourceArray(spike_times=[1.0, 4.0]))
    new_cells = build_integrators(sim, 1)
    connector = sim.AllToAllConnector()
    late = sim.Projection(early, cells[:1], connector, sim.StaticSynapse(weight=2, delay=6))
    sim.Projection(new_sources, new_cells, connector, sim.StaticSynapse(weight=3, delay=0.5))
    sim.run(0.5)
    late.set(weight=4.0)
    sim.run(8.0)
    assert_allclose(get_jumps(cells), [(2.5, 0, 1), (3.0, 1, 1), (9.0, 0, 4)], atol=1e-6)
    assert_allclose(get_jumps(new_cells), [(4.5, 0, 3)], atol=1e-6)


def test_changed_delay_applies_from_the_last_step(sim):
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[1.5, 2.0, 3.0]))
    cells, synapse = build_integrators(sim, 2), sim.StaticSynapse(weight=1, delay=1)
    projection = sim.Projection(source, cells, sim.AllToAllConnector(), synapse)
    sim.run(2.0)
    projection.set(delay=np.array([[0.2, 7.0]]))
    sim.run(9.0)
    expected = [(2.2, 0, 1), (2.5, 0, 1), (2.5, 1, 1), (3.2, 0, 1), (9.0, 1, 1), (10.0, 1, 1)]
    assert_allclose(get_jumps(cells), expected, atol=1e-6)


def test_added_stdp_ignores_earlier_spikes(sim):
    source = sim.Population(1, sim.SpikeSourceArray(spike_times=[3.0, 10.0]))
    cell = sim.Population(1, sim.IF_curr_exp(i_offset=2.0, tau_refrac=100.0))
    cell.record("spikes")
    sim.run(5.0)
    sim.Population(2, sim.SpikeSourcePoisson(rate=100.0))
    rule = sim.SpikePairRule(tau_plus=20.0, A_plus=0.01, A_minus=0.0)
    stdp = sim.STDPMechanism(rule, sim.AdditiveWeightDependence(), weight=0.1, delay=1.0)
    projection = sim.Projection(source, cell, sim.OneToOneConnector(), stdp)
    sim.run(15.0)
    lag = cell.take_spikes().times[0] + 1.0 - 10.0
    assert_allclose(projection.get_weights(), 0.1 + 0.01 * np.exp(-lag / 20.0))


@pytest.mark.needs_nest
def test_nest_rejects_delay_beyond_its_buffers(load):
    sim = load("nest")
    sim.setup()
    cells = sim.Population(1, sim.IF_curr_exp())
    projection = sim.Projection(cells, cells, sim.OneToOneConnector())
    sim.run(1.0)
    with pytest.raises(UnsupportedError, match=r"setup\(max_delay=15\)"):
        projection.set(delay=15.0)
