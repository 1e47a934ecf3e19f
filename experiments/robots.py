"""The three robots on each simulator, their controls and limits: `python -m experiments.robots`."""

from dataclasses import replace
from typing import Any

import numpy as np

from experiments.common import markdown, publish
from experiments.rules import RATE_RULES
from snnexp.networks import Braitenberg, ClosedLoop, Grasp, LaneFollower
from snnexp.networks.system import Result
from snnexp.report.pages.system import plot_trajectory
from snnexp.report.pages.systems import add_figures

BACKENDS = ("nest", "brian2", "numba")
TEXT = """
# Robots

Written by `python -m experiments.robots`, with seed 0. The defaults were chosen on the starts and
tracks of seeds 100 and 101, and on a validation part of the training demonstrations; none of those
is scored here. Rows that name no backend ran on numba. The figures show seed 1's first episode
on NEST: the darker a neuron's row, the more it fires.

## Braitenberg vehicle

Each start is 2 to 6 m from the target, with any heading, and has 30 s.
"""
LANE = """
## Lane following

Each episode has a random track of its own, about 420 m long, with bends down to a radius of 15 m,
and is driven at 10 m/s, with camera noise of 0.1 Hz. A wheel is on a line at an offset of 1.2 m,
which ends the episode.
"""
GRASP = """
## Grasping

48 synthetic demonstrations of four grasps are taught, and 12 others are scored, by the root mean
square error of 15 joints. The mean of each grasp's training demonstrations, computed without
spikes, is off by {mean_motion_degrees:.1f}°. A replay is the right grasp if it is nearest to that
grasp's mean.
"""


def runs(loop: ClosedLoop, variants: dict[str, dict[str, Any]]) -> dict[str, Result]:
    changes = {name: {"backend": name} for name in BACKENDS} | variants
    return {name: replace(loop, **change).run() for name, change in changes.items()}


def out_of(done: np.ndarray) -> str:
    return f"{done.sum()} of {len(done)}"


def vehicle_row(result: Result) -> dict[str, str]:
    median = result.metrics["median_seconds"]
    return {
        "Reached the target": out_of(result.arrays["success"]),
        "Median time": f"{median:.1f} s" if median else "",
    }


def lane_row(result: Result) -> dict[str, str]:
    return {
        "Full laps": out_of(result.arrays["success"]),
        "Mean share of a lap": f"{result.metrics['laps']:.0%}",
        "Mean offset": f"{result.metrics['mean_offset_m']:.2f} m",
        "Greatest offset": f"{result.metrics['greatest_offset_m']:.2f} m",
    }


def grasp_row(result: Result) -> dict[str, str]:
    return {
        "Learned on the": result.metrics["learned_on"],
        "Error": f"{result.metrics['rmse_degrees']:.1f}°",
        "Untrained": f"{result.metrics['untrained_degrees']:.1f}°",
        "Right grasp": f"{result.metrics['right_grasp']:.0%}",
    }


def table(results: dict[str, Result], row: Any) -> str:
    return markdown([{"Run": name} | row(result) for name, result in results.items()])


def figures() -> dict[str, str]:
    loops = [cls(seed=1, episodes=1) for cls in (Braitenberg, LaneFollower, Grasp)]
    shown = {loop.name: add_figures(loop, loop.run()) for loop in loops}
    return {
        f"robot_{name}": plot_trajectory(found, found.trajectory) for name, found in shown.items()
    }


if __name__ == "__main__":
    vehicle = runs(
        Braitenberg(backend="numba"),
        {
            "no input spikes": {"blind": True},
            "eyes cut from the wheels": {"weight": 0.0},
            "no search: 4 and 5 cut": {"search_weight": 0.0},
        },
    )
    lane = runs(
        LaneFollower(backend="numba", episodes=10),
        {
            "no input spikes": {"blind": True},
            **{f"{speed:g} m/s": {"speed": speed} for speed in (20.0, 30.0)},
            **{f"bends of {radius:g} m": {"tightest": radius} for radius in (10.0, 7.0)},
            **{f"noise of {rate:g} Hz": {"noise": rate} for rate in (1.0, 2.0)},
        },
    )
    grasp = runs(
        Grasp(backend="numba"),
        {
            **{f"`rule={rule}`": {"rule": rule} for rule in RATE_RULES},
            "a primitive for each joint": {"joints": 1},
        },
    )
    publish(
        "robots",
        TEXT,
        table(vehicle, vehicle_row),
        LANE,
        table(lane, lane_row),
        GRASP.format(**grasp["nest"].metrics),
        table(grasp, grasp_row),
        **figures(),
    )
