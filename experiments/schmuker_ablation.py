"""Schmuker's network, one change at a time: `python -m experiments.schmuker_ablation`."""

from typing import Any

import numpy as np

from experiments.ablation import run_ablation
from experiments.common import markdown, publish
from snnexp import preset
from snnexp.analysis.metrics import compute_scores
from snnexp.datasets import Dataset, Iris, Mnist

FOLD_COUNT = 5
IRIS_REPEAT_COUNT, DIGIT_REPEAT_COUNT = 20, 10  # the paper has 50 and 10
SIMULATOR_WEIGHTS = (
    "network.input_weight=0.005 network.local_weight=0.004 network.inhibitory_weight=0.0035 "
    "network.association_inhibition=0.01 network.eligible_rate=35"
)
HARDWARE_WEIGHTS = (
    "network.input_weight=0.0025 network.local_weight=0.0035 network.inhibitory_weight=0.0025 "
    "network.association_inhibition=0.015 network.eligible_rate=25"
)
TIME_CONSTANT_STEPS = {f"Synapses of {tau} ms": f"network.tau_syn={tau}" for tau in (8, 12, 20, 30)}
VARIANT_STEPS = {
    "The faithful preset": "network=schmuker_paper dataset=mnist backend=numba "
    "dataset.n_train=2000 dataset.n_test=1000 network.samples_per_build=5000",
    "A short presentation": "network.duration=50 network.rest=30 network.min_showings=1500",
    "Inhibition between samples": "network.clear=true",
    "A wider range of input rates": "network.min_rate=0 network.max_rate=150",
    "An error also potentiates the target class": "network.correction=5",
    "Smaller updates": "network.reward=0.5 network.punishment=1 network.correction=1",
    "Updates proportional to the rate": "network.graded=true network.eligible_rate=35",
    "Nearly equal initial weights": "network.initial_spread=0.5",
    "Only the nearest receptors respond": "network.response=nearest",
    "A selected metric": "network.metric=auto network.standardize=auto",
    "Small, fully connected clusters, with weights to match": "network.projection_cluster=1 "
    "network.local_cluster=1 network.association_cluster=2 network.inhibitory_cluster=1 "
    "network.connection_p=1 network.balanced_fan_in=false network.tau_syn=5 "
    "network.input_weight=0.005 network.local_weight=0.015 network.local_inhibition=0.001 "
    "network.inhibitory_weight=0.015 network.association_inhibition=0.01 network.w_max=0.015",
    "300 receptors: **`network=schmuker`**": "network.n_receptors=300",
    "16 responding receptors": "network.n_active=16 network.eligible_rate=0",
    "Faster, regular input": "encoder=regular network.max_rate=300 network.input_weight=0.004",
    "No lateral inhibition, with weights to match": "network.local_inhibition=0 "
    "network.association_inhibition=0 network.w_max=0.008 network.initial_level=5",
    "A margin rule: **`experiment=schmuker_digits`**": "network.margin=2 network.reward=0 "
    "network.punishment=0.6 network.correction=0.6",
}
INTRODUCTION = """
# Schmuker's network, one change at a time

Written by `python -m experiments.schmuker_ablation`, on numba. Each row includes the changes above
it; its overrides omit the prefix `network.`. Scores are on **validation** data unless stated, as
the mean and standard deviation over seeds. The control is logistic regression on the same
receptor responses.

## What the published scores depend on

The paper reports R_K 0.87 on iris and 0.94 on the digits 5 and 7, with 10 receptors. The first row
has the paper's description of the wiring and of the response, and the weights that the authors'
code gives a simulator. The next three rows adopt what that code does on the Spikey chip.

Digits 5 and 7, with 500 training and 1,000 validation digits from MNIST's training set:
"""
IRIS_TEXT = """
Iris, as the mean over five validation folds, each inside the training part of one test fold. The
last four rows vary the one constant that neither source gives for the chip, and that the preset
sets to 10 ms.
"""
PROTOCOL_TEXT = """
## The paper's protocols

`schmuker_paper` on **test** data, as the mean over repeats, with the 20th and 80th percentiles.
Each repeat has its own seed and its own folds or training subset; the paper repeats iris 50 times.
The validation folds above draw on the same 150 flowers, so the iris score is not fully independent
of the choice of configuration. The preset was fixed before either score was measured. Its digit
score is below the published one, and the cause of that difference is not established.
"""
VARIANT_TEXT = """
## From the paper to the variant

All ten digits, with 2,000 training and 1,000 validation digits from MNIST's training set. The
effect of a change depends on the order. `schmuker_digits` itself has 1,000 receptors and trains on
60,000 digits; see its [test accuracy](reproduce.md).
"""


