"""network=spikeprop: gradient descent through spike times (Bohte, Kok and La Poutré, 2002)."""

from collections.abc import Iterator
from math import sqrt
from typing import ClassVar, Literal

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from snnexp.errors import InputError
from snnexp.networks.classifiers.first_spike.kernels import backpropagate
from snnexp.networks.classifiers.first_spike.network import (
    DIVERGENCE_SYMPTOMS,
    LAYERS,
    LayerSpikes,
    SpikeTimeClassifier,
)
from snnexp.networks.network import State
from snnexp.networks.training import compute_annealing_factor

ADAM_BETA1, ADAM_BETA2 = 0.9, 0.999
REFERENCE_FAN_IN = 600  # synapses per neuron, above which Adam's steps are scaled down


class SpikePropClassifier(SpikeTimeClassifier, name="spikeprop"):
    """A spike time classifier trained by SpikeProp (Bohte, Kok and La Poutré, 2002).

    The terminals between two neurons have fixed, evenly spaced delays; only their weights are
    trained.
    """

    epochs: PositiveInt = 20
    min_showings: NonNegativeInt = 10_000
    batch_size: PositiveInt = 32
    """Samples per weight update."""
    optimiser: Literal["adam", "sgd"] = "adam"
    """"adam" anneals the learning rate to 0; "sgd" keeps it constant."""
    learning_rate: PositiveFloat = 0.02
    """Initial learning rate."""
    jitter: NonNegativeFloat = 1.5
    """Standard deviation of the noise added to input spike times in training (ms)."""
    min_slope: PositiveFloat = 0.05
    """Lower bound of the potential's slope at a spike (thresholds/ms); limits the gradient."""
    revival: NonNegativeFloat = 0.01
    """Gradient that raises the potential of a silent hidden neuron."""
    n_inhibitory: NonNegativeInt | None = None
    """Number of inhibitory hidden neurons; None allows weights of either sign."""

    remedies: ClassVar[dict[str, str]] = {
        **dict.fromkeys(
            DIVERGENCE_SYMPTOMS, "Lower network.learning_rate, or raise network.min_showings."
        ),
        "still_learning": "Raise network.epochs, or for a small table network.min_showings.",
        "below_baseline": "Raise network.fields, network.n_hidden or network.epochs, or lower "
        "network.jitter.",
    }

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if (self.n_inhibitory or 0) >= self.n_hidden:
            raise InputError(f"network.n_inhibitory must be below n_hidden={self.n_hidden}.")

    def initial_state(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> State:
        state = super().initial_state(X, y, n_classes)
        self._constrain_signs()
        return state

    def draw_initial_delays(
        self, shape: tuple[int, int, int], rng: np.random.Generator
    ) -> np.ndarray:
        delays = np.linspace(0, self.max_delay, self.terminals + 1)[1:]
        return np.broadcast_to(delays[:, None], shape).copy()

    def get_delays(self, state: State, layer: str) -> np.ndarray:
        return super().get_delays(state, layer)[:1, :, :1]

    def train_epochs(self, X: np.ndarray, y: np.ndarray, epochs: range) -> Iterator[float]:
        inputs, starts = self.compute_input_steps(X), range(0, len(y), self.batch_size)
        n_updates = epochs.stop * len(starts)
        for epoch in epochs:
            rng, correct_count = self.build_epoch_rng("epoch", epoch), 0
            order = rng.permutation(len(y))
            for update, start in enumerate(starts, epoch * len(starts)):
                rows = order[start : start + self.batch_size]
                batch = self._add_jitter(inputs[rows], rng)
                gradients, outputs = self.compute_gradients(batch, y[rows])
                correct_count += self.count_correct(outputs, y[rows])
                for layer in LAYERS:
                    step = self._compute_update(layer, gradients[layer], update, n_updates)
                    self.state_[f"{layer}.weights"] -= self.learning_rate * step
                self._constrain_signs()
            yield correct_count / len(y)

    def compute_gradients(self, inputs: np.ndarray, y: np.ndarray) -> tuple[State, np.ndarray]:
        """Return the mean loss gradient by layer, and the spike steps of the outputs."""
        hidden, output = self.forward(inputs, self.state_)
        errors = self.compute_errors(output.steps, y)
        d_output, d_hidden_times = self._backward("output", hidden.steps, output, errors)
        d_hidden, _ = self._backward("hidden", inputs, hidden, d_hidden_times)
        return {"hidden": d_hidden / len(y), "output": d_output / len(y)}, output.steps

    def _backward(
        self, layer: str, inputs: np.ndarray, firing: LayerSpikes, d_times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradients for the weights and input times of `layer`, given `d_times`."""
        # A potential that is higher by u crosses the threshold earlier by u over its slope.
        d_potential = -d_times / np.maximum(firing.slopes / self.timestep, self.min_slope)
        # A silent neuron has no spike time, so its potential at the target time is raised.
        silent = firing.steps == self.grid[1]
        target_time = self.early if layer == "hidden" else self.late
        steps = np.where(silent, round(target_time / self.timestep), firing.steps)
        if layer == "hidden":
            d_potential[silent] = -self.revival
        synapses = self.get_synapses(self.state_, layer)
        d_weights, d_steps = backpropagate(inputs, *synapses, *self.grid, steps, d_potential)
        return d_weights, d_steps / self.timestep

    def _add_jitter(self, inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        end = self.grid[1]
        shifted = np.rint(rng.normal(inputs, self.jitter / self.timestep)).clip(0, end)
        return np.where(inputs < end, shifted, end).astype(inputs.dtype)

    def _compute_update(
        self, layer: str, gradient: np.ndarray, update: int, n_updates: int
    ) -> np.ndarray:
        if self.optimiser == "sgd":
            return gradient
        mean, square = self.state_.setdefault(f"{layer}.adam", np.zeros((2, *gradient.shape)))
        mean += (1 - ADAM_BETA1) * (gradient - mean)
        square += (1 - ADAM_BETA2) * (gradient**2 - square)
        bias_correction = sqrt(1 - ADAM_BETA2 ** (update + 1)) / (1 - ADAM_BETA1 ** (update + 1))
        annealing = compute_annealing_factor(update / n_updates)
        scale = self.state_[f"{layer}.unit"] * bias_correction * annealing
        scale *= min(1, sqrt(REFERENCE_FAN_IN / gradient[..., 0].size))
        return scale * mean / (np.sqrt(square) + 1e-8)

    def _constrain_signs(self) -> None:
        if self.n_inhibitory is not None:
            hidden, output = (self.state_[f"{layer}.weights"] for layer in LAYERS)
            inhibitory, excitatory = np.split(output, [self.n_inhibitory])
            np.minimum(inhibitory, 0, out=inhibitory)
            np.maximum(excitatory, 0, out=excitatory)
            np.maximum(hidden, 0, out=hidden)
