"""Populations as Brian2 groups."""

import re
from typing import Any, NamedTuple

import numpy as np

from snnexp.backends.brian2 import composed_models
from snnexp.backends.brian2.models import Brian2Model, count_substeps, get_model
from snnexp.backends.brian2.runtime import StandaloneGroup
from snnexp.backends.spec import CURRENT_LATENCY_STEPS, NetworkSpec, PopulationSpec
from snnexp.backends.stochastic_cells.split_mix import build_cell_seeds, draw_uniform
from snnexp.utils.time_grid import ceil_to_steps, to_steps

_NO_SPIKES = np.empty(0, np.int32)
_HIDDEN_VARIABLES = {"arrived_exc", "arrived_inh", "i_inj", "fired", "countdown", "peak_count"}
_HIDDEN_VARIABLES |= {"step_time", "v_before", "isyn_exc", "isyn_inh", "rise_exc", "rise_inh"}


class Brian2Context(NamedTuple):
    """The objects that all populations of a network share."""

    network: NetworkSpec
    clock: Any  # a brian2.Clock
    code_target: type
    rng: np.random.Generator


class Brian2Population:
    """The `PopulationHandle` of a SpikeSourceArray, and the base class of the other models."""

    input_buffer: np.ndarray
    """Neurons only: summed weights, of shape (maximum delay in steps, receptors, size)."""
    current_buffer: np.ndarray
    """Neurons only: injected currents in nA, with one row per future step."""

    def __init__(self, spec: PopulationSpec, context: Brian2Context, *variables: str) -> None:
        self.spec, self.context, self.dt = spec, context, context.network.dt
        self.group = StandaloneGroup(spec.size, variables, context.clock)
        self.arrays = {name: self.group.get_array(name) for name in variables}
        self.spikes = _NO_SPIKES  # the sorted indices of the cells that fired in the last step

    def prepare_run(self, start: int, step_count: int) -> None:
        """Read from the spec what the `step_count` steps after `start` require."""
        ids, steps = self.spec.schedule
        bounds = np.searchsorted(steps, start + np.arange(step_count + 1), "right")
        self._ids = ids[bounds[0] : bounds[-1]].astype(np.int32)
        self._start, self._bounds = start, (bounds - bounds[0]).tolist()

    def advance_step(self, step: int) -> np.ndarray:
        """Advance from `step` to `step + 1`, and return the indices of the cells that fire."""
        index = step - self._start
        return self._ids[self._bounds[index] : self._bounds[index + 1]]

    def reserve_input(self, delay_steps: int) -> None:
        """Replace `input_buffer` with a longer one if necessary, and keep the input in transit."""
        if delay_steps > len(old := self.input_buffer):
            steps = self.context.network.step + np.arange(len(old))
            self.input_buffer = np.zeros((delay_steps, *old.shape[1:]))
            self.input_buffer[steps % delay_steps] = old[steps % len(old)]

    def restore_initial_state(self) -> None:
        self.spikes = _NO_SPIKES

    def load_parameters(self, names: list[str]) -> None:
        """Do nothing: a source reads its parameters in `prepare_run`."""

    def load_spikes(self) -> None:
        """Do nothing: a source reads its schedule in `prepare_run`."""

    def read(self, variable: str, indices: np.ndarray) -> np.ndarray:
        return self.arrays[variable][indices]

    def write(self, variable: str, indices: np.ndarray, values: np.ndarray) -> None:
        self.arrays[variable][indices] = values


class Brian2PoissonSource(Brian2Population):
    """A SpikeSourcePoisson. As in NEST, a source can fire more than once per step."""

    def prepare_run(self, start: int, step_count: int) -> None:
        p, self._ids = self.spec.parameters, np.arange(self.spec.size, dtype=np.int32)
        self._onsets, self._ends = ceil_to_steps([p["start"], p["start"] + p["duration"]], self.dt)
        self._mean_counts = p["rate"] * self.dt / 1000

    def advance_step(self, step: int) -> np.ndarray:
        is_active = (self._onsets <= step) & (step < self._ends)
        return np.repeat(self._ids, self.context.rng.poisson(self._mean_counts * is_active))


