"""The settings of network=nir."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from snnexp.encoders import Encoder
from snnexp.errors import InputError
from snnexp.networks.classifier import SpikingClassifier
from snnexp.networks.classifiers.nir.dynamics import Discretisation, Reset
from snnexp.networks.training import BatchTrainer

MAX_GRAPH_STEPS = 10**6


class NirSettings(SpikingClassifier, abstract=True):
    """What a NIR file does not state: how it was stepped, fed and read out in training."""

    path: str
    """The NIR file. A saved model contains the graph, and does not read this file again."""
    dt: PositiveFloat | None = None
    """Seconds per step in the file's units. None uses its metadata, or else snnTorch's 0.0001."""
    discretisation: Discretisation = "euler"
    """A step's decay factor: 1 - dt / tau for euler, and exp(-dt / tau) for exponential."""
    reset: Reset = "zero"
    """The effect of a spike. NIR defines zero; snnTorch's default is subtract_delayed."""
    node_resets: dict[str, Reset] | None = None
    """Exceptions to `reset`, by node name or by the name of an enclosing subgraph."""
    node_order: list[str] | None = None
    """The order in which neuron nodes were updated, for a cycle with several entry points."""
    fires_at_threshold: bool = False
    """Whether a potential equal to the threshold causes a spike."""

    input_code: Literal["value", "rate"] | None = None
    """Whether the graph gets the input values, or spikes at that rate per step from `encoder`.

    None is value, except for a file that network=scnn wrote.
    """
    encoder: str | Encoder = "regular"
    input_mean: float = 0.0
    """The graph's input is (X - input_mean) / input_std."""
    input_std: PositiveFloat = 1.0
    """The divisor of the input, such as 255 for pixels from 0 to 1."""
    input_range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    """Lowest and highest input value, after scaling. None uses those of the training samples."""
    input_bits: Annotated[int, Field(ge=2, le=32)] = 16
    """Binary digits of an input value that is not an integer, each with its own spike source."""
    channels_last: bool | None = None
    """Whether the last axis of a frame moves to the front. None decides by the shapes."""
    steps: Annotated[int, Field(ge=1, le=MAX_GRAPH_STEPS)] = 50
    """Number of steps for which a sample without a time axis is presented."""

    readout: Literal["sum", "max", "last"] = "sum"
    """The reduction of each output over the steps. The sum of spikes is their count."""
    classes: list[str | int] | None = None
    """The label of each output. None uses output k for the label k, or else the sorted labels."""
    neurons_per_class: PositiveInt | None = None
    """Number of adjacent outputs that are summed. None is 1, unless network=scnn wrote the file."""
    samples_per_build: PositiveInt = 2000

    is_pretrained = True
    trainer = BatchTrainer
    unused_settings = ("vote", "epochs", "min_showings")

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if self.input_range and self.input_range[0] >= self.input_range[1]:
            raise InputError(f"network.input_range must be [LOW,HIGH]; got {self.input_range}.")
        if self.classes and len(set(map(str, self.classes))) < len(self.classes):
            raise InputError(f"network.classes must not repeat a label; got {self.classes}.")
