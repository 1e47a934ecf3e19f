"""The non-spiking control of each classifier: the same features and the same capacity."""

from collections.abc import Callable
from functools import partial, singledispatch
from math import ceil, exp
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches

from snnexp.analysis.cost import control as control_cost
from snnexp.analysis.cost.host import READOUT
from snnexp.analysis.cost.metrics import CostRecord
from snnexp.analysis.non_spiking.echo_state import build_reservoir
from snnexp.analysis.non_spiking.kmeans import fit_spherical_kmeans
from snnexp.decoders.readout import LinearReadout
from snnexp.errors import SnnexpError, import_extra
from snnexp.networks import (
    DiehlClassifier,
    LiquidClassifier,
    LSNNClassifier,
    NirClassifier,
    SpikingClassifier,
    SpikingCNNClassifier,
)
from snnexp.networks.classifiers.first_spike.network import SpikeTimeClassifier
from snnexp.networks.classifiers.receptor_network import ReceptorNetwork
from snnexp.networks.classifiers.series import N_CALIBRATION, SeriesClassifier
from snnexp.networks.operations import count_linear

Transform = Callable[[np.ndarray], np.ndarray]

CHUNK_SIZE = 500
MAX_VALUES = 50_000_000  # in a dense training matrix; further samples are omitted
RECEPTOR_C = 3.0  # the inverse penalty of the logistic read-out, for responses from 0 to 1
MLP_UPDATES, MLP_MIN_EPOCHS, MLP_BATCH_SIZE = 400, 10, 100
MIN_GRAPH_UNITS, GRAPH_MIN_EPOCHS, GRAPH_PRESENTATIONS = 32, 10, 5_000
RESERVOIR_FRAMES, GRU_FRAMES = 30, 12  # approximate frame counts after resampling


class Control(NamedTuple):
    """A fitted control, whose `predict` maps flat rows to class indices.

    `count_cost` returns its mean cost for flat rows.
    """

    description: str
    predict: Transform
    n_train: int | None
    count_cost: Callable[[np.ndarray], CostRecord]


def transform_in_chunks(transform: Transform, X: np.ndarray) -> np.ndarray:
    """Return `transform(X)`, computed in chunks of rows to bound the memory use."""
    return np.concatenate([transform(X[rows]) for rows in gen_batches(len(X), CHUNK_SIZE)])


def build_control(
    model: SpikingClassifier, X: np.ndarray, labels: np.ndarray, n_train: int | None
) -> Control:
    """Return the control of a trained `model`, fitted on `X` and `labels` where possible.

    Without training samples, a receptor network gets a read-out of its learned weights, which were
    trained on `n_train` samples. Other networks then raise SnnexpError.
    """
    if isinstance(model, SpikingCNNClassifier):
        raise SnnexpError("a model from a NIR file has no rate network.")
    is_known = np.isin(labels, model.classes_)
    y = np.searchsorted(model.classes_, labels[is_known])
    if len(np.unique(y)) > 1:
        return _fit_control(model, (X if is_known.all() else X[is_known]).reshape(len(y), -1), y)
    if not isinstance(model, ReceptorNetwork) or {"weights", "neuron_labels"} - model.state_.keys():
        raise SnnexpError("this data set does not contain the model's training samples.")
    count, weights = len(model.state_["centres"]), model.state_["weights"]
    is_member = model.state_["neuron_labels"][:, None] == np.arange(len(model.classes_))
    if len(weights) % count or weights.shape[1:] != is_member.shape[:1]:
        raise SnnexpError("state_['weights'] does not connect the receptors to the output layer.")
    weights = weights.reshape(count, -1, len(is_member)).sum(axis=1) @ is_member
    description = f"the same {count:,} receptors and learned weights, summed without spikes"
    count_cost = partial(control_cost.count_linear_model, model, model.features, weights)
    return Control(
        description, lambda rows: (model.features(rows) @ weights).argmax(1), n_train, count_cost
    )


