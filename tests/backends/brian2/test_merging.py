"""Merged projections behave as separate ones."""

import numpy as np
import pytest

import snnexp.backends.brian2 as sim
from snnexp.backends.brian2 import merging


def simulate_network():
    """Return the number of Brian2 synapse objects, the spike times and the weights."""
    sim.setup(timestep=1.0, target="numpy")
    cells = sim.Population(12, sim.IF_curr_exp(i_offset=np.linspace(1.5, 4, 12)))
    cells.record("spikes")
    projections = []
    for index in range(5):
        rule = sim.SpikePairRule(tau_plus=10.0 + index, A_plus=0.05, A_minus=0.04)
        synapse = sim.STDPMechanism(
            rule, sim.AdditiveWeightDependence(), weight=0.1 * index + 0.2, delay=1.0 + index
        )
        pre, post = cells[index : index + 3], cells[9 - index :]
        projections.append(sim.Projection(pre, post, sim.AllToAllConnector(), synapse))
    sim.run(30.0)
    projections[3].set(weight=0.9)
    sim.run(30.0)
    weights = np.concatenate([projection.get_weights().ravel() for projection in projections])
    block_count = sum(len(projection.handle.blocks) for projection in projections)
    return block_count, cells.take_spikes().times, weights


def test_merged_projections_give_same_spikes_and_weights(monkeypatch):
    merged_count, times, weights = simulate_network()
    monkeypatch.setattr(merging, "_MAX_UNMERGED_COUNT", 5)
    separate_count, expected_times, expected_weights = simulate_network()
    assert (merged_count, separate_count) == (1, 5)
    assert times.tolist() == expected_times.tolist()
    assert weights == pytest.approx(expected_weights)
    assert len(np.unique(weights)) > 30
