"""A synfire chain, after Diesmann, Gewaltig and Aertsen (1999).

Each group of neurons excites the next. A pulse packet that enters the first group either decays or
converges to an attractor with a fixed size and temporal spread. Departures from the paper: the
neurons have a plain reset without after-spike conductances, and the default background is a noisy
current.
"""

from dataclasses import field
from itertools import product
from types import ModuleType
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from snnexp.decoders.packets import compute_critical_size, track_packet
from snnexp.errors import InputError
from snnexp.networks.system import BYTES_PER_SPIKE, Layer, Result, Score, SpikingSystem
from snnexp.networks.wiring import connect
from snnexp.spikes import Spikes, concatenate_spikes
from snnexp.utils.memory import validate_memory

TAU_M, TAU_SYN, CM, V_REST = 10.0, 0.3256, 0.25, -70.0
CELL = {"tau_m": TAU_M, "cm": CM, "v_rest": V_REST, "v_reset": V_REST, "v_thresh": -55.0}
CELL |= {"tau_refrac": 1.0, "tau_syn_E": TAU_SYN, "tau_syn_I": TAU_SYN}
INTERVAL = 60.0  # ms before each packet, so that the neurons recover from their reset
MAX_RESPONSE_TIME = 5.0  # ms, the maximum response time of a group after the synaptic delay
MAX_PACKETS = 100_000

Size = Annotated[int, Field(ge=1, le=100_000)]
Spread = Annotated[float, Field(ge=0, le=8)]  # wider packets would overlap


