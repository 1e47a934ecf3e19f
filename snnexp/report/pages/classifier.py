"""The report of a classifier after task=fit or task=evaluate."""

from collections.abc import Iterable
from math import ceil
from typing import Any

import numpy as np

from snnexp.analysis import controls, spike_statistics
from snnexp.analysis.evaluation import Evaluation
from snnexp.analysis.metrics import compute_class_scores, compute_confusion
from snnexp.analysis.recording import REPEAT_COUNT, Recording
from snnexp.backends.choice import Backend
from snnexp.datasets import Split
from snnexp.networks.plastic import format_rule_note
from snnexp.report.figures import scores, spikes
from snnexp.report.figures.populations import plot_signals
from snnexp.report.html import Block, Card, Note, Page, Picture, Table, format_percent
from snnexp.report.pages.cost import build_classifier_cost_blocks
from snnexp.report.pages.model import (
    build_learning_curve_blocks,
    build_weight_blocks,
    reshape_to_images,
)
from snnexp.report.style import format_label

MAX_CLASS_ROWS = 20
MAX_TILES, MAX_ROWS, MAX_FEATURES = 28, 12, 6  # for misclassified samples
RASTER_SAMPLES, PSTH_BINS = 8, 40


def build_classifier_page(
    evaluation: Evaluation, recording: Recording, data: Split, metrics: dict[str, Any]
) -> Page:
    """Build the page from an evaluation, a recording and the contents of metrics.json."""
    model = evaluation.model
    labels = spikes.select_layers(recording.sizes, model.output)
    sections = {
        "": _build_headline(metrics),
        "Scores": [*_build_class_scores(evaluation), _build_comparison_table(metrics)],
        "Cost": build_classifier_cost_blocks(metrics),
        "Accuracy over time": _build_curves(evaluation),
        "Misclassified samples": _build_errors(evaluation, data),
        "Weights": build_weight_blocks(model),
        "Spikes": _build_spikes(evaluation, recording, labels),
        "Spike statistics": _build_statistics(recording, labels),
        "Data": (data.schema or {}).get("notes", []),
        **{title: [Table(rows)] for title, rows in metrics["backend"].items()},
    }
    title = f"Network {model.name} on {Backend.from_config(model.backend).name}"
    trained = f"{metrics['n_train']:,} training and " if metrics["n_train"] else ""
    samples = f"{trained}{metrics['n_test']:,} {evaluation.scored_on} samples"
    return Page(title, sections, f"{len(model.classes_)} classes, {samples}, seed {model.seed}")


def _build_headline(metrics: dict[str, Any]) -> list[Block]:
    (low, high), cost = metrics["accuracy_interval"], metrics["cost"]
    title = f"{metrics['scored_on'].capitalize()} accuracy"
    missing = f"no prediction for {metrics['no_answer']:,} of {metrics['n_test']:,} samples"
    spike_count = f"per sample, from {cost['spikes']:,.0f} spikes in all layers"
    notes = [Note(row["seen"], row["advice"]) for row in metrics["diagnosis"]]
    checks = "Every layer with input fires, none is saturated, and no comparison is much better."
    return [
        Card(title, format_percent(metrics["accuracy"]), f"95% CI {100 * low:.1f} to {high:.1%}"),
        *_build_comparison_cards(metrics),
        Card("R_K", f"{metrics['r_k']:.3f}", missing),
        Card("Synaptic events", f"{cost['synaptic_events']:,.0f}", spike_count),
        *(notes or [Note("No problem detected.", checks, problem=False)]),
        *format_rule_note(metrics),
    ]


def _build_comparison_cards(metrics: dict[str, Any]) -> Iterable[Card]:
    """Yield the non-spiking control, and the strongest baseline or control if that is another."""
    control = metrics["controls"][controls.NON_SPIKING]
    entries = {"Non-spiking control": (control["description"], control)}
    if (strongest := controls.find_strongest(metrics)) and strongest[1] is not control:
        entries["Strongest comparison"] = strongest
    for title, (name, score) in entries.items():
        value = "none" if score["accuracy"] is None else format_percent(score["accuracy"])
        subset = controls.format_subset(score, metrics)
        yield Card(title, value, f"{name}, {subset}" if subset else name)


