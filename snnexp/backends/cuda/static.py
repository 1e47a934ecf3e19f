"""Static synapses: one table for all that leave a population, and one for each convolution."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from numba import njit

from snnexp.backends.connectivity.connections import Connections, select_values
from snnexp.backends.connectivity.convolution import ConvolutionConnector
from snnexp.backends.cuda.devices.base import Buffer, Device, TeamBuffer, validate_index_range
from snnexp.backends.cuda.kernels.records import BY_THREAD, BY_WARP, Table
from snnexp.backends.cuda.kernels.synapses import deliver_convolution, deliver_static
from snnexp.backends.cuda.rings import InputRing
from snnexp.backends.spec import NetworkSpec, PopulationSpec, ProjectionSpec
from snnexp.utils.memory import validate_memory
from snnexp.utils.time_grid import to_steps

_MAX_THREAD_ROW_LENGTH = 4
_MAX_WARP_ROW_LENGTH = 512  # on average; estimated to cost one warp as much as a second barrier


class Context:
    """What synapses need to know of their network. `populations` is the engine's list."""

    def __init__(
        self,
        network: NetworkSpec,
        device: Device,
        dtype: np.dtype,
        inputs: InputRing,
        populations: Sequence[Any],
    ) -> None:
        self.network, self.device, self.dtype, self.inputs = network, device, dtype, inputs
        self._populations = populations

    def upload_indices(self, values: Any) -> Buffer:
        return Buffer.from_array(self.device, values, np.int32)

    def get_first_input(self, target: PopulationSpec, spec: ProjectionSpec) -> int:
        return self._populations[target.index].get_first_input(spec.receptor_type)


class Synapses:
    """Synapses from the population `source`, which the function `kind` delivers."""

    kind: Callable
    source: PopulationSpec
    table: Table
    synapse_count: int  # the sum of all row lengths
    min_delay: int  # in steps
    max_delay: int
    targets_per_synapse = 1
    state_buffers: Sequence[TeamBuffer] = ()

    @property
    def can_overlap(self) -> bool:
        """Whether no input for the next step has to pass through the queue."""
        return self.min_delay > 1

    def build_tables(self, is_overlapped: bool) -> list[Table]:
        return [replace(self.table)]


class StaticSynapses(Synapses):
    """Each row begins with the synapses whose delay is one step, and has no further order."""

    kind = staticmethod(deliver_static)

    def __init__(
        self, source: PopulationSpec, specs: list[ProjectionSpec], context: Context
    ) -> None:
        self.source, self._context = source, context
        generated: list[Any] = [
            s for s in specs if s.generated and s.pre.population and s.post.population
        ]
        listed = [part for s in specs if s not in generated for part in self._list_parts(s)]
        lengths = np.zeros(source.size, np.int64)
        for _, connections in listed:
            _count_rows(lengths, connections.pre)
        for spec in generated:
            lengths += spec.generated.out_degrees
        starts = np.r_[0, lengths.cumsum()]
        self.synapse_count, self._max_row_length = int(starts[-1]), lengths.max()
        weights = [connections.parameters["weight"] for _, connections in listed]
        is_shared = not generated and not any(map(np.ndim, weights)) and len(set(weights)) == 1
        self._allocate(1 if is_shared else self.synapse_count)
        self._cursors = starts[:-1].copy(), starts[1:].copy()
        extremes = [(1, 0.0), *(self._store_part(*part) for part in listed)]
        extremes += self._store_generated(generated)
        self.max_delay = int(max(delay for delay, _ in extremes))
        for _, max_weight in extremes:
            context.inputs.reserve_weights(max_weight)
        self._unit_delay_count = int((self._cursors[0] - starts[:-1]).sum())
        self.min_delay = 1 if self._unit_delay_count else 2
        self._splits = context.upload_indices(self._cursors[0])
        self.table = Table(
            starts=context.upload_indices(starts[:-1]),
            stops=context.upload_indices(starts[1:]),
            targets=context.upload_indices(self._targets),
            weights=Buffer.from_array(context.device, self._weights, context.dtype),
            weight_mask=0 if is_shared else -1,
        )
        del self._targets, self._weights, self._cursors

    def _allocate(self, weight_count: int) -> None:
        count, dtype = self.synapse_count, self._context.dtype
        description = f"The {count:,} synapses from {self.source.label}"
        validate_index_range(description, count)
        validate_memory(description, 4 * count + dtype.itemsize * weight_count)
        self._targets, self._weights = np.empty(count, np.int32), np.empty(weight_count, dtype)

    def _list_parts(self, spec: ProjectionSpec) -> Iterable[tuple[int, Connections]]:
        for block in spec.iterate_blocks():
            if block.source is self.source:
                parameters = spec.connections.parameters
                values = {k: select_values(v, block.synapses) for k, v in parameters.items()}
                first_input = self._context.get_first_input(block.target, spec)
                yield first_input, Connections(block.pre, block.post, values)

    def _store_generated(self, specs: list[Any]) -> list[tuple[int, float]]:
        """Draw the blocks of sources in parallel, since each has its own rows."""
        inputs = [self._context.get_first_input(spec.post.population, spec) for spec in specs]

        def store_block(index: int) -> list[tuple[int, float]]:
            parts = zip(inputs, (spec.generated.draw(index) for spec in specs), strict=True)
            return [self._store_part(*part) for part in parts]

        with ThreadPoolExecutor() as pool:
            blocks = pool.map(
                store_block, range(len(specs[0].generated.block_sizes) if specs else 0)
            )
            return [extremes for block in blocks for extremes in block]

    def _store_part(self, first_input: int, connections: Connections) -> tuple[int, float]:
        pre, post, parameters = connections
        delays = np.atleast_1d(to_steps(parameters["delay"], self._context.network.dt))
        weights = np.array(parameters["weight"], float, ndmin=1, copy=None)
        layout = first_input, self._context.inputs.row_length
        outputs = *self._cursors, self._targets, self._weights
        return _store_synapses(pre, post, delays, weights, *layout, *outputs)

    @property
    def can_overlap(self) -> bool:
        return self._unit_delay_count <= _MAX_WARP_ROW_LENGTH * self.source.size

    def build_tables(self, is_overlapped: bool) -> list[Table]:
        table = self.table
        if self._max_row_length <= _MAX_THREAD_ROW_LENGTH and (
            is_overlapped or self.source.is_random_source
        ):
            return [replace(table, mode=BY_THREAD)]
        if not (is_overlapped and self._unit_delay_count):
            return [replace(table)]
        tables = [replace(table, mode=BY_WARP, stops=self._splits)]
        if self._unit_delay_count < self.synapse_count:
            tables.append(replace(table, starts=self._splits))
        return tables