@singledispatch
def _fit_control(model: SpikingClassifier, X: np.ndarray, y: np.ndarray) -> Control:
    """Fit the control of a trained `model` to the flat training rows `X` and class indices `y`.

    A network of unknown structure gets a linear read-out of its `features`.
    """

    def compute_features(rows: np.ndarray) -> np.ndarray:
        features = np.asarray(model.features(rows), float).reshape(len(rows), -1)
        return np.nan_to_num(features, posinf=0, neginf=0)

    features, y = _build_training_matrix(compute_features, X, y)
    scaler = StandardScaler(with_std=len(model.sample_shape_) == 1)
    scale = 1.0 if scaler.with_std else features.std() or 1.0  # one scale for all pixels
    readout = make_pipeline(scaler, LogisticRegression()).fit(features / scale, y)
    description = "logistic regression on the network's features"
    weights = readout[-1].coef_.T  # the scaler can be merged into them
    count_cost = partial(control_cost.count_linear_model, model, compute_features, weights)
    return Control(
        description,
        lambda rows: readout.predict(compute_features(rows) / scale),
        len(y),
        count_cost,
    )


@_fit_control.register
def _fit_receptor_readout(model: ReceptorNetwork, X: np.ndarray, y: np.ndarray) -> Control:
    chunks = gen_batches(len(X), CHUNK_SIZE)
    responses = sparse.vstack([sparse.csr_array(model.features(X[rows])) for rows in chunks])
    readout = LogisticRegression(C=RECEPTOR_C).fit(responses, y)
    description = f"logistic regression on the same {responses.shape[1]:,} receptors"
    count_cost = partial(control_cost.count_linear_model, model, model.features, readout.coef_.T)
    return Control(
        description, lambda rows: readout.predict(model.features(rows)), len(y), count_cost
    )


@_fit_control.register
def _fit_kmeans(model: DiehlClassifier, X: np.ndarray, y: np.ndarray) -> Control:
    count = min(model.n_neurons, len(X))
    kmeans = fit_spherical_kmeans(X, y, count, model.features, model.stream("control"))
    count_cost = partial(control_cost.count_linear_model, model, model.features, kmeans.centres.T)
    return Control(f"spherical k-means with {count:,} centres", kmeans.predict, len(y), count_cost)


@_fit_control.register
def _fit_perceptron(model: SpikeTimeClassifier, X: np.ndarray, y: np.ndarray) -> Control:
    return _train_perceptron(model, X, y, model.n_hidden)


def _train_perceptron(
    model: SpikingClassifier, X: np.ndarray, y: np.ndarray, hidden_count: int
) -> Control:
    features, y = _build_training_matrix(lambda rows: model.features(rows).astype("f4"), X, y)
    batch_size = min(MLP_BATCH_SIZE, len(y))
    epochs = max(MLP_MIN_EPOCHS, ceil(MLP_UPDATES * batch_size / len(y)))
    perceptron = MLPClassifier(
        [hidden_count],
        activation="tanh",
        batch_size=batch_size,
        learning_rate_init=min(0.03, 0.2 / features.shape[1] ** 0.5),
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=int(model.stream("control").integers(2**32)),
    )
    pipeline = make_pipeline(StandardScaler(with_std=False), perceptron).fit(features, y)
    description = f"a perceptron with {hidden_count:,} hidden tanh units on the same input values"
    count_cost = partial(control_cost.count_perceptron, model, perceptron.coefs_)
    return Control(
        description,
        lambda rows: pipeline.predict(model.features(rows).astype("f4")),
        len(y),
        count_cost,
    )


@_fit_control.register
def _fit_reservoir(model: LiquidClassifier, X: np.ndarray, y: np.ndarray) -> Control:
    stride, unit_count = ceil(RESERVOIR_FRAMES / model.moments), len(model.state_["kinds"])
    frame_count = stride * model.moments
    resample = _fit_resampler(model, X, frame_count)
    leak = 1 - exp(-model.duration / frame_count / model.tau_state)
    frames = range((stride if model.history else frame_count) - 1, frame_count, stride)
    channel_count, rng = resample(X[:1]).shape[2], model.stream("control")
    reservoir = build_reservoir(channel_count, unit_count, leak, frames, rng)
    states, y = _build_training_matrix(lambda rows: reservoir(resample(rows)), X, y)
    readout = LinearReadout.fit(states, np.eye(len(model.classes_))[y])
    description = f"an echo state network of {unit_count:,} tanh units with a ridge read-out"

    def count_cost(rows: np.ndarray) -> CostRecord:
        series = resample(rows)
        linear = count_linear(reservoir(series), readout.weights, len(readout.bias))
        stages = reservoir.count_stages(series) | {READOUT: linear}
        return control_cost.count_series_model(model, rows, series, stages)

    return Control(
        description, lambda rows: readout(reservoir(resample(rows))).argmax(1), len(y), count_cost
    )


