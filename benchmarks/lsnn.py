"""A training step of the LSNN against snnTorch and plain autograd: `python -m benchmarks.lsnn`."""

from copy import deepcopy
from time import process_time

import numpy as np
import snntorch.surrogate
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from experiments.common import markdown, publish
from snnexp.networks.classifiers.lsnn.cells import LAG, StepConstants
from snnexp.networks.classifiers.lsnn.classifier import LSNNClassifier
from snnexp.networks.classifiers.lsnn.training import BpttOptimiser

CASES = (128, 32), (128, 256), (512, 32), (512, 256)  # cells, and samples a batch
INPUTS, INPUT_RATE, REPEATS = 32, 100, 9
TEXT = f"""
# Training the LSNN against snnTorch

Written by `python -m benchmarks.lsnn`. One update of `network=lsnn` is timed: forwards through 300
steps, the loss, backwards, and AdamW. All start from the same weights, and get the same {INPUTS}
Poisson inputs of {INPUT_RATE} Hz. Times are CPU time in float32 on one core, the best of {REPEATS}.

"Plain PyTorch" is the same model as a loop under autograd. snnTorch {snntorch.__version__} has no
adaptive threshold, so its `RLeaky` cells, with the same pseudo-derivative, have less to do. Both
get their input currents from one matrix product. snnexp's time grows with the cells' rate.
"""


def triangle(excess: Tensor, dampening: float) -> Tensor:
    return dampening * (1 - excess.abs()).clamp(min=0)


def unrolled(weights: Tensor, inputs: np.ndarray, step: StepConstants, dampening: float) -> Tensor:
    """The spikes as (sample, step, cell), with gradients by autograd alone."""
    feeding, recurrent = weights.split([inputs.shape[2], weights.shape[1]])
    currents = (torch.from_numpy(inputs).to(weights) @ feeding).unbind(1)
    potential = adaptation = wait = torch.zeros_like(currents[0])
    spikes, rise = [potential] * LAG, torch.from_numpy(step.increment).to(weights)
    for current in currents:
        potential = step.leak * (potential - spikes[-1]) + current + spikes[-LAG] @ recurrent
        adaptation = step.decay * (adaptation + rise * spikes[-1])
        excess, free = potential / (1 + adaptation) - 1, wait == 0
        fired, slope = free & (excess >= 0), free * triangle(excess.detach(), dampening)
        spikes.append(fired + slope * (excess - excess.detach()))
        wait = torch.where(fired, step.refractory_steps, (wait - 1).clamp(min=0))
    return torch.stack(spikes[LAG:], dim=1)


class Plain(BpttOptimiser):
    def count_spikes(self, inputs: np.ndarray) -> Tensor:
        parts = self.spikes(inputs).tensor_split([self.settings.window_start_step], dim=1)
        return torch.stack([part.sum(1) for part in parts], dim=1)

    def spikes(self, inputs: np.ndarray) -> Tensor:
        return unrolled(self.weights, inputs, self.step, self.settings.dampening)


class Peer(Plain):
    def spikes(self, inputs: np.ndarray) -> Tensor:
        size, dampening = self.settings.n_neurons, self.settings.dampening
        slope = snntorch.surrogate.custom_surrogate(
            lambda excess, gradient, _: gradient * triangle(excess, dampening)
        )
        cells = snntorch.RLeaky(self.step.leak, linear_features=size, spike_grad=slope)
        feeding, recurrent = self.weights.split([INPUTS, size])
        del cells.recurrent.weight
        cells.recurrent.weight, cells.recurrent.bias = recurrent.T, None
        currents = (torch.from_numpy(inputs).float() @ feeding).unbind(1)
        return torch.stack([cells(current)[0] for current in currents], dim=1)


def measure(n_neurons: int, batch_size: int) -> dict[str, object]:
    model, rng = LSNNClassifier(n_neurons=n_neurons), np.random.default_rng(0)
    X = rng.random((batch_size, model.n_steps, INPUTS)) < INPUT_RATE * model.timestep / 1000
    y = np.arange(batch_size) % 10
    model.initialise(X, y)
    seconds = {}
    for name, kind in {"snnexp": BpttOptimiser, "snnTorch": Peer, "Plain PyTorch": Plain}.items():
        trainer, times = kind(model, deepcopy(model.state_)), []
        for _ in range(1 + REPEATS):  # the first may compile
            start = process_time()
            trainer.train_batch(X, y, 1e-6, rng)
            times.append(process_time() - start)
        seconds[name] = min(times)
    spikes = np.mean([len(response[model.output].ids) for response in model.as_trained(X)])
    ours = seconds.pop("snnexp")
    return {
        "Cells": n_neurons,
        "Batch": batch_size,
        "Rate": f"{1000 * spikes / n_neurons / model.duration:.0f} Hz",
        "snnexp": f"{1000 * ours:.0f} ms",
        **{name: f"{1000 * s:.0f} ms ({s / ours:.1f}x)" for name, s in seconds.items()},
    }


if __name__ == "__main__":
    with threadpool_limits(1):
        publish("lsnn_speed", TEXT, markdown([measure(*case) for case in CASES]))
