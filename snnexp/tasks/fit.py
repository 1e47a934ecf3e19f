"""task=fit: train a new or saved classifier, save it and evaluate it."""

from time import perf_counter

from snnexp.datasets.leakage import count_unseen_samples
from snnexp.errors import InputError
from snnexp.tasks.evaluate import EvaluateTask
from snnexp.tasks.run_directory import CHECKPOINT
from snnexp.tasks.saved_model import validate_input_range
from snnexp.tasks.task import RunInputs, RunResult


class FitTask(EvaluateTask):
    """Trains a new model or continues a saved one, from the run's checkpoint if there is one."""

    def validate(self) -> RunInputs:
        if self.config.model is None:
            return super().validate()
        self.load_components()
        model, schema = self.model, self.model.notes_["schema"]
        if not hasattr(model, "continue_fit"):
            raise InputError(
                f"network={model.name} is fitted on all samples at once, so its training cannot "
                "be continued. Remove model= to train a new model."
            )
        self.data = self.dataset.load_for_continuation(schema)
        validate_input_range(model, self.dataset, self.data.X_train)
        if sample_count := model.notes_.get("n_train"):
            sample_count += count_unseen_samples(schema, self.data.X_train)
        self.n_train = sample_count
        return self.build_inputs(self.data)

    def execute(self) -> RunResult:
        model, data, start = self.model, self.data, perf_counter()
        fit = model.fit if self.is_new else model.continue_fit
        fit(data.X_train, data.y_train, self.job.directory / CHECKPOINT)
        train_seconds = perf_counter() - start - model.seconds_["build"]
        notes = {"dataset": self.dataset.to_config(), "schema": data.schema}
        model.save(self.job.directory / "model.npz", n_train=self.n_train, **notes)
        result = super().execute()
        result.metrics["seconds"]["train"] = train_seconds
        return result
