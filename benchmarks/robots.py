"""The closed loops' speed on each backend: `python -m benchmarks.robots`."""

from collections import Counter
from dataclasses import replace
from time import perf_counter

import numpy as np

from experiments.common import markdown, publish
from snnexp.networks import Braitenberg, ClosedLoop, Grasp, LaneFollower
from snnexp.spikes import Spikes

BACKENDS, REPEATS, STEPS = ("numba", "nest", "brian2"), 3, 500
LOOPS = [Braitenberg(episodes=5), LaneFollower(episodes=1), Grasp()]
FACTORS = f"""
# Speed of the closed loops

Written by `python -m benchmarks.robots`. `real_time_factor` is simulated time over wall-clock time,
on one core, from an episode's first step to its last. It includes the environment, but not building
or teaching. Each is the best of {REPEATS} runs: 5 starts, one lap, and 12 grasps.
"""
CALLS = f"""
Microseconds for each call of a 20 ms control step, the mean of {STEPS}, in the lane follower's
network with one spike into each of its 48 inputs.
"""


def factor(loop: ClosedLoop, backend: str) -> str:
    runs = (replace(loop, backend=backend).run() for _ in range(REPEATS))
    return f"{max(result.metrics['real_time_factor'] for result in runs):.1f}"


def calls(backend: str) -> dict[str, str]:
    loop, seconds = LaneFollower(backend=backend), Counter()
    with loop.session() as sim:
        retina, motors = loop.build(sim)
        motors.record("spikes")
        ids, now = np.arange(retina.size), sim.run(loop.interval)
        for _ in range(STEPS):
            spikes, start = Spikes(ids, now + 1 + ids % loop.interval), perf_counter()
            retina.feed(spikes)
            fed = perf_counter()
            now = sim.run(loop.interval)
            ran = perf_counter()
            motors.take_spikes()
            seconds.update(feed=fed - start, run=ran - fed, take_spikes=perf_counter() - ran)
    return {f"`{name}`": f"{1e6 * total / STEPS:.0f}" for name, total in seconds.items()}


if __name__ == "__main__":
    factors = [{"Backend": b} | {loop.name: factor(loop, b) for loop in LOOPS} for b in BACKENDS]
    costs = [{"Backend": backend} | calls(backend) for backend in BACKENDS]
    publish("robots_speed", FACTORS, markdown(factors), CALLS, markdown(costs))
