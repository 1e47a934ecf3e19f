"""The selection of an event file's format, and N-MNIST's, which Tonic reads."""

import re
from pathlib import Path

from snnexp.datasets import signatures
from snnexp.datasets.events import aedat, faery_files
from snnexp.datasets.events.stream import SENSOR_ADVICE, EventStream, Size
from snnexp.datasets.limits import validate_file_size
from snnexp.errors import InputError, import_extra

SUFFIXES = {".bin", ".aedat", ".aedat2", ".aedat3", ".aedat4", ".dat", ".raw"}
SUPPORTED = "N-MNIST, AEDAT 2.0, 3.1 and 4, and Prophesee's DAT and RAW"
MAX_BYTES = 400 * 10**6
NMNIST_SIZE = (34, 34)


def read_events(
    path: Path, name: str, size: Size | None = None, keep_clock: bool = False
) -> EventStream:
    """Read `path`, which errors call `name`.

    `size` is the sensor's (width, height), for files that store none. Times are relative to the
    first event, except in N-MNIST files or if `keep_clock`.
    """
    validate_file_size(path, MAX_BYTES)
    try:
        stream = _read_with_header(path, size)
        if stream is None:
            stream, keep_clock = _read_nmnist(path, name, size or NMNIST_SIZE), True
        if not len(stream.times):
            raise ValueError("it holds no events")
        if (stream.x >= stream.size[0]).any() or (stream.y >= stream.size[1]).any():
            raise ValueError(
                f"pixels reach ({stream.x.max()}, {stream.y.max()}) on a sensor of {stream.size}. "
                f"For a file from a larger sensor that it does not name, {SENSOR_ADVICE}"
            )
    except BaseException as error:
        is_panic = type(error).__name__ == "PanicException"  # from Faery's Rust; not importable
        is_read_error = isinstance(error, OSError | ValueError | RuntimeError | AssertionError)
        if isinstance(error, InputError) or not (is_panic or is_read_error):
            raise
        raise InputError(f"{name} cannot be read as events: {error}.") from error
    return stream if keep_clock else stream._replace(times=stream.times - stream.times.min())


def _read_with_header(path: Path, size: Size | None) -> EventStream | None:
    """Return None unless the file starts with the header of AEDAT or Prophesee."""
    with path.open("rb") as file:
        signature = file.readline(32)
    if match := re.match(rb"#!AER-DAT(\d(\.\d)?)", signature):
        if (version := match[1].decode()).startswith("4"):
            return faery_files.read_aedat4(path)
        if version.startswith("2"):
            return aedat.read_aedat2(path, size)
        if version == "3.1":
            return aedat.read_aedat3(path, size)
        raise ValueError(f"it is AEDAT {version}, an unsupported format")
    if signature.startswith(b"% ") and path.suffix.lower() != ".bin":
        return faery_files.read_prophesee(path, size)
    return None


def _read_nmnist(path: Path, name: str, size: Size) -> EventStream:
    if path.suffix.lower() != ".bin":  # the format has no signature
        file_format = signatures.identify_file(path)._replace(dataset=None)
        raise signatures.build_format_error(name, file_format, "events", SUPPORTED)
    if path.stat().st_size % 5:
        raise ValueError("it is truncated, or does not have N-MNIST's five bytes per event")
    tonic = import_extra("tonic.io", "events")
    events = tonic.read_mnist_file(str(path), tonic.events_struct)
    return EventStream(events["t"], events["x"], events["y"], events["p"], size)
