"""Short-term depression and facilitation (Tsodyks, Uziel and Markram 2000), as in NEST."""

from typing import Any

import numpy as np

from snnexp.backends.numba.buffers import begin_spike_delivery
from snnexp.backends.numba.compiler.kernels import Kernel, inlined
from snnexp.backends.numba.compiler.records import Record
from snnexp.backends.numba.nonlinear import exp
from snnexp.backends.numba.restart import StateArray
from snnexp.backends.numba.storage import SparseStorage, SynapseGroup, deliver_synapses
from snnexp.lanes import (
    allocate_aligned,
    get_lane_count,
    get_width,
    load,
    offset,
    store,
    where,
)

# A block holds one vector of each field, for synapses of one source. Rates are per time step.
_U, _DECAY, _RECOVERY, _FACILITATION_DECAY, _COUPLING, _USE, _ACTIVE, _INACTIVE = range(8)
FIELD_COUNT = 8
# The difference of two closer time constants would be dominated by rounding error.
_MIN_RELATIVE_TAU_GAP = {"float32": 3e-4, "float64": 3e-6}


class TsodyksMarkramSynapses:
    """The weights, resources and kernel of a group. Recovered resources are implicit."""

    def __init__(self, group: SynapseGroup, parameters: dict, dt: float) -> None:
        self.storage, lanes = SparseStorage(group), get_lane_count(group.dtype)
        counts = np.bincount(group.pre, minlength=group.source_size)
        first_block = np.r_[0, np.cumsum(-(-counts // lanes))]
        block, lane = np.divmod(
            self.storage.positions - (counts.cumsum() - counts)[group.pre], lanes
        )
        blocks = allocate_aligned(first_block[-1] * FIELD_COUNT * lanes, group.dtype)
        fields = blocks.reshape(-1, FIELD_COUNT, lanes)
        for field, values in compute_release_constants(parameters, dt, group.dtype).items():
            fields[first_block[group.pre] + block, field, lane] = values
        data = Record(
            rows=self.storage.data,
            blocks=blocks,
            first_block=first_block,
            released=allocate_aligned(lanes, group.dtype),
            last_released=allocate_aligned(first_block[-1] * lanes, group.dtype),
            last_spike=np.zeros(group.source_size, np.int64),
        )
        self.kernel = Kernel(_release, data, partition=group.target.partition)
        self._initial_blocks = blocks.copy()

    def get_state_arrays(self) -> list[StateArray]:
        partition, data = self.kernel.partition, self.kernel.data
        blocks = StateArray(partition, data.blocks, self._initial_blocks)
        return [blocks, StateArray(partition, data.last_spike)]

    def get_released(self, synapses: np.ndarray) -> np.ndarray:
        """Return the fractions released in the last step in which each synapse's source fired."""
        data, pre = self.kernel.data, self.storage.pre[synapses]
        row_offsets = self.storage.positions[synapses] - self.storage.data.starts[pre]
        return data.last_released[data.first_block[pre] * len(data.released) + row_offsets]


def compute_release_constants(parameters: dict, dt: float, dtype: np.dtype) -> dict[int, Any]:
    """Return the constant fields of a block by index. The other fields start at 0."""
    gap = _MIN_RELATIVE_TAU_GAP[dtype.name]
    tau_syn, tau_rec, tau_facil = (parameters[k] for k in ("tau_syn", "tau_rec", "tau_facil"))
    tau_rec = np.where(np.abs(tau_rec / tau_syn - 1) < gap, tau_syn * (1 + gap), tau_rec)
    return {
        _U: parameters["U"],
        _DECAY: dt / tau_syn,
        _RECOVERY: dt / tau_rec,
        _FACILITATION_DECAY: dt
        / np.where(tau_facil > 0, tau_facil, np.inf),  # 0 without facilitation
        _COUPLING: tau_rec / (tau_rec - tau_syn),
    }


def _release(s: Any, now: int) -> None:
    rows, released, lanes = s.rows, s.released, get_width(s.blocks)
    for k in range(begin_spike_delivery(rows, now)):
        source = rows.spikes.ids[k]
        elapsed, s.last_spike[source] = now - s.last_spike[source], now
        block, stop = (
            offset(s.blocks, s.first_block[source] * FIELD_COUNT * lanes),
            rows.starts[source + 1],
        )
        total = offset(s.last_released, s.first_block[source] * lanes)
        for start in range(rows.starts[source], stop, lanes):
            fractions = release_block(block, elapsed)
            store(released, 0, fractions)
            store(total, 0, fractions if elapsed else fractions + load(total, 0))
            total = offset(total, lanes)
            deliver_synapses(rows, now, start, min(start + lanes, stop), released)
            block = offset(block, FIELD_COUNT * lanes)


@inlined
def release_block(block: Any, elapsed: int) -> Any:
    """Advance a block by `elapsed` steps, and return the fraction of resources released."""
    n = get_width(block)
    decayed = _compute_decay(load(block, _DECAY * n), elapsed)
    unrecovered = _compute_decay(load(block, _RECOVERY * n), elapsed)
    facilitation_decay, active = load(block, _FACILITATION_DECAY * n), load(block, _ACTIVE * n)
    inactivated = active * load(block, _COUPLING * n) * (unrecovered - decayed)
    inactive, active = load(block, _INACTIVE * n) * unrecovered + inactivated, active * decayed
    use = where(
        facilitation_decay > 0,
        load(block, _USE * n) * _compute_decay(facilitation_decay, elapsed),
        0,
    )
    use += load(block, _U * n) * (1 - use)
    released = use * (1 - active - inactive)
    store(block, _USE * n, use)
    store(block, _ACTIVE * n, active + released)
    store(block, _INACTIVE * n, inactive)
    return released


@inlined
def _compute_decay(rate: Any, steps: int) -> Any:
    """Return exp(-rate * steps), bounded below to avoid slow denormal numbers."""
    return exp(max(rate * -steps, -35))
