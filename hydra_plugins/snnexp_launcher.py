"""A Hydra launcher that forks once per job.

The jobs share the modules that the sweep has imported, whereas each joblib worker spends seconds
and 300 MB on its own imports.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from hydra.core.utils import JobReturn, run_job
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class ForkLauncher(Launcher):
    """Runs at most `n_jobs` jobs at once on the local cores."""

    def __init__(self, n_jobs: int) -> None:
        self.n_jobs = n_jobs

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.context, self.task_function, self.config = hydra_context, task_function, config

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        """Return an empty list: each job records its status in its directory."""
        from snnexp.tasks.sweeps.isolation import print_status, run_in_forks

        run_in_forks(self._iterate_calls(job_overrides, initial_job_idx), self.n_jobs, print_status)
        return []

    def _iterate_calls(
        self, job_overrides: Sequence[Sequence[str]], first_index: int
    ) -> Iterator[tuple[Path, Callable[[], object]]]:
        for index, overrides in enumerate(job_overrides, first_index):
            config = self.context.config_loader.load_sweep_config(self.config, list(overrides))
            config.hydra.job.id = config.hydra.job.num = index
            directory = Path(config.hydra.sweep.dir, config.hydra.sweep.subdir)
            yield directory, partial(self._run_job, config)

    def _run_job(self, config: DictConfig) -> object:
        keys = "hydra.sweep.dir", "hydra.sweep.subdir"
        # Reading `return_value` raises the job's exception.
        return run_job(self.task_function, config, *keys, self.context).return_value
