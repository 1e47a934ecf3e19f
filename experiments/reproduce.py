"""Published results beside the faithful presets, the tuned variants and their controls.

    python -m experiments.reproduce [NAME ...] [--seeds N] [--nest] [--table-only]

Finished runs are kept in results/runs/reproduce and unfinished ones resume from their checkpoints.
With names, only those rows are run. The page shows every seed that has finished.
"""

import argparse
import json
import resource
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from experiments.ablation import format_mean
from experiments.common import RUNS, markdown, publish, snnexp
from experiments.pages import read_table
from snnexp.analysis.controls import NON_SPIKING
from snnexp.analysis.metrics import compute_scores
from snnexp.tasks.source_hashes import SNNEXP_SOURCE_KEY


class Study(NamedTuple):
    title: str
    published: str
    folds: int = 1
    nest_samples: int | None = 500  # test samples on NEST; None means all


# A variant's faithful preset, where it has one, is NAME_paper.
VARIANTS = {
    "diehl_100": Study("Diehl, 100 neurons", "82.9 %"),
    "diehl_400": Study("Diehl, 400", "87.0 %; BindsNET 91.8 %"),
    "diehl_1600": Study("Diehl, 1,600", "91.9 %"),
    "diehl_6400": Study("Diehl, 6,400", "95.0 %", nest_samples=100),
    "diamond_digits": Study("Diamond, ten digits", "none confirmed; thesis 30 %"),
    "schmuker_iris": Study("Schmuker, iris, 5-fold", "R_K 0.87", folds=5, nest_samples=None),
    "schmuker_5v7": Study("Schmuker, 5 against 7", "R_K 0.94; thesis 90 %"),
    "schmuker_4v9": Study("Schmuker, 4 against 9", "thesis 65 %"),
    "schmuker_digits": Study("Schmuker, ten digits", "thesis 10 %"),
}
HAS_PRESET = (
    *(name for name in VARIANTS if "diehl" in name),
    "diamond_digits",
    "schmuker_iris",
    "schmuker_5v7",
)
STUDIES = VARIANTS | {f"{name}_paper": VARIANTS[name] for name in HAS_PRESET}
ON_REQUEST = ("diehl_6400_paper",)  # takes hours per seed
MAX_SEEDS = 3
NOT_RUN = "not run"
METHOD = """
Written by `make reproduce`. Accuracy is in per cent on the test split, as the mean and standard
deviation over seeds, and no answer counts as wrong. Answers are the output neurons' label vote;
there is no trained read-out.

A **faithful preset** keeps the paper's constants. A **variant** is tuned on validation data and
departs from the paper. [The manual](../docs/networks/index.md) lists the departures of both. Each
**control** is the non-spiking match of the network to its left, fitted on the same split:
spherical k-means with one centre per neuron for Diehl, and logistic regression on the same
receptors for Diamond and Schmuker.
"""
DETAILS = """
## Each experiment

A row's command is `python run.py experiment=NAME seed=N`, with `dataset.fold` from 0 to 4 for iris,
whose folds are pooled. Digits are tested on all of MNIST's test images of their classes. Variants
train on all training samples; Schmuker's preset trains on 2,000 digits and Diamond's on 1,000, as
their authors did.

Training and testing are on numba in float32. Time is the CPU time of one seed's command with
`workers=1 report=false`, control included. Operations are the
[effective operations](../docs/guide/cost.md) per test sample, host work included, of the network
and then of its control. "On NEST", from `--nest`, tests seed 0's saved model there: the fraction
of predictions that equal numba's, and the accuracy on those samples. Source is the hash of the
snnexp code that produced the row.
"""


def run_timed(directory: Path, *overrides: str) -> None:
    """Run the command and log its CPU time, which other work on the machine hardly changes."""
    was_finished = (directory / "metrics.json").exists()  # then the command only verifies it
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    try:
        snnexp(directory, *overrides, "workers=1", "report=false")
    finally:
        if directory.exists() and not was_finished:
            with directory.with_suffix(".cpu").open("a") as log:
                print(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, file=log)


def get_directories(name: str, seed: int | str) -> list[Path]:
    """Return one run directory per fold. The seed "nest" is seed 0's model tested on NEST."""
    return [RUNS / "reproduce" / name / f"{seed}-{fold}" for fold in range(STUDIES[name].folds)]


def is_finished(name: str, seed: int | str) -> bool:
    return all((directory / "metrics.json").exists() for directory in get_directories(name, seed))


def run_study(name: str, seed_count: int, on_nest: bool) -> None:
    for seed in range(seed_count):
        for fold, directory in enumerate(get_directories(name, seed)):
            run_timed(directory, f"experiment={name}", f"seed={seed}", f"dataset.fold={fold}")
    if on_nest:
        count = STUDIES[name].nest_samples
        overrides = [
            "task=evaluate",
            "backend=nest",
            *([f"dataset.n_test={count}"] if count else []),
        ]
        pairs = zip(get_directories(name, 0), get_directories(name, "nest"), strict=True)
        for trained, directory in pairs:
            run_timed(directory, *overrides, f'model="{trained / "model.npz"}"')


