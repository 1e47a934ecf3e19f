"""Builds the synapses of all projections, and reads and writes them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from snnexp.backends.connectivity.connections import Values, select_values
from snnexp.backends.cuda.devices.base import validate_device_memory
from snnexp.backends.cuda.dynamic import (
    DynamicSynapses,
    StdpSynapses,
    StochasticSynapses,
    TsodyksMarkramSynapses,
)
from snnexp.backends.cuda.kernels.synapses import RELEASED, WEIGHT
from snnexp.backends.cuda.rings import SpikeHistory
from snnexp.backends.cuda.static import (
    Context,
    Convolution,
    StaticSynapses,
    Synapses,
    is_convolution,
)
from snnexp.backends.spec import ConnectionBlock, PopulationSpec, ProjectionSpec, locate_synapses
from snnexp.backends.standard_models.release import STOCHASTIC_MODELS
from snnexp.utils.time_grid import to_steps

_DYNAMIC_CLASSES: dict[str, Any] = {
    "TsodyksMarkramSynapse": TsodyksMarkramSynapses,
    "STDPMechanism": StdpSynapses,
    **dict.fromkeys(STOCHASTIC_MODELS, StochasticSynapses),
}
_DYNAMIC_SYNAPSE_BYTES = 128


class Projection:
    """A projection's handle. A change of static synapses rebuilds their tables at the next run."""

    def __init__(self, spec: ProjectionSpec, context: Context, history: SpikeHistory) -> None:
        self.spec, self._context, self._history = spec, context, history
        self._start_step, self.is_stale = context.network.step, True
        self.dynamic: list[DynamicSynapses] = []
        if synapse_class := _DYNAMIC_CLASSES.get(spec.synapse_model):
            self.dynamic = [synapse_class(spec, block, context) for block in self._blocks]

    @cached_property
    def _blocks(self) -> list[ConnectionBlock]:
        return list(self.spec.iterate_blocks())

    def _locate(self, synapses: np.ndarray) -> Iterator[tuple[int, np.ndarray | slice, np.ndarray]]:
        """Yield the index of each block with any of `synapses`, which, and their indices in it."""
        blocks = [(block.synapses, index) for index, block in enumerate(self._blocks)]
        return locate_synapses(blocks, synapses) if len(synapses) else iter(())

    def read(self, synapses: np.ndarray) -> np.ndarray:
        weights = np.empty(len(synapses))
        for index, selection, indices in self._locate(synapses):
            weights[selection] = self.dynamic[index].read(WEIGHT, indices)
        return weights

    def write(self, name: str, synapses: np.ndarray, values: Values) -> None:
        self.is_stale = True
        for index, selection, indices in self._locate(synapses):
            selected = select_values(values, selection)
            if name == "weight" and not self.spec.is_plastic:  # which has reserved its bounds
                self._context.inputs.reserve_weights(selected)
            if name in ("weight", "delay") and self._context.network.step > self._start_step:
                self._resend_last_spikes(index, indices, synapses[selection], {name: selected})
            if self.dynamic:
                self.dynamic[index].write(name, indices, selected)

    def _resend_last_spikes(
        self, index: int, indices: np.ndarray, synapses: np.ndarray, changes: dict[str, Values]
    ) -> None:
        """Apply `changes` to the spikes of the last step, which NEST sends only in the next one."""
        block, context = self._blocks[index], self._context
        factors = self._history.read_last_counts(block.source)[block.pre[indices]]
        if not len(sent := np.flatnonzero(factors)):
            return
        indices, factors, parameters = (
            indices[sent],
            factors[sent],
            self.spec.connections.parameters,
        )
        old = {k: select_values(parameters[k], synapses[sent]) for k in ("weight", "delay")}
        if self.spec.is_plastic:
            old["weight"] = self.dynamic[index].read(WEIGHT, indices)
        elif self.dynamic:
            factors = self.dynamic[index].read(RELEASED, indices)
        new = old | {name: select_values(values, sent) for name, values in changes.items()}
        columns = context.get_first_input(block.target, self.spec) + block.post[indices]
        for values, sign in (old, -1), (new, 1):
            delays = to_steps(values["delay"], context.network.dt)
            context.inputs.reserve(np.max(delays))
            context.inputs.add(delays, columns, sign * factors * values["weight"])


class Projections:
    """All projections of a network."""

    def __init__(self, context: Context, history: SpikeHistory) -> None:
        self._context, self._history = context, history
        self.handles: list[Projection] = []
        self._static: dict[PopulationSpec, list[Synapses]] = {}
        self._row_length = 0  # of the input ring, for which `_static` was built

    def validate_new(self) -> None:
        """Raise if the projections that have no handle yet exceed the device's memory."""
        specs = self._context.network.projections[len(self.handles) :]
        listed = [spec for spec in specs if not is_convolution(spec)]
        static_bytes = 4 + self._context.dtype.itemsize
        byte_count = sum(
            s.synapse_count
            * (_DYNAMIC_SYNAPSE_BYTES if s.synapse_model in _DYNAMIC_CLASSES else static_bytes)
            for s in listed
        )
        count = sum(spec.synapse_count for spec in listed)
        validate_device_memory(self._context.device, f"The {count:,} synapses", byte_count)

    def build_new(self) -> None:
        specs = self._context.network.projections[len(self.handles) :]
        self.handles += [Projection(spec, self._context, self._history) for spec in specs]
        self.get_synapses()

    def get_synapses(self) -> list[Synapses]:
        """Return all synapses, after building the static ones that are new or changed."""
        has_grown = self._row_length != self._context.inputs.row_length
        self._row_length = self._context.inputs.row_length
        outgoing: dict[PopulationSpec, list[Projection]] = {}
        for handle in self.handles:
            for source in () if handle.dynamic else dict(handle.spec.pre.members):
                outgoing.setdefault(source, []).append(handle)
        for source, handles in outgoing.items():
            if has_grown or any(handle.is_stale for handle in handles):
                self._static.pop(source, None)  # frees the memory first
                self._static[source] = self._build_static(source, [h.spec for h in handles])
        for handle in self.handles:
            handle.is_stale = False
        return [s for members in self._static.values() for s in members] + self.get_dynamic()

    def get_dynamic(self) -> list[DynamicSynapses]:
        return [synapses for handle in self.handles for synapses in handle.dynamic]

    def _build_static(self, source: PopulationSpec, specs: list[ProjectionSpec]) -> list[Synapses]:
        built: list[Synapses] = [Convolution(s, self._context) for s in specs if is_convolution(s)]
        if listed := [spec for spec in specs if not is_convolution(spec)]:
            built.append(StaticSynapses(source, listed, self._context))
        return [synapses for synapses in built if synapses.synapse_count]
