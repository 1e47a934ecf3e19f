import numpy as np
import pytest

from snnexp.analysis import evaluation
from snnexp.analysis.evaluation import Evaluation
from snnexp.errors import InputError


def test_accuracy_over_time_matches_the_vote(relay):
    # The classes tie at 11 ms; the second sample is decided at 21 ms and the third at 31 ms.
    X, y = np.array([[1, 0], [1, 2], [3, 2], [0, 0]]), np.array(["a", "b", "a", "a"])
    result = Evaluation.from_samples(relay(), X, y)
    by_time = [result.compute_accuracy_at(time)[0] for time in (10, 11, 20, 21, 31)]
    assert by_time == [0, 0.25, 0.25, 0.5, 0.75]
    assert result.accuracy_over_time[-1].tolist() == [70, 0.75, 0.75]
    assert result.compute_metrics()["no_answer"] == 1


def test_tied_and_silent_samples_are_counted_separately(relay):
    X = np.array([[2, 2], [0, 0], [0, 0], [1, 0]])
    result = Evaluation.from_samples(relay(), X, np.array(["a"] * 4))
    assert (result.compute_tied_fraction(), result.compute_silent_fraction()) == (0.25, 0.5)


def test_all_samples_are_scored_and_stored_responses_are_bounded(relay, monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_RESPONSES", 3)
    X = np.random.default_rng(0).integers(4, size=(20, 2))
    result = Evaluation.from_samples(relay(), X, np.array(["a"] * 20))
    assert len(result.responses) == 3
    assert result.predictions.tolist() == relay().predict(X).tolist()


def test_data_without_known_classes_is_rejected(relay):
    with pytest.raises(InputError, match="none of the model's classes"):
        Evaluation.from_samples(relay(), np.ones((1, 2)), np.array(["z"]))
