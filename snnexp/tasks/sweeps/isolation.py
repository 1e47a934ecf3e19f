"""Running each job of a sweep in one forked process, with any launcher.

A segmentation fault then ends only that job, and its memory returns to the system. A fork shares
the modules that the parent has imported.
"""

import faulthandler
import gc
import json
import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple

import numba
import psutil
from filelock import FileLock

from snnexp.backends.choice import Backend, Numba
from snnexp.networks.cache import caching
from snnexp.networks.system import Score, flatten_metrics
from snnexp.tasks.config import build_component
from snnexp.tasks.error_messages import format_error
from snnexp.tasks.pipeline import build_task, run_job
from snnexp.tasks.run_directory import JOB_LOCK, JOB_LOG, JOB_STATUS, read_record
from snnexp.tasks.source_hashes import compute_source_hashes
from snnexp.tasks.sweeps.sweep_directory import DIRECTORY_KEY
from snnexp.tasks.task import Job, Metrics
from snnexp.utils.hashing import compute_hash
from snnexp.utils.io import write_text

PROCESS_NAME = "snnexp-job"


class JobStatus(NamedTuple):
    """`status` is ok, failed (an exception), crashed (the process died) or unfinished."""

    status: str
    error: str = ""


def read_status(directory: Path) -> JobStatus:
    """Return the status that the job in `directory` recorded."""
    with suppress(FileNotFoundError):
        return JobStatus(*json.loads((directory / JOB_STATUS).read_text()))
    return JobStatus("unfinished")


def write_status(directory: Path, status: str, error: str = "") -> None:
    """Record the status of the job in `directory`."""
    write_text(directory / JOB_STATUS, json.dumps([status, error]))


def read_metrics(directory: Path) -> Metrics:
    """Return a successful job's metrics. A failed job's directory may hold another run's."""
    return read_record(directory / "metrics.json") if read_status(directory).status == "ok" else {}


def print_status(directory: Path, success_text: str = "finished") -> None:
    """Print the job's status and score on one line."""
    (status, error), metrics = read_status(directory), read_metrics(directory)
    text, score = success_text if status == "ok" else f"{status}. {error}", Score.of(metrics)
    if (value := dict(flatten_metrics(metrics)).get(score.name)) is not None:
        text += f", {metrics.get('scored_on') or ''}".rstrip() + f" {score.text(value)}"
    print(f"{directory.name}: {text}\n", end="", flush=True)  # one write, so lines do not mix


def run_sweep_job(job: Job, on_exit: Callable[[Path], None] | None = print_status) -> None:
    """Run `job` in its own process, which is the current one under the fork launcher."""
    if multiprocessing.current_process().name != PROCESS_NAME:
        preload_modules(job)
        run_in_forks([(job.directory, partial(run_sweep_job, job))], on_exit=on_exit)
        return
    source_hash = compute_hash(compute_source_hashes(job.config))[:10]
    with caching(job.directory.parent / ".cache" / source_hash):
        run_job(replace(job, directory_key=DIRECTORY_KEY))


def run_in_forks(
    calls: Iterable[tuple[Path, Callable[[], object]]],
    max_count: int = 1,
    on_exit: Callable[[Path], None] | None = None,
) -> None:
    """Call each function in a fork, which writes its log and status to the paired directory.

    At most `max_count` processes run at once. `on_exit` receives the directory of each that ends.
    """
    running: dict[Any, tuple[Any, Path]] = {}  # by sentinel

    def wait_until_below(count: int) -> None:
        while len(running) >= count:
            process, directory = running.pop(wait(running)[0])
            process.join()
            if not (directory / JOB_STATUS).exists():
                write_status(directory, "crashed", _format_exit_code(process.exitcode))
            if on_exit:
                on_exit(directory)

    try:
        for directory, function in calls:
            wait_until_below(max_count)
            directory.mkdir(parents=True, exist_ok=True)
            context = multiprocessing.get_context("fork")
            process = context.Process(None, _run_child, PROCESS_NAME, (directory, function))
            process.start()
            running[process.sentinel] = process, directory
        wait_until_below(1)
    finally:
        kill_process_trees(psutil.Process(p.pid) for p, _ in running.values() if p.is_alive())


def kill_process_trees(processes: Iterable[psutil.Process]) -> None:
    """Kill `processes` and their descendants. Files are written atomically, so none is damaged."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if "resource_tracker" not in "".join(process.cmdline()):  # it removes joblib's files
                children = process.children()
                process.kill()
                kill_process_trees(children)


def preload_modules(job: Job) -> None:
    """Import the modules that `job` needs, so that its fork and later ones inherit them."""
    with suppress(Exception):  # the job raises it again, and records it
        build_task(job)
        backend = build_component(Backend, job.config.backend)
        backend.load()
        if isinstance(backend, Numba):
            _initialize_numba()
        import_module("snnexp.analysis.population_statistics")
        if job.config.report:
            for page in ("classifier", "system"):
                import_module(f"snnexp.report.pages.{page}")
            import_module("matplotlib.backends.backend_svg")
            import_module("nixio")


@cache
def _initialize_numba() -> None:
    """Numba imports most of its modules when it first compiles or loads a function."""
    numba.njit("void()")(lambda: None)


def _run_child(directory: Path, function: Callable[[], object]) -> None:
    gc.freeze()  # the collector would touch, and so copy, the memory shared with the parent
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if callable(signal.getsignal(number)):  # only the parent reports an interruption
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # submitit's timeout warning
    # The lock waits for a job that outlived its sweep. After an OSError, such as a full disk,
    # the parent fails to write the status too, and reports the error once.
    with suppress(OSError), FileLock(directory / JOB_LOCK):
        (directory / JOB_STATUS).unlink(missing_ok=True)
        sys.stdout = sys.stderr = log = (directory / JOB_LOG).open("a", buffering=1)
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
        faulthandler.enable(log)
        try:
            function()
            write_status(directory, "ok")
        except Exception as error:
            write_status(directory, "failed", format_error(error))
            traceback.print_exc()


def _format_exit_code(exit_code: int) -> str:
    if exit_code >= 0:
        return f"The process ended early, with exit code {exit_code}."
    hint = " It may have run out of memory." if -exit_code == signal.SIGKILL else ""
    return f"The process was terminated by {signal.Signals(-exit_code).name}.{hint}"