class Synfire(SpikingSystem, name="synfire"):
    """Sends `trials` pulse packets of each size and spread through the chain."""

    timestep: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    n_groups: Annotated[int, Field(ge=2, le=10_000)] = 10
    """Number of groups in the chain."""
    group_size: Annotated[int, Field(ge=20, le=10_000)] = 100
    """Neurons per group."""
    weight: PositiveFloat = 0.04563
    """Feed-forward weight in nA. The default gives a postsynaptic potential of 0.14 mV."""
    delay: PositiveFloat = 1.0
    """Synaptic delay between groups, in ms."""

    background: Literal["current", "spikes"] = "current"
    """Background input: Poisson spikes, or an equivalent noisy current (faster on NEST)."""
    background_weight: PositiveFloat = 0.04563
    """Weight of one background spike, in nA."""
    excitatory_rate: NonNegativeFloat = 17_600 * 2.0
    """Total excitatory background rate per neuron, in Hz."""
    inhibitory_rate: NonNegativeFloat = 2_400 * 12.7
    """Total inhibitory background rate per neuron, in Hz. The default gives 2 Hz output."""

    sizes: Annotated[list[Size], Field(min_length=1)] = field(
        default_factory=lambda: [30, 40, 50, 60, 70, 80, 90, 100]
    )
    """Spike counts of the input packets, in increasing order."""
    spreads: Annotated[list[Spread], Field(min_length=1)] = field(
        default_factory=lambda: [0.0, 1.0, 2.0, 3.0]
    )
    """Standard deviations of the input packets' spike times in ms, in increasing order."""
    trials: Annotated[int, Field(ge=1)] = 4
    """Packets per combination of size and spread."""

    score = Score("survival")
    shares = ("survival",)

    def needs(self) -> set[str]:
        return {"IF_curr_alpha", "SpikeSourceArray", "SpikeSourcePoisson", "StaticSynapse"}

    def validate_parameters(self) -> None:
        super().validate_parameters()
        self.validate_steps("delay")
        for key in ("sizes", "spreads"):
            if (np.diff(getattr(self, key)) <= 0).any():
                raise InputError(f"network.{key} must be increasing; got {getattr(self, key)}.")
        if (count := self.trials * len(self.spreads) * len(self.sizes)) > MAX_PACKETS:
            raise InputError(
                f"network.trials, sizes and spreads make {count:,} packets, "
                f"but a run sends at most {MAX_PACKETS:,}."
            )
        cells = self.n_groups * self.group_size
        validate_memory(
            f"{count:,} packets through {cells:,} cells", BYTES_PER_SPIKE * count * cells
        )

    def build(self, sim: ModuleType) -> tuple[Any, Any]:
        """Return the packet source and the chain population, with its groups in order."""
        n = self.group_size
        sources = sim.Population(self.sizes[-1], sim.SpikeSourceArray(), label="packets")
        chain = sim.Population(self.n_groups * n, sim.IF_curr_alpha(**CELL), label="chain")
        chain.initialize(v=V_REST)
        groups = [chain[first : first + n] for first in range(0, chain.size, n)]
        synapse = sim.StaticSynapse(weight=self.weight, delay=self.delay)
        for pre, post in zip([sources, *groups], groups, strict=False):
            sim.Projection(pre, post, sim.AllToAllConnector(), synapse, receptor_type="excitatory")
        if self.background == "current":
            self._inject_noise(sim, chain)
        else:
            for rate, inhibitory in ((self.excitatory_rate, False), (self.inhibitory_rate, True)):
                noise = sim.Population(chain.size, sim.SpikeSourcePoisson(rate=rate))
                connect(sim, noise, chain, None, self.background_weight, self.timestep, inhibitory)
        return sources, chain

    def _inject_noise(self, sim: ModuleType, chain: Any) -> None:
        """Inject a current with the mean, variance and correlation time of the spiking background.

        The moments follow Campbell's theorem. White noise would cross the threshold far more often.
        """
        steps = round(4 * TAU_SYN / self.timestep)
        hold, charge = steps * self.timestep, self.background_weight * np.e * TAU_SYN
        excitation, inhibition = self.excitatory_rate / 1000, self.inhibitory_rate / 1000
        mean = charge * (excitation - inhibition)
        stdev = charge * np.sqrt((excitation + inhibition) / hold)
        for step in range(min(steps, chain.size)):  # staggered to avoid a common period
            noise = sim.NoisyCurrentSource(
                mean=mean, stdev=stdev, dt=hold, start=step * self.timestep
            )
            chain[step::steps].inject(noise)

    def measure(self, data: None) -> Result:
        packets = list(product(self.spreads, self.sizes)) * self.trials
        starts, rng = INTERVAL * np.arange(1, len(packets) + 1), self.stream("packets")
        stimulus = concatenate_spikes(
            self._draw_packet(start, spread, size, rng)
            for start, (spread, size) in zip(starts, packets, strict=True)
        )
        duration = starts[-1] + INTERVAL / 2 + self.n_groups * (self.delay + MAX_RESPONSE_TIME)
        with self.session() as sim:
            sources, chain = self.build(sim)
            chain.record("spikes")
            sources.feed(stimulus)
            sim.run(duration)
            spikes = chain.take_spikes()
        groups = [spikes.times[spikes.ids // self.group_size == g] for g in range(self.n_groups)]
        paths = np.array([track_packet(groups, self.group_size, t, self.delay) for t in starts])
        raster_end = INTERVAL * (len(self.sizes) + 0.5)  # after one packet of each size
        layers = {
            "chain": Layer(chain.size, spikes.before(raster_end)),
            "packets": Layer(sources.size, stimulus.before(raster_end)),
        }
        stray_rate = float((len(spikes.ids) - paths[..., 0].sum()) / chain.size / duration)
        shape = (self.trials, len(self.spreads), len(self.sizes), self.n_groups, 3)
        paths = paths.reshape(shape)
        survived = paths[..., -1, 0] >= self.group_size / 2
        survival, arrived = survived.mean(axis=0), paths[survived]
        boundary = [compute_critical_size(np.array(self.sizes), row) for row in survival]
        size = spread = lag = None
        summary = f"{len(arrived)} of {survived.size} packets reached the end of the chain"
        if len(arrived):
            size, spread, _ = np.median(arrived[:, -1], axis=0).tolist()
            lag = float(np.median(arrived[:, -1, 2] - arrived[:, -2, 2]))
            summary += f", as {size:.0f} spikes with a spread of {spread:.2f} ms"
        if boundary[0] is not None:
            summary += f". The boundary at {self.spreads[0]:g} ms is {boundary[0]:.0f} spikes"
        metrics = {
            "survival": float(survived.mean()),
            "attractor_spikes": size,
            "attractor_spread_ms": spread,
            "boundary_spikes": boundary[0],
            "group_to_group_ms": lag,
            "stray_rate_hz": 1000 * stray_rate,
            "boundary": boundary,
        }
        return Result(
            f"{summary}.",
            metrics,
            layers,
            raster_end,
            arrays={"paths": paths, "survival": survival},
            problems=_diagnose(survived),
            details={"survived": survived},
        )

    def _draw_packet(self, start: float, std: float, size: int, rng: np.random.Generator) -> Spikes:
        times = start + rng.normal(0, std, size).clip(-INTERVAL / 2, INTERVAL / 2)
        return Spikes(np.arange(size), np.round(times / self.timestep) * self.timestep)


def _diagnose(survived: np.ndarray) -> list[str]:
    if survived.all():
        return [
            "Every packet survives, so no boundary was found. Add smaller network.sizes. If those "
            "also survive, the chain is spontaneously active: lower network.weight."
        ]
    if not survived.any():
        return ["No packet survives. Raise network.sizes, network.group_size or network.weight."]
    return []
