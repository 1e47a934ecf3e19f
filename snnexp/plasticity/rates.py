"""Hebbian rules on firing rates, which the host computes from each episode's spikes."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from snnexp.plasticity.rule import Defaults, Episode, Memory, Rule

# Used for settings that are None in both the rule and the network's `rule_defaults`.
LEARNING_RATE, DECAY, THRESHOLD = 1.0, 0.1, 0.3

Level = PositiveFloat | Literal["mean"]  # "mean": the population mean of each episode


class RateRule(Rule, abstract=True):
    """Base class of the rules dw/dt = learning_rate * (drive - forgetting * w)."""

    learning_rate: PositiveFloat | None = None
    """Learning rate, per second. None selects the network's default, or 1."""
    unit_rate: PositiveFloat = 50.0
    """Firing rate that corresponds to an activity of 1, in Hz."""
    forgetting: NonNegativeFloat = 0.0
    """Weight decay coefficient. If positive, a weight converges to mean drive / forgetting."""

    def drive(self, pre: np.ndarray, post: np.ndarray, memory: Memory) -> np.ndarray:
        """Return the drive for the activities `pre` (n_pre, 1) and `post` (1, n_post)."""
        raise NotImplementedError

    def compute_activities(self, episode: Episode) -> tuple[np.ndarray, np.ndarray]:
        """Return the presynaptic and postsynaptic rates divided by `unit_rate`."""
        pre, post = episode.rates()
        return pre / self.unit_rate, post / self.unit_rate

    def update(self, weights: np.ndarray, episode: Episode, memory: Memory) -> np.ndarray:
        step = (self.learning_rate or LEARNING_RATE) * episode.duration / 1000
        if self.forgetting:  # exact integration is stable for any episode duration
            step = -np.expm1(-step * self.forgetting) / self.forgetting
        drive = self.drive(*self.compute_activities(episode), memory)
        return weights + step * (drive - self.forgetting * weights)


class Hebb(RateRule, name="hebb"):
    """drive = pre * post."""

    def drive(self, pre: np.ndarray, post: np.ndarray, memory: Memory) -> np.ndarray:
        return pre * post


class HebbWithDecay(RateRule, name="hebb_decay"):
    """drive = pre * post - decay."""

    decay: Level | None = None
    """An activity product, or "mean" for its mean. None selects the network's default, or 0.1."""

    def drive(self, pre: np.ndarray, post: np.ndarray, memory: Memory) -> np.ndarray:
        return _subtract_level(pre * post, self.decay or DECAY)


class PresynapticGating(RateRule, name="pre_gated"):
    """drive = pre * (post - threshold): only active inputs change their weights."""

    threshold: Level | None = None
    """An activity, or "mean" for the population mean. None selects the network's default, or
    0.3."""

    def drive(self, pre: np.ndarray, post: np.ndarray, memory: Memory) -> np.ndarray:
        return pre * _subtract_level(post, self.threshold or THRESHOLD)


class PostsynapticGating(RateRule, name="post_gated"):
    """drive = (pre - threshold) * post: only active targets change their weights."""

    threshold: Level | None = None
    """An activity, or "mean" for the population mean. None selects the network's default, or
    0.3."""

    def drive(self, pre: np.ndarray, post: np.ndarray, memory: Memory) -> np.ndarray:
        return _subtract_level(pre, self.threshold or THRESHOLD) * post


class Covariance(RateRule, name="covariance"):
    """drive = (pre - mean pre) * (post - mean post), with means up to the current episode."""

    span: Annotated[int, Field(ge=2)] = 1000
    """Number of episodes after which the means become exponential moving averages."""

    def start(self, weights: np.ndarray, rng: np.random.Generator) -> Memory:
        n_pre, n_post = weights.shape
        return {"pre": np.zeros((n_pre, 1)), "post": np.zeros((1, n_post)), "seen": np.zeros(())}

    def drive(self, pre: np.ndarray, post: np.ndarray, memory: Memory) -> np.ndarray:
        memory["seen"] += 1
        for side, activity in (("pre", pre), ("post", post)):
            memory[side] += (activity - memory[side]) / min(float(memory["seen"]), self.span)
        return (pre - memory["pre"]) * (post - memory["post"])


# With sparse activity, the default constants would drive almost all weights to 0.
FOR_SPARSE_CODES: Defaults = {
    HebbWithDecay: {"decay": "mean"},
    PresynapticGating: {"threshold": "mean"},
    PostsynapticGating: {"threshold": "mean"},
}


def _subtract_level(activity: np.ndarray, level: Level) -> np.ndarray:
    return activity - (activity.mean() if level == "mean" else level)
