"""An array in a file, described before it is read."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class StoredArray(NamedTuple):
    """The declared shape and item size of an array, and a function that reads it.

    Attributes
    ----------
    problem : str or None
        Why the array cannot be read, as the end of a sentence that starts with its name.
    is_matlab : bool
        Whether MATLAB's conventions apply: vectors have two axes, and samples may be columns.
    """

    shape: tuple[int, ...]
    itemsize: int
    read: Callable[[], np.ndarray]
    problem: str | None = None
    is_matlab: bool = False


def describe_array(array: np.ndarray) -> StoredArray:
    """Describe an array that is already in memory."""
    return StoredArray(array.shape, array.itemsize, lambda: array)


def describe_unreadable(problem: str) -> StoredArray:
    """Describe a variable that is an error only if it is selected."""
    return describe_array(np.empty(0))._replace(problem=problem)
