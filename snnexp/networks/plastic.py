"""Projections that learn with the selected `rule=`, in the simulator or on the host."""

from dataclasses import replace
from types import ModuleType
from typing import Any, ClassVar, Literal

import numpy as np

from snnexp.backends.capabilities import CAPABILITIES
from snnexp.backends.choice import Backend
from snnexp.errors import InputError
from snnexp.networks.network import BaseNetwork
from snnexp.networks.neurons import weight_unit
from snnexp.networks.system import Result, SpikingSystem
from snnexp.networks.timeline import LEAD_STEPS, Activity
from snnexp.plasticity import Defaults, Episode, Memory, Rule
from snnexp.spikes import NO_SPIKES, Spikes, concatenate_spikes

LOCATION_PHRASES = {
    "simulator": "ran in the simulator",
    "host": "was computed on the host between runs, from the simulated spikes",
}


class RuleChoice(BaseNetwork, abstract=True):
    """Mixin for networks that build `Plastic` projections and add `rule_needs` to `needs`."""

    rule: str | Rule = "stdp"
    """The learning rule."""
    learn_on: Literal["auto", "simulator", "host"] = "auto"
    """Where the rule is computed. "auto" selects the simulator if the backend supports the rule."""

    gives_reward: ClassVar[bool] = False
    """Whether the network passes a reward to the rule."""
    rule_defaults: ClassVar[Defaults] = {}
    """The network's values for rule settings that are None, by rule class."""

    def get_rule(self) -> Rule:
        """Return the selected rule, with `rule_defaults` applied to its settings that are None."""
        rule = Rule.from_config(self.rule)
        for rule_class, defaults in self.rule_defaults.items():
            if isinstance(rule, rule_class):
                unset = {key: v for key, v in defaults.items() if getattr(rule, key) is None}
                rule = replace(rule, **unset)
        return Rule.from_config(rule)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        rule = self.get_rule()
        if rule.rewarded and not self.gives_reward:
            raise InputError(
                f"rule={rule.name} requires a reward, but network={self.name} gives none."
            )
        if self.learn_on != "auto" and self.learn_on not in _get_locations(rule):
            raise InputError(
                f"With these settings, rule={rule.name} cannot be computed on the "
                f"{self.learn_on}. Drop network.learn_on."
            )
        if not _get_locations(rule):
            raise InputError(f"rule={rule.name} must define update(), or features() and synapse().")

    def get_rule_location(self) -> str:
        """Return where the rule is computed: "simulator" or "host"."""
        if self.learn_on != "auto":
            return self.learn_on
        locations = _get_locations(self.get_rule())
        available = CAPABILITIES[Backend.from_config(self.backend).name]
        return next((k for k in locations if locations[k] <= available), next(iter(locations)))

    def rule_needs(self) -> set[str]:
        """Return the backend capabilities that the rule requires."""
        return _get_locations(self.get_rule())[self.get_rule_location()]

    def get_rule_metrics(self) -> dict[str, str]:
        """Return the `rule` and `learned_on` entries of metrics.json."""
        return {"rule": self.get_rule().name, "learned_on": self.get_rule_location()}


class PlasticSystem(RuleChoice, SpikingSystem, abstract=True):
    """A non-classifier network whose result states its rule and where it was computed."""

    def run(self, data: Any = None) -> Result:
        result = super().run(data)
        metrics = result.metrics | self.get_rule_metrics()
        summary = " ".join([result.summary, *format_rule_note(metrics)])
        return result._replace(summary=summary, metrics=metrics)


def format_rule_note(metrics: dict[str, Any]) -> list[str]:
    """Return a sentence on where the rule was computed, or nothing if `metrics` has no rule."""
    if "learned_on" not in metrics:
        return []
    return [f"The rule, {metrics['rule']}, {LOCATION_PHRASES[metrics['learned_on']]}."]


def _get_locations(rule: Rule) -> dict[str, set[str]]:
    """Return the capabilities required at each possible location, in order of preference."""
    locations = {}
    if (features := rule.features()) is not None:
        locations["simulator"] = features
    if type(rule).update is not Rule.update:
        locations["host"] = {"host_updates"}
    return locations


def _to_weight_matrix(name: str, values: Any, pre: Any, post: Any) -> np.ndarray:
    values, shape = np.asarray(values, float), (pre.size, post.size)
    if values.shape not in ((), shape) or not ((values >= 0) & (values <= 1)).all():
        raise InputError(f"{name} must be from 0 to 1, as a scalar or an array of shape {shape}.")
    return np.broadcast_to(values, shape)


