"""Protocols that measure a rule's weight changes for prescribed spike trains."""

from dataclasses import field
from types import ModuleType
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from snnexp.backends.choice import Backend
from snnexp.errors import InputError
from snnexp.networks.network import Probability
from snnexp.networks.plastic import Plastic, PlasticSystem
from snnexp.networks.system import Layer, Result, Score
from snnexp.networks.teacher import (
    LATENCY,
    TEACHER_CAPABILITIES,
    build_output_population,
    build_teacher,
    compute_threshold_weight,
)
from snnexp.plasticity import Rule
from snnexp.spikes import NO_SPIKES, Spikes, concatenate_spikes

MARGIN = 10  # silent time steps before and after a protocol
MIN_INTERVAL = 4  # time steps between two forced spikes
MAX_LAGS = 2001
FLUSH_DELAY = 8  # times tau_minus, after which a trace with 11 fractional bits is 0
TOLERANCE = 0.01  # fraction of the largest analytical weight change
ON_CHIP_TOLERANCE = 0.02  # the same fraction, for 16-bit weights


class PlasticityProtocol(PlasticSystem, abstract=True):
    """Base class of protocols in which a teacher prescribes the postsynaptic spikes."""

    w_initial: Probability = 0.5
    """Initial weight, as a fraction of the maximum weight."""
    reward: float = 1.0
    """Reward for rules that use one. It follows rewards of 0, so it is unexpected."""

    gives_reward = True

    def needs(self) -> set[str]:
        return TEACHER_CAPABILITIES | self.rule_needs()

    def build(self, sim: ModuleType, mask: np.ndarray, n_spikes: float) -> tuple[Plastic, Any]:
        """Return the projection and the teacher. `n_spikes` input spikes remain subthreshold."""
        source = sim.Population(len(mask), sim.SpikeSourceArray(), label="input")
        output, w_max = (
            build_output_population(sim, len(mask)),
            compute_threshold_weight(self.timestep) / (2 * n_spikes),
        )
        output.record("spikes")
        plastic = Plastic(self, sim, source, output, self.w_initial, w_max, self.timestep, mask)
        return plastic, build_teacher(sim, output)

    def run_episode(
        self, plastic: Plastic, teacher: Any, pre: Spikes, post: Spikes, time: float, reward: float
    ) -> Spikes:
        """Simulate `time` ms of `pre` and `post`, update, and return the output spikes."""
        plastic.projection.pre.feed(pre)
        teacher.feed(post.shifted(-(LATENCY + 1) * self.timestep))
        plastic.sim.run(time)
        fired = plastic.projection.post.take_spikes()
        plastic.learn(pre, fired, reward)
        return fired


class Window(PlasticityProtocol, name="window"):
    """Measures the STDP window with one synapse per lag."""

    reach: PositiveFloat = 60.0
    """Largest absolute lag, in ms."""
    spacing: PositiveFloat = 2.0
    """Difference between consecutive lags, in ms."""
    burst: Annotated[int, Field(ge=1, le=100)] = 1
    """Spikes per neuron. Values above 1 reveal the pairing scheme."""
    interval: PositiveFloat = 25.0
    """Interspike interval within a burst, in ms."""

    score = Score("greatest_change")

    def validate_parameters(self) -> None:
        super().validate_parameters()
        self.validate_steps("spacing")
        self.validate_steps("interval", MIN_INTERVAL)
        if not 1 <= self.reach / self.spacing <= MAX_LAGS // 2:
            raise InputError(f"network.reach must be 1 to {MAX_LAGS // 2} times network.spacing.")

    def measure(self, data: None) -> Result:
        step, half = self.timestep, int(self.reach / self.spacing + 1e-9)
        lags = self.spacing * np.arange(-half, half + 1)
        burst = self.interval * np.arange(self.burst)
        middle, ids = lags[-1] + MARGIN * step, np.repeat(np.arange(len(lags)), self.burst)
        pre = Spikes(ids, np.tile(middle + burst, len(lags)))
        post, duration = Spikes(ids, pre.times + lags[ids]), 2 * middle + burst[-1]
        on_chip = Backend.from_config(self.backend).on_chip_stdp
        with self.session() as sim:
            plastic, teacher = self.build(sim, np.eye(len(lags), dtype=bool), self.burst)
            inputs = pre
            if on_chip:
                inputs, duration = self._append_flush_spikes(plastic, pre, duration)
            if warm_up := step * plastic.rule.rewarded:
                self.run_episode(plastic, teacher, NO_SPIKES, NO_SPIKES, warm_up, 0.0)
            fired = self.run_episode(
                plastic, teacher, inputs, post, duration - warm_up, self.reward
            )
            changes = plastic.weights.diagonal() - self.w_initial
        # Round to the time grid, so that coincident spikes have identical times.
        sides = [(s.ids, np.round(s.times / step) * step) for s in (pre, fired.shifted(step))]
        trains = ([times[ids == k] for ids, times in sides] for k in range(len(lags)))
        rule, offset = plastic.rule, 1e-6 * on_chip  # ms; orders coincident spikes as the chip does
        expected = [rule.formula(a, b + offset, self.w_initial, duration) for a, b in trains]
        formula = np.array(expected, float) - self.w_initial
        layers = {"input": Layer(len(lags), inputs), "output": Layer(len(lags), fired)}
        peak, error = float(abs(changes).max()), None
        summary = f"At {len(lags)} lags, a weight changed by up to {peak:.3g}"
        problems = _diagnose_clipping(self, changes)
        if not np.isnan(formula).any():
            error = float(abs(changes - formula).max())
            summary += f", within {error:.1g} of the formula"
            tolerance = ON_CHIP_TOLERANCE if on_chip else TOLERANCE
            if error > max(tolerance * abs(formula).max(), 1e-6):
                problems.append("The weights do not follow the formula. Compare with backend=nest.")
        if on_chip:
            summary += ". Unlike on a simulator, coincident spikes potentiate"
        return Result(
            f"{summary}.",
            {"greatest_change": peak, "greatest_error": error},
            layers,
            duration,
            arrays={"lags": lags, "changes": changes, "formula": formula},
            problems=problems,
            details={"on_chip": on_chip},
        )

    def _append_flush_spikes(
        self, plastic: Plastic, pre: Spikes, duration: float
    ) -> tuple[Spikes, float]:
        """Return `pre` with a final spike per source, and the extended `duration`.

        That spike makes the chip apply its pending potentiation, and is too late to depress.
        """
        tau_minus = max(plastic.projection.get("tau_minus", "list", with_address=False))
        time = self.timestep * np.ceil((duration + FLUSH_DELAY * tau_minus) / self.timestep)
        size = plastic.projection.pre.size
        flush_spikes = Spikes(np.arange(size), np.full(size, time))
        return concatenate_spikes([pre, flush_spikes]), float(time + MARGIN * self.timestep)


