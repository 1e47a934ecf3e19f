"""The settings that locate trials and labels, and the selection of a spike file's format."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from snnexp.datasets import limits, signatures
from snnexp.datasets.array_files import hdf5
from snnexp.datasets.compression import (
    COMPRESSED_SUFFIXES,
    get_content_suffix,
    identify_content,
    unpack_file,
)
from snnexp.datasets.directories import list_samples
from snnexp.datasets.notes import format_values, logger
from snnexp.datasets.samples import Samples, Schema
from snnexp.datasets.spike_trains import heidelberg, neo_files, nest_files, nwb, text_files
from snnexp.datasets.spike_trains.trials import SpikeTrial, validate_train_counts
from snnexp.datasets.splits import parse_split_marks
from snnexp.datasets.tabular.dataset import Name, TabularDataset
from snnexp.datasets.tabular.rows import WORKBOOK_SUFFIXES
from snnexp.errors import InputError

Tags = dict[str, str]  # the column or annotation of the settings label, split and group_by

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".arff", ".parquet", *WORKBOOK_SUFFIXES}
MS_PER_UNIT = {"s": 1000.0, "ms": 1.0, "us": 0.001}


class SpikeSource(TabularDataset, abstract=True):
    """A data set whose samples are `SpikeTrial` objects."""

    label: Name = "label"
    """Table column, NWB trial column or Neo segment annotation with the class label."""
    split: Name | None = None
    """Column or annotation with "train" or "test"."""
    group_by: Name | None = None
    """Column or annotation with the group. For class directories, a regular expression on paths."""
    layout: Literal["spikes", "lines"] = "spikes"
    """Table layout: one row per spike, or one line of spike times per neuron."""
    trial: Name = "trial"
    """Column that identifies the trial."""
    neuron: Name = "neuron"
    """Column that identifies the neuron."""
    time: Name = "time"
    """Column with the spike time, in `time_unit`."""
    time_unit: Literal["s", "ms", "us"] = "ms"
    """Unit of the times in tables. Other formats specify their own."""
    resolution: Annotated[float, Field(gt=0, le=limits.MAX_TIME_MS)] | None = None
    """NEST's resolution in ms, for files that were recorded with time_in_steps."""
    trials_path: str | None = None
    """Table with the columns start, stop and label, which divides one recording into trials."""
    epoch: str | None = None
    """Name of a Neo epoch or an NWB interval table that divides a recording into trials."""
    reader: str | None = None
    """Neo reader class, such as PhyIO. A directory is then read as one recording."""

    def read_for(self, schema: Schema, labelled: bool) -> Samples:
        path, tags, indices = self.source, self.get_tags(labelled), None
        is_directory = path.is_dir() and self.reader is None
        if self.trials_path is not None and (not is_directory or _list_nest_files(path)):
            trials, indices = self._read_trial_table(Path(self.trials_path).expanduser(), tags)
        elif is_directory:
            return self._read_directory(labelled)
        elif self.reader is None and (samples := self.read_heidelberg_file(path, tags)):
            return samples
        else:
            trials = self._read_file(path, tags)
        names = [str(trial.tags.get("name") or "") for trial in trials]
        unique_names = names if all(names) and len(set(names)) == len(names) else None
        values = {setting: self._get_tag_values(trials, setting, tags[setting]) for setting in tags}
        return _build_samples(trials, values)._replace(names=unique_names, indices=indices)

    def get_tags(self, labelled: bool) -> Tags:
        """Return the column or annotation for each of the settings label, split and group_by."""
        values = {setting: getattr(self, setting) for setting in ("label", "split", "group_by")}
        return {key: str(tag) for key, tag in values.items() if labelled and tag not in (None, "")}

    def read_heidelberg_file(self, path: Path, tags: Tags) -> Samples | None:
        """Return the samples of `path`, or None if it does not have the Heidelberg layout."""
        with _open_hdf5_nodes(path) as nodes:
            if heidelberg.TIMES not in nodes:
                return None
            trials = heidelberg.read_trials(nodes, path)
            values = {key: heidelberg.read_tag(nodes, path, key, tag) for key, tag in tags.items()}
        return _build_samples(trials, values)

    def _read_file(self, path: Path, tags: Tags) -> list[SpikeTrial]:
        """Return the trials of `path`. Unless `reader` is set, its content selects the format."""
        if self.reader not in (None, "NestIO"):
            return neo_files.read_trials(path, self.reader, self.epoch, str(self.label))
        if self.reader or nest_files.is_nest_file(path):
            return [self._read_nest_files([nest_files.find_thread_files(path)])]
        with _open_hdf5_nodes(path) as nodes:
            if heidelberg.TIMES in nodes:
                return list(heidelberg.read_trials(nodes, path))
            if nwb.is_nwb_file(nodes):
                recording = nwb.read_recording(nodes, path)
                if self.trials_path is not None:
                    return [recording]
                return nwb.slice_trials(recording, nodes, path, self.epoch)
        if _is_table(path):
            return self._read_spike_table(path, tags)
        return neo_files.read_trials(path, None, self.epoch, str(self.label))

    def _read_nest_files(self, recorders: list[list[Path]]) -> SpikeTrial:
        if self.epoch is not None:
            path = recorders[0][0]
            raise InputError(f"{path} has no dataset.epoch={self.epoch}; use trials_path.")
        return nest_files.read_recording(recorders, self.resolution)

    def _read_spike_table(self, path: Path, tags: Tags) -> list[SpikeTrial]:
        unit = MS_PER_UNIT[self.time_unit]
        if self.layout == "lines":
            return [text_files.parse_lines(*self.open_rows(path), unit)]
        table = self.open_table(path, [str(self.neuron), str(self.time)])
        time, neuron = (table.get_column(str(getattr(self, k)), k) for k in ("time", "neuron"))
        name = str(self.trial)
        trial = table.get_column(name, "trial") if tags else table.select_column(name)
        trial = None if self.trials_path else trial
        tag_names = {tag: table.get_column(tag, setting) for setting, tag in tags.items()}
        text_names = [neuron, *tag_names.values(), *filter(None, [trial])]
        if time in text_names:
            raise InputError(f"dataset.time selects column '{time}', which has another role too.")
        columns = table.read_columns([time, *text_names], text_names)
        tag_columns = {tag: columns[name] for tag, name in tag_names.items()}
        spike_columns = columns[time], columns[neuron], columns.get(trial or "")
        return text_files.parse_columns(*spike_columns, tag_columns, unit)

    def _read_directory(self, labelled: bool) -> Samples:
        suffixes = TABLE_SUFFIXES | neo_files.get_suffixes() | {*COMPRESSED_SUFFIXES}
        group_by = None if self.group_by is None else str(self.group_by)
        files = list_samples(self.source, suffixes, labelled, group_by)
        groups = nest_files.group_thread_files(files.X)
        by_group = [
            [self._read_nest_files([group])]
            if nest_files.is_nest_file(group[0])
            else self._read_file(group[0], {})
            for group in groups
        ]
        trials = [trial for group_trials in by_group for trial in group_trials]
        validate_train_counts(trials, f"The files in {self.path}")
        row_by_path = {path: row for row, path in enumerate(files.X)}
        rows = np.repeat([row_by_path[group[0]] for group in groups], list(map(len, by_group)))
        fields: Any = (None if field is None else np.asarray(field)[rows] for field in files[1:])
        return Samples(trials, *fields)

    def _read_trial_table(self, path: Path, tags: Tags) -> tuple[list[SpikeTrial], np.ndarray]:
        """Return the trials that the table `path` lists, and their row indices in it."""
        recording = self._read_recording()
        table = replace(self, header=None).open_table(path, ["start", "stop"])
        bounds = [table.get_column(name, "trials_path") for name in ("start", "stop")]
        tag_names = {tag: table.get_column(tag, setting) for setting, tag in tags.items()}
        columns = table.read_columns([*bounds, *tag_names.values()], tag_names.values())
        starts, stops = (MS_PER_UNIT[self.time_unit] * columns[n].get_numbers() for n in bounds)
        values = {tag: columns[name].get_labels() for tag, name in tag_names.items()}
        rows = ({tag: values[tag][row] for tag in values} for row in range(len(starts)))
        return list(recording.slice_trials(starts, stops, rows)), table.get_row_indices()

    def _read_recording(self) -> SpikeTrial:
        if self.source.is_dir() and self.reader is None:
            recorders = nest_files.group_thread_files(_list_nest_files(self.source))
            logger.warning(f"Reading {sum(map(len, recorders))} NEST files as one recording.")
            return self._read_nest_files(recorders)
        recording, *others = self._read_file(self.source, {})
        if others:
            raise InputError(f"dataset.trials_path requires one recording; got {len(others) + 1}.")
        return recording

    def _get_tag_values(self, trials: list[SpikeTrial], setting: str, tag: str) -> np.ndarray:
        for index, trial in enumerate(trials):
            if trial.tags.get(tag) is None:
                raise InputError(
                    f"Trial {index} of {self.path} has no '{tag}' for dataset.{setting}, only "
                    f"{format_values(trial.tags, 20) or 'spikes'}. To divide a recording into "
                    "trials, set dataset.trials_path or dataset.epoch."
                )
        return np.array([str(trial.tags[tag]) for trial in trials])


