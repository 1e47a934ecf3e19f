"""MATLAB files. Every array has the shape that MATLAB shows; a struct's field is NAME/FIELD."""

import struct
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from snnexp.datasets import limits
from snnexp.datasets.array_files import hdf5
from snnexp.datasets.array_files.stored import StoredArray, describe_array, describe_unreadable
from snnexp.errors import InputError

_HEADER_BYTES, _COMPRESSED_TYPE, _CHUNK_BYTES = 128, 15, 2**14
_NOT_AN_ARRAY = (
    "is an unsupported MATLAB type, such as a table, a string or a cell array of matrices. "
    "Convert it with table2array, cellstr or cat"
)


def list_version5_arrays(path: Path) -> dict[str, StoredArray]:
    """Return the variables of a file up to version 7.2, which is read whole."""
    from scipy.io import matlab

    validate_inflated_size(path)
    try:
        with path.open("rb") as file:
            variables = matlab.loadmat(file)
    except (matlab.MatReadError, MemoryError) as error:
        raise ValueError(error) from error
    names = (name for name in variables if not name.startswith("__"))
    arrays = (item for name in names for item in _describe_variable(name, variables[name]))
    return {name: array._replace(is_matlab=True) for name, array in arrays}


def _describe_variable(name: str, value: Any) -> Iterator[tuple[str, StoredArray]]:
    if sparse.issparse(value):
        yield name, StoredArray(value.shape, value.dtype.itemsize, partial(_densify, value))
    elif type(value) is not np.ndarray:
        yield name, describe_unreadable(_NOT_AN_ARRAY)
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _describe_variable(f"{name}/{field}", value.flat[0][field])
    elif value.dtype == object:
        yield name, _describe_cells(list(value.flat), value.shape)
    else:
        yield (
            name,
            describe_unreadable(_NOT_AN_ARRAY) if value.dtype.names else describe_array(value),
        )


def _describe_cells(cells: list[Any], shape: tuple[int, ...]) -> StoredArray:
    """Describe a cell array of one string or number per cell."""
    if not all(type(c) is np.ndarray and c.size <= 1 and c.dtype.kind in "Ubiuf" for c in cells):
        return describe_unreadable(_NOT_AN_ARRAY)
    return describe_array(np.array([c.item() if c.size else "" for c in cells]).reshape(shape))


def _densify(matrix: Any) -> np.ndarray:
    matrix = sparse.csc_array(matrix)
    matrix.check_format()
    return matrix.toarray()


def validate_inflated_size(path: Path) -> None:
    """SciPy sets no limit. Validate the declared sizes at once, and then that they are true."""
    limits.validate_file_size(path, limits.MAX_ARRAY_BYTES)
    with path.open("rb") as file:
        if not (order := {b"IM": "<", b"MI": ">"}.get(file.read(_HEADER_BYTES)[-2:])):
            return  # version 4 is not compressed
        compressed, total_size = [], 0
        while len(tag := file.read(8)) == 8:
            (kind, length), start = struct.unpack(f"{order}II", tag), file.tell()
            size = length
            if kind == _COMPRESSED_TYPE:
                inner_tag = next(_inflate(file, start, length), b"").ljust(8, b"\0")
                size = 8 + struct.unpack_from(f"{order}II", inner_tag)[1]
                compressed.append((start, length, size))
            total_size += size
            file.seek(start + length)
        limits.validate_array_size(path, 1, 1, total_size, "Save fewer variables or samples.")
        for start, length, size in compressed:
            for chunk in _inflate(file, start, length):
                if (size := size - len(chunk)) < -8:  # elements are padded to 8 bytes
                    raise InputError(f"{path} is corrupt: a variable exceeds its declared size.")


def _inflate(file: IO[bytes], start: int, length: int) -> Iterator[bytes]:
    decompressor = zlib.decompressobj()
    file.seek(start)
    while length and (chunk := file.read(min(length, _CHUNK_BYTES))):
        length -= len(chunk)
        yield decompressor.decompress(chunk)


def list_version73_arrays(file: Any) -> dict[str, StoredArray]:
    """Return the variables of an `h5py.File`, which stores MATLAB's axes in reverse order."""
    nodes = hdf5.list_nodes(file)
    arrays: dict[str, StoredArray] = {}
    for name, node in nodes.items():
        if name.startswith("#") or name.rpartition("/")[0] in arrays:
            continue
        if node is not None and "MATLAB_sparse" in node.attrs:
            arrays[name] = _describe_sparse_group(nodes, name, Path(file.filename))
        elif node is None or hdf5.is_dataset(node):
            arrays[name] = _describe_dataset(node)
    return {name: array._replace(is_matlab=True) for name, array in arrays.items()}


def _describe_dataset(node: Any, is_cell: bool = False) -> StoredArray:
    if node is None:
        return describe_unreadable(hdf5.IN_OTHER_FILE)
    kind = np.asarray(node.attrs.get("MATLAB_class", "")).astype(str).item()
    if node.attrs.get("MATLAB_empty"):
        return describe_array(np.empty((0, 0)))
    if "MATLAB_object_decode" in node.attrs or (kind == "cell" and is_cell):
        return describe_unreadable(_NOT_AN_ARRAY)
    if kind == "cell":
        return StoredArray(node.shape[::-1], 8, partial(_read_cells, node))
    stored = hdf5.describe_node(node)
    if kind == "char" and len(stored.shape) == 2:
        width, count = stored.shape
        return StoredArray((count,), 4 * width, lambda: _decode_characters(stored.read().T))
    return stored._replace(shape=stored.shape[::-1], read=lambda: stored.read().T)


def _decode_characters(codes: np.ndarray) -> np.ndarray:
    return np.array([row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in codes])


def _read_cells(node: Any) -> np.ndarray:
    file, references, cells = node.file, node[()].T, []
    for reference in references.flat:
        target = file[reference]
        is_local = hdf5.is_dataset(target) and not hdf5.is_stored_externally(target)
        cell = _describe_dataset(target if is_local else None, is_cell=True)
        if cell.problem or np.prod(cell.shape) > 1 or cell.itemsize > 4096:
            raise InputError(f"{file.filename}: '{node.name[1:]}' {_NOT_AN_ARRAY}.")
        cells.append(cell.read())
    return _describe_cells(cells, references.shape).read()


def _describe_sparse_group(nodes: dict[str, Any], name: str, path: Path) -> StoredArray:
    """Describe compressed sparse columns: the values, their rows `ir`, and column starts `jc`."""
    starts = hdf5.describe_node(nodes.get(f"{name}/jc"))
    shape = int(nodes[name].attrs["MATLAB_sparse"]), sum(starts.shape) - 1

    def read_matrix() -> np.ndarray:
        if f"{name}/data" not in nodes:
            return np.zeros(shape)
        values, *indices = (
            hdf5.read_vector(nodes, f"{name}/{k}", path) for k in ("data", "ir", "jc")
        )
        return _densify(sparse.csc_array((values, *(i.astype(np.int64) for i in indices)), shape))

    return StoredArray(shape, 8, read_matrix)
