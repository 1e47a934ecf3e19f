"""NumPy's .npy and .npz files. Object arrays are pickles, and are never loaded."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from snnexp.datasets.array_files.stored import StoredArray, describe_unreadable

_PICKLED = (
    "holds pickled Python objects, which can run code and are never loaded. "
    "Save it with .astype(str) or .astype(float)"
)


def list_npz_arrays(archive: zipfile.ZipFile) -> dict[str, StoredArray]:
    """Return the arrays of an .npz file."""
    names = (name for name in archive.namelist() if name.endswith(".npy"))
    return {n.removesuffix(".npy"): _describe_stream(partial(archive.open, n)) for n in names}


def list_npy_arrays(path: Path) -> dict[str, StoredArray]:
    """Return the only array of an .npy file, or each field of a structured one."""
    array = describe_npy(path)
    with path.open("rb") as file:
        dtype = _read_header(file)[1]
    if array.problem or not dtype.names:
        return {path.stem: array}

    def read_field(name: str) -> np.ndarray:
        return np.array(np.load(path, mmap_mode="r", allow_pickle=False)[name])

    return {
        name: StoredArray(array.shape + field.shape, field.base.itemsize, partial(read_field, name))
        for name in dtype.names
        for field in [dtype[name]]
    }


def describe_npy(path: Path) -> StoredArray:
    """Describe the array of an .npy file from its header."""
    return _describe_stream(lambda: path.open("rb"))


def _describe_stream(open_stream: Callable[[], IO[bytes]]) -> StoredArray:
    def read_array() -> np.ndarray:
        with open_stream() as stream:
            return npy.read_array(stream, allow_pickle=False)

    with open_stream() as stream:
        shape, dtype = _read_header(stream)
    if dtype.hasobject:
        return describe_unreadable(_PICKLED)
    return StoredArray(shape, dtype.itemsize, read_array)


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    version = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    return shape, dtype