def _build_samples(trials: Any, values: dict[str, np.ndarray]) -> Samples:
    is_test = parse_split_marks(values["split"]) if "split" in values else None
    return Samples(trials, values.get("label"), is_test, values.get("group_by"))


def _is_table(path: Path) -> bool:
    if (suffix := get_content_suffix(path)) in TABLE_SUFFIXES:
        return True
    is_table = identify_content(path) in (signatures.PARQUET, signatures.TEXT)
    return is_table and suffix not in neo_files.get_suffixes() - {".dat"}


def _list_nest_files(directory: Path) -> list[Path]:
    paths = (path for path in sorted(directory.iterdir()) if path.is_file())
    paths = (path for path in paths if get_content_suffix(path) in (".dat", ".gdf"))
    return list(filter(nest_files.is_nest_file, paths))


@contextmanager
def _open_hdf5_nodes(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the nodes of `path`, which may be compressed, or none if it is not an HDF5 file."""
    is_candidate = path.suffix.lower() not in {".nix", *WORKBOOK_SUFFIXES}
    if not is_candidate or identify_content(path) != signatures.HDF5:
        yield {}
        return
    with unpack_file(path, limits.MAX_ARRAY_BYTES) as unpacked, hdf5.open_hdf5(unpacked) as file:
        yield hdf5.list_nodes(file)
