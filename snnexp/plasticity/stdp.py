"""Spike-timing-dependent plasticity: a window, a choice of pairs, and non-Hebbian terms."""

from types import ModuleType
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from snnexp.errors import InputError
from snnexp.plasticity.pairing import apply_pair_updates
from snnexp.plasticity.rule import Episode, Memory, Rule

Exponent = Annotated[float, Field(ge=0, le=1)]

A_PLUS, A_MINUS = 0.02, 0.01  # used if neither the user nor the network sets them

# The signs of A_plus exp(-|s| / tau_plus) and of A_minus exp(-|s| / tau_minus), where the
# presynaptic spike comes first (s > 0) and where it comes second.
SIGNS = {
    "asymmetric": ((1, 0), (0, -1)),
    "anti_hebbian": ((-1, 0), (0, 1)),
    "symmetric": ((1, -1), (1, -1)),
    "potentiating": ((1, 0), (1, 0)),
    "depressing": ((0, -1), (0, -1)),
}
TIMING = {
    "all": "SpikePairRule",
    "nearest": "SpikeNearestPairRule",
    "restricted": "SpikeRestrictedPairRule",
}
DEPENDENCE = {
    (0, 0): "AdditiveWeightDependence",
    (1, 1): "MultiplicativeWeightDependence",
    (0, 1): "AdditivePotentiationMultiplicativeDepression",
}


