"""PyNN's file output on the MPI ranks other than 0.

The engine gathers all data on every rank, so PyNN's own classes behave as in one process. These
replacements have the same side effects as the methods that write, but open no file.
"""

from typing import Any


def _skip_write_data(
    self: Any,
    io: Any,
    variables: Any = "all",
    gather: bool = True,
    clear: bool = False,
    *_: Any,
    **__: Any,
) -> None:
    if clear:
        self.get_data(variables, clear=True)


def _skip_save_positions(self: Any, file: Any) -> None:
    self.positions  # noqa: B018 (the first access may draw random numbers)


def _skip_save(self: Any, attribute_names: Any, *_: Any, **__: Any) -> None:
    if attribute_names in ("all", "connections"):
        attribute_names = self.synapse_type.get_parameter_names()
    self.get(attribute_names, format="list")  # rank 0 needs this rank's learned weights


def disable_file_output(classes: dict[str, type]) -> None:
    """Replace the methods that write files in one backend's `classes`."""
    replacements = {
        "write_data": _skip_write_data,
        "save_positions": _skip_save_positions,
        "save": _skip_save,
    }
    for cls in classes.values():
        for name, method in replacements.items():
            if hasattr(cls, name):
                setattr(cls, name, method)
