"""Spike trains from the formats that Neo reads."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from snnexp.datasets import signatures
from snnexp.datasets.array_files.hdf5 import validate_self_contained
from snnexp.datasets.array_files.matlab import validate_inflated_size
from snnexp.datasets.limits import MAX_ARRAY_BYTES, validate_file_size
from snnexp.datasets.spike_trains.trials import SpikeTrial, build_trial, validate_train_counts
from snnexp.errors import InputError, build_unknown_name_error

ID_ANNOTATIONS = ("id", "source_id", "channel_id")  # from Neo's readers and from PyNN
# Many formats share these suffixes, so the failure of one of Neo's readers says nothing.
GENERIC_SUFFIXES = {"", "bin", "dat", "h5", "hdf5", "json", "mat", "npy", "npz", "raw", "xml"}
SUPPORTED = (
    "tables, NEST files, NWB, the Heidelberg HDF5 layout and Neo's formats "
    "(dataset.reader selects one of those and shows its error)"
)
DISABLED_READERS = {
    "PickleIO": "unpickling a file can run code",
    "Plexon2IO": "it downloads and runs a Windows library",
    "ExampleIO": "it generates random data",
    "AsciiSpikeTrainIO": "dataset.layout=lines reads such files",
}


def get_readers() -> dict[str, Any]:
    """Return Neo's reader classes by name."""
    import neo

    # Not by `__name__`, which two of them share.
    return {n: cls for n, cls in vars(neo.io).items() if n[0].isupper() and cls in neo.io.iolist}


def get_suffixes() -> set[str]:
    """Return the file suffixes that Neo reads, in lower case."""
    return {f".{suffix.lower()}" for cls in get_readers().values() for suffix in cls.extensions}


def read_trials(path: Path, reader: str | None, epoch: str | None, label: str) -> list[SpikeTrial]:
    """Return a trial per segment with spike trains, or per interval of the epoch `epoch`.

    The labels of the epoch are stored under the tag `label`.
    """
    segments = _read_segments(path, reader)
    identified_by, names_by_segment = _identify_neurons(segments)
    trials = []
    for segment, names in zip(segments, names_by_segment, strict=True):
        trains = list(segment.spiketrains)
        recording = replace(
            build_trial([_convert_to_ms(t) for t in trains], names),
            identified_by=identified_by,
            start=min(float(_convert_to_ms(train.t_start)) for train in trains),
            stop=max(float(_convert_to_ms(train.t_stop)) for train in trains),
            tags={**segment.annotations, "name": segment.name},
        )
        if epoch is None:
            trials.append(recording)
            continue
        epochs = {str(candidate.name): candidate for candidate in segment.epochs}
        if epoch not in epochs:
            raise build_unknown_name_error("epoch", epoch, epochs)
        starts, labels = _convert_to_ms(epochs[epoch].times), epochs[epoch].labels
        tags = [{label: text} for text in labels] or [{}] * len(starts)
        stops = starts + _convert_to_ms(epochs[epoch].durations)
        trials += recording.slice_trials(starts, stops, tags)
    validate_train_counts(trials, f"The segments of {path}")
    return trials


def _read_segments(path: Path, reader: str | None) -> list[Any]:
    reader_classes = get_readers()
    if reader is not None and reader not in reader_classes:
        raise build_unknown_name_error("Neo reader", reader, reader_classes)
    file_format = _validate_file(path) if path.is_file() else None
    suffix = path.suffix.lower().lstrip(".")
    by_suffix = [name for name, cls in reader_classes.items() if suffix in cls.extensions]
    failures = []
    for name in [reader] if reader else by_suffix:
        if name in DISABLED_READERS:
            failures.append(f"{name} is never used, as {DISABLED_READERS[name]}")
            continue
        try:
            blocks = _read_blocks(name, reader_classes[name], path)
        except Exception as error:  # the readers raise arbitrary exception types
            failures.append(f"{name}: {error}".strip().partition("\n")[0].rstrip("."))
            continue
        if segments := [s for block in blocks for s in block.segments if len(s.spiketrains)]:
            return segments
        failures.append(f"{name} found no spike trains")
    if file_format and not reader and (suffix in GENERIC_SUFFIXES or not failures):
        raise signatures.build_format_error(path, file_format, "spikes", SUPPORTED)
    raise InputError(f"Cannot read spike trains from {path}. {'; '.join(failures)}.")


def _validate_file(path: Path) -> signatures.FileFormat:
    """Apply the size limits, which Neo lacks, and return the format of `path`."""
    validate_file_size(path, MAX_ARRAY_BYTES)
    file_format = signatures.identify_file(path)
    if file_format in (signatures.HDF5, signatures.MAT73):
        validate_self_contained(path)
    elif file_format == signatures.MAT5:
        validate_inflated_size(path)
    if file_format in (signatures.HDF5, signatures.MAT5, signatures.MAT73):
        return file_format._replace(name=f"{file_format.name} without a known layout of spikes")
    return file_format


def _read_blocks(name: str, cls: Any, path: Path) -> list[Any]:
    if name == "NixIO":
        with cls(str(path), mode="ro") as file:  # by default it writes to the file
            return file.read()
    return list(filter(None, cls(str(path)).read()))


def _identify_neurons(segments: list[Any]) -> tuple[Literal["name", "id", "rank"], list[list[str]]]:
    """Return each segment's neuron names: the trains' names, else their ids, else none."""
    names = [[str(train.name or "") for train in segment.spiketrains] for segment in segments]
    if _are_names_stable(names):
        return "name", names
    for key in ID_ANNOTATIONS:
        ids = [[_format_id(t.annotations.get(key, "")) for t in s.spiketrains] for s in segments]
        if _are_names_stable(ids):
            return "id", ids
    return "rank", [[] for _ in segments]


def _format_id(value: Any) -> str:
    return str(value).removesuffix(".0")


def _are_names_stable(names: list[list[str]]) -> bool:
    """Return whether the names are unique within each segment and recur across segments."""
    unique = all(all(row) and len(set(row)) == len(row) for row in names)
    return unique and (len(names) == 1 or len(set().union(*names)) < sum(map(len, names)))


def _convert_to_ms(quantity: Any) -> np.ndarray:
    return np.asarray(quantity.magnitude, np.float64) * float(quantity.units.rescale("ms"))
