"""NEST's recording devices for one population."""

from typing import Any

import numpy as np

from snnexp.backends.engine import RecorderSink
from snnexp.backends.nest.kernel import nest, take_events
from snnexp.backends.nest.populations import NestPopulation
from snnexp.backends.spec import SpikeSchedule


class NestRecorder:
    """Passes a population's spikes and samples to `sink`. STDP needs its spikes if `has_stdp`."""

    def __init__(self, population: NestPopulation, sink: RecorderSink, has_stdp: bool) -> None:
        self.population, self._sink, self.has_stdp = population, sink, has_stdp
        self.has_multimeters = False
        self._spike_recorder: Any = None
        self._multimeters: dict[str, tuple[np.ndarray, Any]] = {}

    def connect_devices(self) -> bool:
        """Apply the calls of `record()` since the last run. Return whether it added connections."""
        population, clock, spec = self.population, self.population.clock, self.population.spec
        synapse, is_changed = {"delay": population.dt}, False
        if not self._spike_recorder and (self.has_stdp or spec.spike_mask is not None):
            self._spike_recorder = nest.Create("spike_recorder")
            nest.Connect(population.nodes, self._spike_recorder, syn_spec=synapse)
            is_changed = True
        for variable, (indices, multimeter) in list(self._multimeters.items()):
            if spec.sampled_indices.get(variable) is not indices:
                multimeter.stop = clock.to_nest_ms(clock.network.step)  # NEST cannot delete it
                del self._multimeters[variable]
        for variable in sorted(spec.sampled_indices.keys() - self._multimeters):
            name, indices = population.get_readable_name(variable), spec.sampled_indices[variable]
            settings = {"record_from": [name], "interval": population.dt}
            multimeter = nest.Create("multimeter", params=settings)
            nest.Connect(multimeter, population.nodes[indices], syn_spec=synapse)
            self._multimeters[variable] = indices, multimeter
            is_changed = self.has_multimeters = True
        return is_changed

    def collect_recordings(self, start: int, stop: int) -> SpikeSchedule:
        """Pass the recordings of the steps (start, stop] to the sink, and return the spikes."""
        for variable, (indices, multimeter) in self._multimeters.items():
            name, scale = self.population.translate_variable(variable)
            events = take_events(multimeter)
            order = np.lexsort((events["senders"], events["times"]))
            samples = np.asarray(events.get(name, []))[order].reshape(-1, len(indices)) * scale
            # A multimeter lags by one step, so the last sample is read from the neurons. Where
            # that gave NaN, the first sample of the next run replaces it.
            last_sample = self.population.read(variable, indices)
            row_count = stop - start - 1 + np.isnan(last_sample).all()
            samples = samples[max(len(samples) - row_count, 0) :]
            self._sink.add_samples(variable, stop - len(samples), np.vstack([samples, last_sample]))
        if not self._spike_recorder:
            return SpikeSchedule()
        events = take_events(self._spike_recorder)
        indices = np.asarray(events["senders"], np.int64) - self.population.node_ids[0]
        spikes = SpikeSchedule(indices, self.population.clock.to_steps(events["times"]))
        self._sink.add_spikes(*spikes)
        return spikes

    def discard_source_spikes(self) -> None:
        """Delete the spikes that a random source's relays emitted during a restart."""
        if self._spike_recorder and self.population.spec.is_random_source:
            take_events(self._spike_recorder)
