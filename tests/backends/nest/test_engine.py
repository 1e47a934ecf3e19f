"""Behaviour that is specific to NEST."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from snnexp.errors import UnsupportedError
from tests.support.plastic_projection import build_plastic_projection

pytestmark = pytest.mark.needs_nest


def test_unsupported_stdp_error_names_another_backend(load):
    sim = load("nest")
    sim.setup()
    with pytest.raises(UnsupportedError, match="backend=brian2"):
        build_plastic_projection(sim, 1, 1, sim.SpikeNearestTripletRule())
    with pytest.raises(UnsupportedError, match=r"one tau_minus.*backend=brian2"):
        build_plastic_projection(sim, 2, 1, sim.SpikePairRule(tau_minus=np.array([[10.0], [20.0]])))
        sim.run(1)


def test_run_tolerates_resized_openmp_pool():
    script = """
import snnexp.backends.nest as sim
from threadpoolctl import threadpool_limits
for threads in (3, 2):
    threadpool_limits(threads)
    sim.setup(timestep=1.0)
    cells = sim.Population(5, sim.IF_curr_exp(i_offset=1.0))
    cells.record("spikes")
    sim.run(50)
    threadpool_limits(4)
    sim.run(50)
    print(len(cells.take_spikes().ids))
    sim.end()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout.split()) == (0, ["15", "15"])  # every 29 ms


def test_import_does_not_export_blas_symbols():
    script = """
import ctypes, sys
import snnexp.backends.nest
sys.exit(hasattr(ctypes.CDLL(None), "sgemm_"))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_stdp_is_independent_of_thread_count(load):
    def train_weights(threads):
        sim = load("nest")
        sim.setup(threads=threads)
        projection = build_plastic_projection(
            sim, 30, 5, weight=np.linspace(0, 1, 150).reshape(30, 5)
        )
        sim.run(10)
        projection.set_weights(projection.get_weights([3, 0]) / 2, [3, 0])
        projection.pre.set(spike_times=[12.0])
        sim.run(10)
        return projection.get_weights()

    assert_allclose(train_weights(2), train_weights(1))


@pytest.mark.parametrize(("name", "latency_steps"), [("nest", 1), ("brian2", 0), ("numba", 0)])
def test_poisson_rate_change_between_runs_has_documented_latency(load, name, latency_steps):
    sim = load(name)
    sim.setup(timestep=1.0)
    sources = sim.Population(100, sim.SpikeSourcePoisson(rate=0.0))
    sources.record("spikes")
    for rate in (0.0, 1000.0, 0.0):
        sources.set(rate=rate)
        sim.run(5)
    assert np.unique(sources.take_spikes().times).tolist() == [*(np.arange(6, 11) + latency_steps)]
