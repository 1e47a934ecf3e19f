"""A network as plain data in PyNN's units, which each peer builds in its own best way."""

from dataclasses import dataclass, field
from math import exp
from typing import Any, NamedTuple

import numpy as np

from snnexp.spikes import Spikes


@dataclass
class Cells:
    size: int
    model: str
    parameters: dict[str, float]
    v: Any
    poisson: tuple[float, float] | None = None  # the rate and weight of each cell's own input

    def compute_constants(self, dt: float) -> dict[str, float]:
        """Return the parameters, and each exponential's fractional loss and mean over `dt`."""
        constants = {"i_offset": 0.0} | self.parameters
        constants["c_m"] = constants.pop("cm")  # which Brian2 would take for centimetres
        for suffix, name in ("m", "tau_m"), ("E", "tau_syn_E"), ("I", "tau_syn_I"):
            if tau := constants.get(name):
                loss = 1 - exp(-dt / tau)
                constants |= {f"loss_{suffix}": loss, f"mean_{suffix}": loss * tau / dt}
        return constants


@dataclass
class Inputs:
    size: int
    spikes: Spikes


class Chance(NamedTuple):
    """Each pair with probability `p`, but none within a run of `cluster` cells."""

    p: float
    cluster: int = 0


class InDegree(NamedTuple):
    n: int


class Pairs(NamedTuple):
    pre: np.ndarray
    post: np.ndarray


class Stdp(NamedTuple):
    """Additive, all pairs, one time constant."""

    tau: float
    A_plus: float
    A_minus: float
    w_max: float


class TripletStdp(NamedTuple):
    """Diehl and Cook's rule: additive, nearest spikes, and a slow trace that gates potentiation."""

    tau: float
    tau_slow: float
    A_plus: float
    A_minus: float
    w_max: float


@dataclass
class Link:
    pre: str
    post: str
    rule: Chance | InDegree | Pairs
    weight: Any  # negative for inhibition; an (n_pre, n_post) matrix needs Chance(1)
    delay: Any  # a vector needs Pairs, and an (n_pre, n_post) matrix Chance(1)
    stdp: Any = None  # an Stdp or a TripletStdp, if plastic
    sources: slice | None = None  # of `pre`

    @property
    def inhibitory(self) -> bool:
        return bool(np.min(self.weight) < 0)


class Training(NamedTuple):
    """After each sample, the output's thresholds rise and the first link is normalised."""

    theta_plus: float
    weight_sum: float


@dataclass
class Network:
    dt: float
    duration: float  # of a sample
    groups: dict[str, Any]  # Cells or Inputs
    links: list[Link]
    output: str
    n_samples: int = 1
    training: Any = None  # a Training, if there are several samples
    min_delay: float = field(init=False)
    max_delay: float = field(init=False)
    samples: list[tuple[float, Spikes]] = field(init=False)  # in training: its end and its input

    def __post_init__(self) -> None:
        self.min_delay = float(min(np.min(link.delay) for link in self.links))
        self.max_delay = float(max(np.max(link.delay) for link in self.links))
        if self.training:
            ids, times = self.groups[self.links[0].pre].spikes
            ends = self.duration * np.arange(1, self.n_samples + 1)
            cuts = times.searchsorted(ends[:-1])
            inputs = map(Spikes, np.split(ids, cuts), np.split(times, cuts))
            self.samples = list(zip(ends.tolist(), inputs, strict=True))

    def normalised(self, weights: np.ndarray) -> np.ndarray:
        """Columns of the plastic weights, scaled to their sum."""
        w_max = self.links[0].stdp.w_max
        return np.minimum(weights * (self.training.weight_sum / weights.sum(axis=0)), w_max)


def trains(spikes: Spikes, size: int) -> list[np.ndarray]:
    """Each source's spike times."""
    order = np.lexsort((spikes.times, spikes.ids))
    return np.split(spikes.times[order], np.searchsorted(spikes.ids[order], np.arange(1, size)))
