"""Reads a file of the Neuromorphic Intermediate Representation (NIR) into one flat graph.

The file is untrusted. `nir.read` follows external links, allocates whatever a dataset declares and
rejects the shapes that older exporters wrote, so the HDF5 tree is read here.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from snnexp.errors import InputError

DEFAULT_DT = 1e-4  # s; snnTorch reads and writes every file with this step
MAX_BYTES = 10**9  # of the file, and of its arrays after decompression
MAX_ENTRIES = 50_000  # HDF5 groups, datasets and strings
MAX_NESTING = 32  # levels of HDF5 groups; a nested graph takes two
MAX_NODES = 500

Edge = tuple[str, str]


class Node(NamedTuple):
    """A node's type, such as "LIF", and its parameters as arrays or strings."""

    kind: str
    fields: dict[str, Any]

    def get_array(self, name: str, default: Any = None, finite: bool = True) -> np.ndarray:
        """Return the numeric parameter `name` as floats."""
        value = self.fields.get(name, default)
        if value is None or np.asarray(value).dtype.kind not in "biuf":
            raise InputError(f"Its parameter {name} is missing or not numeric.")
        array = np.asarray(value, float)
        if not array.size or (finite and not np.isfinite(array).all()) or np.isnan(array).any():
            raise InputError(f"Its parameter {name} is empty or not finite.")
        return array

    def get_integers(self, name: str, min_value: int, default: Any = None) -> tuple[int, ...]:
        """Return the integer parameter `name`, such as a shape or a stride."""
        values = self.get_array(name, default).ravel()
        if values.size > 8 or ((values < min_value) | (values > 10**7) | (values % 1 != 0)).any():
            raise InputError(
                f"Its parameter {name} must have up to 8 integers from {min_value} to 10,000,000; "
                f"got {values[:9].tolist()}."
            )
        return tuple(values.astype(int).tolist())


class Graph(NamedTuple):
    """A graph without nesting, in which the node `b` of the subgraph `a` has the name "a.b"."""

    nodes: dict[str, Node]
    edges: list[Edge]
    metadata: dict[str, Any]

    def get_step(self, default: float) -> float:
        """Return the time step in seconds that the metadata give as `step` or `dt`."""
        key = "step" if "step" in self.metadata else "dt"
        step = Node("metadata", self.metadata).get_array(key, default)
        if step.size != 1 or step.item() <= 0:
            raise InputError(f"The graph's metadata entry {key} must be one positive number.")
        return step.item()

    @contextmanager
    def name_errors(self, name: str) -> Iterator[Node]:
        """Yield the node `name`, and add its name and type to an InputError."""
        try:
            yield self.nodes[name]
        except InputError as error:
            message = f"Cannot import node {name}, {self.nodes[name].kind}. {error}"
            raise type(error)(" ".join(message.split())) from None


def validate_graph_file(path: Path) -> Path:
    """Return `path` if it is a file within the size limit."""
    if not path.is_file():
        raise InputError(f"There is no NIR file at {path}.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(
            f"{path} has {size / 1e6:,.0f} MB; the limit is {MAX_BYTES / 1e6:,.0f} MB."
        )
    return path


