"""The geometry and the pixel model of an event camera."""

import numpy as np


def compute_ground_points(shape: tuple, height: float, tilt: float, view: float) -> np.ndarray:
    """Return where each pixel of a pinhole camera meets the ground, in m.

    The real part is the distance ahead, and the imaginary part the distance to the left. `tilt` is
    the downward pitch and `view` the horizontal field of view, both in radians.
    """
    rows, columns = shape
    pitch = 2 * np.tan(view / 2) / columns
    down = pitch * (np.arange(rows) - (rows - 1) / 2)[:, None]
    left = pitch * ((columns - 1) / 2 - np.arange(columns))
    ahead, drop = np.cos(tilt) - down * np.sin(tilt), np.sin(tilt) + down * np.cos(tilt)
    return (ahead + 1j * left) * height / drop


class EventPixels:
    """Pixels that emit one event per change of `contrast` in log brightness."""

    def __init__(self, brightness: np.ndarray, contrast: float) -> None:
        self.reference, self.contrast = np.log(brightness), contrast

    def compute_events(self, brightness: np.ndarray) -> np.ndarray:
        """Return the ON and OFF event counts since the previous image, shape (2, ...)."""
        levels = np.trunc((np.log(brightness) - self.reference) / self.contrast)
        self.reference += self.contrast * levels
        return np.array([levels, -levels]).clip(0, 255).astype(np.uint8)
