"""Populations of spike sources."""

from typing import Any

import numpy as np

from snnexp.backends.numba.compiler.kernels import Kernel, inlined
from snnexp.backends.numba.compiler.records import Record
from snnexp.backends.numba.partitions import Shard, compute_chunk_edges
from snnexp.backends.numba.restart import StateArray
from snnexp.backends.spec import NetworkSpec, PopulationSpec
from snnexp.backends.stochastic_cells import split_mix
from snnexp.lanes import allocate_aligned
from snnexp.utils.time_grid import ceil_to_steps

_MAX_STEP = 2**60  # a step that no run reaches


class _Sources:
    def __init__(self, spec: PopulationSpec, shards: list[Shard], network: NetworkSpec) -> None:
        self.spec, self._network, self.size = spec, network, spec.size
        self.shards = shards
        self.input_kernels: list[Kernel] = []

    def get_state_arrays(self) -> list[StateArray]:
        return []


class ScheduledSources(_Sources):
    """Spikes at given times, in one list sorted by step. The population is one shard."""

    def __init__(self, spec: PopulationSpec, shards: list[Shard], network: NetworkSpec) -> None:
        super().__init__(spec, shards, network)
        ids, steps = spec.schedule
        self.data = Record(ids=ids, steps=steps, n=0, next=0, fired=shards[0].fired)
        self.kernels = [Kernel(_replay_spikes, self.data, partition=shards[0].partition)]
        self.load_spikes()

    def restart(self) -> None:
        self.load_spikes()

    def load_parameters(self, names: list[str]) -> None:
        """Do nothing: the front end draws the schedule of a source that has parameters."""

    def load_spikes(self) -> None:
        ids, steps = self.spec.schedule
        self.data.ids, self.data.steps, self.data.n = ids, steps, len(ids)
        self.data.next = steps.searchsorted(self._network.step, side="right")
        self.data.fired.reserve(len(ids))

    def get_max_spike_count(self, first: int, last: int) -> int:
        return self.data.steps.searchsorted(last, side="right") - self.data.next


def _replay_spikes(sources: Any, now: int) -> None:
    ids, steps, fired, first, count = sources.ids, sources.steps, sources.fired.ids, sources.next, 0
    while first + count < sources.n and steps[first + count] == now:
        fired[count] = ids[first + count]
        count += 1
    sources.next, sources.fired.count = first + count, count


def compute_active_steps(p: dict[str, np.ndarray], dt: float) -> np.ndarray:
    """Return the rows `start` and `stop`. A Poisson source fires in steps start < n <= stop."""
    return ceil_to_steps(np.clip([p["start"], p["start"] + p["duration"]], 0, _MAX_STEP * dt), dt)


class PoissonSources(_Sources):
    """Independent Poisson trains, at a cost proportional to the spikes, not the sources.

    Each step draws how many spikes a chunk of sources would fire at the highest rate, assigns each
    to a random source, and keeps it in proportion to that source's rate. Every chunk has its own
    generator, so the shards do not matter. As in NEST, a source may fire more than once in a step.
    """

    def __init__(self, spec: PopulationSpec, shards: list[Shard], network: NetworkSpec) -> None:
        super().__init__(spec, shards, network)
        self._edges = edges = compute_chunk_edges(spec.size)
        self._shared = Record(
            edges=edges,
            chunk_count=len(edges) - 1,
            keep_thresholds=np.zeros(spec.size, np.int64),
            starts=np.zeros(spec.size, np.int64),
            stops=np.zeros(spec.size, np.int64),
            all_on_after=0,
            all_on_until=0,
            counts=np.empty(0, np.int64),
            first=0,
        )
        self.kernels = []
        for shard in shards:
            first_chunk, stop_chunk = edges.searchsorted([shard.first, shard.stop])
            data = Record(
                shared=self._shared,
                first_chunk=first_chunk,
                stop_chunk=stop_chunk,
                seeds=allocate_aligned(len(edges) - 1, np.int64),
                fired=shard.fired,
            )
            before = None if shard.first else self._draw_counts
            self.kernels.append(Kernel(_assign_spikes, data, before, partition=shard.partition))
        self.load_parameters([])
        self.restart()

    def load_parameters(self, names: list[str]) -> None:
        p, data, dt = self.spec.parameters, self._shared, self._network.dt
        max_rate = p["rate"].max()
        self._mean_counts = np.diff(self._edges) * max_rate * dt / 1000
        data.keep_thresholds[:] = p["rate"] / (max_rate or 1) * 2**32
        data.starts[:], data.stops[:] = compute_active_steps(p, dt)
        data.all_on_after = data.starts.max() if p["rate"].min() == max_rate else _MAX_STEP
        data.all_on_until = data.stops.min()
        self._active_steps = data.starts.min(), data.stops.max()

    def restart(self) -> None:
        entropy = self._network.build_seed_sequence().entropy
        seed = np.random.SeedSequence(entropy, spawn_key=[self.spec.index])
        self._rng = np.random.default_rng(seed)
        seeds = self._rng.integers(2**63, size=len(self._edges) - 1)
        for kernel in self.kernels:
            kernel.data.seeds[:] = seeds

    def _draw_counts(self, first: int, last: int) -> None:
        steps, (start, stop) = np.arange(first, last + 1), self._active_steps
        counts = self._rng.poisson(np.outer((steps > start) & (steps <= stop), self._mean_counts))
        self._shared.counts, self._shared.first = counts, first
        for data in (kernel.data for kernel in self.kernels):
            data.fired.reserve(counts[:, data.first_chunk : data.stop_chunk].sum(axis=1).max())

    def get_max_spike_count(self, first: int, last: int) -> int:
        return self._shared.counts.sum()


def _assign_spikes(shard: Any, now: int) -> None:
    shared, ids, count = shard.shared, shard.fired.ids, 0
    keeps_all = shared.all_on_after < now <= shared.all_on_until
    for chunk in range(shard.first_chunk, shard.stop_chunk):
        first, seed = shared.edges[chunk], shard.seeds[chunk]
        size = shared.edges[chunk + 1] - first
        for _ in range(shared.counts[(now - shared.first) * shared.chunk_count + chunk]):
            seed, high, low = draw_split_mix(seed)
            source = first + (high * size >> 32)
            ids[count] = source
            count += keeps_all or (
                (low < shared.keep_thresholds[source])
                & (shared.starts[source] < now <= shared.stops[source])
            )
        shard.seeds[chunk] = seed
    shard.fired.count = count


draw_split_mix = inlined(split_mix.draw_split_mix)
