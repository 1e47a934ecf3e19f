"""With a seeded NumpyRNG, every connector gives the synapses of PyNN's own loops."""

import numpy as np
import pyNN.mock
import pytest
from pyNN import connectors
from pyNN.core import IndexBasedExpression
from pyNN.random import NumpyRNG, RandomDistribution
from pyNN.space import Grid2D, Space

import snnexp.backends.numba as sim
from snnexp.backends.connectivity import expressions, fixed_number, probabilistic


class ScalarTargetExpression(IndexBasedExpression):
    def __call__(self, i, j):
        return (i % 5 + 1) / (8 if j < 9 else 16)


class ManhattanSpace(Space):
    def distances(self, sources, targets, expand=False):
        return abs(np.atleast_2d(sources)[:, None] - np.atleast_2d(targets)).sum(axis=2).ravel()


def build_random_count(rng):
    return RandomDistribution("uniform_int", (1, 9), rng=rng)


CONNECTORS = {
    "all": lambda rng: sim.AllToAllConnector(False),
    "one to one": lambda rng: sim.OneToOneConnector(),
    "array": lambda rng: sim.ArrayConnector(np.tri(36, dtype=bool)),
    "probability": lambda rng: sim.FixedProbabilityConnector(0.3, False, rng=rng),
    "no mutual": lambda rng: sim.FixedProbabilityConnector(0.3, "NoMutual", rng=rng),
    "callback": lambda rng: sim.FixedProbabilityConnector(0.3, rng=rng, callback=float),
    "distance": lambda rng: sim.DistanceDependentProbabilityConnector("exp(-d/2)", False, rng=rng),
    "index": lambda rng: sim.IndexBasedProbabilityConnector(ScalarTargetExpression(), rng=rng),
    "displacement": lambda rng: sim.DisplacementDependentProbabilityConnector(
        lambda d: 0.6 * (d[0] > 0), rng=rng
    ),
    "total": lambda rng: sim.FixedTotalNumberConnector(150, rng=rng),
}
for cls in (connectors.FixedNumberPreConnector, connectors.FixedNumberPostConnector):
    CONNECTORS |= {
        f"{cls.__name__} {name}": lambda rng, cls=cls, build=build: cls(*build(rng), rng=rng)
        for name, build in {
            "replacement": lambda rng: (7, True, True),
            "replacement, no autapses": lambda rng: (4, False, True),
            "distinct": lambda rng: (7, True, False),
            "beyond size, no autapses": lambda rng: (40, False, False),
            "shared n": lambda rng: (build_random_count(rng), True, True),
            "own n": lambda rng: (build_random_count(NumpyRNG(3)), False, False),
        }.items()
    }
PARAMETERS = {
    "clipped": lambda rng: {
        "weight": RandomDistribution("normal_clipped", (0.5, 1.0, 0.0, 1.0), rng=rng),
        "delay": RandomDistribution("uniform_int", (1, 9), rng=rng),
    },
    "gamma": lambda rng: {"weight": RandomDistribution("gamma", (2.0, 0.5), rng=rng), "delay": 1},
    "distance": lambda rng: {"weight": "0.2 + d / 20", "delay": lambda d: 1 + np.floor(d)},
    "normalized": lambda rng: {"weight": lambda d: (d + 1) / np.sum(d + 1), "delay": 1},
    "index": lambda rng: {"weight": ScalarTargetExpression(), "delay": 1},
    "array": lambda rng: {"weight": np.arange(36.0**2).reshape(36, 36), "delay": 1},
}
SPACES = {
    "periodic": Space("xy", 1.5, 0.25, ((0, 12), None, None)),
    "custom": ManhattanSpace(),
}


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    for module in (expressions, fixed_number, probabilistic):
        monkeypatch.setattr(module, "CHUNK_SIZE", 64)


def list_synapses(module, connector, parameters, space):
    """Return the synapses, and the generator's next number."""
    module.setup(timestep=1.0)
    cells, rng = module.Population(36, module.IF_curr_exp(), structure=Grid2D()), NumpyRNG(5)
    synapse = module.StaticSynapse(**PARAMETERS[parameters](rng))
    projection = module.Projection(
        cells, cells, CONNECTORS[connector](rng), synapse, None, "excitatory", SPACES[space]
    )
    return sorted(projection.get(["weight", "delay"], "list")), rng.next()


@pytest.mark.parametrize(
    ("connector", "parameters", "space"),
    [(name, "clipped", "periodic") for name in CONNECTORS]
    + [("total", name, "periodic") for name in PARAMETERS]
    + [("distance", "distance", "custom")],
)
def test_synapses_match_stock_pynn(connector, parameters, space):
    actual, reference = (list_synapses(m, connector, parameters, space) for m in (sim, pyNN.mock))
    assert len(reference[0]) >= 36
    assert actual == reference
