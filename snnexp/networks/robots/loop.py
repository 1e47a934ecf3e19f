"""The closed loop: encode an observation, simulate one interval, and decode an action."""

from collections.abc import Iterator
from itertools import count, islice
from math import exp
from time import perf_counter
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat

from snnexp.encoders import Encoder
from snnexp.errors import InputError
from snnexp.networks.system import Layer, Result, Score, SpikingSystem, Trajectory
from snnexp.spikes import Spikes, concatenate_spikes

if TYPE_CHECKING:
    from gymnasium import Env

RESET_DURATION = 200.0  # ms without input before each episode, for the previous activity to decay
MAX_EPISODE_STEPS = 1_000_000  # maximum steps of an episode without `time_limit`
CELL = {"cm": 0.25, "tau_m": 10.0, "tau_syn_E": 5.0, "tau_syn_I": 5.0, "tau_refrac": 1.0}
CELL |= {"v_rest": -65.0, "v_reset": -65.0, "v_thresh": -55.0}  # 0.25 nA reach the threshold

Episodes = Annotated[int, Field(ge=1, le=1000)]


class Rollout(NamedTuple):
    """The record of one episode."""

    seed: int
    """The seed passed to the environment's `reset`."""
    path: np.ndarray
    """The value of `ClosedLoop.place` initially and after each step."""
    reward: float
    """The total reward."""
    traces: dict[str, np.ndarray]
    """The entries of `info` named in `ClosedLoop.traced`, sampled like `path`."""
    info: dict[str, Any]
    """The environment's last `info`."""
    layers: dict[str, Layer]
    """The recorded spikes. Empty except for the first episode."""
    seconds: float
    """Wall-clock time, in s."""

    @property
    def steps(self) -> int:
        return len(self.path) - 1


class ClosedLoop(SpikingSystem, abstract=True):
    """Base class of controllers. Subclasses define `environment`, `build`, `sense` and `act`."""

    timestep: Annotated[float, Field(gt=0, le=2)] = 1.0
    encoder: str | Encoder = "poisson"
    """The rate code that converts input rates to spikes."""
    episodes: Episodes = 10
    """Number of episodes."""
    interval: PositiveFloat = 20.0
    """Simulated time per environment step, in ms."""
    tau_output: PositiveFloat = 50.0
    """Time constant of the filter that estimates the output rates, in ms."""
    time_limit: PositiveFloat | None = None
    """Maximum episode duration in ms. With None, only the environment ends an episode."""
    blind: bool = False
    """Control condition: the input population receives no spikes."""

    score = Score("reward")
    traced: ClassVar[tuple[str, ...]] = ()
    """The keys of the environment's `info` to record at every step."""

    def environment(self, data: Any) -> "Env":
        """Return the Gymnasium environment. `data` is None unless `reads_data` is true."""
        raise NotImplementedError

    def build(self, sim: ModuleType) -> list[Any]:
        """Return the populations to record.

        They must include a SpikeSourceArray labelled "input" and a population labelled "output".
        """
        raise NotImplementedError

    def sense(self, observation: Any) -> np.ndarray:
        """Return the input rates in Hz, shape (n_inputs,)."""
        raise NotImplementedError

    def act(self, rates: np.ndarray) -> Any:
        """Return the action for the filtered output `rates` in Hz, shape (n_outputs,)."""
        raise NotImplementedError

    def place(self, observation: Any, info: dict[str, Any]) -> np.ndarray:
        """Return the coordinates to plot, shape (2,) or (n_points, 2).

        The default is `info["xy"]` if present, and otherwise the first two observed values.
        """
        if "xy" in info:
            return info["xy"]
        return np.resize([*islice(_flatten_observation(observation), 2)], 2)

    def findings(self, env: "Env", episodes: list[Rollout]) -> Result:
        """Return the result of `episodes`. `measure` adds the spikes and the real-time factor."""
        rewards = np.array([episode.reward for episode in episodes])
        return Result(
            f"The reward in {len(episodes)} episodes is {rewards.mean():.4g} on average, "
            f"from {rewards.min():.4g} to {rewards.max():.4g}.",
            {"reward": float(rewards.mean())},
            trajectory=Trajectory("The first episode.", "x", "y", episodes[0].path),
        )

    def needs(self) -> set[str]:
        return {"closed_loop"}

    def validate_parameters(self) -> None:
        super().validate_parameters()
        self.validate_steps("interval")
        encoder = Encoder.from_config(self.encoder)
        if encoder.kind != "rate":
            raise InputError(
                f"network={self.name} cannot use encoder={encoder.name}: it requires a rate code."
            )

    def measure(self, data: Any) -> Result:
        with self.environment(data) as env:
            episodes = self.run_episodes(env)
            result = self.findings(env, episodes)
        steps = np.array([episode.steps for episode in episodes])
        factor = int(steps.sum()) * self.interval / 1000 / sum(e.seconds for e in episodes)
        arrays = {
            "steps": steps,
            "rewards": np.array([episode.reward for episode in episodes]),
            "paths": np.concatenate([episode.path for episode in episodes]),
        }
        return result._replace(
            summary=f"{result.summary} The loop ran at {factor:.3g} times real time.",
            metrics={**result.metrics, "real_time_factor": factor, "episodes": len(episodes)},
            layers=episodes[0].layers,
            duration=episodes[0].steps * self.interval,
            arrays={**arrays, **result.arrays},
        )

    def get_episode_seeds(self) -> list[int]:
        """Return the environment seed of each episode."""
        return self.stream("episodes").integers(2**31, size=self.episodes).tolist()

    def run_episodes(self, env: "Env") -> list[Rollout]:
        """Build the network and run all episodes in `env`."""
        with self.session() as sim:
            controller = Controller(self, sim)
            return [self._run_episode(env, controller, seed) for seed in self.get_episode_seeds()]

    def _run_episode(self, env: "Env", controller: "Controller", seed: int) -> Rollout:
        path: list[np.ndarray] = []
        traces: dict[str, list[np.ndarray]] = {key: [] for key in self.traced}

        def record_step() -> None:  # copies, because an environment may reuse its arrays
            path.append(np.array(self.place(observation, info), float))
            for key, trace in traces.items():
                trace.append(np.array(info[key]))

        (observation, info), total = env.reset(seed=seed), 0.0
        record_step()
        if path[0].shape[-1:] != (2,):
            raise InputError(f"place() must return x and y, not an array of shape {path[0].shape}.")
        controller.reset()
        start_time = perf_counter()
        for step in count(1):
            action = self.act(controller.run_interval(self.sense(observation)))
            if (shape := env.action_space.shape) is not None and np.shape(action) != shape:
                raise InputError(
                    f"act() must return an action in {env.action_space}, not {action}."
                )
            observation, reward, terminated, truncated, info = env.step(action)
            record_step()
            total += float(reward)
            if terminated or truncated or step * self.interval >= (self.time_limit or np.inf):
                break
            if step == MAX_EPISODE_STEPS and self.time_limit is None:
                raise InputError(f"An episode exceeded {step:,} steps. Set network.time_limit.")
        seconds, arrays = perf_counter() - start_time, {k: np.array(v) for k, v in traces.items()}
        return Rollout(seed, np.array(path), total, arrays, info, controller.take_layers(), seconds)


