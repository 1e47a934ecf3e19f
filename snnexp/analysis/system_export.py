"""The recordings of non-classifier networks as files, and any run's recordings as Neo objects.

NIX takes about 10 ms to write a spike train or a channel. spikes.nix therefore has a limited number
of them, and recordings.npz has every spike, signal and weight as flat arrays.
"""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import neo
import numpy as np
from quantities import ms

from snnexp.analysis.neo_export import build_analog_signal, build_population_trains
from snnexp.analysis.population_statistics import get_period
from snnexp.errors import InputError
from snnexp.networks.system import Result, Signal, SpikingSystem
from snnexp.spikes import Spikes

ARCHIVE_NAME, NIX_NAME, ARCHIVE_FORMAT = "recordings.npz", "spikes.nix", 1
MAX_NIX_TRAINS, MAX_NIX_CHANNELS = 60, 12  # per file


def build_archive(system: SpikingSystem, results: Mapping[str, Result]) -> dict[str, np.ndarray]:
    """Return the arrays of recordings.npz. "index" is JSON text that refers to the others."""
    arrays: dict[str, np.ndarray] = {}

    def add_array(array: Any) -> str:
        arrays[key := str(len(arrays))] = np.asarray(array)
        return key

    def describe_layer(result: Result, label: str) -> dict[str, Any]:
        size, (ids, times) = result.layers[label]
        neurons = result.neuron_indices.get(label, np.arange(size))
        columns = {"neurons": neurons, "ids": np.asarray(neurons, np.int32)[ids], "times": times}
        start, stop = get_period(result, label)
        limits = {"t_start": times.min(initial=start), "t_stop": times.max(initial=stop)}
        keys = {name: add_array(column) for name, column in columns.items()}
        return {"label": label, **keys} | {name: float(time) for name, time in limits.items()}

    runs = [
        {
            "backend": backend,
            "layers": [describe_layer(result, label) for label in result.layers],
            "signals": [
                {"label": label, "name": name, "units": signal.units}
                | {"interval": float(signal.interval), "start": float(signal.start)}
                | {"values": add_array(signal.values), "neurons": add_array(signal.neurons)}
                for label, signals in result.signals.items()
                for name, signal in signals.items()
            ],
            "weights": {label: add_array(values) for label, values in result.weights.items()},
        }
        for backend, result in results.items()
    ]
    timestep = float(next(iter(results.values())).timestep or system.timestep or 0)
    index = {"format": ARCHIVE_FORMAT, "name": system.name, "seed": int(system.seed)}
    index |= {"timestep": timestep, "transient": float(system.transient), "runs": runs}
    return arrays | {"index": np.array(json.dumps(index))}


def build_nix_block(archive: Mapping[str, np.ndarray]) -> neo.Block:
    """Return the block for spikes.nix, whose limits are divided among the archive's populations."""
    runs = json.loads(archive["index"].item())["runs"]
    limits = (
        _find_common_limit([len(archive[e["neurons"]]) for run in runs for e in run[kind]], total)
        for kind, total in (("layers", MAX_NIX_TRAINS), ("signals", MAX_NIX_CHANNELS))
    )
    block = build_archive_block(archive, *limits)
    for segment in block.segments:
        del segment.annotations["weights"]  # NIX cannot store a dictionary
    return block


