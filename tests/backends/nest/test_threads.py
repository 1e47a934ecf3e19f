"""NEST's thread count, and projections that are connected in blocks."""

import joblib
import pytest
from numpy.testing import assert_array_equal

from snnexp.errors import InputError

pytestmark = pytest.mark.needs_nest


def run_recurrent_network(sim, threads, is_listed):
    sim.setup(timestep=0.1, threads=threads)
    offsets = sim.RandomDistribution("uniform", (0.7, 1.3))
    cells = sim.Population(300, sim.IF_curr_exp(i_offset=offsets))
    delta_cells = sim.Population(20, sim.IF_curr_delta())
    targets = cells[::2] + delta_cells
    synapse = sim.StaticSynapse(
        weight=sim.RandomDistribution("uniform", (0.1, 0.4)),
        delay=sim.RandomDistribution("uniform", (0.1, 2.0)),
    )
    projection = sim.Projection(cells, targets, sim.FixedTotalNumberConnector(2000), synapse)
    if is_listed:
        projection.spec.storage = projection.spec.connections
    cells.record("spikes")
    delta_cells.record("v")
    sim.run(40)
    assert ("connections" in vars(projection.spec)) == is_listed
    projection[7].weight = 30.0
    sim.run(40)
    return cells.take_spikes(), delta_cells.get_data().segments[0].analogsignals[0].magnitude


@pytest.mark.parametrize("threads", [1, 2])
def test_generated_projection_equals_its_list_on_one_thread(load, threads):
    expected_spikes, expected_v = run_recurrent_network(load("nest"), 1, is_listed=True)
    spikes, v = run_recurrent_network(load("nest"), threads, is_listed=False)
    assert len(spikes.ids) > 300 and v.max() > -64.5
    assert_array_equal(spikes, expected_spikes)
    assert v == pytest.approx(expected_v, rel=1e-12)


@pytest.mark.parametrize(
    ("size", "cell_type", "omp_threads", "expected"),
    [
        (9000, "IF_curr_exp", "", 1),
        (10_000, "IF_curr_exp", "", 2),
        (30_000, "IF_curr_exp", "", 4),
        (30_000, "IF_curr_exp", "1", 1),
        (30_000, "SpikeSourcePoisson", "", 1),
    ],
)
def test_default_thread_count(load, monkeypatch, size, cell_type, omp_threads, expected):
    from snnexp.backends.nest.threads import choose_thread_count

    monkeypatch.setattr(joblib, "cpu_count", lambda: 4)
    monkeypatch.setenv("OMP_NUM_THREADS", omp_threads)
    sim = load("nest")
    sim.setup()
    sim.Population(size, getattr(sim, cell_type)())
    assert choose_thread_count(sim.simulator.state.network) == expected


def test_invalid_thread_count_is_rejected(load):
    with pytest.raises(InputError, match="threads must be an integer from 1"):
        load("nest").setup(threads=0)


def test_run_directory_accepts_another_thread_count(cli):
    size = ["network.neuron_scale=0.002", "network.indegree_scale=0.01", "network.drive=poisson"]
    command = ["network=microcircuit", "network.duration=5", "network.transient=1", *size]
    directory = cli(*command, "report=false", "backend.threads=2")
    metrics = (directory / "metrics.json").read_text()
    cli(*command, "report=false", directory=directory)
    assert (directory / "metrics.json").read_text() == metrics
