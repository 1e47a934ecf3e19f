"""The HDF5 layout of the Heidelberg spiking data sets (Cramer and others, 2020)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from snnexp.datasets import limits
from snnexp.datasets.array_files import hdf5
from snnexp.datasets.spike_trains.trials import SpikeTrial
from snnexp.errors import InputError, build_unknown_name_error
from snnexp.spikes import Spikes

TIMES, UNITS = "spikes/times", "spikes/units"
BATCH_TRIALS = 64


class CompactTrials:
    """A sequence of trials that keeps spikes in their stored types, a quarter of the usual size."""

    def __init__(self, times: list[np.ndarray], units: list[np.ndarray]) -> None:
        self.times, self.units = times, units  # per trial; times are in s
        unit_count = 1 + max((int(ids.max(initial=0)) for ids in units), default=0)
        limits.validate_array_size("A trial", 1, unit_count, 1, "Number the units from 0.")
        self._neurons = [str(unit) for unit in range(unit_count)]

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: int) -> SpikeTrial:
        times = 1000 * self.times[index].astype(np.float64)
        if self.times[index].dtype == np.float32:  # its rounding must not move a time off its step
            times = times.round(3)
        return SpikeTrial(self._neurons, Spikes(self.units[index].astype(np.int64), times))

    def __iter__(self) -> Iterator[SpikeTrial]:
        return map(self.__getitem__, range(len(self)))


def read_trials(nodes: dict[str, Any], path: Path) -> CompactTrials:
    """Read a ragged array of times in s, and one of unit indices."""
    import h5py

    for name, kinds in (TIMES, "fiu"), (UNITS, "iu"):
        if (node := nodes.get(name, ())) is None:
            raise InputError(f"{path}: '{name}' {hdf5.IN_OTHER_FILE}.")
        dtype = h5py.check_vlen_dtype(node.dtype) if hdf5.is_dataset(node) else None
        if dtype is None or np.dtype(dtype).kind not in kinds or node.ndim != 1:
            raise InputError(f"{path}: '{name}' must hold one variable-length array per trial.")
        limits.validate_array_size(path, len(node), 1, 8, "Use a subset.")
    # HDF5 does not compress variable-length data, so the size of the file bounds it.
    limits.validate_array_size(path, 1, 1, nodes[TIMES].file.id.get_filesize(), "Use a subset.")
    times, units = (_read_ragged_array(nodes[name], path) for name in (TIMES, UNITS))
    if list(map(len, times)) != list(map(len, units)):
        raise InputError(f"{path}: '{TIMES}' and '{UNITS}' differ in length.")
    for index, (trial_times, ids) in enumerate(zip(times, units, strict=True)):
        if not np.isfinite(trial_times).all() or ids.min(initial=0) < 0:
            raise InputError(f"Trial {index} of {path} has a non-finite time or a negative unit.")
    return CompactTrials(times, units)


def _read_ragged_array(node: Any, path: Path) -> list[np.ndarray]:
    arrays: list[np.ndarray] = []
    remaining_bytes = node.file.id.get_filesize()
    for start in range(0, len(node), BATCH_TRIALS):
        arrays.extend(batch := node[start : start + BATCH_TRIALS])
        if (remaining_bytes := remaining_bytes - sum(array.nbytes for array in batch)) < 0:
            raise InputError(f"{path} is corrupt: its spikes are larger than the file.")
    return arrays


def read_tag(nodes: dict[str, Any], path: Path, setting: str, tag: str) -> np.ndarray:
    """Return a value per trial for `dataset.SETTING=TAG`, such as extra/speaker for "speaker"."""
    names = [tag, f"extra/{tag}", *(["labels"] if tag == "label" else [])]
    if (name := next((name for name in names if name in nodes), None)) is None:
        arrays = (n for n in nodes if hdf5.is_dataset(nodes[n]) and n not in (TIMES, UNITS))
        raise build_unknown_name_error(f"array of {path} for dataset.{setting}", tag, arrays)
    values = hdf5.read_vector(nodes, name, path)
    if len(values) != len(nodes[TIMES]):
        raise InputError(f"{path} has {len(nodes[TIMES])} trials, but {len(values)} in '{name}'.")
    return values
