"""The `snnexp` command. Slow imports are deferred, so that Ctrl-C is handled from the start."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.types import RunMode
from omegaconf import DictConfig

from snnexp.errors import InputError
from snnexp.tasks.cli.quoting import quote_text_value
from snnexp.tasks.error_messages import format_error, is_user_error
from snnexp.utils import mpi

GC_THRESHOLD = 50_000  # allocations between garbage collections


def main() -> None:
    """Run the command in `sys.argv`. A user error exits with a one-line message."""
    # Without this variable Hydra prints errors itself, with tracebacks.
    with mpi.abort_on_failure(), _exit_on_user_error(), env_override({"HYDRA_FULL_ERROR": "1"}):
        if any(argument.startswith("--e") for argument in sys.argv[1:]):  # or any abbreviation
            raise InputError("--experimental-rerun is not supported, as it loads a pickle.")
        sys.argv[1:] = _normalize_arguments(sys.argv[1:])
        _import_modules()
        from snnexp.tasks.user_configs import register_user_configs

        register_user_configs()
        hydra.main("pkg://snnexp.configs", "config", version_base=None)(run_config)()


def run_config(config: DictConfig) -> None:
    """Hydra's task function. It returns nothing, so no sweeper can optimize a test score."""
    _import_modules()  # a launcher's worker process starts here
    from snnexp.tasks.pipeline import run_job
    from snnexp.tasks.ranks import join_mpi_job
    from snnexp.tasks.sweeps.isolation import run_sweep_job
    from snnexp.tasks.task import Job

    hydra_config = cast(DictConfig, HydraConfig.get())
    job = Job(config, hydra_config, Path(hydra_config.runtime.output_dir))
    if hydra_config.mode == RunMode.MULTIRUN:
        run_sweep_job(job)
        return
    try:
        # The exit precedes a message of Hydra's own.
        with _exit_on_user_error(), join_mpi_job(job) as rank_job:
            run_job(rank_job)
    finally:
        if not mpi.get_rank():
            with suppress(OSError):
                job.directory.rmdir()  # Hydra created it; it is empty if the command was rejected


def _normalize_arguments(arguments: list[str]) -> list[str]:
    """Move -m to the front, as Hydra requires, and prefix the settings of a swept group with ++.

    Hydra would validate those against the default choice. Each job's component validates them.
    """
    is_sweep = not {"-m", "--multirun"}.isdisjoint(arguments)
    arguments = [quote_text_value(argument, is_sweep) for argument in arguments]
    pairs = (argument.partition("=") for argument in arguments)
    swept_prefixes = tuple(f"{key}." for key, _, value in pairs if key.isalpha() and "," in value)
    arguments = [f"++{a}" if a.startswith(swept_prefixes) else a for a in arguments]
    return sorted(arguments, key=lambda argument: argument not in ("-m", "--multirun"))


@cache
def _import_modules() -> None:
    gc.disable()  # modules are never freed, so collecting during imports only costs time
    try:
        import_module("snnexp.tasks.pipeline")
        import_module("snnexp.tasks.cli.help")
    finally:
        gc.freeze()
        gc.enable()
        gc.set_threshold(GC_THRESHOLD)  # many modules are imported later
        atexit.register(gc.freeze)  # the operating system frees them faster than Python


@contextmanager
def _exit_on_user_error() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if not is_user_error(error):
            raise
        sys.exit(f"error: {format_error(error)}")