class Brian2Neurons(Brian2Population):
    """Neurons that run the code of a `Brian2Model`."""

    def __init__(self, spec: PopulationSpec, context: Brian2Context, model: Brian2Model) -> None:
        self._model, self._hidden_variables = model, {*_HIDDEN_VARIABLES, *model.hidden_variables}
        network = context.network
        values = spec.parameters | model.compute_constants(spec.parameters, network.dt)
        identifiers = set(re.findall(r"\w+", f"{model.step_code} {model.substep_code}"))
        variables = identifiers & {*self._hidden_variables, *spec.initial_state, *values}
        super().__init__(spec, context, *variables)
        self._assign_values(values | spec.initial_state)
        if spec.is_point_neuron:
            variable = "gsyn" if spec.conductance_based else "isyn"
            for k, receptor in enumerate(spec.receptor_types):
                self.arrays[f"{receptor}.{variable}"] = self.arrays[f"response{k}"]
            self._arrived = [self.arrays[f"arrived{k}"] for k in range(len(spec.receptor_types))]
        else:
            self._arrived = [self.arrays["arrived_exc"], self.arrays["arrived_inh"]]
        self._stages = [self.group.compile_code(model.step_code, context.code_target)]
        if model.substep_code:
            run_substep = self.group.compile_code(model.substep_code, context.code_target)
            self._stages[:0] = [run_substep] * count_substeps(self.dt)
        delays = [p.max_delay for p in network.projections if spec in dict(p.post.members)]
        self.input_buffer = np.zeros(
            (to_steps(max([self.dt, *delays]), self.dt), len(self._arrived), spec.size)
        )
        self.current_buffer = np.zeros((CURRENT_LATENCY_STEPS + 1, spec.size))

    def _assign_values(self, values: dict) -> None:
        for name in values.keys() & self.arrays.keys():
            self.arrays[name][:] = values[name]

    def load_parameters(self, names: list[str]) -> None:
        parameters = self.spec.parameters
        self._assign_values(parameters | self._model.compute_constants(parameters, self.dt))

    def restore_initial_state(self) -> None:
        super().restore_initial_state()
        self._assign_values(dict.fromkeys(self._hidden_variables, 0) | self.spec.initial_state)
        self.input_buffer.fill(0)
        self.current_buffer.fill(0)

    def prepare_run(self, start: int, step_count: int) -> None:
        self._has_currents = bool(self.context.network.current_sources)

    def advance_step(self, step: int) -> np.ndarray:
        arrays, inputs = self.arrays, self.input_buffer[step % len(self.input_buffer)]
        for index, arrived in enumerate(self._arrived):
            arrived[:] = inputs[index]
        inputs.fill(0)
        if self._has_currents:
            arrays["i_inj"][:] = currents = self.current_buffer[step % len(self.current_buffer)]
            currents.fill(0)
        for run_stage in self._stages:
            run_stage()
        spikes = (arrays["fired"] > 0).nonzero()[0].astype(np.int32)
        if self._model.substep_code:  # such a cell can fire more than once per step
            return np.repeat(spikes, arrays["fired"][spikes].astype(int))
        return spikes


class Brian2EscapeNoiseNeurons(Brian2Neurons):
    """A GIF_cond_exp. `hazard_left` is redrawn after each spike."""

    def __init__(self, spec: PopulationSpec, context: Brian2Context) -> None:
        super().__init__(spec, context, composed_models.build_gif_model(spec.parameters))
        self.restore_initial_state()

    def restore_initial_state(self) -> None:
        super().restore_initial_state()
        self._seeds = build_cell_seeds(self.spec, self.context.network)
        self._redraw_hazards(np.arange(self.spec.size))

    def _redraw_hazards(self, cells: np.ndarray) -> None:
        self.arrays["hazard_left"][cells] = -np.log(draw_uniform(self._seeds, cells))

    def advance_step(self, step: int) -> np.ndarray:
        if len(spikes := super().advance_step(step)):
            self._redraw_hazards(spikes)
        return spikes


def build_population(spec: PopulationSpec, context: Brian2Context) -> Brian2Population:
    """Return the handle for the model of `spec`."""
    if spec.model == "GIF_cond_exp":
        return Brian2EscapeNoiseNeurons(spec, context)
    if spec.is_point_neuron and spec.conductance_based:
        return Brian2Neurons(spec, context, composed_models.build_adex_model(spec.receptor_types))
    if spec.is_point_neuron:
        return Brian2Neurons(spec, context, composed_models.build_lif_model(spec.receptor_types))
    if spec.receptor_types:
        return Brian2Neurons(spec, context, get_model(spec.model))
    return (Brian2PoissonSource if spec.is_random_source else Brian2Population)(spec, context)
