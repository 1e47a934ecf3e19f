"""Pattern discrimination from a scalar reward, after the pattern-matching example of SPORE.

Each pattern has a group of output neurons. The groups inhibit each other, and the most active one
is the prediction. All synapses receive the same reward, which is high if the correct group leads.

A critic subtracts each pattern's expected reward. Without it, an easy pattern would always exceed
the rule's baseline, and Hebbian growth on its inputs would dominate a weaker pattern.
"""

from types import ModuleType
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from scipy.special import expit
from tqdm import tqdm

from snnexp.decoders.vote import NO_ANSWER, LabelVote
from snnexp.encoders import Poisson
from snnexp.errors import InputError
from snnexp.networks.network import Probability
from snnexp.networks.plastic import Plastic, PlasticSystem
from snnexp.networks.system import Layer, Result, Score
from snnexp.networks.timeline import LEAD_STEPS, Activity, Timeline
from snnexp.networks.training import train_online
from snnexp.networks.wiring import build_cluster_mask, connect
from snnexp.plasticity import Rule
from snnexp.spikes import concatenate_in_time
from snnexp.utils.memory import validate_memory

CELL = {"tau_m": 20.0, "cm": 1.0, "v_rest": 0.0, "v_reset": 0.0, "v_thresh": 10.0}
CELL |= {"tau_refrac": 5.0, "tau_syn_E": 2.0, "tau_syn_I": 2.0}
NOISE_RATE = 100.0  # Hz, onto each output neuron
N_BLOCKS = 40  # points on the learning curves
RASTER_TRIALS = 6  # test trials in the raster

Rates = Annotated[list[Annotated[float, Field(ge=0, le=1000)]], Field(min_length=1)]


