"""An echo state network (Jaeger 2001): a fixed random reservoir of leaky tanh units."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from snnexp.networks.operations import Operations, Stages, count_linear

FAN_IN = 10  # mean number of recurrent connections per unit
SPECTRAL_RADIUS = 0.9


class Reservoir(NamedTuple):
    """Maps standardized series (samples, frames, channels) to one row of states per sample.

    The states at `frames` are concatenated. `leak` is the fraction of the state that one frame
    replaces.
    """

    input_weights: np.ndarray
    recurrent: sparse.csr_array
    bias: np.ndarray
    leak: float
    frames: range

    def __call__(self, series: np.ndarray) -> np.ndarray:
        state, states = np.zeros((len(self.bias), len(series)), "f4"), []
        for frame in range(series.shape[1]):
            drive = self.input_weights @ series[:, frame].T + self.recurrent @ state + self.bias
            state = state + np.float32(self.leak) * (np.tanh(drive) - state)
            if frame in self.frames:
                states.append(state)
        return np.vstack(states).T

    def count_stages(self, series: np.ndarray) -> Stages:
        """Count the operations per sample. The state is zero only before the first frame."""
        frame_count, unit_count, nonzero = series.shape[1], len(self.bias), self.recurrent.nnz
        dense, effective = frame_count * unit_count**2, (frame_count - 1) * nonzero
        return {
            "input weights": count_linear(series, self.input_weights.T, unit_count),
            "recurrent weights": Operations(
                dense, effective, 0, unit_count**2, nonzero, unit_count
            ),
        }


def build_reservoir(
    channel_count: int, unit_count: int, leak: float, frames: range, rng: np.random.Generator
) -> Reservoir:
    """Draw the weights of a reservoir."""
    fan_in = min(FAN_IN, unit_count)
    input_weights = rng.normal(0, channel_count**-0.5, (unit_count, channel_count)).astype("f4")
    bias = rng.uniform(-0.5, 0.5, (unit_count, 1)).astype("f4")
    # By the circular law, the spectral radius is the standard deviation times sqrt(fan_in).
    weights = rng.normal(0, SPECTRAL_RADIUS / fan_in**0.5, unit_count * fan_in).astype("f4")
    targets, sources = rng.integers(unit_count, size=(2, len(weights)))
    recurrent = sparse.csr_array((weights, (targets, sources)), shape=(unit_count, unit_count))
    return Reservoir(input_weights, recurrent, bias, leak, frames)
