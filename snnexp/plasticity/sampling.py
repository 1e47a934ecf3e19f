"""Reward-based synaptic sampling, after Kappel et al. (2017) and their SPORE module for NEST.

Each possible synapse has a parameter theta, which climbs the gradient of the expected reward,
is pulled towards a prior, and diffuses. Below 0 the synapse is retracted, and may grow again.

    de/dt  = -e / tau_eligibility + w y (z - f)
    g      = the running mean of reward_gain * (reward - baseline) * e
    dtheta = learning_rate * (prior_precision * (prior_mean - theta) + g) dt
             + sqrt(2 * temperature * learning_rate) dW
    w      = exp(theta - theta_max) if theta > 0, otherwise 0

y is the filtered presynaptic train, z the postsynaptic train, and f its spike probability.
SPORE's neuron model provides f. PyNN's do not, so here f is a logistic function of the summed
input, fitted online to each neuron's spikes. The manual lists the other departures.
"""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from scipy.special import expit, exprel

from snnexp.decoders.filters import apply_exponential_filter
from snnexp.errors import InputError
from snnexp.plasticity.reward import RewardRule
from snnexp.plasticity.rule import Episode, Memory
from snnexp.spikes import Spikes

BIN_WIDTH = 1.0  # ms, the maximum bin width for y, z and f
INITIAL_FIT = (-4.5, 0.0)  # offset and slope: 11 Hz for any input


class Sampling(RewardRule, name="sampling"):
    """Synaptic sampling: stochastic gradient ascent on the reward, with structural plasticity."""

    learning_rate: NonNegativeFloat = 0.005
    """Rate of the drift and diffusion of theta, per second."""
    temperature: NonNegativeFloat = 0.1
    """Scale of the diffusion of theta. 0 makes the rule deterministic."""
    prior_mean: float = 0.0
    """Mean of the Gaussian prior on theta."""
    prior_precision: NonNegativeFloat = 0.25
    """Inverse variance of the Gaussian prior on theta."""
    theta_min: Annotated[float, Field(lt=0, ge=-100)] = -2.0
    """Lower bound of theta. Synapses with theta at or below 0 are retracted."""
    theta_max: Annotated[float, Field(gt=0, le=100)] = 3.0
    """Upper bound of theta, at which the weight is 1."""
    reward_gain: NonNegativeFloat = 100.0
    """Scale of the reward gradient."""
    max_gradient: PositiveFloat = 40.0
    """Absolute value at which the reward gradient is clipped."""
    tau_gradient: PositiveFloat = 5000.0
    """Time constant of the running mean of the gradient, in ms."""
    tau_rise: PositiveFloat = 2.0
    """Rise time constant of the presynaptic filter, in ms."""
    tau_fall: PositiveFloat = 20.0
    """Decay time constant of the presynaptic filter, in ms."""

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if self.tau_rise >= self.tau_fall:
            raise InputError(f"rule.tau_rise must be less than rule.tau_fall; got {self.tau_rise}.")

    def start(self, weights: np.ndarray, rng: np.random.Generator) -> Memory:
        n_pre, n_post = weights.shape
        min_weight = np.exp(self.theta_min - self.theta_max)
        return super().start(weights, rng) | {
            "theta": self.theta_max + np.log(np.maximum(weights, min_weight)),
            "gradient": np.zeros(weights.shape),
            "filters": np.zeros((2, n_pre)),
            "fit": np.tile(INITIAL_FIT, (n_post, 1)),
            "information": np.zeros((n_post, 2, 2)),
        }

    def update(self, weights: np.ndarray, episode: Episode, memory: Memory) -> np.ndarray:
        increments = self.compute_eligibility(weights, episode, memory)
        credit = self.compute_credit(increments, episode, memory)
        smoothing = -np.expm1(-episode.duration / self.tau_gradient)
        memory["gradient"] += smoothing * (self.reward_gain * credit - memory["gradient"])

        # Exact for a constant gradient, so the temperature is independent of the episode length.
        theta, step = memory["theta"], self.learning_rate * episode.duration / 1000
        force = self.prior_precision * (self.prior_mean - theta)
        force += memory["gradient"].clip(-self.max_gradient, self.max_gradient)
        variance = 2 * self.temperature * step * exprel(-2 * self.prior_precision * step)
        theta += step * exprel(-self.prior_precision * step) * force
        theta += np.sqrt(variance) * episode.rng.standard_normal(theta.shape)
        theta.clip(self.theta_min, self.theta_max, out=theta)
        return np.where(theta > 0, np.exp(theta - self.theta_max), 0.0)

    def compute_eligibility(
        self, weights: np.ndarray, episode: Episode, memory: Memory
    ) -> np.ndarray:
        """Return the sum of w y (z - f), decayed to the end of `episode`.

        Without decay and multiplied by the fitted slope, this is the gradient of the log-likelihood
        of the postsynaptic spikes with respect to theta.
        """
        n_bins = int(np.ceil(episode.duration / BIN_WIDTH - 1e-6))
        width = episode.duration / n_bins
        counts = _bin_spikes(episode.pre, len(weights), n_bins, width)
        y = self._filter_counts(counts, width, memory)
        z = _bin_spikes(episode.post, weights.shape[1], n_bins, width)
        residuals = self._update_fit(z, y @ weights, episode.duration, memory)
        decays = np.exp(np.arange(1 - n_bins, 1) * width / self.tau_eligibility)
        return weights * (y.T @ (decays[:, None] * residuals))

    def _filter_counts(self, counts: np.ndarray, width: float, memory: Memory) -> np.ndarray:
        parts = []
        for tau, state in zip((self.tau_fall, self.tau_rise), memory["filters"], strict=True):
            decay = np.exp(-width / tau)
            parts.append(apply_exponential_filter(counts, decay, state))
            state[:] = decay * parts[-1][-1]
        return (parts[0] - parts[1]) * self.tau_fall / (self.tau_fall - self.tau_rise)

    def _update_fit(
        self, z: np.ndarray, u: np.ndarray, duration: float, memory: Memory
    ) -> np.ndarray:
        """Return z - f, and update the fit by one Newton step with forgetting time
        `tau_baseline`."""
        offset, slope = memory["fit"].T
        f = expit(offset + slope * u)
        errors, variances = z - f, f * (1 - f)
        moments = np.array([variances, variances * u, variances * u * u]).sum(axis=1)
        memory["information"] *= np.exp(-duration / self.tau_baseline)
        memory["information"] += moments.T[:, [[0, 1], [1, 2]]]
        score = np.array([errors, errors * u]).sum(axis=1).T
        step = np.linalg.solve(memory["information"] + np.eye(2), score[..., None])[..., 0]
        memory["fit"] += step / np.maximum(abs(step).max(axis=1, keepdims=True), 1)
        return errors


def _bin_spikes(spikes: Spikes, size: int, n_bins: int, width: float) -> np.ndarray:
    """Return spike counts of shape (n_bins, size). Bins include their right edge."""
    bins = np.ceil(spikes.times / width - 1e-6).astype(int).clip(1, n_bins) - 1
    return np.bincount(bins * size + spikes.ids, minlength=n_bins * size).reshape(n_bins, size)
