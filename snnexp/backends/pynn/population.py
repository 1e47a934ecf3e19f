"""PyNN's Population, PopulationView and Assembly, which store their data in a `PopulationSpec`."""

import re
import weakref
from copy import copy
from typing import Any

import numpy as np
from pyNN import common
from pyNN.parameters import ArrayParameter, LazyArray, ParameterSpace, Sequence, simplify
from pyNN.random import NumpyRNG

from snnexp.backends import capabilities
from snnexp.backends.engine import PopulationHandle
from snnexp.backends.pynn import schedules
from snnexp.backends.pynn.recorder import Recorder
from snnexp.backends.pynn.validation import (
    merge_sequences,
    validate_cell_values,
    validate_parameter_order,
)
from snnexp.backends.pynn.views import get_stream_name
from snnexp.backends.spec import PopulationSpec, SpikeSchedule
from snnexp.backends.standard_models.custom_cells import get_model_name, get_required_features
from snnexp.backends.stochastic_cells.renewal import validate_interval_parameters
from snnexp.errors import InputError, UnsupportedError, build_unknown_name_error
from snnexp.spikes import Spikes
from snnexp.utils.memory import validate_memory
from snnexp.utils.time_grid import to_ms

_BYTES_PER_CELL = 500
_READ_ONLY_VARIABLES = {"isyn_exc", "isyn_inh"}  # NEST cannot set them


class ID(int, common.IDMixin):
    """The network-wide id of a cell."""

    local = True

    @property
    def parent(self) -> "Population":
        return self._parent()

    @parent.setter
    def parent(self, population: "Population") -> None:
        # Python never collects a reference cycle that runs through a NumPy array.
        self.__dict__["_parent"] = weakref.ref(population)


class _SeededSampling:
    def sample(self: Any, n: int, rng: Any = None) -> Any:
        """Return `n` randomly chosen cells."""
        streams, name = self._simulator.state.random_streams, f"sample {get_stream_name(self)}"
        return super().sample(n, streams.seed_generators(rng or NumpyRNG(), name))  # type: ignore[misc]


class _CellSelection(_SeededSampling):
    """The base of populations and views: the cells `_indices` of the population `_root`."""

    _simulator: Any
    _root: "Population"
    _indices: np.ndarray
    celltype: Any
    size: int

    def set(self, **parameters: Any) -> None:
        """Set cell parameters, as in PyNN. Float64 arrays of shape (size,) are fastest."""
        root = self._root
        if not all(
            np.ndim(root.spec.parameters.get(name, 0)) == 1
            and schedules.is_array_of(values, float, (self.size,))
            for name, values in parameters.items()
        ):
            schema, cell_class = self.celltype.get_schema(), type(self.celltype)
            space = ParameterSpace(
                root.seed_generators(parameters), schema, (self.size,), cell_class
            )
            parameters = space.evaluate().as_dict()
        if "spike_times" in parameters:
            trains = [train.value for train in np.atleast_1d(parameters["spike_times"])]
            root._set_spike_trains(self._indices, trains)
        else:
            root._set_parameter_values(slice(None) if root is self else self._indices, parameters)

    def initialize(self, **initial_values: Any) -> None:
        """Set state variables, now and after every reset."""
        for variable, value in self._root.seed_generators(initial_values).items():
            values = LazyArray(value, shape=(self.size,), dtype=float).evaluate()
            self._root._set_state(variable, self._indices, np.broadcast_to(values, self.size))

    def _get_parameters(self, *names: str) -> ParameterSpace:
        spec, indices = self._root.spec, self._indices
        if spec.model == "SpikeSourceArray":
            trains = self._root._get_spike_trains()
            return ParameterSpace({"spike_times": trains[indices]}, shape=(self.size,))
        stored = spec.parameters
        values = {name: stored[name][indices] for name in names if name in stored}
        for name, array in values.items():
            if array.ndim == 2:
                sequence_class = self.celltype.get_schema()[name]
                sequences = simplify(np.fromiter(map(sequence_class, array), object))
                values[name] = LazyArray(sequences, dtype=sequence_class)
            else:
                values[name] = simplify(array)
        return ParameterSpace(values, shape=(self.size,))

    def _get_view(self, selector: Any, label: str | None = None) -> "PopulationView":
        return self._simulator.PopulationView(self, selector, label)

    @property
    def _assembly_class(self) -> type:
        return self._simulator.Assembly


