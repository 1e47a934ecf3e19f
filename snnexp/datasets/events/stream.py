"""The events of one file."""

from typing import NamedTuple

import numpy as np

Size = tuple[int, int]  # width and height

SENSOR_ADVICE = "set dataset.sensor=[WIDTH,HEIGHT]"


class EventStream(NamedTuple):
    """Event k is a change of pixel (`x[k]`, `y[k]`) from the top left; an increase if `on[k]`."""

    times: np.ndarray  # µs
    x: np.ndarray
    y: np.ndarray
    on: np.ndarray
    size: Size

    def select_interval(self, start: float, stop: float) -> "EventStream":
        """Return the events in [start, stop) µs, with times relative to `start`."""
        mask = (self.times >= start) & (self.times < stop)
        times = self.times[mask] - int(start)
        return EventStream(times, self.x[mask], self.y[mask], self.on[mask], self.size)
