"""dataset=arrays: samples and labels in a NumPy, MATLAB or HDF5 file."""

from collections import Counter
from math import prod
from pathlib import Path
from typing import Literal

import numpy as np

from snnexp.datasets.array_files import open_arrays
from snnexp.datasets.array_files.stored import StoredArray
from snnexp.datasets.base import FileDataset
from snnexp.datasets.labels import parse_labels
from snnexp.datasets.limits import validate_array_size
from snnexp.datasets.notes import format_values, logger
from snnexp.datasets.samples import Samples, Schema
from snnexp.datasets.splits import parse_split_marks
from snnexp.errors import InputError, build_unknown_name_error

StoredArrays = dict[str, StoredArray]

DEFAULT_NAMES = {
    "features": ("x", "images", "data", "features"),
    "label": ("y", "labels", "label", "target", "targets"),
    "split": ("is_test", "split"),
    "class_names": ("class_names", "target_names"),
    "group_by": (),
}
PAIR_PATTERNS = ("{name}_{part}", "{part}_{name}", "{part}/{name}", "{name}{part}", "{part}{name}")


class Arrays(FileDataset, name="arrays"):
    """Samples of any shape in an .npz, .npy, MATLAB or HDF5 file, or a directory of .npy files.

    Each setting names an array. A pair such as x_train and x_test provides x and a split.
    """

    features: str | None = None
    """Array of samples. None finds X, images, data, features, or the only array."""
    label: str | int | None = None
    """Array of labels, or their column in a matrix of samples, such as -1 for the last. None finds
    y, labels, label, target or targets."""
    label_path: str | None = None
    """A second file with the labels, such as y.npy."""
    split: str | None = None
    """Array that is true or "test" for the test samples. None finds is_test or split."""
    group_by: str | None = None
    """Array of groups, whose samples stay on one side of the split."""
    class_names: str | None = None
    """Array with a name for each label from 0, or in MATLAB from 1. None finds class_names or
    target_names."""
    sample_axis: Literal["first", "last"] | None = None
    """Axis that runs over the samples. None: the first or, in a MATLAB file, the one that agrees
    with the labels."""

    def read_for(self, schema: Schema, labelled: bool) -> Samples:
        with open_arrays(self.source) as arrays:
            keys = self._find_keys(arrays, "features", required=True)
            y, label_lengths = self._read_labels(arrays, keys) if labelled else (None, None)
            X, lengths = self._read_features(arrays, keys, label_lengths, schema)
            if (column := self._get_label_column(arrays)) is not None:
                if labelled or X[:1].size != prod(schema.get("shape", [-1])):
                    X, y = _split_label_column(X, column)
            elif labelled and lengths != label_lengths:
                raise InputError(
                    f"{self.path} has {lengths} samples, but {label_lengths} labels. "
                    "If the samples are columns, set dataset.sample_axis=last."
                )
            if y is None or not labelled:
                return Samples(X, None)
            return self._add_annotations(Samples(X, y), arrays, lengths, training=not schema)

    def _add_annotations(
        self, samples: Samples, arrays: StoredArrays, lengths: list[int], training: bool
    ) -> Samples:
        """Add the split, groups and class names. `lengths` are those of the feature arrays."""
        optional, y = {}, samples.y
        for setting in ("split", "group_by", "class_names"):
            if keys := self._find_keys(arrays, setting, training and bool(getattr(self, setting))):
                optional[setting] = _read_arrays(self.path, _select_vectors(arrays, keys))[0]
        is_test = np.arange(len(y)) >= lengths[0] if len(lengths) == 2 else None
        if (marks := optional.get("split")) is not None:
            name = self._find_keys(arrays, "split", False)[0].rpartition("/")[2]
            is_logical = marks.dtype == (np.uint8 if _is_matlab(arrays) else bool)
            is_flag = name == "is_test" or (is_logical and marks.max(initial=0) <= 1)
            is_test = marks.astype(bool) if is_flag else parse_split_marks(marks)
        # Default class names apply to the default label array, not to a second one.
        has_default_labels = str(self.label or "y").lower() in DEFAULT_NAMES["label"]
        if "class_names" in optional and (self.class_names or has_default_labels):
            y = _apply_class_names(parse_labels(y), optional["class_names"], _is_matlab(arrays))
        indices = np.concatenate([np.arange(length) for length in lengths])
        return Samples(samples.X, y, is_test, optional.get("group_by"), indices=indices)

    def _get_label_column(self, arrays: StoredArrays) -> int | None:
        label = str(self.label)
        return int(label) if label.removeprefix("-").isdecimal() and label not in arrays else None

    def _read_labels(
        self, arrays: StoredArrays, feature_keys: list[str]
    ) -> tuple[np.ndarray | None, list[int] | None]:
        """Return the labels and the lengths of their parts, unless they are a column."""
        if self._get_label_column(arrays) is not None:
            return None, None
        if self.label_path is not None:
            with open_arrays(Path(self.label_path).expanduser()) as others:
                keys = list(others) if len(others) == 1 else self._find_keys(others, "label", True)
                return _read_arrays(self.label_path, _select_vectors(others, keys))
        if len(arrays) == 1:
            raise InputError(
                f"{self.path} has only the array {format_values(feature_keys)}. Set dataset.label "
                "to its label column, such as -1, or dataset.label_path to a file of labels."
            )
        keys = self._find_keys(arrays, "label", required=True)
        return _read_arrays(self.path, _select_vectors(arrays, keys))

    def _read_features(
        self, arrays: StoredArrays, keys: list[str], lengths: list[int] | None, schema: Schema
    ) -> tuple[np.ndarray, list[int]]:
        """Return the samples along the first axis. `lengths` are those of the labels, if known."""
        parts = {key: _flatten_vector(arrays[key]) if lengths else arrays[key] for key in keys}
        axis = self.sample_axis
        if axis is None and _is_matlab(arrays) and all(len(a.shape) > 1 for a in parts.values()):
            axis = self._find_sample_axis([a.shape for a in parts.values()], lengths, schema)
        if axis == "last":
            parts = {key: _move_last_axis(array) for key, array in parts.items()}
        return _read_arrays(self.path, parts)

    def _find_sample_axis(
        self, shapes: list[tuple[int, ...]], lengths: list[int] | None, schema: Schema
    ) -> Literal["first", "last"]:
        """Select the axis by the number of labels, or else by the model's sample size."""
        if lengths is not None:
            is_first, is_last = ([shape[axis] for shape in shapes] == lengths for axis in (0, -1))
        else:
            size = prod(schema.get("shape", [-1]))
            is_first, is_last = prod(shapes[0][1:]) == size, prod(shapes[0][:-1]) == size
        if is_first and is_last and shapes[0][0] > 1:
            raise InputError(
                f"{self.path} has an array of shape {shapes[0]}, whose samples may lie along "
                "either end. Set dataset.sample_axis=first or dataset.sample_axis=last."
            )
        if is_first or not is_last:
            return "first"
        logger.warning(f"The samples lie along the last axis of the array of shape {shapes[0]}.")
        return "last"

    def _find_keys(self, arrays: StoredArrays, setting: str, required: bool) -> list[str]:
        """Return the key of the array for `setting`, or the keys of its training and test parts."""
        name_setting = getattr(self, setting)
        # An array in a group is also found without the group's name, if that is unambiguous.
        key_by_name = {key.rpartition("/")[2].lower(): key for key in arrays}
        counts = Counter(key.rpartition("/")[2].lower() for key in arrays)
        key_by_name = {name: key for name, key in key_by_name.items() if counts[name] == 1}
        key_by_name |= {key.lower(): key for key in arrays} | {key: key for key in arrays}
        for name in DEFAULT_NAMES[setting] if name_setting is None else [str(name_setting)]:
            name, parts = name.removeprefix("/"), ("train", "test")
            pairs = ([p.format(name=name, part=part) for part in parts] for p in PAIR_PATTERNS)
            for names in [name], *pairs:
                keys = [key_by_name.get(n) or key_by_name.get(n.lower(), "") for n in names]
                if all(keys):
                    return keys
        if setting == "features" and name_setting is None and len(arrays) == 1:
            return list(arrays)
        if not required:
            return []
        if name_setting is not None:
            raise build_unknown_name_error(f"array for dataset.{setting}", name_setting, arrays)
        advice = " For spike times, use dataset=spikes." if "spikes/times" in arrays else ""
        choices = format_values(arrays)
        raise InputError(f"Set dataset.{setting} to an array of {self.path}: {choices}.{advice}")


