"""DVS-Gesture's layout: NAME_labels.csv divides the recording NAME into labelled intervals."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from snnexp.datasets.directories import list_samples, search_paths
from snnexp.datasets.events.files import SUFFIXES
from snnexp.datasets.limits import MAX_TEXT_BYTES, validate_file_size
from snnexp.datasets.notes import logger
from snnexp.datasets.samples import Samples
from snnexp.datasets.tabular.dataset import TabularDataset
from snnexp.datasets.tabular.rows import read_lines
from snnexp.errors import InputError

LABEL_FILE, TEST_LIST = "{}_labels.csv", "trials_to_test.txt"
COLUMNS = ("class", "startTime_usec", "endTime_usec")


class Interval(NamedTuple):
    """A sample within the file `path`, from `start` to `stop` µs on the clock of that file."""

    path: Path
    start: float
    stop: float


class _LabelFile(TabularDataset, abstract=True):
    name = "events"


def has_label_files(root: Path) -> bool:
    """Return whether the file `root`, or a recording in the directory `root`, has a label file."""
    paths = root.iterdir() if root.is_dir() else [root]
    return any(_get_label_path(p).is_file() for p in paths if p.suffix.lower() in SUFFIXES)


def list_intervals(
    root: Path, labelled: bool, group_by: str | None, test_by: str | None
) -> Samples:
    """Return an `Interval` per row of each label file as `X`, named FILE:ROW."""
    files = list_samples(root, SUFFIXES, False, None, ignored_suffixes=(".csv", ".txt"))
    intervals, labels, names, file_indices = [], [], [], []
    for index, (path, name) in enumerate(zip(files.X, files.names or [], strict=True)):
        for row, (label, start, stop) in enumerate(_read_label_file(_get_label_path(path), name)):
            if start >= stop:
                logger.warning(f"Left out, as it does not end after its start: {name}:{row}.")
                continue
            intervals.append(Interval(path, start, stop))
            labels.append(label)
            names.append(f"{name}:{row}")
            file_indices.append(index)
    if not labelled:
        return Samples(intervals, None, names=names)
    paths, is_test = [Path(name) for name in files.names or []], None
    if test_by is not None:
        is_test = (search_paths(paths, test_by, "test_by") != "")[file_indices]
    elif (test_list := root / TEST_LIST).is_file():
        validate_file_size(test_list, MAX_TEXT_BYTES)
        test_names = [line.strip() for line in read_lines(test_list, "utf-8-sig")]
        is_test = np.isin([path.name for path in paths], test_names)[file_indices]
    groups = None if group_by is None else search_paths(paths, group_by, "group_by")[file_indices]
    return Samples(intervals, np.array(labels), is_test, groups, names)


def _get_label_path(path: Path) -> Path:
    return path.with_name(LABEL_FILE.format(path.stem))


def _read_label_file(path: Path, name: str) -> list[tuple[str, float, float]]:
    if not path.is_file():
        raise InputError(f"{name} has no {path.name}, but other recordings have a label file.")
    table = _LabelFile(path=str(path)).open_table(path, COLUMNS)
    if None in (found := [table.find_column(column) for column in COLUMNS]):
        raise InputError(f"{path} must have the columns {', '.join(COLUMNS)}.")
    label, start, stop = map(str, found)
    columns = table.read_columns([label, start, stop], [label])
    values = columns[label].get_labels(), columns[start].get_numbers(), columns[stop].get_numbers()
    return list(zip(*(column.tolist() for column in values), strict=True))
