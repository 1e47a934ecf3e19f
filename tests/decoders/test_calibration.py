import numpy as np
import pytest
from scipy.special import softmax

from snnexp.decoders.calibration import compute_probabilities, fit_temperature, resolve_ties
from snnexp.decoders.readout import LinearReadout, predict_left_out


@pytest.mark.parametrize("temperature", [0.01, 30.0])
def test_fit_recovers_temperature_of_generated_labels(temperature):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 4))
    y = rng.multinomial(1, softmax(logits, axis=1)).argmax(axis=1)
    assert fit_temperature(logits * temperature, y) == pytest.approx(temperature, rel=0.05)


def test_separable_scores_give_rule_of_succession():
    y = np.arange(8) % 2
    scores = np.eye(2)[y]
    probabilities = compute_probabilities(scores, fit_temperature(scores, y))
    assert probabilities.max(axis=1) == pytest.approx(9 / 10, abs=1e-4)


def test_resolve_ties_changes_only_winners_that_do_not_lead():
    scores = resolve_ties(np.array([[2, 2, 0], [1, 3, 0], [2, 2, 0]]), np.array([1, 1, -1]))
    assert scores[0].argmax() == 1
    assert scores[1:].tolist() == [[1, 3, 0], [2, 2, 0]]


def test_left_out_prediction_equals_refit_without_the_row():
    rng = np.random.default_rng(0)
    X, targets = rng.normal(size=(12, 20)), 3 + rng.normal(size=(12, 2))
    expected = LinearReadout.fit(X[1:], targets[1:], 0.5)(X[0])
    assert predict_left_out(X, targets, 0.5)[0][0] == pytest.approx(expected)
