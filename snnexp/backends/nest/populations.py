"""Populations as NEST nodes."""

from typing import Any

import numpy as np
from pyNN.parameters import ParameterSpace, simplify

from snnexp.backends.nest.kernel import Clock, nest, set_node_columns
from snnexp.backends.nest.models import build_cell_type
from snnexp.backends.nest.ranks import gather_node_values, gather_status_keys
from snnexp.backends.spec import PopulationSpec
from snnexp.errors import UnsupportedError
from snnexp.utils.time_grid import ceil_to_steps


class NestPopulation:
    """The `PopulationHandle` of neurons, and the base class of the spike sources."""

    def __init__(self, spec: PopulationSpec, clock: Clock) -> None:
        self.spec, self.clock, self.dt = spec, clock, clock.network.dt
        self.cell_type, self.nest_model = self._select_model()
        self._first_step = clock.network.step
        self.revision = 0  # incremented by each change of a parameter or an initial value
        self.native_parameters: dict[str, np.ndarray] = {}
        self.nodes = self._create_nodes()
        self.node_ids = _get_node_ids(self.nodes)
        self._status_keys = gather_status_keys(self.nodes[0])  # lacks HH_cond_exp's conductances
        self.load_parameters([])
        for variable, values in spec.initial_state.items():
            self.write(variable, np.arange(spec.size), values)

    def _select_model(self) -> tuple[Any, str]:
        """Return the PyNN object that translates names and units, and NEST's model name."""
        cell_type = build_cell_type(self.spec.model)
        return cell_type, cell_type.nest_name["on_grid"]

    def _create_nodes(self) -> Any:
        return nest.Create(self.nest_model, self.spec.size, self.cell_type.extra_parameters)

    def load_parameters(self, names: list[str]) -> None:
        self._load_native_parameters(self.node_ids, self._translate_parameters())

    def load_spikes(self) -> None:
        """Do nothing: only a SpikeSourceArray has a schedule."""

    def _translate_parameters(self) -> dict[str, np.ndarray]:
        stored, names = self.spec.parameters, self.cell_type.default_parameters
        parameters = {name: simplify(stored[name]) for name in names if stored[name].ndim == 1}
        space = ParameterSpace(parameters, self.cell_type.get_schema(), (self.spec.size,))
        native = self.cell_type.translate(space, copy=False).evaluate().as_dict()
        return {name: np.broadcast_to(values, self.spec.size) for name, values in native.items()}

    def _load_native_parameters(self, node_ids: np.ndarray, native: dict[str, np.ndarray]) -> None:
        previous, self.native_parameters = self.native_parameters, native
        changes = {k: v for k, v in native.items() if not np.array_equal(v, previous.get(k, []))}
        set_node_columns(node_ids, changes)
        self.revision += 1

    def stop_sources(self, elapsed_steps: int) -> None:
        """Cancel the spikes that a source would emit after `elapsed_steps`."""

    def restart_sources(self) -> None:
        """Schedule a source's spikes from the clock's new origin."""

    def translate_variable(self, variable: str) -> tuple[str, float]:
        """Return NEST's name of a state variable, and the factor from NEST's unit to PyNN's."""
        if variable == "v":
            return "V_m", 1.0
        return self.cell_type.variable_map[variable], self.cell_type.scale_factors[variable]

    def get_readable_name(self, variable: str) -> str:
        """Return NEST's name of `variable`, or raise if the nodes' status does not contain it."""
        name, _ = self.translate_variable(variable)
        if name not in self._status_keys:
            raise UnsupportedError(
                f"nest cannot record {variable} of {self.spec.model} in the last step of a run. "
                "Use backend=numba or backend=brian2."
            )
        return name

    def read(self, variable: str, indices: np.ndarray) -> np.ndarray:
        name = self.get_readable_name(variable)
        values = gather_node_values(self.nodes[indices], self.node_ids[indices], name)
        return values * self.translate_variable(variable)[1]

    def write(self, variable: str, indices: np.ndarray, values: np.ndarray) -> None:
        name, scale = self.translate_variable(variable)
        if name in self._status_keys or values.any() or self.clock.network.step > self._first_step:
            self.revision += 1
            order = np.argsort(indices)
            set_node_columns(self.node_ids[indices[order]], {name: values[order] / scale})


class NestSpikeArray(NestPopulation):
    """A SpikeSourceArray. An injector, unlike PyNN's generator with a relay, adds no delay."""

    def _create_nodes(self) -> Any:
        self._last_steps = np.zeros(self.spec.size, np.int64)
        return nest.Create("spike_train_injector", self.spec.size)

    def load_parameters(self, names: list[str]) -> None:
        self.load_spikes()

    def stop_sources(self, elapsed_steps: int) -> None:
        pending_ids = self.node_ids[self._last_steps > elapsed_steps]
        set_node_columns(pending_ids, {"spike_times": [[]] * len(pending_ids)})
        self._last_steps[:] = 0

    def restart_sources(self) -> None:
        self.is_stale = True  # loaded at the next run, as `feed` usually replaces the spikes first

    def load_spikes(self) -> None:
        current_step, self.is_stale = self.clock.network.step, False
        ids, steps = self.spec.schedule
        order = np.flatnonzero(steps > current_step)
        order = order[np.argsort(ids[order], kind="stable")]
        ids, steps = ids[order], steps[order]
        is_changed = self._last_steps > current_step
        is_changed[ids] = True
        indices = np.flatnonzero(is_changed)
        times = self.clock.to_nest_ms(steps).tolist()
        stops = np.searchsorted(ids, indices, "right").tolist()
        trains = [times[start:stop] for start, stop in zip([0, *stops], stops, strict=False)]
        set_node_columns(self.node_ids[indices], {"spike_times": trains})
        self._last_steps[:] = 0
        self._last_steps[ids] = steps


class NestRandomSource(NestPopulation):
    """Random spike sources: one generator and one relay per cell.

    A generator sends each target a different train, so its only target is the relay. It runs one
    step ahead of the relay, so a parameter changed after time 0 acts from the second step on.
    """

    def _create_nodes(self) -> Any:
        generators = nest.Create(self.nest_model, self.spec.size)
        relays = nest.Create("parrot_neuron", self.spec.size)
        nest.Connect(generators, relays, "one_to_one", {"delay": self.dt})
        self._generator_ids = _get_node_ids(generators)
        return relays

    def load_parameters(self, names: list[str]) -> None:
        native = self._translate_parameters()
        for name in native.keys() & {"start", "stop"}:
            # A generator starts and stops one step late, and the relay adds another step.
            steps = ceil_to_steps(native[name], self.dt) - 2
            native[name] = self.clock.to_nest_ms(np.maximum(steps, -min(self.clock.origin, 2)))
        self._load_native_parameters(self._generator_ids, native)

    def stop_sources(self, elapsed_steps: int) -> None:
        empty_window = dict.fromkeys(("start", "stop"), np.zeros(self.spec.size))
        self._load_native_parameters(self._generator_ids, self.native_parameters | empty_window)

    def restart_sources(self) -> None:
        self.load_parameters([])


def _get_node_ids(nodes: Any) -> np.ndarray:
    """Return the ids of consecutive `nodes`. `tolist` would read the status of every node."""
    return nodes[0].global_id + np.arange(len(nodes))
