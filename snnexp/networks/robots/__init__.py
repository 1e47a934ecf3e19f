"""Networks in a closed loop with a Gymnasium environment.

Environments are imported lazily, so that other commands do not load Gymnasium.
"""

from snnexp.networks.robots.braitenberg import Braitenberg
from snnexp.networks.robots.grasp import Grasp
from snnexp.networks.robots.lane import LaneFollower
from snnexp.networks.robots.loop import ClosedLoop, Rollout

__all__ = ["Braitenberg", "ClosedLoop", "Grasp", "LaneFollower", "Rollout"]
