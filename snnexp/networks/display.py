"""A fitted classifier's Neo data, figures and reports, for a Python session or a notebook."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from snnexp.backends.choice import Backend
from snnexp.datasets import Split
from snnexp.errors import InputError
from snnexp.utils.presenter import load_presenter
from snnexp.utils.rng import build_rng


class ClassifierDisplay:
    """The methods of `SpikingClassifier` that present it. It must precede `BaseEstimator`."""

    def to_neo(self: Any, X: Any, record: Sequence[str] | None = (), voltages: bool = True) -> Any:
        """Simulate `X`, and return a `neo.Block` with one segment per sample.

        A segment has a spike train per neuron of the output and of the populations in `record`
        (None: all). With `voltages`, it also has their membrane potentials. Times are in ms from
        the sample's onset.
        """
        X = self._validate_samples(X)
        self.validate_backend(learning=False)
        return load_presenter().build_response_block(self, X, record, voltages)

    def plot(self: Any) -> dict[str, Any]:
        """Return Matplotlib figures of the learned weights and the learning curve, by name."""
        check_is_fitted(self, "state_")
        return load_presenter().view_model(self).plot()

    def build_report(self: Any, X: Any, y: Any, X_train: Any = None, y_train: Any = None) -> Any:
        """Test on `X` and `y`, and return the report of task=evaluate as a `ReportView`.

        The baselines and most non-spiking controls require the training samples.
        """
        if (X_train is None) != (y_train is None):
            raise InputError("Pass both X_train and y_train, or neither.")
        return load_presenter().view_evaluation(self, self._build_split(X, y, X_train, y_train))

    def compare_backends(self: Any, X: Any, y: Any, backends: Sequence[str | Backend]) -> Any:
        """Test on each of `backends`, and return the report of task=compare as a `ReportView`."""
        chosen = [] if isinstance(backends, str) else list(map(Backend.from_config, backends))
        if len({backend.name for backend in chosen}) < max(len(chosen), 2):
            raise InputError(f"backends must list two or more different backends; got {backends}.")
        return load_presenter().view_comparison(self, self._build_split(X, y, None, None), chosen)

    def _repr_html_(self: Any) -> str:
        if hasattr(self, "state_"):
            return load_presenter().view_model(self)._repr_html_()
        return estimator_html_repr(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = {"text/plain": repr(self)}
        is_html = get_config()["display"] == "diagram"
        return bundle | {"text/html": self._repr_html_()} if is_html else bundle

    def _build_split(self: Any, X: Any, y: Any, X_train: Any, y_train: Any) -> Split:
        """Return shuffled samples, as a report computes some results from the first ones only."""

        def prepare_samples(samples: Any, labels: Any) -> tuple[np.ndarray, ...]:
            rows, labels = self._validate_samples(samples), column_or_1d(labels)
            check_consistent_length(rows, labels)
            labels = labels.astype(str) if labels.dtype == object else labels
            order = build_rng(0, "report").permutation(len(rows))
            return rows[order].reshape(len(rows), *self.sample_shape_), labels[order], order

        X, y, indices = prepare_samples(X, y)
        training = (X[:0], y[:0]) if X_train is None else prepare_samples(X_train, y_train)
        features = [{"name": name} for name in getattr(self, "feature_names_in_", [])]
        return Split(training[0], training[1], X, y, {"features": features}, test_indices=indices)
