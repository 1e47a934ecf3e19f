"""Size limits for input data. The manual states the same numbers."""

import zipfile
from contextlib import suppress
from pathlib import Path

import psutil

from snnexp.errors import InputError

MAX_SAMPLES = 5_000_000
MAX_FEATURES = 1_000_000
MAX_TIME_MS = 10**13  # above any Unix time in ms
MAX_CLASSES = 1_000
MAX_ARRAY_BYTES = 8 * 10**9
MAX_TEXT_BYTES = 10**9
MAX_WORKBOOK_BYTES = 50 * 10**6
COPY_COUNT = 2  # during the split, the full array and its parts are both in memory


def validate_array_size(
    subject: object, samples: int, features: int, itemsize: int, advice: str
) -> None:
    """Raise InputError, ending with `advice`, if an array would exceed a limit or free memory."""
    size, free = samples * features * itemsize, psutil.virtual_memory().available
    if samples > MAX_SAMPLES:
        problem = f"has {samples:,} samples, but the limit is {MAX_SAMPLES:,}"
    elif features > MAX_FEATURES:
        problem = f"has {features:,} values per sample, but the limit is {MAX_FEATURES:,}"
    elif size > MAX_ARRAY_BYTES:
        problem = f"takes {_format_gb(size)}, but the limit is {_format_gb(MAX_ARRAY_BYTES)}"
    elif COPY_COUNT * size > free:
        problem = f"needs {_format_gb(COPY_COUNT * size)}, but free memory is {_format_gb(free)}"
    else:
        return
    raise InputError(f"{subject} {problem}. {advice}")


def validate_file_size(path: Path, max_bytes: int) -> None:
    """Raise InputError unless `path` is a file of at most `max_bytes` bytes."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    if (size := path.stat().st_size) > max_bytes:
        raise InputError(
            f"{path} has {size / 1e6:,.0f} MB, but the limit for its format is "
            f"{max_bytes / 1e6:,.0f} MB. Use a subset, or convert it for dataset=arrays."
        )


def validate_zip_size(path: Path, max_bytes: int) -> None:
    """Raise InputError if `path` is a zip file whose members declare more than `max_bytes`."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > max_bytes:
            raise InputError(
                f"{path} unpacks to {_format_gb(size)}, but the limit is {_format_gb(max_bytes)}."
            )


def _format_gb(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB"
