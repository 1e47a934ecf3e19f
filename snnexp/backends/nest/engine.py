"""Builds a `NetworkSpec` in NEST and runs it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from snnexp.backends.engine import RecorderSink
from snnexp.backends.nest.composed import build_population
from snnexp.backends.nest.current_sources import NestCurrentSource
from snnexp.backends.nest.generated import NestGeneratedProjection
from snnexp.backends.nest.kernel import (
    Clock,
    distribute_over_models,
    guard_kernel,
    nest,
    reset_kernel,
    set_kernel_status,
    start_model_generation,
    validate_delay,
)
from snnexp.backends.nest.pending_updates import TRACE_HORIZON
from snnexp.backends.nest.plasticity import NestStdpProjection, is_nearest, load_tau_minus
from snnexp.backends.nest.populations import NestRandomSource, NestSpikeArray
from snnexp.backends.nest.projections import NestProjection, NestTsodyksMarkramProjection
from snnexp.backends.nest.ranks import validate_same_network
from snnexp.backends.nest.recorders import NestRecorder
from snnexp.backends.nest.restart import NeuronFlush, compute_delivery_steps, is_restartable
from snnexp.backends.nest.stochastic import NestBernoulliProjection, NestQuantalProjection
from snnexp.backends.nest.threads import choose_thread_count
from snnexp.backends.nest.vogels import NestVogelsProjection
from snnexp.backends.spec import NetworkSpec, ProjectionSpec
from snnexp.errors import UnsupportedError
from snnexp.utils import mpi
from snnexp.utils.time_grid import to_ms, to_steps

# NEST cannot lengthen its buffers after a run. As in pyNN.nest, they hold at least this delay.
_RESERVED_DELAY_MS, _MAX_RESERVED_STEPS = 10.0, 1000
_PROJECTION_CLASSES: dict[str, type[NestProjection]] = {
    "StaticSynapse": NestProjection,
    "TsodyksMarkramSynapse": NestTsodyksMarkramProjection,
    "SimpleStochasticSynapse": NestBernoulliProjection,
    "StochasticTsodyksMarkramSynapse": NestQuantalProjection,
    "MultiQuantalSynapse": NestQuantalProjection,
    "STDPMechanism": NestStdpProjection,
}


def _get_projection_class(spec: ProjectionSpec) -> type[NestProjection]:
    if spec.generated:
        return NestGeneratedProjection
    is_vogels = spec.timing_rule == "Vogels2011Rule"
    return NestVogelsProjection if is_vogels else _PROJECTION_CLASSES[spec.synapse_model]


class NestEngine:
    """The `Engine` for NEST. NEST holds one network per process."""

    supports_mpi = True

    def __init__(self, network: NetworkSpec, recorders: Sequence[RecorderSink]) -> None:
        self._network, self._sinks = network, recorders
        self._build_network()

    def _build_network(self) -> None:
        network, specs = self._network, self._network.populations
        self._current_sources: list[NestCurrentSource] = []
        self._flushes: list[NeuronFlush] = []
        validate_same_network(network)
        self._thread_count = choose_thread_count(network)
        reset_kernel(self._thread_count)
        with guard_kernel():
            self._clock = clock = _start_kernel(network)
            sources = {p: NestRandomSource(p, clock) for p in specs if p.is_random_source}
            self._random_sources = sources
            self._start_random_sources()
        self.population_handles: list[Any] = []
        self.projection_handles: list[NestProjection] = []
        self._recorders: list[NestRecorder] = []
        self._create_handles()

    def build_new(self) -> None:
        network, first_label = self._network, len(self.projection_handles)
        if not network.step:
            self._build_network()
            return
        validate_same_network(network)
        for spec in network.projections[first_label:]:
            validate_delay(spec.max_delay)
            if self._clock.origin + network.step < _count_nearest_decay_steps([spec], network.dt):
                raise UnsupportedError(
                    f"nest cannot add {spec.timing_rule} within {TRACE_HORIZON} * tau_plus after "
                    "the first run() starts. Add it earlier, or use backend=numba."
                )
        start_model_generation(first_label)
        with guard_kernel():
            for population in network.populations[len(self.population_handles) :]:
                if population.is_random_source:
                    self._random_sources[population] = NestRandomSource(population, self._clock)
        self._flushes = []
        self._create_handles()
        for projection in self.projection_handles[:first_label]:
            projection.invalidate_handles()

    def _create_handles(self) -> None:
        """Create the nodes, connections and recorders of the specs that have none."""
        network, clock, populations = self._network, self._clock, self.population_handles
        specs, first_label = network.populations[len(populations) :], len(self.projection_handles)
        counts = [spec.synapse_count for spec in network.projections[first_label:]]
        distribute_over_models(first_label, counts)
        with guard_kernel():
            populations += [
                self._random_sources.get(spec) or build_population(spec, clock) for spec in specs
            ]
            self._node_ids = np.concatenate([np.empty(0, int), *(p.node_ids for p in populations)])
            self.projection_handles += [
                _get_projection_class(spec)(spec, label, self._node_ids, network.dt)
                for label, spec in enumerate(network.projections[first_label:], first_label)
            ]
        self._plastic = [p for p in self.projection_handles if isinstance(p, NestStdpProjection)]
        load_tau_minus(self._plastic, self._node_ids)
        stdp_specs = {m for p in self._plastic for m, _ in p.spec.pre.members + p.spec.post.members}
        for population in populations[len(self._recorders) :]:
            sink = self._sinks[population.spec.index]
            self._recorders.append(NestRecorder(population, sink, False))
        for recorder in self._recorders:
            recorder.has_stdp = recorder.population.spec in stdp_specs

    def _start_random_sources(self) -> None:
        """Run the step before the origin, in which generators emit the spikes of the first step."""
        if self._random_sources:
            nest.Simulate(self._network.dt)
        self._source_revisions = {p: p.revision for p in self._random_sources.values()}

    def run(self, step_count: int) -> None:
        start, stop, dt = self._network.step, self._network.step + step_count, self._network.dt
        mpi.synchronize(f"run to step {stop}")
        # A source changed at time 0 has emitted its first spikes with the old parameters.
        is_stale = not start and any(p.revision != r for p, r in self._source_revisions.items())
        if is_stale and (self._plastic or not self.restart(0)):
            self._build_network()
        for projection in self._plastic:
            projection.validate_targets()
        with guard_kernel():
            self._connect_devices()
            for population in self.population_handles:
                if isinstance(population, NestSpikeArray) and population.is_stale:
                    population.load_spikes()
            for source in self._current_sources:
                source.load_waveform(step_count)
            if frozen_projections := [p for p in self._plastic if len(p.frozen_synapses)]:
                nest.Simulate(dt)
                step_count -= 1
                for projection in frozen_projections:
                    projection.unfreeze_synapses()
            nest.Simulate(float(to_ms(step_count, dt)))
        for source in self._current_sources:
            source.collect_recording()
        spikes = {r: r.collect_recordings(start, stop) for r in self._recorders}
        if self._plastic:
            ids = [s.ids + r.population.spec.offset for r, s in spikes.items() if r.has_stdp]
            steps = [s.steps for r, s in spikes.items() if r.has_stdp]
            for projection in self._plastic:
                projection.add_spikes(np.concatenate(ids), np.concatenate(steps), stop)

    def restart(self, elapsed_steps: int) -> bool:
        network, populations = self._network, self.population_handles
        mpi.synchronize("restart")
        has_noise = any(source.is_noisy for source in network.current_sources)
        if has_noise and self._thread_count * mpi.get_rank_count() > 1:
            return False  # each thread would need an even number of noise targets
        if any(isinstance(p, NestQuantalProjection) for p in self.projection_handles):
            return False  # NEST has no parameter that marks a synapse's next spike as its first
        if not all(map(is_restartable, self._recorders)):
            return False
        if not self._flushes:
            self._flushes = [NeuronFlush(p) for p in populations if p.spec.receptor_types]
        with guard_kernel():
            for population in populations:
                population.stop_sources(elapsed_steps)
            step_counts = [source.stop_current(elapsed_steps) for source in self._current_sources]
            step_counts += [flush.silence_neurons() for flush in self._flushes]
            step_count = max([compute_delivery_steps(network), *step_counts])
            nest.Simulate(float(to_ms(step_count, network.dt)))
            self._clock.origin += elapsed_steps + step_count + bool(self._random_sources)
            for recorder in self._recorders:
                recorder.discard_source_spikes()
                recorder.population.restart_sources()
            set_kernel_status({"rng_seed": _compute_seed(network)})
            self._start_random_sources()
            for flush in self._flushes:
                flush.restore_neurons()
            for projection in self.projection_handles:
                if isinstance(projection, NestTsodyksMarkramProjection):
                    projection.restore_resources()
        return True

    def _connect_devices(self) -> None:
        for spec in self._network.current_sources[len(self._current_sources) :]:
            self._current_sources.append(NestCurrentSource(spec, self._clock))
        changes = [recorder.connect_devices() for recorder in self._recorders]
        changes += [source.connect_targets(self._node_ids) for source in self._current_sources]
        if any(changes):
            for projection in self.projection_handles:
                projection.invalidate_handles()

    def close(self) -> None:
        reset_kernel()


def _compute_seed(network: NetworkSpec) -> int:
    return max(1, int(network.build_seed_sequence().generate_state(1)[0]))


def _count_nearest_decay_steps(projections: list[ProjectionSpec], dt: float) -> int:
    """Return the decay time of the spike at time 0 that NEST's nearest-spike rules assume."""
    nearest = [p.connections.parameters for p in projections if is_nearest(p)]
    max_tau_plus = max((np.max(parameters["tau_plus"]) for parameters in nearest), default=0)
    return int(to_steps(TRACE_HORIZON * max_tau_plus, dt))


def _get_reserved_delay(network: NetworkSpec) -> float:
    """Return the delay in ms that can be added after a run. Restarted trials reserve none."""
    if network.max_delay is not None:
        return float(to_ms(to_steps(network.max_delay, network.dt), network.dt))
    step_count = min(to_steps(_RESERVED_DELAY_MS, network.dt), _MAX_RESERVED_STEPS)
    return float(to_ms(step_count, network.dt)) if network.trial_seed is None else 0.0


def _start_kernel(network: NetworkSpec) -> Clock:
    delays = [network.dt, _get_reserved_delay(network), *(p.max_delay for p in network.projections)]
    nest.set(
        resolution=network.dt,
        # NEST delivers spikes and samples once per min_delay, and a run may end after any step.
        min_delay=network.dt,
        max_delay=max(delays),
        rng_seed=_compute_seed(network),
    )
    has_random_sources = any(p.is_random_source for p in network.populations)
    # Random sources start 2 steps early, which must be a time >= 0.
    origin = max(
        _count_nearest_decay_steps(network.projections, network.dt), int(has_random_sources)
    )
    if origin:
        nest.Simulate(float(to_ms(origin, network.dt)))
    return Clock(network, origin + has_random_sources)
