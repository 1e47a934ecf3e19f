"""Builds a network as a schedule of kernels, and runs it."""

from collections.abc import Sequence
from typing import Any

from snnexp.backends.engine import RecorderSink
from snnexp.backends.numba.compiler.kernels import Kernel
from snnexp.backends.numba.compiler.schedule import Phases, Schedule
from snnexp.backends.numba.current_sources import CurrentInjector
from snnexp.backends.numba.partitions import Partitions, choose_partition_count
from snnexp.backends.numba.populations import build_population
from snnexp.backends.numba.precision import select_dtype
from snnexp.backends.numba.projections import Projections, has_compact_kernel
from snnexp.backends.numba.recorders import PopulationRecorder
from snnexp.backends.numba.restart import StateArray, build_restore_kernel
from snnexp.backends.spec import NetworkSpec

# Python regains control this often, to handle Ctrl-C and to keep buffers small.
_MAX_STEPS_PER_CALL = 2048
_MAX_CELL_STEPS_PER_CALL = 2**24  # for each thread


class NumbaEngine:
    """Step n ends at time n * dt. It injects currents, advances cells, and sends their spikes."""

    supports_restart_interval = True

    def __init__(self, network: NetworkSpec, recorders: Sequence[RecorderSink]) -> None:
        self._network, self._sinks = network, recorders
        self._dtype = select_dtype(network)
        self.partitions = Partitions(choose_partition_count(network))
        self.population_handles: list[Any] = []  # each has the methods that its model uses
        self._projections = Projections(network, self.population_handles, self.partitions)
        self.projection_handles = self._projections.handles
        self._injector = CurrentInjector(self.population_handles, network)
        self._recorders: list[PopulationRecorder] = []
        self._schedule: Schedule | None = None
        self._restore_key: tuple[int, ...] = ()
        self._restore_kernels: list[Kernel] = []
        self.build_new()

    def build_new(self) -> None:
        """Build the populations and projections of the network that have no handle yet."""
        network, handles = self._network, self.population_handles
        indivisible = {p.post.population for p in network.projections if has_compact_kernel(p)}
        for spec in network.populations[len(handles) :]:
            is_divisible = spec not in indivisible and not spec.is_scheduled
            shards = self.partitions.divide_population(spec.size, is_divisible)
            handles.append(cells := build_population(spec, shards, network, self._dtype))
            self._recorders.append(
                PopulationRecorder(cells, self._sinks[spec.index], self.partitions)
            )
        self._projections.build_new()

    def run(self, step_count: int) -> None:
        network, thread_count = self._network, self.partitions.thread_count
        self._injector.load_amplitudes(step_count)
        phases = self._collect_kernels()
        if self._schedule is None or phases != self._schedule.phases:
            self._schedule = Schedule(phases, thread_count)
        last = network.step + step_count
        max_steps = 1 + _MAX_CELL_STEPS_PER_CALL * thread_count // (1 + network.cell_count)
        chunk_steps = min(_MAX_STEPS_PER_CALL, max_steps)
        for first in range(network.step + 1, last + 1, chunk_steps):
            self._schedule.run(first, min(last, first + chunk_steps - 1))

    def _collect_kernels(self) -> Phases:
        deliver = self._projections.get_kernels()
        exchange = self._injector.sender_kernels + self._projections.gap_junctions.get_kernels()
        for recorder in self._recorders:
            recorder.update_kernels()
            exchange += recorder.sample_kernels
            deliver += recorder.spike_kernels
        advance = self._get_restore_kernels() + self._injector.receiver_kernels
        for cells in self.population_handles:
            advance += cells.input_kernels + cells.kernels
        return Phases(advance, self.partitions.kernels + exchange, deliver)

    def restart(self, elapsed_steps: int) -> bool:
        for state in self._get_state_arrays():
            state.restore()
        self.partitions.clear_spikes()
        for cells in self.population_handles:
            cells.restart()
        self._injector = CurrentInjector(self.population_handles, self._network)
        return True

    def _get_restore_kernels(self) -> list[Kernel]:
        """Return kernels that are cached for as long as the interval and arrays stay the same."""
        if not (interval := self._network.restart_interval):
            return []
        states = self._get_state_arrays()
        key = interval, *(id(state.array) for state in states)
        if key != self._restore_key:
            self._restore_kernels = [build_restore_kernel(state, interval) for state in states]
            self._restore_key = key
        return self._restore_kernels

    def _get_state_arrays(self) -> list[StateArray]:
        states = [state for cells in self.population_handles for state in cells.get_state_arrays()]
        return states + self._projections.get_state_arrays()

    def close(self) -> None:
        """Break the cycle through the handles, so that the arrays are freed at once."""
        self.projection_handles.clear()