def load_recordings(directory: str | PathLike[str], max_neurons: int | None = None) -> neo.Block:
    """Load the recordings of a run, with one spike train per recorded neuron.

    Parameters
    ----------
    directory : path
        The directory of a run that wrote a report, also by an earlier version of snnexp.
    max_neurons : int, optional
        Load at most this many evenly spaced neurons per population. The default is all of them.

    Returns
    -------
    neo.Block
        One segment per backend, named after it. Its trains are annotated with
        `source_population` and `source_index`. Its signals are named after their variables and
        have the array annotation `source_index`. Its annotation `weights` has the weights of each
        plastic projection.
    """
    validate_max_neurons(max_neurons)
    directory = Path(directory).expanduser()
    if (path := directory / ARCHIVE_NAME).is_file():
        try:
            with np.load(path, allow_pickle=False) as archive:
                return build_archive_block(archive, max_neurons, max_neurons)
        except InputError:
            raise
        except (BadZipFile, EOFError, KeyError, ValueError) as error:
            raise InputError(f"{path} is corrupt or was not written by snnexp.") from error
    if (path := directory / NIX_NAME).is_file():
        return _read_merged_trains(path, max_neurons)
    raise InputError(
        f"{directory} must be a run directory with {ARCHIVE_NAME} or {NIX_NAME}. "
        "A run with report=false writes neither."
    )


def validate_max_neurons(max_neurons: int | None) -> None:
    """Raise InputError unless `max_neurons` is None or positive."""
    if max_neurons is not None and max_neurons < 1:
        raise InputError(f"max_neurons must be at least 1; got {max_neurons}.")


def build_archive_block(
    archive: Mapping[str, np.ndarray], max_trains: int | None, max_channels: int | None
) -> neo.Block:
    """Return the block of `load_recordings`, with limits per population; None loads all."""
    index = json.loads(archive["index"].item())
    if index["format"] != ARCHIVE_FORMAT:
        raise InputError(f"{ARCHIVE_NAME} has format {index['format']}. Upgrade snnexp to read it.")
    times = {key: index[key] * ms for key in ("timestep", "transient")}
    block = neo.Block(index["name"], backend=index["runs"][0]["backend"], seed=index["seed"])
    block.annotate(**times)
    for run in index["runs"]:
        weights = {label: archive[key] for label, key in run["weights"].items()}
        segment = neo.Segment(run["backend"], backend=run["backend"], weights=weights)
        for layer in run["layers"]:
            spikes = Spikes(archive[layer["ids"]], archive[layer["times"]])
            neurons, period = archive[layer["neurons"]], (layer["t_start"], layer["t_stop"])
            trains = build_population_trains(layer["label"], spikes, neurons, period, max_trains)
            segment.spiketrains.extend(trains)
        for entry in run["signals"]:
            arrays = archive[entry["values"]], archive[entry["neurons"]]
            signal = Signal(*arrays, entry["interval"], entry["units"], entry["start"])
            names = entry["label"], entry["name"]
            segment.analogsignals.append(build_analog_signal(*names, signal, max_channels))
        block.segments.append(segment)
    return block


def _read_merged_trains(path: Path, max_neurons: int | None) -> neo.Block:
    with neo.io.NixIO(str(path), "ro") as file:
        stored = file.read_block()
    if stored.segments[0].name != "populations":
        raise InputError(f"{path.with_name(ARCHIVE_NAME)} is missing.")
    return split_merged_trains(stored, max_neurons)


def split_merged_trains(stored: neo.Block, max_neurons: int | None) -> neo.Block:
    """Split the trains of the segment "populations", which classifiers and format 1 runs write."""
    populations = stored.segments[0]
    segment = neo.Segment(backend := stored.annotations["backend"], backend=backend, weights={})
    for train in populations.spiketrains:
        ids = train.array_annotations.get("source_index", np.empty(0, int))
        spikes, period = Spikes(ids, train.magnitude), (float(train.t_start), float(train.t_stop))
        neurons = np.arange(train.annotations["population_size"])
        trains = build_population_trains(train.name, spikes, neurons, period, max_neurons)
        segment.spiketrains.extend(trains)
    segment.analogsignals.extend(populations.analogsignals)
    segment.epochs.extend(populations.epochs)
    block = neo.Block(stored.name, **stored.annotations)
    block.segments.append(segment)
    return block


def _find_common_limit(sizes: list[int], total: int) -> int:
    """Return the largest limit, at least 1, that clips the sum of `sizes` to `total` or less."""
    limits = range(total, 0, -1)
    return next((limit for limit in limits if np.minimum(sizes, limit).sum() <= total), 1)
