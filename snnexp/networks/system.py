"""Non-classifier networks, and the plain data that a run of one returns."""

import json
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from inspect import signature
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import NonNegativeFloat

from snnexp.errors import InputError
from snnexp.networks.classifier import limit_blas_threads
from snnexp.networks.network import BaseNetwork
from snnexp.spikes import Spikes
from snnexp.utils.presenter import load_presenter

BYTES_PER_SPIKE = 50  # per recorded spike, including temporary copies


class Score(NamedTuple):
    """The metric that sweeps plot and searches optimize."""

    name: str = "accuracy"
    lower_is_better: bool = False

    @classmethod
    def of(cls, metrics: dict[str, Any]) -> "Score":
        """Return the score named in the contents of a metrics.json file."""
        return cls(**metrics.get("score", {}))

    def text(self, value: float) -> str:
        """Return the metric name followed by the formatted `value`."""
        return f"{self.name} {value:{'.1%' if self == Score() else '.4g'}}"


class Curve(NamedTuple):
    """One data series of a plot, or several that share a name."""

    x: np.ndarray
    y: np.ndarray
    """Shape (n_points,), or (n_points, n_series)."""
    style: Literal["line", "dashes", "dots"] = "line"

    @classmethod
    def from_paths(cls, paths: Iterable[np.ndarray]) -> "Curve":
        """Return one curve from `paths` of shape (n_points, 2), separated by NaN gaps."""
        x, y = np.vstack([part for path in paths for part in (path, [np.nan, np.nan])]).T
        return cls(x, y)


class Plot(NamedTuple):
    """Named curves on one pair of axes."""

    name: str
    """The stem of the figure's file name."""
    caption: str
    x_label: str
    y_label: str
    curves: Mapping[str, Curve]
    wide: bool = False
    to_scale: bool = False
    """Whether both axes have the same scale."""


class Trajectory(NamedTuple):
    """A path in the plane, plotted beside the spikes of the same period."""

    caption: str
    x_label: str
    y_label: str
    path: np.ndarray
    """Shape (n_times, 2) or (n_times, n_points, 2), evenly sampled from 0 to `Result.duration`."""
    scenery: Mapping[str, Curve] = {}
    to_scale: bool = False


class Images(NamedTuple):
    """Matrices by title, plotted side by side on one colour scale."""

    name: str
    caption: str
    images: Mapping[str, np.ndarray]


class Layer(NamedTuple):
    """The spikes of the `size` recorded neurons of one population, which are numbered from 0."""

    size: int
    spikes: Spikes


class Signal(NamedTuple):
    """One recorded state variable of one population."""

    values: np.ndarray
    """Shape (n_samples, n_neurons)."""
    neurons: np.ndarray
    """Each column's index in the population."""
    interval: float
    """The time between samples, in ms."""
    units: str = "mV"
    start: float = 0.0
    """The time of the first sample, in ms."""


class Result(NamedTuple):
    """The outcome of a run as plain data, from which the task writes the outputs and the report."""

    summary: str
    """One or two sentences."""
    metrics: dict[str, Any]
    """Written to metrics.json. Scalars are also written to sweep.csv."""
    layers: Mapping[str, Layer] = {}
    """The spikes to plot and export, by population label, from 0 to `duration`."""
    duration: float = 0.0
    """The period covered by `layers`, in ms."""
    figures: Sequence[Plot | Images] = ()
    """Figures for the report, shown after those of a built-in base class."""
    tables: Mapping[str, list[dict[str, Any]]] = {}
    """Table rows by caption."""
    arrays: Mapping[str, np.ndarray] = {}
    """Written to arrays.npz."""
    problems: Sequence[str] = ()
    """One message per detected problem, naming the setting to change."""
    trajectory: Trajectory | None = None
    details: Mapping[str, Any] = {}
    """Intermediate data from which the report builds a built-in network's figures. Not stored."""
    signals: Mapping[str, Mapping[str, Signal]] = {}
    """The state variables to plot and export, by population label and variable name."""
    weights: Mapping[str, np.ndarray] = {}
    """The final weights of each plastic projection, by label."""
    neuron_indices: Mapping[str, np.ndarray] = {}
    """For a layer that is part of a population, the index in the population of each neuron."""
    start: float = 0.0
    """The time in ms from which every layer was recorded. Statistics begin no earlier."""
    periods: Mapping[str, tuple[float, float]] = {}
    """For a layer that was not recorded from `start` to `duration`, its first and last time."""
    timestep: float | None = None
    """The simulated time step in ms, if it is not the network's `timestep`."""
    system: Any = None
    """A copy of the network that produced the result. `run` sets it."""

    def to_neo(self, max_neurons: int | None = None) -> Any:
        """Return the spikes, signals and weights as a `neo.Block`, like `load_recordings`."""
        return load_presenter().build_result_block(self, max_neurons)

    def plot(self) -> dict[str, Any]:
        """Return the Matplotlib figures of the report, by name."""
        return self.build_report().plot()

    def build_report(self) -> Any:
        """Return the report as a `ReportView`."""
        return load_presenter().view_result(self)

    def _repr_html_(self) -> str:
        return self.build_report()._repr_html_()

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(f"Result({self.summary!r})")  # a notebook would store every array as text


