"""The compiled calls between samples match the general ones, and reject the same input."""

import numpy as np
import pytest

import snnexp.backends.numba as sim
from snnexp.errors import InputError
from snnexp.spikes import Spikes

SHAPE = (20, 30)


@pytest.fixture(params=[("float64", 1), ("float32", 1), ("float32", 5)], ids=str)
def plastic(request):
    precision, max_delay = request.param
    sim.setup(timestep=1.0, precision=precision)
    inputs = sim.Population(SHAPE[0], sim.SpikeSourceArray(spike_times=[2.0, 9.0]))
    cells = sim.Population(SHAPE[1], sim.IF_curr_exp(i_offset=3.0))
    synapse = sim.STDPMechanism(sim.SpikePairRule(), sim.AdditiveWeightDependence(), weight=0.5)
    projection = sim.Projection(inputs, cells, sim.FixedProbabilityConnector(0.85), synapse)
    projection.set(delay=np.random.default_rng(0).integers(1, max_delay + 1, SHAPE).astype(float))
    sim.run(20.0)
    return projection


def test_columns_agree_with_the_whole_matrix_and_survive_a_reset(plastic):
    targets, before = np.array([17, 3]), plastic.get_weights()
    np.testing.assert_array_equal(plastic.get_weights(targets), before[:, targets])
    new = np.random.default_rng(0).integers(1, 9, (SHAPE[0], 2)) / 8
    plastic.set_weights(new, targets)
    expected = before.copy()
    expected[:, targets] = new * (before[:, targets] > 0)
    np.testing.assert_array_equal(plastic.get_weights(), expected)
    sim.reset()
    np.testing.assert_array_equal(plastic.get_weights(targets), expected[:, targets])


@pytest.mark.parametrize("weight", [np.nan, -0.1, 1.1])
def test_invalid_weights_change_nothing(plastic, weight):
    before = plastic.get_weights()
    with pytest.raises(sim.errors.ConnectionError):
        plastic.set_weights(np.tile([0.25, weight], (SHAPE[0], 1)), np.array([0, 1]))
    np.testing.assert_array_equal(plastic.get_weights(), before)


@pytest.mark.parametrize("target", [-1, SHAPE[1]])
def test_invalid_targets_are_rejected(plastic, target):
    with pytest.raises(InputError, match="indices below"):
        plastic.get_weights(np.array([0, target]))
    with pytest.raises(InputError, match="indices below"):
        plastic.set_weights(np.zeros((SHAPE[0], 2)), np.array([0, target]))


@pytest.mark.parametrize(
    ("ids", "times"),
    [
        ([0, 3], [11, 12]),
        ([-1, 0], [11, 12]),
        ([1, 1], [11, 11]),
        ([0, 1], [10, 11]),
        ([0, 1], [11, np.nan]),
        ([0, 1], [11, np.inf]),
    ],
)
def test_invalid_spikes_are_rejected(ids, times):
    sim.setup(timestep=1.0)
    inputs = sim.Population(3, sim.SpikeSourceArray())
    sim.run(10.0)
    with pytest.raises(InputError):
        inputs.feed(Spikes(np.array(ids), np.array(times, float)))


def test_feed_and_set_copy_their_arguments():
    sim.setup(timestep=1.0)
    inputs = sim.Population(3, sim.SpikeSourceArray())
    cells = sim.Population(3, sim.IF_curr_exp())
    inputs.record("spikes")
    ids, thresholds = np.array([2, 0]), np.full(3, -40.0)
    inputs.feed(Spikes(ids, np.array([1.0, 2.0])))
    cells.set(v_thresh=thresholds)
    ids[:], thresholds[:] = 10**9, 0
    sim.run(5.0)
    assert inputs.take_spikes().ids.tolist() == [2, 0]
    assert cells.get("v_thresh") == -40
