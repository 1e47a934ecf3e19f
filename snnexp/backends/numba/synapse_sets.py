"""The synapses of one model between two populations, divided among the partitions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from snnexp.backends.connectivity.connections import Values, select_values, to_scalar_if_uniform
from snnexp.backends.numba.buffers import compute_ring_length
from snnexp.backends.numba.compiler.kernels import Kernel
from snnexp.backends.numba.partitions import Partitions, Shard
from snnexp.backends.numba.restart import StateArray
from snnexp.backends.numba.stdp import StdpSynapses
from snnexp.backends.numba.stochastic import StochasticSynapses
from snnexp.backends.numba.storage import (
    SharedWeightStorage,
    SparseStorage,
    SynapseGroup,
    build_static_storage,
    fits_delay_matrix,
    fits_matrix,
)
from snnexp.backends.numba.tsodyks import TsodyksMarkramSynapses
from snnexp.backends.spec import ALL_SYNAPSES, NetworkSpec, ProjectionSpec, SynapseIndices
from snnexp.utils.memory import validate_memory
from snnexp.utils.time_grid import to_steps

# The peak while building a sparse layout, which needs the most.
_BYTES_PER_STATIC_SYNAPSE = 24
_BYTES_PER_DYNAMIC_SYNAPSE = 80
_ReleasingSynapses = (
    TsodyksMarkramSynapses | StochasticSynapses
)  # a spike sends a multiple of the weight


class StaticSynapses:
    """The weights and kernel of a group of static synapses."""

    def __init__(self, group: SynapseGroup) -> None:
        self.storage = storage = build_static_storage(group)
        self.kernel = Kernel(type(storage).deliver, storage.data, partition=group.target.partition)


class SynapseSet:
    """Synapses that have the model of `spec` and are grouped by `post`, with one group per shard.

    `parameters` are in PyNN's units. A set that merges several projections is never a matrix.
    """

    def __init__(
        self,
        spec: ProjectionSpec,
        ends: tuple[Any, Any],
        pairs: tuple[np.ndarray, np.ndarray],
        parameters: dict[str, Values],
        partitions: Partitions,
        network: NetworkSpec,
        is_merged: bool = False,
    ) -> None:
        (source, target), (self.pre, post), self._spec, self._network = ends, pairs, spec, network
        self._population_indices, dt, step = (
            (source.spec.index, target.spec.index),
            network.dt,
            network.step,
        )
        parameters, self._source_size = parameters.copy(), source.size
        weight, delay = parameters.pop("weight"), parameters.pop("delay")
        delay = to_steps(to_scalar_if_uniform(delay), dt)
        max_delay = np.max(delay)
        ring_bytes = compute_ring_length(max_delay) * target.size * target.dtype.itemsize
        synapse_bytes = _BYTES_PER_DYNAMIC_SYNAPSE if parameters else _BYTES_PER_STATIC_SYNAPSE
        description = f"The {len(post):,} synapses of {spec.label}, with their delays,"
        validate_memory(description, ring_bytes + synapse_bytes * len(post))
        # The layouts of STDP round differently, so the choice must not depend on the shards.
        layout = *pairs, source.size, target.size, target.dtype
        self._is_dense = (
            spec.is_plastic
            and not is_merged
            and (fits_delay_matrix(*layout, delay) if np.ndim(delay) else fits_matrix(*layout))
        )
        self.groups: list[tuple[SynapseIndices, Any]] = []
        for shard in target.shards:
            shard.input_buffers[spec.receptor_type].reserve(max_delay, step)
            synapses = ALL_SYNAPSES if len(target.shards) == 1 else _find_synapses(post, shard)
            if len(pre := self.pre[synapses]):
                spikes = partitions.get_spikes(source.shards, shard.partition, pre)
                local_post = post[synapses] - shard.first if shard.first else post[synapses]
                values = (select_values(values, synapses) for values in (weight, delay))
                group = SynapseGroup(
                    spikes, source.size, shard, spec.receptor_type, pre, local_post, *values
                )
                selected = {k: select_values(v, synapses) for k, v in parameters.items()}
                self.groups.append((synapses, self._build_synapses(group, selected, synapses)))

    def _build_synapses(
        self, group: SynapseGroup, parameters: dict[str, Values], synapses: SynapseIndices
    ) -> Any:
        network = self._network
        if self._spec.is_stochastic:
            stream = (network.projections.index(self._spec), *self._population_indices)
            keys = np.arange(len(self.pre))[synapses]
            return StochasticSynapses(group, parameters, network, stream, keys)
        if self._spec.synapse_model == "StaticSynapse":
            return StaticSynapses(group)
        if self._spec.synapse_model == "TsodyksMarkramSynapse":
            return TsodyksMarkramSynapses(group, parameters, network.dt)
        return StdpSynapses(group, self._spec.timing_rule, parameters, network.dt, self._is_dense)

    @property
    def kernels(self) -> list[Kernel]:
        return [group.kernel for _, group in self.groups]

    def get_state_arrays(self) -> list[StateArray]:
        groups = (g for _, g in self.groups if isinstance(g, _ReleasingSynapses))
        return [state for group in groups for state in group.get_state_arrays()]

    def _locate(self, synapses: np.ndarray) -> Iterator[tuple[int, SynapseIndices, np.ndarray]]:
        """Yield each group that holds any of `synapses`, which of them, and their indices in it."""
        for index, (members, _) in enumerate(self.groups):
            if members is ALL_SYNAPSES:
                yield index, ALL_SYNAPSES, synapses
                continue
            if isinstance(members, slice):
                indices = synapses - members.start
                is_member = (indices >= 0) & (synapses < members.stop)
            else:
                indices = members.searchsorted(synapses).clip(max=len(members) - 1)
                is_member = members[indices] == synapses
            if len(selection := np.flatnonzero(is_member)):
                yield index, selection, indices[selection]

    def read(self, synapses: np.ndarray) -> np.ndarray:
        weights = np.empty(len(synapses))
        for index, selection, indices in self._locate(synapses):
            weights[selection] = self.groups[index][1].storage.read(indices)
        return weights

    def write(self, name: str, synapses: np.ndarray, all_values: Values, step: int) -> None:
        for index, selection, indices in self._locate(synapses):
            (members, group), values = self.groups[index], select_values(all_values, selection)
            if name == "delay":
                self.groups[index] = members, self._change_delays(group, indices, values, step)
                continue
            if name != "weight":
                group.set_amplitude(name, indices, values)
                continue
            _update_last_spikes(group, indices, values, step)
            if isinstance(group.storage, SharedWeightStorage):
                self.groups[index] = members, StaticSynapses(group.storage.replace(indices, values))
            else:
                group.storage.write(indices, values)

    def _change_delays(self, group: Any, synapses: np.ndarray, delays: Values, step: int) -> Any:
        """Return `group` with `delays` in ms. As on NEST, they apply to the last step's spikes."""
        storage, delay_steps = group.storage, to_steps(delays, self._network.dt)
        inputs, weights = storage.data.inputs, storage.read(synapses)
        inputs.reserve(np.max(delay_steps), step)
        inputs.busy_until = max(inputs.busy_until, step + inputs.ring_mask + 1)
        _update_last_spikes(group, synapses, 0.0, step)
        if isinstance(storage, SparseStorage):
            storage.data.delays[storage.positions[synapses]] = delay_steps
        else:  # the other layouts depend on the distinct delays
            all_synapses = np.arange(len(storage.pre))
            all_steps = np.full(len(all_synapses), storage.get_delays(all_synapses))
            all_steps[synapses] = delay_steps
            ends = storage.data.spikes, self._source_size, storage.target, self._spec.receptor_type
            all_weights = to_scalar_if_uniform(storage.read(all_synapses))
            delay = to_steps(to_scalar_if_uniform(all_steps), 1.0)
            group = StaticSynapses(
                SynapseGroup(*ends, storage.pre, storage.post, all_weights, delay)
            )
        _update_last_spikes(group, synapses, 2 * weights, step)  # adds `weights` at the new delays
        return group


