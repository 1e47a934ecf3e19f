"""The base classes of data sets: read, split and prepare samples."""

from pathlib import Path
from typing import Any

import numpy as np

from snnexp.datasets import leakage
from snnexp.datasets.labels import cast_labels, validate_classes
from snnexp.datasets.notes import collect_notes, format_values, logger
from snnexp.datasets.samples import (
    Samples,
    Schema,
    Split,
    UnlabelledSamples,
    validate_features,
    validate_samples,
)
from snnexp.datasets.splits import Splitter
from snnexp.errors import InputError


class Dataset(Splitter, group="dataset"):
    """A source of labelled samples. A subclass must implement `read`.

    Splits depend on `split_seed` and never on the seed of the run.
    """

    allow_out_of_range: bool = False
    """Let a saved model take a column whose values are mostly far from its training range."""

    def read(self) -> Samples:
        """Return all samples with their labels."""
        raise NotImplementedError

    def read_for(self, schema: Schema, labelled: bool) -> Samples:
        """Return all samples for the model with `schema`. Unless `labelled`, `y` may be None."""
        return self.read()

    def fit_schema(self, X: Any, train: np.ndarray) -> Schema:
        """Return the JSON data that `prepare` needs, fitted only on the row indices `train`."""
        return {}

    def prepare(self, X: Any, schema: Schema) -> np.ndarray:
        """Convert the `X` of `read` to a numeric array of shape (samples, ...)."""
        return np.asarray(X)

    def load(self, schema: Schema | None = None) -> Split:
        """Read, split and prepare the samples.

        Parameters
        ----------
        schema : dict, optional
            The schema of a saved model. The samples are then prepared as in its training run, and
            its training samples are excluded from the test set.

        Returns
        -------
        Split
            The arrays, and a schema whose "notes" lists the notes logged while loading.
        """
        self.validate_parameters()
        with collect_notes() as notes:
            data = self._load_for_training() if schema is None else self._load_for_testing(schema)
        return data._replace(schema={**(data.schema or {}), "notes": notes})

    def load_for_continuation(self, schema: Schema) -> Split:
        """Split the samples for further training of the saved model with `schema`.

        The test set excludes the model's earlier training samples, and the returned schema records
        all trainings.
        """
        self.validate_parameters()
        with collect_notes() as notes:
            samples, y = self._read_for_model(schema)
            rows, schema = leakage.split_for_continuation(self, samples, y, schema)
            data = self._build_split(samples._replace(y=y), *rows, schema)
        return data._replace(schema=schema | {"notes": notes})

    def load_for_prediction(self, schema: Schema) -> UnlabelledSamples:
        """Return every sample in source order, prepared with the `schema` of a saved model."""
        self.validate_parameters()
        samples = self.read_for(schema, labelled=False)
        X = self._prepare_features(samples, schema)
        return UnlabelledSamples(X, samples.names, samples.get_indices())

    def to_config(self) -> dict[str, Any]:
        """Return the config with absolute paths, so that it is valid in any working directory."""
        config = super().to_config()
        for key, value in config["settings"].items():
            if key.split("_")[-1] == "path" and value is not None:
                config["settings"][key] = str(Path(value).expanduser().resolve())
        return config

    def _load_for_training(self) -> Split:
        samples = validate_samples(self.read())
        validate_classes(samples.y)
        if samples.is_test is not None and self.fold and not self.validate:
            raise InputError(
                f"This data has its own test set, so dataset.fold={self.fold} requires "
                "dataset.validate=true."
            )
        X, provisional_schema, deferred_notes = samples.X, None, list[str]()
        is_numeric = isinstance(X, np.ndarray) and X.dtype.kind in "biuf"
        if not is_numeric and self.should_group_duplicates(samples):
            # Files and cells are comparable only as numbers. A schema of all rows gives every
            # fold the same duplicates; the model's schema is fitted on the training rows below.
            with collect_notes(muted=True):
                provisional_schema = self.fit_schema(X, np.arange(len(X)))
            with collect_notes(muted=True) as deferred_notes:
                X = self._prepare_features(samples, provisional_schema)
        first_copies = self.find_duplicates(samples._replace(X=X))
        train, test = self.split_rows(samples, first_copies)
        schema = self.fit_schema(samples.X, train)
        if schema != provisional_schema:
            X, deferred_notes = None, []  # frees the provisional array first
            X = self._prepare_features(samples, schema)
        for text in deferred_notes:
            logger.warning(text)
        samples = samples._replace(X=X)  # frees the unprepared samples
        schema |= {
            "shape": list(X.shape[1:]),
            "classes": np.unique(samples.y[train]).tolist(),
            "seen": leakage.hash_training_samples(samples, train, first_copies),
        }
        return self._build_split(samples, train, test, schema)

    def _load_for_testing(self, schema: Schema) -> Split:
        samples, y = self._read_for_model(schema)
        train, test = leakage.split_for_testing(self, samples, y, schema)
        return self._build_split(samples._replace(y=y), train, test, schema)

    def _read_for_model(self, schema: Schema) -> tuple[Samples, np.ndarray]:
        """Return the prepared samples, and their labels in the type of the model's classes."""
        samples = validate_samples(self.read_for(schema, labelled=True))
        samples = samples._replace(X=self._prepare_features(samples, schema))
        return samples, cast_labels(samples.y, schema["classes"])

    def _prepare_features(self, samples: Samples, schema: Schema) -> np.ndarray:
        return validate_features(self.prepare(samples.X, schema), schema)

    def _build_split(
        self, samples: Samples, train: np.ndarray, test: np.ndarray, schema: Schema
    ) -> Split:
        X, y, indices = samples.X, samples.y, samples.get_indices()[test]
        if labels := format_values(np.setdiff1d(y[test], schema["classes"])):
            logger.warning(f"No training sample has the label {labels}, so it is never predicted.")
        names = None if samples.names is None else [str(samples.names[row]) for row in test]
        data = Split(X[train], y[train], X[test], y[test], schema, "test", indices, names)
        return data._replace(scored_on="validation") if self.validate and len(train) else data


class FileDataset(Dataset, abstract=True):
    """A data set in a file or directory.

    A subclass must implement `read_for`, which receives an empty schema in training.
    """

    path: str
    """The file or directory to read."""

    def read(self) -> Samples:
        return self.read_for({}, labelled=True)

    def read_for(self, schema: Schema, labelled: bool) -> Samples:
        raise NotImplementedError

    @property
    def source(self) -> Path:
        """`path`, expanded and checked for existence."""
        return validate_path(self.path)


def validate_path(name: str) -> Path:
    """Return the expanded path, or raise InputError if it does not exist."""
    if not (path := Path(name).expanduser()).exists():
        raise InputError(f"{path} does not exist. Set dataset.path to the data's location.")
    return path
