"""The inputs that all tasks on a classifier share: a new or saved model, and its data set."""

from snnexp.datasets import Dataset
from snnexp.datasets.notes import logger
from snnexp.errors import InputError
from snnexp.networks import SpikingClassifier
from snnexp.tasks.config import build_component, build_run_settings
from snnexp.tasks.saved_model import build_model_dataset, load_model
from snnexp.tasks.spike_input import match_rasters, request_rasters
from snnexp.tasks.task import RunInputs, Task


class ClassifierTask(Task):
    """Loads `model`, `dataset` and `data`. The model is new unless `model=` names a file."""

    def validate(self) -> RunInputs:
        self.load_components()
        self.data = self.dataset.load(None if self.is_new else self.model.notes_["schema"])
        if self.is_new:
            match_rasters(self.model, self.data.schema or {}, self.job.origins)
        self.n_train = len(self.data.y_train) if self.is_new else self.model.notes_.get("n_train")
        if self.model.is_pretrained:
            self.n_train = None
            logger.warning("The score is valid only if the file was trained on other samples.")
        return self.build_inputs(self.data)

    def load_components(self) -> None:
        """Build or load the model, validate its backend, and build the data set."""
        config = self.config
        self.is_new = config.model is None
        if config.task == "fit" and not self.is_new and "task" not in self.job.origins:
            raise InputError(
                "model= requires a task. To test the model, add task=evaluate; to continue its "
                "training, add task=fit."
            )
        if config.task in ("evaluate", "predict") and self.is_new:
            raise InputError(f"task={config.task} needs a saved model: add model=RUN/model.npz.")
        if self.is_new:
            settings = build_run_settings(config)
            self.model = build_component(SpikingClassifier, config.network, **settings)
            self.dataset = build_component(Dataset, config.dataset)
            request_rasters(self.dataset, self.model, self.job.origins)
        else:
            self.model = load_model(self.job)
            self.dataset = build_model_dataset(self.job, self.model)
        self.validate_backend()

    def validate_backend(self) -> None:
        """Reject a backend that is not installed or cannot run this task."""
        self.model.validate_backend(learning=self.config.task == "fit")

    def build_inputs(self, *data: object) -> RunInputs:
        """Identify the run by `data` and by the settings that the model determines."""
        data = (*data, *(self.model.list_input_files() if self.is_new else ()))
        if self.config.task == "fit" and self.is_new:
            return RunInputs(data, {"seed": self.model.seed})
        sections = {"network": self.model.to_config(), "dataset": self.dataset.to_config()}
        return RunInputs(data, {"seed": self.model.seed, **sections})