def read_predictions(name: str, seed: int | str) -> pd.DataFrame:
    files = (directory / "predictions.csv" for directory in get_directories(name, seed))
    return pd.concat(pd.read_csv(file, dtype=str, keep_default_na=False) for file in files)


def read_seed(name: str, seed: int) -> dict[str, float]:
    """Return one seed's scores and CPU seconds, pooled over the folds."""
    directories, predictions = get_directories(name, seed), read_predictions(name, seed)
    metrics = [json.loads((directory / "metrics.json").read_text()) for directory in directories]
    controls = pd.DataFrame(run["controls"][NON_SPIKING] for run in metrics)
    costs = [run["cost"] for run in metrics]
    return compute_scores(predictions.label.to_numpy(), predictions.prediction.to_numpy()) | {
        "control": np.average(controls.accuracy, weights=controls.n_test),
        "operations": np.mean([cost["effective_operations"] for cost in costs]),
        "control_operations": np.mean([cost["control"]["effective_operations"] for cost in costs]),
        "seconds": sum(np.loadtxt(d.with_suffix(".cpu")).sum() for d in directories),
    }


def format_nest_agreement(name: str) -> str:
    if not is_finished(name, "nest"):
        return NOT_RUN
    both = read_predictions(name, "nest").merge(read_predictions(name, 0), on=["index", "label"])
    equal, correct = (np.mean(both.prediction_x == both[key]) for key in ("prediction_y", "label"))
    return f"{equal:.1%} of {len(both)} equal; {correct:.1%} correct"


def build_detail_row(name: str, finished_seeds: list[int]) -> dict[str, Any]:
    seeds = pd.DataFrame(read_seed(name, seed) for seed in finished_seeds)
    return {
        "NAME": f"`{name}`",
        "Kind": "variant" if name in VARIANTS else "faithful preset",
        "Seeds": len(seeds),
        "Accuracy": format_mean(100 * seeds.accuracy),
        "Control": format_mean(100 * seeds.control),
        "R_K": format_mean(seeds.r_k, 3),
        "Operations": f"{seeds.operations.mean():,.0f} / {seeds.control_operations.mean():,.0f}",
        "Time": f"{seeds.seconds.mean():,.0f} s",
        "On NEST": format_nest_agreement(name),
        "Source": read_source_hashes(name, finished_seeds),
    }


def build_summary_row(name: str, details: dict[str, dict[str, Any]]) -> dict[str, Any]:
    row = {"Experiment": STUDIES[name].title, "Published": STUDIES[name].published}
    for key, title, control_title in (
        (f"{name}_paper", "Faithful preset", "Preset's control"),
        (name, "Variant", "Variant's control"),
    ):
        if key not in details:
            row |= dict.fromkeys((title, control_title), NOT_RUN if key in STUDIES else "none")
            continue
        r_k = f" (R_K {details[key]['R_K']})" if "R_K" in STUDIES[name].published else ""
        row |= {title: details[key]["Accuracy"] + r_k, control_title: details[key]["Control"]}
    return row


def read_source_hashes(name: str, seeds: list[int]) -> str:
    """Return the hashes of the source code that produced the runs, as --table-only accepts any."""
    paths = (d / "inputs.json" for seed in seeds for d in get_directories(name, seed))
    hashes = {json.loads(path.read_text())[SNNEXP_SOURCE_KEY][:8] for path in paths}
    return ", ".join(f"`{source_hash}`" for source_hash in sorted(hashes))


def build_page() -> list[str]:
    """Return the page's paragraphs. A study without a finished run keeps its published row."""
    details = {row["NAME"].strip("`"): row for row in read_table("reproduce", "NAME")}
    for name in STUDIES:
        if seeds := [seed for seed in range(MAX_SEEDS) if is_finished(name, seed)]:
            details[name] = build_detail_row(name, seeds)
    rows = [details[name] for name in STUDIES if name in details]
    return rows and [
        "# Published results, faithful presets and variants",
        METHOD,
        markdown([build_summary_row(name, details) for name in VARIANTS]),
        DETAILS,
        markdown(rows),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(STUDIES))
    parser.add_argument("--seeds", type=int, choices=range(1, MAX_SEEDS + 1), default=MAX_SEEDS)
    parser.add_argument("--nest", action="store_true", help="also test seed 0's model on NEST")
    parser.add_argument("--table-only", action="store_true", help="only write the page")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - STUDIES.keys():
        parser.error(f"unknown NAME {min(unknown)}; choose from {', '.join(STUDIES)}")
    if not arguments.table_only:
        for name in arguments.names or [name for name in STUDIES if name not in ON_REQUEST]:
            run_study(name, arguments.seeds, arguments.nest)
    if not (page := build_page()):
        parser.error(f"no run has finished in {RUNS / 'reproduce'}")
    publish("reproduce", *page)


if __name__ == "__main__":
    main()
