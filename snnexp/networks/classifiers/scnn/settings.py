"""The settings of network=scnn."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from snnexp.encoders import Encoder
from snnexp.errors import InputError
from snnexp.networks.classifier import SpikingClassifier
from snnexp.networks.classifiers.scnn.architecture import parse_layers
from snnexp.networks.classifiers.scnn.cell import LifCell, SoftLif
from snnexp.networks.network import Fraction
from snnexp.utils.time_grid import compute_dead_time


class SpikingCNNSettings(SpikingClassifier, abstract=True):
    """The settings that training, conversion and simulation share."""

    encoder: str | Encoder = "regular"
    duration: PositiveFloat = 60.0
    rest: NonNegativeFloat = 40.0

    layers: str = "conv16k5s2-conv32s2-conv64-dense128"
    """Hidden layers joined by "-", such as conv32k5s2p0, pool2, pool or dense128.

    k, s and p give the kernel size, stride and padding. A dense output layer is appended.
    """
    batch_norm: bool = True
    """Whether to add batch normalization before each activation."""
    activation: Literal["soft_lif", "relu"] = "soft_lif"
    """The activation function of the rate network."""
    baseline: bool = True
    """Whether to also train a ReLU CNN of the same shape, as a control."""

    epochs: PositiveInt = 12
    optimiser: Literal["adam", "rmsprop", "sgd", "adagrad", "adadelta"] = "adam"
    """The PyTorch optimiser."""
    learning_rate: PositiveFloat = 0.003
    """Peak learning rate."""
    anneal: bool = True
    """Whether to use a linear warm-up and a cosine decay of the learning rate."""
    weight_decay: NonNegativeFloat = 1e-4
    """L2 penalty on the parameters."""
    label_smoothing: Fraction = 0.1
    """Label smoothing of the cross-entropy loss."""
    batch_size: Annotated[int, Field(ge=4)] = 64
    """Samples per weight update."""
    validation: Fraction = 0.1
    """Fraction of the training samples that is held out for early stopping."""
    patience: PositiveInt = 10
    """Number of epochs without a lower validation loss after which training stops."""
    smoothing: PositiveFloat = 0.03
    """Width of the soft LIF curve's transition (thresholds)."""
    noise: NonNegativeFloat = 10.0
    """Standard deviation of the noise added to firing rates in training (Hz)."""

    shift: Fraction = 0.07
    """Maximum random translation, as a fraction of the image size."""
    rotation: NonNegativeFloat = 10.0
    """Maximum random rotation (degrees)."""
    zoom: Fraction = 0.1
    """Maximum random relative change of scale."""
    flips: bool = False
    """Whether to apply random reflections and 90° rotations."""
    stain: Fraction = 0.0
    """Maximum random change of each channel's contrast and brightness."""
    grain: NonNegativeFloat = 0.0
    """Maximum pixel noise, in standard deviations of the images."""

    tau_m: PositiveFloat = 10.0
    """Membrane time constant (ms)."""
    tau_syn: PositiveFloat = 2.0
    """Synaptic time constant (ms)."""
    tau_refrac: NonNegativeFloat = 0.0
    """Refractory period (ms)."""
    rate: PositiveFloat = 100.0
    """Firing rate of a neuron whose activation is 1 (Hz)."""
    rate_gain: PositiveFloat = 1.0
    """Factor on `rate` in conversion; more spikes give less noise."""
    input_rate: PositiveFloat = 400.0
    """Input rate for the largest pixel values (Hz)."""
    neurons_per_class: PositiveInt = 8
    """Number of output neurons per class."""
    n_calibration: Annotated[int, Field(ge=2)] = 200
    """Number of training samples that calibrate the conversion."""

    diseased: list[int | float | str] | None = None
    """The classes that the report counts as diseased."""

    @property
    def cell(self) -> LifCell:
        return LifCell(self.tau_m, self.tau_syn, self.tau_refrac)

    @property
    def curve(self) -> SoftLif:
        return SoftLif.from_cell(self.cell, self.timestep, self.smoothing, self.rate)

    @property
    def firing_rate(self) -> float:
        return self.rate * self.rate_gain

    def validate_parameters(self) -> None:
        super().validate_parameters()
        parse_layers(self.layers)
        max_rate = 1000 / (compute_dead_time(self.tau_refrac, self.timestep) + self.timestep / 2)
        limits = {"rate": max_rate / 2, "rate_gain": max_rate / 2 / self.rate}
        for key, max_value in (limits | {"input_rate": 1000 / self.timestep}).items():
            if getattr(self, key) > max_value:
                raise InputError(
                    f"network.{key} must be at most {max_value:g} with this timestep and "
                    f"tau_refrac; got {getattr(self, key):g}."
                )
