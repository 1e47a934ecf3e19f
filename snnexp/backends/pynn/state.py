"""The simulator state: the network's specification, its engine, and the run loop."""

from copy import copy
from typing import Any

import numpy as np
from pyNN.common.control import DEFAULT_TIMESTEP, BaseState

from snnexp.backends.connectivity.rng import RandomStreams
from snnexp.backends.engine import Engine, EngineFactory, RecorderSink
from snnexp.backends.pynn.counting import active_counter
from snnexp.backends.spec import NetworkSpec, PopulationSpec
from snnexp.backends.stochastic_cells.renewal import RenewalProcess
from snnexp.errors import UnsupportedError
from snnexp.utils.time_grid import ceil_to_steps, to_ms, to_steps

# Engines buffer every step of a sampled signal or an injected current until `run` returns.
_DEFAULT_MAX_CHUNK_STEPS = 2000


class State(BaseState):
    """What PyNN calls `simulator.state`. Each backend module has one."""

    mpi_rank = 0
    num_processes = 1

    def __init__(self, engine_factory: EngineFactory) -> None:
        self.engine_factory = engine_factory
        self.engine: Engine | None = None
        self._built_spec_count = 0
        self.network = NetworkSpec(DEFAULT_TIMESTEP, 0)
        self.start(NetworkSpec(DEFAULT_TIMESTEP, 0), DEFAULT_TIMESTEP, "auto")

    def start(self, network: NetworkSpec, min_delay: float, max_delay: float | str) -> None:
        """Replace the network with the empty `network`."""
        self.release_network()
        self.network, self.min_delay, self.max_delay = network, min_delay, max_delay
        network.max_delay = None if max_delay == "auto" else float(max_delay)
        self.random_streams = RandomStreams(network.seed)
        self.has_ended, self.is_min_delay_automatic = False, True
        super().__init__()

    @property
    def dt(self) -> float:
        return self.network.dt

    @property
    def t(self) -> float:
        return float(to_ms(self.network.step, self.network.dt))

    @property
    def segment_counter(self) -> int:
        return self.network.reset_count

    def get_min_delay(self) -> float:
        """Return the `min_delay` of `setup()` in ms or, if it is "auto", the shortest delay."""
        projections = self.network.projections if self.is_min_delay_automatic else []
        delays = [
            p.generated.delay_range[0] if p.generated else np.min(p.storage.parameters["delay"])
            for p in projections
        ]
        return self._round_delay(min(delays)) if delays else self.min_delay

    def get_max_delay(self) -> float:
        """Return the `max_delay` of `setup()` in ms or, if it is "auto", the longest delay."""
        if self.max_delay != "auto":
            return float(self.max_delay)
        delays = [projection.max_delay for projection in self.network.projections]
        return self._round_delay(max(delays)) if delays else self.min_delay

    def _round_delay(self, delay: float) -> float:
        return float(to_ms(to_steps(delay, self.dt), self.dt))

    def get_engine(self, network: NetworkSpec) -> Engine | None:
        """Return the engine of `network`, or None before its first run."""
        if network is not self.network:
            raise UnsupportedError(
                "This network is no longer in the simulator, because setup() or end() was called."
            )
        return self.engine

    def validate_unbuilt(self, action: str) -> None:
        if self.engine:
            raise UnsupportedError(f"Cannot {action} after run(). Call reset() first.")

    def validate_extensible(self, action: str) -> None:
        """Raise if the engine has run and can neither grow nor change a delay."""
        if getattr(self.engine, "has_fixed_structure", False):
            raise UnsupportedError(f"spinnaker cannot {action} after run(). Call reset() first.")

    def flush_spike_times(self) -> None:
        """Merge the spike times that were set on views into the schedules."""
        while self.edited_spike_arrays:
            self.edited_spike_arrays.pop().flush_spike_times()

    def run_until(self, time: float) -> None:
        if self.has_ended:
            raise UnsupportedError("Cannot run after end(). Call setup() and build a new network.")
        network = self.network
        self.flush_spike_times()
        if counter := active_counter.get():
            counter.begin_run(network)
        spec_count = len(network.populations) + len(network.projections)
        if self.engine and spec_count != self._built_spec_count:
            self.engine.build_new()
        engine = self.engine = self.engine or self.engine_factory(network, self.sinks)
        self._built_spec_count = spec_count
        self.running = True
        stop = int(ceil_to_steps(time, network.dt))
        # A set has another order on each MPI rank, and all ranks read the first samples together.
        for recorder in sorted(self.recorders, key=lambda recorder: recorder.population.spec.index):
            recorder.begin_run()
        chunk_steps = stop
        is_buffered = any(p.sampled_indices or p.is_renewal_source for p in network.populations)
        if network.current_sources or is_buffered:
            chunk_steps = getattr(engine, "max_chunk_steps", _DEFAULT_MAX_CHUNK_STEPS)
        while network.step < stop:
            step_count = min(stop - network.step, chunk_steps)
            for source in self.recorded_current_sources:
                source.record_amplitudes(step_count)
            self._draw_renewal_spikes(engine, step_count)
            engine.run(step_count)
            if counter:
                counter.add_steps(network.step, step_count)
            network.step += step_count

    def _draw_renewal_spikes(self, engine: Engine, step_count: int) -> None:
        for spec in self.network.populations:
            if spec.is_renewal_source:
                if not self.network.step or spec not in self._renewal_processes:
                    self._renewal_processes[spec] = RenewalProcess(spec, self.network)
                spec.schedule = self._renewal_processes[spec].draw_schedule(step_count)
                engine.population_handles[spec.index].load_spikes()

    def reset(self) -> None:
        self._close_engine()
        self.running = False
        self.network.step = 0
        self.network.reset_count += 1
        self._clear_recorders()

    def restart(self, trial_seed: int) -> None:
        """Like `reset`, but keep the engine where possible and store no Neo segment.

        Random sources and noise then depend on `rng_seed` and `trial_seed`, not on earlier runs.
        """
        network = self.network
        elapsed_steps, network.step, network.trial_seed = network.step, 0, trial_seed
        if self.engine and (network.is_plastic or not self.engine.restart(elapsed_steps)):
            self._close_engine()
        self._clear_recorders()

    def release_network(self) -> None:
        """Close the engine and drop all references to the network. The clock stays readable."""
        self._close_engine()
        network = self.network
        network.populations, network.projections, network.current_sources = [], [], []
        self.network = copy(network)  # `get_engine` rejects the objects of the original
        self.recorders: set[Any] = set()
        self._renewal_processes: dict[PopulationSpec, RenewalProcess] = {}
        self.edited_spike_arrays: set[Any] = set()
        self.sinks: list[RecorderSink] = []
        self.recorded_current_sources: set[Any] = set()

    def _clear_recorders(self) -> None:
        for recorder in self.recorders:
            recorder._clear_simulator()
        for source in self.recorded_current_sources:
            source.spec.recording = []

    def _close_engine(self) -> None:
        if self.engine:
            self.engine.close()
        self.engine = None
