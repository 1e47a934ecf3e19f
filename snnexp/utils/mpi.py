"""The ranks of an MPI job. Every rank runs the same program, and only NEST divides its work."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from snnexp.errors import SnnexpError

Value = TypeVar("Value")

# In order of precedence, as mpirun inside a Slurm job inherits Slurm's variables. SLURM_NTASKS is
# omitted: it is also set in a batch script, which is one process.
_RANK_COUNT_VARIABLES = (
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "SLURM_STEP_NUM_TASKS",
)
_communicator: Any = None  # set by `connect_ranks` if there are several ranks


def get_launched_rank_count() -> int:
    """Return the number of processes that mpirun or srun started, or 1 if SNNEXP_MPI is 0."""
    if os.environ.get("SNNEXP_MPI") == "0":
        return 1
    values = (os.environ.get(name, "") for name in _RANK_COUNT_VARIABLES)
    return next((int(value) for value in values if value.isdecimal()), 1)


def build_launch_error(reason: str, advice: str) -> SnnexpError:
    """Return the error for a job whose ranks would duplicate one run."""
    count = get_launched_rank_count()
    return SnnexpError(f"mpirun or srun started {count} ranks, but {reason}. {advice}")


def validate_single_rank(subject: str) -> None:
    """Reject several ranks for `subject`, which does not support MPI."""
    if get_launched_rank_count() > 1:
        raise build_launch_error(
            f"{subject} does not support MPI",
            "Start one process, or set SNNEXP_MPI=0 if the processes are independent runs.",
        )


def connect_ranks() -> None:
    """Initialize MPI if several ranks were launched. An uncaught exception then ends them all."""
    global _communicator
    if _communicator or (expected_count := get_launched_rank_count()) <= 1:
        return
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # RuntimeError: no MPI library was found
        raise build_launch_error(
            "mpi4py cannot be imported", "`make nest-mpi` installs it, and a NEST with MPI."
        ) from error
    if MPI.COMM_WORLD.size != expected_count:
        raise build_launch_error(
            f"MPI_COMM_WORLD has size {MPI.COMM_WORLD.size}",
            "Use the launcher of the MPI library that NEST was built with, or srun --mpi=pmix.",
        )
    _communicator = MPI.COMM_WORLD.Dup()  # separate from NEST's messages and the user's
    print_exception = sys.excepthook

    def abort_on_exception(*exception_info: Any) -> None:
        print_exception(*exception_info)
        abort_job()

    sys.excepthook = abort_on_exception


def synchronize_at_exit() -> None:
    """End the job if this rank exits before the others. Call it after importing NEST.

    Exit handlers run in reverse order, and NEST's would block in MPI_Finalize.
    """
    atexit.register(synchronize, "exit")


def get_rank() -> int:
    """Return this process's rank, which is 0 before `connect_ranks` and without MPI."""
    return _communicator.rank if _communicator else 0


def get_rank_count() -> int:
    """Return the number of connected ranks, which is 1 before `connect_ranks` and without MPI."""
    return _communicator.size if _communicator else 1


def gather_values(operation: str, value: Value) -> list[Value]:
    """Return every rank's `value`, on every rank. All ranks must pass the same `operation`."""
    if not _communicator:
        return [value]
    operations, values = zip(*_communicator.allgather((operation, value)), strict=True)
    for rank, other in enumerate(operations):
        if other != operations[0]:
            if not get_rank():
                print(
                    f"error: MPI rank 0 reached '{operations[0]}', but rank {rank} reached "
                    f"'{other}'. Every rank must make the same simulator calls.",
                    file=sys.stderr,
                    flush=True,
                )
            _communicator.Barrier()  # the message is printed before any rank aborts
            abort_job()
    return list(values)


def synchronize(operation: str) -> None:
    """Wait until every rank has reached `operation`."""
    gather_values(operation, None)


def abort_job() -> NoReturn:
    """End every connected rank with exit status 1."""
    sys.stdout.flush()
    sys.stderr.flush()
    _communicator.Abort(1)
    os._exit(1)  # the MPI standard allows Abort to return


@contextmanager
def abort_on_failure() -> Iterator[None]:
    """End all ranks if this one exits with an error, as they may be waiting for it inside NEST."""
    try:
        yield
    except SystemExit as error:
        if error.code and get_rank_count() > 1:
            if isinstance(error.code, str):
                print(error.code, file=sys.stderr)
            abort_job()
        raise
