"""network=braitenberg: eight neurons with fixed weights that seek a target, after Braitenberg 1984.

    0, 2  left eye     1, 3  right eye     4  fires while neither eye sees the target
    5  bias            6  left wheel       7  right wheel

2 and 3 each drive the opposite wheel, which turns the vehicle to the target. 4 and 5 drive the
right wheel, which turns it counter-clockwise, until 0 and 1 silence the bias.
"""

from types import ModuleType
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from snnexp.networks.robots.loop import CELL, ClosedLoop, Episodes, Rollout
from snnexp.networks.system import Result, Score
from snnexp.networks.wiring import connect

MIN_DISTANCE = 2.0  # m from the target, at the start


class Braitenberg(ClosedLoop, name="braitenberg"):
    """A two-wheeled vehicle that searches for a target and drives to it."""

    episodes: Episodes = 100
    time_limit: PositiveFloat = 30_000.0
    farthest: Annotated[float, Field(ge=MIN_DISTANCE)] = 6.0
    """Maximum initial distance from the target, in m."""

    max_rate: PositiveFloat = 300.0
    """Maximum rate of an eye neuron, in Hz."""
    saturation: PositiveFloat = 0.1
    """Fraction of an eye's field of view that the target must cover for `max_rate`."""
    weight: NonNegativeFloat = 0.5
    """Weight from an eye to the opposite wheel, in nA."""
    search_weight: NonNegativeFloat = 0.25
    """Weight from neurons 4 and 5 to the right wheel, in nA."""
    inhibition: NonNegativeFloat = 1.0
    """Inhibitory weight from each eye to the bias neuron, in nA."""
    bias: NonNegativeFloat = 0.4
    """Constant current into the bias neuron, in nA."""
    full_speed_rate: PositiveFloat = 150.0
    """Rate of a wheel neuron that gives full speed, in Hz."""

    score = Score("success")
    shares = ("success",)

    def environment(self, data: None) -> Any:
        from snnexp.environments import Arena

        return Arena(self.interval / 1000, MIN_DISTANCE, self.farthest)

    def build(self, sim: ModuleType) -> list[Any]:
        eyes = sim.Population(5, sim.SpikeSourceArray(), label="input")
        bias = sim.Population(1, sim.IF_curr_exp(**CELL, i_offset=self.bias), label="bias")
        wheels = sim.Population(2, sim.IF_curr_exp(**CELL), label="output")
        crossed = np.array([[False, True], [True, False]])
        connect(sim, eyes[2:4], wheels, crossed, self.weight, self.timestep)
        connect(sim, eyes[:2], bias, np.ones((2, 1), bool), self.inhibition, self.timestep, True)
        for source in (eyes[4:], bias):
            connect(sim, source, wheels[1:], None, self.search_weight, self.timestep)
        return [eyes, bias, wheels]

    def sense(self, observation: np.ndarray) -> np.ndarray:
        left, right = np.minimum(observation / self.saturation, 1)
        return self.max_rate * np.array([left, right, left, right, left + right == 0])

    def act(self, rates: np.ndarray) -> np.ndarray:
        return np.minimum(rates / self.full_speed_rate, 1)

    def findings(self, env: Any, episodes: list[Rollout]) -> Result:
        arrived = np.array([episode.info["is_success"] for episode in episodes])
        times = np.array([episode.steps for episode in episodes])[arrived] * self.interval / 1000
        median = float(np.median(times)) if arrived.any() else None
        summary = f"The vehicle reached the target from {arrived.sum()} of {len(arrived)} starts"
        summary += f", in a median of {median:.1f} s." if arrived.any() else "."
        problem = (
            f"{np.sum(~arrived)} episodes timed out. Raise network.time_limit or "
            "network.search_weight, or lower network.saturation if the target is far."
        )
        return Result(
            summary,
            {"success": float(arrived.mean()), "median_seconds": median},
            arrays={"success": arrived},
            problems=[problem] * bool(arrived.mean() < 0.95 and not self.blind),
            details={"episodes": episodes},
        )
