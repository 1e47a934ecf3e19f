"""The interface between a task and the pipeline that runs it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from omegaconf import DictConfig

from snnexp.report.html import Page
from snnexp.tasks.origins import Origin, find_origins

Metrics = dict[str, Any]


@dataclass
class Job:
    """One composed config and its output directory: a single run, or one job of a sweep."""

    config: DictConfig
    hydra_config: DictConfig
    """The `hydra` section, which `config` lacks."""
    directory: Path
    directory_key: str = "hydra.run.dir"
    """The setting that selects the directory, for error messages."""

    @cached_property
    def origins(self) -> dict[str, Origin]:
        """The keys that an override or a YAML file sets explicitly, even to their defaults."""
        return find_origins(self.hydra_config)


class RunInputs(NamedTuple):
    """What identifies a run, in addition to its config, its model file and the source code."""

    data: tuple[Any, ...]
    """The arrays, splits and plain values to hash."""
    resolved_config: dict[str, Any]
    """Top-level values that the task determined, which replace those of the config."""


class Report(NamedTuple):
    """The outputs that `report=false` skips."""

    page: Page
    spikes: Any = None
    """The `neo.Block` for spikes.nix."""
    recordings: Mapping[str, np.ndarray] | None = None
    """The content of recordings.npz."""


class RunResult(NamedTuple):
    """The outputs of a task, which the pipeline writes."""

    metrics: Metrics
    """The content of metrics.json. It has `seconds`, to which the pipeline adds `total`."""
    csv_files: Mapping[str, str] = {}
    """The text of each CSV file, by file name."""
    arrays: Mapping[str, np.ndarray] | None = None
    """The content of arrays.npz."""
    build_report: Callable[[], Report] | None = None
    """Called if `report=true`. It may add to `metrics`."""


class Task:
    """One kind of work. The pipeline calls `validate`, then `execute` unless the run finished."""

    def __init__(self, job: Job) -> None:
        self.job, self.config = job, job.config

    def validate(self) -> RunInputs | None:
        """Check the settings and load the inputs, without writing a file.

        Returns None if the task has no run directory.
        """
        raise NotImplementedError

    def execute(self) -> RunResult:
        """Do the work. Only the model and its checkpoint are written to `job.directory` here."""
        raise NotImplementedError

    def format_summary(self, metrics: Metrics) -> list[str]:
        """Return the lines to print for the content of metrics.json."""
        raise NotImplementedError
