"""The settings of network=lsnn."""

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from snnexp.errors import InputError
from snnexp.networks.classifiers.lsnn.cells import LAG, AdaptiveCells
from snnexp.networks.classifiers.series import SeriesClassifier
from snnexp.networks.network import Fraction, Probability
from snnexp.networks.timeline import LEAD_STEPS
from snnexp.networks.training import EpochTrainer


class LSNNSettings(SeriesClassifier, abstract=True):
    """The settings that the classifier and its optimiser share."""

    rest: NonNegativeFloat = 10.0
    window: PositiveFloat | None = None
    """Length of the final part of a sample whose spikes are read out (ms); None reads all."""

    n_neurons: PositiveInt = 128
    """Number of recurrent neurons."""
    adaptive: Probability = 0.5
    """Fraction of neurons with an adaptive threshold."""
    adaptation: NonNegativeFloat = 0.25
    """Threshold increase per spike (thresholds)."""
    tau_adaptation: PositiveFloat = 700.0
    """Decay time constant of the threshold adaptation (ms)."""
    tau_m: PositiveFloat = 20.0
    """Membrane time constant (ms)."""
    tau_refrac: PositiveFloat = 1.0
    """Refractory period (ms)."""
    drive: PositiveFloat = 1.0
    """RMS potential caused by the input before training (thresholds)."""
    recurrence: NonNegativeFloat = 0.5
    """Spectral radius of the initial recurrent weights (thresholds)."""

    epochs: PositiveInt = 20
    min_showings: NonNegativeInt = 10_000
    draws: PositiveInt = 4
    """Number of input spike realizations per sample; epochs cycle through them."""
    batch_size: PositiveInt = 32
    """Samples per weight update."""
    learning_rate: PositiveFloat = 0.01
    """Peak learning rate of AdamW."""
    dampening: PositiveFloat = 0.3
    """Peak value of the spike pseudo-derivative."""
    target_rate: PositiveFloat = 20.0
    """Firing rate towards which neurons are regularized (Hz)."""
    rate_penalty: NonNegativeFloat = 0.05
    """Weight of the firing rate regularizer in the loss."""
    weight_decay: NonNegativeFloat = 0.01
    """Weight decay of AdamW."""
    dropout: Fraction = 0.1
    """Fraction of neurons hidden from the read-out in each update."""

    trainer = EpochTrainer
    unused_settings = ("vote",)

    @property
    def cells(self) -> AdaptiveCells:
        """The parameters of the recurrent layer."""
        is_adaptive = np.arange(self.n_neurons) < round(self.adaptive * self.n_neurons)
        times = self.tau_m, self.tau_adaptation, self.tau_refrac, self.timestep
        return AdaptiveCells(self.adaptation * is_adaptive, *times)

    @property
    def window_start_step(self) -> int:
        """The first time step of the read-out window."""
        return self.n_steps - round((self.window or self.duration) / self.timestep)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        # The rest must cover the delay and the refractory period of the last spikes.
        refractory_steps = self.cells.compute_step_constants().refractory_steps
        self.validate_steps("rest", LEAD_STEPS + LAG + refractory_steps)
        if self.window is not None:
            self.validate_steps("window")
        if self.window_start_step < 0:
            raise InputError(f"network.window must not exceed network.duration={self.duration:g}.")
        if self.tau_m < self.timestep:
            raise InputError(
                f"network.tau_m must be at least {self.timestep:g}; got {self.tau_m:g}."
            )
