"""The cost per sample of the non-spiking controls. `X` always holds flat samples."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from snnexp.analysis.cost.host import READOUT, SCALING, count_feature_stages
from snnexp.analysis.cost.metrics import CostRecord, build_control_cost
from snnexp.networks import NirClassifier, SpikingClassifier
from snnexp.networks.classifiers.receptor_network import ReceptorNetwork
from snnexp.networks.classifiers.scnn.layers import ConvLayer
from snnexp.networks.classifiers.series import SeriesClassifier
from snnexp.networks.operations import (
    Operations,
    Stages,
    add_operations,
    count_elementwise,
    count_linear,
)

IMAGE_BATCH_SIZE = 50


def count_linear_model(
    model: SpikingClassifier,
    compute_features: Callable[[np.ndarray], np.ndarray],
    weights: np.ndarray,
    X: np.ndarray,
) -> CostRecord:
    """Count the features of `model`, then one layer of `weights` (features, outputs)."""
    features = compute_features(X)
    stages = count_feature_stages(model, X) | model.count_host_operations(X)
    stages[READOUT] = count_linear(features, weights, weights.shape[1])
    has_hidden_layer = isinstance(model, ReceptorNetwork)
    return build_control_cost(stages, float(np.mean(features == 0)) if has_hidden_layer else None)


def count_perceptron(
    model: SpikingClassifier, weights: list[np.ndarray], X: np.ndarray
) -> CostRecord:
    """Count a perceptron with one tanh layer, whose outputs are never zero."""
    hidden, output = weights
    stages = count_feature_stages(model, X) | {
        "hidden layer": count_linear(model.features(X), hidden, hidden.shape[1]),
        READOUT: _count_dense_layer(*output.shape),
    }
    return build_control_cost(stages, 0.0)


def count_series_model(
    model: SeriesClassifier | NirClassifier, X: np.ndarray, series: np.ndarray, stages: Stages
) -> CostRecord:
    """Count the resampling of `X` to `series`, then the `stages` of a tanh network."""
    frame_count = len(model.scale_series(X[0]))
    resampling = count_elementwise((frame_count + series.shape[1]) * series.shape[2])
    first_stages = count_feature_stages(model, X) | {"resampling": resampling}
    return build_control_cost(first_stages | stages, 0.0)


def count_gru_stages(
    series: np.ndarray, unit_count: int, first_frame: int, class_count: int
) -> Stages:
    """Count a GRU with no zero weights, whose state is zero only before the first frame."""
    _, frame_count, channel_count = series.shape
    gate_count = 3 * unit_count
    recurrent = _count_dense_layer(unit_count, gate_count)
    recurrent = recurrent._replace(
        dense=frame_count * recurrent.dense, effective_macs=(frame_count - 1) * recurrent.dense
    )
    return {
        "input weights": count_linear(series, np.ones((channel_count, gate_count)), gate_count),
        "recurrent weights": recurrent,
        "gates": count_elementwise(frame_count * gate_count, unit_count),
        "mean state": count_elementwise((frame_count - first_frame) * unit_count),
        READOUT: _count_dense_layer(unit_count, class_count),
    }


def count_rate_network(model: Any, X: np.ndarray) -> CostRecord:
    """Count the rate network of a `SpikingCNNClassifier`."""
    network, batches = model.cnn_, list(gen_batches(len(X), IMAGE_BATCH_SIZE))
    layer_counts: list[list[Operations]] = [[] for _ in network.layers]
    zero_count = activation_count = 0
    for batch in batches:
        inputs = network.standardise(model.images(X[batch]))
        for depth, layer in enumerate(network.layers):
            if depth:
                inputs = network.activate(network.layers[depth - 1](inputs))
                zero_count += inputs.size - int(np.count_nonzero(inputs))
                activation_count += inputs.size
            layer_counts[depth].append(count_convolution(inputs, layer, len(X)))
    stages = {SCALING: count_elementwise(X.shape[1], 2 * network.centre.size)}
    for depth, counts in enumerate(layer_counts, start=1):
        stages[f"layer {depth}"] = Operations(*add_operations(counts)[:3], *counts[0][3:])
    return build_control_cost(stages, zero_count / activation_count if activation_count else None)


def count_convolution(images: np.ndarray, layer: ConvLayer, sample_count: int) -> Operations:
    """Count `layer(images)` divided by `sample_count`. Padding and pooling are not operations."""
    degrees = np.count_nonzero(layer.kernel, axis=3)
    windows = layer.extract_windows(images)
    effective = np.sum(np.count_nonzero(windows, axis=(0, 1, 2)) * degrees)
    dense = len(images) * len(layer.bias) * np.sum(layer.extract_windows(0 * images[:1] + 1) > 0)
    counts = float(dense) / sample_count, float(effective) / sample_count, 0
    return Operations(*counts, layer.kernel.size, int(degrees.sum()), len(layer.bias))


def _count_dense_layer(input_count: int, output_count: int) -> Operations:
    size = input_count * output_count
    return Operations(size, size, 0, size, size, output_count)