@_fit_control.register
def _fit_recurrent_network(model: LSNNClassifier, X: np.ndarray, y: np.ndarray) -> Control:
    first_frame = GRU_FRAMES * model.window_start_step // model.n_steps
    epochs = ceil(model.compute_epoch_count(len(y)) / 2)
    return _train_gru(model, X, y, model.weights_.size, first_frame, epochs)


@_fit_control.register
def _fit_graph_control(model: NirClassifier, X: np.ndarray, y: np.ndarray) -> Control:
    """Match the graph's weight count, unless that leaves too few units, as for a convolution."""
    weight_count = model.program_.circuit.graph.weight_count
    frame_count, input_count = model.scale_series(X[0]).shape
    if frame_count == 1:
        hidden_count = ceil(weight_count / (input_count + len(model.classes_)))
        return _train_perceptron(model, X, y, max(hidden_count, MIN_GRAPH_UNITS))
    min_count = 3 * MIN_GRAPH_UNITS * (MIN_GRAPH_UNITS + input_count)
    epochs = max(GRAPH_MIN_EPOCHS, ceil(GRAPH_PRESENTATIONS / max(len(y), MLP_BATCH_SIZE)))
    control = _train_gru(model, X, y, max(weight_count, min_count), 0, epochs)
    wording = "the same" if weight_count >= min_count else "a higher"
    return control._replace(description=control.description.replace("the same", wording))


def _train_gru(
    model: SeriesClassifier | NirClassifier,
    X: np.ndarray,
    y: np.ndarray,
    weight_count: int,
    first_frame: int,
    epochs: int,
) -> Control:
    gru = import_extra(f"{__package__}.gru", "deep")
    resample = _fit_resampler(model, X, GRU_FRAMES)
    series, y = _build_training_matrix(resample, X, y)
    # A GRU unit has three sets of weights, so 3 u (u + inputs) equals the weight count.
    inputs = series.shape[2]
    unit_count = ceil(((inputs**2 + 4 * weight_count / 3) ** 0.5 - inputs) / 2)
    predict = gru.fit_gru(series, y, unit_count, first_frame, epochs, model.stream("control"))
    description = f"a GRU network with the same weight count ({unit_count:,} units)"

    def count_cost(rows: np.ndarray) -> CostRecord:
        series = resample(rows)
        stages = control_cost.count_gru_stages(series, unit_count, first_frame, int(y.max()) + 1)
        return control_cost.count_series_model(model, rows, series, stages)

    return Control(description, lambda rows: predict(resample(rows)), len(y), count_cost)


def _build_training_matrix(
    transform: Transform, X: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `transform(X)` and `y`, truncated to MAX_VALUES. A split interleaves its classes."""
    row_count = max(MAX_VALUES // transform(X[:1]).size, CHUNK_SIZE)
    return transform_in_chunks(transform, X[:row_count]), y[:row_count]


def _fit_resampler(
    model: SeriesClassifier | NirClassifier, X: np.ndarray, frame_count: int
) -> Transform:
    """Return a function from flat rows to series with shape (samples, frame_count, channels).

    The values that `model` encodes are averaged over time and standardized on `X`.
    """
    source_count = len(model.scale_series(X[0]))
    edges, starts = np.linspace(0, source_count, frame_count + 1)[:, None], np.arange(source_count)
    overlaps = (np.minimum(edges[1:], starts + 1) - np.maximum(edges[:-1], starts)).clip(min=0)
    overlaps = overlaps.astype(np.float32)

    def average_frames(rows: np.ndarray) -> np.ndarray:
        return np.array([overlaps @ model.scale_series(row).astype(np.float32) for row in rows])

    calibration = average_frames(X[:N_CALIBRATION])
    mean, scale = calibration.mean(axis=(0, 1)), calibration.std(axis=(0, 1))
    scale = np.sqrt(np.mean(scale**2)) or np.float32(1)  # shared, so rare events stay small
    return lambda rows: (average_frames(rows) - mean) / scale
