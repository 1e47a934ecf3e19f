"""A vehicle with two wheels and two eyes, on an open floor with a round target at the origin."""

from cmath import polar, rect
from math import asin, pi
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from snnexp.environments.plane import Pose, to_xy

TARGET_RADIUS, BODY_RADIUS = 0.5, 0.25
AXLE_WIDTH, MAX_SPEED = 0.5, 1.0  # m between the wheels; m/s
FIELD_OF_VIEW = pi / 4  # radians from straight ahead, on each side


class Arena(gymnasium.Env):
    """A differential-drive vehicle that must reach a target.

    The observation is the fraction of the left and right fields of view that the target covers. The
    action is the left and right wheel speed, from -1 to 1. Touching the target ends the episode
    with reward 1.

    The initial distance is between `nearest` and `farthest` (m) with a random heading, unless
    `reset(options={"pose": (x, y, heading)})` sets the pose. `seconds` is the step duration.
    """

    def __init__(self, seconds: float = 0.02, nearest: float = 2.0, farthest: float = 6.0) -> None:
        self.seconds, self.distances = seconds, (nearest, farthest)
        self.observation_space = Box(0.0, 1.0, (2,), np.float64)
        self.action_space = Box(-1.0, 1.0, (2,), np.float64)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        direction, heading = self.np_random.uniform(-pi, pi, 2)
        position = rect(self.np_random.uniform(*self.distances), direction)
        x, y, heading = (options or {}).get("pose", (position.real, position.imag, heading))
        self.pose = Pose(complex(x, y), heading)
        return self._get_observation(), self._get_info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        left, right = (MAX_SPEED * self.seconds * np.clip(action, -1, 1)).tolist()
        self.pose = self.pose.advance((left + right) / 2, (right - left) / AXLE_WIDTH)
        info = self._get_info()
        return self._get_observation(), float(info["is_success"]), info["is_success"], False, info

    def _get_observation(self) -> np.ndarray:
        distance, angle = polar(self.pose.to_local(0j))
        radius = asin(TARGET_RADIUS / max(distance, TARGET_RADIUS))
        overlaps = [min(b + radius, FIELD_OF_VIEW) - max(b - radius, 0) for b in (angle, -angle)]
        return np.maximum(overlaps, 0) / FIELD_OF_VIEW

    def _get_info(self) -> dict[str, Any]:
        touching = abs(self.pose.position) <= TARGET_RADIUS + BODY_RADIUS
        return {"xy": to_xy(self.pose.position), "is_success": touching}
