"""The matrix layout for varied delays gives the same results as the lists of synapses."""

import numpy as np
import pytest

import snnexp.backends.numba as sim
from snnexp.backends.numba import storage
from snnexp.spikes import Spikes

SHAPE = (24, 46)
STEP_COUNT = 400  # traces decay to 0 in the silent interval, so targets leave the recent list


def build_synapse(model, weights, delays):
    if model == "static":
        return sim.StaticSynapse(weight=weights, delay=delays)
    if model == "triplet":
        timing = sim.SpikeNearestTripletRule(tau_plus=4.0, tau_minus=3.0, A_plus=0.2, A_minus=0.05)
        dependence = sim.AdditiveWeightDependence()
    else:
        timing = sim.SpikePairRule(4.0, 3.0, A_plus=0.05, A_minus=weights / 10)
        dependence = sim.GutigWeightDependence(mu_plus=0.4, mu_minus=0.6)
    return sim.STDPMechanism(timing, dependence, weight=weights, delay=delays)


def simulate(model):
    """Return the storage class, the output spikes and the weights, with updates between runs."""
    rng = np.random.default_rng(0)
    sim.setup(timestep=1.0, precision="float32")
    inputs = sim.Population(SHAPE[0], sim.SpikeSourceArray())
    cells = sim.Population(SHAPE[1], sim.IF_curr_exp(v_thresh=np.linspace(-60, -20, SHAPE[1])))
    cells.record("spikes")
    synapse = build_synapse(model, rng.random(SHAPE), rng.choice([1.0, 2.0, 5.0, 11.0], SHAPE))
    connector = sim.ArrayConnector(rng.random(SHAPE) < 0.85)
    projection = sim.Projection(inputs, cells, connector, synapse)
    fires = rng.random((STEP_COUNT, SHAPE[0])) < 0.1
    fires[100:300], fires[49, :8] = False, True  # the updates reach spikes that are in transit
    steps, ids = np.nonzero(fires)
    inputs.feed(Spikes(ids, steps + 1.0))
    sim.run(50.0)
    projection.set_weights(rng.random((SHAPE[0], 3)), np.array([0, 7, 45]))
    if model == "static":
        projection.set(delay=rng.integers(1, 20, SHAPE).astype(float))
    else:
        projection.set(A_plus=rng.uniform(0.05, 0.2, SHAPE))
    sim.run(STEP_COUNT - 50.0)
    _, (synapse_set, _) = projection.handle.blocks[0]
    return type(synapse_set.groups[0][1].storage), cells.take_spikes(), projection.get_weights()


@pytest.mark.parametrize("model", ["static", "triplet", "gutig"])
def test_delay_matrix_equals_sparse_storage(model, monkeypatch):
    layout, spikes, weights = simulate(model)
    monkeypatch.setattr(storage, "_MAX_MATRIX_DELAY", 0)
    expected_layout, expected_spikes, expected_weights = simulate(model)
    assert (layout, expected_layout) == (storage.DelayMatrixStorage, storage.SparseStorage)
    assert np.count_nonzero(spikes.times > 300) > 50
    np.testing.assert_array_equal(spikes, expected_spikes)
    np.testing.assert_array_equal(weights, expected_weights)
