"""Lists round-trip through `set()`, and models that a backend would alter are rejected."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from snnexp.backends.numba import cells as numba_cells
from snnexp.errors import InputError, UnsupportedError


@pytest.mark.parametrize("with_address", [False, True])
@pytest.mark.parametrize("name", ["weight", "delay", "U"])
def test_list_round_trip_with_views_and_multiple_synapses(sim, name, with_address):
    rng = np.random.default_rng(0)
    cells = sim.Population(6, sim.IF_curr_exp())
    rows = np.c_[rng.integers(3, size=(20, 2)), rng.uniform(0.1, 1, (20, 3))]
    connector = sim.FromListConnector(rows, ["weight", "delay", "U"])
    projection = sim.Projection(cells[::2], cells[3:], connector, sim.TsodyksMarkramSynapse())
    expected = projection.get(["weight", "delay", "U"], "list")
    values = projection.get(name, "list", with_address=with_address)
    projection.set(**{name: 0.5})
    projection.set(**{name: values})
    assert projection.get(["weight", "delay", "U"], "list") == expected
    assert [synapse.weight for synapse in projection] == [row[2] for row in expected]


def test_list_is_ordered_by_source_as_in_pynn(sim):
    pre, post = (sim.Population(size, sim.IF_curr_exp()) for size in (3, 2))
    projection = sim.Projection(pre, post, sim.AllToAllConnector())
    projection.set(weight=np.arange(6.0))
    assert_allclose(projection.get_weights(), np.arange(6.0).reshape(3, 2))
    with pytest.raises(InputError, match="each of the 6 synapses"):
        projection.set(weight=[1.0, 2.0])
    with pytest.raises(InputError, match="do not match"):
        projection.set(weight=[(0, 0, 1.0)] * 6)


@pytest.mark.parametrize(
    ("model", "receptor", "sign"),
    [
        ("IF_curr_exp", "excitatory", -1),
        ("IF_curr_exp", "inhibitory", 1),
        ("IF_cond_exp", "inhibitory", -1),
    ],
)
def test_weight_sign_that_contradicts_receptor_is_rejected(sim, model, receptor, sign):
    cells = sim.Population(2, getattr(sim, model)())

    def connect(synapse):
        connector = sim.AllToAllConnector(safe=False)
        return sim.Projection(cells, cells, connector, synapse, receptor_type=receptor)

    def build_stdp(w_max):
        return sim.STDPMechanism(sim.SpikePairRule(), sim.AdditiveWeightDependence(0.0, w_max))

    for action in (
        lambda: connect(sim.StaticSynapse(weight=sign)),
        lambda: connect(sim.StaticSynapse()).set(weight=sign),
        lambda: connect(sim.StaticSynapse()).set_weights(np.full((2, 2), sign)),
        lambda: connect(build_stdp(sign)),
        lambda: connect(build_stdp(-sign)).set(w_max=sign),
    ):
        with pytest.raises(sim.errors.ConnectionError, match="Weights must be"):
            action()


def test_bounds_that_exclude_the_weight_are_rejected(sim):
    cells = sim.Population(2, sim.IF_curr_exp())
    stdp = sim.STDPMechanism(sim.SpikePairRule(), sim.AdditiveWeightDependence(), weight=0.5)
    projection = sim.Projection(cells, cells, sim.AllToAllConnector(), stdp)
    with pytest.raises(sim.errors.ConnectionError, match="between w_min and w_max"):
        projection.set(w_max=0.25)
    projection.set(weight=1.5, w_max=2.0)
    assert_allclose(projection.get_weights(), 1.5)


class SilentCell(numba_cells.IF_curr_exp):
    @staticmethod
    def step(s, p, excitation, inhibition):
        return s.v > 1000.0


class NewCell(numba_cells.CellType):
    default_parameters = numba_cells.IF_curr_exp.default_parameters


class OtherConstants(numba_cells.IF_curr_exp):
    constants = staticmethod(numba_cells.IF_curr_alpha.constants)


@pytest.mark.parametrize("celltype", [SilentCell, NewCell, OtherConstants])
@pytest.mark.parametrize("name", ["nest", "brian2"])
def test_custom_cell_type_is_rejected_outside_numba(load, name, celltype):
    sim = load(name)
    sim.setup()
    with pytest.raises(UnsupportedError, match="Use backend=numba"):
        sim.Population(1, celltype())


def test_subclass_may_change_only_default_values(sim):
    def subclass(base, **attributes):
        return type("Custom", (base,), attributes)()

    defaults = sim.IF_curr_exp.default_parameters
    cells = sim.Population(1, subclass(sim.IF_curr_exp, default_parameters=defaults | {"cm": 2.0}))
    assert cells.get("cm") == 2.0
    for attributes in {"default_parameters": defaults | {"b": 1.0}}, {"step": SilentCell.step}:
        with pytest.raises(UnsupportedError, match="Custom, a custom cell type"):
            sim.Population(1, subclass(sim.IF_curr_exp, **attributes))
    synapse = subclass(
        sim.StaticSynapse, default_parameters={"weight": 0.0, "delay": 1.0, "p": 1.0}
    )
    with pytest.raises(UnsupportedError, match="other parameters than StaticSynapse"):
        sim.Projection(cells, cells, sim.AllToAllConnector(), synapse)
