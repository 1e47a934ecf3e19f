"""Builds a network on the GPU, and runs it in launches of many steps."""

from collections.abc import Callable, Sequence
from typing import Any

from snnexp.backends.cuda.current_sources import CurrentInjector
from snnexp.backends.cuda.devices import get_device
from snnexp.backends.cuda.devices.base import Buffer, Grid, TeamBuffer
from snnexp.backends.cuda.kernels.records import QUEUE_COUNTER_MASK, Launch, Restore
from snnexp.backends.cuda.plan import Plan
from snnexp.backends.cuda.populations import build_population
from snnexp.backends.cuda.projections import Projections
from snnexp.backends.cuda.recorders import Sampler, SpikeLog
from snnexp.backends.cuda.rings import InputRing, SpikeHistory
from snnexp.backends.cuda.static import Context
from snnexp.backends.engine import RecorderSink
from snnexp.backends.numba.neurons import build_divergence_error
from snnexp.backends.numba.precision import select_dtype
from snnexp.backends.spec import NetworkSpec

# Python regains control this often, to handle Ctrl-C and to keep buffers small.
_MAX_LAUNCH_STEPS = 2**14
_MAX_LAUNCH_VALUES = 2**24  # of samples and currents
_MAX_TEAM_MEMORY_FRACTION = 0.5  # of the free memory


