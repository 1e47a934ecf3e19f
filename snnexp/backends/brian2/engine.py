"""Builds a `NetworkSpec` in Brian2 and runs it."""

import gc
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from snnexp.backends.brian2.current_sources import Brian2CurrentSource
from snnexp.backends.brian2.gap_junctions import Brian2GapJunctions
from snnexp.backends.brian2.merging import build_projections
from snnexp.backends.brian2.populations import Brian2Context, Brian2Population, build_population
from snnexp.backends.brian2.recorders import Brian2Recorder
from snnexp.backends.brian2.runtime import brian2, get_code_target
from snnexp.backends.engine import RecorderSink
from snnexp.backends.spec import NetworkSpec


class Brian2Engine:
    """The `Engine` for Brian2. It calls Brian2's generated code once per step."""

    def __init__(self, network: NetworkSpec, recorders: Sequence[RecorderSink]) -> None:
        gc.collect()  # Brian2's objects form reference cycles, which retain an earlier network
        self._network, self._sinks = network, recorders
        self._rng = np.random.default_rng(network.build_seed_sequence())
        code_target = get_code_target(network.options["target"])
        clock = brian2.Clock(network.dt * brian2.ms, name="clock")
        self._context = Brian2Context(network, clock, code_target, self._rng)
        self.population_handles: list[Brian2Population] = []
        self.projection_handles: list[Any] = []
        self._current_sources: list[Brian2CurrentSource] = []
        self.build_new()

    def build_new(self) -> None:
        network, populations = self._network, self.population_handles
        projections = self.projection_handles
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of pyparsing
            new_specs = network.populations[len(populations) :]
            populations += [build_population(spec, self._context) for spec in new_specs]
            projections += build_projections(network.projections[len(projections) :], populations)
        self._blocks = [block for projection in projections for _, block in projection.blocks]
        self._has_junctions = any(spec.is_electrical for spec in network.projections)

    def run(self, step_count: int) -> None:
        populations, start = self.population_handles, self._network.step
        for spec in self._network.current_sources[len(self._current_sources) :]:
            self._current_sources.append(Brian2CurrentSource(spec, populations, self._rng))
        for block in self._blocks:
            block.bind_input_buffer()
        plastic_blocks = [block for block in self._blocks if block.is_plastic]
        recorders = [Brian2Recorder(population, start, step_count) for population in populations]
        for source in self._current_sources:
            source.prepare_run(start, step_count)
        for population in populations:
            population.prepare_run(start, step_count)
        junctions = Brian2GapJunctions(self._network, populations) if self._has_junctions else None
        for step in range(start, start + step_count):
            if junctions:
                junctions.load_currents()
            for block in self._blocks:
                block.send_spikes(step)
            for source in self._current_sources:
                source.inject_current(step)
            for population, recorder in zip(populations, recorders, strict=True):
                population.spikes = population.advance_step(step)
                recorder.record_step(step)
            for block in plastic_blocks:
                block.update_weights(step + 1)
        for recorder, sink in zip(recorders, self._sinks, strict=True):
            recorder.flush_recordings(sink)

    def restart(self, elapsed_steps: int) -> bool:
        fresh_rng = np.random.default_rng(self._network.build_seed_sequence())
        self._rng.bit_generator.state = fresh_rng.bit_generator.state
        self._current_sources = []
        for population in self.population_handles:
            population.restore_initial_state()
        for block in self._blocks:
            block.restore_initial_state()
        return True

    def close(self) -> None:
        self.population_handles, self.projection_handles = [], []
        self._blocks, self._current_sources = [], []
