"""Simulates a `BoardNetwork` on the Numba engine, to estimate the load on the board."""

from copy import deepcopy

import numpy as np

from snnexp.backends.numba.engine import NumbaEngine
from snnexp.backends.spec import SpikeSchedule
from snnexp.backends.spinnaker.network import BoardNetwork


class _SpikeSink:
    spikes = SpikeSchedule()

    def add_spikes(self, indices: np.ndarray, steps: np.ndarray) -> None:
        self.spikes = SpikeSchedule(*np.hstack([self.spikes, (indices, steps)]))

    def add_samples(self, variable: str, first_step: int, values: np.ndarray) -> None:
        """Do nothing: the reference simulation samples no variable."""


def run_reference_simulation(network: BoardNetwork) -> tuple[list[SpikeSchedule], list[np.ndarray]]:
    """Return each population's spikes and each projection's final weights."""
    network, sinks = deepcopy(network), [_SpikeSink() for _ in network.populations]
    network.options = {"precision": "float32"}
    for population in network.populations:
        population.spike_mask, population.sampled_indices = np.ones(population.size, bool), {}
    engine = NumbaEngine(network, sinks)
    engine.run(network.step_count)
    network.step = network.step_count
    weights = [
        handle.read(np.arange(spec.synapse_count)) if spec.is_plastic else spec.weights
        for spec, handle in zip(network.projections, engine.projection_handles, strict=True)
    ]
    return [sink.spikes for sink in sinks], weights
