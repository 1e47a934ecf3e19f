from itertools import product
from math import exp

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snnexp.errors import InputError, UnsupportedError
from snnexp.networks import Window
from snnexp.plasticity import Episode, Stdp
from snnexp.spikes import NO_SPIKES, Spikes

P, M = 0.02 * exp(-10 / 15), 0.01 * exp(-10 / 35)
AT_10_MS = {  # with the presynaptic spike first, and second
    "asymmetric": (P, -M),
    "anti_hebbian": (-P, M),
    "symmetric": (P - M, P - M),
    "potentiating": (P, P),
    "depressing": (-M, -M),
}
PAIRINGS = ["all", "nearest", "restricted"]
LARGE = {"A_plus": 0.3, "A_minus": 0.2}  # so that weights meet their bounds


def build_train(*times):
    return Spikes(np.zeros(len(times), int), np.array(times, float))


def draw_spikes(rng, size=2):
    """At least 3 ms apart, and often in the same step as another cell's."""
    times = 3 + rng.integers(3, 12, (size, 25)).cumsum(axis=1)
    return Spikes(np.repeat(np.arange(size), 25), times.ravel().astype(float))


@pytest.mark.parametrize("window, backend", list(product(AT_10_MS, ["nest", "numba"])))
def test_measured_window_matches_closed_form(window, backend):
    result = Window(backend=backend, rule=Stdp(window=window), reach=20.0, spacing=10.0).run()
    causal, acausal = AT_10_MS[window]
    assert result.arrays["changes"][1:4] == pytest.approx([acausal, 0, causal], abs=1e-6)
    assert result.metrics["greatest_error"] < 1e-6
    on_host = window == "symmetric" or (backend == "nest" and window != "asymmetric")
    assert result.metrics["learned_on"] == ("host" if on_host else "simulator")
    assert ("on the host" in result.summary) == on_host


@pytest.mark.parametrize("location", ["simulator", "host"])
@pytest.mark.parametrize(
    "pairing, lags",
    [
        ("all", [20, 10, 25, 15, -20, -15, -30, -25]),
        ("nearest", [10, 15, -15, -25]),
        ("restricted", [10, -15]),
    ],
)
def test_pairing_scheme_selects_expected_pairs(learn_from_spikes, pairing, lags, location):
    pre, post = build_train(10, 20, 50, 60), build_train(29, 34)  # which arrive at 30 and 35
    changes = (0.02 * exp(-s / 15) if s > 0 else -0.01 * exp(s / 35) for s in lags)
    weights = learn_from_spikes(Stdp(pairing=pairing), pre, post, 80, 17, size=1, learn_on=location)
    assert weights.item() == pytest.approx(0.5 + sum(changes), abs=1e-12)


def test_non_hebbian_terms(learn_from_spikes):
    rule = Stdp(A_plus=0.0, A_minus=0.0, per_pre=0.01, per_post=-0.003, per_second=-0.2)
    weights = learn_from_spikes(rule, build_train(10, 20, 50), build_train(30, 40), 100, 30)
    changes = np.array([[0.03 - 0.006, 0.03], [-0.006, 0]]) - 0.02
    assert weights == pytest.approx(0.5 + changes)


def test_weight_dependence_follows_sign_of_change(learn_from_spikes):
    rule = Stdp(window="anti_hebbian", mu_plus=1.0, mu_minus=0.5)
    assert learn_from_spikes(rule, build_train(10), build_train(19), 50, 50)[0, 0] == pytest.approx(
        0.5 - P * 0.5**0.5
    )
    assert learn_from_spikes(rule, build_train(20), build_train(9), 50, 50)[0, 0] == pytest.approx(
        0.5 + M * 0.5
    )


@pytest.mark.parametrize(
    "backend, settings",
    [
        *(("nest", {"pairing": p, "mu_plus": 0.4, "mu_minus": 1.0}) for p in PAIRINGS),
        ("nest", {"mu_minus": 1.0}),
        ("brian2", {"window": "anti_hebbian"}),
        *(
            (None, {"window": w, "pairing": p})
            for w, p in product(AT_10_MS, PAIRINGS)
            if w[0] != "s"
        ),
    ],
)
def test_host_matches_simulator(learn_from_spikes, backend, settings):
    rng, rule = np.random.default_rng(0), Stdp(**LARGE | settings)
    spikes = draw_spikes(rng), draw_spikes(rng)
    native = learn_from_spikes(
        rule, *spikes, 250, 250, delay=3.0, backend=backend, learn_on="simulator"
    )
    assert learn_from_spikes(rule, *spikes, 250, 7, delay=3.0, learn_on="host") == pytest.approx(
        native
    )


