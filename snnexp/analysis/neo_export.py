"""Conversion of recorded spikes to Neo objects and NIX files."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import neo
import numpy as np
from quantities import ms

from snnexp.analysis.recording import Recording, select_evenly
from snnexp.analysis.voltages import present_singly, read_last_voltages, record_voltages
from snnexp.backends.choice import Backend
from snnexp.networks import SpikingClassifier
from snnexp.networks.network import BaseNetwork
from snnexp.networks.system import Layer, Signal
from snnexp.spikes import Spikes, split_by_neuron
from snnexp.utils.memory import validate_memory

MAX_NEURON_TRAINS = 60  # per NIX file; each takes about 8 ms to write
BYTES_PER_TRAIN = 3000  # of a Neo object without spikes


def build_spike_trains(
    spikes: Spikes, neurons: Iterable[int], stop: float, **annotations: Any
) -> list[neo.SpikeTrain]:
    """Return one train per neuron, from 0 to `stop` ms, extended to include every spike."""
    (ids, times), options = spikes, _compute_time_range(spikes, stop) | annotations
    return [
        neo.SpikeTrain(np.sort(times[ids == n]), source_index=int(n), **options) for n in neurons
    ]


def build_population_trains(
    label: str, spikes: Spikes, neurons: np.ndarray, period: Any, max_count: int | None
) -> list[neo.SpikeTrain]:
    """Return the trains of up to `max_count` of `neurons`, over `period` (start, stop) in ms."""
    options = {"t_start": period[0] * ms, "t_stop": period[1] * ms, "units": ms}
    options |= {"source_population": label, "recorded_neuron_count": len(neurons)}
    selected = select_evenly(neurons, max_count or len(neurons))
    return [
        neo.SpikeTrain(times.astype(float), name=f"{label}[{n}]", source_index=n, **options)
        for n, times in zip(selected.tolist(), split_by_neuron(spikes, selected), strict=True)
    ]


def build_analog_signal(
    label: str, name: str, signal: Signal, max_count: int | None = None
) -> neo.AnalogSignal:
    """Return the variable `name` of up to `max_count` neurons of the population `label`."""
    columns = select_evenly(np.arange(len(signal.neurons)), max_count or len(signal.neurons))
    return neo.AnalogSignal(
        signal.values[:, columns],
        units=signal.units,
        t_start=signal.start * ms,
        sampling_period=signal.interval * ms,
        name=name,
        source_population=label,
        array_annotations={"source_index": signal.neurons[columns]},
    )


def record_responses(
    model: SpikingClassifier, X: np.ndarray, record: Sequence[str] | None, voltages: bool
) -> neo.Block:
    """Simulate the flat samples `X`, and return a block with one segment per sample."""
    block, slot = _build_empty_block(model), model.duration + model.rest
    record = None if record is None else list(dict.fromkeys([model.output, *record]))
    with model.timeline(learning=False, record=record) as timeline:
        sizes = {label: timeline[label].size for label in timeline.recorded}
        traced = [k for k in sizes if voltages and record_voltages(timeline, k, slice(None))]
        voltage_bytes = 8 * timeline.slot_steps * sum(sizes[label] for label in traced)
        sample_bytes = voltage_bytes + BYTES_PER_TRAIN * sum(sizes.values())
        validate_memory(f"The Neo objects of {len(X):,} samples", len(X) * sample_bytes)
        segments = []
        for index, response in enumerate(present_singly(model, timeline, X)):
            segments.append(segment := neo.Segment(f"sample {index}", index=index))
            times = np.concatenate([spikes.times for spikes in response.values()])
            period = times.min(initial=0), times.max(initial=slot)
            for label, size in sizes.items():
                arguments = label, response[label], np.arange(size), period, None
                segment.spiketrains.extend(build_population_trains(*arguments))
            for label in traced:
                signal = build_analog_signal(label, "v", read_last_voltages(timeline, label))
                segment.analogsignals.append(signal)
    block.segments.extend(segments)
    return block


def build_classifier_block(
    recording: Recording, model: SpikingClassifier, labels: np.ndarray
) -> neo.Block:
    """Return a classifier's recording as a block with two segments.

    "populations" has one merged train per layer, and "neurons" has one train for each of up to
    MAX_NEURON_TRAINS output neurons. In both, an epoch marks the stimuli with their `labels`.
    "populations" also has the recording's voltages.
    """
    n, layers = len(recording.responses), {k: recording.build_layer(k) for k in recording.sizes}
    stop, (size, spikes) = n * recording.slot, layers[model.output]
    neurons = np.arange(size) if size <= MAX_NEURON_TRAINS else np.unique(spikes.ids)
    neurons = select_evenly(neurons, MAX_NEURON_TRAINS)
    block = _build_block(model, layers, stop)
    if recording.voltages:
        signal = build_analog_signal(model.output, "v", recording.voltages)
        block.segments[0].analogsignals.append(signal)
    block.segments.append(neo.Segment(name="neurons"))
    trains = build_spike_trains(spikes, neurons, stop, source_population=model.output)
    block.segments[1].spiketrains.extend(trains)
    onsets, durations = recording.slot * np.arange(n), np.full(n, recording.duration)
    for segment in block.segments:
        segment.epochs.append(neo.Epoch(onsets, durations, labels[:n].astype(str), "ms", "stimuli"))
    return block


def write_nix(block: neo.Block, path: Path) -> None:
    """Write `block` to a NIX file, replacing any file at `path`."""
    with neo.io.NixIO(str(path), "ow") as file:
        file.write_block(block)


def _build_block(network: BaseNetwork, layers: Mapping[str, Layer], stop: float) -> neo.Block:
    segment = neo.Segment(name="populations")
    for label, (size, spikes) in layers.items():
        options = _compute_time_range(spikes, stop) | {"name": label, "source_population": label}
        ids = {"source_index": spikes.ids} if len(spikes.ids) else None
        train = neo.SpikeTrain(spikes.times, array_annotations=ids, population_size=size, **options)
        segment.spiketrains.append(train)
    block = _build_empty_block(network)
    block.segments.append(segment)
    return block


def _build_empty_block(network: BaseNetwork) -> neo.Block:
    backend, timestep = Backend.from_config(network.backend).name, network.timestep * ms
    return neo.Block(name=network.name, backend=backend, seed=network.seed, timestep=timestep)


def _compute_time_range(spikes: Spikes, stop: float) -> dict[str, Any]:
    times = spikes.times
    return {"t_start": times.min(initial=0.0), "t_stop": times.max(initial=stop), "units": "ms"}
