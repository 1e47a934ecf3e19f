"""Assigns the graph's outputs to the classes of the data."""

from collections.abc import Sequence

import numpy as np

from snnexp.decoders import NO_ANSWER
from snnexp.errors import InputError


def assign_outputs(
    classes: np.ndarray, output_count: int, names: Sequence[str | int] | None
) -> np.ndarray:
    """Return the index in `classes` of each output, or NO_ANSWER for a class that the data lack.

    `names` lists the label of each output, if the user gave them.
    """
    keys = [_normalize_label(label) for label in classes.tolist()]
    numbers = [key for key in keys if isinstance(key, int)]
    if names is not None:
        order = [_normalize_label(name) for name in names]
    elif len(numbers) < len(keys):
        order = keys
    elif min(numbers) >= 0 and max(numbers) < output_count:
        order = list(range(output_count))
    else:
        order = [*sorted(numbers)]
    if len(order) != output_count:
        subject = "the data" if names is None else "network.classes"
        raise InputError(
            f"The graph scores {output_count} classes, but {subject} has {len(order)}. Set "
            "network.classes to the label of each output, or set network.neurons_per_class."
        )
    if len(set(keys)) < len(keys):
        raise InputError(f"Two labels spell the same number: {classes.tolist()}.")
    if missing := [key for key in keys if key not in order]:
        raise InputError(f"network.classes lacks the label {missing[0]!r} of the data.")
    return np.array([keys.index(key) if key in keys else NO_ANSWER for key in order])


def _normalize_label(label: object) -> str | int:
    """Return an integer for a label that spells one, as the name of a directory may."""
    text = str(label).removesuffix(".0") if isinstance(label, float) else str(label)
    return int(text) if text.removeprefix("-").isdecimal() else text
