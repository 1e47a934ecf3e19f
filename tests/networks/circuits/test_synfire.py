import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.stats import norm

from snnexp.decoders.packets import compute_critical_size, track_packet
from snnexp.errors import InputError, UnsupportedError
from snnexp.networks import Synfire


def record_free_potentials(duration=300.0, **settings):
    """Return the potentials of a non-firing chain after one input spike at 100 ms."""
    chain = Synfire(backend="numba", n_groups=2, **settings)
    with chain.session() as sim:
        sources, cells = chain.build(sim)
        sources[:1].set(spike_times=[100.0])
        cells.set(v_thresh=100.0)
        cells.record("v")
        sim.run(duration)
        return cells.get_data().segments[0].analogsignals[0].magnitude + 70


def test_single_spike_psp_matches_paper():
    v = record_free_potentials(120.0, excitatory_rate=0.0, inhibitory_rate=0.0)[:, 0]
    assert v.max() == pytest.approx(0.14, rel=0.002)
    assert 0.1 * v.argmax() - 101 == pytest.approx(1.7, abs=0.05)


@pytest.mark.parametrize("background", ["current", "spikes"])
def test_background_follows_campbell_theorem(background):
    potential = record_free_potentials(200.0, excitatory_rate=0.0, inhibitory_rate=0.0)[:, 0]
    v = record_free_potentials(600.0, background=background)[1000:, 100:]
    excitation, inhibition = Synfire.excitatory_rate / 1000, Synfire.inhibitory_rate / 1000
    assert v.mean() == pytest.approx((excitation - inhibition) * potential.sum() * 0.1, abs=0.2)
    variance = (excitation + inhibition) * (potential**2).sum() * 0.1
    assert v.std() == pytest.approx(np.sqrt(variance), rel=0.04)


def test_synchronous_packet_response_matches_fokker_planck_density():
    """Against the stationary density of the Fokker-Planck equation (Brunel 2000, equation 19).
    Noise during the potential's rise carries some more cells over."""
    sizes = [40, 60, 80]
    result = Synfire(backend="numba", n_groups=2, sizes=sizes, spreads=[0], trials=15).run()
    fired = result.arrays["paths"][:, 0, :, 0, 0].mean(axis=0)
    v, mean, spread = np.linspace(15, -10, 2501), 7.62, 2.86  # downward from the threshold
    gaussian = norm.pdf(v, mean, spread)
    density = gaussian * cumulative_trapezoid((v > 0) / gaussian, -v, initial=0)
    expected = np.array([100 * density[v > 15 - 0.14 * a].sum() / density.sum() for a in sizes])
    assert (fired > expected).all()
    assert (fired < expected + 20).all()


@pytest.mark.parametrize("backend", ["nest", "brian2", "numba"])
def test_packets_decay_or_converge_to_attractor(backend):
    result = Synfire(backend=backend, sizes=[35, 90], spreads=[0, 2], trials=1).run()
    assert result.arrays["survival"].tolist() == [[0, 1], [0, 1]]
    for size, spread, _ in result.arrays["paths"][0, :, 1, -1]:
        assert 94 <= size <= 103
        assert 0.15 < spread < 0.45
    assert 1.5 < result.metrics["stray_rate_hz"] < 2.7


def test_boundary_increases_with_spread_for_both_backgrounds():
    settings = {"backend": "numba", "sizes": [*range(40, 101, 10)], "spreads": [0, 3], "trials": 6}
    current, spikes = (
        Synfire(background=kind, **settings).run().metrics["boundary"]
        for kind in ("current", "spikes")
    )
    assert 48 < spikes[0] < 60 < 72 < spikes[1]
    assert current == pytest.approx(spikes, abs=7)


def test_small_groups_have_no_attractor():
    result = Synfire(backend="numba", group_size=70, sizes=[70], spreads=[0], n_groups=20).run()
    assert result.metrics["survival"] == 0
    assert result.metrics["attractor_spikes"] is None
    assert "group_size" in result.problems[0]


def test_track_packet_ignores_background_spikes_and_stops_when_lost():
    packet = np.linspace(49, 51, 60)
    groups = [np.r_[20, 45, packet, 56], np.r_[45, 52, 52.5], packet + 2]
    path = track_packet(groups, 100, start=49.0, delay=1.0)
    assert path[0] == pytest.approx([60, packet.std(), 50])
    assert path[1:, 0].tolist() == [0, 0]


def test_critical_size_is_mean_of_normal_survival_curve():
    sizes = np.arange(30, 100, 5)
    assert compute_critical_size(sizes, norm.cdf(sizes, 57, 6)) == pytest.approx(57, abs=0.01)
    assert compute_critical_size(sizes, norm.cdf(sizes, 20, 6)) is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sizes": [50, 40]}, "sizes must be increasing"),
        ({"spreads": []}, "network.spreads"),
        ({"delay": 0.25}, "whole number of time steps"),
        ({"trials": 10**6}, "at most 100,000"),
        ({"trials": 3000, "n_groups": 10_000, "group_size": 10_000}, "GB of memory"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        Synfire(**settings).run()


def test_spinnaker_is_rejected_with_missing_capability():
    with pytest.raises(UnsupportedError, match="spinnaker cannot run IF_curr_alpha"):
        Synfire(backend="spinnaker").run()
