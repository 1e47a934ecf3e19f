"""network=grasp: grasps as motor primitives learned by association, after Tieck et al. (2017).

    input     the grasp class, its progress, and the touch sensor of each fingertip
    fingers   the closure of each finger
    output    the angle of each joint

The weights from a finger's neurons to its joints' neurons are its primitive, shared by all grasps.
The input weights determine how each grasp uses the primitives. Touch inhibits a finger's joints.
"""

from collections.abc import Iterator
from types import ModuleType
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from snnexp.datasets.motions import Grasps, resample_motion
from snnexp.encoders import Encoder, Population
from snnexp.errors import InputError
from snnexp.networks.plastic import Plastic, PlasticSystem
from snnexp.networks.robots.loop import CELL, ClosedLoop, Episodes, Rollout
from snnexp.networks.system import Result, Score
from snnexp.networks.teacher import build_teacher
from snnexp.networks.timeline import LEAD_STEPS, Activity, Timeline
from snnexp.networks.training import train_online
from snnexp.networks.wiring import build_cluster_mask, connect
from snnexp.plasticity import FOR_SPARSE_CODES, Defaults, RateRule, Stdp
from snnexp.spikes import Spikes

MAX_JOINTS, MAX_GRASPS = 60, 50
POSTURE_DURATION = 50.0  # ms per training posture
TEACHER_WEIGHT, REFLEX_WEIGHT = 1.5, 5.0  # nA
TRAINING_W_MAX = 0.01  # nA, subthreshold
INITIAL_WEIGHT = 1e-7  # on the rule's scale from 0 to 1
CellCount = Annotated[int, Field(ge=6, le=100)]


class PlaceCode(NamedTuple):
    """A Gaussian population code per value, extending slightly beyond the training range."""

    preferred: np.ndarray
    """Preferred values, shape (n_values, n_cells)."""

    @classmethod
    def fit(cls, values: np.ndarray, cells: int) -> "PlaceCode":
        """Return the code that covers `values` of shape (..., n_values) with `cells` neurons
        each."""
        values = values.reshape(-1, values.shape[-1])
        low, span = values.min(axis=0), np.maximum(np.ptp(values, axis=0), 1e-3)
        return cls(low[:, None] + span[:, None] * (np.arange(cells) - 1) / (cells - 3))

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Return the activation (0 to 1) of all neurons for `values` of shape (n_values,)."""
        low, high = self.preferred[:, 0], self.preferred[:, -1]
        code = Population(size=self.preferred.shape[1], width=0.5**0.5)
        return code.spread((values - low) / (high - low))

    def decode(self, rates: np.ndarray, default: np.ndarray) -> np.ndarray:
        """Return each value's centre of mass of `rates`, or `default` where all rates are 0."""
        rates = rates.reshape(self.preferred.shape)
        total, moment = rates.sum(axis=1), (rates * self.preferred).sum(axis=1)
        return np.divide(moment, total, out=default.copy(), where=total > 0)