class Stdp(Rule, name="stdp"):
    """Pair-based STDP with a selectable window, pairing scheme and weight dependence."""

    window: Literal["asymmetric", "anti_hebbian", "symmetric", "potentiating", "depressing"] = (
        "asymmetric"
    )
    """Shape of the window. "asymmetric" potentiates causal pairs and depresses acausal pairs."""
    pairing: Literal["all", "nearest", "restricted"] = "all"
    """Pairs to use: all, each spike with the nearest earlier partner, or only adjacent spikes."""
    A_plus: NonNegativeFloat | None = None
    """Potentiation amplitude (fraction of the maximum weight). None: the network's, or 0.02."""
    A_minus: NonNegativeFloat | None = None
    """Depression amplitude (fraction of the maximum weight). None: the network's, or 0.01."""
    tau_plus: PositiveFloat = 15.0
    """Time constant of potentiation, in ms."""
    tau_minus: PositiveFloat = 35.0
    """Time constant of depression, in ms."""
    mu_plus: Exponent = 0.0
    """Weight dependence: potentiation is scaled by (1 - w) ** mu_plus."""
    mu_minus: Exponent = 0.0
    """Weight dependence: depression is scaled by w ** mu_minus."""
    per_pre: float = 0.0
    """Weight change per presynaptic spike."""
    per_post: float = 0.0
    """Weight change per postsynaptic spike."""
    per_second: float = 0.0
    """Weight change per second, independent of spikes."""

    def validate_parameters(self) -> None:
        super().validate_parameters()
        a_plus, a_minus = self.amplitudes()
        is_mexican_hat = a_plus > a_minus and self.tau_plus < self.tau_minus
        if self.window == "symmetric" and not is_mexican_hat:
            raise InputError(
                "rule.window=symmetric (a narrow peak in a wide trough) requires rule.A_plus > "
                "rule.A_minus and rule.tau_plus < rule.tau_minus."
            )

    def amplitudes(self) -> tuple[float, float]:
        """Return `A_plus` and `A_minus`, with defaults for None."""
        return (
            A_PLUS if self.A_plus is None else self.A_plus,
            A_MINUS if self.A_minus is None else self.A_minus,
        )

    def evaluate_window(self, lags: np.ndarray) -> np.ndarray:
        """Return the window at `lags`: postsynaptic arrival minus presynaptic time, in ms."""
        amplitudes, taus = self._get_terms()[(lags < 0).astype(int)].T
        return (amplitudes * np.exp(-abs(lags) / taus)).sum(axis=0) * (lags != 0)

    def formula(
        self, pre: np.ndarray, post: np.ndarray, weight: float, duration: float
    ) -> float | None:
        if self._is_overridden():
            return None
        spikes = sorted([(time, -1) for time in post] + [(time, 1) for time in pre])
        previous, last_side = 0.0, 0
        for now, side in spikes:
            weight = _clip_weight(weight + self.per_second * (now - previous) / 1000)
            others = post if side == 1 else pre
            partners = others[others < now][0 if self.pairing == "all" else -1 :]
            if self.pairing == "restricted" and side == last_side:
                partners = partners[:0]
            change = self.evaluate_window(side * (partners - now)).sum()
            change += self.per_pre if side == 1 else self.per_post
            weight_factor = (1 - weight) ** self.mu_plus if change > 0 else weight**self.mu_minus
            weight, previous, last_side = _clip_weight(weight + weight_factor * change), now, side
        return _clip_weight(weight + self.per_second * (duration - previous) / 1000)

    def _is_overridden(self) -> bool:
        """Return whether a subclass overrides `update`, which invalidates `formula` and
        `synapse`."""
        return type(self).update is not Stdp.update

    def _get_terms(self) -> np.ndarray:
        """Return (amplitude, tau) per side of the window and exponential, shape (2, 2, 2)."""
        amplitudes = np.array(SIGNS[self.window]) * self.amplitudes()
        return np.dstack([amplitudes, [[self.tau_plus, self.tau_minus]] * 2]).astype(float)

    def start(self, weights: np.ndarray, rng: np.random.Generator) -> Memory:
        memory = {}
        for side, size in zip(("pre", "post"), weights.shape, strict=True):
            memory[f"{side}_traces"] = np.zeros((size, 2))
            memory[f"{side}_latest"] = np.full(size, -np.inf)
        return memory

    def update(self, weights: np.ndarray, episode: Episode, memory: Memory) -> np.ndarray:
        exponents = float(self.mu_plus), float(self.mu_minus)
        return self._apply_episode(weights, episode, memory, exponents, (0.0, 1.0), np.inf)

    def pair_sums(self, episode: Episode, memory: Memory, fade: float = np.inf) -> np.ndarray:
        """Return the changes that `update` would make without bounds or weight dependence.

        Call it instead of `update`. Each change decays with the time constant `fade` (ms) until the
        end of the episode.
        """
        sums = np.zeros(episode.shape)
        return self._apply_episode(sums, episode, memory, (0.0, 0.0), (-np.inf, np.inf), fade)

    def _apply_episode(
        self,
        values: np.ndarray,
        episode: Episode,
        memory: Memory,
        exponents: tuple[float, float],
        bounds: tuple[float, float],
        fade: float,
    ) -> np.ndarray:
        latest = memory["pre_latest"], memory["post_latest"]
        apply_pair_updates(
            values,
            tuple((s.ids.astype(np.int64), s.times.astype(float)) for s in episode[:2]),
            (memory["pre_traces"], memory["post_traces"]),
            latest,
            self._get_terms(),
            np.array([self.per_pre, self.per_post], float),
            self.per_second / 1000,
            (self.pairing != "all", self.pairing == "restricted"),
            exponents,
            bounds,
            float(fade),
            float(episode.duration),
        )
        for times in latest:
            times -= episode.duration
        return values

    def features(self) -> set[str] | None:
        non_hebbian = self.per_pre or self.per_post or self.per_second
        if self._is_overridden() or non_hebbian or self.window == "symmetric":
            return None
        features = {TIMING[self.pairing], self._get_dependence_name()}
        if self.window == "asymmetric":
            return features
        # PyNN applies each exponent to one side of the window; this rule applies it to one sign.
        return None if self.mu_plus or self.mu_minus else features | {"negative_amplitudes"}

    def _get_dependence_name(self) -> str:
        exponents: Any = self.mu_plus, self.mu_minus
        return DEPENDENCE.get(exponents, "GutigWeightDependence")

    def synapse(self, sim: ModuleType, w_max: float, **settings: Any) -> Any:
        (causal, tau_plus), (acausal, tau_minus) = (
            side[np.flatnonzero(signs)[0]].tolist()
            for side, signs in zip(self._get_terms(), SIGNS[self.window], strict=True)
        )
        timing = getattr(sim, TIMING[self.pairing])(
            tau_plus=tau_plus, tau_minus=tau_minus, A_plus=causal, A_minus=-acausal
        )
        name = self._get_dependence_name()
        exponents = {"mu_plus": self.mu_plus, "mu_minus": self.mu_minus}
        parameters = {} if name in DEPENDENCE.values() else exponents
        dependence = getattr(sim, name)(w_min=0.0, w_max=w_max, **parameters)
        return sim.STDPMechanism(timing, dependence, **settings)


def _clip_weight(weight: float) -> float:
    return min(max(float(weight), 0.0), 1.0)
