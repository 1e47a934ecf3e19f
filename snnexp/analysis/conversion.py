"""Agreement between a spiking CNN and the rate network that it was converted from."""

from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from snnexp.analysis.evaluation import Evaluation
from snnexp.analysis.metrics import compute_scores
from snnexp.analysis.recording import Recording, count_spikes
from snnexp.datasets import Split
from snnexp.decoders.filters import apply_lowpass
from snnexp.decoders.trains import bin_spikes
from snnexp.networks import SpikingCNNClassifier
from snnexp.spikes import Spikes

HEALTHY_NAMES = ["healthy", "normal", "benign"]  # if one is a class name, the others are diseased


class Conversion(NamedTuple):
    """An evaluated spiking CNN. `predictions` has the keys "spiking", "cnn" and "baseline"."""

    model: SpikingCNNClassifier
    evaluation: Evaluation
    data: Split
    predictions: dict[str, np.ndarray]

    @classmethod
    def from_evaluation(cls, evaluation: Evaluation, data: Split) -> Self | None:
        """Evaluate the model's rate networks. Return None if it is not a converted network."""
        model, predictions = evaluation.model, {"spiking": evaluation.predictions}
        if not isinstance(model, SpikingCNNClassifier):
            return None
        for name, network in (("cnn", model.cnn_), ("baseline", model.baseline_)):
            if network:
                predictions[name] = model.predict_rates(data.X_test, baseline=name == "baseline")
        return cls(model, evaluation, data, predictions)

    def compute_network_scores(self) -> dict[str, Any]:
        """Return the scores of each network.

        For medical data, "called_healthy" is the fraction of diseased samples that are assigned
        a non-diseased class. Samples without a prediction do not count as called healthy.
        """
        labels, diseased = self.data.y_test, self.find_diseased_classes()
        is_diseased = np.isin(labels, diseased)
        scores = {}
        for name, predictions in self.predictions.items():
            agreement = float(np.mean(predictions == self.evaluation.predictions))
            scores[name] = compute_scores(labels, predictions) | {"same_as_spiking": agreement}
            if is_diseased.any():
                is_healthy = np.isin(predictions, np.setdiff1d(self.model.classes_, diseased))
                scores[name]["called_healthy"] = float(is_healthy[is_diseased].mean())
        return scores

    def compute_report_metrics(self, recording: Recording) -> dict[str, Any]:
        """Return the entries of `metrics["conversion"]` that are computed only for a report."""
        model, metrics = self.model, dict[str, Any]()
        if model.cnn_:
            metrics["multiply_adds"] = model.cnn_.count_multiply_adds(model.image_shape_)
            metrics["rate_correlation"] = {
                label: float(np.corrcoef(x, y)[0, 1]) if x.std() and y.std() else None
                for label, (x, y) in self.compute_layer_rates(recording).items()
            }
        course = self.evaluation.accuracy_over_time.tolist()
        return metrics | {"latency": [{"ms": t, "accuracy": accuracy} for t, accuracy, _ in course]}

    def find_diseased_classes(self) -> np.ndarray:
        """Use `network.diseased` if it is set, else the class names, else the data set's schema."""
        if self.model.diseased is not None:
            return self.model.get_diseased_classes()
        names = np.strings.lower(self.model.classes_.astype(str))
        is_healthy = np.isin(names, HEALTHY_NAMES)
        is_listed = np.isin(names, (self.data.schema or {}).get("diseased", []))
        return self.model.classes_[~is_healthy if is_healthy.any() else is_listed]

    def compute_layer_rates(self, recording: Recording) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return each layer's CNN rates and spike rates in Hz, for all neurons and samples."""
        model, X = self.model, self.data.X_test[: len(recording.responses)]
        if model.cnn_ is None:
            return {}
        *hidden, scores = model.cnn_.compute_preactivations(model.images(X))
        scores = (scores - scores.mean(axis=3, keepdims=True))[..., model.state_["neuron_labels"]]
        activations, rates = [*map(model.cnn_.activate, hidden), scores.clip(0)], {}
        for label, expected in zip(model.spiking_.labels()[1:], activations, strict=True):
            counts = count_spikes(recording.responses, label, prod(expected.shape[1:]))
            actual = counts.reshape(expected.shape) * (1000 / model.duration)
            # ReLU channels are normalized separately, so each has its own factor to Hz.
            axes = (0, 1, 2) if model.cnn_.curve is None and label != model.output else None
            factor = (actual * expected).sum(axes) / np.maximum((expected**2).sum(axes), 1e-12)
            rates[label] = (expected * factor).ravel(), actual.ravel()
        return rates

    def compute_class_rates(self, sample: int) -> np.ndarray:
        """Return the mean rate in Hz of each class's output neurons, as (steps, classes)."""
        model, labels = self.model, self.model.state_["neuron_labels"]
        ids, times = self.evaluation.responses[sample][model.output]
        spikes, duration = Spikes(labels[ids], times.clip(min=0)), model.duration + model.rest
        counts = bin_spikes(spikes, len(model.classes_), duration, model.timestep)
        return counts * (1000 / model.timestep) / np.bincount(labels)


def apply_alpha_filter(rates: np.ndarray, tau: float, timestep: float) -> np.ndarray:
    """Convolve each column of `rates` with t exp(-t / tau), normalized to unit area."""
    delayed = np.vstack([np.zeros_like(rates[:1]), rates[:-1]])
    return apply_lowpass(apply_lowpass(delayed, tau, timestep), tau, timestep)
