"""Stochastic synapses, as `snnexp.backends.standard_models.release` defines them.

Random numbers are a hash of the seed, the synapse and the source's spike count. They therefore
depend neither on the partitions nor on how a simulation is split into runs.
"""

from math import exp
from typing import Any

import numpy as np

from snnexp.backends.connectivity.connections import Values
from snnexp.backends.numba.buffers import begin_spike_delivery, get_input_row
from snnexp.backends.numba.compiler.kernels import Kernel, inlined
from snnexp.backends.numba.compiler.records import Record
from snnexp.backends.numba.restart import StateArray
from snnexp.backends.numba.sources import draw_split_mix
from snnexp.backends.numba.storage import SparseStorage, SynapseGroup
from snnexp.backends.spec import NetworkSpec

_RANDOM_RANGE = 2.0**32  # of the numbers that `draw_split_mix` returns

# Each compiled variant of `_transmit` has `draw_bernoulli` or `draw_quantal` here.
_draw_release_count: Any = None


def compute_stream_seed(network: NetworkSpec, stream: tuple[int, ...]) -> int:
    seeds = np.random.SeedSequence(network.build_seed_sequence().entropy, spawn_key=stream)
    return int(seeds.generate_state(1, np.uint64)[0]) >> 2


class StochasticSynapses:
    """The weights, release sites and kernel of a group.

    `stream` identifies the group's `SynapseSet`, and `keys` are the synapses' indices in that set.
    """

    def __init__(
        self,
        group: SynapseGroup,
        parameters: dict[str, Values],
        network: NetworkSpec,
        stream: tuple[int, ...],
        keys: np.ndarray,
    ) -> None:
        self._network, self._stream = network, stream
        self.storage = storage = SparseStorage(group)
        columns = {name: storage.to_storage_order(v, float) for name, v in parameters.items()}
        self._initial_state = {name: columns[name].copy() for name in "au" if name in columns}
        self._data = Record(
            rows=storage.data,
            **dict(sorted(columns.items())),
            dt=network.dt,
            seed=0,
            keys=storage.to_storage_order(keys, np.int64),
            last_released=np.zeros(len(keys), np.int32),
            last_spike=np.zeros(group.source_size, np.int64),
            spike_counts=np.zeros(group.source_size, np.int64),
        )
        self._load_seed()
        self.kernel = Kernel(
            _transmit,
            self._data,
            self._update_seed,
            partition=group.target.partition,
            _draw_release_count=draw_bernoulli if "p" in parameters else draw_quantal,
        )

    def _load_seed(self) -> None:
        self._trial_seed = self._network.trial_seed
        self._data.seed = compute_stream_seed(self._network, self._stream)

    def _update_seed(self, first: int, last: int) -> None:
        if self._trial_seed != self._network.trial_seed:
            self._load_seed()

    def get_state_arrays(self) -> list[StateArray]:
        initial = self._initial_state | {"last_spike": None, "spike_counts": None}
        partition = self.kernel.partition
        return [StateArray(partition, getattr(self._data, k), v) for k, v in initial.items()]

    def get_released(self, synapses: np.ndarray) -> np.ndarray:
        """Return the release counts of the last step in which each synapse's source fired."""
        return self._data.last_released[self.storage.positions[synapses]]


def _transmit(s: Any, now: int) -> None:
    rows = s.rows
    for k in range(begin_spike_delivery(rows, now)):
        source = rows.spikes.ids[k]
        elapsed, spike_count = now - s.last_spike[source], s.spike_counts[source]
        s.last_spike[source], s.spike_counts[source] = now, spike_count + 1
        for i in range(rows.starts[source], rows.starts[source + 1]):
            seed = compute_spike_seed(s.seed + s.keys[i], spike_count)
            count = _draw_release_count(s, i, seed, elapsed * s.dt, spike_count == 0)
            s.last_released[i] = count + (0 if elapsed else s.last_released[i])
            input_row = get_input_row(rows.inputs, now + rows.delays[i])
            input_row[rows.targets[i]] += count * rows.weights[i]


def draw_bernoulli(s: Any, i: int, seed: int, elapsed_ms: float, is_first: bool) -> int:
    return _draw_binomial(seed, 1, s.p[i])[1]


def draw_quantal(s: Any, i: int, seed: int, elapsed_ms: float, is_first: bool) -> int:
    if not is_first:
        decay = exp(-elapsed_ms / s.tau_facil[i]) if s.tau_facil[i] > 0 else 0.0
        s.u[i] = s.U[i] + s.u[i] * (1 - s.U[i]) * decay
        recovery = 1 - exp(-elapsed_ms / s.tau_rec[i])
        seed, recovered = _draw_binomial(seed, int(s.n[i] - s.a[i]), recovery)
        s.a[i] += recovered
    _, released = _draw_binomial(seed, int(s.a[i]), s.u[i])
    s.a[i] -= released
    return released


@inlined
def _draw_binomial(seed: int, trial_count: int, probability: float) -> tuple[int, int]:
    """Return the next seed and the number of successes."""
    count = 0
    for _trial in range(trial_count):
        seed, number, _ = draw_split_mix(seed)
        count += number < probability * _RANDOM_RANGE
    return seed, count


@inlined
def compute_spike_seed(synapse_seed: int, spike_count: int) -> int:
    return _compute_hash(_compute_hash(synapse_seed) ^ spike_count)


@inlined
def _compute_hash(value: int) -> int:
    _, high, low = draw_split_mix(value)
    return high << 32 | low
