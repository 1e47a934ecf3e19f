"""A short simulation of a classifier with every population recorded."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from snnexp.analysis.voltages import (
    concatenate_signals,
    present_singly,
    read_last_voltages,
    record_voltages,
)
from snnexp.backends.choice import Backend
from snnexp.networks import SpikingClassifier
from snnexp.networks.network import TESTING
from snnexp.networks.system import Layer, Signal
from snnexp.networks.timeline import Activity
from snnexp.spikes import Spikes, concatenate_in_time

SAMPLE_COUNT = 30
REPEATED_SAMPLES, REPEAT_COUNT = 2, 10  # each repeat uses new input spikes
VOLTAGE_SAMPLES, VOLTAGE_NEURONS = 3, 3


@dataclass
class Recording:
    """The responses of all layers to the first samples.

    Attributes
    ----------
    sizes : dict
        The number of neurons of each layer.
    max_rates : dict
        The maximum rate in Hz that the refractory period and the time step allow, for each layer
        that is not a spike source.
    responses : list of Activity
        One response per sample, to the same input spikes as in the evaluation.
    repeats : list of list of Activity
        The responses to repeated presentations of each of a few samples.
    reached : set of str
        The layers that received at least one spike.
    duration, slot : float
        The duration of a stimulus, and of a stimulus and the following rest, in ms.
    voltages : Signal, optional
        The potentials of a few output neurons during the first samples, on one time axis.
    """

    sizes: dict[str, int]
    max_rates: dict[str, float]
    responses: list[Activity]
    repeats: list[list[Activity]]
    reached: set[str]
    duration: float
    slot: float
    voltages: Signal | None = None

    @classmethod
    def from_model(
        cls, model: SpikingClassifier, X: np.ndarray, repeat: bool = True, voltages: bool = False
    ) -> Self:
        """Record the first samples of `X`; optionally also repeats and, on simulators, voltages."""
        n = min(len(X), SAMPLE_COUNT)
        order = np.r_[:n, np.arange(min(REPEATED_SAMPLES, n) * repeat).repeat(REPEAT_COUNT)]
        presentations = TESTING + np.maximum(np.arange(len(order)) - n + 1, 0)
        rows, signal = X[order].reshape(len(order), -1), None
        trials = model.trials(rows, presentations)
        with model.timeline(learning=False, record=None) as timeline:
            if voltages := voltages and Backend.from_config(model.backend).can_restart:
                neurons = select_evenly(np.arange(timeline[model.output].size), VOLTAGE_NEURONS)
                voltages = record_voltages(timeline, model.output, neurons)
            responses, populations = list(model.respond(timeline, trials)), timeline.populations
            sizes = {label: population.size for label, population in populations.items()}
            max_rates = _compute_max_rates(populations, timeline.sim)
            counts = {k: count_spikes(responses[:n], k, sizes[k]).mean(axis=0) for k in sizes}
            reached = {
                target.label
                for label, part in timeline.parts.items()
                if label not in sizes and _count_events(part, counts)
                for target, _ in part.spec.post.members
            }
            if voltages:
                first = rows[: min(n, VOLTAGE_SAMPLES)]
                singles = present_singly(model, timeline, first)
                signal = concatenate_signals(
                    read_last_voltages(timeline, model.output) for _ in singles
                )
        repeats = [responses[k : k + REPEAT_COUNT] for k in range(n, len(order), REPEAT_COUNT)]
        slot = model.duration + model.rest
        return cls(sizes, max_rates, responses[:n], repeats, reached, model.duration, slot, signal)

    def build_layer(self, label: str, samples: slice = slice(None)) -> Layer:
        """Return a layer's responses to `samples` on one time axis, sorted by time."""
        ids, times = concatenate_in_time((r[label] for r in self.responses[samples]), self.slot)
        order = np.argsort(times, kind="stable")
        return Layer(self.sizes[label], Spikes(ids[order], times[order]))

    def select_stimulus_spikes(self, label: str) -> list[Spikes]:
        """Return a layer's spikes during each stimulus."""
        return [response[label].between(0, self.duration) for response in self.responses]

    def compute_rates(self, label: str) -> np.ndarray:
        """Return each neuron's mean rate in Hz during the stimuli."""
        ids = np.concatenate([spikes.ids for spikes in self.select_stimulus_spikes(label)])
        counts = np.bincount(ids, minlength=self.sizes[label])
        return 1000 * counts / (self.duration * len(self.responses))

    def compute_mean_count(self, label: str) -> float:
        """Return a layer's mean number of spikes per sample."""
        return float(np.mean([len(response[label].ids) for response in self.responses]))


def count_spikes(responses: list[Activity], label: str, size: int) -> np.ndarray:
    """Return a layer's spike counts with shape (responses, size)."""
    return np.array([np.bincount(r[label].ids, minlength=size) for r in responses])


def select_evenly(items: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced elements of `items`."""
    return items[np.linspace(0, len(items) - 1, min(max_count, len(items))).round().astype(int)]


def _compute_max_rates(populations: dict[str, Any], sim: Any) -> dict[str, float]:
    rates = {}
    for label, cells in populations.items():
        if not isinstance(cells.celltype, sim.SpikeSourceArray | sim.SpikeSourcePoisson):
            is_refractory = "tau_refrac" in cells.celltype.default_parameters
            tau_refrac = float(np.mean(cells.get("tau_refrac"))) if is_refractory else 0
            rates[label] = 1000 / (tau_refrac + sim.get_time_step())
    return rates


def _count_events(projection: Any, counts: dict[str, np.ndarray]) -> float:
    """Return the sum of each source's spikes times its out-degree."""
    from snnexp.backends.connectivity.degrees import compute_out_degrees  # slow to import

    spikes = _gather_counts(projection.pre, counts)
    return float(spikes @ compute_out_degrees(projection.spec.storage, len(spikes)))


def _gather_counts(cells: Any, counts: dict[str, np.ndarray]) -> np.ndarray:
    """Return the counts of a population, view or assembly; 0 for an unrecorded population."""
    if hasattr(cells, "populations"):
        return np.concatenate([_gather_counts(part, counts) for part in cells.populations])
    if hasattr(cells, "parent"):
        return _gather_counts(cells.parent, counts)[cells.mask]
    return counts.get(cells.label, np.zeros(cells.size))
