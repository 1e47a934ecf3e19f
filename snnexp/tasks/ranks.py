"""The command line under MPI: every rank simulates, and rank 0 owns the run directory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from snnexp.backends.choice import Backend, Nest
from snnexp.networks.circuits.script.network import set_output_directory
from snnexp.tasks.config import build_component
from snnexp.tasks.run_directory import CHECKPOINT
from snnexp.tasks.task import Job, Task
from snnexp.utils import mpi


@contextmanager
def join_mpi_job(job: Job) -> Iterator[Job]:
    """Connect the ranks, if several were launched, and yield the job of this rank.

    Ranks other than 0 print nothing, and work in a temporary directory.
    """
    if mpi.get_launched_rank_count() > 1:
        _connect_ranks(job)
    if not mpi.get_rank():
        yield job
        return
    with (
        TemporaryDirectory(prefix="snnexp-") as directory,
        Path(os.devnull).open("w") as null,
        redirect_stdout(null),
    ):
        yield replace(job, directory=Path(directory))


def _connect_ranks(job: Job) -> None:
    if job.config.task in ("compare", "doctor"):
        mpi.validate_single_rank(f"task={job.config.task}")
    backend = build_component(Backend, job.config.backend)
    if not isinstance(backend, Nest):
        mpi.validate_single_rank(f"backend={backend.name}")
    backend.load()  # initializes MPI
    if job.directory != mpi.gather_values("name run directory", job.directory)[0]:
        with suppress(OSError):
            job.directory.rmdir()  # Hydra created it, and named it by this rank's start time


def broadcast_run_state(job: Job, is_finished: bool) -> None:
    """Send the state of the acquired run directory from rank 0 to `follow_rank_zero`."""
    if mpi.get_rank_count() > 1:
        path = job.directory / CHECKPOINT
        _exchange_run_state((is_finished, path.read_bytes() if path.exists() else None))


def follow_rank_zero(task: Task) -> None:
    """Run the same simulations as rank 0, from the same checkpoint, and discard the results."""
    task.validate()
    is_finished, checkpoint = _exchange_run_state((False, None))
    if is_finished:
        return
    if checkpoint is not None:
        (task.job.directory / CHECKPOINT).write_bytes(checkpoint)
    with set_output_directory(task.job.directory):
        result = task.execute()
    if task.config.report and result.build_report:
        result.build_report()  # it may simulate


def _exchange_run_state(state: tuple[bool, bytes | None]) -> tuple[bool, bytes | None]:
    return mpi.gather_values("acquire run directory", state)[0]
