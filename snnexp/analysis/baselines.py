"""Standard scikit-learn classifiers with default settings, scored on the network's split."""

import warnings
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from snnexp.analysis.metrics import compute_scores
from snnexp.datasets import Split
from snnexp.datasets.spike_trains.binning import count_raster_spikes

BASELINE_NAMES = {
    "nearest_neighbours": "5 nearest neighbours",
    "logistic_regression": "logistic regression",
    "naive_bayes": "naive Bayes",
    "commonest_class": "most frequent class",
}
MAX_TRAIN, MAX_TEST = 5000, 2000  # larger splits are truncated, which bounds the run time
MAX_VALUES, MIN_ROWS = 4_000_000, 100


def compute_baselines(data: Split) -> dict[str, dict[str, Any]]:
    """Return the scores and sample counts of each baseline; empty with fewer than two classes."""
    if (raster := (data.schema or {}).get("raster")) and len(data.X_train):
        # These models cannot generalise over single time steps.
        parts = data.X_train[:MAX_TRAIN], data.X_test[:MAX_TEST]
        train, test = (count_raster_spikes(X, raster["packed"]) for X in parts)
        data = data._replace(X_train=train, X_test=test)
    max_rows = max(MAX_VALUES // data.X_test[0].size, MIN_ROWS)
    y_train, y_test = data.y_train[:MAX_TRAIN][:max_rows], data.y_test[:MAX_TEST][:max_rows]
    if len(np.unique(y_train)) < 2:
        return {}
    train, test = _standardize_samples(data.X_train[: len(y_train)], data.X_test[: len(y_test)])
    neighbours = KNeighborsClassifier(min(5, len(y_train)))
    models = neighbours, LogisticRegression(), GaussianNB(), DummyClassifier()
    sizes = {"n_train": len(y_train), "n_test": len(y_test)}
    # Untuned models may not converge, and constant features cause divisions by zero.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return {
            key: compute_scores(y_test, model.fit(train, y_train).predict(test)) | sizes
            for key, model in zip(BASELINE_NAMES, models, strict=True)
        }


def _standardize_samples(train: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
    """Return flat rows, standardized on `train`. The pixels of an image share one scale."""
    deviation = train.std(axis=None if train.ndim > 2 else 0, dtype=float)
    mean, scale = train.mean(axis=0, dtype=float), np.where(deviation > 0, deviation, 1)
    return [((X - mean) / scale).reshape(len(X), -1).astype(np.float32) for X in (train, test)]
