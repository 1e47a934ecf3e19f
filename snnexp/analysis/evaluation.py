"""A classifier's predictions and output spikes on the scored samples."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from time import perf_counter
from typing import Any, Self

import numpy as np

from snnexp.analysis.cost.metrics import CostRecord, build_classifier_cost
from snnexp.analysis.cost.network import NetworkCost
from snnexp.analysis.metrics import compute_scores, compute_wilson_interval
from snnexp.datasets import Split
from snnexp.decoders import NO_ANSWER
from snnexp.errors import InputError
from snnexp.networks import SpikingClassifier
from snnexp.networks.classifier import to_class_labels
from snnexp.networks.timeline import Activity
from snnexp.spikes import Spikes

MAX_RESPONSES = 1000  # bounds the memory and the time of the analysis
TIME_POINTS = 10  # during the stimulus


@dataclass
class Evaluation:
    """The result of simulating a trained classifier on labelled samples.

    Attributes
    ----------
    labels, predictions : ndarray of shape (samples,)
        The true and the predicted class labels.
    responses : list of Activity
        The output spikes for the first MAX_RESPONSES samples.
    seconds : dict
        The wall-clock time of the stages "build" and "test".
    scored_on : {"test", "validation"}
    indices, names : optional
        The row index and the name of each sample in the data source.
    cost : dict, optional
        The entry `cost` of metrics.json without the control, from the first shard of samples.
    """

    model: SpikingClassifier
    labels: np.ndarray
    predictions: np.ndarray
    responses: list[Activity]
    seconds: dict[str, float]
    scored_on: str = "test"
    indices: np.ndarray | None = None
    names: Sequence[str] | None = None
    cost: CostRecord | None = None

    @classmethod
    def from_split(cls, model: SpikingClassifier, data: Split, counts_cost: bool = False) -> Self:
        """Evaluate `model` on the scored part of `data`. `counts_cost` also sets `cost`."""
        origin: dict[str, Any] = {"scored_on": data.scored_on, "indices": data.test_indices}
        samples = data.X_test, data.y_test
        return cls.from_samples(model, *samples, counts_cost, names=data.test_names, **origin)

    @classmethod
    def from_samples(
        cls,
        model: SpikingClassifier,
        X: np.ndarray,
        y: np.ndarray,
        counts_cost: bool = False,
        **origin: Any,
    ) -> Self:
        """Evaluate `model` on `X` and `y`. `origin` sets `scored_on`, `indices` and `names`."""
        if not set(model.classes_.tolist()) & set(y.tolist()):
            raise InputError(f"The test data has none of the model's classes: {model.classes_}.")
        start, previous_build = perf_counter(), model.seconds_["build"]
        # A GPU's larger shard would change the cost, and record all neurons for all of its samples.
        is_split = counts_cost and model.shard_size < min(len(X), model.backend_shard_size)
        parts = (X[: model.shard_size], X[model.shard_size :]) if is_split else (X,)
        responses: Iterator[Activity] = chain(*map(model.simulate, parts))
        network = NetworkCost()
        with network.measure(records_neurons=True) if counts_cost else nullcontext():
            first_shard = list(islice(responses, model.shard_size))  # simulated in this process
        responses = chain(first_shard, responses)
        stored = list(islice(responses, MAX_RESPONSES))
        indices, build = model.decode_predictions(chain(stored, responses)), model.seconds_["build"]
        seconds = {"build": build, "test": perf_counter() - start - (build - previous_build)}
        if counts_cost:
            rows = X[: len(first_shard)].reshape(len(first_shard), -1)
            origin["cost"] = build_classifier_cost(model, network, rows, first_shard)
        return cls(model, y, to_class_labels(indices, model.classes_), stored, seconds, **origin)

    @property
    def source_indices(self) -> list[int]:
        """The row index of each sample in the data source."""
        return list(range(len(self.labels))) if self.indices is None else self.indices.tolist()

    @property
    def has_prediction(self) -> np.ndarray:
        """A mask of the samples that have a prediction."""
        return self.predictions != self.model.no_answer_

    @property
    def is_correct(self) -> np.ndarray:
        """A mask of the correctly classified samples."""
        return self.predictions == self.labels

    def compute_metrics(self) -> dict[str, Any]:
        """Return the scores for metrics.json."""
        return compute_scores(self.labels, self.predictions) | {
            "accuracy_interval": compute_wilson_interval(self.is_correct),
            "scored_on": self.scored_on,
            "n_test": len(self.labels),
            "no_answer": int(np.count_nonzero(~self.has_prediction)),
            **getattr(self.model, "get_rule_metrics", dict)(),
        }

    def compute_accuracy_at(self, time: float) -> tuple[float, float]:
        """Return the accuracy and the fraction with a prediction, `time` ms after the onset."""
        indices = self.model.decode_predictions_at(self.responses, time)
        is_correct = to_class_labels(indices, self.model.classes_) == self.labels[: len(indices)]
        return float(is_correct.mean()), float(np.mean(indices != NO_ANSWER))

    @cached_property
    def accuracy_over_time(self) -> np.ndarray:
        """Rows of time in ms, accuracy and fraction with a prediction, including the rest."""
        during = np.linspace(0, self.model.duration, TIME_POINTS + 1)
        after = self.model.duration + self.model.rest * np.array([0.1, 0.25, 0.5, 1])
        return np.array([(time, *self.compute_accuracy_at(time)) for time in (*during, *after)])

    def compute_silent_fraction(self) -> float:
        """Return the fraction of samples without an output spike."""
        return float(np.mean([not len(r[self.model.output].ids) for r in self.responses]))

    def compute_tied_fraction(self) -> float:
        """Return the fraction of samples with output spikes for which the vote rule is tied."""
        responses = self.responses
        if self.model.vote == "count":  # remove the spike times, which resolve ties
            responses = [{k: Spikes(s.ids, 0 * s.times) for k, s in r.items()} for r in responses]
        is_undecided = self.model.decode_predictions(responses) == NO_ANSWER
        return max(float(is_undecided.mean()) - self.compute_silent_fraction(), 0)