class Plastic:
    """A projection that learns with the network's rule. Call `learn` after every run.

    Parameters
    ----------
    network
        Provides the rule and the random stream.
    sim, pre, post
        The PyNN module, and the source and target populations.
    weights : float or ndarray of shape (pre.size, post.size)
        Initial weights, from 0 to 1.
    w_max
        The physical weight for a value of 1, in the units of `wiring.connect`.
    delay
        Synaptic delay, in ms.
    mask : ndarray of shape (pre.size, post.size), optional
        Which synapses exist. The default is all to all.
    inhibitory, label
        The receptor type and the label of the projection.
    memory, rng
        The rule state and generator of an earlier projection, to resume learning.
    """

    def __init__(
        self,
        network: RuleChoice,
        sim: ModuleType,
        pre: Any,
        post: Any,
        weights: float | np.ndarray,
        w_max: float,
        delay: float,
        mask: np.ndarray | None = None,
        inhibitory: bool = False,
        label: str = "weights",
        memory: Memory | None = None,
        rng: np.random.Generator | None = None,
    ) -> None:
        if np.ndim(delay) or np.ndim(w_max) or not w_max > 0:
            raise InputError("Plastic requires a scalar delay and a scalar w_max above 0.")
        self.rule, self.on_host = network.get_rule(), network.get_rule_location() == "host"
        self.sim, self.delay, self.unit = sim, delay, w_max * weight_unit(post, inhibitory)
        self.label = label
        self.mask = _to_weight_matrix("mask", True if mask is None else mask, pre, post) > 0
        self.rng = rng or network.stream(f"{label} rule")
        self._weights = self.mask * _to_weight_matrix("weights", weights, pre, post)
        self.memory = memory or (self.rule.start(self._weights, self.rng) if self.on_host else {})
        self._learned_until, self._pending = 0, [NO_SPIKES, NO_SPIKES]  # in steps
        settings = {"weight": self.unit * self._weights, "delay": delay}
        self.projection = sim.Projection(
            pre,
            post,
            sim.ArrayConnector(self.mask),
            sim.StaticSynapse(**settings)
            if self.on_host
            else self.rule.synapse(sim, self.unit, **settings),
            receptor_type="inhibitory" if inhibitory else "excitatory",
            label=label,
        )

    @property
    def weights(self) -> np.ndarray:
        """The current weights from 0 to 1, shape (pre.size, post.size)."""
        if self.on_host:
            return self._weights.copy()
        return np.clip(self.projection.get_weights() / self.unit, 0, 1)

    @weights.setter
    def weights(self, weights: np.ndarray) -> None:
        old, self._weights = self.weights, self.mask * np.clip(weights, 0.0, 1.0)
        changed = np.flatnonzero((old != self._weights).any(axis=0))  # writes are slow on NEST
        targets = changed if len(changed) < len(old.T) else None
        self.projection.set_weights(self.unit * self._weights[:, changed], targets)

    def learn(self, pre: Spikes, post: Spikes, reward: float | np.ndarray = 0.0) -> None:
        """Update the weights from the spikes since the previous call, in simulation time.

        `reward` is a scalar or has shape (post.size,). Does nothing if the rule runs in the
        simulator.
        """
        if not self.on_host:
            return
        dt, shape = self.sim.get_time_step(), self.projection.shape
        start, now = self._learned_until, round(self.sim.get_current_time() / dt)
        if now == start:
            raise InputError("No time has passed since learn(): run the simulator first.")
        if np.shape(reward) not in ((), shape[1:]) or not np.isfinite(reward).all():
            raise InputError(f"reward must be finite, and a scalar or of shape {shape[1:]}.")
        pre = self._take_arrived_spikes(0, pre, 0.0, now)
        post = self._take_arrived_spikes(1, post, self.delay, now)
        episode = Episode(pre, post, shape, (now - start) * dt, reward, self.rng)
        self._learned_until = now
        weights = self.rule.update(self.weights, episode, self.memory)
        if np.shape(weights) != shape or not np.isfinite(weights).all():
            raise InputError(f"rule={self.rule.name} must return finite weights of shape {shape}.")
        self.weights = weights

    def _take_arrived_spikes(self, side: int, spikes: Spikes, delay: float, now: int) -> Spikes:
        """Return the spikes that reach the synapses by step `now`, and queue the others."""
        dt, start = self.sim.get_time_step(), self._learned_until
        steps, size = np.round(spikes.times / dt), self.mask.shape[side]
        if ((steps < start) | (spikes.ids < 0) | (spikes.ids >= size)).any():
            raise InputError(
                f"learn() requires spikes of the projection's {size} neurons, from "
                f"{start * dt:g} ms on in the simulator's time."
            )
        delayed = Spikes(spikes.ids, steps + round(delay / dt))
        ids, steps = concatenate_spikes([self._pending[side], delayed])
        arrived, pending = np.split(
            np.argsort(steps, kind="stable"), [np.count_nonzero(steps <= now)]
        )
        self._pending[side] = Spikes(ids[pending], steps[pending])
        return Spikes(ids[arrived], (steps[arrived] - start) * dt)

    def learn_from(self, response: Activity, reward: float | np.ndarray = 0.0) -> None:
        """Call `learn` for the last `Timeline` presentation, which recorded both populations."""
        onset = (self._learned_until + LEAD_STEPS) * self.sim.get_time_step()
        pre, post = response[self.projection.pre.label], response[self.projection.post.label]
        self.learn(pre.shifted(onset), post.shifted(onset), reward)
