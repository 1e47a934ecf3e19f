"""Errors whose message is meant for the user."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class SnnexpError(Exception):
    """A problem that the user can fix. The command line prints it without a traceback."""


class InputError(SnnexpError, ValueError):
    """A setting, a file or an array is wrong."""


class UnsupportedError(SnnexpError, NotImplementedError):
    """The backend cannot run this as written."""


def build_unknown_name_error(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Return an error that lists the `known` names and suggests the nearest one."""
    choices = sorted(known)
    suggestion = "".join(
        f" Did you mean '{c}'?" for c in get_close_matches(str(name), choices, n=1)
    )
    return InputError(f"Unknown {kind} '{name}'.{suggestion} Choose from: {', '.join(choices)}.")


def is_interrupt(error: BaseException | None) -> bool:
    """Return whether `error` is a Ctrl-C, or was raised while a library handled one."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an error that names the `extra` which installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SnnexpError(f"{error}. To install it: {format_install_command(extra)}.") from error


def format_install_command(extra: str) -> str:
    return f"pip install '.[{extra}]' in a clone of snnexp"
