"""The work that the host does for each test sample, before and after the spiking network."""

from functools import singledispatch

import numpy as np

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
from snnexp.networks.classifiers.series import SeriesClassifier
from snnexp.networks.operations import (
    Operations,
    Stages,
    count_accumulates,
    count_elementwise,
    count_linear,
)
from snnexp.networks.timeline import Activity

SCALING, READOUT = "input scaling", "read-out"


def has_custom_host_code(model: SpikingClassifier) -> bool:
    """Return whether a user's class defines `features` or `decode_predictions`."""
    methods = model.features, model.decode_predictions
    return not all(method.__module__.startswith("snnexp.") for method in methods)


@singledispatch
def count_feature_stages(model: SpikingClassifier, X: np.ndarray) -> Stages:
    """Count the computation of the input rates from the flat samples `X`."""
    return {}


@count_feature_stages.register
def _count_receptors(model: ReceptorNetwork, X: np.ndarray) -> Stages:
    receptors, value_count = model.receptors_, X.shape[1]
    distances = count_linear(X - receptors.offset, receptors.centres.T)
    if receptors.metric == "manhattan":  # not a dot product, so no zero can be skipped
        distances = distances._replace(effective_macs=distances.dense, effective_acs=0)
    norm_count = {"manhattan": 0, "euclidean": 1, "cosine": 2}[receptors.metric]
    return {
        SCALING: count_elementwise((1 + norm_count) * value_count, 2 * value_count),
        "receptor distances": distances,
        "receptor responses": count_elementwise(len(receptors.centres)),
    }


@count_feature_stages.register
def _count_intensities(model: DiehlClassifier, X: np.ndarray) -> Stages:
    input_count, value_count = len(model.state_["weights"]), X.shape[1]
    stages = {SCALING: count_elementwise(value_count, 2 * model.state_["low"].size)}
    if input_count != value_count:
        stages["receptive fields"] = count_elementwise(input_count)
    if model.norm == "length":  # a sum of squares, then a division
        stages["normalisation"] = count_elementwise(2 * input_count)
    return stages


@count_feature_stages.register
def _count_receptive_fields(model: SpikeTimeClassifier, X: np.ndarray) -> Stages:
    return {
        SCALING: count_elementwise(X.shape[1], 2 * X.shape[1]),
        "receptive fields": count_elementwise(X.shape[1] * model.fields),
    }


@count_feature_stages.register
def _count_series_scaling(model: SeriesClassifier, X: np.ndarray) -> Stages:
    if model.state_["replayed"]:
        return {}
    channel_count = len(model.state_["low"])
    stages = {SCALING: count_elementwise(X.shape[1], 2 * channel_count)}
    if model.n_inputs_ != channel_count:
        stages["receptive fields"] = count_elementwise(X.shape[1] / channel_count * model.n_inputs_)
    return stages


@count_feature_stages.register
def _count_pixel_scaling(model: SpikingCNNClassifier, X: np.ndarray) -> Stages:
    return {SCALING: count_elementwise(X.shape[1], 2 * model.spiking_.code.centre.size)}


@singledispatch
def count_readout_stages(model: SpikingClassifier, responses: list[Activity]) -> Stages:
    """Count the decoding of `responses` into classes."""
    vote = count_accumulates(_compute_mean_spike_count(model, responses))
    return {"vote": vote._replace(other_parameters=len(model.state_.get("neuron_labels", ())))}


@count_readout_stages.register
def _count_state_readout(model: LiquidClassifier, responses: list[Activity]) -> Stages:
    """A prediction uses the read-out of the last time point."""
    states = np.array([model.compute_states(r, model.output).ravel() for r in responses])
    weights = model.state_[f"{model.output}.weights"][-1]
    used = slice(None if model.history else -len(weights) // model.moments, None)
    return {
        "state filter": count_elementwise(
            _compute_mean_spike_count(model, responses) + states.shape[1]
        ),
        READOUT: count_linear(states[:, used], weights[used], weights.shape[1]),
    }


@count_readout_stages.register
def _count_spike_readout(model: LSNNClassifier, responses: list[Activity]) -> Stages:
    weights = model.state_["readout"]
    degrees = np.count_nonzero(weights, axis=1)
    ids = np.concatenate([model.select_readout_ids(r[model.output]) for r in responses])
    dense = weights.size * (model.n_steps - model.window_start_step)
    accumulates = float(degrees[ids].sum()) / len(responses)
    return {READOUT: Operations(dense, 0, accumulates, weights.size, int(degrees.sum()))}


@count_readout_stages.register
def _count_graph_readout(model: NirClassifier, responses: list[Activity]) -> Stages:
    return {READOUT: model.count_readout(responses)}


def _compute_mean_spike_count(model: SpikingClassifier, responses: list[Activity]) -> float:
    return float(np.mean([len(response[model.output].ids) for response in responses]))
