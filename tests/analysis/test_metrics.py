import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_fscore_support

from snnexp.analysis.metrics import (
    compute_class_scores,
    compute_confusion,
    compute_scores,
    compute_wilson_interval,
)


@pytest.mark.parametrize(
    ("correct", "n", "expected"), [(81, 263, (0.2553, 0.3662)), (0, 20, (0.0, 0.1611))]
)
def test_wilson_interval_matches_closed_form(correct, n, expected):
    z, p = 1.959964, correct / n
    centre, half = p + z**2 / (2 * n), z * np.sqrt(p * (1 - p) / n + z**2 / (4 * n**2))
    closed_form = np.array([centre - half, centre + half]) / (1 + z**2 / n)
    assert compute_wilson_interval(np.arange(n) < correct) == pytest.approx(closed_form, abs=1e-6)
    assert closed_form == pytest.approx(expected, abs=1e-4)


def test_r_k_of_two_classes_is_matthews_correlation():
    labels, predictions = (
        np.repeat([1, 1, 0, 0], [6, 2, 1, 3]),
        np.repeat([1, 0, 1, 0], [6, 2, 1, 3]),
    )
    r_k = (6 * 3 - 1 * 2) / np.sqrt(7 * 8 * 4 * 5)
    assert compute_scores(labels, predictions) == pytest.approx({"accuracy": 0.75, "r_k": r_k})


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-1, 5)), min_size=1))
def test_class_scores_match_scikit_learn_with_missing_predictions(pairs):
    labels, predictions = np.transpose(pairs)
    classes, counts = compute_confusion(labels, predictions, predictions != -1)
    expected = precision_recall_fscore_support(
        labels, predictions, labels=classes, zero_division=np.nan
    )
    scores = compute_class_scores(counts)
    np.testing.assert_allclose([scores[k] for k in ("precision", "recall", "F1")], expected[:3])
    assert counts[:, -1].sum() == np.count_nonzero(predictions == -1)
