"""Diamond's network, one change at a time: `python -m experiments.diamond_ablation`."""

from experiments.ablation import measure_seeds, run_ablation
from experiments.common import markdown, publish

SEED_COUNT = 2
PRESET = "experiment=diamond_digits_paper dataset.n_test=1000"
PRESET_STEPS = {
    "Exact input rates, and no noise in the rest": f"{PRESET} network.truncate_intervals=false "
    "network.continuous_noise=false",
    "Intervals truncated to whole milliseconds": "network.truncate_intervals=true",
    "Continuous noise: **the preset**": "network.continuous_noise=true",
}
SINGLE_CHANGES = {
    "None": "",
    "Steps of 0.01 nA, not scaled by `w_max`": "learning_rate=0.05",
    "Steps of 0.04 nA": "learning_rate=0.2",
    "Twice the teacher's excitation": "teacher_weight=0.4",
    "No inhibition by the teacher": "teacher_inhibition=0",
    "Twice the weights in testing": "test_gain=2",
    "Twice the projection layer's inhibition": "projection_inhibition=0.04",
    "The demo's response scaling": "reach=1.1",
}
VARIANT_STEPS = {
    "The faithful preset": PRESET,
    "Only the nearest receptors respond": "network.response=nearest",
    "A selected metric": "network.metric=auto network.standardize=auto",
    "Stronger input with short delays": "network.max_rate=400 network.input_weight=0.6 "
    "network.max_input_delay=3 network.truncate_intervals=false",
    "A short presentation": "network.duration=40 network.rest=40",
    "Less noise": "network.n_noise=60 network.noise_weight=0.1 network.continuous_noise=false",
    "The balanced rule, with its teacher and weights": "network.rule=balanced network.tau_stdp=12 "
    "network.learning_rate=0.1 network.w_initial=0.002 network.w_max=0.01 network.test_gain=13 "
    "network.teacher_weight=1.5 network.teacher_inhibition=0",
    "Small, fully connected clusters, with a gain to match": "network.receptor_cluster=2 "
    "network.projection_cluster=2 network.association_cluster=4 network.plastic_p=1 "
    "network.association_inhibition_p=1 network.test_gain=100",
    "4,000 training digits": "dataset.n_train=4000 network.min_showings=4000",
    "300 receptors: **`network=diamond`**": "network.n_receptors=300",
}
INTRODUCTION = """
# Diamond's network, one change at a time

Written by `python -m experiments.diamond_ablation`, on numba. The network trains on 1,000 digits,
as in the authors' code, and is scored on 1,000 **validation** digits from MNIST's training set.
Accuracy is the mean and standard deviation over seeds. The control is logistic regression on the
same receptor responses. Overrides omit the prefix `network.`.

## Details of the authors' code

Each row includes the changes above it. Truncation raises the top input rate from 168 to 200 Hz and
the teacher's from 300 to 333 Hz.
"""
SINGLE_CHANGE_TEXT = """
## Single constants

Each row changes **one** constant of the preset, with seed 0. None of these changes is in the
preset. The [receptor sweep](diamond_sizes.md#the-authors-sweep) measures the limit of the rule.
"""
VARIANT_TEXT = """
## From the paper to the variant

Each row includes the changes above it, so the effect of a change depends on the order.
`diamond_digits` is the last row with 1,600 receptors, half the learning rate and 60,000 training
digits; see its [test accuracy](reproduce.md).
"""


def build_single_change_row(description: str, override: str) -> dict[str, str]:
    overrides = PRESET.split() + [f"network.{each}" for each in override.split()]
    scores = 100 * measure_seeds(overrides, 1).iloc[0]
    return {
        "Change": description,
        "Override": override and f"`{override}`",
        "Accuracy (%)": f"{scores.accuracy:.1f}",
        "Control": f"{scores.control_accuracy:.1f}",
    }


def main() -> None:
    preset_table = run_ablation(PRESET_STEPS, SEED_COUNT, final_overrides=PRESET)
    change_table = markdown([build_single_change_row(*item) for item in SINGLE_CHANGES.items()])
    variant_table = run_ablation(
        VARIANT_STEPS, SEED_COUNT, final_overrides="network=diamond backend=numba"
    )
    sections = INTRODUCTION, preset_table, SINGLE_CHANGE_TEXT, change_table
    publish("diamond_ablation", *sections, VARIANT_TEXT, variant_table)


if __name__ == "__main__":
    main()