class Grasp(PlasticSystem, ClosedLoop, name="grasp"):
    """Learns grasps from demonstrations and replays them on a kinematic hand.

    `run((X_train, y_train, X_test, y_test))` takes angles in degrees, shape (n_demonstrations,
    n_frames, n_joints). Joints are ordered by finger, from the knuckle to the tip.
    """

    encoder: str | Encoder = "regular"
    episodes: Episodes = 100
    """Maximum number of episodes. Each replays one held-out demonstration."""
    tau_output: PositiveFloat = 30.0
    epochs: PositiveInt = 1
    """Passes over the training demonstrations."""

    joints: Annotated[int, Field(ge=1, le=MAX_JOINTS)] = 3
    """Joints per finger."""
    duration: Annotated[float, Field(ge=500, le=60_000)] = 2000.0
    """Duration of one grasp, in ms."""
    ball: Annotated[float, Field(ge=0, le=0.05)] = 0.0
    """Radius of a ball in the hand, in m. 0 means no ball."""

    progress_cells: CellCount = 20
    """Input neurons that encode the progress of each grasp class."""
    finger_cells: CellCount = 16
    """Neurons that encode the closure of each finger."""
    joint_cells: CellCount = 12
    """Neurons that encode the angle of each joint."""
    max_rate: PositiveFloat = 200.0
    """Peak rate of the input and teacher neurons, in Hz."""
    weight: NonNegativeFloat = 1.5
    """Sum of one neuron's weights onto the neurons of one finger or joint, in nA."""

    score = Score("rmse_degrees", lower_is_better=True)
    shares = ("right_grasp",)
    traced = ("angles", "depths")
    reads_data = True
    rule_defaults: ClassVar[Defaults] = FOR_SPARSE_CODES | {  # small enough to avoid saturation
        Stdp: {"A_plus": 1e-6, "A_minus": 0.0},
        RateRule: {"learning_rate": 0.001},
    }

    def needs(self) -> set[str]:
        return super().needs() | self.rule_needs()

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if self.duration < 10 * self.interval:
            raise InputError("network.duration must be at least 10 times network.interval.")
        if (self.time_limit or np.inf) < self.duration:
            raise InputError("A grasp is scored as a whole. Remove network.time_limit.")

    def default_dataset(self, dataset: Any) -> Grasps:
        return Grasps(**dataset.get_settings())

    def measure(self, data: Any) -> Result:
        data = Grasps().load() if data is None else data
        if not isinstance(data, tuple | list) or len(data) < 4:
            raise InputError("run() takes one tuple: (X_train, y_train, X_test, y_test).")
        X_train, y_train, X_test, y_test = data[:4]
        if np.shape(X_train)[2:] != np.shape(X_test)[2:]:
            raise InputError("Training and test demonstrations must have the same joints.")
        self.names_ = np.unique(np.r_[y_train, y_test])
        if len(self.names_) > MAX_GRASPS:
            raise InputError(f"The grasp class limit is {MAX_GRASPS}; got {len(self.names_)}.")
        self.train_, test = self._resample_demonstrations(X_train, y_train), (X_test, y_test)
        motions = self.train_[0]
        self.open_ = motions[:, 0].mean(axis=0)
        self.progress_ = PlaceCode.fit(np.array([[0.0], [1.0]]), self.progress_cells)
        self.closure_ = PlaceCode.fit(motions.mean(axis=3), self.finger_cells)
        self.angle_ = PlaceCode.fit(motions.reshape(-1, self.open_.size), self.joint_cells)
        self.weights_ = [INITIAL_WEIGHT * mask for mask in self._build_masks()]
        self.untrained_ = self.run_episodes(self.environment(test))
        self.weights_ = self.train_weights()
        return super().measure(test)

    def _resample_demonstrations(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return angles of shape (demonstration, step, finger, joint) and the class indices."""
        X = np.asarray(X, float)
        if X.ndim != 3 or X.shape[1] < 2 or not 0 < len(X) == len(y) or not np.isfinite(X).all():
            raise InputError(
                "Demonstrations must be finite angles of shape (demonstration, frame, joint) with "
                f"one label each; got {X.shape}. dataset=motions reads one table row per frame."
            )
        if X.shape[2] % self.joints or X.shape[2] > MAX_JOINTS:
            raise InputError(
                f"The demonstrations have {X.shape[2]} joints, but the hand needs a multiple of "
                f"network.joints={self.joints}, up to {MAX_JOINTS}. dataset.ignore "
                "excludes other table columns, such as the time."
            )
        if not 2 * np.pi < (max_angle := np.abs(X).max()) <= 180:
            raise InputError(f"Angles must be in degrees, up to 180; got {max_angle:.3g}.")
        X = resample_motion(X, round(self.duration / self.interval) + 1, axis=1)
        return X.reshape(*X.shape[:2], -1, self.joints), np.searchsorted(self.names_, y)

    def _build_masks(self) -> list[np.ndarray]:
        """Return the masks: every command to every finger, and each finger to its own joints."""
        fingers, commands = len(self.open_), len(self.names_) * self.progress_cells
        joint_mask = build_cluster_mask(fingers, self.finger_cells, self.joints * self.joint_cells)
        return [np.ones((commands, len(joint_mask)), bool), joint_mask]

    def _build_layers(self, sim: ModuleType, n_inputs: int) -> list[Any]:
        cell = sim.IF_curr_exp(**CELL)
        return [
            sim.Population(n_inputs, sim.SpikeSourceArray(), label="input"),
            sim.Population(self.closure_.preferred.size, cell, label="fingers"),
            sim.Population(self.angle_.preferred.size, cell, label="output"),
        ]

    def _encode_command(self, grasp: int, progress: np.ndarray) -> np.ndarray:
        return np.kron(np.arange(len(self.names_)) == grasp, self.progress_.encode(progress))

    def train_weights(self) -> list[np.ndarray]:
        """Force both layers to follow each demonstration, and return the learned weights."""
        masks = self._build_masks()
        with self.session() as sim:
            layers, teachers, plastic = self._build_layers(sim, len(masks[0])), [], []
            for pre, post, mask in zip(layers, layers[1:], masks, strict=False):
                teachers.append(build_teacher(sim, post, TEACHER_WEIGHT, f"{post.label} teacher"))
                settings = INITIAL_WEIGHT, TRAINING_W_MAX, self.timestep, mask
                plastic.append(Plastic(self, sim, pre, post, *settings))
            on_host = self.get_rule_location() == "host"
            timeline = Timeline(sim, layers + teachers, POSTURE_DURATION, None if on_host else [])

            def update_weights(_: Activity, response: Activity) -> None:
                for projection in plastic if on_host else ():
                    projection.learn_from(response)

            for stimuli in self._generate_stimuli():
                batch_size = 1 if on_host else len(stimuli)
                train_online(timeline, stimuli, dict, update_weights, batch_size)
            return [projection.weights for projection in plastic]

    def _generate_stimuli(self) -> Iterator[list[Activity]]:
        """Yield the stimuli of the postures of each presented demonstration."""
        encoder, rng = Encoder.from_config(self.encoder), self.stream("teaching")
        phases = np.linspace(0, 1, round(self.duration / POSTURE_DURATION))[:, None]
        motions, grasps = resample_motion(self.train_[0], len(phases), axis=1), self.train_[1]

        def encode(activations: np.ndarray) -> Spikes:
            span = (round(POSTURE_DURATION / self.timestep) - LEAD_STEPS) * self.timestep
            return encoder.encode(self.max_rate * activations, span, self.timestep, rng)

        for k in np.concatenate([rng.permutation(len(grasps)) for _ in range(self.epochs)]):
            yield [
                {
                    "input": encode(self._encode_command(grasps[k], progress)),
                    "fingers teacher": encode(self.closure_.encode(posture.mean(axis=1))),
                    "output teacher": encode(self.angle_.encode(posture.ravel())),
                }
                for progress, posture in zip(phases, motions[k], strict=True)
            ]

    def environment(self, data: Any) -> Any:
        from snnexp.environments import Hand

        motions, grasps = self._resample_demonstrations(*data)
        self.n_test_ = len(motions)
        return Hand(motions, grasps, len(self.names_), self.interval / 1000, self.ball)

    def get_episode_seeds(self) -> list[int]:
        return list(range(min(self.episodes, self.n_test_)))

    def build(self, sim: ModuleType) -> list[Any]:
        masks, n_fingers = self._build_masks(), len(self.open_)
        inputs, fingers, joints = self._build_layers(sim, len(masks[0]) + n_fingers)
        stages = (
            (inputs[:-n_fingers], fingers, self.finger_cells),
            (fingers, joints, self.joint_cells),
        )
        for (pre, post, cells), mask, learned in zip(stages, masks, self.weights_, strict=True):
            # Normalize, so that rare postures are recalled as strongly as frequent ones.
            rows = learned.reshape(len(learned), -1, cells)
            scaled = rows / np.maximum(rows.sum(axis=2, keepdims=True), INITIAL_WEIGHT)
            connect(sim, pre, post, mask, self.weight * scaled.reshape(mask.shape), self.timestep)
        joint_mask = build_cluster_mask(n_fingers, 1, self.joints * self.joint_cells)
        connect(
            sim,
            inputs[-n_fingers:],
            joints,
            joint_mask,
            REFLEX_WEIGHT,
            self.timestep,
            inhibitory=True,
        )
        return [inputs, fingers, joints]

    def sense(self, observation: dict[str, Any]) -> np.ndarray:
        command = self._encode_command(observation["grasp"], observation["progress"])
        return self.max_rate * np.concatenate([command, observation["touch"]])

    def act(self, rates: np.ndarray) -> np.ndarray:
        angles = self.angle_.decode(rates, self.open_.ravel())
        return np.clip(angles / 180, -1, 1).reshape(self.open_.shape)

    def findings(self, env: Any, episodes: list[Rollout]) -> Result:
        targets, grasps = env.motions[: len(episodes)], env.grasps[: len(episodes)]
        (motions, labels), angles = self.train_, _stack_angles(episodes)
        known, overall = np.unique(labels), motions.mean(axis=0)
        means = {label: motions[labels == label].mean(axis=0) for label in known}
        predictions = {
            "network": angles,
            "untrained network": _stack_angles(self.untrained_),
            "mean of the grasp's demonstrations": np.array([means.get(k, overall) for k in grasps]),
            "mean of all demonstrations": overall[None],
        }
        errors = {name: _compute_rmse(values, targets) for name, values in predictions.items()}
        rmse, untrained, class_mean, overall_mean = (float(e.mean()) for e in errors.values())
        nearest = known[np.argmin([_compute_rmse(angles, m[None]) for m in means.values()], 0)]
        metrics = {
            "rmse_degrees": rmse,
            "untrained_degrees": untrained,
            "mean_motion_degrees": class_mean,
            "right_grasp": float(np.mean(nearest == grasps)),
        }
        summary = (
            f"On {len(episodes)} held-out demonstrations the joint error is {rmse:.1f}°, against "
            f"{untrained:.1f}° untrained and {class_mean:.1f}° for each grasp's mean demonstration."
        )
        if self.ball:
            depth = max(float(episode.traces["depths"].max(initial=0)) for episode in episodes)
            metrics["deepest_touch_m"] = depth
            summary += f" No fingertip went more than {1000 * depth:.1f} mm into the ball."
        is_poor = rmse > class_mean + (overall_mean - class_mean) / 4 + 1
        details = {"episodes": episodes, "labels": self.names_[grasps], "errors": errors}
        return Result(
            summary,
            metrics,
            arrays={"angles": angles, "demonstrations": targets},
            problems=[self._diagnose()] if is_poor and not (self.ball or self.blind) else [],
            details=details | {"weights": self.weights_},
        )

    def _diagnose(self) -> str:
        if any((weights > 0.99).any() for weights in self.weights_):
            return "Weights saturated. Lower rule.A_plus and rule.A_minus, or rule.learning_rate."
        return (
            "The replay is far from the demonstrations. Raise network.weight if the output is "
            "silent, or network.epochs. If grasps bend one finger in different shapes, give each "
            "joint its own primitive with network.joints=1."
        )


def _stack_angles(episodes: list[Rollout]) -> np.ndarray:
    return np.array([episode.traces["angles"] for episode in episodes])


def _compute_rmse(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return the error per episode, excluding the initial posture, which is given."""
    return np.sqrt(((actual - expected)[:, 1:] ** 2).mean(axis=(1, 2, 3)))