def parse_graph(content: bytes, description: object) -> Graph:
    """Return the graph in the HDF5 `content`. `description` names the file in errors."""
    try:
        with h5py.File(BytesIO(content), "r") as file:
            root = _TreeReader().read_group(file, 0).get("node")
        if not isinstance(root, dict) or _get_kind(root) != "NIRGraph":
            raise InputError("It has no group 'node' of type NIRGraph.")
        nodes, edges = _flatten_graph(root, "")
    except (OSError, ValueError, TypeError, KeyError, RuntimeError, OverflowError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{description} cannot be read as a NIR graph: {cause}") from None
    if len(nodes) > MAX_NODES:
        raise InputError(f"{description} has {len(nodes):,} nodes; the limit is {MAX_NODES}.")
    metadata = root.get("metadata")
    return Graph(nodes, edges, metadata if isinstance(metadata, dict) else {})


class _TreeReader:
    """Converts HDF5 groups to dictionaries, and checks each limit before it reads."""

    def __init__(self) -> None:
        self._byte_count = self._entry_count = 0

    def read_group(self, group: h5py.Group, depth: int) -> dict[str, Any]:
        if depth > MAX_NESTING:
            raise InputError(f"Its groups form a cycle or have more than {MAX_NESTING} levels.")
        self._reserve(0, len(group))
        entries: dict[str, Any] = {}
        for key in group:
            if not isinstance(group.get(key, getlink=True), h5py.HardLink):
                raise InputError(f"{key!r} in {group.name!r} is a link, which is not followed.")
            if isinstance(item := group[key], h5py.Group):
                entries[key] = self.read_group(item, depth + 1)
            elif isinstance(item, h5py.Dataset) and item.shape is not None:
                entries[key] = self._read_dataset(item)
        return entries

    def _read_dataset(self, dataset: h5py.Dataset) -> Any:
        if dataset.is_virtual or dataset.external:
            raise InputError(f"{dataset.name!r} refers to other files, which are not read.")
        value_count = max(prod(dataset.shape), prod(dataset.chunks or ()))
        is_text = h5py.check_string_dtype(dataset.dtype) is not None
        self._reserve(value_count * dataset.dtype.itemsize, value_count * is_text)
        if not is_text:
            return dataset[()] if dataset.dtype.kind in "biuf" else None
        strings, reader = np.empty(dataset.shape, object), dataset.asstr("utf-8")
        for index in np.ndindex(dataset.shape):  # one at a time, as their lengths are unknown
            strings[index] = reader[index]
            self._reserve(len(strings[index]), 0)
        return strings[()]

    def _reserve(self, byte_count: int, entry_count: int) -> None:
        self._byte_count += byte_count
        self._entry_count += entry_count
        if self._byte_count > MAX_BYTES:
            raise InputError(f"Its arrays exceed the limit of {MAX_BYTES / 1e6:,.0f} MB.")
        if self._entry_count > MAX_ENTRIES:
            raise InputError(f"It exceeds the limit of {MAX_ENTRIES:,} HDF5 entries.")


def _get_kind(entries: Any) -> str | None:
    kind = entries.get("type") if isinstance(entries, dict) else None
    return kind if isinstance(kind, str) else None


def _flatten_graph(entries: dict[str, Any], prefix: str) -> tuple[dict[str, Node], list[Edge]]:
    members, pairs = entries.get("nodes"), np.asarray(entries.get("edges", ()))
    if not isinstance(members, dict) or pairs.dtype != object or pairs.shape[1:] != (2,):
        raise InputError(f"The graph {prefix[:-1] or 'at its root'} lacks nodes or edges.")
    nodes: dict[str, Node] = {}
    edges: list[Edge] = []
    for key, member in members.items():
        if (kind := _get_kind(member)) is None:
            raise InputError(f"The node {prefix}{key} has no type.")
        added = {prefix + key: Node(kind, member)}
        if kind == "NIRGraph":
            added, inner_edges = _flatten_graph(member, f"{prefix}{key}.")
            edges += inner_edges
        if duplicates := nodes.keys() & added.keys():
            raise InputError(f"Two nodes have the name {min(duplicates)}.")
        nodes |= added

    # In the NIR paper's nested Braille files, the edges call the node "lif1" by the name "lif".
    ends = set(pairs.ravel().tolist())
    unknown = {end for end in ends if end not in members and prefix + end not in nodes}
    unused = {key for key in members if not any(f"{end}.".startswith(f"{key}.") for end in ends)}
    renamed = {min(unknown): min(unused)} if len(unknown) == len(unused) == 1 else {}
    if unknown and not renamed:
        raise InputError(f"An edge names the node {prefix}{min(unknown)}, which does not exist.")

    def resolve_end(end: str, port_kind: str) -> str:
        if prefix + (key := renamed.get(end, end)) in nodes:
            return prefix + key
        ports = [k for k, member in members[key]["nodes"].items() if member["type"] == port_kind]
        if len(ports) != 1:
            raise InputError(
                f"The subgraph {prefix}{key} has {len(ports)} {port_kind} nodes, so an edge must "
                "name one of them."
            )
        return f"{prefix}{key}.{ports[0]}"

    edges += [(resolve_end(pre, "Output"), resolve_end(post, "Input")) for pre, post in pairs]
    return nodes, list(dict.fromkeys(edges))  # older exporters repeat edges
