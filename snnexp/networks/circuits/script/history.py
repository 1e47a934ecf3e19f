"""Everything that a script records, on one time axis across `reset()`, `setup()` and clearing."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from snnexp.networks.recordings import collect_recordings
from snnexp.networks.system import Layer, Signal
from snnexp.spikes import Spikes, concatenate_spikes


class _SpikeChunk(NamedTuple):
    """The spikes, by index in the population, of the `neurons` recorded from `start` to `stop`."""

    spikes: Spikes
    neurons: np.ndarray
    start: float
    stop: float


class RecordingHistory:
    """Copies each population's recordings before the simulator discards them.

    A segment is the simulation between two calls of `reset()` or `setup()`. Each one is placed
    after the previous one. Populations of different `setup()` calls are merged if their label and
    size are equal.
    """

    def __init__(self) -> None:
        self.duration, self.segment_count = 0.0, 0
        self._spike_chunks: dict[str, list[_SpikeChunk]] = defaultdict(list)
        self._signal_chunks: dict[str, dict[str, list[Signal]]] = defaultdict(dict)
        self._weights: dict[str, np.ndarray] = {}
        self._labels: dict[Any, str] = {}  # by the PopulationSpec of the current network
        self._sizes: dict[str, int] = {}
        self.source_labels: set[str] = set()

    def add_population(self, population: Any) -> None:
        """Copy what `population` has recorded since it was last cleared."""
        recordings = collect_recordings([population])
        for name, (size, (ids, times)) in recordings["layers"].items():
            neurons = recordings["neuron_indices"].get(name, np.arange(size))
            spikes = Spikes(neurons[ids], times + self.duration)
            start, stop = (self.duration + recordings[key] for key in ("start", "duration"))
            if start < stop:
                chunks = self._spike_chunks[self._assign_label(population.spec, name)]
                chunks.append(_SpikeChunk(spikes, neurons, start, stop))
        for name, signals in recordings["signals"].items():
            for variable, signal in signals.items():
                if len(signal.values):
                    chunks_by_variable = self._signal_chunks[
                        self._assign_label(population.spec, name)
                    ]
                    shifted = signal._replace(start=signal.start + self.duration)
                    chunks_by_variable.setdefault(variable, []).append(shifted)

    def end_segment(self, populations: Iterable[Any], projections: list[Any], time: float) -> None:
        """Copy the recordings and the weights of a segment that lasted `time` ms."""
        for population in populations:
            self.add_population(population)
        self._weights |= collect_recordings([], projections)["weights"]
        self.duration += time
        self.segment_count += 1

    def end_network(self) -> None:
        """Let the populations of the next `setup()` reuse the labels."""
        self._labels = {}

    def build_result_fields(self) -> dict[str, Any]:
        """Return the arguments of `Result` that hold recordings."""
        layers, neuron_indices = {}, {}
        for label, chunks in self._spike_chunks.items():
            neurons = _unite_neurons(chunks)
            ids, times = concatenate_spikes(chunk.spikes for chunk in chunks)
            layers[label] = Layer(len(neurons), Spikes(np.searchsorted(neurons, ids), times))
            if len(neurons) < self._sizes[label]:
                neuron_indices[label] = neurons
        signals = {
            label: {variable: _join_signals(chunks) for variable, chunks in by_variable.items()}
            for label, by_variable in self._signal_chunks.items()
        }
        return {
            "layers": layers,
            "duration": self.duration,
            "signals": signals,
            "weights": self._weights,
            "neuron_indices": neuron_indices,
            "periods": {k: (c[0].start, c[-1].stop) for k, c in self._spike_chunks.items()},
        }

    def find_interrupted_labels(self) -> list[str]:
        """Return the layers that have a gap in their recording, for any of their neurons."""
        return [
            label
            for label, chunks in self._spike_chunks.items()
            if not np.isclose(
                sum(len(chunk.neurons) * (chunk.stop - chunk.start) for chunk in chunks),
                len(_unite_neurons(chunks)) * (chunks[-1].stop - chunks[0].start),
            )
        ]

    def compute_mean_rate(self, transient: float) -> float | None:
        """Return the rate in Hz of the recorded neurons after `transient` ms.

        Spike sources count only if nothing else is recorded.
        """
        labels = self._spike_chunks.keys() - self.source_labels or self._spike_chunks.keys()
        chunks = [chunk for label in sorted(labels) for chunk in self._spike_chunks[label]]
        spike_count = sum(np.count_nonzero(chunk.spikes.times >= transient) for chunk in chunks)
        exposure = sum(len(c.neurons) * max(c.stop - max(c.start, transient), 0) for c in chunks)
        return float(1000 * spike_count / exposure) if exposure else None

    def _assign_label(self, spec: Any, name: str) -> str:
        if spec not in self._labels:
            label, number = name, 1
            while label in self._labels.values() or self._sizes.get(label, spec.size) != spec.size:
                number += 1
                label = f"{name} ({number})"
            self._labels[spec], self._sizes[label] = label, spec.size
            if not spec.receptor_types:
                self.source_labels.add(label)
        return self._labels[spec]


def _unite_neurons(chunks: list[Any]) -> np.ndarray:
    return np.unique(np.concatenate([chunk.neurons for chunk in chunks]))


def _join_signals(chunks: list[Signal]) -> Signal:
    """Place the samples at the nearest times of the coarsest grid, with NaN in the gaps."""
    if len(chunks) == 1:
        return chunks[0]
    neurons, start = _unite_neurons(chunks), chunks[0].start
    interval = max(chunk.interval for chunk in chunks)
    rows = [
        np.rint((c.start - start + c.interval * np.arange(len(c.values))) / interval).astype(int)
        for c in chunks
    ]
    values = np.full((rows[-1][-1] + 1, len(neurons)), np.nan)
    for chunk, chunk_rows in zip(chunks, rows, strict=True):
        values[np.ix_(chunk_rows, np.searchsorted(neurons, chunk.neurons))] = chunk.values
    return Signal(values, neurons, interval, chunks[0].units, start)
