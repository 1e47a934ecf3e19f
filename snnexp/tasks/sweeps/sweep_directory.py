"""A sweep's own files, which never overwrite a user's file or another sweep's results."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from snnexp.errors import InputError
from snnexp.tasks.run_directory import (
    JOB_LOCK,
    LOCK,
    is_run_directory,
    read_record,
    validate_empty,
    write_record,
)
from snnexp.utils.hashing import compute_hash
from snnexp.utils.io import open_atomic

DIRECTORY_KEY, MANIFEST = "hydra.sweep.dir", ".sweep.json"
OUTPUTS = ("sweep.csv", "sweep.html", "sweep.tex", "best.txt")
FIGURE_DIRECTORY = "sweep_figures"


def validate_sweep_directory(directory: Path) -> None:
    """Reject a directory that is neither empty nor a sweep's with unmodified outputs."""
    if is_run_directory(directory):
        raise InputError(f"{directory} holds a single run. Choose a new {DIRECTORY_KEY}.")
    if (directory / MANIFEST).exists():
        manifest = read_record(directory / MANIFEST)
        for name in (name for name in OUTPUTS if _is_foreign(directory, name, manifest)):
            raise InputError(
                f"{directory / name} was modified, or not written by this sweep. "
                f"Move it, or choose a new {DIRECTORY_KEY}."
            )
    elif not ((directory / LOCK).exists() and any(directory.glob(f"*/{JOB_LOCK}"))):  # format 1
        validate_empty(directory, DIRECTORY_KEY)


def mark_sweep_directory(directory: Path) -> None:
    """Create the manifest, after archiving the outputs of a format 1 sweep."""
    if not (directory / MANIFEST).exists():
        archive_sweep_outputs(directory, [*OUTPUTS, FIGURE_DIRECTORY])
        write_record(directory / MANIFEST, {})


def write_sweep_outputs(directory: Path, contents: Mapping[str, str | bytes]) -> None:
    """Write `OUTPUTS` or figures, by path relative to `directory`, and record their hashes."""
    manifest, changed = read_record(directory / MANIFEST), {}
    for name, content in contents.items():
        if _is_foreign(directory, name, manifest):  # for `OUTPUTS`, only while the sweep ran
            archive_sweep_outputs(directory, [name])
        data = content.encode(errors="replace") if isinstance(content, str) else content
        previous = [compute_hash(directory / name)] if (directory / name).exists() else []
        if previous != [compute_hash(data)]:
            manifest[name], changed[name] = [*previous, compute_hash(data)], data
    # The manifest is written first and keeps the previous hash, so an interruption is harmless.
    write_record(directory / MANIFEST, manifest)
    for name, data in changed.items():
        (directory / name).parent.mkdir(exist_ok=True)
        with open_atomic(directory / name) as file:
            file.write(data)


def remove_stale_figures(directory: Path, current_names: Collection[str]) -> None:
    """Delete the unmodified figures of an earlier summary of these jobs that it no longer has."""
    manifest = read_record(directory / MANIFEST)
    for path in (directory / FIGURE_DIRECTORY).glob("*"):
        name = f"{FIGURE_DIRECTORY}/{path.name}"
        if name not in current_names and not _is_foreign(directory, name, manifest):
            path.unlink()


def archive_sweep_outputs(directory: Path, names: Iterable[str]) -> None:
    """Rename the files and directories that exist, such as sweep.csv to sweep_earlier_ID.csv."""
    paths = [directory / name for name in names if (directory / name).exists()]
    files = (file for path in paths for file in (path, *sorted(path.glob("*"))) if file.is_file())
    archive_id = compute_hash(*files)[:10]
    for path in paths:
        stems = (f"{path.stem}_earlier_{archive_id}{f'_{n}' * (n > 1)}" for n in count(1))
        path.rename(next(new for stem in stems if not (new := path.with_stem(stem)).exists()))


def format_file_name(text: str, max_length: int) -> str:
    """Return `text` in characters that need no quotes in a shell or in a Hydra override."""
    return re.sub(r"[^\w.-]+", "_", text, flags=re.ASCII)[:max_length]


def _is_foreign(directory: Path, name: str, manifest: dict[str, Any]) -> bool:
    path = directory / name
    return path.exists() and not (path.is_file() and compute_hash(path) in manifest.get(name, []))
