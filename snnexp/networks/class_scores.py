"""A classifier's class scores, and the probabilities that are calibrated from them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from snnexp.decoders import LabelVote
from snnexp.decoders.calibration import compute_probabilities, fit_temperature, resolve_ties
from snnexp.errors import InputError
from snnexp.networks.network import FEATURE_CHUNK_SIZE, Network
from snnexp.networks.timeline import Activity

MIN_CALIBRATION_SAMPLES, MAX_CALIBRATION_SAMPLES = 20, 300
CALIBRATION_FRACTION = 0.05  # of the training presentations, which bounds the added time

LabelledScores = tuple[np.ndarray, np.ndarray]  # scores (samples, classes) and class indices


def _has_class_scores(model: Any) -> bool:
    """Scores that are inherited would contradict an overridden `decode_predictions`."""
    for cls in type(model).__mro__:
        if "compute_class_scores" in vars(cls):
            state = getattr(model, "state_", {"neuron_labels": None})
            return cls is not ClassScores or "neuron_labels" in state
        if "decode_predictions" in vars(cls):
            break
    return False


class ClassScores(Network, abstract=True):
    """The methods of `SpikingClassifier` that return a value per sample and class."""

    @available_if(_has_class_scores)
    def decision_function(self, X: Any) -> np.ndarray:
        """Return scores of shape (n_samples, n_classes), whose maximum is at the predicted class.

        For two classes, return the second score minus the first, with shape (n_samples,).
        """
        scores = self._decode_scores(self.simulate(X))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @available_if(_has_class_scores)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities of shape (n_samples, n_classes), in the order of the scores."""
        responses = self.simulate(X)
        if self.temperature_ is None:
            raise InputError(
                "This model has no probability calibration: it was imported or saved without one, "
                "or a setting changed after training. Call calibrate_probabilities(X, y) with "
                "labelled samples other than the test samples, or use decision_function."
            )
        return compute_probabilities(self._decode_scores(responses), self.temperature_)

    @available_if(_has_class_scores)
    def calibrate_probabilities(self, X: Any, y: Any) -> Self:
        """Fit `temperature_` on all of `X` and `y`, without changing any prediction."""
        _, indices = self._validate_later_data(X, y)
        self.set_temperature(fit_temperature(self._decode_scores(self.simulate(X)), indices))
        return self

    def compute_class_scores(self, responses: Sequence[Activity]) -> np.ndarray:
        """Return the evidence for each class, with shape (responses, classes).

        Override it together with `decode_predictions`, which also resolves ties.
        """
        vote, size = LabelVote(self.state_["neuron_labels"], self.vote), len(self.classes_)
        scores = [vote.compute_scores(r[self.output], size, self.duration) for r in responses]
        return np.array(scores)

    def compute_calibration_responses(self, X: np.ndarray) -> Iterable[Activity]:
        """Return the responses to the flat training samples `X` from which `fit` calibrates."""
        return self.simulate_rows(X, "calibrating")

    def simulate(self, X: Any, record: Sequence[str] | None = ()) -> Iterator[Activity]:
        raise NotImplementedError

    def simulate_rows(
        self, X: np.ndarray, description: str, record: Sequence[str] | None = ()
    ) -> Iterator[Activity]:
        raise NotImplementedError

    def _validate_later_data(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def _calibrate_after_training(
        self, X: np.ndarray, y: np.ndarray, presentation_count: int
    ) -> None:
        if self.temperature_ is None and _has_class_scores(self):
            self.set_temperature(fit_temperature(*self._score_subset(X, y, presentation_count)))

    def _calibrate_on_stream(self, X: np.ndarray, y: np.ndarray) -> None:
        """Add some scores of a batch to those of the recent batches, and calibrate on them."""
        if not _has_class_scores(self):
            return
        batches = zip(*self._recent_scores, self._score_subset(X, y, len(y)), strict=True)
        scores, labels = (np.concatenate(part)[-MAX_CALIBRATION_SAMPLES:] for part in batches)
        is_provisional = self.temperature_ is None or self.history_.presentations <= len(labels)
        if is_provisional or len(labels) >= MIN_CALIBRATION_SAMPLES:
            self.set_temperature(fit_temperature(scores, labels))
        self._recent_scores = [(scores, labels)]

    def _score_subset(
        self, X: np.ndarray, y: np.ndarray, presentation_count: int
    ) -> LabelledScores:
        limits = MIN_CALIBRATION_SAMPLES, MAX_CALIBRATION_SAMPLES
        count = int(np.clip(CALIBRATION_FRACTION * presentation_count, *limits))
        rows = self.sample_row_indices("probabilities", len(y), count)
        return self._decode_scores(self.compute_calibration_responses(X[rows])), y[rows]

    def _decode_scores(self, responses: Iterable[Activity]) -> np.ndarray:
        remaining, parts = iter(responses), []
        while chunk := list(islice(remaining, FEATURE_CHUNK_SIZE)):
            winners = self.decode_predictions(chunk)
            parts.append(resolve_ties(self.compute_class_scores(chunk), winners))
        return np.concatenate(parts)
