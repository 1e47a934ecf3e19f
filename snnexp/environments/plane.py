"""Motion in the plane. A point is a complex number, and angles run counter-clockwise."""

from cmath import rect
from math import pi
from typing import Any, NamedTuple

import numpy as np


class Pose(NamedTuple):
    """A position (m) and a heading (radians)."""

    position: complex
    heading: float

    def advance(self, distance: float, turn: float) -> "Pose":
        """Return the pose after an arc of length `distance` that changes the heading by `turn`."""
        chord = distance * float(np.sinc(turn / (2 * pi)))
        return Pose(self.position + rect(chord, self.heading + turn / 2), self.heading + turn)

    def to_local(self, points: Any) -> Any:
        """Return `points` as the distance ahead (real) and to the left (imaginary)."""
        return (points - self.position) * rect(1, -self.heading)


def to_xy(points: complex | np.ndarray) -> np.ndarray:
    """Convert complex `points` to real coordinates of shape (..., 2)."""
    return np.array(points, complex)[..., None].view(float)
