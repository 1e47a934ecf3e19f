"""Run each case in a forked process, and cache the results per backend."""

import gc
import json
import multiprocessing
import os
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from tests.pynn_suite.cases import execute_case

REFERENCE = "stock_nest"
BACKENDS = (REFERENCE, "nest", "brian2", "numba")
PRELOADED_MODULES = ("matplotlib.pyplot", "scipy.stats", "pyNN.utility.plotting")
FORK = multiprocessing.get_context("fork")


def read_results(cache_directory, backend):
    """Return the cached `{case: {"status", "error", "cpu_seconds"}}` of `backend`."""
    path = cache_directory / f"{backend}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def run_backend(backend, cases, source_directory, timeout):
    """Run `cases` in a child process, so that no backend inherits another's imports."""
    process = FORK.Process(target=_run_cases, args=(backend, cases, source_directory, timeout))
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"The runner for backend {backend} exited with code {process.exitcode}.")


def _run_cases(backend, cases, source_directory, timeout):
    os.environ["MPLBACKEND"] = "agg"
    sim = _import_backend(backend)
    for module in PRELOADED_MODULES:
        import_module(module)
    gc.freeze()
    cache_directory = source_directory.parent
    results = read_results(cache_directory, backend)
    simulator_name = "nest" if backend == REFERENCE else f"snnexp_{backend}"
    for case in cases:
        log_path = cache_directory / "logs" / backend / f"{case.replace('::', '.')}.txt"
        log_path.parent.mkdir(parents=True, exist_ok=True)
        arguments = (case, source_directory, sim, simulator_name)
        results[case] = result = _run_forked(arguments, log_path, timeout)
        print(f"{backend} {case}: {result['status']} {result['error']}", flush=True)
        (cache_directory / f"{backend}.json").write_text(json.dumps(results, indent=1))


def _import_backend(backend):
    if backend == REFERENCE:
        # With nest-config on the PATH, pyNN.nest would compile extensions into its own package.
        os.environ["PATH"] = ""
        return import_module("pyNN.nest")
    if backend == "numba":  # Numba loads most of itself at the first compilation
        import_module("numba").njit("void()")(lambda: None)
    module = import_module(f"snnexp.backends.{backend}")
    if backend == "brian2":  # compiling Cython code takes longer than most cases run
        import_module("brian2").prefs.codegen.target = "numpy"
    return module


def _run_forked(arguments, log_path, timeout):
    with TemporaryDirectory() as working_directory:
        result_path = Path(working_directory, "case_result.json")
        process = FORK.Process(target=_execute_and_save, args=(arguments, log_path, result_path))
        process.start()
        process.join(timeout)
        if process.is_alive():
            process.kill()
            process.join()
            return {"status": "timeout", "error": f"Exceeded {timeout:g} s."}
        if not result_path.exists():
            return {"status": "crashed", "error": f"Exit code {process.exitcode}."}
        return json.loads(result_path.read_text())


def _execute_and_save(arguments, log_path, result_path):
    os.chdir(result_path.parent)
    with log_path.open("w") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    np.random.seed(0)  # noqa: NPY002  (some scenarios draw from the global generator)
    result = {"status": "passed", "error": ""}
    try:
        execute_case(*arguments)
    except (Exception, SystemExit, pytest.fail.Exception, pytest.skip.Exception) as error:
        traceback.print_exc()
        status = "skipped" if isinstance(error, pytest.skip.Exception) else "failed"
        message = " ".join(str(error).split())[:200]
        result = {"status": status, "error": f"{type(error).__name__}: {message}".rstrip(": ")}
    result_path.write_text(json.dumps(result | {"cpu_seconds": round(time.process_time(), 1)}))
