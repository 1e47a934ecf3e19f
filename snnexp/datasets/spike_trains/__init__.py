"""dataset=spikes: recorded spike trains, as spike counts in a few bins or as rasters."""

from math import ceil
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from snnexp.datasets.limits import MAX_FEATURES, MAX_TIME_MS
from snnexp.datasets.notes import logger
from snnexp.datasets.samples import Schema
from snnexp.datasets.spike_trains import binning
from snnexp.datasets.spike_trains.sources import SpikeSource
from snnexp.datasets.spike_trains.trials import fit_end_time
from snnexp.errors import InputError

Count = Annotated[int, Field(ge=1, le=MAX_FEATURES)]


class SpikeTrains(SpikeSource, name="spikes"):
    """Trials as counts of shape (neurons, bins) or, with `step`, rasters of shape (steps, neurons).

    On the command line, a network that replays spikes gets rasters at its time step.
    """

    bins: Count = binning.DEFAULT_BINS
    """Number of equal time bins. Setting it gives counts to every network."""
    step: Annotated[float, Field(ge=0.001, le=MAX_TIME_MS)] | None = None
    """Time step of rasters, in ms. None: the time step of a network that replays spikes."""
    start: Annotated[float, Field(ge=-MAX_TIME_MS, le=MAX_TIME_MS)] = 0.0
    """Start of the first bin or step, in ms after the start of the trial."""
    duration: Annotated[float, Field(gt=0, le=MAX_TIME_MS)] | None = None
    """Total length of the bins or steps, in ms. None fits it to the training trials."""
    channels: Count | None = None
    """Number of neurons, whose ids then count from 0. None uses those that fire in training."""
    keep_counts: bool = False
    """Whether a raster holds the number of spikes in each step, up to 255, instead of 0 or 1."""
    packed: bool | None = False
    """Whether a raster holds 8 steps per byte, for network.packed_frames. None: if the rasters
    exceed 500 MB, which is the command line's default for the networks that have that setting."""

    min_default_step: ClassVar[float] = 0.0  # in ms, for data that is too large at shorter steps

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if self.step is not None and self.bins != binning.DEFAULT_BINS:
            raise InputError("Set either dataset.bins or dataset.step.")
        if self.packed and self.keep_counts:
            raise InputError("Set either dataset.packed or dataset.keep_counts.")

    def fit_schema(self, X: Any, train: np.ndarray) -> Schema:
        neurons = self._fit_neurons(X, train)
        duration = self.duration or fit_end_time(X[row] for row in train) - self.start
        if duration <= 0:
            raise InputError(f"The trials end before dataset.start={self.start:g} ms.")
        schema: Schema = {"neurons": neurons, "matches_ids": True}
        if self.step is None:
            if self.packed or self.keep_counts:
                raise InputError("dataset.packed and dataset.keep_counts require dataset.step.")
            edges = np.linspace(self.start, self.start + duration, self.bins + 1)
            return schema | {"edges": edges.tolist()}
        if (step_count := _count_steps(duration, self.step)) > MAX_FEATURES:
            raise InputError(
                f"A trial has {step_count:,} steps, but the limit is {MAX_FEATURES:,}. "
                "Raise dataset.step, or lower dataset.duration."
            )
        size = step_count * len(neurons)
        is_large = size > MAX_FEATURES or len(X) * size > binning.MAX_UNPACKED_BYTES
        packed = is_large and not self.keep_counts if self.packed is None else self.packed
        raster = {"start": self.start, "step": self.step, "step_count": step_count}
        return schema | {"raster": raster | {"packed": packed, "keep_counts": self.keep_counts}}

    def prepare(self, X: Any, schema: Schema) -> np.ndarray:
        if "neurons" not in schema:
            raise InputError("The model was not trained on dataset=spikes.")
        if raster := schema.get("raster"):
            return self._prepare_rasters(X, schema["neurons"], raster)
        # Models of version 0.1 numbered the neurons of each file by rank, and stored no ids.
        if not schema.get("matches_ids") and any(t.identified_by == "id" for t in X):
            logger.warning(
                "This model matches neurons by rank. Train it again to match them by id."
            )
            X = [trial.rename_ids_to_ranks() for trial in X]
        edges = np.array(schema["edges"])
        bins, start, duration = len(edges) - 1, edges[0], edges[-1] - edges[0]
        requested = self.bins, self.start, self.duration or duration
        if self.step or not np.allclose(requested, (bins, start, duration)):
            raise InputError(f"A saved model keeps dataset.{bins=}, {start=:g} and {duration=:g}.")
        return binning.count_spikes(X, schema["neurons"], edges)

    def _fit_neurons(self, X: Any, train: np.ndarray) -> list[str]:
        trials = (X[row] for row in train)
        fired = {t.neurons[i] for t in trials for i in np.bincount(t.spikes.ids).nonzero()[0]}
        if not fired:
            raise InputError("The training trials have no spikes.")
        if self.channels is None:
            return sorted(fired, key=lambda name: (len(name), name))
        neurons = [str(index) for index in range(self.channels)]
        for name in sorted(fired - set(neurons)):
            raise InputError(
                f"dataset.channels={self.channels} requires neuron ids from 0 to "
                f"{self.channels - 1}; got '{name}'."
            )
        return neurons

    def _prepare_rasters(self, X: Any, neurons: list[str], raster: Schema) -> np.ndarray:
        start, step, step_count = raster["start"], raster["step"], raster["step_count"]
        duration = step * step_count
        requested = self.step or step, self.start, _count_steps(self.duration or duration, step)
        if requested != (step, start, step_count) or self.bins != binning.DEFAULT_BINS:
            settings = f"{step=:g}, {start=:g} and {duration=:g}"
            raise InputError(f"A saved model keeps dataset.{settings}, and has no dataset.bins.")
        edges = start + step * np.arange(step_count + 1)
        return binning.build_rasters(X, neurons, edges, raster["packed"], raster["keep_counts"])


def _count_steps(duration: float, step: float) -> int:
    return max(ceil(round(duration / step, 6)), 1)
