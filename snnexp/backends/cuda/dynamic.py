"""Synapses with a state of their own. Their arrays have the order of the projection's block."""

from dataclasses import replace
from typing import Any

import numpy as np

from snnexp.backends.connectivity.connections import Values, select_values, to_scalar_if_uniform
from snnexp.backends.cuda.current_sources import index_by_cell
from snnexp.backends.cuda.devices.base import (
    Buffer,
    TeamBuffer,
    build_state_buffer,
    validate_index_range,
)
from snnexp.backends.cuda.kernels import synapses as kernels
from snnexp.backends.cuda.kernels.records import Group, ReleaseSites, Table
from snnexp.backends.cuda.static import Context, Synapses
from snnexp.backends.numba.stochastic import compute_stream_seed
from snnexp.backends.numba.tsodyks import FIELD_COUNT, compute_release_constants
from snnexp.backends.spec import ConnectionBlock, ProjectionSpec
from snnexp.backends.standard_models.release import QUANTAL_MODELS, add_release_defaults
from snnexp.backends.standard_models.stdp import compute_update_terms, convert_vogels_parameters
from snnexp.utils.time_grid import to_steps

_RULES = {
    "SpikePairRule": kernels.ALL_PAIRS,
    "Vogels2011Rule": kernels.ALL_PAIRS,
    "SpikeNearestPairRule": kernels.NEAREST,
    "SpikeRestrictedPairRule": kernels.RESTRICTED,
    "SpikeNearestTripletRule": kernels.TRIPLET,
}


class DynamicSynapses(Synapses):
    """`Table.values` has a row of `value_count` numbers per synapse, starting with the weight."""

    value_count = kernels.RELEASE_VALUE_COUNT

    def __init__(
        self, spec: ProjectionSpec, block: ConnectionBlock, parameters: dict, context: Context
    ) -> None:
        self.source, self.synapse_count, self._context = block.source, len(block.pre), context
        self._parameters = {k: select_values(v, block.synapses) for k, v in parameters.items()}
        validate_index_range(f"The synapses of {spec.label}", self.synapse_count)
        starts, order = index_by_cell(block.pre, block.source.size)
        values = np.zeros((self.synapse_count, self.value_count))
        values[:, kernels.WEIGHT] = self._parameters["weight"]
        names = ("w_min", "w_max") if spec.is_plastic else ("weight",)
        context.inputs.reserve_weights(*(self._parameters[name] for name in names))
        self.table = Table(
            starts=context.upload_indices(starts[:-1]),
            stops=context.upload_indices(starts[1:]),
            synapses=context.upload_indices(order),
            targets=context.upload_indices(block.post),
            first_input=context.get_first_input(block.target, spec),
            values=Buffer.from_array(context.device, values, float),
        )
        self._load_delays()

    def reseed(self) -> None:
        """Restart the random stream, if there is one."""

    def _build_counters(self) -> TeamBuffer:
        """Return one integer per synapse, which starts at 0."""
        counters = TeamBuffer(self._context.device, np.int64, self.synapse_count)
        counters.restore()
        return counters

    def _load_delays(self) -> None:
        delays = to_steps(self._parameters["delay"], self._context.network.dt)
        self._delays = np.broadcast_to(delays, self.synapse_count)
        self.min_delay, self.max_delay = int(np.min(delays)), int(np.max(delays))
        self.table.delays = self._context.upload_indices(self._delays)

    def _read_rows(self, synapses: np.ndarray) -> tuple[int, np.ndarray]:
        """Return the first of `synapses`, and the rows from there to the last one."""
        first, stop, width = int(synapses.min()), int(synapses.max()) + 1, self.value_count
        return first, self.table.values.read(first * width, stop * width).reshape(-1, width)

    def read(self, column: int, synapses: np.ndarray) -> np.ndarray:
        first, rows = self._read_rows(synapses)
        return rows[synapses - first, column]

    def write(self, name: str, synapses: np.ndarray, values: Values) -> None:
        if name == "weight":
            first, rows = self._read_rows(synapses)
            rows[synapses - first, kernels.WEIGHT] = values
            self.table.values.write(rows, first * self.value_count)
            return
        changed = np.full(self.synapse_count, self._parameters[name])
        changed[synapses] = values
        self._parameters[name] = to_scalar_if_uniform(changed)
        self._load_parameters()

    def _load_parameters(self) -> None:
        """Apply a change of one of the other parameters that can change after a run."""
        self._load_delays()


