"""dataset=table: one sample per row of a table file."""

import re
from math import prod
from typing import Any, Literal

import numpy as np

from snnexp.datasets.notes import format_values, logger
from snnexp.datasets.samples import Samples, Schema
from snnexp.datasets.splits import are_split_names, parse_split_marks
from snnexp.datasets.tabular.columns import Column
from snnexp.datasets.tabular.dataset import Name, TabularDataset
from snnexp.datasets.tabular.features import (
    FeatureColumns,
    encode_features,
    fit_features,
    is_identifier,
)
from snnexp.datasets.tabular.reader import TableReader
from snnexp.datasets.tabular.typed_files import LIBSVM_LABEL
from snnexp.errors import InputError

Names = list[Name] | Name | None


class Table(TabularDataset, name="table"):
    """A table with one sample per row. Samples have shape (features,).

    Text columns are one-hot encoded. Identifier, constant and unnamed columns are left out.
    """

    label: Name | None = None
    """Column of class labels: a name, or a position such as -1. LIBSVM files need none."""
    split: Name | None = None
    """Column of "train" and "test". None detects a column that holds only these values."""
    group_by: Name | None = None
    """Column of groups, such as patients, whose rows stay on one side of the split."""
    ignore: Names = None
    """Columns to leave out."""
    categorical: Names = None
    """Columns to one-hot encode even if their values are numbers."""
    keep: Names = None
    """Columns to use even if they look like identifiers."""
    missing: Literal["fill", "refuse"] = "fill"
    """Whether a missing number is filled with the training median, or is an error."""

    def read_for(self, schema: Schema, labelled: bool) -> Samples:
        features = schema.get("features", [])
        feature_names = [feature["name"] for feature in features]
        reader = self.open_table(self.source, feature_names + _list_names(self.label))
        roles = self._find_role_columns(reader, schema) if labelled else {}
        if features:
            sources = _match_columns(reader, feature_names, schema.get("layout"), roles)
            text_names = [sources[f["name"]] for f in features if "categories" in f]
        else:
            excluded = {*roles.values(), *self._get_columns(reader, "ignore")}
            labels = [LIBSVM_LABEL] if reader.naming == "index" else _list_names(self.label)
            excluded.update(reader.select_column(name) or name for name in labels)
            sources = {name: name for name in reader.names if name not in excluded}
            text_names = self._get_columns(reader, "categorical")
            if not schema:  # a model without column names takes numbers
                text_names += filter(None, map(reader.find_column, reader.categorical))
        names = [*sources.values(), *roles.values()]
        columns = reader.read_columns(names, {*text_names, *roles.values()})
        indices = reader.get_row_indices()
        X = FeatureColumns({name: columns[sources[name]] for name in sources}, len(indices))
        if not features:
            _drop_identifiers(X.by_name, keep=text_names + self._get_columns(reader, "keep"))
            X.split = roles.get("split") or _pop_split_column(X.by_name)
            X.group_by = roles.get("group_by")
            X.layout = {"naming": reader.naming, "label": roles.get("label")}
            X.layout["columns"] = reader.get_all_names()
            roles |= {"split": X.split} if X.split and labelled else {}
        values = {role: columns[name].get_labels() for role, name in roles.items()}
        if labelled and reader.naming == "position":
            values["label"] = _expand_exponents(values["label"])
        is_test = parse_split_marks(values["split"]) if "split" in values else None
        return Samples(X, values.get("label"), is_test, values.get("group_by"), indices=indices)

    def fit_schema(self, X: FeatureColumns, train: np.ndarray) -> Schema:
        roles = {"split": X.split, "group_by": X.group_by}
        return {"features": fit_features(X, train), **roles, "layout": X.layout}

    def prepare(self, X: FeatureColumns, schema: Schema) -> np.ndarray:
        if not (features := schema.get("features")):
            features, names = [{"name": name} for name in X.by_name], format_values(X.by_name)
            if len(features) != prod(schema["shape"]):
                raise InputError(
                    f"The model takes {prod(schema['shape'])} values per sample, but the table has "
                    f"{len(features)}: {names}. dataset.ignore leaves columns out."
                )
            logger.warning(f"The model has no column names, so columns are used in order: {names}.")
        return encode_features(X, features, fill=self.missing == "fill")

    def _find_role_columns(self, reader: TableReader, schema: Schema) -> dict[str, str]:
        """Return the names of the label, split and group columns, by setting."""
        label = LIBSVM_LABEL if reader.naming == "index" else self.label
        if label is None:
            names = format_values(reader.names, 40)
            raise InputError(f"Set dataset.label to the class column of {reader.path}: {names}.")
        roles = {"label": reader.get_column(str(label), "label")}
        for role in ("split", "group_by"):
            for name in _list_names(getattr(self, role) or schema.get(role)):
                # These columns are optional in new data for a saved model.
                match = reader.select_column(name) if schema else reader.get_column(name, role)
                if match:
                    roles[role] = match
        return roles

    def _get_columns(self, reader: TableReader, setting: str) -> list[str]:
        return [reader.get_column(name, setting) for name in _list_names(getattr(self, setting))]


