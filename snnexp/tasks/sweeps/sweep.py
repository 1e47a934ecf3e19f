"""Planning, validating and running the jobs of a sweep."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice, product
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import HydraContext, TaskFunction
from joblib.externals.loky.process_executor import TerminatedWorkerError
from omegaconf import DictConfig, open_dict

from snnexp.backends.choice import Backend
from snnexp.errors import InputError, SnnexpError
from snnexp.networks.circuits.script.network import Script, format_explicit_seeds
from snnexp.networks.network import BaseNetwork
from snnexp.tasks import run_directory
from snnexp.tasks.config import build_component, find_class, to_dict
from snnexp.tasks.cores import get_core_count, limit_cores
from snnexp.tasks.identity import replace_targets
from snnexp.tasks.pipeline import build_task
from snnexp.tasks.run_directory import JOB_LOCK, JOB_STATUS, has_finished, quote_override_value
from snnexp.tasks.source_hashes import compute_source_hashes
from snnexp.tasks.sweeps import isolation, launching, summary, sweep_directory
from snnexp.tasks.sweeps.isolation import read_status, write_status
from snnexp.tasks.sweeps.sweep_directory import DIRECTORY_KEY
from snnexp.tasks.task import Job
from snnexp.tasks.validation import validate_top_level
from snnexp.utils.hashing import compute_hash

MAX_JOBS = 10_000
MAX_LAUNCH_ATTEMPTS = 3
INPUT_KEYS = ("task", "dataset", "model", "explicit")  # these determine what a job loads


class PlannedJob(NamedTuple):
    """A job of a sweep. It omits the composed config, which is too large to keep for each."""

    overrides: list[str]
    values: dict[str, Any]
    """The parsed overrides."""
    directory: Path
    input_hash: str
    """Equal for jobs that load the same data and model."""
    is_parallel: bool
    """Whether its backend can serve several jobs at once."""


class Sweep:
    """The jobs of one `-m` command, and their directory."""

    def __init__(
        self,
        arguments: list[str],
        config: DictConfig,
        hydra_context: HydraContext,
        task_function: TaskFunction,
    ) -> None:
        self.config, self.context, self.task_function = config, hydra_context, task_function
        self.parser = OverridesParser.create(hydra_context.config_loader)
        last_by_key = {o.key_or_group: o for o in self.parser.parse_overrides(arguments)}
        self.overrides = list(last_by_key.values())
        self.swept_keys = [o.key_or_group for o in self.overrides if o.is_sweep_override()]
        self.directory = Path(config.hydra.sweep.dir).absolute()
        sweep_directory.validate_sweep_directory(self.directory)
        if config.hydra.launcher.get("n_jobs") == 0:
            raise InputError("hydra.launcher.n_jobs must be at least 1; got 0.")
        self.jobs: list[PlannedJob] = []
        self._suffix_by_subdir: dict[str, str] = {}
        self._verified_inputs: set[object] = set()

    def build_job(self, overrides: list[str], directory: Path, index: int = 0) -> Job:
        """Compose the config of one job."""
        config = self.context.config_loader.load_sweep_config(self.config, overrides)
        hydra_config = config.hydra
        hydra_config.job.num = index
        hydra_config.sweep.subdir = hydra_config.sweep.subdir  # resolved while it has its parent
        with open_dict(config):
            del config["hydra"]
        return Job(config, hydra_config, directory)

    def plan_job(self, overrides: list[str], index: int) -> PlannedJob:
        """Name the job's directory by a hash of its config, so only an equal job is skipped."""
        job = self.build_job(overrides, self.directory, index)
        config, subdir = job.config, job.hydra_config.sweep.subdir
        validate_top_level(config, job.hydra_config)
        isolation.preload_modules(job)
        values = {o.key_or_group: o.value() for o in self.parser.parse_overrides(overrides)}
        label = "_".join(f"{key.rpartition('.')[2]}-{values[key]}" for key in self.swept_keys)
        label = sweep_directory.format_file_name(label, 80) or "job"
        identity = replace_targets(to_dict(config))
        if config.model is not None:  # only the explicit settings replace the model's
            identity["explicit"] = sorted(k for k in job.origins if "." in k or k == "dataset")
        if "workers" not in self.swept_keys:
            del identity["workers"]
        suffix = f"_{compute_hash(identity, compute_source_hashes(config))[:10]}"
        if subdir and self._suffix_by_subdir.setdefault(subdir, suffix) != suffix:
            raise InputError(f"hydra.sweep.subdir gives several jobs the directory '{subdir}'.")
        existing = next(self.directory.glob(f"*{suffix}"), None)  # from a sweep over other keys
        directory = self.directory / (subdir or (existing.name if existing else label + suffix))
        run_directory.validate_run_directory(directory, DIRECTORY_KEY)
        input_hash = compute_hash(subdir, [identity.get(key) for key in INPUT_KEYS])
        is_parallel = find_class(Backend, config.backend).parallel
        return PlannedJob(overrides, values, directory, input_hash, is_parallel)

    def validate_jobs(self, jobs: list[PlannedJob]) -> None:
        """Raise the first job's error if no job passes a dry run, as the command is then wrong."""
        self._warn_about_script_seeds(jobs[0])
        errors = []
        for planned in jobs:
            if has_finished(planned.directory):
                return
            with TemporaryDirectory() as directory:
                job = self.build_job(planned.overrides, Path(directory))
                isolation.run_in_forks([(job.directory, partial(_validate_job, job))])
                status, error = read_status(job.directory)
            if status == "ok":
                return
            errors.append(error)
        raise InputError(errors[0])

    def _warn_about_script_seeds(self, planned: PlannedJob) -> None:
        """The spread between seeds omits the generators that a script seeds itself."""
        if "seed" in self.swept_keys:
            network = self.build_job(planned.overrides, self.directory).config.network
            if issubclass(find_class(BaseNetwork, network), Script):
                locations, _ = build_component(Script, network).find_files().find_seed_locations()
                if locations:
                    print(f"warning: {format_explicit_seeds(locations)}", file=sys.stderr)

    @contextmanager
    def acquire_directory(
        self,
        on_finish: Callable[[Self, Any], None],
        search_scales: Mapping[str, bool] | None = None,
    ) -> Iterator[None]:
        """Lock the directory. On exit write the summary, and raise if a job did not finish.

        Unless the sweep is interrupted, `on_finish` then receives it and its `SweepScores`, if any.
        `search_scales` is None for a grid. For a search, it says which ranges are logarithmic.
        """
        with run_directory.lock_directory(self.directory):
            run_directory.validate_free_space(self.directory)
            sweep_directory.mark_sweep_directory(self.directory)
            print(f"Sweep in {self.directory}", flush=True)
            try:
                yield
            except KeyboardInterrupt:
                print("\nInterrupted. To resume, repeat the command.", file=sys.stderr)
                raise
            finally:
                rows = [summary.build_row(self.directory, j.directory, j.values) for j in self.jobs]
                arguments = self.directory, rows, self.swept_keys, search_scales
                scores = summary.write_summary(*arguments) if rows else None
            if scores:
                on_finish(self, scores)
        if errors := [row["error"] for row in rows if row["status"] != "ok"]:
            raise SnnexpError(
                f"{len(errors)} of {len(rows)} jobs did not finish; the same command retries "
                f"them. sweep.csv and each log.txt have the errors. The first: {errors[0]}"
            )

    def run_jobs(self, jobs: list[PlannedJob]) -> None:
        """Run each distinct job that has not finished, and record a status for every job."""
        first_index = len(self.jobs)
        self.jobs += jobs
        pending = []
        for job in {job.directory: job for job in jobs}.values():
            if has_finished(job.directory):
                self._verify_finished_job(job)
            else:
                (job.directory / JOB_STATUS).unlink(missing_ok=True)
                pending.append(job)
        for _ in range(MAX_LAUNCH_ATTEMPTS):
            with suppress(TerminatedWorkerError):  # a worker of joblib was killed
                if pending := _select_unreported(pending):
                    self._launch_jobs(pending, first_index)
                break
        reason = "The job was terminated externally."
        if launching.uses_slurm(self.config):
            reason += " sacct shows the cause: a time limit, a memory limit or a cancellation."
        for job in _select_unreported(pending):
            job.directory.mkdir(parents=True, exist_ok=True)
            (job.directory / JOB_LOCK).touch()  # marks the directory as a job's
            write_status(job.directory, "crashed", reason)

    def _launch_jobs(self, jobs: list[PlannedJob], first_index: int) -> None:
        sweeps_workers = "workers" in self.swept_keys
        is_serial = sweeps_workers or not all(job.is_parallel for job in jobs)
        concurrency, cores = launching.allocate_cores(self.config, 1 if is_serial else len(jobs))
        print(f"Jobs to run: {len(jobs)}, up to {concurrency} at a time.", flush=True)
        common = [f"{DIRECTORY_KEY}={quote_override_value(self.directory)}"]
        common += [] if sweeps_workers else [f"workers={cores}"]
        commands = []
        for job in jobs:
            subdir = quote_override_value(job.directory.relative_to(self.directory))
            commands.append([*job.overrides, *common, f"hydra.sweep.subdir={subdir}"])
        launching.launch_jobs(
            self.context, self.task_function, self.config, commands, first_index, concurrency
        )

    def _verify_finished_job(self, job: PlannedJob) -> None:
        """Check the job's outputs locally, and its data once for all jobs with equal inputs."""
        record = run_directory.read_record(job.directory / "inputs.json")
        inputs = (job.input_hash, str(record or job.directory))
        if inputs in self._verified_inputs:
            try:
                run_directory.validate_run_outputs(job.directory)
                write_status(job.directory, "ok")
            except InputError as error:
                write_status(job.directory, "failed", str(error))
        else:
            isolation.run_sweep_job(self.build_job(job.overrides, job.directory), on_exit=None)
        if read_status(job.directory).status == "ok":
            self._verified_inputs.add(inputs)
        isolation.print_status(job.directory, "skipped, already finished")


def expand_grid(overrides: list[Override]) -> list[list[str]]:
    """Return the overrides of each combination of the swept values."""
    options = [expand_override(override) for override in overrides]
    if not 0 < (count := prod(map(len, options))) <= MAX_JOBS:
        raise InputError(f"A sweep has 1 to {MAX_JOBS:,} jobs, but this one has {count:,}.")
    return [list(job) for job in product(*options)]


def expand_override(override: Override) -> list[str]:
    """Return one `key=value` override per value of `override`."""
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise InputError(
            f"{override.input_line} has no list of values. Give one, such as 1,2,5 or "
            "range(1,10,2), or search the interval with hydra/sweeper=optuna."
        )
    values = list(islice(override.sweep_string_iterator(), MAX_JOBS + 1))
    if len(values) > MAX_JOBS:
        raise InputError(f"{override.input_line} has more than {MAX_JOBS:,} values.")
    return [f"{override.get_key_element()}={value}" for value in values]


def _validate_job(job: Job) -> None:
    with limit_cores(get_core_count(job.config.workers)):
        build_task(job).validate()


def _select_unreported(jobs: list[PlannedJob]) -> list[PlannedJob]:
    return [job for job in jobs if not (job.directory / JOB_STATUS).exists()]