def _build_class_scores(evaluation: Evaluation) -> Iterable[Block]:
    labels, predictions = evaluation.labels, evaluation.predictions
    classes, counts = compute_confusion(labels, predictions, evaluation.has_prediction)
    caption = (
        f"Confusion matrix of the {evaluation.scored_on} samples, shaded by the fraction of each "
        "row. A missing prediction counts as incorrect."
    )
    yield Picture("confusion", scores.plot_confusion(classes, counts), caption)
    class_scores = compute_class_scores(counts)
    rows = [
        {"class": str(classes[i]), "samples": counts[i].sum()}
        | {name: format_percent(values[i]) for name, values in class_scores.items()}
        for i in np.sort(np.argsort(class_scores["F1"], kind="stable")[:MAX_CLASS_ROWS])
    ]
    caption = f"Balanced accuracy (mean recall) is {np.nanmean(class_scores['recall']):.1%}."
    if len(rows) < len(classes):
        caption = f"The {len(rows)} of {len(classes)} classes with the lowest F1. {caption}"
    yield Table(rows, caption)


def _build_comparison_table(metrics: dict[str, Any]) -> Table:
    rows = [
        {"classifier": name, "accuracy": format_percent(score["accuracy"])}
        | {"R_K": f"{score['r_k']:.3f}", "trained on": score["n_train"]}
        | {"scored on": score["n_test"]}
        for name, score in {"this network": metrics, **controls.get_comparisons(metrics)}.items()
    ]
    caption = (
        f"Scores on the {metrics['scored_on']} split. The non-spiking control is matched to this "
        "network. The baselines are untuned scikit-learn classifiers on standardized features."
    )
    if len({(row["trained on"], row["scored on"]) for row in rows}) > 1:
        caption += " Rows with different sample counts are not directly comparable."
    return Table(rows, caption)


def _build_curves(evaluation: Evaluation) -> list[Block]:
    model, split = evaluation.model, evaluation.scored_on
    svg = scores.plot_accuracy_over_time(evaluation.accuracy_over_time, model.duration, split)
    samples = f"the first {len(evaluation.responses):,} {split} samples"
    caption = f"Predictions from the output spikes up to each time, for {samples}."
    learning_curve = build_learning_curve_blocks(model, evaluation.is_correct.mean(), split)
    return [Picture("accuracy_over_time", svg, caption), *learning_curve]


