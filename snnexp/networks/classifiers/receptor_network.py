"""The virtual receptor input stage of the diamond, schmuker and association classifiers."""

from math import ceil
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from snnexp.encoders import Encoder, VirtualReceptors
from snnexp.encoders.distances import Metric
from snnexp.errors import InputError
from snnexp.networks.cache import fit_cached
from snnexp.networks.classifier import SpikingClassifier
from snnexp.networks.network import State
from snnexp.networks.neurons import NeuronChoice
from snnexp.networks.wiring import validate_connection_memory
from snnexp.utils.rng import build_rng

MIN_TIMING_REST = 100.0  # ms: five membrane time constants


class ReceptorNetwork(NeuronChoice, SpikingClassifier, abstract=True):
    """A classifier whose inputs are the responses of virtual receptors to a sample."""

    n_receptors: PositiveInt = 300
    """Maximum number of virtual receptors; each averages at least 3 training samples."""
    metric: Metric | Literal["auto"] = "auto"
    """Distance between a sample and a receptor; "auto" selects it on the training data."""
    standardize: bool | Literal["auto"] = "auto"
    """Whether to standardize each feature; "auto" decides on the training data."""
    response: Literal["nearest", "linear", "minmax", "range"] = "nearest"
    """The function that maps distances to receptor responses."""
    n_active: PositiveInt = 8
    """Number of receptors that respond to a sample, for response=nearest."""
    reach: PositiveFloat = 0.8
    """Distance at which a response reaches 0, in typical distances, for response=linear."""

    refused_codes: ClassVar[dict[str, str]] = {
        "population": "its virtual receptors are a population code already. Try network=diehl"
    }

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if self.neuron == "izhikevich" and Encoder.from_config(self.encoder).kind == "timing":
            raise InputError(
                "A timing code requires a burst per input spike, but network.neuron=izhikevich "
                "fires once. Choose another neuron or encoder."
            )
        if self.vote != "count" and self.rest < MIN_TIMING_REST:
            raise InputError(
                f"network.vote={self.vote} requires network.rest={MIN_TIMING_REST:g} or more, "
                "so that "
                f"no spike of the previous sample is counted; got {self.rest:g}."
            )

    def fit_receptors(self, X: np.ndarray, y: np.ndarray, cluster_size: int) -> State:
        """Return the receptor arrays; `cluster_size` is the maximum neurons per receptor."""
        validate_connection_memory(cluster_size * min(self.n_receptors, len(X)))
        settings = self.seed, self.n_receptors, self.metric, self.standardize
        state = fit_cached(_fit_receptor_arrays, X, y, *settings)
        # Random centres can outnumber the samples.
        validate_connection_memory(cluster_size * len(state["centres"]))
        if self.response == "range":  # only then, as the ranges disclose extreme samples
            return state | {"ranges": _build_receptors(state).compute_distance_ranges(X)}
        return state

    @property
    def receptors_(self) -> VirtualReceptors:
        """The fitted virtual receptors."""
        return _build_receptors(self.state_)

    def features(self, X: np.ndarray) -> np.ndarray:
        """Return the response of each receptor, from 0 to 1."""
        if self.response == "nearest":
            max_active = ceil(len(self.state_["centres"]) / 6)  # keeps samples distinguishable
            return self.receptors_.compute_nearest_response(X, min(self.n_active, max_active))
        if self.response == "linear":
            return self.receptors_.compute_linear_response(X, self.reach)
        if self.response == "minmax":
            return self.receptors_.compute_minmax_response(X)
        if "ranges" not in self.state_:
            raise InputError("network.response=range requires a model that was trained with it.")
        return self.receptors_.compute_range_response(X, self.state_["ranges"])


def _build_receptors(state: State) -> VirtualReceptors:
    arrays = {key: state[key] for key in ("offset", "scale", "centres", "typical")}
    return VirtualReceptors(state["metric"].item(), **arrays)


def _fit_receptor_arrays(
    X: np.ndarray, y: np.ndarray, seed: int, n_receptors: int, metric: Any, standardize: Any
) -> State:
    rng = build_rng(seed, "receptors")
    receptors = VirtualReceptors.fit(X, n_receptors, rng, metric, standardize, y)
    return {key: np.asarray(value) for key, value in vars(receptors).items()}
