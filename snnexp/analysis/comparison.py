"""Agreement between two runs of one network on different backends or with different seeds."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np
from elephant.spike_train_dissimilarity import van_rossum_distance, victor_purpura_distance
from quantities import ms

from snnexp.analysis.diagnostics import get_learned_weights
from snnexp.analysis.evaluation import Evaluation
from snnexp.analysis.neo_export import build_spike_trains
from snnexp.analysis.recording import Recording, select_evenly
from snnexp.datasets import Split
from snnexp.networks import SpikingClassifier
from snnexp.networks.system import Layer
from snnexp.spikes import NO_SPIKES, compute_spike_overlap, get_step_events

TIME_SCALE = 10.0  # ms: the van Rossum time constant, and the inverse Victor-Purpura cost
MAX_DISTANCES = 25  # neurons per layer


class BackendRun(NamedTuple):
    """The evaluation and the recording of one classifier run."""

    name: str
    evaluation: Evaluation
    recording: Recording
    train_seconds: float

    @classmethod
    def from_model(
        cls, name: str, model: SpikingClassifier, data: Split, train: bool = False
    ) -> Self:
        """Train `model` if `train` is true, then evaluate it and record its first responses."""
        start, seconds = perf_counter(), 0.0
        if train:
            model.fit(data.X_train, data.y_train)
            seconds = perf_counter() - start - model.seconds_["build"]
        evaluation = Evaluation.from_split(model, data)
        return cls(
            name, evaluation, Recording.from_model(model, data.X_test, repeat=False), seconds
        )

    def build_summary(self) -> dict[str, Any]:
        """Return the scores, the wall-clock times and the mean rate in Hz of each layer."""
        seconds = self.evaluation.seconds | {"train": self.train_seconds}
        rates = {k: float(self.recording.compute_rates(k).mean()) for k in self.recording.sizes}
        return self.evaluation.compute_metrics() | {"seconds": seconds, "rates": rates}


def compute_overlap(a: Mapping[str, Layer], b: Mapping[str, Layer], timestep: float) -> float:
    """Return the fraction of the spikes of all layers that occur in both `a` and `b`."""
    missing = Layer(0, NO_SPIKES)
    pairs = [(a.get(label, missing).spikes, b.get(label, missing).spikes) for label in {**a, **b}]
    counts = [len(first.ids) + len(second.ids) for first, second in pairs]
    overlaps = [compute_spike_overlap(first, second, timestep) for first, second in pairs]
    return float(np.average(overlaps, weights=counts)) if sum(counts) else 1.0


def compare_layers(a: Layer, b: Layer, duration: float, timestep: float) -> dict[str, float]:
    """Return the fraction of common spikes, and two spike train distances averaged over neurons.

    Identical trains have distance 0, so only up to MAX_DISTANCES differing neurons are measured.
    """
    events = get_step_events(a.spikes, timestep) ^ get_step_events(b.spikes, timestep)
    differing = np.unique([neuron for _, neuron in events])
    neurons = select_evenly(differing, MAX_DISTANCES)
    trains = (build_spike_trains(layer.spikes, neurons, duration) for layer in (a, b))
    pairs, scale = [list(pair) for pair in zip(*trains, strict=True)], TIME_SCALE * ms
    weight = len(differing) / max(len(neurons), 1) / a.size
    van_rossum = weight * sum(float(van_rossum_distance(p, scale)[0, 1]) for p in pairs)
    victor_purpura = weight * sum(float(victor_purpura_distance(p, 1 / scale)[0, 1]) for p in pairs)
    overlap = compute_spike_overlap(a.spikes, b.spikes, timestep)
    return {"shared": overlap, "van_rossum": van_rossum, "victor_purpura": victor_purpura}


def compute_agreement(a: BackendRun, b: BackendRun) -> dict[str, Any]:
    """Compare two classifier runs. Two missing predictions count as equal.

    Spike sources are excluded from "layers", because their spikes do not depend on the backend.
    """
    model, x, y = a.evaluation.model, a.recording, b.recording
    timestep, duration = model.timestep, x.slot * len(x.responses)
    is_identical = [
        compute_spike_overlap(first[model.output], second[model.output], timestep) == 1
        for first, second in zip(a.evaluation.responses, b.evaluation.responses, strict=True)
    ]
    layers = {
        label: compare_layers(x.build_layer(label), y.build_layer(label), duration, timestep)
        for label in x.max_rates
        if x.sizes[label] == y.sizes[label]
    }
    return {
        "runs": [a.name, b.name],
        "predictions": float(np.mean(a.evaluation.predictions == b.evaluation.predictions)),
        "output_spikes": float(np.mean(is_identical)),
        "weights": compare_weights(model, b.evaluation.model),
        "first_parting": find_first_divergence(a, b),
        "layers": layers,
    }


def find_first_divergence(a: BackendRun, b: BackendRun) -> dict[str, Any] | None:
    """Return the earliest spike that only one run has, with its time in ms since the onset."""
    timestep = a.evaluation.model.timestep
    for sample, (x, y) in enumerate(zip(a.recording.responses, b.recording.responses, strict=True)):
        spikes: list[dict[str, Any]] = []
        for label in x:
            events = get_step_events(x[label], timestep)
            if first := min(events ^ get_step_events(y[label], timestep), default=None):
                time, name = round(first[0] * timestep, 6), a.name if first in events else b.name
                spikes.append({"time": time, "layer": label, "neuron": first[1], "only_on": name})
        if spikes:
            return {"sample": sample} | min(spikes, key=lambda spike: spike["time"])
    return None


def compare_weights(a: SpikingClassifier, b: SpikingClassifier) -> dict[str, float]:
    """Return the mean and maximum weight difference, relative to the largest absolute weight."""
    x, y = get_learned_weights(a), get_learned_weights(b)
    if x is None or y is None or x.shape != y.shape:
        return {}
    x, y = np.nan_to_num(x), np.nan_to_num(y)
    differences = np.abs(x - y) / (max(np.abs(x).max(), np.abs(y).max()) or 1)
    return {"mean": float(differences.mean()), "largest": float(differences.max())}
