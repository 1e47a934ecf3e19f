"""The PyNN populations and projections of a graph, and the meaning of their spike times."""

from collections.abc import Iterator, Sequence
from math import prod
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from snnexp.networks.classifiers.nir.cells import CellMapping, get_cell_model
from snnexp.networks.classifiers.nir.dynamics import Reset
from snnexp.networks.classifiers.nir.layers import Connection, LayerGraph
from snnexp.networks.classifiers.nir.schedule import compute_schedule
from snnexp.networks.classifiers.nir.signals import BIAS, to_image_axes, validate_size
from snnexp.networks.wiring import RECEPTOR_SIGNS
from snnexp.spikes import Spikes

INPUT, CLOCK = "input", "clock"  # labels of the spike sources


class Circuit:
    """A graph that runs for `step_count` steps.

    Each input value has one source per element of `input_factors`, the value of that source's
    spike. `resets` has an entry for each spiking layer.
    """

    def __init__(
        self,
        graph: LayerGraph,
        resets: dict[str, Reset],
        input_factors: np.ndarray,
        step_count: int,
    ) -> None:
        self.graph, self.input_factors, self.step_count = graph, input_factors, step_count
        refractory = [k for k, reset in resets.items() if get_cell_model(reset) != "IF_curr_exp"]
        self.period, self.offsets = compute_schedule(graph, refractory)
        self.cells = {
            name: CellMapping(graph.layers[name].dynamics, reset, self.period)
            for name, reset in resets.items()
        }
        self.labels = {graph.input_name: INPUT, BIAS: CLOCK}
        self.labels |= {name: f"/{name}" if name in (INPUT, CLOCK) else name for name in resets}

    def get_end_step(self, name: str) -> int:
        """Return the simulator step after the last one in which the layer `name` may fire."""
        return self.offsets[name] + (self.step_count - 1) * self.period + 1

    def build(self, sim: ModuleType, fires_at_threshold: bool) -> list[Any]:
        """Create the populations and projections. The clock supplies biases and gates."""
        input_count = prod(self.graph.input_shape) * len(self.input_factors)
        populations = {
            name: sim.Population(size, sim.SpikeSourceArray(), label=self.labels[name])
            for name, size in ((self.graph.input_name, input_count), (BIAS, 1))
        }
        for name, cells in self.cells.items():
            populations[name] = sim.Population(
                prod(self.graph.get_shape(name)),
                cells.build_cell_type(sim, fires_at_threshold),
                initial_values={"v": 0.0},
                label=self.labels[name],
            )
        projections: list[Any] = []
        for name in self.cells:
            for synapses in self._list_synapses(name):
                ends = populations[synapses.source], populations[name]
                projections += self._build_projections(sim, *ends, synapses)
        return [*populations.values(), *projections]

    def build_raster(
        self, name: str, trains: Sequence[Spikes], timestep: float
    ) -> sparse.csr_array:
        """Return the output of a layer or source as (samples * steps, values), channels last."""
        ids, times = (np.concatenate(arrays) for arrays in zip(*trains, strict=True))
        steps = (np.rint(times / timestep).astype(int) - self.offsets[name]) // self.period
        samples = np.arange(len(trains)).repeat([len(train.ids) for train in trains])
        factors = self.input_factors if name == self.graph.input_name else np.ones(1)
        columns, planes = np.divmod(ids, len(factors))
        rows = samples * self.step_count + steps
        shape = len(trains) * self.step_count, prod(self.graph.get_shape(name))
        return sparse.csr_array((factors[planes], (rows, columns)), shape=shape)

    def _list_synapses(self, name: str) -> Iterator[Connection]:
        """Yield the input of the layer `name`, with weights in nA and delays in simulator steps."""
        cells, layer, offset = self.cells[name], self.graph.layers[name], self.offsets[name]
        size, channels = prod(layer.shape), to_image_axes(layer.shape)[0]
        max_input, clock_weights = np.zeros(size), dict[int, Any]()
        for source, delay, matrix, convolution in map(self._expand_input, layer.inputs):
            if cells.is_filtered:
                max_input += matrix.maximum(0).sum(axis=1)
            lag = offset - self.offsets[source] + self.period * delay
            for tap_delay, factors in cells.compute_taps(lag):
                factors = np.broadcast_to(cells.weight_unit * factors, size)
                if source == BIAS:
                    weights = factors * matrix.toarray().ravel()
                    clock_weights[tap_delay] = clock_weights.get(tap_delay, 0) + weights
                elif convolution and (factors.reshape(-1, channels) == factors[:channels]).all():
                    scaled = convolution.apply_affine(factors[:channels])
                    yield Connection(source, tap_delay, matrix, scaled)
                else:
                    yield Connection(source, tap_delay, matrix.multiply(factors[:, None]), None)
        leak = np.maximum(1 - layer.dynamics.current_decay, 1 / (self.step_count + 1))
        for delay, weights in cells.compute_gate_taps(offset, max_input / leak):
            clock_weights[delay] = clock_weights.get(delay, 0) + cells.weight_unit * weights
        for delay, weights in clock_weights.items():
            yield Connection(BIAS, delay, sparse.csr_array(weights[:, None]), None)

    def _expand_input(self, connection: Connection) -> Connection:
        """Repeat the weights from each input value for all of its sources."""
        source, delay, matrix, convolution = connection
        factors = self.input_factors
        if source != self.graph.input_name or factors.tolist() == [1]:
            return connection
        validate_size(0, matrix.nnz * len(factors))
        if convolution:
            convolution = convolution._replace(kernel=np.kron(convolution.kernel, factors[:, None]))
        return Connection(source, delay, sparse.kron(matrix, factors[None], "csr"), convolution)

    def _build_projections(
        self, sim: ModuleType, pre: Any, post: Any, synapses: Connection
    ) -> Iterator[Any]:
        source, delay, matrix, convolution = synapses
        for receptor, sign in RECEPTOR_SIGNS.items():
            if convolution:
                kernel, _, *geometry = convolution
                is_selected = sign * kernel > 0
                shape = *to_image_axes(self.graph.get_shape(source))[1:], kernel.shape[2]
                connector = sim.ConvolutionConnector(kernel * is_selected, shape, *geometry)
            else:
                entries = matrix.tocoo()
                is_selected = sign * entries.data > 0
                rows = np.column_stack([entries.col, entries.row, entries.data])[is_selected]
                connector = sim.FromListConnector(rows, column_names=["weight"])
            if is_selected.any():
                synapse = sim.StaticSynapse(delay=delay * sim.get_time_step())
                label = f"{pre.label} to {post.label}, {receptor}, delay {delay}"
                yield sim.Projection(pre, post, connector, synapse, None, receptor, label=label)
