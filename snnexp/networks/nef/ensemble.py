"""Representation of a vector by a population of leaky integrate-and-fire neurons.

Represented values lie in the unit ball. A neuron's drive is its input current divided by its
threshold current.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array
from scipy.special import ndtri
from scipy.stats import qmc

from snnexp.errors import InputError
from snnexp.spikes import Spikes
from snnexp.utils.time_grid import compute_dead_time

Function = Callable[[np.ndarray], np.ndarray]  # (n_points, dimensions) to (n_points, n_outputs)

POINTS_PER_DIMENSION, MAX_POINTS = 400, 2400  # evaluation points for decoders


@dataclass(frozen=True)
class Tuning:
    """The neuron parameters and tuning curve distributions of an ensemble."""

    tau_m: float = 8.0
    """Membrane time constant in ms. It is short, because it limits recovery from inhibition."""
    tau_refrac: float = 0.2
    """Refractory period, in ms."""
    peak_rates: Sequence[float] = (200.0, 400.0)
    """Range of the uniformly distributed peak rates, in Hz."""
    intercepts: Sequence[float] = (-1.0, 0.9)
    """Range of the uniformly distributed values at which neurons start to fire."""
    noise: float = 0.03
    """Rate noise assumed when fitting decoders, as a fraction of the highest peak rate."""

    def get_dead_time(self, timestep: float) -> float:
        """Return the effective refractory period (ms), or raise if `peak_rates` are unreachable."""
        dead_time = compute_dead_time(self.tau_refrac, timestep)
        if max(self.peak_rates) * (dead_time + timestep / 2) >= 1000:
            raise InputError(
                f"peak_rates must stay below {1000 / (dead_time + timestep / 2):.0f} Hz: "
                "each spike takes tau_refrac plus one time step."
            )
        return dead_time


@dataclass(eq=False)
class Ensemble:
    """The tuning curves and decoders of `size` neurons that represent `dimensions` values."""

    size: int
    dimensions: int
    rng: np.random.Generator
    timestep: float
    synapse: float
    """Time constant of all incoming synapses, in ms."""
    tuning: Tuning = field(default_factory=Tuning)

    def __post_init__(self) -> None:
        self.dead_time = self.tuning.get_dead_time(self.timestep)
        draws = sample_halton(self.size, 2 + self.dimensions, self.rng)
        draws = draws[np.lexsort((draws[:, 0], draws[:, 1] > 0.5))]  # orders the raster rows
        self.intercepts = np.interp(draws[:, 0], (0, 1), self.tuning.intercepts)
        self.peak_rates = np.interp(draws[:, -1], (0, 1), self.tuning.peak_rates)
        self.encoders = _to_directions(draws[:, 1:-1])
        peak_drive = -1 / np.expm1((self.dead_time - 1000 / self.peak_rates) / self.tuning.tau_m)
        self.gains = (peak_drive - 1) / (1 - self.intercepts)
        self.biases = 1 - self.gains * self.intercepts
        self.points = self._sample_unit_ball()

    def compute_drives(self, x: np.ndarray) -> np.ndarray:
        """Return the drives, shape (n_points, size), for `x` of shape (n_points, dimensions)."""
        return x @ (self.encoders.T * self.gains) + self.biases

    def rates(self, x: np.ndarray) -> np.ndarray:
        """Return the rates in Hz, shape (n_points, size), for `x` of shape (n_points,
        dimensions)."""
        with np.errstate(divide="ignore"):
            rise_time = self.tuning.tau_m * np.log1p(1 / np.maximum(self.compute_drives(x) - 1, 0))
        return 1000 / (self.dead_time + rise_time)

    def decoders(self, function: Function | None = None) -> np.ndarray:
        """Return `D` of shape (size, n_outputs) with `rates(x) @ D` close to `function(x)` or
        `x`."""
        targets = function(self.points) if function else self.points
        targets = np.reshape(targets, (len(self.points), -1))
        if not np.isfinite(targets).all():
            raise InputError("A decoded function must be finite throughout the unit ball.")
        return self._regression(targets)

    def compute_distortion(self, x: np.ndarray | None = None) -> np.ndarray:
        """Return the error of decoding from rates at `x`, by default at newly drawn points."""
        x = self._sample_unit_ball() if x is None else x
        return self.rates(x) @ self.decoders() - x

    @cached_property
    def _regression(self) -> Function:
        """The ridge solver, factorized once in the smaller of the primal and dual forms."""
        rates = self.rates(self.points)
        is_primal = self.size <= len(rates)
        gram = rates.T @ rates if is_primal else rates @ rates.T
        gram.flat[:: len(gram) + 1] += len(rates) * (self.tuning.noise * self.peak_rates.max()) ** 2
        solve = partial(cho_solve, cho_factor(gram))
        return lambda targets: solve(rates.T @ targets) if is_primal else rates.T @ solve(targets)

    def _sample_unit_ball(self) -> np.ndarray:
        count = min(POINTS_PER_DIMENSION * self.dimensions, MAX_POINTS)
        draws = sample_halton(count, 1 + self.dimensions, self.rng)
        return _to_directions(draws[:, 1:]) * draws[:, :1] ** (1 / self.dimensions)


def decode_spikes(
    spikes: Spikes, decoders: np.ndarray, n_steps: int, timestep: float
) -> np.ndarray:
    """Return the unfiltered decoded signal, shape (n_steps, n_outputs), of time-sorted `spikes`."""
    starts = spikes.times.searchsorted((np.arange(n_steps + 1) + 0.5) * timestep)
    counts = csr_array((np.ones(len(spikes.ids)), spikes.ids, starts), (n_steps, len(decoders)))
    return counts @ decoders * (1000 / timestep)


def sample_halton(count: int, dimensions: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` points of a scrambled Halton sequence in the unit cube."""
    return qmc.Halton(dimensions, seed=rng).random(count)


def _to_directions(draws: np.ndarray) -> np.ndarray:
    normal = ndtri(draws)
    return normal / np.linalg.norm(normal, axis=1, keepdims=True)
