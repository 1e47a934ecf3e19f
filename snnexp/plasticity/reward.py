"""Three-factor rules: spikes create an eligibility trace, and a reward converts it to a change."""

from typing import ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from snnexp.plasticity.rule import Episode, Memory, Rule
from snnexp.plasticity.stdp import Stdp


class RewardRule(Rule, abstract=True):
    """Base class of rules that learn from a reward at the end of each episode."""

    tau_eligibility: PositiveFloat = 1000.0
    """Time constant of the eligibility trace, in ms."""
    tau_baseline: PositiveFloat = 20_000.0
    """Time constant of the running mean reward, in ms."""

    rewarded: ClassVar[bool] = True

    def start(self, weights: np.ndarray, rng: np.random.Generator) -> Memory:
        return super().start(weights, rng) | {
            "eligibility": np.zeros(weights.shape),
            "baseline": np.zeros(weights.shape[1]),
            "n_rewards": np.zeros(()),
        }

    def compute_credit(
        self, increments: np.ndarray, episode: Episode, memory: Memory
    ) -> np.ndarray:
        """Return eligibility * (reward - baseline), shape (n_pre, n_post).

        `increments` is the eligibility created in `episode`, decayed to its end.
        """
        memory["eligibility"] *= np.exp(-episode.duration / self.tau_eligibility)
        memory["eligibility"] += increments
        memory["n_rewards"] *= np.exp(-episode.duration / self.tau_baseline)
        memory["n_rewards"] += 1
        memory["baseline"] += (episode.reward - memory["baseline"]) / memory["n_rewards"]
        return memory["eligibility"] * (episode.reward - memory["baseline"])


class RewardStdp(RewardRule, Stdp, name="reward_stdp"):
    """Reward-modulated STDP: the STDP changes accumulate in the eligibility trace."""

    learning_rate: NonNegativeFloat = 0.7
    """Weight change per unit of eligibility times reward prediction error."""
    A_minus: NonNegativeFloat = 0.005
    """Amplitude of the negative part of the window, as a fraction of the maximum weight."""

    def update(self, weights: np.ndarray, episode: Episode, memory: Memory) -> np.ndarray:
        increments = self.pair_sums(episode, memory, self.tau_eligibility)
        change = self.learning_rate * self.compute_credit(increments, episode, memory)
        weight_factor = np.where(change > 0, (1 - weights) ** self.mu_plus, weights**self.mu_minus)
        return weights + weight_factor * change
