"""Passing a sweep's jobs to a Hydra launcher, within the available cores."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import psutil
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, read_write

from snnexp.errors import is_interrupt
from snnexp.tasks.cores import get_core_count
from snnexp.tasks.sweeps.isolation import kill_process_trees


def uses_slurm(config: DictConfig) -> bool:
    """Return whether the launcher submits to Slurm."""
    return config.hydra.launcher._target_.endswith("SlurmLauncher")


def allocate_cores(config: DictConfig, job_count: int) -> tuple[int, int]:
    """Return how many of `job_count` jobs run at once, and the number of cores per job."""
    options = config.hydra.launcher
    if uses_slurm(config):
        return job_count, options.cpus_per_task or 1
    core_count = get_core_count(config.workers)
    max_count = 1 if options._target_.endswith("BasicLauncher") else options.get("n_jobs", -1)
    concurrency = min(job_count, core_count, max_count if max_count > 0 else core_count)
    return concurrency, core_count // concurrency


def launch_jobs(
    context: HydraContext,
    task_function: TaskFunction,
    config: DictConfig,
    jobs: list[list[str]],
    first_index: int,
    concurrency: int,
) -> None:
    """Run each list of overrides in `jobs`, at most `concurrency` at once."""
    options = config.hydra.launcher
    with read_write(options):
        if has_queue := "n_jobs" in options:
            options.n_jobs = concurrency
        if "batch_size" in options:
            options.batch_size = "1"  # or jobs wait in a joblib batch while a core is idle
    launcher: Any = Plugins.instance().instantiate_launcher(context, task_function, config)
    launch = launcher.launch
    if uses_slurm(config):
        from snnexp.tasks.sweeps.slurm import run_on_slurm

        launch = partial(run_on_slurm, launcher)
    batch_size = len(jobs) if has_queue else concurrency
    with _kill_children_on_interrupt():
        for start in range(0, len(jobs), batch_size):
            launch(jobs[start : start + batch_size], first_index + start)


@contextmanager
def _kill_children_on_interrupt() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, and kill every child process on any of them."""
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    except BaseException as error:
        if not is_interrupt(error):
            raise
        kill_process_trees(psutil.Process().children())
        raise KeyboardInterrupt from None
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
