"""Seeded random networks: nest against stock PyNN on NEST, and brian2 against nest."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from snnexp.backends.capabilities import CAPABILITIES

# The weight of an input synapse that makes each kind of cell fire at a moderate rate.
WEIGHTS = {
    "IF_curr_exp": 0.5,
    "IF_curr_alpha": 2.0,
    "IF_curr_delta": 2.5,
    "Izhikevich": 8.0,
    "IF_cond_exp": 0.01,
    "IF_cond_alpha": 0.06,
    "EIF_cond_exp_isfa_ista": 0.008,
    "EIF_cond_alpha_isfa_ista": 0.004,
    "HH_cond_exp": 0.15,
}
CELL_COUNT = 20


def simulate(sim, model, synapse="static", duration=150.0, **options):
    """Return a recurrent network's spike trains, potentials and input weights."""
    rng = np.random.default_rng(7)
    sim.setup(timestep=0.25, min_delay=0.25, max_delay=5.0, **options)
    trains = [np.unique(rng.integers(4, 600, 8)) * 0.25 for _ in range(CELL_COUNT)]
    sources = sim.Population(CELL_COUNT, sim.SpikeSourceArray(spike_times=trains))
    cells = sim.Population(
        CELL_COUNT, getattr(sim, model)(i_offset=rng.uniform(0, 0.001, CELL_COUNT))
    )
    weight = WEIGHTS[model]

    def connect(pre, synapse_type, scale, receptor):
        pairs = np.argwhere(rng.random((CELL_COUNT, CELL_COUNT)) < 0.5)
        weights, delays = scale * rng.random(len(pairs)), rng.integers(1, 20, len(pairs)) * 0.25
        connector = sim.FromListConnector(np.column_stack([pairs, weights, delays]))
        return sim.Projection(pre, cells, connector, synapse_type, receptor_type=receptor)

    if synapse == "plastic":
        rule = sim.SpikePairRule(A_plus=0.03), sim.MultiplicativeWeightDependence(0.0, 2 * weight)
        inputs = connect(sources, sim.STDPMechanism(*rule), 2 * weight, "excitatory")
    elif synapse == "facilitating":
        dynamic = sim.TsodyksMarkramSynapse(U=0.3, tau_rec=20.0, tau_facil=50.0)
        inputs = connect(sources, dynamic, 5 * weight, "excitatory")
    else:
        inputs = connect(sources, sim.StaticSynapse(), 2 * weight, "excitatory")
    connect(cells, sim.StaticSynapse(), weight / 2, "excitatory")
    connect(
        cells, sim.StaticSynapse(), weight if cells.conductance_based else -weight, "inhibitory"
    )
    cells.record(["spikes", "v"])
    sim.run(duration)
    segment = cells.get_data().segments[0]
    trains = [train.magnitude.tolist() for train in segment.spiketrains]
    assert sum(map(len, trains)) > CELL_COUNT / 2
    return trains, segment.analogsignals[0].magnitude, inputs.get("weight", "array")


@pytest.mark.needs_nest
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "synapse"),
    [
        ("IF_curr_exp", "static"),
        ("IF_curr_exp", "plastic"),
        ("IF_cond_exp", "facilitating"),
        ("Izhikevich", "static"),
        ("EIF_cond_exp_isfa_ista", "static"),
    ],
)
def test_nest_matches_stock_pynn(load, model, synapse):
    trains, v, _ = simulate(load("nest"), model, synapse)
    stock = importlib.import_module("pyNN.nest")
    stock_trains, stock_v, _ = simulate(stock, model, synapse, spike_precision="on_grid")
    stock.end()
    assert trains == stock_trains
    assert_allclose(v, stock_v, atol=1e-6)


@pytest.mark.needs_nest
@pytest.mark.parametrize(
    ("model", "synapse", "target", "tolerance_mv"),
    [
        ("IF_curr_exp", "plastic", "cython", 1e-9),
        ("IF_curr_exp", "facilitating", "numpy", 1e-9),
        ("IF_curr_alpha", "static", "numpy", 1e-9),
        ("IF_curr_delta", "plastic", "numpy", 1e-9),
        ("Izhikevich", "static", "numpy", 1e-6),
        ("IF_cond_exp", "plastic", "numpy", 0.01),
        ("IF_cond_alpha", "static", "numpy", 0.01),
    ],
)
def test_brian2_spikes_match_nest(load, model, synapse, target, tolerance_mv):
    trains, v, weights = simulate(load("brian2"), model, synapse, target=target)
    nest_trains, nest_v, nest_weights = simulate(load("nest"), model, synapse)
    assert trains == nest_trains
    assert_allclose(v, nest_v, rtol=0, atol=tolerance_mv)
    assert_allclose(weights, nest_weights)


@pytest.mark.needs_nest
@pytest.mark.parametrize("model", [name for name in WEIGHTS if name.startswith(("EIF", "HH"))])
def test_brian2_spikes_within_one_step_of_nest_adaptive_integrator(load, model):
    trains, nest_trains = (simulate(load(b), model, duration=40.0)[0] for b in ("brian2", "nest"))
    assert_array_equal(list(map(len, trains)), list(map(len, nest_trains)))
    assert_allclose(np.concatenate(trains), np.concatenate(nest_trains), rtol=0, atol=0.25)


def test_every_listed_cell_type_runs(sim, backend):
    models = sim.list_standard_models()
    assert {"IF_curr_exp", "SpikeSourceArray"} <= set(models) <= CAPABILITIES[backend]
    for model in models:
        arguments = [sim.LIF()] if model == "PointNeuron" else []
        receptors = {"excitatory": sim.CurrExpPostSynapticResponse()} if arguments else {}
        cells = sim.Population(2, getattr(sim, model)(*arguments, **receptors))
        is_restricted = (backend, model) == ("nest", "HH_cond_exp")  # rejects its conductances
        cells.record(["spikes", "v"] if is_restricted else cells.celltype.recordable)
    assert sim.run(1) == 1


@pytest.mark.needs_nest
def test_stdp_between_assemblies_with_duplicate_spikes_matches_nest(sim, load):
    def simulate_learning(sim):
        rng = np.random.default_rng(0)
        sim.setup(timestep=1.0)
        first, second = (
            sim.Population(3, sim.SpikeSourceArray(spike_times=list(np.sort(times))))
            for times in rng.integers(1, 60, (2, 3, 30)).astype(float)
        )
        cells = [sim.Population(2, sim.IF_curr_exp(i_offset=i)) for i in (2.0, 3.0)]
        rule = sim.SpikePairRule(A_plus=0.002, A_minus=0.002), sim.AdditiveWeightDependence(0, 0.1)
        connector = sim.FixedNumberPreConnector(9, with_replacement=True)
        synapse = sim.STDPMechanism(*rule, weight=0.05)
        projection = sim.Projection(second + first[1:], cells[1] + cells[0], connector, synapse)
        sim.run(30)
        halved = projection.get_weights([3, 0]) / 2
        projection.set_weights(halved, [3, 0])
        assert_allclose(projection.get_weights([3, 0]), halved)
        sim.run(30)
        return projection.get_weights()

    assert_allclose(simulate_learning(sim), simulate_learning(load("nest")))
