"""Functions on any group of cells: a population, a view of one, or an assembly of both."""

from typing import Any

from pyNN import common

from snnexp.backends.spec import CellGroup


def get_members(group: Any) -> list:
    """Return the populations and views of an assembly, or `[group]`."""
    return getattr(group, "populations", [group])


def get_stream_name(group: Any) -> str:
    """Return the name that keys the random streams of `group`."""
    return "+".join(str(member._root.stream_name) for member in get_members(group))


def build_cell_group(group: Any) -> CellGroup:
    members = [(member._root.spec, member._indices) for member in get_members(group)]
    return CellGroup(members, members[0][0] if isinstance(group, common.Population) else None)