class RewardedPatterns(PlasticSystem, name="reward"):
    """Trains on Poisson presentations of rate patterns, then tests with fixed weights."""

    rule: str | Rule = "reward_stdp"
    shuffle_reward: bool = False
    """Control condition: each trial receives the reward of a random earlier trial."""
    trials: Annotated[int, Field(ge=1, le=10**7)] = 2000
    """Number of training trials."""
    test_trials: Annotated[int, Field(ge=2, le=10**6)] = 200
    """Number of test trials."""

    n_patterns: Annotated[int, Field(ge=2, le=100)] = 2
    """Number of generated patterns."""
    n_inputs: Annotated[int, Field(ge=2, le=100_000)] = 50
    """Number of input neurons for generated patterns."""
    rates: Annotated[list[Rates], Field(min_length=2)] | None = None
    """Explicit patterns in Hz, one row per pattern. Overrides `n_patterns` and `n_inputs`."""
    group_size: Annotated[int, Field(ge=1, le=10_000)] = 10
    """Output neurons per pattern."""
    duration: Annotated[float, Field(gt=0, le=10_000)] = 500.0
    """Presentation time per trial, in ms."""
    rest: Annotated[float, Field(gt=0, le=10_000)] = 100.0
    """Silent period after each trial, in ms."""

    initial_weight: Probability = 0.2
    """Upper bound of the uniformly distributed initial weights, from 0 to 1."""
    drive: PositiveFloat = 3.0
    """Mean depolarization if all weights were 1, in thresholds."""
    noise: NonNegativeFloat = 2.0
    """Weight of the independent Poisson input of each output neuron, in nA."""
    inhibition: NonNegativeFloat = 20.0
    """Total weight from one group onto each neuron of the other groups, in nA."""
    margin: PositiveFloat = 5.0
    """Reward scale in Hz: the reward is logistic(rate lead of the correct group / margin)."""
    critic_rate: Probability = 0.05
    """Learning rate of each pattern's expected reward, per trial."""
    verbose: bool = False
    """Whether to show a progress bar."""

    score = Score()
    shares = ("accuracy", "untrained_accuracy", "connected")
    gives_reward = True

    def needs(self) -> set[str]:
        return {"IF_curr_exp", "SpikeSourceArray", "closed_loop", *self.rule_needs()}

    def validate_parameters(self) -> None:
        super().validate_parameters()
        self.validate_steps("duration")
        self.validate_steps("rest", LEAD_STEPS + 1)
        if self.rates and (len(set(map(len, self.rates))) > 1 or not np.any(self.rates)):
            raise InputError("network.rates must have equal row lengths and a rate above 0.")
        n_patterns, n_inputs = self.build_patterns().shape
        synapses = n_patterns * self.group_size * n_inputs
        validate_memory(f"The history of {synapses:,} synapses", 8 * (N_BLOCKS + 20) * synapses)

    def build_patterns(self) -> np.ndarray:
        """Return the rates in Hz, shape (n_patterns, n_inputs). Generated patterns are sparse."""
        if self.rates:
            return np.array(self.rates, float)
        shape = self.n_patterns, self.n_inputs
        return (60 * self.stream("patterns").gamma(0.2, 0.8, shape)).clip(2, 60)

    def measure(self, data: None) -> Result:
        patterns = self.build_patterns()
        groups = np.arange(len(patterns)).repeat(self.group_size)
        volts_per_weight = CELL["tau_syn_E"] * CELL["tau_m"] * patterns.mean(axis=0).sum() / 1000
        w_max = self.drive * CELL["v_thresh"] * CELL["cm"] / volts_per_weight
        training = self._train_weights(patterns, groups, w_max)
        labels = np.arange(self.test_trials) % len(patterns)
        weights = training["weights"]
        before, after = (self._test_weights(patterns, labels, w_max * w) for w in weights[[0, -1]])
        vote, slot = LabelVote(groups), self.duration + self.rest
        untrained = np.array([vote(response["output"]) for response in before])
        predictions = np.array([vote(response["output"]) for response in after])
        n_spikes = sum(len(response["output"].ids) for response in after)
        is_connected = weights > 0
        grown = (is_connected[1:] & ~is_connected[:-1]).mean(axis=(1, 2))
        retracted = (is_connected[:-1] & ~is_connected[1:]).mean(axis=(1, 2))
        metrics = {
            "accuracy": float(np.mean(predictions == labels)),
            "untrained_accuracy": float(np.mean(untrained == labels)),
            "output_rate_hz": 1000 * n_spikes / len(groups) / len(after) / self.duration,
            "connected": float(is_connected[-1].mean()),
            "turnover": float((grown + retracted)[len(grown) // 2 :].mean()),
            "no_answer": int(np.sum(predictions == NO_ANSWER)),
        }
        summary = (
            f"After {self.trials:,} trials{' with a shuffled reward' * self.shuffle_reward}, "
            f"{metrics['accuracy']:.1%} of {len(labels):,} test trials were correct with "
            f"learning disabled; before training, {metrics['untrained_accuracy']:.1%}."
        )
        layers = {
            label: Layer(size, concatenate_in_time((r[label] for r in after[:RASTER_TRIALS]), slot))
            for label, size in zip(("input", "output"), is_connected[0].shape, strict=True)
        }
        return Result(
            summary,
            metrics,
            layers,
            slot * len(after[:RASTER_TRIALS]),
            arrays=training | {"patterns": patterns, "answers": predictions},
            problems=self._diagnose(metrics),
            details={"grown": grown, "retracted": retracted},
        )

    def _build_populations(self, sim: ModuleType, n_inputs: int, n_outputs: int) -> list[Any]:
        inputs = sim.Population(n_inputs, sim.SpikeSourceArray(), label="input")
        noise = sim.Population(n_outputs, sim.SpikeSourceArray(), label="noise")
        cell = sim.IF_curr_exp(**CELL)
        outputs = sim.Population(n_outputs, cell, initial_values={"v": 0.0}, label="output")
        connect(sim, noise, outputs, None, self.noise, self.timestep)
        n_groups, size = n_outputs // self.group_size, self.group_size
        lateral_mask = ~build_cluster_mask(n_groups, size, size)
        connect(sim, outputs, outputs, lateral_mask, self.inhibition / size, self.timestep, True)
        return [inputs, outputs, noise]

    def _build_stimulus(
        self, rates: np.ndarray, n_outputs: int, rng: np.random.Generator
    ) -> Activity:
        sources = {"input": rates, "noise": np.full(n_outputs, NOISE_RATE)}
        return {
            k: Poisson().encode(v, self.duration, self.timestep, rng) for k, v in sources.items()
        }

    def _train_weights(
        self, patterns: np.ndarray, groups: np.ndarray, w_max: float
    ) -> dict[str, np.ndarray]:
        """Return the correctness and reward per trial, and the weights at each block boundary."""
        shape, rng = (patterns.shape[1], len(groups)), self.stream("training")
        weights = [self.stream("weights").uniform(0, self.initial_weight, shape)]
        correct, rewards = np.zeros(self.trials, bool), np.zeros(self.trials)
        vote, shuffle_rng = LabelVote(groups), self.stream("shuffle")
        expected = np.full(len(patterns), 0.5)

        def build_stimulus(trial: tuple[int, int]) -> Activity:
            return self._build_stimulus(patterns[trial[1]], len(groups), rng)

        def update_weights(trial: tuple[int, int], response: Activity) -> None:
            index, label = trial
            correct[index] = vote(response["output"]) == label
            rewards[index] = self._compute_reward(groups[response["output"].ids], label)
            source = shuffle_rng.integers(max(index, 1)) if self.shuffle_reward else index
            prediction_error = rewards[source] - expected[label]
            expected[label] += self.critic_rate * prediction_error
            plastic.learn_from(response, prediction_error)

        with self.session() as sim:
            inputs, outputs, _ = parts = self._build_populations(sim, *shape)
            plastic = Plastic(self, sim, inputs, outputs, weights[0], w_max, self.timestep)
            timeline = Timeline(sim, parts, self.duration + self.rest, ["input", "output"])
            blocks = np.array_split(np.arange(self.trials), min(N_BLOCKS, self.trials))
            for block in tqdm(blocks, "training", unit=" blocks", disable=not self.verbose):
                trials = ((index, int(rng.integers(len(patterns)))) for index in block)
                train_online(timeline, trials, build_stimulus, update_weights)
                weights.append(plastic.weights)
        return {"correct": correct, "rewards": rewards, "weights": np.array(weights)}

    def _compute_reward(self, votes: np.ndarray, label: int) -> float:
        lead = np.sum(votes == label) - np.bincount(votes[votes != label]).max(initial=0)
        return expit(1000 * lead / self.group_size / self.duration / self.margin)

    def _test_weights(
        self, patterns: np.ndarray, labels: np.ndarray, weights: np.ndarray
    ) -> list[Activity]:
        """Return the responses of a static network to newly drawn spikes."""
        rng = self.stream("test")
        with self.session() as sim:
            inputs, outputs, _ = parts = self._build_populations(sim, *weights.shape)
            connect(sim, inputs, outputs, np.ones(weights.shape, bool), weights, self.timestep)
            timeline = Timeline(sim, parts, self.duration + self.rest, ["input", "output"])
            stimuli = [self._build_stimulus(patterns[k], outputs.size, rng) for k in labels]
            return timeline.show(stimuli)

    def _diagnose(self, metrics: dict[str, Any]) -> list[str]:
        rule = self.get_rule()
        if not rule.rewarded:  # even if the accuracy is high
            choices = " or ".join(f"rule={k}" for k, cls in Rule.choices.items() if cls.rewarded)
            return [
                f"rule={rule.name} ignores the reward, so any success is by chance. Use {choices}."
            ]
        if self.shuffle_reward or metrics["accuracy"] >= 0.9:
            return []
        if metrics["output_rate_hz"] < 1:
            return ["The output rate is below 1 Hz. Raise network.drive or network.noise."]
        alternative = " or rule.temperature" if hasattr(rule, "temperature") else ""
        return [
            "The patterns were not learned. If the reward still increases, raise network.trials; "
            f"if it fluctuates, lower rule.learning_rate{alternative}."
        ]
