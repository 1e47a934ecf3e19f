"""HDF5 files. Links, external storage and virtual data sets never lead to another file."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from snnexp.datasets import limits
from snnexp.datasets.array_files.stored import StoredArray, describe_unreadable
from snnexp.errors import InputError

IN_OTHER_FILE = "is stored in another file, which is never opened"


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """Yield the `h5py.File` of `path`. Access its content through `list_nodes`."""
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, RuntimeError, KeyError) as error:
        raise InputError(f"{path} cannot be read as HDF5: {error}.") from error


def list_nodes(file: Any) -> dict[str, Any]:
    """Return each group and data set by path, or None where the content is in another file.

    A soft link is resolved within the result, since HDF5 would follow it through external links.
    """
    import h5py

    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    nodes = dict.fromkeys(n for n, link in links.items() if isinstance(link, h5py.ExternalLink))
    for name in (name for name, link in links.items() if isinstance(link, h5py.HardLink)):
        nodes[name] = None if is_stored_externally(node := file[name]) else node
    for name, link in links.items():
        if isinstance(link, h5py.SoftLink) and (target := link.path.lstrip("/")) in nodes:
            nodes[name] = nodes[target]
    return nodes


def is_stored_externally(node: Any) -> bool:
    """Return whether `node` is a data set whose values are in other files."""
    return is_dataset(node) and bool(node.is_virtual or node.external)


def is_dataset(node: Any) -> bool:
    """Return whether `node` is an HDF5 data set, as opposed to a group or a named type."""
    return hasattr(node, "is_virtual")


def list_arrays(file: Any) -> dict[str, StoredArray]:
    """Return the data sets of `file` by path."""
    nodes = list_nodes(file)
    if any(node is not None and "pandas_type" in node.attrs for node in nodes.values()):
        raise InputError(
            f"{file.filename} is a pandas HDF store, an unsupported format: reading it would "
            "unpickle objects. Save the frame with to_csv or to_parquet, and use dataset=table."
        )
    return {n: describe_node(node) for n, node in nodes.items() if node is None or is_dataset(node)}


def describe_node(node: Any) -> StoredArray:
    """Describe a data set of `list_nodes` that holds numbers or strings."""
    import h5py

    if node is None:
        return describe_unreadable(IN_OTHER_FILE)
    if not is_dataset(node) or node.shape is None:
        return describe_unreadable("is not an array")
    if prod(node.chunks or ()) * node.dtype.itemsize > limits.MAX_ARRAY_BYTES:
        return describe_unreadable("has chunks above the size limit")
    if h5py.check_string_dtype(node.dtype):
        return StoredArray(node.shape, node.dtype.itemsize, partial(_read_strings, node))
    if node.dtype.kind not in "biuf":
        advice = ". For spike times, use dataset=spikes" if node.name == "/spikes/times" else ""
        return describe_unreadable(f"holds neither plain numbers nor strings{advice}")
    return StoredArray(node.shape, node.dtype.itemsize, lambda: np.asarray(node[()]))


def read_vector(nodes: dict[str, Any], name: str, path: Path) -> np.ndarray:
    """Return the one-dimensional data set `name`, after validating its declared size."""
    array = describe_node(nodes[name]) if name in nodes else describe_unreadable("is missing")
    if array.problem or len(array.shape) != 1:
        raise InputError(f"{path}: '{name}' {array.problem or 'must have one axis'}.")
    size = array.shape[0] * array.itemsize
    limits.validate_array_size(f"{path}: '{name}'", 1, 1, size, "Use a subset.")
    return array.read()


def validate_self_contained(path: Path) -> None:
    """Raise InputError unless another library can safely read all of the HDF5 file `path`."""
    with open_hdf5(path) as file:
        nodes = list_nodes(file)
        for name in (name for name, node in nodes.items() if node is None):
            raise InputError(f"{path}: '{name}' {IN_OTHER_FILE}.")
        size = sum(node.nbytes for node in set(filter(is_dataset, nodes.values())) if node.shape)
    limits.validate_array_size(path, 1, 1, size, "Use a subset.")


def _read_strings(node: Any) -> np.ndarray:
    return np.array(node.asstr("utf-8", "replace")[()], str)