class SpikingSystem(BaseNetwork, abstract=True):
    """Base class of non-classifier networks.

    Subclasses define `score`, `needs` and `measure`. Callers use `run`.
    """

    transient: NonNegativeFloat = 0.0
    """Initial time in ms that the population statistics exclude."""

    score: ClassVar[Score]
    shares: ClassVar[tuple[str, ...]] = ()
    """Names of the metrics in [0, 1] that the report formats as percentages."""
    reads_data: ClassVar[bool] = False
    """Whether the network accepts `dataset=`."""
    holds_out_data: ClassVar[bool] = True
    """Whether the score is computed on a held-out split of that dataset."""

    def needs(self) -> set[str]:
        """Return the backend capabilities that the network requires."""
        return set()

    def default_dataset(self, dataset: Any) -> Any:
        """Return the dataset to use when none is selected, or None to run without data."""
        return dataset

    def read(self, dataset: Any) -> Any:
        """Return the argument of `run` for `dataset`: an array, or a tuple of arrays and
        scalars."""
        return dataset.load()

    def measure(self, data: Any) -> Result:
        """Simulate inside `self.session()`. `data` is None unless `reads_data` is true."""
        raise NotImplementedError

    def run(self, data: Any = None) -> Result:
        """Validate the settings, simulate the network and return the result."""
        self.validate_backend()
        with limit_blas_threads():
            result = _normalize_result(self.measure(data))._replace(system=copy(self))
        if not self.score.name.startswith(("populations.", "projections.")):  # the task adds these
            validate_score(self.score.name, result.metrics)
        return result

    def validate_backend(self) -> None:
        """Raise an error for invalid settings, or an unavailable or unsupported backend."""
        self.validate_parameters()
        self._validate_definition()
        self.validate_capabilities(self.needs())

    def _validate_definition(self) -> None:
        name = type(self).__name__
        if not isinstance(score := getattr(self, "score", None), Score):
            raise InputError(
                f'{name} must define score = Score("NAME"), where NAME is a key of its metrics; '
                f"got {score!r}."
            )
        if type(self).measure is SpikingSystem.measure or not signature(self.measure).parameters:
            raise InputError(f"{name} must define measure(self, data), which returns a Result.")


_MAPPING, _SEQUENCE = (Mapping, "a dict"), (list | tuple, "a list")
_FIELD_TYPES: dict[str, tuple[Any, str]] = {
    "summary": (str, "a str"),
    "metrics": _MAPPING,
    "layers": (Mapping, "a dict of Layers by label"),
    "duration": (Real, "a number of ms"),
    "figures": _SEQUENCE,
    "tables": _MAPPING,
    "arrays": _MAPPING,
    "problems": _SEQUENCE,
    "trajectory": (Trajectory | None, "a Trajectory or None"),
    "signals": _MAPPING,
    "weights": _MAPPING,
}