class CudaEngine:
    """With a restart interval, the intervals of a run are independent instances of a batch."""

    supports_restart_interval = True

    def __init__(self, network: NetworkSpec, recorders: Sequence[RecorderSink]) -> None:
        self._network, self._sinks, self._dtype = network, recorders, select_dtype(network)
        self._device = device = get_device()
        self._inputs, self._history = InputRing(device, network), SpikeHistory(device, network)
        self.population_handles: list[Any] = []
        context = Context(network, device, self._dtype, self._inputs, self.population_handles)
        self._projections = Projections(context, self._history)
        self.projection_handles = self._projections.handles
        self._injector = CurrentInjector(network, device)
        self._log = SpikeLog(network, recorders, device)
        self._samplers: dict[int, Sampler] = {}  # by population index
        self._queue, self._arrival_count = TeamBuffer(device, int), TeamBuffer(device, int, 1)
        self._queue_counts = TeamBuffer(device, int, QUEUE_COUNTER_MASK + 1)
        self._status = Buffer(device, int, 2)
        self._flush_spikes: Callable[[], None] = lambda: None
        self.build_new()

    def build_new(self) -> None:
        network, handles = self._network, self.population_handles
        self._projections.validate_new()
        for spec in network.populations[len(handles) :]:
            handles.append(build_population(spec, network, self._device, self._dtype, self._inputs))
        self._history.reserve(row_length=network.cell_count)
        self._projections.build_new()

    def run(self, step_count: int) -> None:
        if not self.population_handles:
            return
        self._update_samplers()
        step, interval = self._network.step, self._network.restart_interval
        stop = step + step_count
        try:
            while step < stop:
                step_count, instance_count = self._choose_launch_length(step, stop)
                if interval and step % interval == 0 and instance_count == 1:
                    self._restore_state()
                self._launch(
                    range(step + 1, step + 1 + step_count * instance_count), instance_count
                )
                step += step_count * instance_count
        finally:
            self._pass_spikes()

    def _choose_launch_length(self, step: int, stop: int) -> tuple[int, int]:
        """Return the steps per instance and the number of instances."""
        if interval := self._network.restart_interval:
            instance_count = min(stop - step, self._log.get_max_steps(is_batch=True)) // interval
            if instance_count > 1 and step % interval == 0 and not self._samplers:
                return interval, instance_count
            stop = min(stop, step - step % interval + interval)
        sampled = (p.sampled_indices.values() for p in self._network.populations)
        value_count = self._injector.column_count + sum(len(i) for v in sampled for i in v)
        limits = (
            self._log.get_max_steps(is_batch=False),
            1 + _MAX_LAUNCH_VALUES // (1 + value_count),
        )
        return min(stop - step, _MAX_LAUNCH_STEPS, *limits), 1

    def _update_samplers(self) -> None:
        for index, cells in enumerate(self.population_handles):
            sampler, indices = self._samplers.pop(index, None), cells.spec.sampled_indices
            if indices:
                is_valid = sampler and sampler.matches(indices)
                self._samplers[index] = (
                    sampler
                    if sampler and is_valid
                    else Sampler(cells, self._sinks[index], self._device)
                )

    def _launch(self, steps: range, instance_count: int) -> None:
        synapses, device = self._projections.get_synapses(), self._device
        plan = Plan(self.population_handles, synapses, device, steps, instance_count)
        self._injector.load_amplitudes(plan.groups, steps.start, len(steps))
        self._log.reserve(plan.groups, len(steps), instance_count > 1)
        for index, sampler in self._samplers.items():
            sampler.reserve(plan.groups[index], len(steps))
        variant, grid = (
            plan.assign_kinds(self._dtype.name),
            self._reserve_state(plan, instance_count),
        )
        while True:
            for counters in self._status, self._queue_counts, self._arrival_count:
                counters.clear()
            device.launch(variant, self._build_launch(plan, grid, steps, instance_count), grid)
            self._pass_spikes()  # those of the previous launch, while this one runs
            entry_count, diverged_cell = self._status.read().tolist()
            if entry_count <= self._log.buffer.size:
                break
            self._log.buffer.resize(entry_count)  # only a batch overflows, and it can be repeated
        if diverged_cell:
            spec = next(p for p in self._network.populations if p.offset == diverged_cell - 1)
            raise build_divergence_error(spec, steps[-1] * self._network.dt)
        self._flush_spikes = self._log.read(plan.groups, steps.start, entry_count)
        for sampler in self._samplers.values():
            sampler.flush(steps.start)

    def _pass_spikes(self) -> None:
        flush_spikes, self._flush_spikes = self._flush_spikes, lambda: None
        flush_spikes()

    def _reserve_state(self, plan: Plan, instance_count: int) -> Grid:
        """Size the rings and the queue, and give each team of the returned grid its copy."""
        self._inputs.reserve(plan.input_row_count)
        self._history.reserve(plan.history_row_count)
        device = self._device
        # A warp reads one item ahead, before it knows the number of items.
        max_warp_count = device.max_team_size * device.max_block_size // device.warp_size
        self._queue.resize(4 * (plan.max_item_count + max_warp_count))
        buffers = [*self._get_state_buffers(), self._queue, self._queue_counts, self._arrival_count]
        max_team_count = 1
        if instance_count > 1:
            byte_count = _MAX_TEAM_MEMORY_FRACTION * device.get_free_bytes()
            max_team_count += int(byte_count / sum(buffer.byte_count for buffer in buffers))
        grid = plan.choose_grid(max_team_count)
        for buffer in buffers:
            buffer.reserve_teams(grid.team_count)
        return grid

    def _build_launch(self, plan: Plan, grid: Grid, steps: range, instance_count: int) -> Launch:
        inputs, history, is_batch = self._inputs, self._history, instance_count > 1
        restores = [
            Restore(
                words=buffer,
                word_count=-(-buffer.size * buffer.dtype.itemsize // 8),
                initial=buffer.initial,
                has_initial=buffer.initial is not None,
            )
            for buffer in (self._get_state_buffers() if is_batch else ())
        ]
        return Launch(
            groups=plan.groups,
            tables=plan.tables,
            restores=restores,
            restore_count=len(restores),
            tile_count=plan.tile_count,
            team_count=grid.team_count,
            instance_count=instance_count,
            first_step=1 if is_batch else steps.start,
            step_count=len(steps) // instance_count,
            has_queued_unit_delay=plan.has_queued_unit_delay,
            inputs=inputs.buffer,
            input_mask=inputs.row_count - 1,
            row_length=inputs.row_length,
            ring_length=inputs.buffer.size,
            scale=inputs.scale,
            inverse_scale=1 / inputs.scale,
            history=history.buffer,
            history_mask=history.row_count - 1,
            history_length=history.row_length,
            queue=self._queue,
            queue_length=self._queue.size // 2,
            queue_counts=self._queue_counts,
            arrival_count=self._arrival_count,
            log=self._log.buffer,
            log_length=self._log.buffer.size,
            status=self._status,
        )

    def _get_state_buffers(self) -> list[TeamBuffer]:
        owners = *self.population_handles, *self._projections.get_dynamic()
        buffers = [buffer for owner in owners for buffer in owner.state_buffers]
        return [*buffers, self._inputs.buffer, self._history.buffer]

    def _restore_state(self) -> None:
        for buffer in self._get_state_buffers():
            buffer.restore()

    def restart(self, elapsed_steps: int) -> bool:
        for owner in *self.population_handles, *self._projections.get_dynamic():
            owner.reseed()
        self._restore_state()
        self._injector = CurrentInjector(self._network, self._device)
        return True

    def close(self) -> None:
        """Do nothing: the memory is freed with the engine, which is in no reference cycle."""