def _find_synapses(post: np.ndarray, shard: Shard) -> SynapseIndices:
    """Return the synapses onto `shard`, as a slice if they are contiguous."""
    synapses = np.flatnonzero((post >= shard.first) & (post < shard.stop))
    is_contiguous = len(synapses) and synapses[-1] - synapses[0] + 1 == len(synapses)
    return slice(synapses[0], synapses[-1] + 1) if is_contiguous else synapses


def _update_last_spikes(group: Any, synapses: np.ndarray, weights: Values, step: int) -> None:
    """Give the spikes of the last step the `weights` that are about to be written.

    On NEST, such a spike takes its weight at the start of the next step. The kernels have already
    added the old weight to the target's input, so the difference is added there too.
    """
    storage = group.storage
    if not len(sources := storage.data.spikes.get_ids()):
        return
    pre = storage.pre[synapses]
    counts = np.bincount(sources, minlength=pre.max(initial=0) + 1)[pre]
    sent = np.flatnonzero(counts)
    synapses, is_dynamic = synapses[sent], isinstance(group, _ReleasingSynapses)
    factors = group.get_released(synapses) if is_dynamic else counts[sent]
    changes = (select_values(weights, sent) - storage.read(synapses)) * factors
    storage.data.inputs.add(step + storage.get_delays(synapses), storage.post[synapses], changes)
