"""PyNN scripts on the SpiNNaker stand-in, compared with the Numba backend."""

import numpy as np
import pytest

import snnexp.backends.numba as reference
import snnexp.backends.spinnaker as spinnaker
from snnexp.backends.spinnaker.tables import find_overloads
from snnexp.errors import UnsupportedError
from snnexp.spikes import Spikes


@pytest.fixture(autouse=True)
def configure_board(board, home):
    (home / ".spynnaker.cfg").write_text("[Machine]\nmachine_name = stand-in.invalid")


def setup_backend(sim=spinnaker, timestep=1.0, **options):
    sim.setup(timestep, **options)
    return sim


def build_sources(sim, *trains):
    return sim.Population(len(trains), sim.SpikeSourceArray(spike_times=[list(t) for t in trains]))


def build_relays(sim, size=1):
    """Cells that fire in the step after an input of 100 nA arrives, and only once."""
    cells = sim.Population(size, sim.IF_curr_exp(tau_syn_E=0.2, tau_refrac=3.0, cm=0.1))
    cells.record("spikes")
    return cells


def connect_static(sim, pre, post, weight=100.0, delay=1.0, receptor="excitatory"):
    synapse = sim.StaticSynapse(weight=weight, delay=delay)
    return sim.Projection(pre, post, sim.AllToAllConnector(), synapse, receptor_type=receptor)


def connect_plastic(
    sim, pre, post, dependence="Additive", timing="SpikePairRule", w_max=0.01, **changes
):
    rule = {"tau_plus": 10.0, "tau_minus": 20.0, "A_plus": 0.2, "A_minus": 0.1} | changes
    bounds = getattr(sim, f"{dependence}WeightDependence")(0.0, w_max)
    stdp = sim.STDPMechanism(getattr(sim, timing)(**rule), bounds, weight=w_max / 2, delay=2.0)
    receptor = "excitatory" if w_max > 0 else "inhibitory"
    return sim.Projection(pre, post, sim.AllToAllConnector(), stdp, receptor_type=receptor)


@pytest.mark.parametrize("timestep", [1.0, 0.1])
@pytest.mark.parametrize("durations", [[40], [6, 2, 32]])
def test_chain_spike_times_match_nest(timestep, durations):
    setup_backend(timestep=timestep)
    source, first, second = (
        build_sources(spinnaker, [timestep, 20]),
        build_relays(spinnaker),
        build_relays(spinnaker),
    )
    connect_static(spinnaker, source, first, delay=2.0)
    connect_static(spinnaker, first, second, delay=5.0)
    source.record("spikes")
    for duration in durations:  # a spike is in transit at the end of each run
        spinnaker.run(duration)
    spike_times = np.array([timestep, 20])
    assert source.take_spikes().times == pytest.approx(spike_times)
    assert first.take_spikes().times == pytest.approx(spike_times + 2 + timestep)
    assert second.take_spikes().times == pytest.approx(spike_times + 7 + 2 * timestep)


@pytest.mark.parametrize(
    ("model", "excitatory_weight", "inhibitory_weight"),
    [("IF_curr_exp", 0.5, -0.8), ("IF_cond_exp", 0.01, 0.2)],
)
def test_voltages_match_reference(model, excitatory_weight, inhibitory_weight):
    def record_voltage(sim):
        setup_backend(sim, 0.1)
        cells = sim.Population(3, getattr(sim, model)(), initial_values={"v": [-65, -60, -62]})
        connect_static(sim, build_sources(sim, [5.0]), cells[1:], excitatory_weight)
        connect_static(
            sim, build_sources(sim, [30.0]), cells[2:], inhibitory_weight, receptor="inhibitory"
        )
        cells[1:].record("v")
        sim.run(20)
        sim.run(40)
        return cells.get_data().segments[0].analogsignals[0].magnitude

    assert record_voltage(spinnaker) == pytest.approx(record_voltage(reference), abs=0.05)