def _build_errors(evaluation: Evaluation, data: Split) -> list[Block]:
    X, errors, split = data.X_test, np.flatnonzero(~evaluation.is_correct), evaluation.scored_on
    if not len(errors):
        return [f"All {split} samples are classified correctly."]
    images = reshape_to_images(X[errors[:MAX_TILES]], X.shape[1:])
    indices = errors[: MAX_ROWS if images is None else MAX_TILES]
    caption = f"The first {len(indices)} of {len(errors):,} misclassified {split} samples"
    if images is not None:
        titles = format_outcomes(evaluation, indices, width=12)
        svg = scores.plot_image_grid(images, titles, MAX_TILES // 2, "Greys")
        return [Picture("mistakes", svg, f"{caption}: true class → prediction.")]
    names = [feature["name"] for feature in (data.schema or {}).get("features", [])]
    if len(names) != X[0].size:  # not a table, or a table with one-hot encoded columns
        names = [f"feature {i}" for i in range(MAX_FEATURES)]
    source_indices = evaluation.source_indices
    rows = [
        {"#": str(source_indices[i]), "true class": str(evaluation.labels[i])}
        | {"prediction": _format_prediction(evaluation, i)}
        | dict(zip(names, X[i].ravel()[:MAX_FEATURES].tolist(), strict=False))
        for i in indices
    ]
    return [Table(rows, f"{caption} and their first features. # is the index in the data.")]


def _format_prediction(evaluation: Evaluation, index: int) -> str:
    return str(evaluation.predictions[index]) if evaluation.has_prediction[index] else "none"


def format_outcomes(evaluation: Evaluation, indices: Iterable[int], width: int) -> list[str]:
    """Return "true class → prediction" per sample, on two lines if any exceeds `width`."""
    pairs = [
        (
            format_label(evaluation.labels[i], width),
            format_label(_format_prediction(evaluation, i), width - 2),
        )
        for i in indices
    ]
    separator = " → " if all(len(" → ".join(pair)) <= width for pair in pairs) else "\n→ "
    return [separator.join(pair) for pair in pairs]


def _build_spikes(evaluation: Evaluation, recording: Recording, labels: list[str]) -> list[Block]:
    n, sizes, slot = len(recording.responses), recording.sizes, recording.slot
    titles = format_outcomes(evaluation, range(min(RASTER_SAMPLES, n)), width=16)
    layers = {label: recording.build_layer(label, slice(len(titles))) for label in labels}
    rasters = spikes.plot_rasters(layers, len(titles) * slot, titles, recording.duration)
    raster_caption = (
        f"Spike rasters of {len(labels)} of {len(sizes)} layers, with one row per neuron. Stimuli "
        f"are shaded and labelled true class → prediction. {spikes.RASTER_NOTE}"
    )
    width = evaluation.model.timestep * ceil(slot / evaluation.model.timestep / PSTH_BINS)
    trials = {label: [response[label] for response in recording.responses] for label in labels}
    rates = {k: spike_statistics.compute_psth(trials[k], sizes[k], slot, width) for k in labels}
    psth = spikes.plot_population_rates(rates, width, recording.duration)
    rows = [
        {"layer": label, "neurons": size, "spikes per sample": recording.compute_mean_count(label)}
        for label, size in sizes.items()
    ]
    return [
        f"The first {n} {evaluation.scored_on} samples were presented again with every layer "
        "recorded. The following results use that recording, which a run stores in spikes.nix.",
        Picture("rasters", rasters, raster_caption),
        *_build_voltages(recording, evaluation.model.output),
        Picture("population_rates", psth, "Peri-stimulus time histograms, computed with Elephant."),
        Table(rows, "If the network repeats a sample, only the last presentation is counted."),
    ]


def _build_voltages(recording: Recording, label: str) -> list[Block]:
    if not (signal := recording.voltages):
        return []
    count = round(len(signal.values) * signal.interval / recording.slot)
    caption = (
        f"Membrane potentials of {len(signal.neurons)} output neurons for the first {count} "
        "samples. Each sample starts from the initial state."
    )
    return [Picture("voltages", plot_signals({(label, "v"): signal}), caption)]


def _build_statistics(recording: Recording, labels: list[str]) -> list[Block]:
    layers = {k: spike_statistics.compute_layer_statistics(recording, k) for k in labels}
    titles = ["ISI CV", "Fano factor", "Pairwise correlation"]
    rows = [
        {"Layer": label, "Mean rate (Hz)": f"{rate.mean():.2f}"}
        | {"Maximum rate (Hz)": f"{rate.max():.2f}", "Active neurons": f"{np.mean(rate > 0):.1%}"}
        | {k: f"{v.mean():z.2f}" if len(v) else None for k, v in zip(titles, others, strict=True)}
        for label, (rate, *others) in layers.items()
    ]
    method = (
        "Rates cover all neurons during the stimulus. The other columns are means over up to "
        f"{spike_statistics.MAX_NEURONS} active neurons, computed with Elephant: the inter-spike "
        "interval CV in a neuron's strongest response, if that has at least "
        f"{spike_statistics.MIN_INTERVALS} intervals; the Fano factor over {REPEAT_COUNT} repeats "
        f"of each of {len(recording.repeats)} samples; the Pearson correlation of counts in "
        f"{recording.duration / spike_statistics.BINS_PER_STIMULUS:g} ms bins. Small spike counts "
        "bias CV and Fano factor downward. A dash marks too few spikes."
    )
    svg = spikes.plot_distributions(layers, ["Rate (Hz)", *titles])
    caption = "Median, quartiles and 5th to 95th percentiles over neurons or pairs of neurons."
    return [Picture("spike_statistics", svg, caption), Table(rows, method)]
