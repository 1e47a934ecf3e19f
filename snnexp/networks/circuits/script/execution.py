"""Executing a script as `__main__` in this process, and restoring the process's state."""

import logging
import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from importlib import invalidate_caches
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

import numpy as np

from snnexp.errors import SnnexpError
from snnexp.networks.circuits.script import source
from snnexp.utils.rng import build_rng

ARGPARSE_EXIT_CODE = 2
FILES_ADVICE = " If the file is beside the script, list it: 'network.files=[NAME]'."


class ScriptError(SnnexpError):
    """The script raised an exception, or exited with a failure status."""


class StopScript(BaseException):
    """Ends the script successfully. Its `except Exception` clauses do not catch this."""


def execute_script(
    path: Path, arguments: list[str], parameters: dict[str, Any], seed: int
) -> dict[str, Any]:
    """Run `path` with its directory as the working directory, and return its globals."""
    from snnexp.networks.circuits.script import figures  # slow to import

    code = source.compile_script(path, parameters, figures.BACKEND_NAME)
    module = ModuleType("__main__")
    vars(module).update({"__file__": str(path), source.OVERRIDE_FUNCTION: source.apply_override})
    with (
        chdir(path.parent),
        _replace_main_module(module, [str(path), *arguments]),
        _seed_global_generators(seed),
        _restore_logging(),
        warnings.catch_warnings(),
        figures.save_figures_to(path.parent),
    ):
        try:
            exec(code, vars(module))
        except StopScript:
            pass
        except SystemExit as error:
            if error.code:
                raise
    return vars(module)


@contextmanager
def locate_errors(copy_root: Path, original_root: Path) -> Iterator[None]:
    """Convert an exception from the files in `copy_root` to one that names the original line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [(f.filename, f.lineno) for f in extract_tb(error.__traceback__)]
        text = str(error)
        if isinstance(error, SyntaxError):
            frames, text = [*frames, (error.filename or "", error.lineno)], error.msg
        locations = [
            f"{original_root / Path(name).relative_to(copy_root)}, line {line}"
            for name, line in frames
            if Path(name).is_relative_to(copy_root)
        ]
        if not locations or isinstance(error.__cause__, KeyboardInterrupt | SystemError):
            raise  # Numba wraps a Ctrl-C in SystemErrors
        text = " ".join(text.replace(str(copy_root), str(original_root)).split())
        if isinstance(error, SystemExit):
            text = f"The script exited with {error.code!r}."
            text += " Give its arguments in network.args." * (error.code == ARGPARSE_EXIT_CODE)
        elif not isinstance(error, SnnexpError):
            text = f"{type(error).__name__}: {text}"
        if isinstance(error, FileNotFoundError):
            text = text.rstrip(".") + "." + FILES_ADVICE
        caller = f" (called from {locations[0]})" if locations[0] != locations[-1] else ""
        raise ScriptError(f"{locations[-1]}{caller}: {text}") from error


@contextmanager
def unload_modules(directory: Path, sim: ModuleType) -> Iterator[None]:
    """Afterwards, forget the new modules that are in `directory` or that imported `sim`.

    The next run then imports them again, with its own backend and a fresh state.
    """

    def is_script_module(module: ModuleType) -> bool:
        namespace = getattr(module, "__dict__", {})
        imported = (vars(value) for value in namespace.values() if type(value) is ModuleType)
        if any(names.get("setup") is sim.setup for names in (namespace, *imported)):
            return True
        spec = namespace.get("__spec__")
        paths = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        return any(Path(path).is_relative_to(directory) for path in paths if path)

    earlier_names = set(sys.modules)
    try:
        yield
    finally:
        new_names = sys.modules.keys() - earlier_names
        for name in [name for name in new_names if is_script_module(sys.modules[name])]:
            del sys.modules[name]
        invalidate_caches()


@contextmanager
def _replace_main_module(module: ModuleType, argv: list[str]) -> Iterator[None]:
    original = sys.modules["__main__"], sys.argv, sys.path, sys.stdout, sys.dont_write_bytecode
    sys.modules["__main__"], sys.argv, sys.dont_write_bytecode = module, argv, True
    sys.path = [str(Path(argv[0]).parent), *sys.path]
    try:
        yield
    finally:
        sys.modules["__main__"], sys.argv, sys.path, sys.stdout, sys.dont_write_bytecode = original


@contextmanager
def _seed_global_generators(seed: int) -> Iterator[None]:
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    numpy_seed, python_seed = build_rng(seed, "script globals").integers(2**32, size=2).tolist()
    np.random.seed(numpy_seed)  # noqa: NPY002
    random.seed(python_seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)


@contextmanager
def _restore_logging() -> Iterator[None]:
    """The root logger starts without handlers, as `logging.basicConfig` otherwise does nothing."""
    root = logging.getLogger()
    handlers, level, root.handlers = root.handlers, root.level, []
    try:
        yield
    finally:
        for handler in root.handlers:
            handler.close()
        root.handlers = handlers
        root.setLevel(level)