class TsodyksMarkramSynapses(DynamicSynapses):
    kind = staticmethod(kernels.deliver_tsodyks)

    def __init__(self, spec: ProjectionSpec, block: ConnectionBlock, context: Context) -> None:
        parameters = spec.connections.parameters | {"tau_syn": spec.get_synaptic_time_constants()}
        super().__init__(spec, block, parameters, context)
        resources, dtype = np.zeros((self.synapse_count, FIELD_COUNT)), context.dtype
        constants = compute_release_constants(self._parameters, context.network.dt, dtype)
        for field, values in constants.items():
            resources[:, field] = values
        self.table.resources = build_state_buffer(context.device, resources, dtype)
        self.table.last_steps = self._build_counters()
        self.state_buffers = self.table.resources, self.table.last_steps


class StochasticSynapses(DynamicSynapses):
    def __init__(self, spec: ProjectionSpec, block: ConnectionBlock, context: Context) -> None:
        parameters, network = spec.connections.parameters, context.network
        is_quantal = spec.synapse_model in QUANTAL_MODELS
        self.kind = kernels.deliver_quantal if is_quantal else kernels.deliver_bernoulli
        parameters = add_release_defaults(parameters) if is_quantal else parameters
        super().__init__(spec, block, parameters, context)
        buffers: dict[str, Any] = {
            name: (build_state_buffer if name in ("a", "u") else Buffer.from_array)(
                context.device, np.full(self.synapse_count, values), float
            )
            for name, values in self._parameters.items()
            if name not in ("weight", "delay")
        }
        buffers["spike_counts"] = self._build_counters()
        self.table.release_sites = [ReleaseSites(dt=network.dt, **buffers)]
        self.table.last_steps = self._build_counters()
        states = *buffers.values(), self.table.last_steps
        self.state_buffers = [buffer for buffer in states if isinstance(buffer, TeamBuffer)]
        self._stream = network.projections.index(spec), block.source.index, block.target.index
        self.reseed()

    def reseed(self) -> None:
        self.table.release_sites[0].seed = compute_stream_seed(self._context.network, self._stream)


class StdpSynapses(DynamicSynapses):
    """A postsynaptic spike reaches a *site*, a pair of a cell and a delay, which has a row too."""

    kind, value_count = staticmethod(kernels.deliver_plastic), kernels.STDP_VALUE_COUNT

    def __init__(self, spec: Any, block: ConnectionBlock, context: Context) -> None:
        parameters = spec.connections.parameters
        if spec.timing_rule == "Vogels2011Rule":
            parameters = convert_vogels_parameters(parameters)
        super().__init__(spec, block, parameters, context)
        table, step = self.table, context.network.step
        table.rule, table.start_step = _RULES[spec.timing_rule], step
        table.first_source, table.first_target = -1, block.target.offset
        table.terms = Buffer(context.device, float)
        self._load_parameters()
        radix = self.max_delay + 1
        keys, sites = np.unique(block.post * np.int64(radix) + self._delays, return_inverse=True)
        starts, order = index_by_cell(sites, len(keys))
        entries = np.c_[block.target.offset + keys // radix, keys % radix]
        self.sites = Group(
            size=len(keys),
            entries=Buffer.from_array(context.device, entries, np.int64),
            start_step=step,
        )
        self._site_fields: dict[str, Any] = {
            "starts": context.upload_indices(starts[:-1]),
            "stops": context.upload_indices(starts[1:]),
            "synapses": context.upload_indices(order),
            "sources": context.upload_indices(block.pre),
            "first_source": block.source.offset,
        }

    def build_site_table(self) -> Table:
        return replace(self.table, **self._site_fields)

    def _load_parameters(self) -> None:
        p, dt = self._parameters, self._context.network.dt
        rates = (dt / p.get(name, np.inf) for name in ("tau_plus", "tau_minus", "tau_slow"))
        drift = p["A_plus"] * p["w_max"] * p["alpha"] if "alpha" in p else 0.0
        terms = np.stack(np.broadcast_arrays(*compute_update_terms(p), *rates, drift), axis=-1)
        self.table.terms.assign(terms)
        self.table.terms_stride = terms.shape[1] if terms.ndim > 1 else 0
