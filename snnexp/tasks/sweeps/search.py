"""Searching settings with Optuna. Every job is scored on validation data, never on test data.

The sampler is seeded, so a repeated command proposes the same trials and finds them finished.
"""

import re
from statistics import fmean
from typing import Any, Literal

import optuna
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from pydantic import NonNegativeInt, PositiveInt

from snnexp.component import Component
from snnexp.errors import InputError
from snnexp.networks.system import Score, flatten_metrics
from snnexp.tasks.sweeps.best_command import VALIDATE_KEY, write_best_command
from snnexp.tasks.sweeps.isolation import read_metrics
from snnexp.tasks.sweeps.sweep import MAX_JOBS, PlannedJob, Sweep, expand_grid, expand_override

# If these varied, trials would not be comparable, and one's validation samples would be another's
# test samples.
FIXED_KEY = re.compile(
    r"task|model|experiment|"
    r"dataset(\.(.*path|label|classes|n_test|folds?|split|split_seed|group_by|epoch|_target_))?"
)


class Search(Component, group="hydra.sweeper"):
    """The settings of an Optuna search. Their defaults are in configs/hydra/sweeper/optuna.yaml."""

    direction: Literal["maximize"]
    """Always maximize. A score for which lower is better is negated."""
    n_trials: PositiveInt
    """Number of trials."""
    n_jobs: PositiveInt
    """Number of trials proposed per batch. It does not depend on the number of cores."""
    n_startup_trials: NonNegativeInt
    """Number of random trials before the sampler uses earlier scores."""
    seed: NonNegativeInt
    """Seed of the sampler."""

    def run_search(self, sweep: Sweep) -> None:
        """Run every trial once per seed, and write the best command to best.txt."""
        self.validate_parameters()
        _validate_search_space(sweep)
        searched = [
            o for o in sweep.overrides if o.is_sweep_override() and o.key_or_group != "seed"
        ]
        if not searched:
            raise InputError("A search needs a swept setting, such as 'network.rest=range(20,60)'.")
        repeats = expand_grid([o for o in sweep.overrides if o not in searched])  # one per seed
        if self.n_trials * len(repeats) > MAX_JOBS:
            raise InputError(f"A search has at most {MAX_JOBS:,} jobs. Lower n_trials.")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=self.seed, n_startup_trials=self.n_startup_trials)
        study = optuna.create_study(direction=self.direction, sampler=sampler)

        def propose_trials() -> dict[optuna.Trial, list[PlannedJob]]:
            trials = {}
            for _ in range(min(self.n_jobs, self.n_trials - len(study.trials))):
                trial = study.ask()
                suggested = [_suggest_override(trial, override) for override in searched]
                trials[trial] = [
                    sweep.plan_job([*fixed, *suggested, f"++{VALIDATE_KEY}=true"], index)
                    for index, fixed in enumerate(repeats, trial.number * len(repeats))
                ]
            return trials

        batch = propose_trials()
        sweep.validate_jobs([job for jobs in batch.values() for job in jobs])
        with sweep.acquire_directory(write_best_command, _get_range_scales(searched)):
            while batch:
                sweep.run_jobs([job for jobs in batch.values() for job in jobs])
                for trial, jobs in batch.items():
                    _report_trial(study, trial, jobs)
                batch = propose_trials()


def _validate_search_space(sweep: Sweep) -> None:
    for override in sweep.overrides:
        key = override.key_or_group
        if key == VALIDATE_KEY and override.value() is not True:
            raise InputError(f"A search scores on validation data. Remove {override.input_line}.")
        if key in sweep.swept_keys and FIXED_KEY.fullmatch(key):
            raise InputError(
                f"A search cannot vary {key}: each trial trains a new model and scores it on the "
                "same validation samples. Give it one value."
            )
    if sweep.config.network.get("objective", "") is None:
        raise InputError(
            "A search needs network.objective=KEY, a key of the script's `metrics` dictionary. "
            "Add network.minimize=true if lower is better."
        )
    if sweep.config.task != "fit":
        raise InputError("A search needs task=fit: a saved model has seen the validation samples.")


def _suggest_override(trial: optuna.Trial, override: Override) -> str:
    key = override.get_key_element()
    space: Any = override.value()
    if isinstance(space, IntervalSweep):
        low, high, log = space.start, space.end, "log" in space.tags
        if low is None or high is None or low >= high or (log and low <= 0):
            raise InputError(
                f"{override.input_line} must go from low to high, and above 0 if it is logarithmic."
            )
        if isinstance(low, int) and isinstance(high, int):
            return f"{key}={trial.suggest_int(key, low, high, log=log)}"
        return f"{key}={trial.suggest_float(key, low, high, log=log):#.6g}"
    options = expand_override(override)
    if not options:
        raise InputError(f"{override.input_line} has no values.")
    if isinstance(space, RangeSweep):  # ordered, and excludes its end as in a grid
        return options[trial.suggest_int(key, 0, len(options) - 1)]
    return trial.suggest_categorical(key, options)


def _report_trial(study: optuna.Study, trial: optuna.Trial, jobs: list[PlannedJob]) -> None:
    job_metrics = [read_metrics(job.directory) for job in jobs]
    score = Score.of(job_metrics[0])
    values: list[Any] = [dict(flatten_metrics(metrics)).get(score.name) for metrics in job_metrics]
    if None in values:
        study.tell(trial, state=optuna.trial.TrialState.FAIL)
    else:
        study.tell(trial, -fmean(values) if score.lower_is_better else fmean(values))


def _get_range_scales(overrides: list[Override]) -> dict[str, bool]:
    """Return whether each searched interval or range is logarithmic. Choices are omitted."""
    spaces = {override.key_or_group: override.value() for override in overrides}
    return {
        key: isinstance(space, IntervalSweep) and "log" in space.tags
        for key, space in spaces.items()
        if isinstance(space, IntervalSweep | RangeSweep)
    }