class Assembly(_SeededSampling, common.Assembly):
    """Several populations or views, used as one group of cells."""

    @property
    def receptor_types(self) -> list[str]:
        """In a fixed order, unlike PyNN's: the first is the default for positive weights."""
        shared = super().receptor_types
        return [name for name in self.populations[0].receptor_types if name in shared]

    @property
    def position_generator(self) -> Any:
        return lambda index: self.positions.T[index]  # PyNN's returns the transpose


class PopulationView(_CellSelection, common.PopulationView):
    """A subset of the cells of a population."""

    def __init__(self, parent: Any, selector: Any, label: str | None = None) -> None:
        super().__init__(parent, selector, label)
        self._root, self._indices = parent._root, parent._indices[self.mask]


class Population(_CellSelection, common.Population):
    """Cells of one type: PyNN's Population, plus `feed` and `take_spikes`."""

    _recorder_class = Recorder

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        state = self._simulator.state
        state.validate_extensible("add a population")
        self._pending_trains: dict[int, np.ndarray] = {}  # by cell index; not yet in the schedule
        self._cached_trains: np.ndarray | None = None
        self._network, self._random_streams = state.network, state.random_streams
        super().__init__(*args, **kwargs)
        state.network.populations.append(self.spec)
        state.sinks.append(self.recorder)
        state.recorders.add(self.recorder)

    def _create_cells(self) -> None:
        size, cell_type = self.size, self.celltype
        if size < 1:
            raise InputError(f"The size of a population must be at least 1; got {size}.")
        validate_memory(f"A population of {size:,} cells", _BYTES_PER_CELL * size)
        capabilities.validate_features(self._simulator.name, get_required_features(cell_type))
        self.spec = PopulationSpec(
            label=self.label,
            model=get_model_name(cell_type),
            size=size,
            index=len(self._network.populations),
            offset=self._network.cell_count,
            receptor_types=tuple(cell_type.receptor_types),
            conductance_based=cell_type.conductance_based,
            voltage_based_synapses=getattr(cell_type, "voltage_based_synapses", False),
            cell_type=cell_type,
        )
        self.stream_name = self.label
        if re.fullmatch(r"population\d+", str(self.label)):  # PyNN numbers these per process
            self.stream_name = f"#{self._random_streams.count_use('unlabelled population')}"
        self._indices = np.arange(size)
        self._mask_local = np.ones(size, bool)
        self.all_cells = np.array([ID(self.spec.offset + index) for index in range(size)], object)
        for cell in self.all_cells:
            cell.parent = self
        self.set(**dict(cell_type.parameter_space.items()))

    @property
    def _root(self) -> "Population":  # type: ignore[override]
        return self

    @property
    def handle(self) -> PopulationHandle | None:
        """The population in the simulator, or None before its first run."""
        engine = self._simulator.state.get_engine(self._network)
        handles = engine.population_handles if engine else ()
        return handles[self.spec.index] if self.spec.index < len(handles) else None

    def seed_generators(self, values: dict[str, Any]) -> dict[str, Any]:
        """Return `values` with each unseeded generator replaced by a stream of this population."""
        return self._random_streams.seed_generators(values, f"population {self.stream_name}")

    def _get_positions(self) -> np.ndarray:
        if self._positions is None:
            structure = copy(self.structure)
            if getattr(structure, "fill_order", None) == "random":
                structure.rng = structure.rng or NumpyRNG()
            structure = self.seed_generators({"structure": structure})["structure"]
            self._positions: Any = structure.generate_positions(self.size)
        return super()._get_positions()

    positions = property(_get_positions, common.Population._set_positions)

    def feed(self, spikes: Spikes) -> None:
        """Replace the pending spikes of a SpikeSourceArray population.

        Parameters
        ----------
        spikes : Spikes
            Cell indices and absolute times in ms, in any order. Times are rounded up to the time
            grid and must lie after the current time. A cell fires at most once per step.
        """
        if self.spec.model != "SpikeSourceArray":
            raise InputError(f"feed() requires a SpikeSourceArray; got {self.spec.model}.")
        network = self._network
        self.set_schedule(schedules.build_schedule(spikes, self.size, network.dt, network.step))

    def take_spikes(self) -> Spikes:
        """Remove and return the recorded spikes, sorted by time (ms), then cell index."""
        return self.recorder.take_spikes()

    def set_schedule(self, schedule: SpikeSchedule) -> None:
        """Replace the spikes of a SpikeSourceArray with an already validated `schedule`."""
        self.spec.schedule, self._pending_trains, self._cached_trains = schedule, {}, None
        if handle := self.handle:
            handle.load_spikes()

    def flush_spike_times(self) -> None:
        """Merge the spike times that were set on views into the schedule."""
        if pending := self._pending_trains:
            changes = np.array(list(pending)), list(pending.values()), self._network.dt
            self.set_schedule(schedules.replace_spike_trains(self.spec.schedule, *changes))

    def _set_spike_trains(self, indices: np.ndarray, trains: list[np.ndarray]) -> None:
        """Defer the changes of views, since sorting the schedule for each cell is quadratic."""
        dt, state = self._network.dt, self._simulator.state
        if len(indices) == self.size:
            self.set_schedule(schedules.replace_spike_trains(SpikeSchedule(), indices, trains, dt))
            return
        _, steps = schedules.convert_spike_trains(indices, trains, dt)
        state.get_engine(self._network)  # raises after setup() or end()
        rounded = np.split(to_ms(steps, dt), np.cumsum([train.size for train in trains])[:-1])
        for index, times in zip(indices.tolist(), rounded, strict=True):
            self._pending_trains[index] = times
            if self._cached_trains is not None:
                self._cached_trains[index] = Sequence(times)
        state.edited_spike_arrays.add(self)

    def _get_spike_trains(self) -> np.ndarray:
        if self._cached_trains is None:
            self.flush_spike_times()
            schedule, dt = self.spec.schedule, self._network.dt
            self._cached_trains = schedules.to_spike_trains(schedule, self.size, dt)
        return self._cached_trains

    def _set_parameter_values(self, indices: np.ndarray | slice, values: dict[str, Any]) -> None:
        stored = self.spec.parameters
        changed = {name: stored.get(name, np.empty(self.size)).copy() for name in values}
        for name, array in changed.items():
            if isinstance(self.celltype.default_parameters.get(name), ArrayParameter):
                array = merge_sequences(name, stored.get(name), indices, values[name], self.size)
                is_resized = array.shape != changed[name].shape
                if is_resized and self.spec.receptor_types and stored and self.handle:
                    raise UnsupportedError(f"Cannot change the length of {name} after run().")
                changed[name] = array
            else:
                array[indices] = values[name]
            validate_cell_values(name, array)
        validate_parameter_order(parameters := stored | changed)
        if self.spec.is_renewal_source:
            validate_interval_parameters(self.spec.model, parameters)
        self.spec.parameters = parameters
        if handle := self.handle:
            handle.load_parameters(list(changed))

    def _set_state(self, variable: str, indices: np.ndarray, values: np.ndarray) -> None:
        if variable not in (variables := self.celltype.default_initial_values):
            raise build_unknown_name_error("state variable", variable, variables)
        validate_cell_values(variable, values)
        is_read_only = variable in _READ_ONLY_VARIABLES or "." in variable  # of a receptor
        if is_read_only and values.any():
            raise UnsupportedError(f"The initial value of {variable} must be 0.")
        stored = self.spec.initial_state.get(variable, np.zeros(self.size)).copy()
        stored[indices] = values
        self.initial_values[variable] = LazyArray(stored, shape=(self.size,), dtype=float)
        if not is_read_only:
            self.spec.initial_state[variable] = stored
            if handle := self.handle:
                handle.write(variable, indices, values)

    def _set_cell_initial_value(self, id: ID, variable: str, value: float) -> None:
        id.as_view().initialize(**{variable: value})
