"""Recorded spike trains for the networks that replay spikes, at the network's time step."""

from collections.abc import Collection
from math import ceil

from snnexp.datasets import Dataset, Schema, SpikeTrains
from snnexp.errors import InputError
from snnexp.networks import NirClassifier, SpikingClassifier
from snnexp.networks.classifiers.series import SeriesClassifier


def request_rasters(dataset: Dataset, model: SpikingClassifier, explicit: Collection[str]) -> None:
    """Set `dataset` to give rasters to a new `model`, unless the `explicit` keys set its bins."""
    if not isinstance(dataset, SpikeTrains):
        return
    is_series = isinstance(model, SeriesClassifier)
    if dataset.packed is not False and not is_series:
        raise InputError(f"network={model.name} cannot use dataset.packed.")
    if not (is_series or isinstance(model, NirClassifier)) or "dataset.bins" in explicit:
        return
    dataset.step = dataset.step or max(float(model.timestep), dataset.min_default_step)
    if is_series and "dataset.packed" not in explicit:
        dataset.packed = None


def match_rasters(model: SpikingClassifier, schema: Schema, explicit: Collection[str]) -> None:
    """Set a new `model` to replay the rasters of `schema`, in real time unless set otherwise."""
    if not (raster := schema.get("raster")) or not isinstance(model, SeriesClassifier):
        return
    if raster["packed"]:
        model.packed_frames = raster["step_count"]
    if "network.duration" not in explicit:
        steps = ceil(round(raster["step_count"] * raster["step"] / model.timestep, 6))
        model.duration = round(steps * float(model.timestep), 9)
    model.validate_parameters()
