"""Selects what the board records, and passes its recordings to the front end."""

import numpy as np

from snnexp.backends.engine import RecorderSink
from snnexp.backends.spinnaker.messages import BoardRecordings
from snnexp.backends.spinnaker.network import select_spikes
from snnexp.backends.spinnaker.populations import BoardPopulationHandle, validate_variable


def request_recordings(population: BoardPopulationHandle, has_stdp: bool) -> None:
    """Record what the user or STDP requires. A SpikeSourceArray's spikes are already known."""
    spec, copy = population.spec, population.copy
    for variable in spec.sampled_indices:
        validate_variable(variable)
    has_spikes = (has_stdp or spec.spike_mask is not None) and spec.model != "SpikeSourceArray"
    copy.spike_mask = np.ones(spec.size, bool) if has_spikes else None
    copy.sampled_indices = dict(spec.sampled_indices)


def deliver_recordings(
    population: BoardPopulationHandle, sink: RecorderSink, data: BoardRecordings, steps: tuple
) -> None:
    """Pass to `sink` what follows `start`, where `steps` is the run's (origin, start, stop)."""
    index, (origin, start, stop) = population.spec.index, steps
    spikes = select_spikes(data.spikes[index], start - origin, stop - origin)
    sink.add_spikes(spikes.ids, spikes.steps + origin)
    population.v = data.v[index][-1] if index in data.v else None
    if index in data.v:
        samples = data.v[index][start - origin + 1 :, population.spec.sampled_indices["v"]]
        sink.add_samples("v", start + 1, samples)
