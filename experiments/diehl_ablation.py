"""What each difference between Diehl and Cook's network and the variant does, on validation data.

python -m experiments.diehl_ablation
"""

from copy import copy
from typing import Any

from experiments.ablation import build_components, run_ablation
from experiments.common import markdown, publish
from snnexp.analysis.controls import NON_SPIKING, score_controls
from snnexp.analysis.evaluation import Evaluation

PRESET = "experiment=diehl_100_paper"
AUDIT_STEPS = {
    "Released constants in standard PyNN cells, with regular input": (
        f"{PRESET} dataset.n_train=30000 dataset.n_test=3000 network.n_label=3000 encoder=regular "
        "network.direct_inhibition=false network.tau_refrac=5.0 network.tau_theta=1e7"
    ),
    "Poisson input, as released": "encoder=poisson",
    "Inhibition after one step, as released": "network.direct_inhibition=true",
    "No voltage clamp, as released": "network.tau_refrac=0.0",
    "Threshold decay in proportion to the size: the preset": "network.tau_theta=2.5e6",
}
VARIANT_STEPS = {
    "The faithful preset": (
        f"{PRESET} dataset.n_train=8000 dataset.n_test=2000 network.n_label=2000"
    ),
    "Regular input": "encoder=regular",
    "One input delay": "network.max_input_delay=0.0",
    "Initial weights shaped by the mean image": "network.initial_weights=shaped",
    "Inhibitory neurons, and a voltage clamp": (
        "network.direct_inhibition=false network.excitation=30.0 network.tau_refrac=5.0"
    ),
    "Strong shunting inhibition, also after each sample": (
        "network.inhibition=200.0 network.e_rev_inhibition=-65.0 network.clear=true"
    ),
    "Repeats only without any spike": "network.min_spikes=1 network.max_repeats=4",
    "Shorter presentation": "network.duration=180.0 network.rest=20.0",
    "Euclidean normalisation": "network.norm=length network.rate=1400.0 network.weight_norm=0.5",
    "Pair rule without depression": (
        "network.rule=pair network.potentiation=0.03 network.depression=0.0"
    ),
    "Learning rates that shrink with a neuron's wins": "network.anneal=15.0",
    "Large, fast threshold changes": (
        "network.v_thresh=-52.0 network.theta_initial=0.0 network.theta_plus=5.0 "
        "network.tau_theta=null"
    ),
    "Labels from the spikes of training: the variant": "network.n_label=0 network.tabular=null",
}
COST_OVERRIDES = "experiment=diehl_400 dataset.n_train=12000 dataset.n_test=2000 network.epochs=1"
# The test presentation time in ms, and the divisor of the input rates.
TEST_SETTINGS = [(180, 1), (90, 1), (60, 1), (60, 2), (60, 4), (60, 8), (60, 16), (60, 32)]

INTRODUCTION = """
# Diehl and Cook: from the paper to the variant

Written by `python -m experiments.diehl_ablation`. All scores are on a validation fold of MNIST's
training images. The first row of a table states the reduced numbers of images, and each row keeps
the changes above it. The control is spherical k-means with one centre per neuron.
"""
AUDIT = """
## The faithful preset, 100 neurons

With one seed and 3,000 validation images, differences below about 2 points are within the noise.
"""
VARIANT = """
## From the preset to the variant, 100 neurons

Mean and standard deviation over seeds. The later changes were tuned together, so one of them alone
can lower the score.
"""
COST = f"""
## Fewer input spikes in testing

One model, `{COST_OVERRIDES}`, is tested with shorter
presentations, and with input rates divided by a factor that multiplies its weights. Operations are
the effective ones per image, with host work and repeated presentations.
"""


def measure_test_costs() -> list[dict[str, Any]]:
    """Return a table row for the control, and one for each of `TEST_SETTINGS`."""
    trained, dataset = build_components(COST_OVERRIDES.split())
    data = dataset.load()
    trained.fit(data.X_train, data.y_train)
    control = score_controls(trained, data, len(data.y_train))[NON_SPIKING]
    results = {"Control": (control["accuracy"], control["cost"]["effective_operations"])}
    for duration, divisor in TEST_SETTINGS:
        model: Any = copy(trained)
        model.set_params(duration=float(duration), rate=model.rate / divisor)
        model.start(trained.state_ | {"weights": divisor * trained.state_["weights"]})
        evaluation = Evaluation.from_split(model, data, counts_cost=True)
        scores = evaluation.compute_metrics()["accuracy"], evaluation.cost["effective_operations"]
        results[f"{duration} ms, rates / {divisor}"] = scores
    return [
        {
            "Test": name,
            "Accuracy (%)": f"{100 * accuracy:.1f}",
            "Operations": f"{operations:,.0f}",
            "Relative to the control": f"{operations / results['Control'][1]:.2f}",
        }
        for name, (accuracy, operations) in results.items()
    ]


def main() -> None:
    variant = run_ablation(VARIANT_STEPS, 2, final_overrides="experiment=diehl_100 encoder=regular")
    audit, costs = run_ablation(AUDIT_STEPS, 1), markdown(measure_test_costs())
    publish("diehl_ablation", INTRODUCTION, AUDIT, audit, VARIANT, variant, COST, costs)


if __name__ == "__main__":
    main()
