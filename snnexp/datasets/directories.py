"""Directories with one subdirectory per class and one file per sample."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from snnexp.datasets.notes import format_values, logger
from snnexp.datasets.samples import Samples
from snnexp.datasets.splits import are_split_names, parse_split_marks
from snnexp.errors import InputError

_SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini"}


def list_samples(
    root: Path,
    suffixes: Collection[str],
    labelled: bool,
    group_by: str | None,
    label_by: str | None = None,
    test_by: str | None = None,
    ignored_suffixes: Collection[str] = (),
) -> Samples:
    """Return the file paths as `X`, from CLASS/file, or train/CLASS/file and test/CLASS/file.

    `group_by`, `label_by` and `test_by` are regular expressions on the paths relative to `root`.
    Files with `ignored_suffixes` are skipped without a note.
    """
    if root.is_dir():
        files = [path.relative_to(root) for path in _walk_files(root, set())]
    elif labelled and label_by is None:
        raise InputError(f"{root} must be a directory with one subdirectory per class.")
    else:  # a single file is accepted with any suffix
        root, files, suffixes = root.parent, [Path(root.name)], {root.suffix.lower()}
    paths = [path for path in files if path.suffix.lower() in suffixes]
    known = {*suffixes, *ignored_suffixes}
    if others := [path.as_posix() for path in files if path.suffix.lower() not in known]:
        logger.warning(f"Skipped, as unsupported file types: {format_values(others, 4)}.")
    if not paths:
        raise InputError(f"{root} has no file of type {format_values(sorted(suffixes), 12)}.")
    samples = Samples([root / path for path in paths], None, names=[p.as_posix() for p in paths])
    if not labelled:
        return samples
    if label_by is None:
        y, is_test = _get_directory_labels(root, paths)
    else:
        y, is_test = search_paths(paths, label_by, "label_by"), None
    if test_by is not None:
        is_test = search_paths(paths, test_by, "test_by") != ""
    groups = None if group_by is None else search_paths(paths, group_by, "group_by")
    return samples._replace(y=y, is_test=is_test, groups=groups)


def _get_directory_labels(root: Path, paths: list[Path]) -> tuple[np.ndarray, np.ndarray | None]:
    top_names = [path.parts[0] for path in paths]
    depth = int(are_split_names(top_names))
    if unlabelled := [path for path in paths if len(path.parts) < depth + 2]:
        raise InputError(f"{root / unlabelled[0]} is not in the directory of a class.")
    is_test = parse_split_marks(np.array(top_names)) if depth else None
    return np.array([path.parts[depth] for path in paths]), is_test


def _walk_files(directory: Path, parents: set[Path]) -> Iterator[Path]:
    """Yield the non-hidden files in sorted order, following links except for cycles."""
    parents = parents | {directory.resolve()}
    for path in sorted(directory.iterdir()):
        if path.name.startswith(".") or path.name.lower() in _SYSTEM_FILES:
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in parents:
            yield from _walk_files(path, parents)


def search_paths(paths: list[Path], pattern: str, setting: str) -> np.ndarray:
    """Return the first group, or the whole match, of `pattern` in each path, or ""."""
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise InputError(f"dataset.{setting} is not a regular expression: {error}.") from None
    matches = [search(path.as_posix()) for path in paths]
    if setting != "test_by" and None in matches:
        path = paths[matches.index(None)]
        raise InputError(f"dataset.{setting} '{pattern}' does not match {path}.")
    return np.array([match[1 if match.lastindex else 0] if match else "" for match in matches], str)
