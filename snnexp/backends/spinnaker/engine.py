"""Runs a `NetworkSpec` on the board.

A loaded network accepts neither new spike trains nor new weights, so each run loads it again.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from snnexp.backends.connectivity.connections import Connections
from snnexp.backends.engine import RecorderSink
from snnexp.backends.spec import NetworkSpec
from snnexp.backends.spinnaker import resources, stdp
from snnexp.backends.spinnaker.config import build_spynnaker_config, get_time_scale_factor
from snnexp.backends.spinnaker.energy import BoardActivity
from snnexp.backends.spinnaker.launch import launch_request
from snnexp.backends.spinnaker.messages import BoardMapping, BoardRecordings, Provenance, RunRequest
from snnexp.backends.spinnaker.network import BoardNetwork, BoardProjection, flatten_network
from snnexp.backends.spinnaker.populations import BoardPopulationHandle
from snnexp.backends.spinnaker.projections import BoardProjectionHandle
from snnexp.backends.spinnaker.recorders import deliver_recordings, request_recordings
from snnexp.backends.spinnaker.reference import run_reference_simulation
from snnexp.errors import UnsupportedError


class BoardRun(NamedTuple):
    """The mapping, load and provenance of one `run()`."""

    milliseconds: float
    time_scale_factor: float
    mapping: BoardMapping
    loads: list[resources.CoreLoad]
    activity: BoardActivity  # in the reference simulation
    provenance: Provenance
    quantised_weights: list[tuple[BoardProjection, np.ndarray]]  # only on the virtual board


class BoardEngine:
    """The `Engine` for SpiNNaker. It appends a `BoardRun` to the option `runs` after each run."""

    max_chunk_steps = 2**62  # a run is never split, as each chunk would load the board
    has_fixed_structure = True

    def __init__(self, network: NetworkSpec, recorders: Sequence[RecorderSink]) -> None:
        self._network, self._sinks, self._runs = network, recorders, network.options["runs"]
        self._board, self._from_rest = network.options["board"], network.options["from_rest"]
        self._copy = copy = flatten_network(network)
        resources.validate_delays(copy, self._board.neurons_per_core)
        resources.fit_membranes(copy)
        pairs = zip(network.populations, copy.populations, strict=True)
        self.population_handles = [BoardPopulationHandle(*pair) for pair in pairs]
        self.projection_handles = list(map(BoardProjectionHandle, network.projections))

    def run(self, step_count: int) -> None:
        if self._network.current_sources:
            raise UnsupportedError("spinnaker has no current sources. Use i_offset or a simulator.")
        start, stop = self._network.step, self._network.step + step_count
        origin = start if self._from_rest else 0
        network = self._prepare_network(origin, stop)
        config = build_spynnaker_config(self._board)
        board, core_size, dt = self._board, self._board.neurons_per_core, network.dt
        spikes, final_weights = run_reference_simulation(network)
        stdp.validate_reference_run(network, spikes, final_weights)
        analyses = [resources.InputAnalysis(network, index, spikes) for index in range(len(spikes))]
        targets = [index for index, analysis in enumerate(analyses) if analysis.inputs]
        loads = [analyses[target].compute_load(core_size) for target in targets]
        factor = board.time_scale_factor or get_time_scale_factor(config)
        factor = factor or resources.compute_time_scale_factor(loads, core_size, dt)
        ranges = [analysis.compute_weight_ranges() for analysis in analyses]
        substeps = {target: load.substeps for target, load in zip(targets, loads, strict=True)}
        request = RunRequest(network, board.virtual, core_size, factor, ranges, substeps)

        data, mapping, provenance = launch_request(request, config)
        self._store_learned_weights(request, data)
        for population, sink in zip(self.population_handles, self._sinks, strict=True):
            deliver_recordings(population, sink, data, (origin, start, stop))
        weights = [(network.projections[i], w) for i, w in data.weights.items() if request.virtual]
        duration = network.step_count * dt
        activity = BoardActivity.from_spikes(network, spikes)
        self._runs.append(BoardRun(duration, factor, mapping, loads, activity, provenance, weights))
        if faults := ", ".join(f"{n:,} {name}" for name, n in provenance.counts.items() if n):
            advice = f"Try a backend.time_scale_factor above {factor:g}."
            warnings.warn(f"The board reported {faults}. {advice}", RuntimeWarning, stacklevel=2)

    def build_new(self) -> None:
        raise UnsupportedError("spinnaker cannot add to a network after run(). Call reset() first.")

    def restart(self, elapsed_steps: int) -> bool:
        """Request a rebuild, which costs nothing: no network stays loaded between runs."""
        return False

    def close(self) -> None:
        """Do nothing: the board is released after each run."""

    def _prepare_network(self, origin: int, stop: int) -> BoardNetwork:
        """Return the network for the steps (origin, stop], on a clock that starts at `origin`."""
        network = self._network
        stdp_indices = {i for p in self._copy.projections if p.rule for i in (p.source, p.target)}
        for population in self.population_handles:
            population.update_input(origin, network.step, stop, network.dt)
            request_recordings(population, population.spec.index in stdp_indices)
        rng = np.random.default_rng([*network.build_seed_sequence().generate_state(1), origin])
        return replace(self._copy, step_count=stop - origin, seed=int(rng.integers(2**30)))

    def _store_learned_weights(self, request: RunRequest, data: BoardRecordings) -> None:
        projections = list(request.network.projections)
        for index, weights in stdp.compute_learned_weights(request, data).items():
            spec = projections[index]
            self.projection_handles[spec.parent_index].weights[spec.parent_synapses] = weights
            pre, post, parameters = spec.connections
            connections = Connections(pre, post, parameters | {"weight": weights})
            projections[index] = replace(spec, storage=connections)
        if self._from_rest:  # a replay starts from the initial weights
            self._copy.projections = projections
