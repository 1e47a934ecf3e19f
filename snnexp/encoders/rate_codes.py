"""Rate codes, in which the spike count of one neuron represents each value."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from snnexp.decoders.readout import filtered
from snnexp.decoders.trains import binary_states, count_window_steps
from snnexp.encoders.encoder import Encoder, round_to_grid
from snnexp.spikes import Spikes


class Poisson(Encoder, name="poisson"):
    """A Poisson process: the variance of a spike count equals its mean."""

    def draw(self, counts: np.ndarray, rng: np.random.Generator) -> Spikes:
        ids = np.arange(len(counts)).repeat(rng.poisson(counts))
        return Spikes(ids, rng.random(len(ids)))


class Regular(Encoder, name="regular"):
    """Equal intervals with a random phase: a spike count is within 1 of its mean."""

    def draw(self, counts: np.ndarray, rng: np.random.Generator) -> Spikes:
        from snnexp.encoders.compiled import list_regular_spikes

        return Spikes(*list_regular_spikes(counts.astype(float), rng.random(len(counts))))


def encode_truncated_intervals(
    rates: np.ndarray, duration: float, timestep: float, rng: np.random.Generator
) -> Spikes:
    """Return regular spikes whose intervals are rounded down to whole time steps.

    The first spike lies in the first half of an interval. Both raise the count above
    `rates * duration`, as in the spike generator of Diamond et al. (2016).
    """
    active, step_count = np.flatnonzero(rates > 0), round(duration / timestep)
    intervals = np.maximum(np.floor(1000 / timestep / np.maximum(rates[active], 1e-9)), 1)
    first_steps = rng.random(len(active)) * intervals / 2
    steps = first_steps[:, None] + np.outer(
        intervals, np.arange(step_count / intervals.min(initial=step_count))
    )
    return round_to_grid(active.repeat(steps.shape[1]), steps.ravel(), duration, timestep)


class Gamma(Encoder, name="gamma"):
    """A stationary gamma process."""

    order: PositiveInt = 5
    """Shape parameter. The coefficient of variation of the intervals is 1 / sqrt(order)."""

    def draw(self, counts: np.ndarray, rng: np.random.Generator) -> Spikes:
        # Keep every order-th spike of a faster Poisson process, from a random offset.
        ids, times = Poisson().draw(counts * self.order, rng)
        offsets = rng.integers(self.order, size=len(counts))
        kept = np.argsort(ids + times)[np.arange(len(ids)) % self.order == offsets[ids]]
        return Spikes(ids[kept], times[kept])


class BinarySampling(Encoder, name="binary"):
    """Neural sampling: a neuron is on, and refractory, for `window` ms after each spike.

    The probability that it is on is rate * window at all times, so rates saturate at 1 / window.
    """

    window: PositiveFloat = 2.0
    """Duration of the on state in ms, rounded to whole time steps."""

    def encode(
        self, rates: np.ndarray, duration: float, timestep: float, rng: np.random.Generator
    ) -> Spikes:
        active, on_steps = np.flatnonzero(rates > 0), count_window_steps(self.window, timestep)
        p_on = np.minimum(rates[active] * (on_steps * timestep / 1000), 1)
        hazard = np.maximum(p_on / (p_on + on_steps * (1 - p_on)), 1e-9)  # per step, while off
        # The first window contains a spike with probability p_on, so the process is stationary.
        early, late = rng.integers(on_steps, size=len(p_on)), on_steps + rng.geometric(hazard) - 1
        next_steps = np.where(rng.random(len(p_on)) < p_on, early, late)
        ids, steps, n_steps = [active], [next_steps], round(duration / timestep)
        while (is_inside := next_steps < n_steps).any():
            active, hazard = active[is_inside], hazard[is_inside]
            next_steps = next_steps[is_inside] + on_steps + rng.geometric(hazard) - 1
            ids.append(active)
            steps.append(next_steps)
        return round_to_grid(np.concatenate(ids), np.concatenate(steps), duration, timestep)

    def decode(self, spikes: Spikes, n_values: int, duration: float, timestep: float) -> np.ndarray:
        on_steps = count_window_steps(self.window, timestep)
        states = binary_states(spikes, n_values, duration, timestep, self.window)
        return states[min(on_steps, len(states)) - 1 :].mean(axis=0) * 1000 / (on_steps * timestep)


class ExponentialFilter(Encoder, name="filter"):
    """Spikes whose exponentially filtered train equals the rate from shortly after the onset.

    An initial burst charges the filter, and equal intervals then compensate for its decay.
    """

    tau: PositiveFloat = 10.0
    """Time constant of the filter in ms."""

    def encode(
        self, rates: np.ndarray, duration: float, timestep: float, rng: np.random.Generator
    ) -> Spikes:
        active = np.flatnonzero(rates > 0)
        counts = rates[active] * ((duration + self.tau) / 1000)
        ranks = np.arange(min(counts.max(initial=0), round(duration / timestep)))
        ids, ranks = np.nonzero(ranks + 0.5 < counts[:, None])
        times = (ranks + 0.5) * 1000 / rates[active[ids]] - self.tau
        return round_to_grid(active[ids], np.maximum(times / timestep, ranks), duration, timestep)

    def decode(self, spikes: Spikes, n_values: int, duration: float, timestep: float) -> np.ndarray:
        midpoints = (np.arange(round(duration / timestep)) + 0.5) * timestep
        return filtered(spikes, n_values, midpoints, self.tau).mean(axis=0) * (1000 / self.tau)
