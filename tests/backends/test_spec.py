"""The specification that the front end passes to an engine, observed with a mock engine."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from snnexp.backends.pynn.module import build_module_namespace
from snnexp.errors import UnsupportedError


@pytest.fixture
def factory():
    engine = Mock(["run", "close"], population_handles=[Mock()], projection_handles=[Mock()])
    return Mock(return_value=engine)


@pytest.fixture
def sim(factory):
    module = SimpleNamespace(**build_module_namespace("numba", factory, threads=1))
    module.setup(timestep=0.5, threads=3)
    return module


def build_stdp(sim):
    return sim.STDPMechanism(sim.SpikeNearestPairRule(), sim.GutigWeightDependence(), weight=0.5)


def test_engine_receives_models_and_options(sim, factory):
    sources = sim.Population(3, sim.SpikeSourcePoisson(rate=5.0))
    cells = sim.Population(2, sim.IF_cond_exp(), initial_values={"v": [-60.0, -61.0]})
    for synapse in sim.StaticSynapse(delay=2.1), sim.TsodyksMarkramSynapse(), build_stdp(sim):
        sim.Projection(sources, cells, sim.AllToAllConnector(), synapse, receptor_type="inhibitory")
    sim.Projection(sources, cells, sim.FixedProbabilityConnector(0.0))
    sim.run(2)
    network, sinks = factory.call_args.args
    assert (network.step, network.cell_count, len(sinks)) == (4, 5, 2)
    assert network.options == {"threads": 3}
    assert [population.is_random_source for population in network.populations] == [True, False]
    assert_array_equal(network.populations[1].initial_state["v"], [-60, -61])
    assert [(p.synapse_model, p.timing_rule, p.max_delay) for p in network.projections] == [
        ("StaticSynapse", None, 2.0),
        ("TsodyksMarkramSynapse", None, 0.5),
        ("STDPMechanism", "SpikeNearestPairRule", 0.5),
    ]
    assert network.projections[2].weight_dependence == "GutigWeightDependence"
    assert network.projections[0].weight_sign == -1


@pytest.mark.parametrize("seed", range(5))
def test_blocks_partition_synapses_between_assemblies(sim, seed):
    rng = np.random.default_rng(seed)
    first, second = (sim.Population(size, sim.IF_curr_exp()) for size in rng.integers(4, 9, 2))
    pre, post = second[1:] + first[::2] + first[1::2], first[2:] + second
    connector = sim.FixedProbabilityConnector(0.5, rng=sim.NumpyRNG(seed))
    spec = sim.Projection(pre, post, connector).spec
    cell_ids = np.full((spec.synapse_count, 2), -1)
    for block in spec.iterate_blocks():
        assert (cell_ids[block.synapses] == -1).all()
        ends = block.source.offset + block.pre, block.target.offset + block.post
        cell_ids[block.synapses] = np.column_stack(ends)
    assert_array_equal(cell_ids[:, 0], pre.all_cells[spec.connections.pre].astype(int))
    assert_array_equal(cell_ids[:, 1], post.all_cells[spec.connections.post].astype(int))


def test_compact_connector_is_listed_on_demand_and_dropped_on_write(sim):
    cells = sim.Population(3, sim.IF_curr_exp())
    projection = sim.Projection(cells, cells, sim.LowRankConnector(np.ones((3, 1)), [[1, 0, 2]]))
    spec = projection.spec
    assert (spec.synapse_count, spec.max_delay) == (6, 0.5)
    assert "connections" not in vars(spec)
    assert_array_equal(projection.get_weights(), [[1, 0, 2]] * 3)
    assert spec.compact
    projection.set(weight=4.0)
    assert spec.compact is None


def test_declined_column_access_falls_back_to_synapse_access(sim, factory):
    cells = sim.Population(2, sim.IF_curr_exp())
    projection = sim.Projection(cells, cells, sim.AllToAllConnector(), build_stdp(sim))
    sim.run(1)
    handle, targets = factory.return_value.projection_handles[0], np.array([1])
    assert projection.get_weights(targets) is handle.read_columns.return_value
    projection.set_weights(np.zeros((2, 1)), targets)
    handle.write.assert_not_called()
    handle.read_columns.return_value, handle.write_columns.return_value = None, False
    handle.read.return_value = np.array([0.1, 0.2])
    assert_array_equal(projection.get_weights(targets), [[0.1], [0.2]])
    projection.set_weights(np.array([[0.3], [0.4]]), targets)
    assert_array_equal(handle.write.call_args.args[1], [2, 3])
    assert_array_equal(projection.spec.connections.parameters["weight"], [0.5, 0.5, 0.3, 0.4])


def test_population_of_earlier_setup_does_not_reach_new_engine(sim):
    earlier = sim.Population(1, sim.IF_curr_exp())
    sim.setup()
    sim.Population(1, sim.IF_curr_exp())
    sim.run(1)
    with pytest.raises(UnsupportedError, match="no longer"):
        earlier.set(cm=2.0)


def test_current_source_created_before_setup_uses_new_timestep(sim):
    source = sim.DCSource(amplitude=1.0, start=1.0)
    sim.setup(timestep=0.25)
    sim.Population(1, sim.IF_curr_exp()).inject(source)
    assert_array_equal(source.spec.compute_amplitudes(0, 4), [0, 0, 1, 1])
