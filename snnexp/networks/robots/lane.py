"""network=lane: a Braitenberg vehicle that follows a lane using only event camera input.

Each input neuron pools the events of one image patch. Patches in the left half excite the neuron
that steers right, and vice versa. Weights decay with the patch's distance from the car's path.
"""

from types import ModuleType
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from snnexp.datasets.base import FileDataset
from snnexp.encoders import Encoder
from snnexp.errors import InputError
from snnexp.networks.robots.loop import CELL, ClosedLoop, Episodes, Rollout
from snnexp.networks.system import Result, Score
from snnexp.networks.wiring import connect

PATCHES = (3, 16)  # rows and columns
WAYPOINTS = {"features": [{"name": "x"}, {"name": "y"}], "shape": [2]}


class LaneFollower(ClosedLoop, name="lane"):
    """`run()` generates one track per episode; `run(waypoints)` takes shape (n_points, 2), in m."""

    encoder: str | Encoder = "regular"
    episodes: Episodes = 5
    speed: Annotated[float, Field(ge=1, le=50)] = 10.0
    """Constant speed of the car, in m/s."""
    tightest: Annotated[float, Field(ge=5, le=50)] = 15.0
    """Minimum bend radius of a random track, in m."""
    noise: Annotated[float, Field(ge=0, le=100)] = 0.1
    """Rate of random events per pixel and polarity, in Hz."""

    events_per_spike: PositiveFloat = 2.0
    """Camera events in a patch per input spike."""
    weight: NonNegativeFloat = 0.5
    """Weight from a patch straight ahead, in nA."""
    falloff: PositiveFloat = 0.7
    """Lateral distance over which the weights decay by a factor e, in m."""
    gain: NonNegativeFloat = 1.4
    """Steering command per unit of (left rate - right rate) / (sum of both rates)."""

    score = Score("laps")
    shares = ("laps", "success")
    traced = ("offset",)
    reads_data = True
    holds_out_data = False

    def default_dataset(self, dataset: Any) -> None:
        return None

    def read(self, dataset: Any) -> np.ndarray:
        if not isinstance(dataset, FileDataset) or dataset.name not in ("table", "arrays"):
            raise InputError(
                f"network={self.name} takes a track as dataset=table dataset.path=FILE, with "
                "columns x and y in metres, or as dataset=arrays. Otherwise tracks are random."
            )
        return dataset.load_for_prediction(WAYPOINTS).X

    def environment(self, data: np.ndarray | None) -> Any:
        from snnexp.environments import Road

        return Road(self.interval / 1000, self.speed, self.tightest, self.noise, data)

    def compute_weights(self) -> np.ndarray:
        """Return the weights (nA) to the left and right steering neurons, shape (n_patches, 2)."""
        from snnexp.environments.road import GROUND

        left = _pool_patches(GROUND.imag) / (GROUND.size / np.prod(PATCHES))
        sides = np.stack([left < 0, left > 0], axis=-1)
        return self.weight * np.exp(-np.abs(left) / self.falloff)[..., None] * sides

    def build(self, sim: ModuleType) -> list[Any]:
        weights = self.compute_weights()
        retina = sim.Population(len(weights), sim.SpikeSourceArray(), label="input")
        cell = sim.IF_curr_exp(**CELL, i_offset=0.25)  # at threshold, to respond to few spikes
        motors = sim.Population(2, cell, label="output")
        connect(sim, retina, motors, np.ones(weights.shape, bool), weights, self.timestep)
        return [retina, motors]

    def sense(self, observation: np.ndarray) -> np.ndarray:
        rate_per_event = 1000 / self.interval / self.events_per_spike
        return _pool_patches(observation.sum(axis=0)) * rate_per_event

    def act(self, rates: np.ndarray) -> np.ndarray:
        left, right = rates
        return np.clip([self.gain * (left - right) / (left + right + 1)], -1, 1)

    def findings(self, env: Any, episodes: list[Rollout]) -> Result:
        from snnexp.environments.road import MAX_OFFSET

        tracks = []
        offsets = [episode.traces["offset"] for episode in episodes]
        for episode in episodes:
            env.reset(seed=episode.seed)
            tracks.append(env.track)
        env.reset(seed=episodes[0].seed)
        camera = {"events": env.step([0.0])[0], "brightness": env.render_image()}
        is_success = np.array([episode.info["is_success"] for episode in episodes])
        laps = np.array([episode.info["lap"] for episode in episodes])
        distances = np.abs(np.concatenate(offsets))
        n_departures = sum(abs(offset[-1]) > MAX_OFFSET for offset in offsets)
        problem = (
            f"The car left the lane in {n_departures} of {len(episodes)} episodes. Lower "
            "network.speed or network.noise, or raise network.gain; the minimum bend radius is "
            f"{min(track.min_radius for track in tracks):.1f} m."
        )
        return Result(
            f"The car finished {is_success.sum()} of {len(episodes)} laps. Its offset from the "
            f"centre was {distances.mean():.2f} m on average, at most {distances.max():.2f} m.",
            {
                "laps": float(laps.mean()),
                "success": float(is_success.mean()),
                "mean_offset_m": float(distances.mean()),
                "greatest_offset_m": float(distances.max()),
            },
            arrays={"success": is_success, "offsets": np.concatenate(offsets)},
            problems=[problem] * bool(n_departures and not self.blind),
            details={"episodes": episodes, "tracks": tracks, **camera},
        )


def _pool_patches(image: np.ndarray) -> np.ndarray:
    """Return the sum of each patch of `image`, column by column from the left."""
    rows, columns = PATCHES
    patches = image.reshape(rows, -1, columns, image.shape[1] // columns)
    return patches.sum(axis=(1, 3)).T.ravel()
