"""A sweep over every combination of the given values."""

from snnexp.tasks.sweeps.best_command import write_best_command
from snnexp.tasks.sweeps.sweep import Sweep, expand_grid


def run_grid(sweep: Sweep) -> None:
    """Run every combination of the swept values."""
    jobs = [sweep.plan_job(job, index) for index, job in enumerate(expand_grid(sweep.overrides))]
    sweep.validate_jobs(jobs)
    with sweep.acquire_directory(write_best_command):
        sweep.run_jobs(jobs)
