"""The populations on the device. Each describes itself to a launch as a `Group`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from snnexp.backends.cuda.devices.base import Buffer, Device, TeamBuffer, build_state_buffer
from snnexp.backends.cuda.kernels.cells import draw_poisson_spikes, replay_spike
from snnexp.backends.cuda.kernels.loop import NeuronKind
from snnexp.backends.cuda.kernels.records import COUNT_MASK, Group
from snnexp.backends.cuda.rings import InputRing
from snnexp.backends.numba.cells import CellType
from snnexp.backends.numba.escape_noise import build_escape_noise_model, draw_initial_hazards
from snnexp.backends.numba.neurons import THRESHOLD, compute_constants, get_state_names
from snnexp.backends.numba.point_neurons import build_point_neuron_model
from snnexp.backends.numba.populations import CELL_TYPES
from snnexp.backends.numba.sources import compute_active_steps
from snnexp.backends.spec import NetworkSpec, PopulationSpec
from snnexp.backends.stochastic_cells.split_mix import build_cell_seeds
from snnexp.errors import UnsupportedError

_MAX_DRAW_MEAN = 500  # of one Poisson draw; exp(-mean) must not underflow


class Population:
    """The methods of all handles. `kind` is the kernel's function for these cells."""

    kind: NeuronKind | Callable

    def __init__(self, spec: PopulationSpec, network: NetworkSpec, device: Device) -> None:
        self.spec, self._network, self._device = spec, network, device
        self.state_buffers: list[TeamBuffer] = []

    def build_group(self, first_step: int, step_count: int) -> Group:
        raise NotImplementedError

    def load_parameters(self, names: list[str]) -> None:
        """Do nothing, unless overridden: each launch reads the spec."""

    def load_spikes(self) -> None:
        """Do nothing: each launch reads the spec."""

    def reseed(self) -> None:
        """Restart the random streams, before `state_buffers` are restored."""


class ScheduledSources(Population):
    kind = staticmethod(replay_spike)

    def __init__(self, spec: PopulationSpec, network: NetworkSpec, device: Device) -> None:
        super().__init__(spec, network, device)
        self._ids, self._starts = Buffer(device, np.int64), Buffer(device, np.int64)

    def build_group(self, first_step: int, step_count: int) -> Group:
        ids, steps = self.spec.schedule
        start, stop = steps.searchsorted([first_step, first_step + step_count])
        starts = _find_step_starts(steps[start:stop], first_step, step_count)
        return Group(
            size=np.diff(starts).max(),
            entries=self._ids.assign(ids[start:stop]),
            entry_starts=self._starts.assign(starts),
        )


@njit(cache=True)
def _find_step_starts(steps: np.ndarray, first_step: int, step_count: int) -> np.ndarray:
    """Return where each step starts in the sorted `steps`, several times faster than NumPy."""
    starts = np.zeros(step_count + 1, np.int64)
    for index, step in enumerate(steps):
        starts[np.uint64(step - first_step + 1)] = index + 1
    for index in range(step_count):
        starts[index + 1] = max(starts[index], starts[index + 1])
    return starts


class PoissonSources(Population):
    kind = staticmethod(draw_poisson_spikes)

    def __init__(self, spec: PopulationSpec, network: NetworkSpec, device: Device) -> None:
        super().__init__(spec, network, device)
        self._entries, self._thresholds = Buffer(device, np.int64), Buffer(device, float)
        self.reseed()

    def reseed(self) -> None:
        self._seeds = build_cell_seeds(self.spec, self._network)
        self.load_parameters([])

    def load_parameters(self, names: list[str]) -> None:
        p, dt = self.spec.parameters, self._network.dt
        means = p["rate"] * dt / 1000
        if means.max() > COUNT_MASK / 2:
            raise UnsupportedError(
                f"cuda requires a rate below {COUNT_MASK / 2:,.0f} spikes per step; "
                f"got {means.max():g}."
            )
        draw_counts = np.ceil(means / _MAX_DRAW_MEAN).astype(int)
        self._entries.assign(np.c_[self._seeds, *compute_active_steps(p, dt), draw_counts])
        self._thresholds.assign(np.exp(-means / np.maximum(draw_counts, 1)))

    def build_group(self, first_step: int, step_count: int) -> Group:
        return Group(size=self.spec.size, entries=self._entries, thresholds=self._thresholds)


