"""Download PyNN's source distribution, and list and execute its scenarios and examples."""

import ast
import runpy
import subprocess
import sys
import tarfile
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

PYNN_VERSION = version("PyNN")
EXAMPLE_ARGUMENTS = {"VAbenchmarks": ["CUBA"]}  # required arguments after the simulator name


def download_source(cache_directory):
    """Return the unpacked source distribution of the installed PyNN version."""
    source_directory = cache_directory / f"pynn-{PYNN_VERSION}"
    if not source_directory.exists():
        # The final rename keeps an interrupted download out of the cache.
        with TemporaryDirectory(dir=cache_directory) as staging:
            options = ["--quiet", "--no-deps", "--no-binary", "PyNN", "--dest", staging]
            command = [sys.executable, "-m", "pip", "download", *options, f"PyNN=={PYNN_VERSION}"]
            subprocess.run(command, check=True)
            with tarfile.open(next(Path(staging).glob("*.tar.gz"))) as archive:
                archive.extractall(staging, filter="data")
            Path(staging, source_directory.name).rename(source_directory)
    return source_directory


def list_cases(source_directory):
    """Return the case names: `scenarios/MODULE::FUNCTION` and `examples/SCRIPT`."""
    scenarios = [
        f"scenarios/{path.stem}::{node.name}"
        for path in sorted(source_directory.glob("test/system/scenarios/test_*.py"))
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
    ]
    examples = [
        f"examples/{path.stem}"
        for path in sorted(source_directory.glob("examples/*.py"))
        if any(call in path.read_text() for call in ("get_simulator(", "get_script_args("))
    ]
    return scenarios + examples


def execute_case(case, source_directory, sim, simulator_name):
    """Run `case` unmodified on the module `sim`, which examples import as pyNN.`simulator_name`."""
    kind, name = case.split("/")
    if kind == "scenarios":
        module, function = name.split("::")
        sys.path.insert(0, str(source_directory / "test" / "system"))
        # One scenario expects stock NEST's shifted current times if "nest" is in str(sim).
        proxy = ModuleType("pyNN.nest" if simulator_name == "nest" else "snnexp_backend")
        proxy.__file__ = proxy.__name__  # str() would show the backend's path
        proxy.__getattr__ = partial(getattr, sim)
        getattr(import_module(f"scenarios.{module}"), function)(proxy)
    else:
        sys.modules[f"pyNN.{simulator_name}"] = sim
        setattr(sys.modules["pyNN"], simulator_name, sim)
        script = str(source_directory / "examples" / f"{name}.py")
        sys.argv = [script, simulator_name, *EXAMPLE_ARGUMENTS.get(name, [])]
        Path("Results").mkdir()  # the examples write into it
        runpy.run_path(script, run_name="__main__")
