"""Networks that are large enough to fill a GPU, where a race would change the spikes."""

import multiprocessing

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from snnexp.backends.choice import Backend
from snnexp.errors import SnnexpError
from snnexp.networks import Microcircuit


def simulate_microcircuit(name, drive, precision, duration):
    backend = Backend.choices[name](precision=precision)
    network = Microcircuit(
        backend=backend, neuron_scale=0.1, drive=drive, duration=duration, transient=20.0
    )
    return [np.c_[layer.spikes] for layer in network.run().layers.values()]


@pytest.mark.parametrize("drive", ["dc", "poisson"])
def test_microcircuit_repeats_exactly(gpu, drive):
    first, second = (simulate_microcircuit("cuda", drive, "float32", 1000.0) for _ in range(2))
    assert_array_equal(np.vstack(first), np.vstack(second))
    assert len(np.vstack(first)) > 10_000


def test_microcircuit_has_the_spikes_of_numba(gpu):
    actual, expected = (simulate_microcircuit(b, "dc", "float64", 60.0) for b in ("cuda", "numba"))
    assert_array_equal(np.vstack(actual), np.vstack(expected))


def test_records_beyond_shared_memory(gpu):
    gpu.setup(timestep=1.0)
    chain = [gpu.Population(1, gpu.IF_curr_delta()) for _ in range(100)]
    source = gpu.Population(1, gpu.SpikeSourceArray(spike_times=[1.0]))
    for pre, post in zip([source, *chain], chain, strict=False):
        gpu.Projection(pre, post, gpu.OneToOneConnector(), gpu.StaticSynapse(weight=20.0))
    chain[-1].record("spikes")
    gpu.run(200.0)
    assert_allclose(chain[-1].take_spikes().times, [101.0])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_after_use_gives_an_error(gpu):
    gpu.setup()
    with (
        multiprocessing.get_context("fork").Pool(1) as pool,
        pytest.raises(SnnexpError, match="forked after"),
    ):
        pool.apply(gpu.get_device)


def test_allocation_beyond_the_device_memory_gives_an_error(gpu):
    with pytest.raises(SnnexpError, match="of GPU memory"):
        gpu.get_device().allocate(2**44)
