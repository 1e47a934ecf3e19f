"""task=predict: label new samples with a saved model."""

import logging
from collections import Counter
from time import perf_counter

import numpy as np

from snnexp.errors import InputError
from snnexp.tasks.classifier_task import ClassifierTask
from snnexp.tasks.origins import Origin
from snnexp.tasks.outputs import format_predictions
from snnexp.tasks.saved_model import list_column_names, validate_input_range
from snnexp.tasks.task import Metrics, RunInputs, RunResult

SPLIT_SETTINGS = ("n_train", "classes", "folds", "fold", "validate", "split_seed")
MAX_COLUMN_NOTES = 3

logger = logging.getLogger(__name__)


class PredictTask(ClassifierTask):
    """Predicts every sample of the data set, which needs no labels."""

    def validate(self) -> RunInputs:
        origins = self.job.origins
        for key in (f"dataset.{name}" for name in SPLIT_SETTINGS):
            if origins.get(key) is Origin.OVERRIDE:  # a YAML file may also serve training
                raise InputError(f"task=predict labels every sample, so {key} has no meaning.")
        self.load_components()
        if not {"dataset", "dataset.path"} & origins.keys():
            raise InputError("task=predict needs samples: add dataset=table dataset.path=FILE.")
        X, self.names, indices = self.dataset.load_for_prediction(self.model.notes_["schema"])
        is_limited = origins.get("dataset.n_test") in (Origin.FILE, Origin.OVERRIDE)
        max_count = self.dataset.n_test if is_limited else None
        self.X, self.indices = X[:max_count], indices[:max_count]
        validate_input_range(self.model, self.dataset, self.X)
        return self.build_inputs(self.X, self.names, self.indices)

    def execute(self) -> RunResult:
        model, start = self.model, perf_counter()
        predictions = ["" if p == model.no_answer_ else p for p in model.predict(self.X).tolist()]
        build, marks = model.seconds_["build"], self._mark_outliers()
        metrics = {
            "accuracy": None,
            "r_k": None,
            "n_train": model.notes_.get("n_train"),
            "n_test": len(predictions),
            "no_answer": predictions.count(""),
            "out_of_range": len(marks) - marks.count("") if model.input_range_ else None,
            "predicted": dict(Counter(str(p) for p in predictions if p != "").most_common()),
            "seconds": {"build": build, "train": 0.0, "test": perf_counter() - start - build},
        }
        labels, extra = [""] * len(predictions), {"out_of_range": marks} if any(marks) else {}
        text = format_predictions(labels, predictions, self.names, self.indices, **extra)
        return RunResult(metrics, {"predictions.csv": text})

    def _mark_outliers(self) -> list[str]:
        """Return per sample the name of a column that is far outside its training range, or ""."""
        if (input_range := self.model.input_range_) is None:
            return []
        columns = input_range.find_outliers(self.X)
        names = list_column_names(self.model.notes_["schema"])
        for column in np.unique(columns[columns >= 0])[:MAX_COLUMN_NOTES]:
            logger.warning(input_range.format_column(self.X, column, names))
        return ["" if i < 0 else names[i] if names else f"column {i}" for i in columns.tolist()]

    def format_summary(self, metrics: Metrics) -> list[str]:
        counts = [f"{count:,} as {label}" for label, count in metrics["predicted"].items()]
        outlier_count = metrics.get("out_of_range")
        warning = (
            f"{outlier_count} of them are far outside the training range, so their predictions are "
            "unreliable. The column out_of_range marks them."
        )
        return [
            f"Labelled {metrics['n_test']:,} samples ({', '.join(counts[:10]) or 'none'}; "
            f"no answer to {metrics['no_answer']:,}).",
            *([warning] if outlier_count else []),
            f"Predictions: {self.job.directory / 'predictions.csv'}",
        ]
