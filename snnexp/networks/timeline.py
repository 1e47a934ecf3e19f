"""Presents samples to a built network: concatenated in time, or each from the initial state."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from types import ModuleType
from typing import Any
from zlib import crc32

import numpy as np

from snnexp.errors import build_unknown_name_error
from snnexp.spikes import NO_SPIKES, Spikes, concatenate_spikes
from snnexp.utils.time_grid import to_ms

Activity = dict[str, Spikes]  # one sample's spikes by population label, timed from its onset

LEAD_STEPS = 2  # simulators cannot deliver a spike sooner than this after a run starts


class Timeline:
    """Presents samples one after another in simulated time.

    `parts` are the labelled PyNN populations and projections, which `timeline[label]` returns.
    `slot` is the time per sample in ms. `record` names the populations to record; None records all.
    """

    def __init__(
        self, sim: ModuleType, parts: Iterable[Any], slot: float, record: Sequence[str] | None
    ) -> None:
        self.sim, self.timestep = sim, sim.get_time_step()
        self.slot_steps = round(slot / self.timestep)
        self.parts = {part.label: part for part in parts}
        self.populations = {k: p for k, p in self.parts.items() if hasattr(p, "celltype")}
        self.recorded: list[str] = []
        self._simulated: list[str] = []  # recorded populations that are not spike sources
        self.step = 0
        for label in self.populations if record is None else record:
            self.listen(label)

    def listen(self, label: str) -> None:
        """Add the spikes of the population `label` to the responses."""
        if label not in self.populations:
            raise build_unknown_name_error("population", label, self.populations)
        self.recorded.append(label)
        if not isinstance(self.populations[label].celltype, self.sim.SpikeSourceArray):
            self._simulated.append(label)
            self.populations[label].record("spikes")

    def __getitem__(self, label: str) -> Any:
        return self.parts[label]

    def show(self, stimuli: Sequence[Activity]) -> list[Activity]:
        """Present `stimuli` in one `run()`, and return the recorded spikes of each."""
        starts = self.step + self.slot_steps * np.arange(len(stimuli) + 1)
        onsets = (starts[:-1] + LEAD_STEPS) * self.timestep
        for label in stimuli[0]:
            self.populations[label].feed(_concatenate_shifted([s[label] for s in stimuli], onsets))
        self.sim.run(len(stimuli) * self.slot_steps * self.timestep)
        self.step = int(starts[-1])

        responses = [{k: s.get(k, NO_SPIKES) for k in self.recorded} for s in stimuli]
        for label in self._simulated:
            ids, times = self.populations[label].take_spikes()
            edges = np.searchsorted(times, (starts + 0.5) * self.timestep)
            times = self._subtract_onsets(
                times[edges[0] : edges[-1]], onsets.repeat(np.diff(edges))
            )
            ids, edges = ids[edges[0] :], (edges - edges[0]).tolist()
            for response, (a, b) in zip(responses, pairwise(edges), strict=True):
                response[label] = Spikes(ids[a:b], times[a:b])
        return responses

    def _subtract_onsets(self, times: np.ndarray, onsets: np.ndarray) -> np.ndarray:
        return times - onsets


class IndependentTimeline(Timeline):
    """Restarts the simulation before each sample, so a response depends on its stimulus alone."""

    def __init__(
        self, sim: ModuleType, parts: Iterable[Any], slot: float, record: Sequence[str] | None
    ) -> None:
        super().__init__(sim, parts, slot, record)
        self._trials = sim.TrialController()

    def show(self, stimuli: Sequence[Activity]) -> list[Activity]:
        is_shared = len(stimuli) > 1 and self._can_share_run(stimuli)
        batches = [stimuli] if is_shared else [[each] for each in stimuli]
        return [response for batch in batches for response in self._simulate_batch(batch)]

    def _can_share_run(self, stimuli: Sequence[Activity]) -> bool:
        """Return whether one run, with a restart between samples, can present `stimuli`."""
        labels, last_time = stimuli[0].keys(), (self.slot_steps - LEAD_STEPS) * self.timestep
        return (
            self._trials.can_share_run([self.populations[label] for label in labels])
            and all(stimulus.keys() == labels for stimulus in stimuli)
            and all(np.max(s[k].times, initial=0) <= last_time for s in stimuli for k in labels)
        )

    def _simulate_batch(self, stimuli: Sequence[Activity]) -> list[Activity]:
        inputs = [self.populations[label] for label in stimuli[0]]
        seed = _compute_hash(stimuli[0]) if self._trials.is_stochastic else 0
        self._trials.restart(inputs, seed, self.slot_steps if len(stimuli) > 1 else 0)
        self.step = 0
        return super().show(stimuli)

    def _subtract_onsets(self, times: np.ndarray, onsets: np.ndarray) -> np.ndarray:
        return to_ms(times - onsets, 1.0)  # removes the onset-dependent rounding error


def _concatenate_shifted(parts: list[Spikes], onsets: np.ndarray) -> Spikes:
    """Shift in place, because the input of a GPU's batch takes tens of megabytes."""
    spikes, start = concatenate_spikes(parts), 0
    for part, onset in zip(parts, onsets.tolist(), strict=True):
        spikes.times[start : (start := start + len(part.times))] += onset
    return spikes


def _compute_hash(stimulus: Activity) -> int:
    """Return a sample-specific seed for Poisson sources and noise currents."""
    arrays = (array for label in sorted(stimulus) for array in stimulus[label])
    return crc32(b"".join(np.asarray(array, float).tobytes() for array in arrays))