@pytest.mark.parametrize(
    "pairing, model",
    list(zip(PAIRINGS, ["stdp", "stdp_nn_symm", "stdp_nn_restr"], strict=True)),
)
@pytest.mark.needs_nest
def test_host_matches_native_nest_synapses(learn_from_spikes, pairing, model):
    from snnexp.backends.nest.kernel import nest

    rng = np.random.default_rng(1)
    # NEST assumes a spike at time 0, and updates a weight only when the next is sent.
    pre = np.array([5.0, *draw_spikes(rng, 1).times + 10, 400.0])
    post = draw_spikes(rng, 1).times + 10
    nest.ResetKernel()
    nest.resolution = 1.0
    source, target = nest.Create("parrot_neuron", 2, {"tau_minus": 35.0})
    for cell, times in ((source, pre), (target, post)):
        nest.Connect(nest.Create("spike_generator", params={"spike_times": times - 1}), cell)
    synapse = {"weight": 0.5, "Wmax": 1.0, "lambda": 0.02, "alpha": 0.5, "tau_plus": 15.0}
    synapse |= {"synapse_model": f"{model}_synapse", "mu_plus": 1.0, "mu_minus": 0.0}
    nest.Connect(source, target, syn_spec=synapse | {"receptor_type": 1})
    nest.Simulate(410.0)
    expected = nest.GetConnections(source, target).get("weight")
    rule = Stdp(pairing=pairing, mu_plus=1.0)
    weights = learn_from_spikes(
        rule, build_train(*pre), build_train(*post), 410, 50, size=1, learn_on="host"
    )
    assert weights.item() == pytest.approx(expected, abs=1e-9)


@given(
    st.sampled_from(list(AT_10_MS)),
    st.sampled_from(PAIRINGS),
    st.lists(st.floats(0, 1), min_size=2, max_size=2),
    st.lists(st.floats(-0.1, 0.1), min_size=3, max_size=3),
    st.integers(0, 999),
)
def test_trace_update_matches_sum_over_pairs(window, pairing, exponents, terms, seed):
    names = ("mu_plus", "mu_minus", "per_pre", "per_post", "per_second")
    settings = dict(zip(names, exponents + terms, strict=True))
    rule, rng = (
        Stdp(window=window, pairing=pairing, **LARGE | settings),
        np.random.default_rng(seed),
    )
    pre, post, weights = draw_spikes(rng, 1), draw_spikes(rng, 1), np.full((1, 1), 0.5)
    memory = rule.start(weights, rng)
    for start in (0, 100, 200):
        episode_spikes = (spikes.shifted(-start).between(0.5, 100.5) for spikes in (pre, post))
        weights = rule.update(weights, Episode(*episode_spikes, (1, 1), 100.0, 0.0, rng), memory)
    assert weights.item() == pytest.approx(rule.formula(pre.times, post.times, 0.5, 300.0))


def test_pair_sums_decay_and_are_unbounded():
    rule, rng = Stdp(A_plus=9.0), np.random.default_rng(0)
    memory = rule.start(np.zeros((1, 1)), rng)
    episodes = (build_train(95), NO_SPIKES), (NO_SPIKES, build_train(5))
    sums = [rule.pair_sums(Episode(*e, (1, 1), 100.0, 0, rng), memory, 200) for e in episodes]
    assert np.ravel(sums) == pytest.approx([0, 9 * exp(-10 / 15) * exp(-95 / 200)])


@pytest.mark.parametrize("window", list(AT_10_MS))
def test_decayed_pair_sums_match_brute_force(window):
    rng, fade = np.random.default_rng(0), 20.0
    rule = Stdp(window=window, per_pre=0.003, per_post=-0.002, per_second=0.5)
    pre, post = draw_spikes(rng, 1), draw_spikes(rng, 1)
    a, b = (times.ravel() for times in np.meshgrid(pre.times, post.times))
    ticks = np.arange(0.005, 400, 0.01)
    terms = [
        (np.maximum(a, b), rule.evaluate_window(b - a)),
        (pre.times, 0.003),
        (post.times, -0.002),
    ]
    expected = sum(np.sum(v * np.exp((t - 400) / fade)) for t, v in [*terms, (ticks, 0.5e-5)])
    episode, memory = Episode(pre, post, (1, 1), 400.0, 0, rng), rule.start(np.zeros((1, 1)), rng)
    assert rule.pair_sums(episode, memory, fade).item() == pytest.approx(expected)


def test_window_includes_last_lag_on_fine_grid():
    result = Window(backend="numba", timestep=0.1, spacing=0.1, reach=0.3).run()
    assert result.arrays["lags"][-1] == pytest.approx(0.3)


def test_reward_sign_determines_window_sign():
    protocols = (Window(backend="numba", rule="reward_stdp", reward=r) for r in (1.0, -1.0))
    rewarded, punished = (protocol.run().arrays for protocol in protocols)
    assert np.array_equal(np.sign(rewarded["changes"]), np.sign(rewarded["lags"]))
    assert punished["changes"] == pytest.approx(-rewarded["changes"])


def test_formula_mismatch_and_clipping_are_reported(monkeypatch):
    assert "bound" in Window(backend="numba", rule=Stdp(A_plus=1.0)).run().problems[0]
    monkeypatch.setattr(Stdp, "formula", lambda *_: 0.51)
    assert "do not follow" in Window(backend="numba").run().problems[0]


@pytest.mark.parametrize(
    "settings, error, message",
    [
        ({"rule": Stdp(window="symmetric", A_plus=0.001)}, InputError, "narrow peak"),
        ({"rule": "hebb", "learn_on": "simulator"}, InputError, "Drop network.learn_on"),
        ({"rule": "reward_stdp", "learn_on": "simulator"}, InputError, "Drop network.learn_on"),
        ({"rule": "hebb", "backend": "spinnaker"}, UnsupportedError, "host_updates"),
        ({"rule": Stdp(window="depressing"), "learn_on": "simulator"}, UnsupportedError, "brian2"),
        ({"reach": 1e9}, InputError, "network.reach"),
        ({"spacing": 0.5}, InputError, "network.spacing"),
    ],
)
def test_invalid_settings_are_rejected(settings, error, message):
    with pytest.raises(error, match=message):
        Window(**settings).run()
