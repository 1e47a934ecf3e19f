"""Spike-timing-dependent plasticity, as `snnexp.backends.standard_models.stdp` defines it.

Traces belong to neurons, not synapses. A postsynaptic neuron has one for each distinct delay, at
a "site" that its spikes reach after that delay, so mixed delays are exact too.
"""

from typing import Any

import numpy as np

from snnexp.backends.connectivity.connections import Values, to_scalar_if_uniform
from snnexp.backends.numba import stdp_kernels as kernels
from snnexp.backends.numba.buffers import compute_ring_length
from snnexp.backends.numba.compiler.kernels import Kernel
from snnexp.backends.numba.compiler.records import Record
from snnexp.backends.numba.storage import (
    DelayMatrixStorage,
    DenseStorage,
    SparseStorage,
    SynapseGroup,
    index_delays,
    sort_by_key,
)
from snnexp.backends.standard_models.stdp import compute_update_terms
from snnexp.errors import UnsupportedError
from snnexp.lanes import allocate_aligned, pad_to_lanes


class StdpSynapses:
    """The weights, traces and kernel of a group of plastic synapses."""

    def __init__(
        self,
        group: SynapseGroup,
        rule: str | None,
        parameters: dict[str, Values],
        dt: float,
        is_dense: bool,
    ) -> None:
        self._parameters = parameters
        delays, delay_index = index_delays(group.delay)
        row_length, dtype = group.inputs.row_length, group.dtype
        n_sites, n_slots = len(delays) * row_length, compute_ring_length(delays[-1] + 1)
        triplet = rule == "SpikeNearestTripletRule"
        restricted = rule == "SpikeRestrictedPairRule"
        is_uniform = not any(map(np.ndim, parameters.values()))
        linear = is_uniform and {parameters["mu_plus"], parameters["mu_minus"]} <= {0, 1}
        is_vogels = rule == "Vogels2011Rule"
        is_dense = is_dense and not restricted and not is_vogels
        self.storage: DenseStorage | DelayMatrixStorage | SparseStorage
        extras: dict[str, Any] = {"recent": np.zeros(row_length, np.int64), "n_recent": 0}
        if is_dense and np.ndim(group.delay):
            self.storage, learn = DelayMatrixStorage(group), kernels.learn_delay_matrix
            extras |= _build_site_index(
                self.storage, delay_index * row_length + group.post, n_sites
            )
            extras["is_recent"] = np.zeros(row_length, np.uint8)
        elif is_dense and linear:
            self.storage, learn = DenseStorage(group), kernels.learn_dense
        else:
            self.storage, learn = SparseStorage(group), kernels.learn_sparse
            sites = (delay_index * row_length + group.post).astype(np.int32)
            extras = _build_site_index(self.storage, sites, n_sites)
            extras["sites"] = self.storage.to_storage_order(sites, np.int32)
            extras["last_side"] = np.zeros(len(sites) * restricted, np.uint8)
            if is_vogels:
                drift = parameters["A_plus"] * parameters["w_max"] * parameters["alpha"]
                extras["drift"] = self.storage.to_storage_order(drift, float)
        self.data = Record(
            rows=self.storage.data,
            **extras,
            target_spikes=group.target.fired,
            first_target=group.target.first,
            history=np.zeros(n_slots * row_length, np.int32),
            history_counts=np.zeros(n_slots, np.int64),
            ring_mask=n_slots - 1,
            delays=delays,
            n_delays=len(delays),
            arrived=np.zeros(n_sites, np.int32),
            nearest=rule != "SpikePairRule" and not is_vogels,
            triplet=triplet,
            x=_build_trace(group.source_size, dtype, parameters["tau_plus"] / dt),
            y=_build_trace(n_sites, dtype, parameters["tau_minus"] / dt),
            slow=_build_trace(n_sites * triplet, dtype, parameters.get("tau_slow", np.inf) / dt),
            potentiation=np.empty(0),
            depression=np.empty(0),
            terms_stride=0,
        )
        self._load_terms()
        self.kernel = Kernel(
            learn,
            self.data,
            partition=group.target.partition,
            _is_paired=kernels.pair_alternately if restricted else kernels.pair_always,
            _apply_drift=kernels.subtract_drift if is_vogels else kernels.keep_weight,
            _potentiate_site=kernels.potentiate_site,
        )

    def set_amplitude(self, name: str, synapses: np.ndarray, values: Values) -> None:
        rates = np.full(len(self.storage.pre), self._parameters[name])
        rates[synapses] = values
        if isinstance(self.storage, DenseStorage) and np.ndim(to_scalar_if_uniform(rates)):
            raise UnsupportedError(
                f"On numba, {name} can differ between synapses only if it did before run()."
            )
        self._parameters[name] = to_scalar_if_uniform(rates)
        self._load_terms()

    def _load_terms(self) -> None:
        columns = compute_update_terms(self._parameters)
        stride = len(columns) if any(map(np.ndim, columns)) else 0
        if stride and not isinstance(self.storage, DenseStorage):
            columns = [self.storage.to_storage_order(column, float) for column in columns]
        terms = np.stack(columns, axis=-1).ravel()
        self.data.potentiation, self.data.depression = terms, terms[len(columns) // 2 :]
        self.data.terms_stride = stride


def _build_trace(size: int, dtype: Any, tau_steps: Values) -> Record:
    """Return traces stored as `values * scale`, so that one multiplication decays them all.

    A trace counts as 0 once it is below the rounding error of the 1 that a spike adds.
    """
    if np.ndim(tau_steps):
        raise UnsupportedError("numba needs the same STDP time constants throughout a projection.")
    return Record(
        values=allocate_aligned(pad_to_lanes(size, dtype), dtype),
        size=size,
        scale=1.0,
        decay=np.exp(-1 / tau_steps),
        floor=float(np.finfo(dtype).epsneg),
    )


def _build_site_index(
    storage: DelayMatrixStorage | SparseStorage, sites: np.ndarray, n_sites: int
) -> dict[str, np.ndarray]:
    """Return each site's synapses and their presynaptic neurons."""
    starts, positions = sort_by_key(sites, n_sites)
    synapses, sources = np.empty_like(positions), np.empty_like(storage.pre)
    synapses[positions], sources[positions] = storage.positions, storage.pre
    return {"site_starts": starts, "site_synapses": synapses, "site_sources": sources}
