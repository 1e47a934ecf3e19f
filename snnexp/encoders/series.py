"""Encoding of time series with shape (frames, channels)."""

import numpy as np

from snnexp.encoders.encoder import Encoder, round_to_grid
from snnexp.errors import InputError
from snnexp.spikes import Spikes

OVERSAMPLING = 16  # grid points per time step while spikes are drawn


def replay_series(raster: np.ndarray, steps: int, timestep: float) -> Spikes:
    """Return one spike per positive value of `raster`, at the start of its frame.

    The frames are distributed over `steps` time steps, which must be at least the frame count.
    """
    frames, ids = np.divmod(np.flatnonzero(raster > 0), raster.shape[1])
    return Spikes(ids, frames * steps // len(raster) * timestep)


def encode_series(
    encoder: Encoder, rates: np.ndarray, duration: float, timestep: float, rng: np.random.Generator
) -> Spikes:
    """Return spikes in [0, duration) ms for time-varying `rates` (frames, channels) in Hz.

    Each channel is encoded at its mean rate, and its time axis is then rescaled by its cumulative
    rate. By the time-rescaling theorem, a Poisson or gamma process remains one.
    """
    (n_frames, n_channels), steps = rates.shape, round(duration / timestep)
    if n_frames == 1:
        return encoder.encode(rates[0], duration, timestep, rng)
    if encoder.kind == "timing":
        raise InputError(
            f"encoder={encoder.name} is a timing code and cannot follow a series. Use a rate code, "
            "or present all frames at once by setting network.channels to the values per sample."
        )
    ids, times = encoder.encode(rates.mean(axis=0), duration, timestep / OVERSAMPLING, rng)
    totals = np.vstack([np.zeros(n_channels), rates.cumsum(axis=0, dtype=float)])
    # One increasing curve holds all channels: channel c covers the interval from c to c + 1.
    cumulative = np.arange(n_channels) + totals / np.where(totals[-1] > 0, totals[-1], 1)
    edges = np.tile(np.linspace(0, steps, n_frames + 1), n_channels)
    positions = ids + (times + timestep / OVERSAMPLING / 2) / duration
    return round_to_grid(ids, np.interp(positions, cumulative.T.ravel(), edges), duration, timestep)
