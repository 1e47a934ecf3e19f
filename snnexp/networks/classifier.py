"""The scikit-learn estimator interface of every spiking classifier."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any, ClassVar, Self
from zlib import crc32

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from snnexp.backends.capabilities import CAPABILITIES
from snnexp.backends.choice import Backend
from snnexp.component import Component
from snnexp.datasets.leakage import mark_unrecorded_training
from snnexp.decoders import NO_ANSWER
from snnexp.encoders import Encoder
from snnexp.errors import InputError
from snnexp.networks.class_scores import ClassScores
from snnexp.networks.display import ClassifierDisplay
from snnexp.networks.input_range import InputRange
from snnexp.networks.network import MAX_PRESENTATIONS, TESTING, TrainingHistory, limit_blas_threads
from snnexp.networks.operations import Stages
from snnexp.networks.sample_arrays import (
    flatten_samples,
    list_classes,
    reraise_as_input_error,
    to_class_indices,
)
from snnexp.networks.serialization import load_model, restore_checkpoint, save_model
from snnexp.networks.timeline import Activity
from snnexp.networks.training import OnlineTrainer, Trainer, track_progress
from snnexp.plasticity import Rule
from snnexp.utils.hashing import compute_hash
from snnexp.utils.parallel import map_shards

COMPONENT_GROUPS: dict[str, type[Component]] = {
    "backend": Backend,
    "encoder": Encoder,
    "rule": Rule,
}
# A change of any other setting may change the scale of the class scores.
CALIBRATION_INDEPENDENT_SETTINGS = {
    *("backend", "seed", "workers", "verbose"),
    *("epochs", "min_showings", "samples_per_build"),
}


def _is_incremental(model: "SpikingClassifier") -> bool:
    return model.trainer.is_incremental


class SpikingClassifier(
    ClassifierDisplay,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    ClassifierMixin,
    BaseEstimator,
    ClassScores,
    abstract=True,
):
    """A spiking network as a scikit-learn classifier.

    A subclass defines `initial_state`, `build` and `stimulus`, and may select another `trainer`.

    `fit` sets `classes_`, `state_` (the learned arrays), `learning_curve_` (rows of presentation
    count and training accuracy), `temperature_` (the calibration) and `input_range_`.
    """

    trainer: ClassVar[type[Trainer]] = OnlineTrainer

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []  # spike counts are integers
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings; with `deep`, also those of components, such as `rule__A_plus`."""
        params = super().get_params(deep)
        for name, component in list(params.items()):
            if deep and isinstance(component, Component):
                params |= {f"{name}__{k}": v for k, v in component.get_settings().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set settings. A nested one, such as `rule__A_plus`, modifies a copy of the component."""
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        for name, key in (key.split("__", 1) for key in params if "__" in key):
            component: Any = getattr(self, name, None)
            if name in COMPONENT_GROUPS and component in COMPONENT_GROUPS[name].choices:
                component = COMPONENT_GROUPS[name].from_config(component)
            if not isinstance(component, Component):
                raise InputError(
                    f"{name}__{key}: {name}={component!r} is not a component with settings."
                )
            settings = component.get_settings() | {key: params[f"{name}__{key}"]}
            setattr(self, name, component.create(**settings))
        self._discard_stale_calibration(params)
        return self

    def fit(self, X: Any, y: Any, checkpoint: str | Path | None = None) -> Self:
        """Train on samples `X` of shape (n_samples, ...) with labels `y` of shape (n_samples,).

        With `checkpoint`, progress is written to that file. If the file exists, training resumes
        from it and gives the same result as an uninterrupted run.
        """
        self.validate_backend(learning=True)
        X, y = self._run_trainer(X, y, checkpoint)
        self.finish(X, y)
        self._calibrate_after_training(X, y, self.history_.presentations)
        return self

    @available_if(_is_incremental)
    def continue_fit(self, X: Any, y: Any, checkpoint: str | Path | None = None) -> Self:
        """Like `fit`, but start from the learned state, with the same encoders and classes."""
        X, y = self._validate_later_data(X, y)
        self.validate_backend(learning=True)
        trainer, config = self._build_trainer(X, y), self._get_training_config(X, y)
        config["initial model"] = compute_hash(*self.state_.values())
        self._begin_continuation(X, y)
        self.set_temperature(None)
        is_resumed = checkpoint and Path(checkpoint).exists()
        start = restore_checkpoint(self, Path(str(checkpoint)), config) if is_resumed else 0
        self._train(trainer, start, checkpoint, config)
        self.finish(X, y)
        self._calibrate_after_training(X, y, trainer.total)
        return self

    @available_if(_is_incremental)
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Train for one epoch on a batch, starting from the learned state if there is one.

        Unless the model is fitted or initialised, the batch also fits the encoders, and `classes`
        must list the labels of all batches; the default is those of this one.
        """
        self.validate_backend(learning=True)
        if has_state := hasattr(self, "state_"):
            if classes is not None and not np.array_equal(list_classes(classes), self.classes_):
                raise InputError(f"classes must equal {self.classes_}; got {classes}.")
            X, y = self._validate_later_data(X, y)
        else:
            X, y = self._validate_training_data(X, y, classes)
            self._initialise_state(X, y)
        if is_trained := self.history_.epochs > 0:
            self._calibrate_on_stream(X, y)  # before training, these samples are held out
        if has_state:
            self._begin_continuation(X, y)
        self._train(self.trainer(self, X, y, epoch_count=1))
        self.finish_partial_fit(X, y)
        if not is_trained:
            self._calibrate_on_stream(X, y)
        return self

    def _run_trainer(
        self, X: Any, y: Any, checkpoint: str | Path | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Train, resuming from `checkpoint` if it exists. Return flat samples and class indices."""
        X, y = self._validate_training_data(X, y)
        trainer, start = self._build_trainer(X, y), 0
        config = self._get_training_config(X, y)
        if checkpoint and Path(checkpoint).exists():
            start = restore_checkpoint(self, Path(checkpoint), config)
        else:
            self._initialise_state(X, y)
        self._train(trainer, start, checkpoint, config)
        return X, y

    def _build_trainer(self, X: np.ndarray, y: np.ndarray) -> Trainer:
        if self.compute_epoch_count(len(y)) * len(y) > MAX_PRESENTATIONS + len(y):
            raise InputError(
                f"network.epochs={self.epochs} with {len(y):,} training samples exceeds the limit "
                f"of {MAX_PRESENTATIONS:,} sample presentations."
            )
        return self.trainer(self, X, y)

    def _train(
        self,
        trainer: Trainer,
        start: int = 0,
        checkpoint: str | Path | None = None,
        config: dict[str, Any] | None = None,
    ) -> None:
        for presentation_count in trainer.train(start):
            if checkpoint:
                self.save(checkpoint, shown=presentation_count, recipe=config)
        epochs, presentations = self.history_
        self.history_ = TrainingHistory(epochs + trainer.epoch_count, presentations + trainer.total)

    def _begin_continuation(self, X: np.ndarray, y: np.ndarray) -> None:
        """Update everything that describes the training data, for the further samples `X`."""
        self.extend_state(X, y)
        if self.input_range_:
            self.input_range_ = self.input_range_.merge(self._fit_input_range(X))
        self.notes_ = {key: value for key, value in self.notes_.items() if key != "n_train"}
        if schema := self.notes_.get("schema"):
            self.notes_["schema"] = mark_unrecorded_training(schema)

    def initialise(self, X: Any, y: Any) -> Self:
        """Fit the encoders and draw the initial weights, without simulating."""
        self.validate_parameters()
        self._initialise_state(*self._validate_training_data(X, y))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the label of each sample in `X`, or `no_answer_` where no class won."""
        return to_class_labels(self.decode_predictions(self.simulate(X)), self.classes_)

    def transform(self, X: Any) -> np.ndarray:
        """Return the spike counts of the output population, with shape (n_samples, n_neurons)."""
        responses, size = self.simulate(X), self._n_features_out
        counts = (np.bincount(r[self.output].ids, minlength=size) for r in responses)
        return np.fromiter(counts, (np.int64, size))

    @property
    def _n_features_out(self) -> int:
        if "neuron_labels" in self.state_:
            return len(self.state_["neuron_labels"])
        with self.timeline(learning=False, record=[self.output]) as timeline:
            return timeline[self.output].size

    def simulate(self, X: Any, record: Sequence[str] | None = ()) -> Iterator[Activity]:
        """Yield each sample's spikes by population label, with learning disabled.

        `record` names the populations to include besides the output; None includes all. Times are
        in ms from the sample's onset.
        """
        X = self._validate_samples(X)
        self.validate_backend(learning=False)
        return self.simulate_rows(X, "testing", record)

    def simulate_rows(
        self, X: np.ndarray, description: str, record: Sequence[str] | None = ()
    ) -> Iterator[Activity]:
        """Like `simulate`, for flat rows that are already validated."""
        # Each shard gets a new network, which bounds the responses that are held in memory.
        size, backend = self.backend_shard_size, Backend.from_config(self.backend)
        shards = [X[start : start + size] for start in range(0, len(X), size)]
        workers = self.workers if backend.parallel and not backend.shares_device else 1
        simulate = partial(self.simulate_shard, record=record, presentation=TESTING)
        with self.build_progress_bar(description, len(X)) as bar:
            yield from track_progress(map_shards(simulate, shards, workers), bar)

    def decode_predictions_at(self, responses: Iterable[Activity], time: float) -> np.ndarray:
        """Like `decode_predictions`, using the spikes up to `time` ms after onset."""
        truncated = ({k: s.before(time + 1e-9) for k, s in r.items()} for r in responses)
        return self.decode_predictions(truncated)

    def controls(self, X: Any) -> dict[str, np.ndarray]:
        """Return the predictions of the network's own control models, by name."""
        return {}

    def count_host_operations(self, X: np.ndarray) -> Stages:
        """Return the mean `Operations` of `features` for the flat samples `X`, by stage name.

        They are added to `cost`. A stage named "read-out" stands for `decode_predictions`.
        """
        return {}

    @property
    def shard_size(self) -> int:
        """The number of test samples per network build. `cost` is counted on the first shard."""
        return ceil(self.samples_per_build / 4)

    @property
    def backend_shard_size(self) -> int:
        """`shard_size`, or more if the backend simulates many samples at once."""
        min_size = Backend.from_config(self.backend).get_min_shard_size(self.n_features_in_)
        return max(self.shard_size, min_size)

    @property
    def no_answer_(self) -> str | int:
        """The value that `predict` returns where no class won."""
        return _get_no_answer_label(self.classes_)

    def validate_backend(self, learning: bool) -> None:
        """Raise an error for invalid settings or a backend that cannot run this network."""
        self.validate_parameters()
        name = Backend.from_config(self.backend).name
        advice = f" Train there, then test with task=evaluate model=RUN/model.npz backend={name}."
        can_test = self.needs(learning=False) <= CAPABILITIES[name]
        self.validate_capabilities(self.needs(learning), advice if can_test else "")

    def save(self, path: str | Path, **notes: Any) -> None:
        """Write the settings and the learned state to `path`, with JSON-serializable `notes`."""
        check_is_fitted(self, "state_")
        save_model(self, Path(path), notes)

    @classmethod
    def load(cls, path: str | Path, **changes: Any) -> Self:
        """Return the model saved at `path`, with `changes` such as `backend="brian2"` applied.

        The notes that were passed to `save` are in `notes_`.
        """
        model = load_model(cls, Path(path).expanduser(), dict(changes))
        model._discard_stale_calibration(changes)
        return model

    def _discard_stale_calibration(self, changed_keys: Iterable[str]) -> None:
        names = {key.partition("__")[0] for key in changed_keys}
        if hasattr(self, "temperature_") and names - CALIBRATION_INDEPENDENT_SETTINGS:
            self.set_temperature(None)

    def _validate_samples(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "state_")
        with reraise_as_input_error():
            flat, shape = flatten_samples(X)
            rows = validate_data(self, flat, reset=False)
        # Axes of length 1 do not reorder the values, and a flat row has no axes to swap.
        actual, expected = ([n for n in axes if n > 1] for axes in (shape, self.sample_shape_))
        if len(actual) > 1 and len(expected) > 1 and actual != expected:
            raise InputError(
                f"Samples must have shape {self.sample_shape_}, as in training, or be flat rows of "
                f"{self.n_features_in_} values; got shape {shape}."
            )
        return rows

    def _validate_training_data(
        self, X: Any, y: Any, classes: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        with reraise_as_input_error():
            flat, shape = flatten_samples(X)
            rows, y = validate_data(self, flat, y)
            check_classification_targets(y)
        classes = list_classes(y if classes is None else classes)
        self.set_training_results(classes, np.empty((0, 2)))
        if len(self.classes_) < 2:
            raise InputError(f"Training requires at least two classes; got one class: {classes}.")
        if self.no_answer_ in self.classes_.tolist():
            raise InputError("y must not contain empty labels.")
        self.set_input_metadata(shape, {})
        self.input_range_ = self._fit_input_range(rows)
        return rows, to_class_indices(y, classes)

    def _validate_later_data(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return flat samples and class indices for a model that is already fitted."""
        rows = self._validate_samples(X)
        with reraise_as_input_error():
            y = column_or_1d(y, warn=True)
            check_consistent_length(rows, y)
        return rows, to_class_indices(y, self.classes_)

    def _fit_input_range(self, X: np.ndarray) -> InputRange:
        return InputRange.fit(X, self.sample_shape_[-1])

    def _initialise_state(self, X: np.ndarray, y: np.ndarray) -> None:
        with limit_blas_threads():
            self.start(self.initial_state(X, y, len(self.classes_)))

    def _get_training_config(self, X: np.ndarray, y: np.ndarray) -> dict[str, Any]:
        """Return the data checksum and the settings that determine what is learned."""
        data = crc32(np.ascontiguousarray(X).data, crc32(y.data))
        config = {"data": data, "initial model": None, **self.to_config()["settings"]}
        return {k: v for k, v in config.items() if k not in ("workers", "verbose")}


def to_class_labels(indices: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the label of each class index, and `no_answer_` for NO_ANSWER."""
    if NO_ANSWER not in indices:
        return classes[indices]
    return np.append(classes, _get_no_answer_label(classes))[indices]


def _get_no_answer_label(classes: np.ndarray) -> str | int:
    """Return a non-class value of the same type: "" for strings, a negative integer otherwise."""
    return "" if classes.dtype.kind == "U" else min(-1, int(classes.min()) - 1)
