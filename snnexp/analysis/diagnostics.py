"""Likely causes of a low score, each with the setting to change."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from snnexp.analysis.controls import find_strongest
from snnexp.analysis.evaluation import Evaluation
from snnexp.analysis.metrics import compute_wilson_interval
from snnexp.analysis.recording import Recording
from snnexp.networks import SpikingClassifier

Findings = Iterator[tuple[str, str]]  # ("SYMPTOM" or "SYMPTOM LAYER", observation)

REMEDIES = {  # the defaults, which a network's `remedies` override
    "silent": "Increase the input rate or the layer's input weights, or lower its threshold.",
    "saturated": "Decrease the input rate or the layer's input weights, or add inhibition.",
    "no_answer": "Increase network.duration, the input rate or the output layer's input weights.",
    "ties": "Increase network.duration or the number of output neurons per class.",
    "weights_high": "Decrease the learning rate, or increase depression.",
    "weights_low": "Decrease depression, or increase the initial weights.",
    "weights_flat": "Increase the learning rate, and check that both layers fire during training.",
    "unlabelled": "Increase the number of output neurons or of training samples per class.",
    "one_class": "Increase network.epochs, or decrease the learning rate.",
    "still_learning": "Increase network.epochs or dataset.n_train.",
    "too_short": "Increase network.duration.",
    "below_baseline": "Increase the network size, network.epochs or network.duration.",
    "chance": "Check the labels and the features: the classes may not be separable.",
}
MARGIN = 0.05  # the smallest reported effect, in accuracy or as a fraction of the samples
BOUND_TOLERANCE = 0.02  # as a fraction of the maximum weight


def diagnose_run(
    evaluation: Evaluation, recording: Recording, metrics: dict[str, Any]
) -> list[dict[str, str]]:
    """Return the findings, causes first, with the keys "symptom", "seen" and "advice".

    Weights, ties and training progress are checked only if the accuracy is near chance or below
    a control or baseline in `metrics`, or if many samples have no prediction.
    """
    model = evaluation.model
    causes, verdicts = dict(_check_layers(recording)), dict(_check_score(evaluation, metrics))
    if model.output in recording.reached or not causes:  # otherwise the rest are consequences
        causes.update(_check_output(evaluation))
        if verdicts or np.mean(~evaluation.has_prediction) > 2 * MARGIN:
            causes.update([*_check_weights(model), *_check_votes(evaluation)])
            causes.update(_check_progress(evaluation))
    rows, remedies = [], REMEDIES | model.remedies
    for key, observation in (causes | verdicts).items():
        advice = remedies.get(key) or remedies[key.partition(" ")[0]]
        if causes and key in verdicts:
            advice = "Address the causes above first."
        rows.append({"symptom": key, "seen": observation, "advice": advice})
    return rows


def get_learned_weights(model: SpikingClassifier) -> np.ndarray | None:
    """Return `state_["weights"]` as (sources, targets), with NaN outside `state_["mask"]`."""
    weights, mask = model.state_.get("weights"), model.state_.get("mask")
    if weights is None or weights.ndim != 2:
        return None
    if mask is None or mask.shape != weights.shape:
        return weights
    return np.where(mask, weights, np.nan)


def _check_score(evaluation: Evaluation, metrics: dict[str, Any]) -> Findings:
    accuracy, (low, high) = (
        evaluation.is_correct.mean(),
        compute_wilson_interval(evaluation.is_correct),
    )
    name, strongest = find_strongest(metrics) or ("", {"accuracy": 0})
    counts = np.unique(evaluation.labels, return_counts=True)[1]
    if (best := strongest["accuracy"]) > max(accuracy + MARGIN, high):
        yield "below_baseline", f"Accuracy is {accuracy:.1%}, against {best:.1%} for {name}."
    elif len(counts) > 1 and low <= (chance := counts.max() / counts.sum()):
        yield (
            "chance",
            f"Accuracy is {accuracy:.1%}, not significantly above {chance:.1%} (chance).",
        )


def _check_layers(recording: Recording) -> Findings:
    n, sources = len(recording.responses), recording.sizes.keys() - recording.max_rates.keys()
    has_input = any(map(recording.compute_mean_count, sources))
    for label in recording.sizes:
        rate, limit = recording.compute_rates(label).mean(), recording.max_rates.get(label, np.inf)
        # A teacher source is silent by design, and a layer without input is not the cause.
        should_fire = not has_input if label in sources else label in recording.reached
        if should_fire and not recording.compute_mean_count(label):
            yield f"silent {label}", f"Layer '{label}' is silent: no spike in {n} samples."
        elif rate > limit / 2 and limit * recording.duration > 1000:  # not a single-spike layer
            rates = f"its mean rate is {rate:.0f} Hz, and the maximum is {limit:.0f} Hz"
            yield f"saturated {label}", f"Layer '{label}' is saturated: {rates}."


def _check_output(evaluation: Evaluation) -> Findings:
    model, silent = evaluation.model, evaluation.compute_silent_fraction()
    if silent > MARGIN:
        outcome = "" if evaluation.has_prediction.all() else " and get no prediction"
        yield "no_answer", f"{silent:.0%} of samples cause no output spike{outcome}."
    if "neuron_labels" in model.state_:
        has_neuron = np.isin(np.arange(len(model.classes_)), model.state_["neuron_labels"])
        if names := model.classes_[~has_neuron].tolist():
            listed = ", ".join(map(str, names[:5])) + (" and more" if len(names) > 5 else "")
            yield "unlabelled", f"No output neuron is assigned to these classes: {listed}."


def _check_weights(model: SpikingClassifier) -> Findings:
    weights = get_learned_weights(model)
    if weights is None or not (magnitudes := np.abs(weights[~np.isnan(weights)])).size:
        return
    is_flat, largest = magnitudes.std() < BOUND_TOLERANCE * magnitudes.mean(), magnitudes.max()
    # Without w_max, the largest weight is assumed to be the bound, unless all weights are equal.
    bound = abs(getattr(model, "w_max", 2 * largest if is_flat else largest))
    if largest <= BOUND_TOLERANCE * bound:
        yield "weights_low", "All learned weights are at or near zero."
    elif (fraction := np.mean(magnitudes >= (1 - BOUND_TOLERANCE) * bound)) > 0.5:
        yield "weights_high", f"{fraction:.0%} of the learned weights are at their upper bound."
    elif is_flat:
        yield "weights_flat", "All weights are nearly equal, so training had no effect."


def _check_votes(evaluation: Evaluation) -> Findings:
    model, predictions = evaluation.model, evaluation.predictions
    # A linear read-out has no neuron labels and no vote.
    if (
        "neuron_labels" in model.state_
        and (tied := evaluation.compute_tied_fraction()) > 2 * MARGIN
    ):
        quantity = "spike counts" if model.vote == "count" else "first spikes"
        yield "ties", f"For {tied:.0%} of samples, the {quantity} of the leading classes are tied."
    names, counts = np.unique(predictions[evaluation.has_prediction], return_counts=True)
    if len(names):
        name, predicted = names[counts.argmax()], counts.max() / len(predictions)
        actual = np.mean(evaluation.labels == name)
        if compute_wilson_interval(predictions == name)[0] > actual + 4 * MARGIN:
            fractions = f"{predicted:.0%} of samples, but is the label of {actual:.0%}"
            yield "one_class", f"Class {name} is predicted for {fractions}."


def _check_progress(evaluation: Evaluation) -> Findings:
    curve, duration = evaluation.model.learning_curve_[:, 1], evaluation.model.duration
    if third := len(curve) // 3:
        gain = curve[-third:].mean() - max(curve[:third].mean(), curve[third:-third].mean())
        if gain > MARGIN * (1 + 1 / third):  # a mean of few points is noisy
            yield "still_learning", _format_gain(gain, "the last third of training")
    early, late = (evaluation.compute_accuracy_at(t)[0] for t in (0.75 * duration, duration))
    if late - early > MARGIN:
        yield "too_short", _format_gain(late - early, "the last quarter of the stimulus")


def _format_gain(gain: float, period: str) -> str:
    return f"Accuracy still rises by {100 * gain:.0f} percentage points in {period}."
