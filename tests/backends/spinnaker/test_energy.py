import pytest

from snnexp.backends.spinnaker.energy import BOARDS, BoardActivity, estimate_energy


@pytest.mark.parametrize(
    ("board", "chip_count", "expected_watts"), [("SpiNN-3", 4, 4.282), ("SpiNN-5", 4, 24.692)]
)
def test_estimate_reproduces_snabsuite_measurement(board, chip_count, expected_watts):
    """SNABSuite's `full_spiking_rec`: 16,065 neurons fire 160,682,130 spikes in 10 s."""
    activity = BoardActivity(16_065, 160_682_130, 0, 0, 0)
    energies = estimate_energy(activity, BOARDS[board], chip_count, 10.0)
    assert sum(energies.values()) / 10 == pytest.approx(expected_watts, rel=0.003)
