"""Backpropagation through time in PyTorch, with the whole recurrence as one node of the graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils import clip_grad_norm_
from torch.optim.adamw import adamw

from snnexp.errors import InputError
from snnexp.networks.classifiers.lsnn import recurrence
from snnexp.networks.classifiers.lsnn.cells import StepConstants
from snnexp.networks.classifiers.lsnn.settings import LSNNSettings
from snnexp.networks.network import State

PARAMETER_KEYS = ("weights", "readout")
ADAM_STATE_KEYS = ("exp_avg", "exp_avg_sq", "step")
ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "fused": True}
MAX_GRADIENT_NORM = 1.0


@contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Limit PyTorch to one thread; more would change rounding without saving time."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class SpikeCounts(torch.autograd.Function):
    """Spike counts before and from step `window_start`, of shape (sample, 2, cell)."""

    @staticmethod
    def forward(
        context: Any,
        weights: Tensor,
        inputs: np.ndarray,
        step: StepConstants,
        dampening: float,
        window_start: int,
    ) -> Tensor:
        values = weights.detach().numpy()
        trace, counts = recurrence.forward(inputs, values, step, window_start)
        arguments = trace, values, step, dampening, window_start
        context.compute_gradient = partial(recurrence.backward, *arguments)
        return torch.from_numpy(counts)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None, None]:
        gradient = context.compute_gradient(gradients[0].numpy())
        return torch.from_numpy(gradient), None, None, None, None


class BpttOptimiser:
    """Updates the arrays of `state` in place, and stores Adam's state there as "adam.*"."""

    def __init__(self, settings: LSNNSettings, state: State) -> None:
        self.settings, self.step = settings, settings.cells.compute_step_constants()
        parameters = [torch.from_numpy(state[key]).requires_grad_() for key in PARAMETER_KEYS]
        self.weights, self.readout = parameters
        self.adam_state: dict[str, list[Tensor]] = {key: [] for key in ADAM_STATE_KEYS}
        for name, parameter in zip(PARAMETER_KEYS, parameters, strict=True):
            for key in ADAM_STATE_KEYS:
                empty = np.zeros(() if key == "step" else parameter.shape, np.float32)
                array = state.setdefault(f"adam.{name}.{key}", empty)
                self.adam_state[key].append(torch.from_numpy(array))

    @limit_torch_threads()
    def train_batch(
        self, inputs: np.ndarray, y: np.ndarray, learning_rate: float, rng: np.random.Generator
    ) -> int:
        """Apply one update from a batch of rasters; return the prior count of correct answers."""
        settings, labels, counts = self.settings, torch.from_numpy(y), self.count_spikes(inputs)
        features = counts[:, 1] / (settings.n_steps - settings.window_start_step) ** 0.5
        is_correct = ((features @ self.readout).argmax(1) == labels) & features.any(1)
        dropout_mask = torch.from_numpy(rng.random(features.shape) >= settings.dropout)
        scores = features * dropout_mask / (1 - settings.dropout) @ self.readout
        rates = counts.sum(1).mean(0) * (1000 / settings.duration)
        penalty = settings.rate_penalty * (rates / settings.target_rate - 1).square().mean()
        self.weights.grad = self.readout.grad = None
        (cross_entropy(scores, labels) + penalty).backward()
        if not clip_grad_norm_([self.weights, self.readout], MAX_GRADIENT_NORM).isfinite():
            raise InputError(
                "The gradient overflowed in backpropagation through time. Lower network.dampening, "
                "network.recurrence or network.learning_rate."
            )
        self._apply_adamw(learning_rate)
        self.weights.detach()[inputs.shape[2] :].fill_diagonal_(0)  # no self-connections
        return int(is_correct.sum())

    @torch.no_grad()
    def _apply_adamw(self, learning_rate: float) -> None:
        """Use the functional form: the AdamW class imports PyTorch's compiler, which is slow."""
        parameters, (means, squares, steps) = [self.weights, self.readout], self.adam_state.values()
        gradients: list[Any] = [tensor.grad for tensor in parameters]
        options: Any = ADAM | {"lr": learning_rate, "weight_decay": self.settings.weight_decay}
        options |= {"amsgrad": False, "maximize": False}
        adamw(parameters, gradients, means, squares, [], steps, **options)

    def count_spikes(self, inputs: np.ndarray) -> Tensor:
        """Return the differentiable spike counts for a batch of rasters."""
        dampening, window_start = self.settings.dampening, self.settings.window_start_step
        return SpikeCounts.apply(self.weights, inputs, self.step, dampening, window_start)
