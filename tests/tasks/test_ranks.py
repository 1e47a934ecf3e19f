"""Launches with several ranks that must be rejected. tests/mpi has those that need MPI."""

import os
import subprocess
import sys

import pytest

from snnexp.backends.choice import Numba
from snnexp.errors import SnnexpError
from snnexp.utils import mpi


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"OMPI_COMM_WORLD_SIZE": "4", "SLURM_STEP_NUM_TASKS": "2"}, 4),
        ({"PMI_SIZE": "3"}, 3),
        ({"SLURM_STEP_NUM_TASKS": "2"}, 2),
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}, 1),  # a batch script without srun
        ({"SLURM_ARRAY_TASK_COUNT": "9", "SLURM_STEP_NUM_TASKS": "1"}, 1),
        ({"SLURM_STEP_NUM_TASKS": "2", "SNNEXP_MPI": "0"}, 1),
    ],
)
def test_rank_count_is_read_from_launcher_variables(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", variables)
    assert mpi.get_launched_rank_count() == expected


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("backend=numba", "backend=numba does not support MPI"),
        ("task=compare", "task=compare does not support MPI"),
        ("-m seed=0,1", "a sweep does not support MPI"),
    ],
)
def test_unsupported_command_is_rejected_before_writing(
    cli, monkeypatch, tmp_path, arguments, reason
):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    with pytest.raises(SystemExit, match=f"started 2 ranks, but {reason}"):
        cli(*arguments.split())
    assert not list(tmp_path.iterdir())


def test_script_on_another_backend_is_rejected(monkeypatch):
    sim = Numba().load()
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    with pytest.raises(SnnexpError, match="backend=numba does not support MPI"):
        sim.setup()


def test_missing_mpi4py_names_make_target(monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(SnnexpError, match=r"mpi4py cannot be imported.*make nest-mpi"):
        mpi.connect_ranks()


@pytest.mark.needs_nest
def test_nest_without_mpi_is_rejected():
    if pytest.importorskip("nest").build_info["have_mpi"]:
        pytest.skip("this NEST has MPI")
    script = """
import sys
from unittest import mock
sys.modules["mpi4py"] = mpi4py = mock.Mock()
world = mpi4py.MPI.COMM_WORLD
world.size, world.rank, world.Dup.return_value = 2, 0, world
import snnexp.backends.nest
"""
    environment = os.environ | {"OMPI_COMM_WORLD_SIZE": "2", "PMIX_RANK": "0"}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert process.returncode == 1
    assert b"started 2 ranks, but this NEST lacks MPI. `make nest-mpi`" in process.stderr
