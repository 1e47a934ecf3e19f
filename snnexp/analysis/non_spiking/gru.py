"""A gated recurrent network (Cho et al. 2014) with a linear read-out of its mean state."""

from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils import clip_grad_norm_
from torch.optim.adamw import adamw

from snnexp.networks.classifiers.lsnn.training import ADAM, limit_torch_threads
from snnexp.networks.training import compute_annealing_factor

BATCH_SIZE = 64
LEARNING_RATE, WEIGHT_DECAY = 0.02, 0.01


@limit_torch_threads()
def fit_gru(
    series: np.ndarray,
    y: np.ndarray,
    unit_count: int,
    first_frame: int,
    epochs: int,
    rng: np.random.Generator,
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from series (samples, frames, channels) to class indices.

    The read-out averages the states from `first_frame` on.
    """
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(rng.integers(2**32)))
        gru = torch.nn.GRU(series.shape[2], unit_count, batch_first=True)
        readout = torch.nn.Linear(unit_count, int(y.max()) + 1)

    def compute_scores(batch: np.ndarray) -> torch.Tensor:
        return readout(gru(torch.from_numpy(batch))[0][:, first_frame:].mean(1))

    # The functional AdamW, because the class imports PyTorch's compiler, which takes a second.
    parameters: list[Any] = [*gru.parameters(), *readout.parameters()]
    means, squares = ([torch.zeros_like(p) for p in parameters] for _ in range(2))
    steps = [torch.zeros(()) for _ in parameters]
    options: Any = ADAM | {"weight_decay": WEIGHT_DECAY, "amsgrad": False, "maximize": False}
    batch_count = ceil(len(y) / BATCH_SIZE)
    for epoch in range(epochs):
        for batch, rows in enumerate(np.array_split(rng.permutation(len(y)), batch_count)):
            gru.zero_grad()
            readout.zero_grad()
            cross_entropy(compute_scores(series[rows]), torch.from_numpy(y[rows])).backward()
            clip_grad_norm_(parameters, 1.0)
            rate = LEARNING_RATE * compute_annealing_factor((epoch + batch / batch_count) / epochs)
            with torch.no_grad():
                gradients = [p.grad for p in parameters]
                adamw(parameters, gradients, means, squares, [], steps, lr=rate, **options)

    @limit_torch_threads()
    @torch.no_grad()
    def predict(batch: np.ndarray) -> np.ndarray:
        return compute_scores(batch).argmax(1).numpy()

    return predict
