import numpy as np
import pytest
from pyNN.errors import ConnectionError

import snnexp.backends.numba as sim

RNG = np.random.default_rng(0)
LEFT, RIGHT = (RNG.normal(size=shape).clip(min=0) for shape in ((12, 3), (3, 21)))


def build_projection(connector, weight=0.0):
    sim.setup(timestep=0.5)
    # The second volley arrives after the engine has marked the resting cells as inactive.
    times = [[2.0 + i % 3, 2000.0 + i % 2] for i in range(12)]
    sources = sim.Population(12, sim.SpikeSourceArray(spike_times=times))
    cells = sim.Population(21, sim.IF_curr_exp(v_thresh=1000.0))
    cells.record("v")
    synapse = sim.StaticSynapse(weight=weight, delay=1.5)
    return sim.Projection(sources, cells, connector, synapse, receptor_type="excitatory")


def simulate_voltages(projection, scale):
    sim.run(1000)
    if scale != 1:
        projection.set_weights(scale * projection.get_weights())
    sim.run(1020)
    return projection.post.get_data().segments[0].analogsignals[0].magnitude


@pytest.mark.parametrize("scale", [1, 2])
def test_factors_match_dense_product(scale):
    expected = simulate_voltages(build_projection(sim.AllToAllConnector(), LEFT @ RIGHT), scale)
    assert np.ptp(expected[-50:]) > 1
    actual = simulate_voltages(build_projection(sim.LowRankConnector(LEFT, RIGHT)), scale)
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_zero_weight_creates_no_synapse():
    projection = build_projection(sim.LowRankConnector(LEFT, RIGHT))
    assert len(projection) == np.count_nonzero(LEFT @ RIGHT) < 12 * 21
    assert projection.get_weights() == pytest.approx(LEFT @ RIGHT)


@pytest.mark.parametrize(
    ("left", "right", "message"),
    [
        (LEFT, RIGHT[:2], "have no product"),
        (-LEFT, RIGHT, "not negative"),
        (LEFT, -RIGHT, "positive for conductance-based or excitatory"),
        (LEFT[1:], RIGHT, "populations have 12 and 21"),
    ],
)
def test_invalid_factors_are_rejected(left, right, message):
    with pytest.raises(ConnectionError, match=message):
        build_projection(sim.LowRankConnector(left, right))
