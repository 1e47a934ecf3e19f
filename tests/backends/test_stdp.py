"""STDP against closed forms, and against its definition applied one event at a time."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from snnexp.errors import UnsupportedError
from snnexp.spikes import Spikes

DT = 0.5
DEPENDENCES = {
    "AdditiveWeightDependence": {"mu_plus": 0, "mu_minus": 0},
    "MultiplicativeWeightDependence": {"mu_plus": 1, "mu_minus": 1},
    "AdditivePotentiationMultiplicativeDepression": {"mu_plus": 0, "mu_minus": 1},
    "GutigWeightDependence": {"mu_plus": 0.5, "mu_minus": 0.5},
}
RULE = {"tau_plus": 15.0, "tau_minus": 25.0, "A_plus": 0.05, "A_minus": 0.04}


def build_synapse_pairs(sim, pre, post, rule, dependence, weight, delay=1.0):
    """Return one plastic synapse per pair of trains. Teachers make the targets fire at `post`."""
    sim.setup(timestep=DT)
    sources = sim.Population(len(pre), sim.SpikeSourceArray(spike_times=pre))
    teacher_times = [np.subtract(train, DT) for train in post]
    teachers = sim.Population(len(post), sim.SpikeSourceArray(spike_times=teacher_times))
    cells = sim.Population(len(post), sim.IF_curr_delta(tau_refrac=0.0, tau_m=0.1))
    sim.Projection(teachers, cells, sim.OneToOneConnector(), sim.StaticSynapse(weight=100.0))
    mechanism = sim.STDPMechanism(rule, dependence, weight=weight, delay=delay)
    return sim.Projection(sources, cells, sim.OneToOneConnector(), mechanism)


class ReferenceSynapse:
    """One synapse, updated event by event from the equations in `standard_models.stdp`."""

    def __init__(self, rule_name, pre, arrivals, weight, **parameters):
        self.rule_name, self.pre, self.arrivals = rule_name, pre, arrivals
        self.weight, self.p, self.now = weight, parameters, 0
        self.last_change = None

    def compute_trace(self, spikes, t, tau):
        earlier = spikes[spikes < t]
        counted = earlier if self.rule_name == "SpikePairRule" else earlier[-1:]
        return np.exp((counted - t) / self.p[tau]).sum()

    def apply_update(self, amount, bound, mu):
        if self.rule_name == "SpikeRestrictedPairRule" and self.last_change == bound:
            return
        p, self.last_change = self.p, bound
        self.weight += amount * p["w_max"] * abs((p[bound] - self.weight) / p["w_max"]) ** p[mu]
        self.weight = np.clip(self.weight, p["w_min"], p["w_max"])

    def run_until(self, end):
        times = np.union1d(self.pre, self.arrivals)
        for t in times[(times > self.now) & (times <= end)]:
            if t in self.arrivals:
                x = self.compute_trace(self.pre, t, "tau_plus")
                if self.rule_name == "SpikeNearestTripletRule":
                    x *= self.compute_trace(self.arrivals, t, "tau_slow")
                self.apply_update(self.p["A_plus"] * x, "w_max", "mu_plus")
            if t in self.pre:
                y = self.compute_trace(self.arrivals, t, "tau_minus")
                self.apply_update(-self.p["A_minus"] * y, "w_min", "mu_minus")
        self.now = end
        return self.weight


@pytest.mark.parametrize("dependence", DEPENDENCES)
def test_stdp_window_matches_closed_form(sim, dependence):
    """Weights are read with no further presynaptic spike, which NEST itself would need."""
    lags = np.array([-40, -10, -DT, 0, DT, 10, 40])  # from the spike to the other's arrival
    delay, w_max, w = 3.0, 2.0, 0.6
    post = [[50 + lag - delay] for lag in lags]
    rule, bounds = sim.SpikePairRule(**RULE), getattr(sim, dependence)(0.0, w_max)
    projection = build_synapse_pairs(sim, [[50.0]] * len(lags), post, rule, bounds, w, delay)
    sim.run(100)
    mu = DEPENDENCES[dependence]
    potentiation = 0.05 * w_max * (1 - w / w_max) ** mu["mu_plus"] * np.exp(-lags / 15) * (lags > 0)
    depression = 0.04 * w_max * (w / w_max) ** mu["mu_minus"] * np.exp(lags / 25) * (lags < 0)
    assert_allclose(
        projection.get("weight", "list", with_address=False), w + potentiation - depression
    )


@pytest.mark.parametrize(
    ("rule_name", "dependence", "w_min"),
    [
        *(("SpikePairRule", dependence, 0.0) for dependence in DEPENDENCES),
        ("SpikePairRule", "GutigWeightDependence", 0.5),
        ("SpikeNearestPairRule", "AdditiveWeightDependence", 0.0),
        ("SpikeNearestPairRule", "MultiplicativeWeightDependence", 0.5),
        ("SpikeRestrictedPairRule", "AdditiveWeightDependence", 0.0),
        ("SpikeRestrictedPairRule", "GutigWeightDependence", 0.5),
        ("SpikeNearestTripletRule", "AdditiveWeightDependence", 0.0),
    ],
)
def test_random_trains_match_reference_with_weight_access_between_runs(
    sim, needs, rule_name, dependence, w_min
):
    needs(rule_name)
    rng, synapse_count, w_max = np.random.default_rng(1), 24, 2.0
    grid = np.arange(1, 200, DT)
    pre, post = (
        [np.sort(rng.choice(grid, 14, replace=False)) for _ in range(synapse_count)] for _ in "ab"
    )
    delays, weights = (
        rng.integers(1, 12, synapse_count) * DT,
        rng.uniform(w_min, w_max, synapse_count),
    )
    constants = RULE | ({"tau_slow": 40.0} if "Triplet" in rule_name else {})
    rule, bounds = getattr(sim, rule_name)(**constants), getattr(sim, dependence)(w_min, w_max)
    projection = build_synapse_pairs(
        sim, pre, post, rule, bounds, np.diag(weights), np.diag(delays)
    )
    constants |= DEPENDENCES[dependence] | {"w_min": w_min, "w_max": w_max}
    expected = [
        ReferenceSynapse(rule_name, pre[i], post[i] + delays[i], weights[i], **constants)
        for i in range(synapse_count)
    ]
    for end in range(15, 220, 15):
        sim.run_until(end)
        learned = projection.get_weights().diagonal()
        assert_allclose(learned, [synapse.run_until(end) for synapse in expected], atol=1e-7)
        targets = rng.choice(synapse_count, 6, replace=False)
        new_weights = rng.choice([w_min, w_min + 0.01, 1.0, 0.9 * w_max], 6)
        projection.set_weights(np.tile(new_weights, (synapse_count, 1)), targets)
        assert_allclose(projection.get_weights(targets)[targets, range(6)], new_weights, atol=1e-9)
        for i, weight in zip(targets, new_weights, strict=True):
            expected[i].weight = weight


def test_potentiation_waits_for_dendritic_delay(sim):
    rule = sim.SpikePairRule(A_plus=0.1)
    projection = build_synapse_pairs(
        sim, [[10.0]], [[15.0]], rule, sim.AdditiveWeightDependence(), 0.5
    )
    sim.run(15.5)
    assert projection.get("weight", "array") == 0.5  # the postsynaptic spike has not arrived yet
    sim.run(DT)
    assert_allclose(projection.get("weight", "array"), 0.5 + 0.1 * np.exp(-6 / 20))


def test_restricted_pairing_counts_first_of_consecutive_spikes(sim, needs):
    needs("SpikeRestrictedPairRule")
    rule, bounds = sim.SpikeRestrictedPairRule(**RULE), sim.AdditiveWeightDependence()
    projection = build_synapse_pairs(
        sim, [[5.0, 10.0, 30.0, 35.0]], [[13.0, 19.0]], rule, bounds, 0.5
    )
    potentiation, depression = 0.05 * np.exp(-(14 - 10) / 15), 0.04 * np.exp(-(30 - 20) / 25)
    for end, change in (
        (25, potentiation),
        (30, potentiation - depression),
        (35, potentiation - depression),
        (50, potentiation - depression),
    ):
        sim.run_until(end)
        assert_allclose(projection.get_weights(), 0.5 + change)


@pytest.mark.needs_nest
def test_restricted_pairing_matches_native_nest(sim, needs, load):
    """The trains are so dense that many spikes reach the synapse in the same step."""
    needs("SpikeRestrictedPairRule")
    rng, synapse_count, grid = np.random.default_rng(2), 8, np.arange(601, 700, DT)
    pre, post = (
        [np.sort(rng.choice(grid, 50, replace=False)) for _ in range(synapse_count)] for _ in "ab"
    )
    pre = [np.r_[train, 720.0] for train in pre]  # which brings NEST's own weights up to date
    rule, bounds = sim.SpikeRestrictedPairRule(**RULE), sim.AdditiveWeightDependence()
    projection = build_synapse_pairs(sim, pre, post, rule, bounds, 0.5)
    sim.run(730)
    learned = projection.get_weights().diagonal()

    load("nest")
    nest = sys.modules["nest"]
    nest.ResetKernel()
    nest.resolution = DT
    sources = nest.Create("spike_train_injector", synapse_count, [{"spike_times": t} for t in pre])
    teachers = nest.Create(
        "spike_generator", synapse_count, [{"spike_times": t - 1.0} for t in post]
    )
    cells = nest.Create("parrot_neuron", synapse_count, {"tau_minus": 25.0})
    synapse = {"synapse_model": "stdp_nn_restr_synapse", "receptor_type": 1, "weight": 0.5}
    synapse |= {"Wmax": 1.0, "tau_plus": 15.0, "lambda": 0.05, "alpha": 0.8}
    nest.Connect(teachers, cells, "one_to_one")
    nest.Connect(sources, cells, "one_to_one", synapse | {"mu_plus": 0.0, "mu_minus": 0.0})
    nest.Simulate(730.0)
    assert_allclose(learned, nest.GetConnections(sources).weight, atol=1e-9)


@pytest.mark.parametrize("rule_name", ["SpikeNearestPairRule", "SpikeRestrictedPairRule"])
def test_nearest_rules_need_a_presynaptic_spike_to_potentiate(sim, needs, rule_name):
    needs(rule_name)
    rule = getattr(sim, rule_name)(A_minus=0.0)
    projection = build_synapse_pairs(
        sim, [[9.0]], [[2.0]], rule, sim.AdditiveWeightDependence(), 0.5
    )
    sim.run(20)
    assert_allclose(projection.get_weights(), 0.5)


@pytest.mark.parametrize(("a_plus", "a_minus"), [(0.1, -0.1), (0.0, 0.1), (0.1, 0.0)])
def test_amplitudes_may_be_zero_or_negative(sim, a_plus, a_minus):
    rule = sim.SpikeNearestPairRule(A_plus=a_plus, A_minus=a_minus)
    pre, post = [[10.0], [20.0], [20.0]], [[19.0], [9.0], [9.0]]
    weights = np.array([0.5, 0.5, 0.99])
    projection = build_synapse_pairs(
        sim, pre, post, rule, sim.AdditiveWeightDependence(), np.diag(weights)
    )
    sim.run(30)
    changes = np.array([a_plus, -a_minus, -a_minus]) * np.exp(-10 / 20)
    assert_allclose(projection.get_weights().diagonal(), np.minimum(weights + changes, 1))


def test_zero_amplitudes_stop_learning_between_runs(sim):
    rule, bounds = sim.SpikePairRule(A_plus=0.1), sim.AdditiveWeightDependence()
    projection = build_synapse_pairs(sim, [[10.0, 40.0]], [[19.0, 49.0]], rule, bounds, 0.5)
    sim.run(30)
    projection.set(A_plus=0.0, A_minus=0.0)
    sim.run(30)
    assert_allclose(projection.get_weights(), 0.5 + 0.1 * np.exp(-10 / 20))


@pytest.mark.parametrize(
    ("model", "receptor", "sign"),
    [("IF_curr_exp", "inhibitory", -1), ("IF_cond_exp", "inhibitory", 1)],
)
def test_inhibitory_stdp_transmits_learned_weight(sim, model, receptor, sign):
    sources = sim.Population(1, sim.SpikeSourceArray())
    cells = sim.Population(2, getattr(sim, model)(), initial_values={"v": -40.0})  # fire at once
    bounds = sim.AdditiveWeightDependence(0.1 * sign, 1.0 * sign)
    plastic = sim.STDPMechanism(sim.SpikePairRule(A_minus=0.2), bounds, weight=0.5 * sign)
    learned = sign * (0.5 - 0.2 * np.exp(-(5 - 0.2) / 20))
    for cell, synapse in [(cells[:1], plastic), (cells[1:], sim.StaticSynapse(weight=learned))]:
        sim.Projection(sources, cell, sim.AllToAllConnector(), synapse, receptor_type=receptor)
    sources.feed(Spikes(np.array([0]), np.array([5.0])))
    cells.record("v")
    sim.run(15)
    v = cells.get_data().segments[0].analogsignals[0].magnitude
    assert v[-1, 0] < -66
    assert_allclose(v[:, 0], v[:, 1])


def test_axonal_delay_is_rejected(sim):
    with pytest.raises(UnsupportedError, match="dendritic"):
        sim.STDPMechanism(sim.SpikePairRule(), sim.AdditiveWeightDependence(), None, 0.0)


def test_weights_outside_bounds_are_rejected(sim):
    rule = sim.SpikePairRule()
    with pytest.raises(sim.errors.ConnectionError, match="between w_min and w_max"):
        build_synapse_pairs(sim, [[1.0]], [[2.0]], rule, sim.AdditiveWeightDependence(), 1.5)
    with pytest.raises(sim.errors.ConnectionError, match="further from 0"):
        build_synapse_pairs(
            sim, [[1.0]], [[2.0]], rule, sim.AdditiveWeightDependence(-1.0, 0.0), -0.5
        )
