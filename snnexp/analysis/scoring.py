"""A trained classifier's scores beside those of its baselines and controls."""

from time import perf_counter
from typing import Any, NamedTuple, Self

from snnexp.analysis import controls
from snnexp.analysis.baselines import compute_baselines
from snnexp.analysis.conversion import Conversion
from snnexp.analysis.cost.metrics import compare_with_control
from snnexp.analysis.evaluation import Evaluation
from snnexp.backends.choice import Backend
from snnexp.datasets import Split
from snnexp.networks import SpikingClassifier


class Scoring(NamedTuple):
    """The evaluation of a model on `data`, and the contents of metrics.json."""

    data: Split
    evaluation: Evaluation
    conversion: Conversion | None
    metrics: dict[str, Any]

    @classmethod
    def from_split(cls, model: SpikingClassifier, data: Split, n_train: int | None) -> Self:
        """Score `model`, which was trained on `n_train` samples."""
        evaluation = Evaluation.from_split(model, data, counts_cost=True)
        start = perf_counter()
        conversion = Conversion.from_evaluation(evaluation, data)
        cnn_predictions = conversion.predictions.get("cnn") if conversion else None
        metrics = {
            **evaluation.compute_metrics(),
            "n_train": n_train,
            "seconds": evaluation.seconds | {"train": 0.0},
            **compute_baselines(data),
            "controls": controls.score_controls(model, data, n_train, cnn_predictions),
            "backend": Backend.from_config(model.backend).build_report_tables(),
        }
        control_cost = metrics["controls"][controls.NON_SPIKING].pop("cost", None)
        metrics["cost"] = compare_with_control(evaluation.cost or {}, control_cost)
        if conversion:
            metrics["conversion"] = conversion.compute_network_scores()
        metrics["seconds"]["report"] = perf_counter() - start
        return cls(data, evaluation, conversion, metrics)