def build_preset_steps(experiment: str) -> dict[str, str]:
    """Return the steps that lead to the faithful preset with the overrides `experiment`."""
    return {
        "The simulator configuration": f"{experiment} {SIMULATOR_WEIGHTS} "
        "network.balanced_fan_in=false network.response=minmax",
        "Equal plastic fan-in in all classes": "network.balanced_fan_in=true",
        "One distance range per receptor": "network.response=range",
        "The hardware configuration: **the preset**": HARDWARE_WEIGHTS,
    }


def measure_test_score(datasets: list[Dataset], seed: int) -> float:
    """Return the R_K of the preset on the pooled test samples of `datasets`."""
    model = preset("schmuker_paper", backend="numba", workers=1, seed=seed)
    splits = [dataset.load() for dataset in datasets]
    predictions = [model.fit(data.X_train, data.y_train).predict(data.X_test) for data in splits]
    labels = np.concatenate([data.y_test for data in splits])
    return compute_scores(labels, np.concatenate(predictions))["r_k"]


def build_protocol_row(title: str, published: str, repeats: list[list[Dataset]]) -> dict[str, Any]:
    scores = [measure_test_score(datasets, seed) for seed, datasets in enumerate(repeats)]
    low, high = np.percentile(scores, [20, 80])
    measured = f"{np.mean(scores):.3f} ({low:.3f} to {high:.3f})"
    return {"Protocol": title, "Repeats": len(scores), "R_K": measured, "Published": published}


def build_protocol_table() -> str:
    iris: list[list[Dataset]] = [
        [Iris(fold=fold, split_seed=seed) for fold in range(FOLD_COUNT)]
        for seed in range(IRIS_REPEAT_COUNT)
    ]
    digits: list[list[Dataset]] = [
        [Mnist(classes=[5, 7], n_train=2000, split_seed=seed)] for seed in range(DIGIT_REPEAT_COUNT)
    ]
    rows = [
        build_protocol_row("Iris, 5-fold cross-validation", "0.87 (0.85 to 0.89)", iris),
        build_protocol_row("5 against 7; 2,000 training and 1,920 test digits", "0.94", digits),
    ]
    return markdown(rows)


def main() -> None:
    digits, iris = "experiment=schmuker_5v7_paper", "experiment=schmuker_iris_paper"
    digit_steps = build_preset_steps(f"{digits} dataset.n_train=500 dataset.n_test=1000")
    digit_table = run_ablation(digit_steps, score="r_k", final_overrides=digits)
    iris_table = run_ablation(build_preset_steps(iris) | TIME_CONSTANT_STEPS, 3, FOLD_COUNT, "r_k")
    variant = "experiment=schmuker_digits network.n_receptors=300"
    variant_table = run_ablation(VARIANT_STEPS, 2, final_overrides=variant)
    sections = INTRODUCTION, digit_table, IRIS_TEXT, iris_table, PROTOCOL_TEXT
    publish("schmuker_ablation", *sections, build_protocol_table(), VARIANT_TEXT, variant_table)


if __name__ == "__main__":
    main()
