"""A kinematic hand. Each finger is a chain of joints that bends in a plane of its own."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from snnexp.environments.plane import to_xy

FINGER_LENGTH, TAPER = 0.09, 0.7  # m; length ratio of consecutive bones
JOINT_SPEED, MAX_ANGLE = 360.0, 180.0  # degrees/s; degrees
BALL_CENTRE = 0.075 + 0j  # relative to each knuckle
RELEASE_DISTANCE = 0.003  # m, the hysteresis of the touch sensor


def compute_joint_positions(angles: np.ndarray) -> np.ndarray:
    """Return the complex positions of knuckle, joints and tip for `angles` (..., n_joints).

    Angles are in degrees. The knuckle is at 0; a straight finger points up and bends to the right.
    """
    bones = TAPER ** np.arange(angles.shape[-1])
    rotations = np.exp(-1j * np.radians(angles).cumsum(axis=-1))
    steps = 1j * FINGER_LENGTH * bones / bones.sum() * rotations
    return np.concatenate([np.zeros_like(steps[..., :1]), steps.cumsum(axis=-1)], axis=-1)


class Hand(gymnasium.Env):
    """A hand that must reproduce one of `motions` in each episode.

    `motions` are angles in degrees, shape (motion, frame, finger, joint), with `seconds` between
    frames. `grasps` holds the class index of each motion, and `kinds` is the number of classes.
    Episodes use the motions in order; `reset(seed=k)` selects motion k.

    The observation holds the `grasp` class, its `progress` from 0 to 1, the `angles`, and which
    fingertips `touch` a ball of radius `ball` (m). The ball does not block the fingers. The action
    is the target angles divided by 180 degrees; joint speed is limited. The reward is the negative
    mean squared difference from the motion, which is not observable.
    """

    def __init__(
        self,
        motions: np.ndarray,
        grasps: Sequence[int] | np.ndarray,
        kinds: int,
        seconds: float = 0.02,
        ball: float = 0.0,
    ) -> None:
        self.motions, self.grasps, self.ball = motions, grasps, ball
        self.steps, self.max_change = motions.shape[1] - 1, JOINT_SPEED * seconds
        self.motion_index = -1
        self.action_space = Box(-1.0, 1.0, motions.shape[2:], np.float64)
        self.observation_space = Dict(
            grasp=Discrete(kinds),
            progress=Box(0.0, 1.0, (1,), np.float64),
            angles=Box(-MAX_ANGLE, MAX_ANGLE, motions.shape[2:], np.float64),
            touch=MultiBinary(motions.shape[2]),
        )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.motion_index = (self.motion_index + 1 if seed is None else seed) % len(self.motions)
        self.target = self.motions[self.motion_index]
        self.angles, self.step_count = self.target[0].astype(float), 0
        self.touch = np.zeros(len(self.angles), bool)
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        change = MAX_ANGLE * np.clip(action, -1, 1) - self.angles
        self.angles = self.angles + change.clip(-self.max_change, self.max_change)
        self.step_count += 1
        squared_error = float(np.mean((self.angles - self.target[self.step_count]) ** 2))
        observation, info = self._observe()
        return observation, -squared_error, self.step_count == self.steps, False, info

    def _observe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        tips = compute_joint_positions(self.angles)[:, -1]
        depths = self.ball - np.abs(tips - BALL_CENTRE)
        self.touch = depths > -RELEASE_DISTANCE * self.touch
        observation = {
            "grasp": np.int64(self.grasps[self.motion_index]),
            "progress": np.array([self.step_count / self.steps]),
            "angles": self.angles.copy(),
            "touch": self.touch.astype(np.int8),
        }
        return observation, {"xy": to_xy(tips), "angles": self.angles.copy(), "depths": depths}
