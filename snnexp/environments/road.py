"""A car with an event camera, in a lane between two dashed lines."""

from math import radians, tan
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from snnexp.environments.camera import EventPixels, compute_ground_points
from snnexp.environments.plane import Pose, to_xy
from snnexp.environments.track import Track

LANE_WIDTH, LINE_WIDTH, DASH_LENGTH = 4.0, 0.2, 1.0  # m; gaps are as long as dashes
ASPHALT, PAINT, CONTRAST = 0.2, 0.9, 0.3
CAR_WIDTH, WHEELBASE, MAX_STEERING = 1.6, 2.5, radians(30)  # m, m, radians
MAX_OFFSET = (LANE_WIDTH - CAR_WIDTH) / 2  # at which a wheel touches a line
PIXELS = (24, 64)
GROUND = compute_ground_points(PIXELS, height=2.0, tilt=radians(32), view=radians(90))
PIXEL_WIDTHS = np.abs(GROUND[:, :1] - GROUND[:, 1:2])  # m that a pixel of each row covers sideways
VISIBLE_INDICES = np.arange(24)  # track indices relative to the car


class Road(gymnasium.Env):
    """A car that must complete one lap within its lane.

    The observation is the last step's ON and OFF event counts, shape (polarity, row, column). The
    action steers from full right (-1) to full left (1), and the reward is the progress in m. An
    episode ends after one lap, or when a wheel touches a line.

    Each reset selects a random start and, unless `waypoints` is given, a random track with minimum
    bend radius `tightest` (m). The car is a kinematic bicycle at constant `speed` (m/s). `seconds`
    is the step duration, and `noise` the rate of random events per pixel and polarity (Hz).
    """

    def __init__(
        self,
        seconds: float = 0.02,
        speed: float = 10.0,
        tightest: float = 15.0,
        noise: float = 0.0,
        waypoints: np.ndarray | None = None,
    ) -> None:
        self.stride, self.tightest, self.noise = speed * seconds, tightest, noise * seconds
        self._track = None if waypoints is None else Track(waypoints)
        self.observation_space = Box(0, 255, (2, *PIXELS), np.uint8)
        self.action_space = Box(-1.0, 1.0, (1,), np.float64)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.track = track = self._track or Track.generate_random(self.np_random, self.tightest)
        first = int(self.np_random.integers(len(track.points)))
        self.pose = Pose(track.points[first], float(np.angle(track.tangents[first])))
        self.start = self.along = first * track.spacing
        self.offset = 0.0
        self.pixels = EventPixels(self.render_image(), CONTRAST)
        return np.zeros((2, *PIXELS), np.uint8), self._get_info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        angle = MAX_STEERING * min(max(float(action[0]), -1), 1)
        self.pose = self.pose.advance(self.stride, self.stride * tan(angle) / WHEELBASE)
        indices = round((self.along + self.stride) / self.track.spacing) + np.arange(-4, 5)
        location = complex(self.track.locate(np.array([self.pose.position]), indices)[0])
        progress, self.along, self.offset = location.real - self.along, location.real, location.imag
        events = self.pixels.compute_events(self.render_image())
        count = self.np_random.poisson(self.noise * events.size)
        np.add.at(events.reshape(-1), self.np_random.integers(events.size, size=count), 1)
        info = self._get_info()
        return events, progress, info["is_success"] or abs(self.offset) > MAX_OFFSET, False, info

    def render_image(self) -> np.ndarray:
        """Return the brightness of each pixel. Only the lane segment ahead is rendered."""
        points = self.pose.position + GROUND.ravel() * np.exp(1j * self.pose.heading)
        indices = round(self.along / self.track.spacing) + VISIBLE_INDICES
        location = self.track.locate(points, indices).reshape(PIXELS)
        # The fraction of a pixel that a line covers, across the lane and along it.
        across = _compute_coverage(np.abs(np.abs(location.imag) - LANE_WIDTH / 2), LINE_WIDTH)
        along = _compute_coverage(abs(location.real % (2 * DASH_LENGTH) - DASH_LENGTH), DASH_LENGTH)
        return ASPHALT + (PAINT - ASPHALT) * across * along

    def _get_info(self) -> dict[str, Any]:
        lap = (self.along - self.start) / self.track.length
        done = lap >= 1 and abs(self.offset) <= MAX_OFFSET
        position = to_xy(self.pose.position)
        return {"xy": position, "offset": self.offset, "lap": min(lap, 1), "is_success": done}


def _compute_coverage(distance: np.ndarray, width: float) -> np.ndarray:
    """Return the fraction of a pixel covered by a stripe of `width` centred `distance` away."""
    overlap = np.minimum((width + PIXEL_WIDTHS) / 2 - distance, np.minimum(width, PIXEL_WIDTHS))
    return np.maximum(overlap, 0) / PIXEL_WIDTHS
