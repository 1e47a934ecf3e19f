"""figures.npz: the plotted data of a report, from which its Matplotlib figures are drawn again.

The file holds arrays and a JSON index. It can name only the functions that `create_figure`
registered and the records in `RECORD_TYPES`, so reading it runs no other code.
"""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from snnexp.analysis.population_statistics import PopulationRate
from snnexp.errors import InputError
from snnexp.networks.system import Curve, Images, Layer, Plot, Signal, Trajectory
from snnexp.report.style import FIGURE_FUNCTIONS, FigureCall
from snnexp.spikes import Spikes
from snnexp.utils.io import open_atomic

FILE_NAME = "figures.npz"
FORMAT_VERSION = 1  # increase it when the parameters of a figure function change
RECORD_TYPES: dict[str, Any] = {
    cls.__name__: cls
    for cls in (Curve, FigureCall, Images, Layer, Plot, PopulationRate, Signal, Spikes, Trajectory)
}


def write_figure_calls(path: Path, calls: Mapping[str, FigureCall]) -> None:
    """Write `calls`, by figure name, to `path`."""
    arrays: dict[str, Any] = {}
    index = json.dumps({"format": FORMAT_VERSION, "calls": _encode_value(calls, arrays)})
    with open_atomic(path) as file:
        np.savez(file, index=np.array(index.encode()), allow_pickle=False, **arrays)


def read_figure_calls(path: Path) -> dict[str, FigureCall]:
    """Return the calls that `write_figure_calls` stored."""
    advice = "Its figures are the SVG files in figures/; repeat the run for Matplotlib figures."
    if not path.is_file():
        raise InputError(f"{path} is missing: the run has no report, or predates it. {advice}")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            index = json.loads(arrays["index"].item())
            if index["format"] != FORMAT_VERSION:
                raise ValueError(f"format {index['format']} is not {FORMAT_VERSION}")
            calls = _decode_value(index["calls"], arrays)
        if unknown := {call.function for call in calls.values()} - FIGURE_FUNCTIONS.keys():
            raise ValueError(f"{min(unknown)!r} is not a figure function")
    except (BadZipFile, zlib.error, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is corrupt or from another version ({error}). {advice}") from None
    return calls


def _encode_value(value: Any, arrays: dict[str, Any]) -> Any:
    """Return a JSON scalar, or the list [type name, content]. Arrays are added to `arrays`."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return ["dict", [_encode_value(item, arrays) for item in value.items()]]
    if isinstance(value, list | tuple):
        name = type(value).__name__
        kind = name if name in (*RECORD_TYPES, "list") else "tuple"
        return [kind, [_encode_value(item, arrays) for item in value]]
    if (array := np.asarray(value)).dtype.hasobject:  # such as a pandas column of text
        return _encode_value(array.tolist() if array.ndim else str(value), arrays)
    arrays[key := str(len(arrays))] = array
    return ["array", key]


def _decode_value(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if not isinstance(value, list):
        return value
    kind, content = value
    if kind == "array":
        return arrays[content]
    items = [_decode_value(item, arrays) for item in content]
    containers: dict[str, Any] = {"dict": dict, "list": list, "tuple": tuple}
    return containers[kind](items) if kind in containers else RECORD_TYPES[kind](*items)
