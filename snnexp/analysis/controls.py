"""The scores of a classifier's controls, and the strongest control or baseline."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from snnexp.analysis.baselines import BASELINE_NAMES
from snnexp.analysis.cost.control import count_rate_network
from snnexp.analysis.cost.metrics import CostRecord
from snnexp.analysis.metrics import compute_scores
from snnexp.analysis.non_spiking.matching import Control, build_control, transform_in_chunks
from snnexp.datasets import Split
from snnexp.errors import SnnexpError
from snnexp.networks import SpikingClassifier
from snnexp.networks.classifiers.lsnn.classifier import FORWARD_PASS_CONTROL

NON_SPIKING = "non_spiking"

ScoreRecord = dict[str, Any]  # accuracy, r_k, n_train, n_test and, for a control, description


def score_controls(
    model: SpikingClassifier,
    data: Split,
    n_train: int | None,
    cnn_predictions: np.ndarray | None = None,
) -> dict[str, ScoreRecord]:
    """Score the matched non-spiking control and those of `model.controls`, which may replace it.

    Unless it is replaced, the matched control has `cost`, for the samples of `Evaluation.cost`.

    Parameters
    ----------
    n_train : int or None
        The number of samples that `model` was trained on.
    cnn_predictions : ndarray, optional
        The predictions of the rate network that `model` was converted from.
    """

    def build_score(description: str, predictions: np.ndarray, count: int | None) -> ScoreRecord:
        details = {"n_train": count, "n_test": len(predictions), "description": description}
        return compute_scores(data.y_test, predictions) | details

    rows = data.X_test.reshape(len(data.X_test), -1)
    scores = {key: build_score(key, p, n_train) for key, p in model.controls(data.X_test).items()}
    if NON_SPIKING in scores:
        matched = scores.pop(NON_SPIKING) | {"description": "the network's own control"}
    elif cnn_predictions is not None:
        matched = build_score("the rate network before conversion", cnn_predictions, n_train)
        matched["cost"] = count_rate_network(model, rows[: model.shard_size])
    else:
        try:
            control, predictions, cost = _run_matched_control(model, data, rows, n_train)
            matched = build_score(control.description, predictions, control.n_train)
            matched["cost"] = cost
        except SnnexpError as error:  # the network's own score is still valid
            matched = dict.fromkeys(("accuracy", "r_k", "n_train", "n_test"))
            matched["description"] = f"not computed: {error}"
    return {NON_SPIKING: matched, **scores}


def get_comparisons(metrics: dict[str, Any]) -> dict[str, ScoreRecord]:
    """Return each computed control and baseline in `metrics`, by display name."""
    controls = metrics.get("controls", {}).items()
    scores = {format_name(key, s): s for key, s in controls if s["accuracy"] is not None}
    return scores | {name: metrics[key] for key, name in BASELINE_NAMES.items() if key in metrics}


def find_strongest(metrics: dict[str, Any]) -> tuple[str, ScoreRecord] | None:
    """Return the name and score of the most accurate control or baseline."""
    scores = get_comparisons(metrics)
    scores.pop(
        FORWARD_PASS_CONTROL, None
    )  # the spiking network itself, simulated by its training code
    return max(scores.items(), key=lambda item: item[1]["accuracy"], default=None)


def format_name(key: str, control: ScoreRecord) -> str:
    """Return the display name of a control."""
    return f"non-spiking control ({control['description']})" if key == NON_SPIKING else key


def format_missing(control: ScoreRecord) -> str:
    """Return the reason why the non-spiking control has no score."""
    return f"The non-spiking control was {control['description']}"


def format_subset(comparison: ScoreRecord, metrics: dict[str, Any]) -> str:
    """Describe the sample counts of `comparison` that differ from the network's, if any do."""
    return " and ".join(
        f"{verb} on {comparison[key]:,} {'of the' if comparison[key] < total else 'instead of'} "
        f"{total:,} samples"
        for key, verb in (("n_train", "trained"), ("n_test", "scored"))
        if (total := metrics.get(key)) and comparison.get(key) not in (None, total)
    )


def _run_matched_control(
    model: SpikingClassifier, data: Split, rows: np.ndarray, n_train: int | None
) -> tuple[Control, np.ndarray, CostRecord]:
    """Return the fitted control, its predictions for the flat test `rows`, and its cost."""
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        control = build_control(model, data.X_train, data.y_train, n_train)
        indices = transform_in_chunks(control.predict, rows)
        cost = control.count_cost(rows[: model.shard_size])
    return control, model.classes_[indices], cost
