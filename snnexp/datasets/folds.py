"""Stratified folds that keep groups and identical samples together."""

import warnings

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from snnexp.datasets.notes import format_values, logger
from snnexp.errors import InputError


def select_fold(
    y: np.ndarray,
    groups: np.ndarray | None,
    folds: int,
    fold: int,
    seed: int,
    first_copies: np.ndarray | None = None,
) -> np.ndarray:
    """Return a mask of shape (samples,) that is True for the rows of one stratified fold.

    Rows that share a value of `groups` or of `first_copies` are in the same fold.
    """
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    advice = f"too few for dataset.folds={folds}. Add data, or lower dataset.folds."
    if (max_count := counts.max(initial=0)) < folds:
        raise InputError(f"The largest class has {max_count} samples, {advice}")
    if groups is not None and (group_count := len(np.unique(groups))) < folds:
        raise InputError(f"There are {group_count} groups, {advice}")
    splitter_class = StratifiedKFold if groups is None else StratifiedGroupKFold
    splitter, fold_of_row = splitter_class(folds, shuffle=True, random_state=seed), codes.copy()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # logged below
        for index, (_, rows) in enumerate(splitter.split(codes, codes, groups)):
            fold_of_row[rows] = index
    if first_copies is not None:
        components = _find_components(first_copies, first_copies if groups is None else groups)
        _reassign_divided_components(fold_of_row, components, codes, folds)
        if not 0 < np.count_nonzero(fold_of_row == fold) < len(y):
            raise InputError(
                f"Identical samples link the data into {components.max() + 1} independent parts, "
                f"which leaves one side of dataset.fold={fold} empty. Remove the duplicates, lower "
                f"dataset.folds={folds}, or set dataset.group_duplicates=false."
            )
        counts = np.bincount(np.unique(np.c_[codes, components], axis=0)[:, 0])
    is_held_out = fold_of_row == fold
    if groups is None:  # the only distinct sample of a class is needed for training
        keys = np.arange(len(y)) if first_copies is None else first_copies
        is_held_out[np.isin(keys, keys[counts[codes] == 1])] = False
    if rare := format_values(classes[counts < folds]):
        logger.warning(
            f"Classes of fewer than {folds} samples are missing from some folds: {rare}."
        )
    return is_held_out


def _find_components(first_keys: np.ndarray, second_keys: np.ndarray) -> np.ndarray:
    """Return each row's connected component, where a shared value of either key links two rows."""
    first, second = (np.unique(keys, return_inverse=True)[1] for keys in (first_keys, second_keys))
    row_count = len(first)
    edges = coo_array((np.ones(row_count), (first, row_count + second)), (2 * row_count,) * 2)
    _, component_of_node = connected_components(edges, directed=False)
    return np.unique(component_of_node[first], return_inverse=True)[1]


def _reassign_divided_components(
    fold_of_row: np.ndarray, components: np.ndarray, codes: np.ndarray, fold_count: int
) -> None:
    """Move each component that spans several folds into one. All other rows keep their fold.

    In order of decreasing size, each goes to the fold with the largest deficit of its classes.
    """
    _, first_rows = np.unique(components, return_index=True)
    is_divided = np.isin(components, components[fold_of_row != fold_of_row[first_rows][components]])
    divided = np.flatnonzero(is_divided)
    divided = divided[np.argsort(components[divided], kind="stable")]
    deficits = np.zeros((fold_count, codes.max() + 1), int)
    np.add.at(deficits, (fold_of_row[divided], codes[divided]), 1)
    members = np.split(divided, np.flatnonzero(np.diff(components[divided])) + 1)
    for rows in sorted(members, key=len, reverse=True):
        class_counts = np.bincount(codes[rows], minlength=deficits.shape[1])
        # Ties go to a fold that the seed gave one of these rows, so that split_seed still matters.
        scores = 2 * deficits @ class_counts
        scores[fold_of_row[rows[:1]]] += 1
        fold_of_row[rows] = target = np.argmax(scores)
        deficits[target] -= class_counts
