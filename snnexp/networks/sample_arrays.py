"""Conversion of the samples and labels that a user passes to a classifier."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from snnexp.datasets.notes import format_values
from snnexp.errors import InputError


def flatten_samples(X: Any) -> tuple[Any, tuple[int, ...]]:
    """Return `X` with one row per sample, and the shape of a sample."""
    array = X if hasattr(X, "shape") else np.asarray(X)
    shape = tuple(array.shape[1:])
    return np.reshape(array, (len(array), -1)) if len(shape) > 1 else X, shape


def list_classes(y: Any) -> np.ndarray:
    """Return the sorted distinct labels; objects become strings."""
    y = np.asarray(y)
    return np.unique(y.astype(str) if y.dtype == object else y)


def to_class_indices(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the index of each label in the sorted `classes`, which must contain it."""
    y = y.astype(str) if y.dtype == object else y
    if unknown := format_values(sorted(set(np.unique(y).tolist()) - set(classes.tolist()))):
        raise InputError(
            f"The model cannot add the classes {unknown} to its own, {format_values(classes)}."
        )
    return np.searchsorted(classes, y)


@contextmanager
def reraise_as_input_error() -> Iterator[None]:
    """Convert the ValueError of scikit-learn's validation, which a user can fix."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error
