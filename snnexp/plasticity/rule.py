"""The interface of learning rules."""

from types import ModuleType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from snnexp.component import Component
from snnexp.spikes import Spikes

Memory = dict[str, np.ndarray]  # the state of a rule between episodes


class Episode(NamedTuple):
    """The activity at a projection's synapses between two consecutive updates.

    Spikes are sorted by their arrival time at the synapse, in ms from the start of the episode. As
    in the simulators' STDP, only postsynaptic spikes are delayed.
    """

    pre: Spikes
    post: Spikes
    shape: tuple[int, int]
    """The population sizes (n_pre, n_post)."""
    duration: float  # ms
    reward: float | np.ndarray
    """A scalar, or shape (n_post,)."""
    rng: np.random.Generator

    def rates(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rates in Hz, with shapes (n_pre, 1) and (1, n_post)."""
        pre = np.bincount(self.pre.ids, minlength=self.shape[0])[:, None]
        post = np.bincount(self.post.ids, minlength=self.shape[1])[None, :]
        return 1000 * pre / self.duration, 1000 * post / self.duration


class Rule(Component, group="rule"):
    """Base class of rules. Subclasses define `update`, or `features` and `synapse`, or all three.

    Weights have shape (n_pre, n_post) and range from 0 to 1. The network defines the physical
    weight for 1, so a rule's settings have the same meaning in every network.
    """

    rewarded: ClassVar[bool] = False
    """Whether the rule requires a reward. Networks without one reject such a rule."""

    def start(self, weights: np.ndarray, rng: np.random.Generator) -> Memory:
        """Return the rule's initial state for synapses with the initial `weights`."""
        return {}

    def update(self, weights: np.ndarray, episode: Episode, memory: Memory) -> np.ndarray:
        """Return the weights after `episode`, computed on the host. The caller clips them.

        `weights` and `memory` may be modified in place.
        """
        raise NotImplementedError

    def features(self) -> set[str] | None:
        """Return the backend capabilities that `synapse` requires, or None if it is unavailable."""
        return None

    def synapse(self, sim: ModuleType, w_max: float, **settings: Any) -> Any:
        """Return the rule as a PyNN synapse type. `settings` are its weight and delay."""
        raise NotImplementedError

    def formula(
        self, pre: np.ndarray, post: np.ndarray, weight: float, duration: float
    ) -> float | None:
        """Return one synapse's analytical weight after the spike times `pre` and `post`, or None.

        Times are in ms. `network=window` compares this with the measured weight.
        """
        return None


Defaults = dict[type[Rule], dict[str, Any]]  # a network's values for rule settings that are None
