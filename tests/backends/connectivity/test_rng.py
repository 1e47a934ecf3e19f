"""Every generator that the user did not seed derives from `rng_seed`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pyNN import random, space
from pyNN.parameters import LazyArray

SHARED_DISTRIBUTION = random.RandomDistribution("uniform", (1.0, 2.0))  # created before setup()


def draw_values(sim, seed, with_extra_projection=False):
    sim.setup(rng_seed=seed)
    uniform = SHARED_DISTRIBUTION
    native = sim.RandomDistribution("uniform", (1.0, 2.0), rng=sim.NativeRNG())
    if with_extra_projection:
        extra = sim.Population(5, sim.IF_curr_exp(cm=uniform), label="extra")
        sim.Projection(extra, extra, sim.FixedProbabilityConnector(0.5))
    celltype = sim.IF_curr_exp(cm=uniform, tau_m=uniform, tau_refrac=native)
    structure = space.RandomStructure(space.Sphere(1.0))
    cells = sim.Population(20, celltype, structure=structure, initial_values={"v": uniform})
    grid = sim.Population(16, celltype, structure=space.Grid2D(fill_order="random"))
    cells[:10].set(i_offset=LazyArray(1.0, shape=(10,)) * LazyArray(uniform, shape=(10,)))
    values = {name: cells.get(name) for name in ("cm", "tau_m", "tau_refrac", "i_offset")}
    values |= {
        "v": cells.initial_values["v"].evaluate(),
        "positions": cells.positions,
        "grid": grid.positions,
        "sample": cells.sample(8).mask,
        "assembly sample": (cells + grid).sample(8).all_cells.astype(int),
        "generator": sim.NumpyRNG().uniform(size=4),
        "distribution": sim.RandomDistribution("normal", (0, 1)).next(4),
        "current": sim.DCSource(amplitude=uniform).spec.parameters["amplitude"],
    }
    connectors = {
        "first": sim.FixedProbabilityConnector(0.3),
        "second": sim.FixedProbabilityConnector(0.3),
        "unseeded": sim.FixedProbabilityConnector(0.3, rng=sim.NumpyRNG()),
        "native": sim.FixedProbabilityConnector(0.3, rng=sim.NativeRNG()),
        "pre": sim.FixedNumberPreConnector(3),
        "post": sim.FixedNumberPostConnector(sim.RandomDistribution("uniform_int", (1, 5))),
        "total": sim.FixedTotalNumberConnector(30),
        "distance": sim.DistanceDependentProbabilityConnector("0.3 + 0 * d"),
    }
    for name, connector in connectors.items():
        values[name] = sim.Projection(cells, cells, connector).get([], "list")
    rule, bounds = sim.SpikePairRule(A_plus=uniform), sim.AdditiveWeightDependence(0.0, 2.0)
    synapse = sim.STDPMechanism(rule, bounds, weight=native, delay=uniform)
    projection = sim.Projection(cells, cells, sim.AllToAllConnector(), synapse)
    values |= {name: projection.get(name, "array") for name in ("weight", "delay", "A_plus")}
    projection.set(weight=uniform)
    return values | {"set": projection.get_weights()}


def test_unseeded_generators_derive_from_rng_seed(sim, load):
    expected = draw_values(load("numba"), 1)
    actual, other = draw_values(sim, 1), draw_values(sim, 2)
    for name in expected:
        assert_array_equal(actual[name], expected[name], name)
        assert not np.array_equal(actual[name], other[name]), name
    assert actual["first"] != actual["second"]
    assert not np.array_equal(actual["cm"], actual["tau_m"])


def test_additional_labelled_population_does_not_change_other_draws(load):
    expected, actual = (draw_values(load("numba"), 1, extra) for extra in (False, True))
    for name in expected.keys() - {"assembly sample", "native"}:  # keyed by position
        assert_array_equal(actual[name], expected[name], name)


@pytest.mark.parametrize("seed", [0, 151985012])  # the second is PyNN's default for connectors
def test_seeded_generators_keep_pynn_draws(sim, seed):
    expected = np.random.RandomState(seed).uniform(size=100)
    uniform = sim.RandomDistribution("uniform", (0, 1), rng=sim.NumpyRNG(seed))
    cells = sim.Population(10, sim.IF_curr_exp(), initial_values={"v": uniform})
    assert_array_equal(cells.initial_values["v"].evaluate(), expected[:10])
    connector = sim.FixedProbabilityConnector(0.5, rng=sim.NumpyRNG(seed))
    weights = sim.Projection(cells, cells, connector).get("weight", "array")
    assert_array_equal(np.isfinite(weights), expected.reshape(10, 10).T < 0.5)
