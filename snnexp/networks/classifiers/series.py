"""The input encoding that the time series classifiers share."""

from collections.abc import Iterable
from math import ceil, prod
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from snnexp.encoders import Encoder
from snnexp.encoders.scaling import compute_robust_range, scale_to_unit_interval
from snnexp.encoders.series import encode_series, replay_series
from snnexp.errors import InputError
from snnexp.networks.classifier import SpikingClassifier
from snnexp.networks.network import TESTING, State, Trial
from snnexp.networks.timeline import Activity

N_CALIBRATION = 200  # training samples that set the range of the values and the input weight


class SeriesClassifier(SpikingClassifier, abstract=True):
    """A classifier of samples whose first axis is time; frames evenly span `duration`."""

    encoder: str | Encoder = "regular"
    duration: PositiveFloat = 300.0
    channels: PositiveInt | None = None
    """Values per frame; None uses the sample shape, and a flat row is a single frame."""
    replay: bool | None = None
    """Whether positive values are replayed as spikes; None does so if all values are 0 or 1."""
    packed_frames: PositiveInt | None = None
    """Number of frames, if samples are binary and packed along time by `numpy.packbits`."""
    max_rate: PositiveFloat = 500.0
    """Input rate for a channel's maximum value (Hz)."""

    remedies: ClassVar[dict[str, str]] = {
        "silent input": "Raise network.max_rate.",
        "too_short": "Lengthen the samples, with dataset.duration where there is one.",
    }

    def fit_input(self, X: np.ndarray) -> None:
        """Initialise `state_` with the value ranges that `stimulus` requires."""
        flat = len(self.sample_shape_) == 1
        channels = self.channels or prod(self.sample_shape_[0 if flat else 1 :])
        if X.shape[1] % channels:
            raise InputError(f"network.channels={channels} does not divide {X.shape[1]} values.")
        values = X.reshape(-1, channels)
        is_series = len(values) > len(X)
        is_raster = bool(self.packed_frames or (is_series and ((X == 0) | (X == 1)).all()))
        replayed = is_raster if self.replay is None else self.replay
        low = high = np.zeros(channels)
        if not replayed:
            low, high = compute_robust_range(values.astype(float))
        self.start({"replayed": np.array(replayed), "low": low, "high": high})

    def start(self, state: State) -> None:
        super().start(state)
        frames = self.n_features_in_ // len(state["low"])
        if self.packed_frames and (frames != ceil(self.packed_frames / 8) or not state["replayed"]):
            raise InputError(
                f"network.packed_frames={self.packed_frames} requires replayed samples of "
                f"{ceil(self.packed_frames / 8)} bytes per channel; got {frames}."
            )
        frames = self.packed_frames or frames
        if state["replayed"] and frames > self.n_steps:
            raise InputError(
                f"{frames:,} frames require one time step each. Set network.duration="
                f"{frames * self.timestep:g}, or lower network.timestep, or raise dataset.step."
            )

    def stimulus(self, trial: Trial) -> Activity:
        if self.state_["replayed"]:
            raster = trial.features.reshape(-1, len(self.state_["low"]))
            if self.packed_frames:
                raster = np.unpackbits(raster.astype(np.uint8), 0, self.packed_frames)
            return {"input": replay_series(raster, self.n_steps, self.timestep)}
        rates = self.max_rate * self.scale_series(trial.features)
        return {
            "input": encode_series(self.encoder_, rates, self.duration, self.timestep, trial.rng)
        }

    def scale_series(self, row: np.ndarray) -> np.ndarray:
        """Return a sample's input strengths from 0 to 1, as (frame, input neuron)."""
        low, high = self.state_["low"], self.state_["high"]
        series = row.reshape(-1, len(low))
        if self.packed_frames:  # the mean over the frames of each byte
            return np.bitwise_count(series.astype(np.uint8)) / np.float32(8)
        if self.state_["replayed"]:
            return series > 0
        fractions = scale_to_unit_interval(series, low, high - low)
        return self.encoder_.spread(fractions)

    def stimuli(self, X: np.ndarray, presentation: int = TESTING) -> Iterable[Activity]:
        """Return the input spikes of each flat sample in `X`."""
        return map(self.stimulus, self.trials(X, np.full(len(X), presentation)))

    @property
    def n_steps(self) -> int:
        """The number of time steps in `duration`."""
        return round(self.duration / self.timestep)

    @property
    def n_inputs_(self) -> int:
        """The number of input neurons."""
        channels = self.state_["low"]
        return len(channels if self.state_["replayed"] else self.encoder_.spread(channels))
