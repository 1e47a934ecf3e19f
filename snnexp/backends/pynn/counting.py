"""Counts the spikes of every cell while networks run, in memory that does not grow with time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

from snnexp.backends.spec import NetworkSpec, PopulationSpec, ProjectionSpec


@dataclass
class SpikeCounts:
    """The activity of one network during `step_count` steps of `dt` ms.

    Attributes
    ----------
    spikes : dict
        The spike count of each cell, by population. An unrecorded SpikeSourcePoisson has its
        expected count.
    counted_steps : dict
        For each cell, the number of steps that `spikes` covers.
    """

    dt: float
    populations: list[PopulationSpec]
    projections: list[ProjectionSpec]
    step_count: int = 0
    spikes: dict[PopulationSpec, np.ndarray] = field(init=False)
    counted_steps: dict[PopulationSpec, np.ndarray] = field(init=False)

    def __post_init__(self) -> None:
        self.spikes = {p: np.zeros(p.size) for p in self.populations}
        self.counted_steps = {p: np.zeros(p.size, np.int64) for p in self.populations}


class SpikeCounter:
    """Passes the `SpikeCounts` of each network to `receive`, and then releases that network."""

    def __init__(self, receive: Callable[[SpikeCounts], None], records_neurons: bool) -> None:
        self._receive, self._records_neurons = receive, records_neurons
        self._network: NetworkSpec | None = None
        self._counts: SpikeCounts | None = None
        self._own_masks: dict[int, np.ndarray] = {}

    def begin_run(self, network: NetworkSpec) -> None:
        """Start new counts if `network` is another one than in the previous run, or has grown."""
        counts, sizes = self._counts, (len(network.populations), len(network.projections))
        previous_sizes = counts and (len(counts.populations), len(counts.projections))
        if network is self._network and sizes == previous_sizes:
            return
        self.flush()
        self._network = network
        self._counts = SpikeCounts(network.dt, [*network.populations], [*network.projections])
        if self._records_neurons:  # recording a random source could change its spikes
            for population in network.populations:
                if population.receptor_types and population.spike_mask is None:
                    population.spike_mask = np.ones(population.size, bool)
                    self._own_masks[population.index] = population.spike_mask

    def is_only_counted(self, population: PopulationSpec) -> bool:
        """Return whether the engine reports the spikes of `population` only for this counter."""
        return self._own_masks.get(population.index) is population.spike_mask

    def add_steps(self, first_step: int, step_count: int) -> None:
        """Count the steps after `first_step`, and the spikes that no recorder reports."""
        assert self._counts
        counts, last_step = self._counts, first_step + step_count
        counts.step_count += step_count
        for population in counts.populations:
            mask, spikes = population.spike_mask, counts.spikes[population]
            if population.is_scheduled:
                ids, steps = population.schedule
                start, stop = steps.searchsorted((first_step, last_step), "right")
                np.add.at(spikes, ids[start:stop], 1.0)
            elif population.model == "SpikeSourcePoisson":
                times = first_step * counts.dt, last_step * counts.dt
                expected = _compute_expected_counts(population, *times)
                spikes += expected if mask is None else expected * ~mask
            else:
                if mask is not None:
                    counts.counted_steps[population] += step_count * mask
                continue
            counts.counted_steps[population] += step_count

    def add_spikes(self, population: PopulationSpec, indices: np.ndarray) -> None:
        """Count recorded spikes."""
        if self._counts and not population.is_scheduled and population in self._counts.spikes:
            np.add.at(self._counts.spikes[population], indices, 1.0)

    def flush(self) -> None:
        """Pass on the current counts."""
        counts, self._counts, self._network = self._counts, None, None
        if counts and counts.step_count:
            self._receive(counts)


active_counter: ContextVar[SpikeCounter | None] = ContextVar("active_counter", default=None)


@contextmanager
def count_spikes(
    receive: Callable[[SpikeCounts], None], records_neurons: bool = False
) -> Iterator[None]:
    """Pass the counts of each network that this process runs inside the block to `receive`.

    With `records_neurons`, neuron populations that record no spikes are counted too. Their spikes
    are not stored.
    """
    counter = SpikeCounter(receive, records_neurons)
    token = active_counter.set(counter)
    try:
        yield
    finally:
        active_counter.reset(token)
    counter.flush()


def _compute_expected_counts(population: PopulationSpec, start: float, stop: float) -> np.ndarray:
    """Return the mean spike count of each Poisson source from `start` to `stop` ms."""
    rate, onset, duration = (population.parameters[k] for k in ("rate", "start", "duration"))
    overlap = np.minimum(onset + duration, stop) - np.maximum(onset, start)
    return rate * np.maximum(overlap, 0) / 1000