@pytest.mark.parametrize("timing", ["SpikePairRule", "SpikeNearestPairRule"])
@pytest.mark.parametrize("dependence", ["Additive", "Multiplicative"])
@pytest.mark.parametrize(
    ("model", "teacher_weight", "w_max"),
    [("IF_curr_exp", 9.0, 0.5), ("IF_curr_exp", 9.0, -0.02), ("IF_cond_exp", 0.15, 0.005)],
)
def test_stdp_updates_match_reference(timing, dependence, model, teacher_weight, w_max):
    def compute_weight_changes(sim):
        setup_backend(sim)
        cell = sim.Population(1, getattr(sim, model)(cm=0.1, tau_syn_E=0.3, tau_refrac=5.0))
        connect_static(sim, build_sources(sim, [20.0]), cell, teacher_weight)
        # Before the cell's spike and after it. The chip learns only at a presynaptic spike.
        pre = build_sources(sim, [14.0, 18.0, 300.0], [30.0, 300.0])
        plastic = connect_plastic(sim, pre, cell, dependence, timing, w_max)
        sim.run(150)
        sim.run(160)
        return plastic.get_weights()[:, 0] / w_max - 0.5

    expected = compute_weight_changes(reference)
    assert expected[0] > 0.04 and expected[1] < -0.02
    assert compute_weight_changes(spinnaker) == pytest.approx(expected, abs=0.002)


def test_from_rest_simulates_one_interval_and_keeps_weights(board):
    sim = setup_backend(from_rest=True)
    teacher, pre, cell = build_sources(sim, []), build_sources(sim, []), build_relays(sim)
    connect_static(sim, teacher, cell, 10.0)
    plastic, weights = connect_plastic(sim, pre, cell, w_max=0.5, A_minus=0.0), [0.25]
    for onset in (0, 100):
        pre.feed(Spikes(np.array([0, 0]), onset + np.array([10.0, 90.0])))
        teacher.feed(Spikes(np.array([0]), onset + np.array([11.0])))
        sim.run(100)
        assert cell.take_spikes().times == [onset + 13]
        weights.append(plastic.get_weights().item())
    assert np.diff(weights) == pytest.approx([0.1 * np.exp(-5 / 10)] * 2, abs=0.002)
    assert [request.network.step_count for request in board.requests] == [100, 100]


def test_assemblies_and_views_connect_the_selected_cells():
    sim = setup_backend()
    a, b, pre = build_relays(sim, 3), build_relays(sim, 2), build_sources(sim, [5], [10], [15])
    rows = [(0, 2, 100.0, 1.0), (1, 0, 100.0, 1.0)]
    sim.Projection(pre[1:], a[[2]] + b, sim.FromListConnector(rows), receptor_type="excitatory")
    sim.run(30)
    assert [tuple(map(list, cells.take_spikes())) for cells in (a, b)] == [([2], [17]), ([1], [12])]


@pytest.mark.parametrize("from_rest", [False, True])
def test_poisson_sources_follow_their_window_and_seed(from_rest):
    def draw_spike_times(seed):
        sim = setup_backend(rng_seed=seed, from_rest=from_rest)
        noise = sim.Population(50, sim.SpikeSourcePoisson(rate=100.0, start=50.0, duration=100.0))
        noise.record("spikes")
        sim.run(100)
        sim.run(100)
        return noise.take_spikes().times.tolist()

    times = draw_spike_times(1)
    assert (min(times), max(times)) == (51, 150)
    assert len(times) == pytest.approx(500, rel=0.15)
    assert times == draw_spike_times(1) != draw_spike_times(2)


def test_static_input_does_not_saturate_and_load_raises_time_scale_factor(board):
    sim = setup_backend()
    connect_static(
        sim, build_sources(sim, *[[5.0]] * 500), sim.Population(100, sim.IF_curr_exp()), 0.7
    )
    sim.run(10)
    (run,) = sim.get_runs()
    assert run.provenance.counts["saturated inputs"] == 0
    # 500 spikes reach 64 cells on the fuller core, which has time for 13,000 events per step.
    assert run.loads[0][1:] == pytest.approx((2, 3.2e6, 3.2e6 / 13e6, 32_000 / 13_000, 500, 1))
    assert run.time_scale_factor == 3


