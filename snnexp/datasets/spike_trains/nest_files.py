"""NEST's spike files: .gdf of NEST 2, and the ASCII backend of NEST 3 with one file per thread."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np

from snnexp.datasets import limits, signatures
from snnexp.datasets.compression import get_content_suffix, open_unpacked, validate_unpacked_size
from snnexp.datasets.notes import format_values, logger
from snnexp.datasets.spike_trains.trials import SpikeTrial
from snnexp.datasets.tabular.rows import WORKBOOK_SUFFIXES, read_lines
from snnexp.errors import InputError
from snnexp.spikes import Spikes

_THREAD_FILE = re.compile(r"(.+-\d+)-(\d+)(\..+)")  # LABEL-RECORDER, virtual process, suffix
_TIME_COLUMNS, _STEP_COLUMNS = ["sender", "time_ms"], ["sender", "time_step", "time_offset"]


def is_nest_file(path: Path) -> bool:
    """Return whether `path` is a .gdf file of NEST 2, or has NEST 3's header."""
    return get_content_suffix(path) == ".gdf" or _has_nest3_header(path)


def _has_nest3_header(path: Path) -> bool:
    if path.suffix.lower() in WORKBOOK_SUFFIXES:  # zip files of many members
        return False
    with open_unpacked(path) as file:
        head = file.read(64)
    is_bare = get_content_suffix(path) == ".dat" and re.match(rb"sender\s", head)
    return bool(is_bare) or signatures.identify_bytes(head) == signatures.NEST


def group_thread_files(paths: Iterable[Path]) -> list[list[Path]]:
    """Return lists of the files of one recorder, in order. Any other file is a list of its own."""
    groups = defaultdict(list)
    for path in paths:
        match = _THREAD_FILE.fullmatch(path.name)
        is_part = match and path.is_file() and _has_nest3_header(path)
        groups[(path.parent, match[1], match[3]) if match and is_part else path].append(path)
    return list(groups.values())


def find_thread_files(path: Path) -> list[Path]:
    """Return `path` and the files that the other threads and processes wrote beside it."""
    if not _THREAD_FILE.fullmatch(path.name):
        return [path]
    prefix = path.name.rpartition("-")[0]
    siblings = [other for other in sorted(path.parent.iterdir()) if other.name.startswith(prefix)]
    groups = group_thread_files(siblings)
    if len(files := next((group for group in groups if path in group), [path])) > 1:
        logger.warning(f"Reading the {len(files)} files of the recorder {prefix} as one recording.")
    return files


def read_recording(recorders: list[list[Path]], resolution: float | None) -> SpikeTrial:
    """Read the files of each recorder as one recording. `resolution` is NEST's time step in ms."""
    rows = np.concatenate([_read_recorder(files, resolution) for files in recorders])
    if len(recorders) > 1:  # two recorders may observe one neuron
        rows = np.unique(rows, axis=0)
    senders, ids = np.unique(rows[:, 0], return_inverse=True)
    names = [str(int(sender)) for sender in senders]
    return SpikeTrial(names, Spikes(ids, rows[:, 1].copy()), identified_by="id")


def _read_recorder(files: list[Path], resolution: float | None) -> np.ndarray:
    parts = [_read_rows(path, resolution) for path in files]
    matches = [_THREAD_FILE.fullmatch(path.name) for path in files]
    if len(files) > 1:
        threads = {int(match[2]) for match in matches if match}
        if missing := format_values(sorted(set(range(len(threads))) - threads)):
            raise InputError(f"Beside {files[0]}, the file of NEST's thread {missing} is missing.")
        senders = np.concatenate([np.unique(part[:, 0]) for part in parts])
        if len(np.unique(senders)) < len(senders):
            raise InputError(
                f"{format_values(path.name for path in files)} are named like the threads of one "
                "NEST recorder, but share senders. Delete the files of an earlier simulation or, "
                "if they are separate trials, rename them."
            )
    return np.concatenate(parts)


def _read_rows(path: Path, resolution: float | None) -> np.ndarray:
    """Return rows of sender id and time in ms. Neo's reader fails on fewer than three rows."""
    validate_unpacked_size(path, limits.MAX_TEXT_BYTES)
    lines = read_lines(path, "utf-8-sig")
    first = next((line for line in lines if line.strip()[:1] not in "#"), "")
    has_header = first.startswith("sender")
    names = first.split() if has_header else _TIME_COLUMNS
    is_stepped = names == _STEP_COLUMNS
    if len(names) > 2 and not is_stepped:
        raise InputError(f"{path} has the columns {format_values(names)}, which are not spikes.")
    if is_stepped and resolution is None:
        raise InputError(f"{path} has times in steps. Set dataset.resolution to NEST's, in ms.")
    row_dtype = np.dtype((np.float64, len(names)))
    try:
        with warnings.catch_warnings(action="ignore"):  # an empty file is a silent trial
            text = lines if has_header else chain([first], lines)
            rows = np.loadtxt(text, [("values", row_dtype)], ndmin=1)["values"]
    except InputError:
        raise
    except ValueError as error:
        reason = str(error).partition(";")[0]
        raise InputError(f"{path} must have the columns {format_values(names)}: {reason}") from None
    if not np.isfinite(rows).all() or (rows[:, 0] % 1).any():
        raise InputError(f"{path} must have an integer sender and a finite time in every row.")
    return np.c_[rows[:, 0], rows[:, 1] * resolution - rows[:, 2]] if is_stepped else rows
