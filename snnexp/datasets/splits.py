"""Splitting samples into training and test rows, and selecting classes and subsets."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from snnexp.component import Component
from snnexp.datasets.duplicates import find_first_copies, has_few_distinct_samples
from snnexp.datasets.folds import select_fold
from snnexp.datasets.labels import normalize_text
from snnexp.datasets.notes import format_values, logger
from snnexp.datasets.samples import Samples
from snnexp.errors import InputError, build_unknown_name_error
from snnexp.utils.rng import build_rng

RowSplit = tuple[np.ndarray, np.ndarray]  # the indices of the training rows and of the test rows

TRAIN, TEST = {"train", "training"}, {"test", "testing"}
VALIDATION = {"val", "valid", "validation", "dev"}


class Splitter(Component, abstract=True):
    """The split settings that every data set has, and the rows that they select."""

    n_train: PositiveInt | None = None
    """Number of training samples, as a stratified subset. None uses all."""
    n_test: PositiveInt | None = None
    """Number of test samples, as a stratified subset. None uses all."""
    classes: list[int | float | str] | None = None
    """Labels to keep. None keeps all."""
    folds: Annotated[int, Field(ge=2)] = 5
    """Number of stratified folds, for validation and for data without a predefined split."""
    fold: NonNegativeInt = 0
    """Zero-based index of the fold that is tested."""
    validate: bool = False
    """Score on one fold of the training samples instead of the test set, for tuning."""
    split_seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seed of the folds and subsets."""
    group_duplicates: bool | None = None
    """Keep identical samples on one side of a generated split. None: unless few are distinct."""
    test_seen: bool = False
    """Allow a saved model to be tested on samples that it was trained on."""

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if self.fold >= self.folds:
            raise InputError(f"dataset.fold must be below {self.folds} (folds); got {self.fold}.")

    def should_group_duplicates(self, samples: Samples) -> bool:
        """Return whether a split is generated and may keep identical samples together."""
        return self.group_duplicates is not False and (samples.is_test is None or self.validate)

    def find_duplicates(self, samples: Samples) -> np.ndarray | None:
        """Return the index of each sample's first copy, or None if the split is by row."""
        X, y = samples.X, samples.y
        if not self.should_group_duplicates(samples) or not X.size:
            return None
        first_copies = find_first_copies(X)
        if (distinct_count := np.count_nonzero(first_copies == np.arange(len(X)))) == len(X):
            return None
        summary = f"{distinct_count:,} of the {len(X):,} samples are distinct"
        if not self.group_duplicates and has_few_distinct_samples(X, y, first_copies, self.folds):
            logger.warning(
                f"Only {summary}, so test samples repeat training samples, and the score does not "
                "measure generalisation to new values."
            )
            return None
        logger.warning(f"{summary}. Identical samples stay on one side of the split.")
        return first_copies

    def split_rows(self, samples: Samples, first_copies: np.ndarray | None = None) -> RowSplit:
        """Return the training and test row indices. Rows with one first copy stay together."""
        y, groups = samples.y, samples.groups

        def hold_out_fold(rows: np.ndarray) -> RowSplit:
            row_groups, copies = (None if v is None else v[rows] for v in (groups, first_copies))
            mask = select_fold(y[rows], row_groups, self.folds, self.fold, self.split_seed, copies)
            return rows[~mask], rows[mask]

        if samples.is_test is None:
            train, test = hold_out_fold(np.arange(len(y)))
        else:
            train, test = np.flatnonzero(~samples.is_test), np.flatnonzero(samples.is_test)
            if groups is not None and len(both := np.intersect1d(groups[train], groups[test])):
                raise InputError(f"The predefined split divides the groups {format_values(both)}.")
        if self.validate:
            train, test = hold_out_fold(train)
        train, test = self.filter_classes(train, y), self.filter_classes(test, y)
        return self.select_subset(train, y, "n_train"), self.select_subset(test, y, "n_test")

    def filter_classes(
        self, rows: np.ndarray, y: np.ndarray, optional_classes: Sequence[Any] = ()
    ) -> np.ndarray:
        """Return the `rows` with a label in `classes`. `y` may lack only `optional_classes`."""
        if self.classes is None:
            return rows
        by_name = {str(label): label for label in np.unique(y).tolist()}
        names = [normalize_text(str(name)) for name in self.classes]
        for name in set(names) - by_name.keys() - set(map(str, optional_classes)):
            raise build_unknown_name_error("class", name, by_name)
        return rows[np.isin(y[rows], [by_name[name] for name in names if name in by_name])]

    def select_subset(self, rows: np.ndarray, y: np.ndarray, setting: str) -> np.ndarray:
        """Return `n_train` or `n_test` of `rows`, shuffled so that every prefix is stratified."""
        size, rng = getattr(self, setting), build_rng(self.split_seed, setting)
        if not len(rows):
            raise InputError(f"The split leaves no samples to {setting.removeprefix('n_')} on.")
        if len(rows) < (size or 0):
            raise InputError(f"dataset.{setting} needs {size} samples, but there are {len(rows)}.")
        _, codes, counts = np.unique(y[rows], return_inverse=True, return_counts=True)
        positions = np.empty(len(rows))
        for code, count in enumerate(counts):
            positions[codes == code] = (rng.permutation(count) + rng.random(count)) / count
        return rows[np.argsort(positions)[:size]]


def are_split_names(names: Collection[str]) -> bool:
    """Return whether `names` denote training, test and at most a validation part."""
    parts = {name.lower() for name in names}
    return bool(parts & TRAIN and parts & TEST) and parts <= TRAIN | TEST | VALIDATION


def parse_split_marks(marks: np.ndarray) -> np.ndarray:
    """Return a mask that is True where `marks` denotes a test sample."""
    marks = np.strings.lower(marks.astype(str))
    parts = set(np.unique(marks).tolist())
    if unknown := format_values(sorted(parts - TRAIN - TEST - VALIDATION)):
        raise InputError(f"Split values must be 'train' or 'test', not {unknown}.")
    if parts & VALIDATION:
        logger.warning("Rows marked as validation are used for training. See dataset.validate.")
    return np.isin(marks, list(TEST))
