"""Running jobs as a Slurm array, with the settings and the job of Hydra's submitit launcher.

That launcher's `launch` raises at the first job that Slurm kills, blocks on a job that is cancelled
in the queue, and leaves jobs running on Ctrl-C. This module polls the queue instead.
"""

import shutil
import subprocess
from dataclasses import fields
from time import monotonic, sleep

from hydra.core.singleton import Singleton
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from hydra_plugins.hydra_submitit_launcher.submitit_launcher import SlurmLauncher
from submitit import AutoExecutor
from submitit.core.utils import FailedJobError

from snnexp.errors import SnnexpError

QUEUE_TIMEOUT = 300.0  # seconds for which squeue may fail, as on a busy cluster, or hang
MAX_POLL_INTERVAL = 30.0  # seconds


def run_on_slurm(launcher: SlurmLauncher, jobs: list[list[str]], first_index: int) -> None:
    """Submit each list of overrides in `jobs` as one task of an array, and wait for all."""
    if not shutil.which("sbatch"):
        raise SnnexpError("There is no sbatch on PATH. Start the sweep on a cluster's login node.")
    _list_queued_jobs()  # nothing is submitted that cannot be monitored
    common = {field.name for field in fields(BaseQueueConf)}
    options = {k if k in common else f"slurm_{k}": v for k, v in launcher.params.items()}
    log_directory, requeues = options.pop("submitit_folder"), options.pop("slurm_max_num_timeout")
    executor = AutoExecutor(log_directory, "slurm", slurm_max_num_timeout=requeues)
    executor.update_parameters(**options)
    try:
        with executor.batch():
            submitted = [
                executor.submit(launcher, job, "hydra.sweep.dir", index, "", Singleton.get_state())
                for index, job in enumerate(jobs, first_index)
            ]
    except FailedJobError as error:
        raise SnnexpError(f"Slurm rejected the jobs: {' '.join(str(error).split())}") from error
    array_id = submitted[0].job_id.partition("_")[0]
    try:
        print(f"Submitted as Slurm job {array_id}.", flush=True)
        _wait_for_array(array_id)
    except KeyboardInterrupt:
        subprocess.run(["scancel", array_id], check=False)
        raise


def _wait_for_array(array_id: str) -> None:
    start = last_response = monotonic()
    while True:
        try:
            if array_id not in _list_queued_jobs():
                return
            last_response = monotonic()
        except SnnexpError as error:
            if monotonic() - last_response >= QUEUE_TIMEOUT:
                raise SnnexpError(
                    f"{error} Slurm job {array_id} may still be running; repeat the command to "
                    "collect its results."
                ) from error
        sleep(min(1 + (monotonic() - start) / 20, MAX_POLL_INTERVAL))


def _list_queued_jobs() -> list[str]:
    command = ["squeue", "--me", "--all", "--noheader", "--format=%F"]
    try:
        queue = subprocess.run(command, capture_output=True, text=True, timeout=QUEUE_TIMEOUT)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SnnexpError(f"squeue failed: {error}.") from error
    if queue.returncode:
        message = " ".join(queue.stderr.split()).rstrip(".")
        raise SnnexpError(f"squeue failed with exit status {queue.returncode}: {message}.")
    return queue.stdout.split()
