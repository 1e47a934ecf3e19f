"""The records that data sets return, and their validation."""

from collections.abc import Sequence
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

from snnexp.datasets.labels import parse_labels
from snnexp.errors import InputError

Schema = dict[str, Any]  # how files are converted to arrays; fitted in training, saved in the model


class Samples(NamedTuple):
    """All samples of a data set, before the split.

    Attributes
    ----------
    X : array of shape (samples, ...), or any sequence that `Dataset.prepare` accepts
    y : array of shape (samples,)
        An integer or string label per sample.
    is_test : bool array of shape (samples,), optional
        The predefined split, if the data has one.
    groups : array of shape (samples,), optional
        Samples of one group stay on one side of a split.
    names : sequence of str, optional
        The `sample` column of predictions.csv.
    indices : int array of shape (samples,), optional
        Each sample's zero-based row in the source. The default is 0, 1, 2, ...
    """

    X: Any
    y: Any
    is_test: np.ndarray | None = None
    groups: np.ndarray | None = None
    names: Sequence[str] | None = None
    indices: np.ndarray | None = None

    def get_indices(self) -> np.ndarray:
        """Return each sample's zero-based row in the source."""
        return np.arange(len(self.X)) if self.indices is None else np.asarray(self.indices)


class Split(NamedTuple):
    """Training and test arrays.

    Attributes
    ----------
    X_train, X_test : arrays of shape (samples, ...)
        `X_train` is empty when a saved model is evaluated on new data.
    y_train, y_test : arrays of shape (samples,)
    schema : dict, optional
        The fitted preprocessing and the record of training samples, to be saved with the model.
    scored_on : {"test", "validation"}
        The split that `X_test` holds.
    test_indices, test_names : optional
        Each test sample's zero-based row in the source, and its name.
    """

    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    schema: Schema | None = None
    scored_on: Literal["test", "validation"] = "test"
    test_indices: np.ndarray | None = None
    test_names: Sequence[str] | None = None


class UnlabelledSamples(NamedTuple):
    """Prepared samples, their names (if any), and their zero-based rows in the source."""

    X: np.ndarray
    names: Sequence[str] | None
    indices: np.ndarray


def validate_samples(samples: Samples) -> Samples:
    """Return `samples` with `y`, `is_test` and `groups` as arrays of one value per sample."""
    X, y, is_test, groups, names, indices = Samples(*samples)
    y = parse_labels(y)
    is_test = None if is_test is None else np.asarray(is_test, bool)
    groups = None if groups is None else np.asarray(groups)
    if not len(X):
        raise InputError("The data has no samples.")
    for field, values in (("labels", y), ("split marks", is_test), ("groups", groups)):
        if values is not None and values.shape != (len(X),):
            raise InputError(f"There are {len(X):,} samples, but {field} of shape {values.shape}.")
    return Samples(X, y, is_test, groups, names, indices)


def validate_features(X: np.ndarray, schema: Schema) -> np.ndarray:
    """Return `X` in the sample shape of `schema`, or raise InputError unless it is finite."""
    if X.dtype.kind not in "biuf" or X.ndim == 0 or X.size == 0:
        raise InputError(f"Samples must be real numbers; got {X.dtype} of shape {X.shape}.")
    X = X.view(np.uint8) if X.dtype == bool else X
    if not np.isfinite([X.min(), X.max()]).all():
        index = np.argwhere(~np.isfinite(X))[0, 0]
        raise InputError(f"Sample {index}, counted from 0, has a missing or infinite value.")
    shape = X.shape[1:] or (1,)
    expected = tuple(schema.get("shape", shape))
    # A flat row can represent an image, but reshaping transposed axes would scramble it.
    axes, expected_axes = ([length for length in s if length > 1] for s in (shape, expected))
    is_flat = 1 in (len(axes), len(expected_axes))
    if prod(shape) != prod(expected) or not (is_flat or axes == expected_axes):
        raise InputError(f"The model takes samples of shape {expected}, but these have {shape}.")
    return X.reshape(len(X), *expected)