def _normalize_result(result: Any) -> Result:
    """Return `result` with JSON types in its metrics, or raise InputError for an invalid field."""
    _validate_type("The return value of measure()", result, Result, "a Result")
    for field, (expected, description) in _FIELD_TYPES.items():
        _validate_type(f"Result.{field}", getattr(result, field), expected, description)
        if expected is Mapping:
            for key in getattr(result, field):
                _validate_type(f"Each key of Result.{field}", key, str, "a str")
    for label, layer in result.layers.items():
        _validate_layer(f"Result.layers[{label!r}]", layer, result.duration)
    for figure in result.figures:
        _validate_type("Each of Result.figures", figure, Plot | Images, "a Plot or Images")
        if isinstance(figure, Plot):
            _validate_type(f"Plot.curves of {figure.name!r}", figure.curves, *_MAPPING)
            for name, curve in figure.curves.items():
                _validate_type(f"Plot.curves[{name!r}]", curve, tuple, "a Curve")
                if len(curve) != len(Curve._fields) or len(curve[0]) != len(curve[1]):
                    raise InputError(f"Plot.curves[{name!r}] must be a Curve with one y per x.")
    for caption, rows in result.tables.items():
        if not isinstance(rows, Mapping):
            _validate_type(f"Result.tables[{caption!r}]", rows, list | tuple, "a list of dicts")
            for row in rows:
                _validate_type(f"Each row of Result.tables[{caption!r}]", row, *_MAPPING)
    for problem in result.problems:
        _validate_type("Each of Result.problems", problem, str, "a str")
    for field in ("arrays", "weights"):
        for name, array in getattr(result, field).items():
            _validate_array(f"Result.{field}[{name!r}]", array)
    for label, signals in result.signals.items():
        _validate_signals(f"Result.signals[{label!r}]", signals)
    metrics = {name: _convert_metric(name, value) for name, value in result.metrics.items()}
    layers = {label: Layer(*layer) for label, layer in result.layers.items()}
    return result._replace(metrics=metrics, layers=layers)


def validate_score(name: str, metrics: Mapping[str, Any]) -> None:
    """Raise InputError unless the score `name` is a number or None in `metrics`."""
    values = dict(flatten_metrics(metrics))
    if name not in values:
        raise InputError(
            f"score is Score({name!r}), but the metrics have no such number. "
            f"They have: {', '.join(values) or 'none'}."
        )
    _validate_type(f"The score {name!r}", values[name], Real | None, "a number or None")


def flatten_metrics(metrics: Mapping[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    """Yield the values of nested dictionaries under dotted keys, such as seconds.train."""
    for key, value in metrics.items():
        if isinstance(value, Mapping):
            yield from flatten_metrics(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _validate_type(name: str, value: Any, expected: Any, description: str) -> None:
    if not isinstance(value, expected):
        raise InputError(f"{name} must be {description}; got {type(value).__name__}.")


def _validate_layer(name: str, layer: Any, duration: float) -> None:
    if not isinstance(layer, tuple) or isinstance(layer, Spikes) or len(layer) != 2:
        raise InputError(f"{name} must be Layer(size, spikes); got {type(layer).__name__}.")
    size, spikes = layer
    _validate_type(f"{name}.size", size, Integral, "an int")
    _validate_type(f"{name}.spikes", spikes, Spikes, "Spikes, as from take_spikes()")
    for field, array in spikes._asdict().items():
        _validate_type(f"{name}.spikes.{field}", array, np.ndarray, "a NumPy array")
    ids, times = spikes
    if ids.ndim != 1 or ids.shape != times.shape:
        raise InputError(f"{name} must have one id per time; got {ids.shape} and {times.shape}.")
    if size < 1:
        raise InputError(f"{name}.size must be at least 1; got {size}.")
    if len(ids) and (ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= size):
        raise InputError(
            f"{name}.spikes.ids must be integers from 0 to {size - 1}; "
            f"got {ids.dtype} values from {ids.min()} to {ids.max()}."
        )
    if len(ids) and not duration > 0:
        raise InputError(f"Result.duration must be the time in ms of {name}; got {duration}.")


def _validate_array(name: str, array: Any) -> None:
    try:
        is_valid = not np.asarray(array).dtype.hasobject
    except ValueError:  # rows of different lengths
        is_valid = False
    if not is_valid:
        raise InputError(f"{name} must be a rectangular array; got {type(array).__name__}.")


def _validate_signals(name: str, signals: Any) -> None:
    _validate_type(name, signals, Mapping, "a dict of Signals by variable")
    for variable, signal in signals.items():
        _validate_type(f"{name}[{variable!r}]", signal, Signal, "a Signal")
        if (shape := np.shape(signal.values))[1:] != (len(signal.neurons),):
            raise InputError(
                f"{name}[{variable!r}].values must have shape (n_samples, {len(signal.neurons)}); "
                f"got {shape}."
            )


def _convert_metric(name: str, value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, default=lambda item: item.tolist()))
    except (AttributeError, NotImplementedError, TypeError, ValueError):
        raise InputError(
            f"Result.metrics[{name!r}] must consist of numbers, text, lists and dicts; "
            f"got {type(value).__name__}."
        ) from None
