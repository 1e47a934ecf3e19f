"""Class labels, as integers or strings, and the normalisation of names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from snnexp.datasets.limits import MAX_CLASSES
from snnexp.datasets.notes import format_values, logger
from snnexp.errors import InputError

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,14})(\.0+)?")  # "007" is a name


def normalize_text(text: str) -> str:
    """Return `text` in Unicode NFC, with whitespace collapsed and stripped."""
    return " ".join(unicodedata.normalize("NFC", text.replace("\0", "")).split())


def normalize_name(text: str) -> str:
    """Return a comparison key that also ignores case, underscores and a final period."""
    text = unicodedata.normalize("NFKC", text).replace("_", " ")
    return normalize_text(text).casefold().rstrip(".")


def parse_labels(values: Any) -> np.ndarray:
    """Return labels of shape (samples,): int64 if all are integers, otherwise strings."""
    labels = np.asarray(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(
            f"There must be one label per sample; got labels of shape {labels.shape}. "
            "If they are one-hot, save labels.argmax(axis=1)."
        )
    if labels.dtype.kind in "biu":
        return labels.astype(np.int64)
    if labels.dtype.kind == "S":
        labels = np.strings.decode(labels, "utf-8", "replace")
    spellings, codes = np.unique(labels.astype(str), return_inverse=True)
    names = [normalize_text(name) for name in spellings.tolist()]
    for code, name in enumerate(names):
        if not name or (labels.dtype.kind != "U" and name in ("nan", "None")):
            raise InputError(f"Sample {np.argmax(codes == code)}, counted from 0, has no label.")
    if all(map(_INTEGER.fullmatch, names)):
        return np.array([int(float(name)) for name in names], np.int64)[codes]
    return np.array(names)[codes]


def validate_classes(y: np.ndarray) -> None:
    """Raise InputError if `y` has fewer than two classes, or too many for classification."""
    classes = np.unique(y).tolist()
    if len(classes) < 2:
        raise InputError(f"Training requires two classes; got only {format_values(classes)}.")
    if len(classes) > min(MAX_CLASSES, max(len(y) // 2, 10)):
        raise InputError(
            f"The {len(y):,} labels have {len(classes):,} values ({format_values(classes, 3)}), "
            "which suggests measurements or identifiers. A classifier requires at most "
            f"{MAX_CLASSES:,} classes, with two samples each on average."
        )
    log_similar_names("The labels", map(str, classes))


def log_similar_names(subject: str, names: Iterable[str]) -> None:
    """Log `names` that differ only in spelling. They are not merged: "Aa" may differ from "AA"."""
    spellings = defaultdict(list)
    for name in names:
        spellings[normalize_name(name)].append(name)
    for similar in spellings.values():
        if len(similar) > 1:
            logger.warning(f"{subject} {format_values(similar)} look alike but are kept distinct.")


def cast_labels(y: np.ndarray, classes: list[Any]) -> np.ndarray:
    """Return `y` in the type of a model's `classes`, so that the two are comparable."""
    if isinstance(classes[0], str):
        return y.astype(str)
    if y.dtype.kind == "U":
        names = format_values(name for name in np.unique(y) if not _INTEGER.fullmatch(name))
        raise InputError(f"The model has numeric classes {format_values(classes)}; got {names}.")
    return y
