"""dataset=events: event camera recordings, cropped, pooled and binned in time."""

from collections.abc import Iterator
from itertools import chain
from math import ceil, prod
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt

from snnexp.datasets.clips import ClipDataset
from snnexp.datasets.events.files import SUFFIXES, read_events
from snnexp.datasets.events.intervals import Interval, has_label_files, list_intervals
from snnexp.datasets.events.stream import SENSOR_ADVICE, EventStream
from snnexp.datasets.limits import MAX_TIME_MS, validate_array_size
from snnexp.datasets.notes import logger
from snnexp.datasets.samples import Samples
from snnexp.errors import InputError

PixelCount = Annotated[int, Field(ge=1, le=2**16)]
Duration = Annotated[float, Field(ge=0.001, le=MAX_TIME_MS)]

DEFAULT_MAX_SIDE = 20  # pixels, after pooling
SAMPLE_DURATION = 300.0  # ms: N-MNIST's three saccades
ADVICE = "Raise dataset.pool or dataset.step, or set dataset.crop or dataset.duration."


class Events(ClipDataset, name="events"):
    """Binary samples of shape (steps, height, width, 2); the last axis holds off and on events."""

    crop: Annotated[list[NonNegativeInt], Field(min_length=4, max_length=4)] | None = None
    """Region [left, top, width, height] in pixels. None uses the whole sensor."""
    pool: PixelCount | None = None
    """Side of the square of pixels that is merged into one. None leaves at most 20 per side."""
    start: Annotated[float, Field(ge=0, le=MAX_TIME_MS)] = 0.0
    """Start of the first step, in ms."""
    duration: Duration | None = None
    """Length in ms. None: 300 for samples, and the full length of a single recording."""
    step: Duration = 1.0
    """Length of a time step, in ms."""
    sensor: Annotated[list[PixelCount], Field(min_length=2, max_length=2)] | None = None
    """Sensor [width, height] in pixels for files that store none. None: 34 by 34 for .bin."""
    keep_counts: bool = False
    """Whether a sample holds the number of events, up to 255, instead of 0 or 1."""

    suffixes = SUFFIXES
    schema_settings = ("crop", "pool", "duration", "step", "keep_counts")

    def recording(self) -> np.ndarray:
        """Return the event counts of the single file `path`, of shape (steps, height, width, 2)."""
        self.validate_parameters()
        if not self.source.is_file():
            raise InputError(f"dataset.path must be one recording; got the directory {self.path}.")
        stream = self._read_stream(self.source, self.path)
        length = max(stream.times.max() / 1000 - self.start, 0) + 0.001  # to 1 µs past the last
        shape = self._compute_shape(stream, min(self.duration or length, length))
        validate_array_size(self.path, shape[0], prod(shape[1:]), 4, ADVICE)
        counts = np.zeros(shape, np.uint32)
        np.add.at(counts.reshape(-1), self._compute_indices(stream, shape), 1)
        self._log_dropped_events(
            len(stream.times), int(counts.sum()), int(np.count_nonzero(counts))
        )
        return counts

    def list_files(self, root: Path, labelled: bool) -> Samples:
        if self.label_by is None and has_label_files(root):
            return list_intervals(root, labelled, self.group_by, self.test_by)
        return super().list_files(root, labelled)

    def decode_files(self, files: list[Any], names: list[str]) -> np.ndarray:
        if not files:
            raise InputError(f"The label files of {self.path} have no interval.")
        streams = self._read_samples(files, names)
        first = next(streams)
        shape = self._compute_shape(first, self.duration or SAMPLE_DURATION)
        validate_array_size(self.path, len(files), prod(shape), 1, ADVICE)
        X, read_count, kept_count = np.zeros((len(files), prod(shape)), np.uint8), 0, 0
        for row, (stream, name) in enumerate(zip(chain([first], streams), names, strict=True)):
            if stream.size != first.size:
                raise InputError(
                    f"{name} has {stream.size} pixels; expected {first.size}. If the files do not "
                    f"name their sensor, {SENSOR_ADVICE}."
                )
            X[row, indices := self._compute_indices(stream, shape)] = 1
            if self.keep_counts:
                cells, counts = np.unique(indices, return_counts=True)
                X[row, cells] = counts.clip(max=255)
            read_count, kept_count = read_count + len(stream.times), kept_count + len(indices)
        spike_count = X.sum() if self.keep_counts else np.count_nonzero(X)
        self._log_dropped_events(read_count, kept_count, int(spike_count))
        return X.reshape(len(X), *shape)

    def _read_samples(
        self, files: list[Path | Interval], names: list[str]
    ) -> Iterator[EventStream]:
        """Yield the events of each sample. Consecutive intervals share one reading of a file."""
        path = None
        for file, name in zip(files, names, strict=True):
            if isinstance(file, Path):
                yield self._read_stream(file, name)
                continue
            if file.path != path:
                path, file_name = file.path, name.rpartition(":")[0]
                recording = self._read_stream(file.path, file_name, keep_clock=True)
            if not len((stream := recording.select_interval(file.start, file.stop)).times):
                logger.warning(f"The interval {name} has no events.")
            yield stream

    def _read_stream(self, file: Path, name: str, keep_clock: bool = False) -> EventStream:
        size = (self.sensor[0], self.sensor[1]) if self.sensor else None
        return read_events(file, name, size, keep_clock)

    def _get_region(self, stream: EventStream) -> tuple[int, int, int, int, int]:
        """Return the left, top, width and height of the crop, and the pooling factor."""
        left, top, width, height = self.crop or (0, 0, *stream.size)
        if not (0 < width <= stream.size[0] - left and 0 < height <= stream.size[1] - top):
            raise InputError(f"dataset.crop={self.crop} must lie within the sensor {stream.size}.")
        return left, top, width, height, self.pool or ceil(max(width, height) / DEFAULT_MAX_SIDE)

    def _compute_shape(self, stream: EventStream, duration: float) -> tuple[int, int, int, int]:
        _, _, width, height, pool = self._get_region(stream)
        return ceil(round(duration / self.step, 6)), ceil(height / pool), ceil(width / pool), 2

    def _compute_indices(self, stream: EventStream, shape: tuple[int, ...]) -> np.ndarray:
        """Return the flat index in a sample of each event within the crop and duration."""
        left, top, width, height, pool = self._get_region(stream)
        x, y = stream.x.astype(np.int64) - left, stream.y.astype(np.int64) - top
        steps = np.floor((stream.times / 1000 - self.start) / self.step + 1e-7).astype(np.int64)
        mask = (x >= 0) & (x < width) & (y >= 0) & (y < height) & (steps >= 0) & (steps < shape[0])
        coordinates = steps[mask], y[mask] // pool, x[mask] // pool, stream.on[mask].astype(int)
        return np.ravel_multi_index(coordinates, shape)

    def _log_dropped_events(self, read_count: int, kept_count: int, spike_count: int) -> None:
        if not kept_count:
            raise InputError("No event lies within dataset.crop, dataset.start and its duration.")
        if spike_count < read_count:
            logger.warning(
                f"Of {read_count:,} events, {1 - kept_count / read_count:.1%} lie outside the "
                f"crop or duration, and {(kept_count - spike_count) / read_count:.1%} share a "
                "spike with another event of the same step, polarity and pooled pixel."
            )
