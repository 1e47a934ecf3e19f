"""The liquid, its input and its read-out, against the paper, stock NEST and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest

from snnexp import preset
from snnexp.backends.choice import Numba
from snnexp.decoders.readout import LinearReadout, filtered, fit_moments
from snnexp.encoders import Poisson, Regular
from snnexp.encoders.encoder import round_to_grid
from snnexp.encoders.series import encode_series
from snnexp.networks.timeline import LEAD_STEPS, Timeline
from snnexp.spikes import Spikes, compute_spike_overlap

ONE_CHANNEL = np.empty((0, 1))


def build_column():
    model = preset("lsm_paper", fan_in=0.3, input_weight=18.0)
    return model, model.draw_liquid(ONE_CHANNEL)


def simulate_liquid(model, wiring, trains):
    """The spikes of one copy of the liquid for each train."""
    ids = np.repeat(np.arange(len(trains)), [len(train) for train in trains])
    spikes = round_to_grid(ids, np.round(np.concatenate(trains) / 0.1), 300, 0.1)
    with Numba(precision="float64").session(0.1, 0) as sim:
        timeline = Timeline(sim, model.build_liquid(sim, wiring, 1, len(trains)), 301, None)
        return timeline.show([{"input": spikes}])[0]["liquid"]


def test_connectivity_matches_published_statistics():
    wiring = preset("lsm", grid=[14, 14, 14], input_weight=1.0).draw_liquid(ONE_CHANNEL)
    kinds, rows = wiring["kinds"], wiring["recurrent"]
    pre, post = rows[:, :2].T.astype(int)
    positions = np.argwhere(np.ones((14, 14, 14)))
    squares = sum((axis[:, None] - axis) ** 2 for axis in positions.T.astype(np.int16))
    assert kinds.mean() == pytest.approx(0.2, abs=0.001)
    assert squares[pre, post].min() == 1
    paper = {
        (0, 0): (0.3, 30, 1.5, 0.5, 1100, 50),
        (0, 1): (0.2, 60, 0.8, 0.05, 125, 1200),
        (1, 0): (0.4, -19, 0.8, 0.25, 700, 20),
        (1, 1): (0.1, -19, 0.8, 0.32, 144, 60),
    }
    for (source, target), (probability, *means) in paper.items():
        own = (kinds[pre] == source) & (kinds[post] == target)
        assert rows[own, 2:].mean(axis=0) == pytest.approx(means, rel=0.15)
        for square in (1, 4, 9):
            pairs = np.sum(squares[kinds == source][:, kinds == target] == square)
            expected = pairs * probability * np.exp(-square / 4)
            assert abs(np.sum(squares[pre, post][own] == square) - expected) < 4 * expected**0.5


@pytest.mark.needs_nest
def test_spikes_match_stock_nest_in_published_units():
    from snnexp.backends.nest.kernel import nest

    (model, wiring), train = build_column(), np.arange(5.0, 300, 23)
    nest.ResetKernel()
    nest.resolution = 0.1
    cell = {"C_m": 30_000.0, "tau_m": 30.0, "E_L": 0.0, "I_e": 13_500.0, "V_th": 15.0}
    cell |= {"V_reset": 13.5, "V_m": 13.5, "tau_syn_ex": 3.0, "tau_syn_in": 6.0}
    cells = nest.Create("iaf_psc_exp", 135, cell)
    cells.t_ref = np.where(wiring["kinds"], 2.0, 3.0)
    source = nest.Create("spike_generator", params={"spike_times": train + LEAD_STEPS * 0.1})
    for _, post, weight, _ in wiring["feeding"]:
        nest.Connect(source, cells[int(post)], syn_spec={"weight": 1000 * weight, "delay": 0.1})
    for pre, post, weight, delay, U, tau_rec, tau_fac in wiring["recurrent"]:
        synapse = {"synapse_model": "tsodyks_synapse", "weight": 1000 * weight, "delay": delay}
        synapse |= {"U": U, "tau_rec": tau_rec, "tau_fac": tau_fac, "tau_psc": 3 + 3 * (weight < 0)}
        nest.Connect(cells[int(pre)], cells[int(post)], syn_spec=synapse)
    nest.Connect(cells, recorder := nest.Create("spike_recorder"))
    nest.Simulate(301.1)
    events = recorder.events
    reference = Spikes(
        np.array(events["senders"]) - 1, np.array(events["times"]) - LEAD_STEPS * 0.1
    )
    actual = simulate_liquid(model, wiring, [train])
    assert len(set(actual.ids) - set(wiring["feeding"][:, 1])) > 10  # driven by the liquid alone
    assert compute_spike_overlap(actual.before(300), reference.before(300), 0.1) == 1


def test_state_distance_increases_with_input_distance():
    rng = np.random.default_rng(0)
    trains, moves = rng.uniform(40, 260, (20, 6)), rng.uniform(-1, 1, (20, 6))
    moved = np.concatenate([trains + jitter * moves for jitter in (0, 0, 1, 6, 36)])
    spikes = simulate_liquid(*build_column(), moved)
    states = filtered(spikes, 100 * 135, np.arange(50.0, 300, 10), 30).reshape(-1, 5, 20, 135)
    distances = np.linalg.norm(states[:, 1:] - states[:, :1], axis=-1).mean(axis=(0, 2))
    assert distances[0] == 0
    assert (distances[1:] > 1.2 * distances[:-1]).all()


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-5, 120)), max_size=30))
def test_filtered_state_is_sum_of_exponentials(pairs):
    ids, times = np.array(pairs, int).reshape(-1, 2).T
    moments = np.array([10.0, 11.0, 60.0, 100.0])
    ages = moments[:, None] - times
    expected = (np.exp(-ages / 30) * (ages >= 0)) @ (ids[:, None] == np.arange(3))
    assert filtered(Spikes(ids, 1.0 * times), 3, moments, 30) == pytest.approx(expected, abs=1e-5)


def test_readout_solves_normal_equations():
    X, targets = np.split(np.random.default_rng(0).normal(1, 1, (50, 8)), [6], axis=1)
    centred = X - X.mean(axis=0)
    weights = np.linalg.solve(centred.T @ centred + 3 * np.eye(6), centred.T @ targets)
    expected = centred @ weights + targets.mean(axis=0)
    assert LinearReadout.fit(X, targets, 3.0)(X) == pytest.approx(expected)


@pytest.mark.parametrize("history", [True, False])
def test_readouts_are_causal(history):
    rng = np.random.default_rng(0)
    weights, _ = fit_moments(rng.random((30, 3, 4)), rng.random((30, 2)), history, None)
    is_used = weights.reshape(3, 3, -1).any(axis=-1)
    assert np.array_equal(is_used, np.tri(3) if history else np.eye(3))


def test_regular_spikes_follow_frame_rates():
    rng = np.random.default_rng(0)
    rates = rng.choice([0, 40, 300], (8, 5)) * [1, 1, 0, 1, 1]
    ids, times = encode_series(Regular(), rates, 400, 1.0, rng)
    counts = np.histogram2d(times, ids, (8, 5), [(0, 400), (0, 5)])[0]
    assert np.abs(counts - rates * 0.05).max() <= 1
    assert not counts[rates == 0].any()


def test_poisson_spikes_follow_rate_ramp():
    rates = np.linspace(0, 40, 100)[:, None].repeat(100, axis=1)
    _, times = encode_series(Poisson(), rates, 1000, 0.1, np.random.default_rng(0))
    assert len(times) == pytest.approx(2000, rel=0.07)
    assert kstest((times / 1000) ** 2, "uniform").pvalue > 0.01