class Neurons(Population):
    """Tables have the shape (tile, field, lane), so that a warp reads a field in one access."""

    def __init__(
        self,
        spec: PopulationSpec,
        network: NetworkSpec,
        device: Device,
        dtype: np.dtype,
        inputs: InputRing,
    ) -> None:
        super().__init__(spec, network, device)
        self._model, self._dtype = _select_model(spec), dtype
        self.state_names = get_state_names(spec, self._model)
        columns = dict.fromkeys(self.state_names, 0.0) | spec.initial_state
        self._initial = self._build_table(columns, spec.size)
        self._state = build_state_buffer(device, self._initial, dtype)
        self._constants, self._hazard_seeds = Buffer(device, dtype), Buffer(device, np.int64)
        self.state_buffers = [self._state]
        self._receptors = (
            spec.receptor_types if spec.is_point_neuron else ("excitatory", "inhibitory")
        )
        self._first_input, self._padded_size = inputs.row_length, self._initial[:, 0].size
        inputs.reserve(row_length=self._first_input + len(self._receptors) * self._padded_size)
        self._load_constants()
        self.load_parameters(list(spec.parameters.keys() & {THRESHOLD}))
        self.reseed()

    def get_first_input(self, receptor_type: str) -> int:
        """Return the column of the first cell's receptor in the input ring."""
        return self._first_input + self._receptors.index(receptor_type) * self._padded_size

    def _build_table(self, columns: dict[str, Any], size: int) -> np.ndarray:
        """A table of `size` 1 has one tile, with the value in every lane."""
        width = self._device.warp_size
        table = np.zeros((len(columns), size + -size % width), self._dtype)
        for row, values in zip(table, columns.values(), strict=True):
            row[: size if size > 1 else width] = values
        return table.reshape(len(columns), -1, width).swapaxes(0, 1).copy()

    def _load_constants(self) -> None:
        columns, size = compute_constants(self.spec, self._model, self._network.dt)
        columns = dict(sorted(columns.items()))  # the order is part of the compiled code
        self._constants.assign(self._build_table(columns, size))
        self._constants_stride = len(columns) * self._device.warp_size if size > 1 else 0
        self.kind = NeuronKind(self._model.step, tuple(self.state_names), tuple(columns))

    def load_parameters(self, names: list[str]) -> None:
        if THRESHOLD in names:
            self.write(THRESHOLD, np.arange(self.spec.size), self.spec.parameters[THRESHOLD])
        if set(names) - {THRESHOLD}:
            self._load_constants()

    def reseed(self) -> None:
        if "hazard_left" in self.state_names:
            seeds, hazards = draw_initial_hazards(self.spec, self._network)
            self._hazard_seeds.assign(seeds)
            self.write("hazard_left", np.arange(self.spec.size), hazards)

    def _locate(self, variable: str, indices: np.ndarray) -> tuple:
        tiles, lanes = np.divmod(indices, self._device.warp_size)
        return tiles, self.state_names.index(variable), lanes

    def read(self, variable: str, indices: np.ndarray) -> np.ndarray:
        table = self._state.read().reshape(self._initial.shape)
        return table[self._locate(variable, indices)].astype(float)

    def write(self, variable: str, indices: np.ndarray, values: np.ndarray) -> None:
        table = self._state.read().reshape(self._initial.shape)
        positions = self._locate(variable, indices)
        table[positions] = self._initial[positions] = values
        self._state.write(table)
        self._state.initial.write(self._initial)  # type: ignore[union-attr]

    def build_group(self, first_step: int, step_count: int) -> Group:
        return Group(
            size=self.spec.size,
            state=self._state,
            field_count=len(self.state_names),
            constants=self._constants,
            constants_stride=self._constants_stride,
            first_input=self._first_input,
            receptor_count=len(self._receptors),
            hazard_seeds=self._hazard_seeds,
        )


def _select_model(spec: PopulationSpec) -> Any:
    if isinstance(spec.cell_type, CellType):
        return spec.cell_type
    if spec.is_point_neuron:
        return build_point_neuron_model(spec)
    if spec.model == "GIF_cond_exp":
        return build_escape_noise_model(spec)
    return CELL_TYPES[spec.model]


def build_population(
    spec: PopulationSpec, network: NetworkSpec, device: Device, dtype: np.dtype, inputs: InputRing
) -> Population:
    if spec.is_scheduled:
        return ScheduledSources(spec, network, device)
    if spec.model == "SpikeSourcePoisson":
        return PoissonSources(spec, network, device)
    return Neurons(spec, network, device, dtype, inputs)
