"""feed, take_spikes, get_weights and set_weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from snnexp.errors import InputError
from snnexp.spikes import NO_SPIKES, Spikes


def build_spikes(ids, times):
    return Spikes(np.array(ids), np.array(times, float))


@pytest.fixture
def sources(sim):
    population = sim.Population(5, sim.SpikeSourceArray())
    population.record("spikes")
    return population


def test_take_spikes_returns_fed_spikes_once_and_sorted(sim, sources):
    rng = np.random.default_rng(0)
    for _ in range(5):
        steps, ids = np.nonzero(rng.random((29, 5)) < 0.3)
        times = sim.get_current_time() + (steps + 2) * 0.1
        shuffled = rng.permutation(len(ids))
        sources.feed(Spikes(ids[shuffled], times[shuffled]))
        sim.run(3)
        recorded = sources.take_spikes()
        assert_array_equal(recorded.ids, ids)
        assert_allclose(recorded.times, times)
    assert not len(sources.take_spikes().ids)


def test_feed_replaces_pending_spikes(sim, sources):
    sources.feed(build_spikes([0, 1, 2], [1, 3, 6]))
    sim.run(2)
    sources.feed(build_spikes([3, 4], [3, 6]))
    sim.run(2)
    sources.feed(NO_SPIKES)
    sim.run(4)
    assert sources.take_spikes().ids.tolist() == [0, 3]


@pytest.mark.parametrize(
    ("ids", "times", "message"),
    [
        ([0], [1.0], "too early"),
        ([5], [3.0], "from 0 to 4"),
        ([-1], [3.0], "from 0 to 4"),
        ([0.5], [3.0], "whole numbers"),
        ([1, 1], [3.0, 3.0], "two spikes"),
        ([0], [np.nan], "finite"),
        ([0, 1], [3.0], "shape"),
    ],
)
def test_feed_rejects_invalid_spikes(sim, sources, ids, times, message):
    sim.run(1)
    with pytest.raises(InputError, match=message):
        sources.feed(build_spikes(ids, times))


def test_feed_and_take_spikes_reject_unsuitable_population(sim):
    cells = sim.Population(1, sim.IF_curr_exp())
    with pytest.raises(InputError, match="SpikeSourceArray"):
        cells.feed(NO_SPIKES)
    with pytest.raises(InputError, match="record"):
        cells.take_spikes()


@pytest.mark.parametrize("plastic", [False, True])
def test_weight_columns_round_trip(sim, sources, plastic):
    rng = np.random.default_rng(0)
    mask, weights, new_weights = rng.random((5, 4)) < 0.7, rng.random((5, 4)), rng.random((5, 2))
    synapse = sim.StaticSynapse(weight=weights)
    if plastic:
        rule = sim.SpikePairRule(), sim.AdditiveWeightDependence()
        synapse = sim.STDPMechanism(*rule, weight=weights)
    cells = sim.Population(4, sim.IF_cond_exp())
    connector = sim.ArrayConnector(mask)
    projection = sim.Projection(sources, cells, connector, synapse, receptor_type="inhibitory")
    sim.run(1)
    expected = weights * mask
    assert_allclose(projection.get_weights(), expected)
    projection.set_weights(new_weights, [3, 1])
    sim.run(1)
    expected[:, [3, 1]] = new_weights * mask[:, [3, 1]]
    assert_allclose(projection.get_weights([1, 0, 3]), expected[:, [1, 0, 3]])
    assert_allclose(projection.get("weight", "array"), np.where(mask, expected, np.nan))
    assert projection.get_weights([]).shape == (5, 0)
    with pytest.raises(InputError, match="shape"):
        projection.set_weights(new_weights)
    with pytest.raises(InputError, match="below 4"):
        projection.get_weights([4])
    with pytest.raises(sim.errors.ConnectionError, match="positive"):
        projection.set_weights(-weights)
    with pytest.raises(sim.errors.ConnectionError, match="finite"):
        projection.set_weights(weights * np.nan)


def test_set_weights_does_not_affect_spikes_in_transit(sim, sources):
    cells = sim.Population(3, sim.IF_curr_delta(tau_m=1e12))
    synapse = sim.StaticSynapse(weight=1.0, delay=2.0)
    projection = sim.Projection(sources, cells, sim.AllToAllConnector(), synapse)
    sources.feed(build_spikes([0, 4], [1, 3]))
    cells.record("v")
    sim.run(2)
    projection.set_weights(np.arange(10).reshape(5, 2), [2, 0])
    sim.run(4)
    v = cells.get_data().segments[0].analogsignals[0].magnitude
    assert_allclose(v[-1] + 65, [1 + 9, 1 + 1, 1 + 8])


def test_thresholds_change_between_runs(sim):
    cells = sim.Population(3, sim.IF_cond_exp(), initial_values={"v": -55.0})
    cells.record("spikes")
    sim.run(1)
    cells.set(v_thresh=np.array([-50.0, -60.0, -52.0]))
    sim.run(1)
    assert cells.take_spikes().ids.tolist() == [1]


@pytest.mark.parametrize("dtype", [int, float])
def test_array_connector_accepts_numeric_mask(sim, sources, dtype):
    mask, cells = (
        np.random.default_rng(0).random((5, 4)) < 0.5,
        sim.Population(4, sim.IF_cond_exp()),
    )
    synapse = sim.StaticSynapse(weight=0.5)
    projection = sim.Projection(sources, cells, sim.ArrayConnector(mask.astype(dtype)), synapse)
    assert len(projection) == mask.sum()
    assert_array_equal(projection.get_weights(), 0.5 * mask)
    with pytest.raises(sim.errors.ConnectionError, match="1 and 0"):
        sim.Projection(sources, cells, sim.ArrayConnector(dtype(2) * mask), synapse)
