import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from snnexp.networks.classifiers.scnn.cell import LifCell, SoftLif
from snnexp.networks.classifiers.scnn.modules import NoisySoftLif

CURVE = SoftLif(tau_m=20.0, dead_time=2.0, smoothing=0.03, gain=2.0, unit_rate=100.0)


def test_soft_lif_matches_published_formula():
    x = np.linspace(-1, 4, 200)
    rho = 0.03 * np.log1p(np.exp(2 * x / 0.03))
    assert_allclose(100 * CURVE(x), 1000 / (2 + 20 * np.log1p(1 / rho)), rtol=1e-8)
    assert np.isfinite(CURVE(np.float32([-1e6, 1e6]))).all()


def test_gain_matches_nengo_for_small_timestep():
    """NengoDL's example cell fires at 100 Hz for J = 1 + 2.033."""
    assert SoftLif.from_cell(LifCell(20, 5, 2), 1e-4, 0.03, 100).gain == pytest.approx(
        2.033, abs=1e-3
    )


def test_torch_activation_matches_curve_and_slope():
    x = torch.linspace(-5, 8, 1000).view(1, 10, 10, 10).requires_grad_()
    rates = NoisySoftLif(CURVE, 10).eval()(x)
    rates.sum().backward()
    values = x.detach().double().numpy()
    assert_allclose(rates.detach(), CURVE(values), atol=1e-4)
    assert_allclose(x.grad, (CURVE(values + 1e-5) - CURVE(values - 1e-5)) / 2e-5, 0.06, 1e-4)


def test_training_noise_is_in_hertz_above_threshold_only():
    torch.manual_seed(0)
    x, activation = (
        torch.tensor([-1.0, 1.0]).repeat(5000, 1).view(-1, 2, 1, 1),
        NoisySoftLif(CURVE, 10),
    )
    assert_allclose(100 * activation(x).std(dim=0).ravel(), [0, 10], atol=0.3)


@pytest.mark.parametrize("cell", [LifCell(10, 2, 0), LifCell(20, 20, 2)])
def test_simulated_cell_fires_at_target_rate(sim, cell):
    """On the grid an interval is a whole number of steps: the one nearest to the target."""
    intervals = np.array([3.6, 4.4, 7, 9.7, 20, 40.3])
    weights = cell.compute_drive(1000 / intervals, 1.0) * cell.compute_unit_weight(1.0)
    clock = sim.Population(1, sim.SpikeSourceArray(spike_times=np.arange(1.0, 400)))
    cells = sim.Population(6, sim.IF_curr_exp(**cell.parameters()), initial_values={"v": 0})
    sim.Projection(clock, cells, sim.AllToAllConnector(), sim.StaticSynapse(weight=weights[None]))
    cells.record("spikes")
    sim.run(400)
    ids, times = cells.take_spikes()
    assert [np.diff(times[ids == n])[-1] for n in range(6)] == intervals.round().tolist()
