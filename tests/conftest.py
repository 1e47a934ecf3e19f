import gc
import os
import sys
from importlib.util import find_spec
from itertools import count

import pytest
from hypothesis import settings

HAS_NEST = find_spec("nest") is not None
if HAS_NEST:
    # Before PyTorch, so that the two do not share an OpenMP: some tests call NEST directly.
    import snnexp.backends.nest  # noqa: F401

if os.environ.get("SNNEXP_GPU") != "1":  # `make test-gpu` sets it
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    # Otherwise each collection, which Brian2 and Matplotlib force, scans every imported module.
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_runtest_setup(item):
    parameters = getattr(item, "callspec", None)
    values = parameters.params.values() if parameters else ()
    uses_nest = any(isinstance(value, str) and value == "nest" for value in values)
    if not HAS_NEST and (uses_nest or item.get_closest_marker("needs_nest")):
        pytest.skip("NEST is not installed")


@pytest.fixture
def cli(monkeypatch, tmp_path):
    """Run the command line in this process and return the run's directory."""
    from snnexp.tasks.cli import main

    numbers = count()
    monkeypatch.chdir(tmp_path)

    def run(*overrides, directory=None):
        directory = directory or tmp_path / f"run{next(numbers)}"
        key = "hydra.sweep.dir" if "-m" in overrides else "hydra.run.dir"
        if "-m" in overrides:  # drawing every metric takes a second; test_summary.py covers it
            monkeypatch.setattr("snnexp.report.pages.sweep.MAX_PLOTTED_METRICS", 1)
        monkeypatch.setattr(sys, "argv", ["snnexp", *overrides, f"{key}='{directory}'"])
        main()
        return directory

    return run
