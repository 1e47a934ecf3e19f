"""Executes a `RunRequest` with sPyNNaker, and converts the results to NEST's conventions.

The chip timestamps a spike with the start of its step and NEST with the end, and both count delays
from the timestamp. Spikes are therefore sent one step early, and every delay is one step longer.
"""

from typing import Any

import numpy as np

from snnexp.backends.spec import SpikeSchedule
from snnexp.backends.spinnaker.messages import BoardRecordings, RunRequest
from snnexp.backends.spinnaker.populations import build_population
from snnexp.backends.spinnaker.projections import build_projection, pad_ring_buffers, read_weights
from snnexp.utils.time_grid import to_ms, to_steps


def execute_request(sim: Any, request: RunRequest) -> BoardRecordings:
    """Build, run and read the network. The caller calls `sim.end()`, which releases the board."""
    network, dt, data = request.network, request.network.dt, BoardRecordings({}, {}, {})
    sim.setup(timestep=dt, time_scale_factor=request.time_scale_factor)
    populations = [build_population(sim, request, spec) for spec in network.populations]
    projections = [build_projection(sim, spec, populations, dt) for spec in network.projections]
    pad_ring_buffers(sim, network, populations)
    sim.run(float(to_ms(network.step_count + 1, dt)))  # v is sampled at the start of a step

    for index, projection in enumerate(network.projections):
        if projection.is_plastic or request.virtual:
            data.weights[index] = read_weights(projections[index], projection)
    for spec, population in zip(network.populations, populations, strict=True):
        data.spikes[spec.index] = spec.schedule
        if spec.spike_mask is not None:
            ids, times = np.reshape(population.spinnaker_get_data("spikes"), (-1, 2)).T
            data.spikes[spec.index] = SpikeSchedule(ids.astype(np.int64), to_steps(times, dt) + 1)
        if spec.sampled_indices and not request.virtual:
            data.v[spec.index] = population.spinnaker_get_data("v", as_matrix=True)
    return data