@njit(cache=True)
def _count_rows(lengths: np.ndarray, pre: np.ndarray) -> None:
    for source in pre:
        lengths[source] += 1


@njit(cache=True, nogil=True)
def _store_synapses(
    pre: Any,
    post: Any,
    delays: Any,
    weights: Any,
    first_input: int,
    row_length: int,
    fronts: Any,
    backs: Any,
    stored_targets: Any,
    stored_weights: Any,
) -> tuple[int, float]:
    """Fill rows from both ends. Return the longest delay and the largest absolute weight.

    An array of length 1 has the value of all synapses.
    """
    max_delay, max_weight = 1, 0.0
    for k in range(len(pre)):
        delay, weight = delays[min(k, len(delays) - 1)], weights[min(k, len(weights) - 1)]
        if delay == 1:
            position = fronts[pre[k]]
            fronts[pre[k]] += 1
        else:
            backs[pre[k]] -= 1
            position = backs[pre[k]]
        stored_targets[position] = delay * row_length + first_input + post[k]
        stored_weights[min(position, len(stored_weights) - 1)] = weight
        max_delay, max_weight = max(max_delay, delay), max(max_weight, abs(weight))
    return max_delay, max_weight


def is_convolution(spec: ProjectionSpec) -> bool:
    """Return whether `Convolution` can run `spec`."""
    connector = spec.compact and spec.compact.connector
    is_whole = bool(spec.pre.population and spec.post.population)
    return is_whole and isinstance(connector, ConvolutionConnector)


class Convolution(Synapses):
    """A row lists the kernel taps of a cell's pixel, each of which reaches all output channels."""

    kind = staticmethod(deliver_convolution)

    def __init__(self, spec: Any, context: Context) -> None:
        self.source, connector = spec.pre.population, spec.compact.connector
        taps, (_, in_channels, out_channels) = connector.taps, connector.weights.shape
        starts = taps.source.searchsorted(np.arange(self.source.size // in_channels + 1))
        self.synapse_count, self.targets_per_synapse = len(taps.tap) * in_channels, out_channels
        self.min_delay = self.max_delay = int(to_steps(spec.max_delay, context.network.dt))
        context.inputs.reserve_weights(connector.weights)
        first_input = context.get_first_input(spec.post.population, spec)
        self.table = Table(
            starts=context.upload_indices(starts[:-1].repeat(in_channels)),
            stops=context.upload_indices(starts[1:].repeat(in_channels)),
            targets=context.upload_indices(taps.target * out_channels),
            rows=context.upload_indices(taps.tap * in_channels * out_channels),
            weights=Buffer.from_array(context.device, connector.weights, context.dtype),
            first_input=self.max_delay * context.inputs.row_length + first_input,
            in_channels=in_channels,
            out_channels=out_channels,
        )
