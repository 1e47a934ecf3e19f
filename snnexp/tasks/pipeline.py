"""The pipeline that runs every task."""

import pkgutil
from time import perf_counter

from snnexp.backends.choice import Backend, Spinnaker
from snnexp.networks.circuits.script.network import set_output_directory
from snnexp.networks.network import BaseNetwork
from snnexp.networks.system import SpikingSystem
from snnexp.tasks.config import build_component, find_class
from snnexp.tasks.cores import get_core_count, limit_cores
from snnexp.tasks.outputs import write_outputs
from snnexp.tasks.ranks import broadcast_run_state, follow_rank_zero
from snnexp.tasks.run_directory import acquire_run_directory, read_record
from snnexp.tasks.task import Job, Task
from snnexp.tasks.validation import validate_magnitudes, validate_top_level
from snnexp.utils import mpi


def run_job(job: Job) -> None:
    """Validate the job, execute it unless it has finished, write its outputs, print a summary."""
    start = perf_counter()
    task = build_task(job)
    with limit_cores(get_core_count(job.config.workers)):
        if mpi.get_rank():
            follow_rank_zero(task)
            return
        if (inputs := task.validate()) is None:
            task.execute()
            return
        with acquire_run_directory(job, inputs) as is_finished:
            broadcast_run_state(job, is_finished)
            if not is_finished:
                with set_output_directory(job.directory):
                    result = task.execute()
                write_outputs(job, result, start)
    metrics = read_record(job.directory / "metrics.json")
    report = job.directory / "report.html"
    location = f"Report: {report}" if report.exists() else f"Outputs: {job.directory}"
    print(*task.format_summary(metrics), sep="\n")
    print(f"Took {metrics['seconds']['total']:.0f} s. {location}")


def build_task(job: Job) -> Task:
    """Validate the top-level settings and return their task. Only its module is imported."""
    config = job.config
    validate_top_level(config, job.hydra_config)
    validate_magnitudes(config)
    is_system = issubclass(find_class(BaseNetwork, config.network), SpikingSystem)
    backend = build_component(Backend, config.backend)
    if config.task in ("fit", "evaluate") and isinstance(backend, Spinnaker) and backend.virtual:
        name = f"mapping_check:{'System' if is_system else 'Classifier'}MappingCheck"
    elif is_system and config.task != "doctor":
        name = "system:SystemTask"
    else:
        name = f"{config.task}:{config.task.capitalize()}Task"
    return pkgutil.resolve_name(f"snnexp.tasks.{name}")(job)