def test_packets_are_counted_once_per_route_between_cores():
    sim = setup_backend()
    pre, cells = build_sources(sim, *[[5.0]] * 200), sim.Population(100, sim.IF_curr_exp())
    for receptor, weight in (("excitatory", 0.1), ("inhibitory", -0.1)):
        connect_static(sim, pre[:65], cells, weight, receptor=receptor)
    sim.run(10)
    (run,) = sim.get_runs()
    assert run.loads[0].peak_spikes == 128  # all spikes of the two connected source cores
    assert not find_overloads(run)


@pytest.mark.parametrize(("packet_count", "time_scale_factor"), [(256, 1), (257, 2), (539, 3)])
def test_input_buffer_overflow_raises_time_scale_factor(packet_count, time_scale_factor):
    sim = setup_backend()
    connect_static(
        sim, build_sources(sim, *[[5.0]] * packet_count), sim.Population(1, sim.IF_curr_exp()), 0.01
    )
    sim.run(10)
    (run,) = sim.get_runs()
    assert run.time_scale_factor == time_scale_factor
    assert (f"{packet_count} packets" in str(find_overloads(run))) == (packet_count > 256)


def test_insufficient_time_scale_factor_is_reported():
    sim = setup_backend(time_scale_factor=0.5)
    connect_static(
        sim, build_sources(sim, *[[5.0]] * 200), sim.Population(64, sim.IF_curr_exp()), 0.01
    )
    sim.run(10)
    (message,) = find_overloads(sim.get_runs()[0])
    assert "0.985 times real time" in message


def record_inhibited_voltage(weight):
    sim = setup_backend()
    cell = sim.Population(1, sim.IF_cond_exp(cm=0.1, e_rev_I=-80.0))
    connect_static(sim, build_sources(sim, [2.0]), cell, weight, receptor="inhibitory")
    cell.record("v")
    sim.run(20)
    return cell.get_data().segments[0].analogsignals[0].magnitude


def test_strong_inhibition_gets_substeps_and_does_not_overshoot(board):
    v = record_inhibited_voltage(1.0)  # one update per step would move v ten times too far
    assert (v.min(), v.max()) == pytest.approx((-80, -65), abs=0.2)
    assert (board.requests[0].substeps, board.requests[0].time_scale_factor) == ({0: 16}, 5)
    with pytest.warns(RuntimeWarning, match="integrate stably"):
        record_inhibited_voltage(50.0)


def test_configured_time_scale_factor_is_used(board, tmp_path):
    (tmp_path / "spynnaker.cfg").write_text("[Machine]\ntimeScaleFactor = 7")
    for options in ({}, {"time_scale_factor": 2.0}):
        build_relays(setup_backend(**options))
        spinnaker.run(1)
    assert [request.time_scale_factor for request in board.requests] == [7, 2]


def build_two_rules(sim):
    cell, pre = build_relays(sim), build_sources(sim, [1])
    connect_plastic(sim, pre, cell)
    connect_plastic(sim, pre, cell, A_plus=0.3)


def change_after_run(sim):
    cell = build_relays(sim)
    sim.run(1)
    cell.set(v_thresh=-40.0)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (build_two_rules, "one STDP rule per population"),
        (change_after_run, "only spike times can change"),
        (
            lambda sim: connect_static(
                sim, build_sources(sim, [1]), build_relays(sim, 64), delay=128.0
            ),
            "127 ms",
        ),
        (
            lambda sim: connect_static(sim, build_sources(sim, [1]), build_relays(sim), weight=7e4),
            "too large",
        ),
        (
            lambda sim: build_relays(sim).inject(sim.DCSource(amplitude=1.0)),
            "no current sources",
        ),
        (lambda sim: sim.Population(1, sim.IF_cond_exp()).record("gsyn_exc"), "spikes and v"),
        (lambda sim: sim.Population(1, sim.IF_curr_exp(cm=1e-4)), "tau_m / cm must be below"),
        (lambda sim: sim.Population(1, sim.HH_cond_exp()), "backend=nest"),
        (lambda sim: build_relays(setup_backend(timestep=0.0625)), "time step of 0.0625"),
    ],
)
def test_unsupported_features_are_rejected(script, message):
    with pytest.raises(UnsupportedError, match=message):
        script(setup_backend())
        spinnaker.run(1)