def _flatten_observation(observation: Any) -> Iterator[float]:
    """Yield the numbers in `observation`, flattening nested Dict and Tuple spaces."""
    if isinstance(observation, dict | tuple):
        for part in observation.values() if isinstance(observation, dict) else observation:
            yield from _flatten_observation(part)
    elif not isinstance(observation, str):
        yield from np.ravel(observation)


class Controller:
    """A built network that maps input rates to output rates, one interval at a time."""

    def __init__(self, loop: ClosedLoop, sim: ModuleType) -> None:
        self.loop, self.sim, self.rng = loop, sim, loop.stream("input")
        self.encoder = Encoder.from_config(loop.encoder)
        self.recorded = {p.label: p for p in loop.build(sim) or () if hasattr(p, "celltype")}
        if not {"input", "output"} <= self.recorded.keys():
            raise InputError(
                "build() must return populations labelled 'input' and 'output', "
                f"but its labels are {list(self.recorded)}."
            )
        if not all(isinstance(part, sim.Population) for part in self.recorded.values()):
            raise InputError("build() must return whole populations, not slices of them.")
        self.input, self.output = self.recorded["input"], self.recorded["output"]
        if not isinstance(self.input.celltype, sim.SpikeSourceArray):
            raise InputError("The population labelled 'input' must be a SpikeSourceArray.")
        for population in self.recorded.values():
            population.record("spikes")

    def reset(self) -> None:
        """Simulate without input, and reset the output filter."""
        self.start = self.now = self.sim.run(RESET_DURATION)
        self.output.take_spikes()
        self.rates, self.fired = np.zeros(self.output.size), list[Spikes]()

    def run_interval(self, rates: np.ndarray) -> np.ndarray:
        """Simulate one interval at the input `rates`, and return the output rates (Hz)."""
        loop, rates = self.loop, np.ravel(rates)
        if rates.size != self.input.size or not 0 <= rates.min() <= rates.max() < np.inf:
            raise InputError(
                f"sense() must return a finite rate of 0 or more for each of the {self.input.size} "
                f"input neurons, not {np.array2string(rates, threshold=10)}."
            )
        if not loop.blind:
            spikes = self.encoder.encode(rates, loop.interval, loop.timestep, self.rng)
            self.input.feed(spikes.shifted(self.now + loop.timestep))
        self.now = self.sim.run(loop.interval)
        ids, times = fired = self.output.take_spikes()
        if self.recorded:
            self.fired.append(fired)
        increments = np.bincount(ids, np.exp((times - self.now) / loop.tau_output), len(self.rates))
        decay = exp(-loop.interval / loop.tau_output)
        self.rates = decay * self.rates + increments * (1000 / loop.tau_output)
        return self.rates.copy()  # `act` may modify it in place

    def take_layers(self) -> dict[str, Layer]:
        """Return the spikes since `reset`, and stop recording all but the output."""
        layers = {}
        for label, population in self.recorded.items():
            if population is self.output:
                ids, times = concatenate_spikes(self.fired)
            else:
                ids, times = population.take_spikes()
                population.record(None)
            selected = times > self.start
            spikes = Spikes(ids[selected], times[selected] - self.start)
            layers[label] = Layer(population.size, spikes)
        self.recorded = {}
        return layers
