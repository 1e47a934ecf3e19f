"""The units and time intervals of an NWB 2 file.

PyNWB is not used, since it opens the files that external links name.
"""

from pathlib import Path
from typing import Any

import numpy as np

from snnexp.datasets.array_files import hdf5
from snnexp.datasets.limits import validate_array_size
from snnexp.datasets.spike_trains.trials import SpikeTrial
from snnexp.errors import InputError, build_unknown_name_error
from snnexp.spikes import Spikes


def is_nwb_file(nodes: dict[str, Any]) -> bool:
    """Return whether `nodes` are those of NWB. Neo's files have their own columns and reader."""
    return "session_start_time" in nodes and not {"units/_name", "units/segment"} <= nodes.keys()


def read_recording(nodes: dict[str, Any], path: Path) -> SpikeTrial:
    """Read the table `units`. Neurons are identified by its column `id`."""
    if not {"units", "units/spike_times"} <= nodes.keys():
        raise InputError(f"{path} is an NWB file without sorted spikes: it has no units table.")
    names = ("spike_times", "spike_times_index", "id")
    times, stops, ids = (hdf5.read_vector(nodes, f"units/{name}", path) for name in names)
    counts = np.diff(stops.astype(np.int64), prepend=0)
    if len(ids) != len(counts) or counts.min(initial=0) < 0 or counts.sum() != len(times):
        raise InputError(f"{path} is corrupt: 'units/spike_times_index' does not fit the times.")
    if len(np.unique(ids)) < len(ids) or not np.isfinite(times).all():
        raise InputError(f"{path} must have distinct unit ids and finite spike times.")
    spikes = Spikes(np.repeat(np.arange(len(ids)), counts), 1000 * times.astype(np.float64))
    return SpikeTrial(ids.astype(str).tolist(), spikes)


def slice_trials(
    recording: SpikeTrial, nodes: dict[str, Any], path: Path, table: str | None
) -> list[SpikeTrial]:
    """Return a trial per row of the interval `table`, by default "trials" if the file has it."""
    group = f"intervals/{table or 'trials'}"
    if group not in nodes:
        if table is None:
            return [recording]
        tables = {name.split("/")[1] for name in nodes if name.startswith("intervals/")}
        raise build_unknown_name_error("interval table for dataset.epoch", table, tables)
    starts, stops = (hdf5.read_vector(nodes, f"{group}/{n}_time", path) for n in ("start", "stop"))
    validate_array_size(f"{path}: '{group}'", len(starts), 1, 8, "Use a subset.")
    if len(starts) != len(stops):
        raise InputError(f"{path} is corrupt: the columns of '{group}' differ in length.")
    columns = {}
    for name in (name for name in nodes if name.rpartition("/")[0] == group):
        array = hdf5.describe_node(nodes[name])
        is_ragged = (name.endswith("_index") and name[:-6] in nodes) or f"{name}_index" in nodes
        if not array.problem and array.shape == starts.shape and not is_ragged:
            columns[name.rpartition("/")[2]] = array.read().tolist()
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    tags = ({k: v for k, v in row.items() if str(v) != "nan"} for row in rows)
    starts, stops = (1000 * seconds.astype(np.float64) for seconds in (starts, stops))
    return list(recording.slice_trials(starts, stops, tags))
