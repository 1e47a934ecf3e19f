"""The Hydra callback that configs/config.yaml registers."""

import sys
from typing import Any

from hydra.core.utils import JobReturn
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from snnexp.errors import SnnexpError
from snnexp.tasks.config import to_dict
from snnexp.utils import mpi


class SnnexpCallback(Callback):
    """Rejects Hydra settings that are ignored, or that write before the directory is validated.

    Hydra turns a callback's exception into a warning, so these methods exit.
    """

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        _validate_hydra_outputs(config.hydra)
        try:
            mpi.validate_single_rank("a sweep")
        except SnnexpError as error:
            sys.exit(f"error: {error}")
        if config.hydra.sweeper._target_.endswith(".BasicSweeper"):
            sys.exit("error: hydra/sweeper=basic overwrites multirun.yaml. Use hydra/sweeper=grid.")

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        _validate_hydra_outputs(config.hydra)
        overrides = to_dict(config.hydra.overrides.task, resolve=False)
        for key in config.hydra.sweeper.get("params") or ():
            if not any(override.startswith(f"{key}=") for override in overrides):
                sys.exit(f"error: hydra.sweeper.params sweeps {key}. Add -m, or set {key}.")

    def on_job_end(self, config: DictConfig, job_return: JobReturn, **kwargs: Any) -> None:
        """Launchers keep every job's return value, so drop its two copies of the config."""
        job_return.cfg = job_return.hydra_cfg = None


def _validate_hydra_outputs(hydra_config: DictConfig) -> None:
    if hydra_config.output_subdir is not None:
        sys.exit("error: hydra.output_subdir must be null. The run writes its own config.yaml.")
    for key in ("job_logging", "hydra_logging"):
        handlers = hydra_config[key].get("handlers") or {}
        if any("filename" in handler for handler in handlers.values()):
            sys.exit(f"error: hydra.{key} must not have a file handler. Redirect the output.")
