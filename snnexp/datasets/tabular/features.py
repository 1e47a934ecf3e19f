"""Converting columns to features: median imputation for numbers, one-hot codes for text."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from snnexp.datasets.labels import log_similar_names, normalize_name
from snnexp.datasets.limits import validate_array_size
from snnexp.datasets.notes import format_values, logger
from snnexp.datasets.tabular.columns import Column
from snnexp.errors import InputError

Feature = dict[str, Any]  # a column's "name", and its "fill" value or its "categories"

MAX_CATEGORIES = 100
SENTINELS = (-99, -999, -9999)
_ID_NAME = re.compile(r"(.* )?(id|uuid|identifier)|id .*|unnamed: \d+|patient|subject|participant")
_SERIAL_NAME = re.compile(r"(.* )?(index|idx|no|nr|number|code|key|row|sample|record|case|#)")
_FORMATTED_NUMBER = re.compile(
    r"[-+(<>~€$£¥ ]*\d[\d.,' ]*(e[+-]?\d+)?( ?[%€$£¥)-]| ?°\w?| [^\W\d]{1,4})?"
)
_ADVICE = (
    "Correct it, or add the column to dataset.ignore or dataset.categorical, "
    "or the value to dataset.missing_marks."
)


@dataclass
class FeatureColumns:
    """The feature columns of a table, the names of its split and group columns, and its layout."""

    by_name: dict[str, Column]
    row_count: int
    split: str | None = None
    group_by: str | None = None
    layout: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.row_count


def is_identifier(column: Column) -> bool:
    """Return whether the name and values suggest identifiers or free text. Labels are not used."""
    numbers = column.numbers[~np.isnan(column.numbers)]
    if (numbers != np.round(numbers)).any():
        return False
    words = [word for word in column.words if not _FORMATTED_NUMBER.fullmatch(word)]
    row_count, distinct = len(column.numbers), len(np.unique(numbers)) + len(words)
    name = normalize_name(re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", " ", column.name))
    if _ID_NAME.fullmatch(name) or (_SERIAL_NAME.fullmatch(name) and distinct > 0.9 * row_count):
        return distinct > 0
    if len(words) > len(numbers):
        return len(words) > min(MAX_CATEGORIES, max(row_count / 2, 5))
    if distinct < row_count or len(numbers) < 10:
        return False
    is_serial = (np.diff(numbers) > 0).all() or 1e6 <= numbers.min() > numbers.max() / 10
    return bool(np.ptp(numbers) == row_count - 1 or (row_count >= 30 and is_serial))


def fit_features(columns: FeatureColumns, train: np.ndarray) -> list[Feature]:
    """Return a feature for each column that varies over the row indices `train`."""
    features = {name: _fit_feature(column, train) for name, column in columns.by_name.items()}
    if names := format_values(name for name, feature in features.items() if not feature):
        logger.warning(f"Left out, as empty or constant in the training rows: {names}.")
    if not any(features.values()):
        raise InputError("No column is left to use as a feature.")
    if names := format_values(name for name in features if "categories" in features[name]):
        logger.warning(f"Read as categories, with one feature per value: {names}.")
    return list(filter(None, features.values()))


def _fit_feature(column: Column, train: np.ndarray) -> Feature:
    """Return the feature of `column`, or an empty dictionary if it is constant or empty."""
    if column.has_numbers:
        values = column.get_numbers(_ADVICE, allow_missing=True)[train]
        values = values[~np.isnan(values)]
        if not len(values) or (minimum := values.min()) == values.max():
            return {}
        if minimum in SENTINELS:
            logger.warning(
                f"Column '{column.name}' has {minimum:g}, which is used as a number. "
                f"If it denotes a missing value, add 'dataset.missing_marks=[{minimum:g}]'."
            )
        return {"name": column.name, "fill": float(np.median(values))}
    if not (words := column.words):
        return {}
    formatted = list(filter(_FORMATTED_NUMBER.fullmatch, words))
    if not column.is_text and 2 * len(formatted) > len(words):
        raise column.build_error(formatted[0], f"which is not a plain number. {_ADVICE}")
    texts = column.texts[train].unique()
    categories = sorted({"" if column.is_missing(text) else text for text in texts})
    log_similar_names(f"In column '{column.name}', the values", categories)
    return {"name": column.name, "categories": categories} if len(categories) > 1 else {}


def encode_features(columns: FeatureColumns, features: list[Feature], fill: bool) -> np.ndarray:
    """Return a float array of shape (rows, features). Unless `fill`, reject missing numbers."""
    widths = [len(feature.get("categories", [None])) for feature in features]
    validate_array_size("The table", len(columns), sum(widths), 8, "Set dataset.ignore.")
    X, missing_counts = np.zeros((len(columns), sum(widths))), {}
    for feature, start in zip(features, np.cumsum([0, *widths[:-1]]), strict=True):
        column = columns.by_name[feature["name"]]
        if "categories" in feature:
            indices = _get_category_indices(column, feature["categories"])
            X[np.flatnonzero(indices >= 0), start + indices[indices >= 0]] = 1
            continue
        advice = "The model requires numbers in this column."
        X[:, start] = values = column.get_numbers(advice, fill and "fill" in feature)
        if (is_missing := np.isnan(values)).any():
            if is_missing.all() and len(values) > 1:
                raise InputError(f"Column '{column.name}' is empty, but the model requires it.")
            X[is_missing, start], missing_counts[column.name] = feature["fill"], is_missing.sum()
    if missing_counts:
        logger.warning(
            f"{sum(missing_counts.values()):,} missing values in {format_values(missing_counts)} "
            "are filled with the training median. dataset.missing=refuse rejects them instead."
        )
    return X


def _get_category_indices(column: Column, categories: list[str]) -> np.ndarray:
    """Return the index in `categories` of each value of `column`, or -1 if it is absent."""
    lookup = {normalize_name(name): index for index, name in enumerate(categories)}
    lookup |= {name: index for index, name in enumerate(categories)}
    names = ["" if column.is_missing(text) else text for text in column.first_lines]
    indices = [lookup.get(name, lookup.get(normalize_name(name), -1)) for name in names]
    if new := format_values(name for name, index in zip(names, indices, strict=True) if index < 0):
        logger.warning(f"No training row has {new} in column '{column.name}'; encoded as zeros.")
    return np.array(indices)[column.texts.codes]
