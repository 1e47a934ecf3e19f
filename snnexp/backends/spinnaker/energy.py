"""An estimate of a board's energy, from the activity of the reference simulation.

The constants are SNABSuite's measurements (github.com/hbp-unibi/SNABSuite, commit ca36ee0, files
config_energy/spinnaker_energy.json and spinnaker_energy_spinn5.json).
"""

from math import ceil
from typing import NamedTuple, Self

from snnexp.backends.connectivity.degrees import compute_out_degrees
from snnexp.backends.spec import SpikeSchedule
from snnexp.backends.spinnaker.network import BoardNetwork

SOURCE = "SNABSuite's measurements (github.com/hbp-unibi/SNABSuite, config_energy, commit ca36ee0)"


class BoardConstants(NamedTuple):
    """Power in W and energy in J. The comments give SNABSuite's keys."""

    chips: int
    board_power: float  # idle
    neuron_power: float  # idle_neurons
    spike: float  # spike
    synaptic_event: float  # Transmission_random
    input_event: float  # InputSpike_random
    plastic_event: float  # Transmission_STDP


BOARDS = {
    "SpiNN-3": BoardConstants(4, 2.67, 89.6e-6, 10.4e-9, 9.59e-9, 103e-9, 150e-9),
    "SpiNN-5": BoardConstants(48, 23.0, 92.6e-6, 10.0e-9, 7.55e-9, 73.6e-9, 124e-9),
}


class BoardActivity(NamedTuple):
    """The totals of one run. Each synaptic event is in one of the three classes."""

    neurons: int
    spikes: int
    """Of neurons, not of spike sources."""
    synaptic_events: int
    input_events: int
    """Static synaptic events from spike sources."""
    plastic_events: int

    @classmethod
    def from_spikes(cls, network: BoardNetwork, spikes: list[SpikeSchedule]) -> Self:
        """Count the activity of `network`, given the `spikes` of each population."""
        events = dict.fromkeys(cls._fields[2:], 0)
        for projection in network.projections:
            is_input = not network.populations[projection.source].receptor_types
            kind = "plastic" if projection.is_plastic else "input" if is_input else "synaptic"
            degrees = compute_out_degrees(projection.storage, projection.pre.size)
            events[f"{kind}_events"] += int(degrees[spikes[projection.source].ids].sum())
        neurons = [population for population in network.populations if population.receptor_types]
        spike_count = sum(len(spikes[population.index].ids) for population in neurons)
        return cls(sum(population.size for population in neurons), spike_count, **events)


def estimate_energy(
    activity: BoardActivity, board: BoardConstants, chip_count: int, seconds: float
) -> dict[str, float]:
    """Return the energy in J of a run of `seconds` of wall time on `chip_count` chips, by cause."""
    return {
        "idle_boards": ceil(chip_count / board.chips) * board.board_power * seconds,
        "idle_neurons": activity.neurons * board.neuron_power * seconds,
        "spikes": activity.spikes * board.spike,
        "synaptic_events": activity.synaptic_events * board.synaptic_event
        + activity.input_events * board.input_event
        + activity.plastic_events * board.plastic_event,
    }
