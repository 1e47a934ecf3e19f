"""The vectorized connectors, against PyNN's own loops and closed forms."""

import tracemalloc

import numpy as np
import pyNN.mock
import pytest

import snnexp.backends.numba as sim
from snnexp.backends.connectivity.candidates import sort_by_target
from snnexp.errors import InputError, UnsupportedError

CONNECTORS = {
    "probability": lambda rng: sim.FixedProbabilityConnector(0.3, rng=rng),
    "probability, no autapses": lambda rng: sim.FixedProbabilityConnector(0.3, False, rng=rng),
    "in-degree": lambda rng: sim.FixedNumberPreConnector(7, with_replacement=True, rng=rng),
    "all, no autapses": lambda rng: sim.AllToAllConnector(allow_self_connections=False),
}


def list_pairs(module, pre, post, connector):
    projection = module.Projection(pre, post, connector, module.StaticSynapse(weight=1.0))
    return [(i, j) for i, j, _ in projection.get("weight", "list")]


@pytest.mark.parametrize("name", CONNECTORS)
def test_connections_match_stock_pynn_for_same_seed(name):
    def list_connections(module):
        module.setup()
        cells, rng = module.Population(30, module.IF_curr_exp()), sim.NumpyRNG(5)
        return [
            list_pairs(module, pre, cells, CONNECTORS[name](rng)) for pre in (cells, cells[5:20])
        ]

    assert list(map(sorted, list_connections(sim))) == list(
        map(sorted, list_connections(pyNN.mock))
    )


@pytest.mark.parametrize("p", [0.0, 0.01, 0.5, 1.0])
def test_native_rng_degrees_are_binomial(p):
    sim.setup()
    cell_count = 800  # more pairs than are drawn at once
    cells = sim.Population(cell_count, sim.IF_curr_exp())
    connector = sim.FixedProbabilityConnector(p, allow_self_connections=False, rng=sim.NativeRNG(1))
    first = sim.Projection(cells, cells, connector, sim.StaticSynapse(weight=1.0)).get_weights()
    second = sim.Projection(cells, cells, connector, sim.StaticSynapse(weight=1.0)).get_weights()
    assert (first * second).mean() == pytest.approx(p * p, rel=0.4)
    assert first.max() <= 1
    assert not first.diagonal().any()
    for degrees in first.sum(axis=0), first.sum(axis=1):
        assert degrees.mean() == pytest.approx(p * (cell_count - 1), rel=0.04)
        assert degrees.var() == pytest.approx(p * (1 - p) * (cell_count - 1), rel=0.2)


@pytest.mark.parametrize(
    "connector", [sim.FixedNumberPreConnector(10**11), sim.FixedTotalNumberConnector(10**13)]
)
def test_synapse_count_beyond_memory_is_rejected(connector):
    sim.setup()
    cells = sim.Population(100, sim.IF_curr_exp())
    with pytest.raises(InputError, match=r"10,000,000,000,000 synapses .* 1?60,000\.0 GB"):
        sim.Projection(cells, cells, connector, sim.StaticSynapse(weight=1.0))


def test_delay_buffer_beyond_memory_is_rejected():
    sim.setup()
    cells = sim.Population(1000, sim.IF_curr_exp())
    sim.Projection(cells, cells, sim.OneToOneConnector(), sim.StaticSynapse(weight=1.0, delay=1e8))
    with pytest.raises(InputError, match="GB of memory"):
        sim.run(1.0)


def connect_cells(connector, pre=slice(None), post=slice(None), size=200):
    """Return the number of synapses of each pair of cells of one population."""
    sim.setup()
    cells, counts = sim.Population(size, sim.IF_curr_exp()), np.zeros((size, size))
    projection = sim.Projection(cells[pre], cells[post], connector, sim.StaticSynapse(weight=1.0))
    counts[pre, post] = projection.get_weights()
    return counts


@pytest.mark.parametrize("with_replacement", [True, False])
@pytest.mark.parametrize(
    ("cls", "axis"), [(sim.FixedNumberPreConnector, 0), (sim.FixedNumberPostConnector, 1)]
)
def test_fixed_degree_gives_binomial_opposite_degree(cls, axis, with_replacement):
    counts = connect_cells(cls(300, False, with_replacement), size=600)
    p = 1 / 599 if with_replacement else 300 / 599
    assert (counts.sum(axis) == 300).all()
    assert not counts.diagonal().any()
    assert (counts.max() > 1) == with_replacement
    assert counts.sum(1 - axis).var() == pytest.approx(300 * (1 - p), rel=0.2)


