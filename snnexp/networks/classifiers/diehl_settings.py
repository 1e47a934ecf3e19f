"""The settings of `DiehlClassifier`, and their validation."""

from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from snnexp.encoders import Encoder
from snnexp.errors import InputError
from snnexp.networks.classifier import SpikingClassifier
from snnexp.networks.neurons import NeuronChoice

TAU_STDP = 20.0  # ms, of the presynaptic and the postsynaptic trace


class DiehlSettings(NeuronChoice, SpikingClassifier, abstract=True):
    """The defaults are those of the variant. `network=diehl_paper` has the published values."""

    encoder: str | Encoder = "regular"
    timestep: PositiveFloat = 0.5
    duration: PositiveFloat = 180.0
    rest: NonNegativeFloat = 20.0

    n_neurons: PositiveInt = 100
    """Number of excitatory neurons, and of inhibitory neurons."""
    tabular: bool | None = None
    """Whether samples are rows of a table; None assumes so for flat rows of up to 200 values.

    A table's rate code uses tuning curves, its training has at least 20 presentations per neuron,
    and its neuron labels take the class frequencies into account.
    """
    norm: Literal["length", "sum"] = "length"
    """The norm to which `rate` and `weight_norm` refer.

    With "sum", a full-scale feature fires at `rate` and a neuron's weights sum to `weight_norm`.
    With "length", both are Euclidean norms, so a neuron's input is its cosine similarity to the
    sample.
    """
    rate: PositiveFloat = 1400.0
    """Scale of the input rates (Hz); see `norm`."""
    weight_norm: PositiveFloat = 0.5
    """Norm of each neuron's input weights; see `norm`."""
    w_max: PositiveFloat = 1.0
    """Maximum input weight (leak conductances)."""
    initial_weights: Literal["shaped", "uniform"] = "shaped"
    """"shaped" scales the random initial weights by each feature's mean intensity."""
    max_input_delay: NonNegativeFloat = 0.0
    """Maximum of the random input delays (ms); 0 uses one time step."""
    min_spikes: NonNegativeInt = 1
    """Output spike count below which a sample is repeated at a higher rate."""
    max_repeats: NonNegativeInt = 4
    """Maximum number of repetitions of a sample."""

    excitation: PositiveFloat = 30.0
    """Weight from an excitatory neuron onto its inhibitory neuron (leak conductances)."""
    inhibition: NonNegativeFloat = 200.0
    """Weight of lateral inhibition (leak conductances)."""
    direct_inhibition: bool = False
    """Whether the excitatory neurons inhibit each other directly, with no inhibitory neurons.

    Inhibition then arrives after one time step, as in the released code, instead of three or more.
    """
    e_rev_inhibition: float = -65.0
    """Inhibitory reversal potential of the excitatory neurons (mV)."""
    clear: bool = True
    """Whether to reset the excitatory neurons by inhibition after each sample."""

    rule: Literal["pair", "triplet"] = "pair"
    """The STDP rule: spike pairs, or nearest-spike triplets as published."""
    learn_on: Literal["auto", "simulator", "host"] = "auto"
    """Where the triplet rule is computed. "auto" selects the simulator if the backend has the rule.

    On the host, weights change after each presentation instead of during it.
    """
    potentiation: PositiveFloat = 0.03
    """STDP potentiation amplitude, as a fraction of w_max."""
    depression: NonNegativeFloat = 0.0
    """STDP depression amplitude, as a fraction of w_max."""
    anneal: PositiveFloat | None = 6.0
    """Number of samples won after which a neuron's learning rate is halved.

    A sample's total update is then independent of its spike count. None keeps the learning rates
    constant, as published.
    """

    v_thresh: float = -52.0
    """Firing threshold before theta is added (mV)."""
    tau_refrac: NonNegativeFloat = 5.0
    """Time for which an excitatory neuron is held at its reset potential after a spike (ms)."""
    theta_initial: float = 0.0
    """Initial value of the adaptive threshold offset theta (mV)."""
    theta_plus: NonNegativeFloat = 5.0
    """Increase of theta per spike (mV)."""
    tau_theta: PositiveFloat | None = None
    """Decay time constant of theta (ms); None uses 5 samples per neuron."""

    n_label: NonNegativeInt | None = 0
    """Training samples presented again, without learning, to assign classes to neurons.

    None uses all samples; 0 uses the spikes recorded during training.
    """

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if self.neuron not in ("lif", "adaptive_lif"):
            raise InputError(
                "network=diehl requires an adjustable threshold and inhibition that shunts: "
                f"network.neuron must be lif or adaptive_lif; got {self.neuron}."
            )
        if self.learn_on == "host" and self.rule != "triplet":
            raise InputError(
                f"network.learn_on=host requires network.rule=triplet; got {self.rule}."
            )
        encoder = Encoder.from_config(self.encoder)
        if encoder.kind == "timing" and self.duration > 2 * TAU_STDP:
            raise InputError(
                f"network=diehl cannot learn encoder={encoder.name} in {self.duration:g} ms: "
                f"its STDP trace decays in {TAU_STDP:g} ms. Use network=diehl_timing."
            )