def _is_matlab(arrays: StoredArrays) -> bool:
    return any(array.is_matlab for array in arrays.values())


def _select_vectors(arrays: StoredArrays, keys: list[str]) -> StoredArrays:
    return {key: _flatten_vector(arrays[key]) for key in keys}


def _flatten_vector(array: StoredArray) -> StoredArray:
    """Give one axis to a row or column vector of MATLAB."""
    if not (array.is_matlab and len(array.shape) == 2 and 1 in array.shape):
        return array
    return array._replace(shape=(prod(array.shape),), read=lambda: array.read().ravel())


def _move_last_axis(array: StoredArray) -> StoredArray:
    shape = array.shape[-1:] + array.shape[:-1]
    return array._replace(shape=shape, read=lambda: np.moveaxis(array.read(), -1, 0))


def _read_arrays(path: str | Path, parts: StoredArrays) -> tuple[np.ndarray, list[int]]:
    """Return the concatenated arrays and their lengths, after validating their declared sizes."""
    for key, array in parts.items():
        if array.problem:
            raise InputError(f"{path}: '{key}' {array.problem}.")
    shapes, subject = [array.shape for array in parts.values()], f"{path}: {format_values(parts)}"
    if not all(shapes) or len({shape[1:] for shape in shapes}) > 1:
        raise InputError(f"{subject} must have one sample shape; got {format_values(shapes)}.")
    lengths = [shape[0] for shape in shapes]
    itemsize = max(array.itemsize for array in parts.values())
    validate_array_size(subject, sum(lengths), prod(shapes[0][1:]), itemsize, "Use a subset.")
    values = [array.read() for array in parts.values()]
    return np.ascontiguousarray(values[0] if len(values) == 1 else np.concatenate(values)), lengths


def _split_label_column(X: np.ndarray, column: int) -> tuple[np.ndarray, np.ndarray]:
    if X.ndim != 2 or not -X.shape[1] <= column < X.shape[1]:
        raise InputError(f"dataset.label={column} is not a column of an array of shape {X.shape}.")
    return np.delete(X, column, axis=1), X[:, column].copy()


def _apply_class_names(y: np.ndarray, names: np.ndarray, is_matlab: bool) -> np.ndarray:
    if y.dtype.kind == "U":
        return y
    first = int(is_matlab and y.min(initial=1) >= 1)  # MATLAB counts from 1
    if not first <= y.min(initial=first) <= y.max(initial=first) < first + len(names):
        raise InputError(
            f"Got {len(names)} class names, but labels run from {y.min()} to {y.max()}."
        )
    return names[y - first]
