"""After `restart`, a simulation equals that of a newly built network, whatever ran before."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from snnexp.networks.timeline import IndependentTimeline, Timeline
from snnexp.spikes import NO_SPIKES, Spikes

TIMESTEP, SLOT, INPUT_COUNT, CELL_COUNT = 0.25, 20.0, 8, 5
SLOW = {"tau_m": 200.0, "tau_syn_E": 50.0, "tau_syn_I": 80.0, "tau_refrac": 4.0}
# By cell type: parameters with state that outlasts a slot, and an input weight.
MODELS = {
    "IF_curr_exp": (SLOW, 0.3),
    "IF_curr_alpha": (SLOW, 1.0),
    "IF_curr_delta": ({"tau_m": 200.0, "tau_refrac": 4.0}, 3.0),
    "IF_cond_exp": (SLOW, 0.005),
    "IF_cond_alpha": (SLOW, 0.02),
    "IF_cond_beta": (SLOW | {"tau_rise_E": 10.0}, 0.02),
    "SRM_curr_exp": (SLOW, 0.3),
    "EIF_cond_exp_isfa_ista": (SLOW, 0.005),
    "EIF_cond_alpha_isfa_ista": (SLOW, 0.02),
    "Izhikevich": ({"d": 8.0}, 8.0),
    "HH_cond_exp": ({"tau_syn_E": 50.0}, 0.005),
}


@pytest.fixture(params=["nest", "brian2", "numba", "cuda"])
def backend(request):
    return request.param


def build_network(sim, model="IF_curr_exp", extra=None):
    sim.setup(timestep=TIMESTEP, rng_seed=3)
    parameters, weight = MODELS[model]
    rng = np.random.default_rng(0)
    source = sim.Population(INPUT_COUNT, sim.SpikeSourceArray(), label="input")
    cells = sim.Population(CELL_COUNT, getattr(sim, model)(**parameters), label="cells")
    cells.initialize(v=rng.uniform(-70, -62, CELL_COUNT))
    shape = INPUT_COUNT, CELL_COUNT
    values = {"weight": weight * rng.uniform(0.5, 1.5, shape), "delay": rng.uniform(1, 7, shape)}
    synapse = sim.StaticSynapse(**values)
    if extra == "tsodyks":
        values["weight"] *= 4
        synapse = sim.TsodyksMarkramSynapse(U=0.3, tau_rec=900.0, tau_facil=500.0, **values)
    elif extra == "stdp":
        timing = sim.SpikePairRule(A_plus=0.2, A_minus=0.0)
        synapse = sim.STDPMechanism(timing, sim.AdditiveWeightDependence(0.0, 2.0), **values)
    connector = sim.AllToAllConnector()
    sim.Projection(source, cells, connector, synapse, receptor_type="excitatory")
    inhibition = sim.StaticSynapse(weight=weight / (4 if cells.conductance_based else -4), delay=3)
    sim.Projection(cells, cells, connector, inhibition, receptor_type="inhibitory")
    populations = [source, cells]
    if extra in ("poisson", "dense_poisson"):
        rate = 1000.0 if extra == "poisson" else 60_000.0
        noise = sim.Population(3, sim.SpikeSourcePoisson(rate=rate, start=1.0), label="noise")
        sim.Projection(noise, cells, connector, sim.StaticSynapse(weight=50 / rate))
        populations.append(noise)
    elif extra == "noise":
        sim.NoisyCurrentSource(mean=0.5, stdev=4.0, dt=12 * TIMESTEP).inject_into(cells)
    elif extra == "current":
        sim.DCSource(amplitude=1.5, start=4.0).inject_into(cells)
        sim.ACSource(amplitude=2.0, frequency=37.0).inject_into(cells)
    elif extra == "schedule":
        clock = sim.Population(1, sim.SpikeSourceArray(spike_times=[2.0, 19.75, 20.5, 30.0]))
        sim.Projection(clock, cells, connector, sim.StaticSynapse(weight=2.0))
    elif extra == "signal":
        cells.record("v")
    return populations


def generate_stimulus(seed):
    """Spikes continue to the last step of the slot, so some are still in transit at its end."""
    steps, ids = np.nonzero(np.random.default_rng(seed).random((79, INPUT_COUNT)) < 0.06)
    return {"input": Spikes(ids, steps * TIMESTEP)}


def simulate_samples(sim, seeds, timeline_class=IndependentTimeline, **network):
    timeline = timeline_class(sim, build_network(sim, **network), SLOT, None)
    responses = timeline.show([generate_stimulus(seed) for seed in seeds])
    return [{k: np.column_stack(v).tolist() for k, v in r.items()} for r in responses]


def assert_independent(sim, **network):
    first, second, repeated = simulate_samples(sim, [1, 2, 1], **network)
    (alone,) = simulate_samples(sim, [2], **network)
    assert first["cells"]
    assert first["cells"] != second["cells"]
    assert repeated == first
    assert second == alone


@pytest.mark.parametrize("model", MODELS)
def test_cell_state_does_not_reach_next_sample(sim, needs, backend, model):
    needs(model)
    if backend == "brian2" and model in ("EIF_cond_exp_isfa_ista", "HH_cond_exp"):
        pytest.skip("slow as NumPy code; EIF_cond_alpha_isfa_ista covers the substeps")
    assert_independent(sim, model=model)


@pytest.mark.parametrize(
    "extra",
    ["tsodyks", "stdp", "poisson", "dense_poisson", "noise", "current", "schedule", "signal"],
)
def test_synapse_and_source_state_does_not_reach_next_sample(sim, extra):
    assert_independent(sim, extra=extra)


def test_concatenation_differs_after_first_sample_only(sim):
    concatenated = simulate_samples(sim, [1, 2], Timeline)
    independent = simulate_samples(sim, [1, 2])
    assert concatenated[0] == independent[0]
    assert concatenated[1] != independent[1]


def test_poisson_spikes_differ_between_samples(sim):
    first, second = simulate_samples(sim, [1, 2], extra="poisson")
    assert first["noise"] != second["noise"]


def test_omitted_source_does_not_replay_previous_sample(sim):
    timeline = IndependentTimeline(sim, build_network(sim), SLOT, ["cells"])
    driven, undriven = timeline.show([generate_stimulus(1), {}])
    assert len(driven["cells"].ids) > 0
    assert len(undriven["cells"].ids) == 0


def test_restart_keeps_changed_parameters_and_initial_values(sim):
    responses = []
    for earlier_count in 0, 2:
        timeline = IndependentTimeline(sim, build_network(sim), SLOT, ["cells"])
        timeline.show([generate_stimulus(1)] * earlier_count)  # with 0, nothing is built yet
        timeline["cells"].set(v_thresh=np.linspace(-58, -52, CELL_COUNT), tau_syn_E=30.0)
        timeline["cells"].initialize(v=-59.0)
        responses += timeline.show([generate_stimulus(2)])
    assert_array_equal(responses[0]["cells"], responses[1]["cells"])


@pytest.mark.parametrize("extra", ["tsodyks", "poisson", "noise", "current"])
def test_restart_does_not_rebuild(sim, extra):
    timeline = IndependentTimeline(sim, build_network(sim, extra=extra), SLOT, [])
    timeline.show([generate_stimulus(1)])
    engine = sim.simulator.state.engine
    timeline.show([generate_stimulus(2)])
    assert sim.simulator.state.engine is engine


def test_spike_after_slot_does_not_reach_next_sample(sim):
    timeline = IndependentTimeline(sim, build_network(sim), SLOT, ["cells"])
    late = {"input": generate_stimulus(1)["input"].shifted(SLOT)}
    responses = timeline.show([late, {"input": NO_SPIKES}])
    assert [len(response["cells"].ids) for response in responses] == [0, 0]
