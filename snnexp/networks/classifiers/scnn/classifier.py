"""network=scnn, after Hunsberger and Eliasmith (2015) and Zanatta's thesis (2019)."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from math import prod
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from snnexp.errors import InputError, build_unknown_name_error, import_extra
from snnexp.networks.classifiers.scnn.conversion import RateProbe, convert_network
from snnexp.networks.classifiers.scnn.layers import Shape, to_image_shape
from snnexp.networks.classifiers.scnn.rate_network import RateNetwork
from snnexp.networks.classifiers.scnn.settings import SpikingCNNSettings
from snnexp.networks.classifiers.scnn.spiking_network import InputCode, SpikingNetwork
from snnexp.networks.network import State, Trial
from snnexp.networks.timeline import Activity
from snnexp.networks.training import BatchTrainer
from snnexp.spikes import Spikes

CNN, BASELINE = "cnn", "baseline"  # the rate networks in `state_`
NIR_STEP = 1e-4  # s; snnTorch reads and writes every file with this step

# Stored in this order with the converted weights, which are valid only for these values.
_CONVERSION_SETTINGS = (
    *("timestep", "tau_m", "tau_syn", "tau_refrac"),
    *("rate", "rate_gain", "input_rate", "neurons_per_class"),
)
# The rate networks do not depend on these.
_POST_TRAINING_SETTINGS = {
    *("backend", "encoder", "duration", "rest", "samples_per_build", "vote", "diseased"),
    *("tau_syn", "rate_gain", "input_rate", "neurons_per_class", "n_calibration"),
}


class SpikingCNNClassifier(SpikingCNNSettings, name="scnn"):
    """A CNN that is trained with PyTorch and converted to a spiking network.

    `fit` sets `spiking_`, the rate network `cnn_` from which it was converted, and the ReLU control
    `baseline_`.
    """

    trainer = BatchTrainer
    remedies: ClassVar[dict[str, str]] = {
        "silent": "Raise network.rate, network.input_rate or network.duration.",
        "saturated": "Lower network.rate or network.timestep.",
        "no_answer": "Raise network.duration or network.rate.",
        "ties": "Raise network.neurons_per_class or network.duration.",
        "below_baseline": "Raise network.epochs, or give network.layers more filters.",
    }
    refused_codes: ClassVar[dict[str, str]] = SpikingCNNSettings.refused_codes | {
        "timing": "its layers read rates, not the times of spikes"
    }

    def fit_rates(self, X: Any, y: Any, checkpoint: str | Path | None = None) -> Self:
        """Train the rate networks only, without a simulator. `calibrate` completes `fit`."""
        self.validate_parameters()
        self._run_trainer(X, y, checkpoint)
        return self

    def train_stages(self, X: np.ndarray, y: np.ndarray) -> Iterator[None]:
        self.get_diseased_classes()
        for name in [CNN, BASELINE] if self.baseline and self.activation != "relu" else [CNN]:
            if f"{name}.history" not in self.state_:
                trained = self._train_rate_network(name, X, y, self.compute_epoch_count(len(y)))
                self.start(self._convert(self.state_ | trained, X, None))
                yield

    def initialise(self, X: Any, y: Any) -> Self:
        self.validate_parameters()
        X, y = self._validate_training_data(X, y)
        self.start(self._convert(self._train_rate_network(CNN, X, y, epochs=0), X, None))
        return self

    def finish(self, X: np.ndarray, y: np.ndarray) -> None:
        self.start(self._convert(self.state_, X, self._measure_rates))

    def calibrate(self, X: Any) -> Self:
        """Convert the rate network with the current settings, simulating training samples `X`."""
        X = self._validate_samples(X)
        self.validate_backend(learning=True)
        self.start(self._convert(self.state_, X, self._measure_rates))
        return self

    def from_torch(self, net: Any, X: Any, y: Any, mean: Any = 0.0, std: Any = 1.0) -> Self:
        """Convert a trained `torch.nn.Sequential` that takes `(X - mean) / std`, channels first.

        `X` and `y` are training samples, channels last. Output k stands for the k-th sorted label.
        """
        self.validate_backend(learning=True)
        self._validate_training_data(X, y)
        layers = _import_deep("modules").read_layers(net, self.image_shape_)
        if (n_scores := len(layers[-1].bias)) != len(self.classes_):
            raise InputError(f"The network scores {n_scores} classes; y has {len(self.classes_)}.")
        network = RateNetwork(*self._broadcast_to_channels(mean, std), layers, None)
        self.state_ = network.to_arrays(CNN)
        return self.calibrate(X)

    def from_nir(
        self, path: str | Path, X: Any, y: Any, mean: Any = 0, std: Any = 1, step: float = NIR_STEP
    ) -> Self:
        """Import a spiking network from a NIR file unchanged; `X` and `y` define shape and classes.

        One time step corresponds to `step` seconds in the file, and a pixel fires `(X - mean) /
        std` spikes per step. A file written by `to_nir` specifies these three values itself.
        """
        self.validate_parameters()
        self._validate_training_data(X, y)
        centre, scale = self._broadcast_to_channels(mean, std)
        code, image = InputCode(centre, 1 / scale, False), self.image_shape_
        network = _import_deep("nir_files").read_nir(Path(path), code, image, self.timestep, step)
        if (size := len(network.layers[-1].bias)) % len(self.classes_):
            raise InputError(f"{path} has {size} outputs for {len(self.classes_)} classes.")
        if self.rest < (min_rest := round(3 * np.max(network.cells))):
            raise InputError(f"These cells need rest={min_rest} ms or more to forget a sample.")
        self.start(self._build_state(network))
        return self

    def to_nir(self, path: str | Path, step: float = NIR_STEP) -> None:
        """Write the spiking network for a reader whose time step is `step` seconds."""
        check_is_fitted(self, "state_")
        nir_files = _import_deep("nir_files")
        nir_files.write_nir(Path(path), self.spiking_, self.image_shape_, self.timestep, step)

    def predict_rates(self, X: Any, baseline: bool = False) -> np.ndarray:
        """Return the labels predicted by the rate network or the ReLU `baseline`."""
        images = self.images(self._validate_samples(X))
        network = self.baseline_ if baseline else _get_cnn(self.state_)
        if network is None:
            raise InputError("This model was trained without a separate ReLU baseline.")
        return self.classes_[network.decode_predictions(images)]

    def get_diseased_classes(self) -> np.ndarray:
        """Return the classes that the setting `diseased` names."""
        known, names = self.classes_.astype(str), np.array(self.diseased or [], str)
        for name in np.setdiff1d(names, known):
            raise build_unknown_name_error("class in network.diseased", name, known.tolist())
        return self.classes_[np.isin(known, names)]

    def get_learned_weights(self) -> dict[str, np.ndarray]:
        layers = zip(self.spiking_.labels()[1:], self.spiking_.layers, strict=True)
        return {f"kernel of {k}": v.kernel.reshape(-1, len(v.bias)) for k, v in layers}

    def images(self, X: np.ndarray) -> np.ndarray:
        """Reshape flat samples to (sample, height, width, channel)."""
        return X.reshape(len(X), *self.image_shape_)

    def needs(self, learning: bool) -> set[str]:
        calibration = {"host_updates"} if learning else set()
        return {"IF_curr_exp", "SpikeSourceArray", "StaticSynapse"} | calibration

    def _initialise_state(self, X: np.ndarray, y: np.ndarray) -> None:
        self.state_ = {}  # PyTorch initialises each rate network when it is trained

    def start(self, state: State) -> None:
        super().start(state)
        self.spiking_ = SpikingNetwork.from_arrays(state)
        self.cnn_, self.baseline_ = (RateNetwork.from_arrays(state, k) for k in (CNN, BASELINE))

    def build(self, sim: ModuleType, learning: bool) -> list[Any]:
        for key, value in zip(_CONVERSION_SETTINGS, self.state_["built_in"], strict=True):
            if getattr(self, key) != value:
                raise InputError(
                    f"This model was converted with network.{key}={value:g}. For another value, "
                    "train again or call its calibrate(X_train)."
                )
        return self.spiking_.build(sim, self.image_shape_)

    def features(self, X: np.ndarray) -> np.ndarray:
        """Return the input rates in Hz."""
        return self.spiking_.code(self.images(X)).reshape(len(X), -1) * (1000 / self.timestep)

    def stimulus(self, trial: Trial) -> Activity:
        steps = np.arange(round(self.duration / self.timestep))
        clock = Spikes(np.zeros_like(steps), steps * self.timestep)
        return {"input": self.encode(trial.features, trial.rng), "clock": clock}

    def _get_training_config(self, X: np.ndarray, y: np.ndarray) -> dict[str, Any]:
        config = super()._get_training_config(X, y)
        return {key: value for key, value in config.items() if key not in _POST_TRAINING_SETTINGS}

    def _train_rate_network(self, name: str, X: np.ndarray, y: np.ndarray, epochs: int) -> State:
        curve = self.curve if name == CNN and self.activation == "soft_lif" else None
        network, history = _import_deep("training").train(self, self.images(X), y, curve, epochs)
        return network.to_arrays(name) | {f"{name}.history": history}

    def _convert(self, state: State, X: np.ndarray, probe_rates: Any) -> State:
        rows = self.sample_rows("calibration", X, self.n_calibration)
        measure: RateProbe | None = probe_rates and partial(probe_rates, rows)
        network = convert_network(_get_cnn(state), self.images(rows), self, measure)
        return state | self._build_state(network)

    def _build_state(self, network: SpikingNetwork) -> State:
        n_classes, size = len(self.classes_), len(network.layers[-1].bias)
        return network.to_arrays() | {
            "neuron_labels": np.arange(size) * n_classes // size,
            "built_in": np.array([getattr(self, key) for key in _CONVERSION_SETTINGS], float),
        }

    def _measure_rates(self, X: np.ndarray, network: SpikingNetwork) -> np.ndarray:
        """Return the spikes per step in the last layer of a partially converted network."""
        probe = copy(self)
        probe.start(self._build_state(network))
        size = prod(network.shapes(self.image_shape_)[-1])
        responses = probe.simulate_rows(X, f"calibrating layer {len(network.layers)}")
        counts = [np.bincount(r[self.output].ids, minlength=size) for r in responses]
        return np.array(counts, np.float32) * (self.timestep / self.duration)

    def _broadcast_to_channels(self, mean: Any, std: Any) -> tuple[np.ndarray, np.ndarray]:
        channels = self.image_shape_[2]
        mean, std = (np.ravel(values).astype(float) for values in (mean, std))
        is_valid = np.isfinite([*mean, *std]).all() and (std > 0).all()
        if not is_valid or {len(mean), len(std)} - {1, channels}:
            raise InputError(f"mean and std must have 1 or {channels} finite values, with std > 0.")
        return np.resize(mean, channels), np.resize(std, channels)

    @property
    def image_shape_(self) -> Shape:
        return to_image_shape(self.sample_shape_)


def _get_cnn(state: State) -> RateNetwork:
    if (network := RateNetwork.from_arrays(state, CNN)) is None:
        raise InputError("This model came from a NIR file, so it has no rate network.")
    return network


def _import_deep(module: str) -> ModuleType:
    return import_extra(f"{__package__}.{module}", "deep")
