"""ConvolutionConnector, against PyTorch's convolution."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyNN.errors import ConnectionError
from torch.nn import functional

import snnexp.backends.numba as numba
from snnexp.errors import UnsupportedError
from snnexp.networks.classifiers.scnn.layers import ConvLayer
from snnexp.spikes import Spikes


def integer_pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def convolve_with_torch(image, kernel, stride, padding, pool):
    pooled = functional.avg_pool2d(torch.tensor(image, dtype=float).permute(2, 0, 1), pool)
    weight = torch.tensor(kernel).permute(3, 2, 0, 1)
    return functional.conv2d(pooled, weight, None, stride, padding).permute(1, 2, 0).numpy()


def build_projection(sim, image, kernel, *geometry):
    """Return a convolution from one source per pixel onto cells that sum their input."""
    connector = sim.ConvolutionConnector(kernel, image.shape, *geometry)
    pre = sim.Population(image.size, sim.SpikeSourceArray())
    cell = sim.IF_curr_delta(tau_m=1e12, v_rest=0, v_reset=0, v_thresh=1e6)
    post = sim.Population(int(np.prod(connector.output_shape)), cell, initial_values={"v": 0})
    projection = sim.Projection(pre, post, connector, sim.StaticSynapse(delay=3.0))
    post.record("v")
    return projection


def simulate_response(sim, projection, image):
    ids = np.flatnonzero(image)
    projection.pre.feed(Spikes(ids, np.full(len(ids), sim.get_current_time() + 2)))
    sim.run(7)
    v = projection.post.get_data().segments[0].analogsignals[0].magnitude
    assert_allclose(v[-4], v[-8], atol=1e-4)  # nothing arrives before the delay
    return v[-1] - v[-8]


def generate_example(channels_out=3, sizes=(3, 2)):
    rng = np.random.default_rng(0)
    return rng.random((9, 11, 2)) < 0.5, rng.normal(size=(*sizes, 2, channels_out)).clip(min=0)


def test_every_backend_convolves(sim):
    sim.setup(timestep=1.0)
    case = *generate_example(), (2, 1), (1, 0), (2, 3)
    projection = build_projection(sim, *case)
    assert_allclose(
        simulate_response(sim, projection, case[0]), convolve_with_torch(*case).ravel(), atol=1e-8
    )


@given(
    integer_pairs(1, 3),
    integer_pairs(1, 4),
    integer_pairs(0, 3),
    integer_pairs(1, 3),
    st.sampled_from([1, 5, 16, 32]),
)
def test_shared_kernel_listed_synapses_and_layer_agree(sizes, stride, padding, pool, channels):
    image, kernel = generate_example(channels, sizes)
    expected = convolve_with_torch(image, kernel, stride, padding, pool)
    numba.setup(timestep=1.0, precision="float32")
    projection = build_projection(numba, image, kernel, stride, padding, pool)
    assert_allclose(simulate_response(numba, projection, image), expected.ravel(), atol=1e-5)
    weights = projection.get_weights()
    assert_allclose(image.ravel() @ weights, expected.ravel(), atol=1e-12)
    assert len(projection) == np.count_nonzero(weights)
    assert (projection.spec.compact.connector.compute_fan_out() == (weights != 0).sum(axis=1)).all()
    layer = ConvLayer(kernel, np.zeros(channels), stride, padding, pool)
    assert_allclose(layer(image[None])[0], expected, atol=1e-12)


def test_numba_stores_no_synapse():
    """A list of these 700 million synapses would take over 20 GB."""
    numba.setup(timestep=1.0)
    image, kernel = np.zeros((20, 20, 128)), np.ones((13, 13, 128, 160))
    image[10, 10, 0] = 1
    projection = build_projection(numba, image, kernel, 1, 6)
    projection.post.record(None)
    projection.post[:3].record("v")
    projection.post[(10 * 20 + 10) * 160 :][:1].record("v")
    assert len(projection) > 7e8
    assert_allclose(simulate_response(numba, projection, image), [0, 0, 0, 1])
    assert "connections" not in vars(projection.spec)


@pytest.mark.parametrize("runs_first", [False, True])
def test_set_weights_takes_effect(runs_first):
    numba.setup(timestep=1.0)
    image, kernel = generate_example()
    projection = build_projection(numba, image, kernel)
    if runs_first:
        simulate_response(numba, projection, image)
    weights = projection.get_weights() * np.linspace(1, 2, image.size)[:, None]
    projection.set_weights(weights)
    assert_allclose(simulate_response(numba, projection, image), image.ravel() @ weights, atol=1e-8)


def test_inactive_cells_receive_input():
    numba.setup(timestep=1.0)
    case = *generate_example(16), 1, 0, 1
    projection = build_projection(numba, *case)
    numba.run(300)
    assert_allclose(
        simulate_response(numba, projection, case[0]), convolve_with_torch(*case).ravel(), atol=1e-8
    )


def test_views_can_be_connected():
    numba.setup(timestep=1.0)
    pre = numba.Population(6, numba.SpikeSourceArray(spike_times=[[]] * 5 + [[1.0]]))
    post = numba.Population(6, numba.IF_curr_delta())
    connector = numba.ConvolutionConnector(np.full((1, 1, 1, 1), 50), (2, 2, 1))
    numba.Projection(pre[2:], post[:4], connector)
    post.record("spikes")
    numba.run(5)
    assert post.take_spikes().ids.tolist() == [3]


def test_invalid_arguments_are_rejected():
    numba.setup(timestep=1.0)
    cells, kernel = numba.Population(4, numba.IF_curr_exp()), np.ones((1, 1, 1, 1))

    def connect(kernel=kernel, shape=(2, 2, 1), synapse=None, **geometry):
        connector = numba.ConvolutionConnector(kernel, shape, **geometry)
        numba.Projection(cells, cells, connector, synapse, receptor_type="excitatory")

    for changes, message in [
        ({"shape": (2, 1, 2)}, "does not fit"),
        ({"shape": (3, 2, 1)}, "populations have 4 and 4"),
        ({"stride": 0}, "stride must be"),
        ({"kernel": -kernel}, "positive"),
        ({"kernel": np.nan * kernel}, "finite"),
    ]:
        with pytest.raises(ConnectionError, match=message):
            connect(**changes)
    with pytest.raises(UnsupportedError, match="StaticSynapse with one delay"):
        connect(synapse=numba.TsodyksMarkramSynapse())