def _list_names(names: Names) -> list[str]:
    return [] if names is None else list(map(str, names if isinstance(names, list) else [names]))


def _expand_exponents(labels: np.ndarray) -> np.ndarray:
    """Convert labels that are all in the default format of numpy.savetxt to numbers."""
    names, codes = np.unique(labels, return_inverse=True)
    is_numeric = all(re.fullmatch(r"-?\d\.\d+e[+-]\d+", name) for name in names.tolist())
    return names.astype(float)[codes] if is_numeric else labels


def _match_columns(
    reader: TableReader, names: list[str], layout: dict[str, Any] | None, roles: dict[str, str]
) -> dict[str, str]:
    """Return the file's column name for each of the model's `names`."""
    layout = layout or {"naming": "header", "label": None, "columns": names}
    namings = reader.naming, layout["naming"]
    if namings.count("index") == 1:
        raise InputError(
            f"Only one of {reader.path} and the model's training file is in LIBSVM format, so "
            "their columns cannot be matched."
        )
    if "position" in namings:
        return _match_positions(reader, names, layout, roles)
    return _match_names(reader, names)


def _match_positions(
    reader: TableReader, names: list[str], layout: dict[str, Any], roles: dict[str, str]
) -> dict[str, str]:
    """Match the columns of the training file in order, with or without its label column."""
    columns, label = reader.get_all_names(), layout["label"]
    unlabelled = [name for name in layout["columns"] if name != label]
    if roles:
        columns = [name for name in columns if name != roles["label"]]
    for expected in [unlabelled] if roles else [layout["columns"], unlabelled, names]:
        if len(expected) == len(columns):
            if reader.naming != layout["naming"] or expected not in (layout["columns"], names):
                logger.warning(f"Columns are matched by position to {format_values(expected, 40)}.")
            sources = dict(zip(expected, columns, strict=True))
            return {name: sources[name] for name in names}
    raise InputError(
        f"{reader.path} has {len(reader.get_all_names())} columns, but the model's training file "
        f"had {len(unlabelled)} and a label. Without a header, columns must be in the same order."
    )


def _match_names(reader: TableReader, names: list[str]) -> dict[str, str]:
    """Match columns by name. An exact match takes precedence."""
    matches = {name: match for name in names if (match := reader.find_column(name))}
    exact = {name for name, match in matches.items() if name == match}
    if missing := [
        n for n in names if n not in matches or (n not in exact and matches[n] in exact)
    ]:
        raise InputError(
            f"{reader.path} lacks columns that the model needs: {format_values(missing)}. "
            f"Its header, on line {reader.header_line}, has {format_values(reader.names)}."
        )
    return matches


def _drop_identifiers(columns: dict[str, Column], keep: list[str]) -> None:
    names = [name for name in columns if name not in keep and is_identifier(columns[name])]
    for name in names:
        del columns[name]
    if names:
        logger.warning(
            f"Left out, as identifiers or free text: {format_values(names)}. dataset.keep uses "
            "such a column; dataset.group_by keeps its equal values on one side of the split."
        )


def _pop_split_column(columns: dict[str, Column]) -> str | None:
    for name, column in columns.items():
        if not column.has_numbers and are_split_names(column.words):
            logger.warning(f"Column '{name}' defines the split. dataset.ignore={name} disables it.")
            return columns.pop(name).name
    return None
