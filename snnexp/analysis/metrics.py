"""Classification scores. A missing prediction counts as incorrect."""

from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import matthews_corrcoef


def compute_scores(labels: np.ndarray, predictions: np.ndarray) -> dict[str, Any]:
    """Return the accuracy and Gorodkin's R_K, the multi-class Matthews correlation."""
    # With one class, R_K is 0 and scikit-learn would warn.
    r_k = matthews_corrcoef(labels, predictions) if len(np.unique(labels)) > 1 else 0
    return {"accuracy": float(np.mean(labels == predictions)), "r_k": float(r_k)}


def compute_wilson_interval(mask: np.ndarray) -> tuple[float, float]:
    """Return the 95 % Wilson confidence interval for the fraction of true values in `mask`."""
    low, high = binomtest(int(mask.sum()), len(mask)).proportion_ci(method="wilson")
    return float(low), float(high)


def compute_confusion(
    labels: np.ndarray, predictions: np.ndarray, has_prediction: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes that occur, and the counts with shape (classes, classes + 1).

    Rows are true classes and columns are predictions. The last column counts missing predictions.
    """
    classes = np.union1d(labels, predictions[has_prediction])
    columns = np.where(has_prediction, np.searchsorted(classes, predictions), len(classes))
    counts = np.zeros((len(classes), len(classes) + 1), int)
    np.add.at(counts, (np.searchsorted(classes, labels), columns), 1)
    return classes, counts


@np.errstate(invalid="ignore")
def compute_class_scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return the recall, precision and F1 of each class of a confusion matrix; NaN if undefined."""
    correct, actual, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)[:-1]
    f1 = 2 * correct / (actual + predicted)
    return {"recall": correct / actual, "precision": correct / predicted, "F1": f1}
