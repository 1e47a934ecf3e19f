"""PyNN's Projection, which stores its synapses in a `ProjectionSpec`."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from pyNN import common, errors
from pyNN.parameters import ParameterSpace
from pyNN.space import Space
from pyNN.standardmodels.base import excitatory_receptor_types, inhibitory_receptor_types

from snnexp.backends import capabilities
from snnexp.backends.connectivity.compact import CompactConnector
from snnexp.backends.connectivity.connections import (
    Values,
    build_connections,
    evaluate_at_synapses,
    select_values,
    to_scalar_if_uniform,
)
from snnexp.backends.connectivity.expressions import bind_expressions
from snnexp.backends.connectivity.generated import build_generated_connections
from snnexp.backends.connectivity.rng import replace_native_rng
from snnexp.backends.engine import ProjectionHandle
from snnexp.backends.pynn.schedules import is_array_of
from snnexp.backends.pynn.signed_weights import (
    needs_both_receptors,
    select_receptor_weights,
    split_by_receptor,
)
from snnexp.backends.pynn.validation import (
    GAP_RECEPTOR,
    SynapseLimits,
    clip_to_bounds,
    validate_gap_junction,
    validate_release_sites,
    validate_weight_bounds,
)
from snnexp.backends.pynn.value_lists import convert_value_list, is_value_list
from snnexp.backends.pynn.views import build_cell_group, get_members, get_stream_name
from snnexp.backends.spec import ALL_SYNAPSES, ProjectionSpec, Storage, SynapseIndices
from snnexp.backends.standard_models.release import QUANTAL_MODELS
from snnexp.backends.standard_models.synapses import (
    ElectricalSynapse,
    PortableSynapse,
    StaticSynapse,
)
from snnexp.errors import InputError, UnsupportedError

_WRITABLE_AFTER_RUN = ("weight", "A_plus", "A_minus")
_MODELS_WITH_WRITABLE_DELAY = ("StaticSynapse", "TsodyksMarkramSynapse")


class Connection(common.Connection):
    """One synapse, with its parameters as attributes."""

    _projection: "Projection"
    _synapse: np.ndarray

    def __init__(self, projection: "Projection", index: int) -> None:
        self.__dict__.update(
            _projection=projection,
            _synapse=np.array([index]),
            presynaptic_index=int(projection.spec.connections.pre[index]),
            postsynaptic_index=int(projection.spec.connections.post[index]),
        )

    def __getattr__(self, name: str) -> float:
        if name.startswith("_") or name not in self._projection.spec.connections.parameters:
            raise AttributeError(name)
        return self._projection._get_values(name, self._synapse).item()

    def __setattr__(self, name: str, value: float) -> None:
        self._projection._set_values(name, self._synapse, float(value))

    def as_tuple(self, *names: str) -> tuple:
        return tuple(getattr(self, name) for name in names)


class Projection(common.Projection):
    """Synapses between two groups of cells: PyNN's Projection, plus access to weight matrices."""

    _static_synapse_class = StaticSynapse

    def __init__(
        self,
        presynaptic_population: Any,
        postsynaptic_population: Any,
        connector: Any,
        synapse_type: Any = None,
        source: str | None = None,
        receptor_type: str | None = None,
        space: Space | None = None,
        label: str | None = None,
    ) -> None:
        ends = presynaptic_population, postsynaptic_population
        if all(isinstance(end, common.BasePopulation | common.Assembly) for end in ends):
            self._stream_name = label or " to ".join(map(get_stream_name, ends))
            synapse_type = self._seed_generators(synapse_type, "synapse")
        super().__init__(
            *ends, connector, synapse_type, source, receptor_type, space or Space(), label
        )
        self._network = network = self._simulator.state.network
        self._validate_arguments()
        state, is_inhibitory = (
            self._simulator.state,
            self.receptor_type in inhibitory_receptor_types,
        )
        is_negative: bool | None = is_inhibitory and not self.post.conductance_based
        if not (is_inhibitory or self.post.conductance_based):
            is_negative = False if self.receptor_type in excitatory_receptor_types else None
        self._limits = SynapseLimits(state.dt, state.min_delay, state.max_delay, is_negative)
        self.spec = ProjectionSpec(
            self.label,
            build_cell_group(self.pre),
            build_cell_group(self.post),
            self.receptor_type,
            self.synapse_type.synapse_model,
            self._build_storage(connector),
            *self.synapse_type.get_stdp_names(),
        )
        parameters = self.spec.storage.parameters
        is_guessed = receptor_type in (None, "default")
        if is_signed := is_guessed and needs_both_receptors(self.spec, connector):
            self._limits = self._limits._replace(has_negative_weights=None)
        if self.spec.is_plastic:
            validate_weight_bounds(parameters["w_min"], parameters["w_max"])
        for name, values in parameters.items():
            parameters[name] = self._normalize_values(name, ALL_SYNAPSES, values)
        self._index = len(network.projections) if len(self) else None
        self._receptor_parts = split_by_receptor(self.spec) if is_signed else []
        if len(self):
            network.projections += self._receptor_parts or [self.spec]

    def _guess_receptor_type(self) -> None:
        super()._guess_receptor_type()
        is_electrical = isinstance(self.synapse_type, ElectricalSynapse)
        if is_electrical and GAP_RECEPTOR in self.post.receptor_types:
            self.receptor_type = GAP_RECEPTOR

    def _validate_arguments(self) -> None:
        backend = self._simulator.name
        if not isinstance(self.synapse_type, PortableSynapse):  # it would have other units
            raise InputError(f"The synapse type must come from snnexp.backends.{backend}.")
        capabilities.validate_features(backend, self.synapse_type.features)
        self._simulator.state.validate_extensible("add a projection")
        for end in (self.pre, self.post):
            if any(cells._root.spec not in self._network.populations for cells in get_members(end)):
                raise InputError(f"{end.label} belongs to another backend or an earlier setup().")
        is_mixed = len({cells.conductance_based for cells in get_members(self.post)}) > 1
        if is_mixed and self.receptor_type == "inhibitory":
            raise errors.ConnectionError(
                f"{self.post.label} mixes conductance-based and current-based cells, whose "
                "inhibitory weights have opposite signs. Use one projection for each."
            )
        is_electrical = isinstance(self.synapse_type, ElectricalSynapse)
        if is_electrical or self.receptor_type == GAP_RECEPTOR:
            models = {c._root.spec.model for end in (self.pre, self.post) for c in get_members(end)}
            validate_gap_junction(is_electrical, self.receptor_type, models)
        elif self.receptor_type not in ("excitatory", "inhibitory") and not all(
            cells._root.spec.is_point_neuron for cells in get_members(self.post)
        ):
            raise InputError(
                f"receptor_type must be 'excitatory' or 'inhibitory'; got {self.receptor_type!r}."
            )

    def _build_storage(self, connector: Any) -> Storage:
        if isinstance(connector, CompactConnector):
            return connector.build_compact_connections(self)
        network = self._network
        connector = replace_native_rng(connector, network.seed, len(network.projections))
        connector = self._seed_generators(connector, "connector")
        generated = build_generated_connections(self, connector, self._limits.normalize_values)
        return generated or build_connections(self, connector)

    def _seed_generators(self, value: Any, name: str) -> Any:
        streams = self._simulator.state.random_streams
        return streams.seed_generators(value, f"projection {self._stream_name} {name}")

    @property
    def handle(self) -> ProjectionHandle | None:
        """The projection in the simulator, or None before its first run or if it is empty."""
        return self._get_handle(0)

    def _get_handle(self, part_index: int) -> ProjectionHandle | None:
        if self._index is None:
            return None
        engine = self._simulator.state.get_engine(self._network)
        handles, index = engine.projection_handles if engine else (), self._index + part_index
        return handles[index] if index < len(handles) else None

    def get_weights(self, targets: Any = None) -> np.ndarray:
        """Return the current weights as a matrix.

        Parameters
        ----------
        targets : array of int, optional
            Indices of postsynaptic cells. The default is all of them.

        Returns
        -------
        numpy.ndarray, shape (pre.size, len(targets))
            In nA, µS or mV. An entry is the sum over the synapses of that pair of cells, or 0.
        """
        read_columns = self._get_column_method("read_columns", targets)
        if read_columns and (matrix := read_columns(targets)) is not None:
            return matrix
        synapses, entries, shape = self._locate_entries(targets)
        sums = np.bincount(entries, self._get_values("weight", synapses), shape[0] * shape[1])
        return sums.astype(float, copy=False).reshape(shape)

    def set_weights(self, matrix: np.ndarray, targets: Any = None) -> None:
        """Set the weights from a matrix like that of `get_weights(targets)`.

        An entry is divided evenly among the synapses of its pair of cells, or ignored if the pair
        has none. After a reset, learning starts from these weights.
        """
        write_columns = self._get_column_method("write_columns", targets)
        is_direct = write_columns and is_array_of(matrix, float, (self.pre.size, len(targets)))
        if is_direct and write_columns(targets, matrix):
            return
        synapses, entries, shape = self._locate_entries(targets)
        if np.shape(matrix) != shape:
            raise InputError(f"matrix must have shape {shape}; got {np.shape(matrix)}.")
        if len(entries):
            weights = np.asarray(matrix, float).ravel()[entries] / np.bincount(entries)[entries]
            self._set_values("weight", synapses, weights)

    def _get_column_method(self, name: str, targets: Any) -> Any:
        """Return the handle's `ColumnAccess` method `name`, if it has one and it applies."""
        is_applicable = self.spec.is_plastic and is_array_of(targets, np.int64)
        return getattr(self.handle, name, None) if is_applicable else None

    def _locate_entries(self, targets: Any) -> tuple[SynapseIndices, np.ndarray, tuple[int, int]]:
        """Return the synapses onto `targets`, their flat matrix indices, and the matrix shape."""
        pre, columns, _ = self.spec.connections
        synapses: SynapseIndices = ALL_SYNAPSES
        column_count = self.post.size
        if targets is not None:
            targets = np.asarray(targets)
            is_integer = targets.ndim == 1 and (targets.dtype.kind in "iu" or not targets.size)
            if not is_integer or ((targets < 0) | (targets >= self.post.size)).any():
                raise InputError(f"targets must be a list of indices below {self.post.size}.")
            synapses, columns = self.spec.find_synapses(targets.astype(int))
            column_count = len(targets)
        entries = pre[synapses] * np.int64(column_count) + columns
        return synapses, entries, (self.pre.size, column_count)

    def _get_values(self, name: str, synapses: SynapseIndices = ALL_SYNAPSES) -> np.ndarray:
        connections = self.spec.connections
        pre = connections.pre[synapses]
        if name == "presynaptic_index" or not len(pre):
            return pre
        if name == "postsynaptic_index":
            return connections.post[synapses]
        if name == "weight" and self.spec.is_plastic and (handle := self.handle):
            return handle.read(self._to_index_array(synapses))
        return np.broadcast_to(select_values(connections.parameters[name], synapses), pre.shape)

    def _set_values(self, name: str, synapses: SynapseIndices, values: Values) -> None:
        values = self._normalize_values(name, synapses, values)
        if name == "delay" and self.spec.synapse_model in _MODELS_WITH_WRITABLE_DELAY:
            self._simulator.state.validate_extensible("change a delay")
        elif name not in _WRITABLE_AFTER_RUN and self.handle:
            self._simulator.state.validate_unbuilt(f"change {name}")
        for index, part in enumerate(self._receptor_parts):
            part_values = select_receptor_weights(part, values) if name == "weight" else values
            self._store_values(part, self._get_handle(index), name, synapses, part_values)
        handle = None if self._receptor_parts else self.handle
        self._store_values(self.spec, handle, name, synapses, values)

    def _store_values(
        self,
        spec: ProjectionSpec,
        handle: ProjectionHandle | None,
        name: str,
        synapses: SynapseIndices,
        values: Values,
    ) -> None:
        if handle:
            handle.write(name, self._to_index_array(synapses), values)
        stored = spec.get_writable_values(name)
        if name == "weight":
            stored[synapses] = values
        else:  # engines may share the previous array, and specialize on a uniform value
            stored = stored.copy()
            stored[synapses] = values
            spec.connections.parameters[name] = to_scalar_if_uniform(stored)

    def _to_index_array(self, synapses: SynapseIndices) -> np.ndarray:
        return np.arange(len(self))[synapses] if isinstance(synapses, slice) else synapses

    def _normalize_values(self, name: str, synapses: SynapseIndices, values: Values) -> Values:
        """Validate `values` of the parameter `name`, and return them as they are stored."""
        values = self._limits.normalize_values(name, values)
        if name == "weight" and self.spec.is_plastic:
            parameters = self.spec.connections.parameters
            w_min, w_max = (select_values(parameters[key], synapses) for key in ("w_min", "w_max"))
            return clip_to_bounds(values, w_min, w_max)
        return values

    # PyNN's backend interface

    @cached_property
    def _list_order(self) -> np.ndarray:
        """The synapse indices sorted by source, then target, as in PyNN's lists."""
        return np.argsort(self.spec.connections.pre, kind="stable")

    def __len__(self) -> int:
        return self.spec.synapse_count

    def __getitem__(self, index: int | slice) -> Connection | list[Connection]:
        if isinstance(index, slice):
            return [Connection(self, synapse) for synapse in self._list_order[index]]
        return Connection(self, self._list_order[index])

    @property
    def connections(self) -> Iterator[Connection]:
        return iter(self)

    def initialize(self, **initial_values: Any) -> None:
        """Set a quantal synapse's available sites `a` and probability `u` for its first spike."""
        if self.spec.synapse_model not in QUANTAL_MODELS or initial_values.keys() - {"a", "u"}:
            raise UnsupportedError(
                f"Only a and u of {' and '.join(QUANTAL_MODELS)} can be initialized. Use set()."
            )
        if self.handle:
            self._simulator.state.validate_unbuilt("initialize synapses")
        seeded = self._seed_generators(initial_values, "initialize")
        space = ParameterSpace(seeded, None, self.shape)
        pre, post, parameters = self.spec.connections
        values = {
            name: self._limits.normalize_values(name, evaluate_at_synapses(lazy, pre, post))
            for name, lazy in self._handle_distance_expressions(space).items()
        }
        validate_release_sites(parameters | values)
        for spec in (self.spec, *self._receptor_parts):
            spec.connections.parameters.update(values)

    def set(self, **attributes: Any) -> None:
        """As in PyNN. A list has the order of `get(format="list")`, with or without addresses."""
        attributes = self._seed_generators(attributes, "set")
        lists = {name: value for name, value in attributes.items() if is_value_list(value)}
        others = {name: value for name, value in attributes.items() if name not in lists}
        schema = self.synapse_type.get_schema()
        space = ParameterSpace(others | dict.fromkeys(lists, 0.0), schema, self.shape)
        space = self.synapse_type.translate(self._handle_distance_expressions(space))
        if not len(self):
            return
        pre, post, parameters = connections = self.spec.connections
        values = {name: evaluate_at_synapses(lazy, pre, post) for name, lazy in space.items()}
        for name, entries in lists.items():
            values[name] = convert_value_list(name, entries, connections, self._list_order)
        if "n" in values and "a" in parameters:
            validate_release_sites(parameters | values)
        if values.keys() & {"w_min", "w_max"}:
            merged = parameters | values
            validate_weight_bounds(merged["w_min"], merged["w_max"])
            values["weight"] = clip_to_bounds(merged["weight"], merged["w_min"], merged["w_max"])
        for name in sorted(values, key=lambda name: name == "weight"):  # after its bounds
            self._set_values(name, ALL_SYNAPSES, values[name])

    def _handle_distance_expressions(self, parameter_space: ParameterSpace) -> ParameterSpace:
        return bind_expressions(self, parameter_space)

    def _get_attributes_as_list(self, names: list[str]) -> list[tuple]:
        columns = (self._get_values(name)[self._list_order].tolist() for name in names)
        return list(zip(*columns, strict=True))

    def _get_attributes_as_arrays(
        self, names: list[str], multiple_synapses: str = "sum"
    ) -> list[np.ndarray]:
        return [self._build_matrix(self._get_values(name), multiple_synapses) for name in names]

    def _build_matrix(self, values: np.ndarray, multiple_synapses: str) -> np.ndarray:
        matrix = np.full(self.shape, np.nan)
        pre, post, _ = self.spec.connections
        if multiple_synapses == "first":
            pre, post, values = pre[::-1], post[::-1], values[::-1]
        matrix[pre, post] = 0 if multiple_synapses == "sum" else values
        if merge := {"sum": np.add, "min": np.minimum, "max": np.maximum}.get(multiple_synapses):
            merge.at(matrix, (pre, post), values)
        return matrix