class RateTable(PlasticityProtocol, name="rate_table"):
    """Measures the weight change for each pair of presynaptic and postsynaptic rates.

    Every neuron cycles through all rates, so that a rule can estimate its mean rate. Only the last
    episode is measured.
    """

    rule: str | Rule = "hebb"
    rates: Annotated[list[NonNegativeFloat], Field(min_length=2, max_length=50)] = field(
        default_factory=lambda: [0.0, 10.0, 20.0, 30.0, 40.0, 50.0]
    )
    """Firing rates to combine, in Hz."""
    duration: Annotated[float, Field(gt=0, le=100_000)] = 200.0
    """Time at each rate, in ms."""

    score = Score("greatest_change")

    def needs(self) -> set[str]:
        return super().needs() | {"host_updates"}

    def validate_parameters(self) -> None:
        super().validate_parameters()
        self.validate_steps("duration", 4 * MARGIN)
        if max(self.rates) > (max_rate := 500 / (MIN_INTERVAL * self.timestep)):
            raise InputError(f"network.rates must be at most {max_rate:g} Hz at this timestep.")

    def measure(self, data: None) -> Result:
        n, rng, inputs, outputs = len(self.rates), self.stream("spikes"), [], []
        max_spike_count = n * self.duration / self.timestep
        with self.session() as sim:
            plastic, teacher = self.build(sim, np.ones((n, n), bool), max_spike_count)
            for episode in range(n):
                rates, start = np.roll(self.rates, episode + 1), episode * self.duration
                pre, post = (self._draw_spikes(rates, rng).shifted(start) for _ in range(2))
                plastic.weights = np.full((n, n), self.w_initial)
                inputs.append(pre)
                reward = self.reward if episode == n - 1 else 0.0
                outputs.append(self.run_episode(plastic, teacher, pre, post, self.duration, reward))
            changes = plastic.weights - self.w_initial
        pre_rates, post_rates = (
            1000 * np.bincount(spikes[-1].ids, minlength=n) / self.duration
            for spikes in (inputs, outputs)
        )
        pre, post = concatenate_spikes(inputs), concatenate_spikes(outputs)
        peak = float(abs(changes).max())
        return Result(
            f"At {n * n} pairs of rates, a weight changed by up to {peak:.3g}.",
            {"greatest_change": peak},
            {"input": Layer(n, pre), "output": Layer(n, post)},
            n * self.duration,
            arrays={"pre_rates": pre_rates, "post_rates": post_rates, "changes": changes},
            problems=_diagnose_clipping(self, changes),
            details={"rule": plastic.rule.name},
        )

    def _draw_spikes(self, rates: np.ndarray, rng: np.random.Generator) -> Spikes:
        """Return spikes at random times, with the count nearest to each rate (Hz)."""
        slots = np.arange(MARGIN, round(self.duration / self.timestep) - MARGIN, MIN_INTERVAL)
        counts = np.round(rates * self.duration / 1000).astype(int)
        steps = np.concatenate([rng.choice(slots, count, replace=False) for count in counts])
        return Spikes(np.repeat(np.arange(len(rates)), counts), steps * self.timestep)


def _diagnose_clipping(protocol: PlasticityProtocol, changes: np.ndarray) -> list[str]:
    if not (abs(protocol.w_initial + changes - 0.5) > 0.5 - 1e-6).any():
        return []
    return [
        "Some weights are at a bound, which clips their change. Reduce the rule's amplitudes, or "
        "keep network.w_initial near 0.5."
    ]
