"""Figures of the closed-loop networks."""

from collections.abc import Iterator

import numpy as np

from snnexp.environments.arena import TARGET_RADIUS
from snnexp.environments.hand import BALL_CENTRE, compute_joint_positions
from snnexp.environments.plane import to_xy
from snnexp.environments.road import LANE_WIDTH, MAX_OFFSET
from snnexp.networks import Braitenberg, Grasp, LaneFollower
from snnexp.networks.system import Curve, Images, Plot, Result, Trajectory

MAX_EPISODES = 100
FINGER_SPACING = 0.11  # m between the plotted planes of the fingers
UNIT_CIRCLE = np.exp(1j * np.linspace(0, 2 * np.pi, 50))


def build_braitenberg_figures(network: Braitenberg, result: Result) -> Iterator[Plot | Trajectory]:
    """Yield the first trajectory and the paths of all episodes."""
    episodes = result.details["episodes"][:MAX_EPISODES]
    target = {"target": Curve(*to_xy(TARGET_RADIUS * UNIT_CIRCLE).T)}
    caption = (
        "The first episode. Inputs 0 and 2 are the left eye, 1 and 3 the right eye, and 4 fires "
        "while the target is out of view. Outputs 0 and 1 are the left and the right wheel."
    )
    yield Trajectory(caption, "x (m)", "y (m)", episodes[0].path, target, to_scale=True)
    curves = {}
    for name, is_success in ("arrives", True), ("times out", False):
        if paths := [e.path[::5] for e in episodes if e.info["is_success"] == is_success]:
            curves[name] = Curve.from_paths(paths)
    x, y = np.array([episode.path[0] for episode in episodes]).T
    curves |= {"start": Curve(x, y, "dots"), **target}
    caption = f"The paths of the first {len(episodes)} episodes."
    yield Plot("paths", caption, "x (m)", "y (m)", curves, to_scale=True)


def build_lane_figures(
    network: LaneFollower, result: Result
) -> Iterator[Plot | Images | Trajectory | dict]:
    """Yield the first trajectory, its lateral offset, one camera frame and the episode table."""
    episodes, tracks = result.details["episodes"], result.details["tracks"]
    edges = tracks[0].points + 0.5j * LANE_WIDTH * tracks[0].tangents * [[1], [-1]]
    lane = {"lane": Curve.from_paths(to_xy(np.c_[edges, edges[:, 0]]))}
    caption = (
        "The first episode. Inputs are ordered from the left of the image to the right; outputs 0 "
        "and 1 steer left and right."
    )
    yield Trajectory(caption, "x (m)", "y (m)", episodes[0].path, lane, to_scale=True)
    times = np.arange(len(episodes[0].path)) * network.interval / 1000
    limits = Curve(times[[0, -1]], np.outer([1, 1], [MAX_OFFSET, -MAX_OFFSET]), "dashes")
    curves = {"car": Curve(times, episodes[0].traces["offset"]), "a wheel is on a line": limits}
    yield Plot("offset", "The first episode.", "Time (s)", "Left of centre (m)", curves, wide=True)
    brightness, (on, off) = result.details["brightness"], result.details["events"]
    images = {"brightness": brightness, "ON events": on > 0, "OFF events": off > 0}
    yield Images("camera", "The camera after one step. The network receives only events.", images)
    rows = [
        {
            "length (m)": round(track.length),
            "tightest bend (m)": round(track.min_radius, 1),
            "fraction of a lap": episode.info["lap"],
            "mean offset (m)": float(np.abs(episode.traces["offset"]).mean()),
            "greatest offset (m)": float(np.abs(episode.traces["offset"]).max()),
        }
        for episode, track in zip(episodes, tracks, strict=True)
    ]
    yield {"One row per episode.": rows}


def build_grasp_figures(
    network: Grasp, result: Result
) -> Iterator[Plot | Images | Trajectory | dict]:
    """Yield the first episode's fingertips and angles, the weights and the error table."""
    angles, target = result.arrays["angles"][0], result.arrays["demonstrations"][0]
    labels, errors = result.details["labels"], result.details["errors"]
    row, column = np.divmod(np.arange(angles.shape[1]), np.ceil(np.sqrt(angles.shape[1])))
    origins = FINGER_SPACING * (column - 1j * row)
    tips = compute_joint_positions(target)[..., -1] + origins
    scenery = {
        "last pose": Curve.from_paths(
            to_xy(compute_joint_positions(angles[-1]) + origins[:, None])
        ),
        "demonstration": Curve(tips.real, tips.imag, "dashes"),
    }
    if network.ball:
        outlines = BALL_CENTRE + network.ball * UNIT_CIRCLE + origins[:, None]
        scenery["ball"] = Curve.from_paths(to_xy(outlines))
    prefix, path = f"The first episode, '{labels[0]}'.", result.details["episodes"][0].path
    caption = f"{prefix} The tip of each finger in its own plane, from the top left."
    yield Trajectory(caption, "x (m)", "y (m)", path + to_xy(origins), scenery, to_scale=True)
    times = np.arange(len(angles)) * network.interval / 1000
    curves = {"network": Curve(times, angles.mean(axis=2))}
    curves["demonstration"] = Curve(times, target.mean(axis=2), "dashes")
    caption = f"{prefix} One curve per finger."
    yield Plot("closure", caption, "Time (s)", "Mean angle (°)", curves, wide=True)
    weights = zip(("input to fingers", "fingers to output"), result.details["weights"], strict=True)
    caption = "The learned weights divided by their maximum, with one row per source."
    yield Images("weights", caption, {title: w / (w.max() or 1) for title, w in weights})
    rows = [
        {"grasp": str(label), "demonstrations": int(np.sum(labels == label))}
        | {name: float(error[labels == label].mean()) for name, error in errors.items()}
        for label in np.unique(labels)
    ]
    yield {"The root mean square error in degrees. The two means are non-spiking controls.": rows}
