"""Cumulative single changes, scored on validation data, as a Markdown table.

Each finished run is stored in results/runs/ablation under a hash of its settings, and an
interrupted one resumes from its checkpoint. Delete that directory to measure changed code.
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from hydra import compose, initialize_config_module

from experiments.common import RUNS, markdown
from snnexp.analysis.controls import NON_SPIKING, score_controls
from snnexp.analysis.evaluation import Evaluation
from snnexp.datasets import Dataset, Split
from snnexp.networks import SpikingClassifier
from snnexp.networks.cache import caching
from snnexp.tasks.config import CONFIG_MODULE, build_component, build_run_settings
from snnexp.utils.hashing import compute_hash
from snnexp.utils.io import write_text

DIRECTORY = RUNS / "ablation"
SCORE_FORMATS = {"accuracy": ("Accuracy (%)", 100, 1), "r_k": ("R_K", 1, 3)}  # title, scale, digits


def build_components(overrides: Sequence[str]) -> tuple[SpikingClassifier, Dataset]:
    """Return the model and the validation data set. The last override of a key applies."""
    by_key = {override.split("=")[0]: override for override in overrides}
    with initialize_config_module(CONFIG_MODULE, version_base=None):
        config = compose("config", list(by_key.values()))
    settings = build_run_settings(config) | {"workers": 1, "verbose": False}
    model = build_component(SpikingClassifier, config.network, **settings)
    return model, build_component(Dataset, config.dataset, validate=True)


@lru_cache(maxsize=1)
def load_split(dataset_config: str) -> Split:
    """Return the split of a data set's JSON config. Consecutive runs mostly share it."""
    return Dataset.from_config(json.loads(dataset_config)).load()


def measure_validation_scores(overrides: Sequence[str]) -> dict[str, float]:
    """Return `accuracy` and `r_k`, and the same with the prefix `control_`, for one run."""
    model, dataset = build_components(overrides)
    path = DIRECTORY / f"{compute_hash(model.to_config(), dataset.to_config())}.json"
    if not path.exists():
        data, checkpoint = load_split(json.dumps(dataset.to_config())), path.with_suffix(".npz")
        with caching(DIRECTORY / "encoders"):
            model.fit(data.X_train, data.y_train, checkpoint)
        metrics = Evaluation.from_split(model, data).compute_metrics()
        control = score_controls(model, data, len(data.y_train))[NON_SPIKING]
        scores = {key: metrics[key] for key in SCORE_FORMATS}
        scores |= {f"control_{key}": control[key] for key in SCORE_FORMATS}
        write_text(path, json.dumps(scores))
        checkpoint.unlink()
    return json.loads(path.read_text())


def measure_seeds(overrides: Sequence[str], seed_count: int, fold_count: int = 1) -> pd.DataFrame:
    """Return one row of `measure_validation_scores` per seed, averaged over `fold_count` folds."""
    DIRECTORY.mkdir(parents=True, exist_ok=True)
    seeds = np.repeat(np.arange(seed_count), fold_count)
    runs = [
        measure_validation_scores([*overrides, f"seed={seed}", f"dataset.fold={fold}"])
        for seed in range(seed_count)
        for fold in range(fold_count)
    ]
    return pd.DataFrame(runs).groupby(seeds).mean()


def format_mean(values: pd.Series, decimals: int = 2) -> str:
    """Return the mean of `values` and, for more than one, their standard deviation."""
    deviation = f" ± {values.std():.{decimals}f}" if len(values) > 1 else ""
    return f"{values.mean():.{decimals}f}{deviation}"


def validate_same_network(overrides: Sequence[str], expected_overrides: Sequence[str]) -> None:
    """Raise ValueError unless both lists of overrides give the same network settings."""
    actual, expected = (
        build_components(each)[0].to_config()["settings"]
        for each in (overrides, expected_overrides)
    )
    if differences := {key: value for key, value in expected.items() if actual[key] != value}:
        raise ValueError(f"The last step differs from {expected_overrides}: set {differences}.")


def run_ablation(
    steps: dict[str, str],
    seed_count: int = 3,
    fold_count: int = 1,
    score: str = "accuracy",
    final_overrides: str | None = None,
) -> str:
    """Return a Markdown table with one row per step, which includes all earlier steps.

    Parameters
    ----------
    steps
        Space-separated command-line overrides, by description. The first step is the baseline,
        such as ``"experiment=diehl_100_paper dataset.n_test=1000"``.
    seed_count, fold_count
        Each row is the mean and standard deviation over seeds of the mean over validation folds.
    score : {"accuracy", "r_k"}
    final_overrides
        Overrides whose network the last step must equal. This is checked before any run.
    """
    cumulative = list(accumulate(overrides.split() for overrides in steps.values()))
    if final_overrides:
        validate_same_network(cumulative[-1], final_overrides.split())
    title, scale, decimals = SCORE_FORMATS[score]
    rows: list[dict[str, Any]] = []
    previous_mean = None
    for (description, changes), overrides in zip(steps.items(), cumulative, strict=True):
        seeds = scale * measure_seeds(overrides, seed_count, fold_count)
        mean = seeds[score].mean()
        row = {
            "Step": description,
            "Overrides": f"`{changes.replace('network.', '')}`",
            title: format_mean(seeds[score], decimals),
            "Change": "" if previous_mean is None else f"{mean - previous_mean:+.{decimals}f}",
            "Control": format_mean(seeds[f"control_{score}"], decimals),
            "Seeds": seed_count,
        }
        print(*row.values(), sep=" | ", flush=True)
        rows.append(row)
        previous_mean = mean
    return markdown(rows)