@pytest.mark.parametrize("count", [4000, 30_000])
def test_fixed_total_without_replacement_gives_hypergeometric_degrees(count):
    counts = connect_cells(sim.FixedTotalNumberConnector(count, False, False, rng=sim.NumpyRNG(1)))
    assert (counts.sum(), counts.max(), counts.trace()) == (count, 1, 0)
    variance = count / 200 * (1 - count / (200 * 199))
    assert [counts.sum(0).var(), counts.sum(1).var()] == pytest.approx([variance] * 2, rel=0.3)


def test_fixed_total_repeats_pairs_only_once_all_are_connected():
    counts = connect_cells(sim.FixedTotalNumberConnector(50, "NoMutual", False), size=10)
    assert sorted(counts[np.tril_indices(10, -1)]) == [1] * 40 + [2] * 5
    assert counts.sum() == 50


@pytest.mark.parametrize(
    "connector",
    [
        sim.AllToAllConnector(False),
        sim.FixedProbabilityConnector(0.9, False),
        sim.FixedNumberPreConnector(30, False, True),
        sim.FixedNumberPostConnector(30, False),
        sim.FixedTotalNumberConnector(900, False),
    ],
)
def test_overlapping_views_have_no_self_connections(connector):
    counts = connect_cells(connector, slice(0, 12), slice(4, 20))
    assert counts.trace() == 0
    assert counts.diagonal(4).any()  # pairs of equal indices in the two views


@pytest.mark.parametrize(
    ("connector", "message"),
    [
        (sim.FixedTotalNumberConnector(1, False), "leaves no cell"),
        (sim.FixedNumberPreConnector(1, False, True), "leaves no cell"),
        (sim.FixedNumberPreConnector(1, "NoMutual"), "True or False"),
        (sim.FixedNumberPreConnector(sim.RandomDistribution("uniform", (1, 2))), "an integer"),
    ],
)
def test_unsatisfiable_connector_is_rejected(connector, message):
    with pytest.raises((UnsupportedError, sim.errors.ConnectionError), match=message):
        connect_cells(connector, size=1)


def test_targets_beyond_16_bits_are_sorted_stably():
    post = np.random.default_rng(0).choice([3, 65_539, 65_535, 70_000, 200_000], 100)
    order, sorted_post = sort_by_target(np.arange(100), post, 200_001)
    assert order.tolist() == np.argsort(post, kind="stable").tolist()
    assert sorted_post.tolist() == sorted(post)


def test_clone_and_file_reproduce_projection(tmp_path):
    sim.setup()
    cells, path = sim.Population(9, sim.IF_curr_exp()), str(tmp_path / "synapses.txt")
    synapse = sim.StaticSynapse(weight="1 + d", delay=2.0)
    original = sim.Projection(cells, cells, sim.FixedTotalNumberConnector(60), synapse)
    original.save("all", path, format="list")
    rows = original.get(["weight", "delay"], "list")
    loaded = sim.Projection(cells, cells, sim.FromFileConnector(path))
    clone = sim.Projection(cells, cells, sim.CloneConnector(original), synapse)
    assert loaded.get(["weight", "delay"], "list") == rows
    assert clone.get(["weight", "delay"], "list") == sorted(set(rows)) != rows


def test_callback_reports_completion_and_keeps_connections():
    progress = []
    counts = connect_cells(sim.FixedProbabilityConnector(0.1, callback=progress.append))
    assert (counts == connect_cells(sim.FixedProbabilityConnector(0.1))).all()
    assert progress[-1] == 1


def test_distance_expressions_allocate_nothing_per_pair():
    sim.setup()
    cells = sim.Population(2000, sim.IF_curr_exp())
    tracemalloc.start()
    synapse = sim.StaticSynapse(weight="d")
    projection = sim.Projection(cells, cells, sim.FixedProbabilityConnector(0.001), synapse)
    projection.set(delay="1 + d")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    pre, post, weight, delay = np.transpose(projection.get(["weight", "delay"], "list"))
    assert peak_bytes < 2000**2
    assert weight == pytest.approx(abs(pre - post))
    assert delay == pytest.approx(1 + weight)


def test_clipped_normal_without_admissible_values_is_rejected():
    sim.setup()
    cells = sim.Population(3, sim.IF_curr_exp())
    synapse = sim.StaticSynapse(weight=sim.RandomDistribution("normal_clipped", (0, 1, 20, 21)))
    with pytest.raises(InputError, match="low=20 and high=21"):
        sim.Projection(cells, cells, sim.AllToAllConnector(), synapse, receptor_type="excitatory")
