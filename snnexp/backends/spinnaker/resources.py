"""The resources that a run requires: the range of the 16-bit weights, and time on each core."""

import warnings
from math import ceil, exp, floor, log2
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.sparse import csr_array

from snnexp.backends.spec import PopulationSpec, SpikeSchedule
from snnexp.backends.spinnaker.network import RECEPTORS, BoardNetwork, BoardProjection
from snnexp.errors import UnsupportedError

# Synaptic events per second that sPyNNaker budgets for one core.
STATIC_EVENT_RATE, PLASTIC_EVENT_RATE = 13e6, 1.4e6
NEURON_UPDATE_RATE = 256e3  # sPyNNaker's default: 256 neurons per core and ms
CONDUCTANCE_SCALE = 1024  # the chip's unit of weight is 1 nA, or 1/1024 µS
INPUT_BUFFER_PACKETS = 256  # sPyNNaker's default incoming_spike_buffer_size
HEADROOM = 2  # times the largest summed input of the reference simulation

_MIN_RANGE, _MAX_RANGE = 2, 2**16  # in the chip's unit
_RING_BUFFER_SLOTS = 2**13  # neurons per core times the maximum delay in steps
_MIN_LEAK = 2**-12  # fraction of v per update that 15 fractional bits resolve
_CHUNK_STEPS = 1000  # limits the memory for summed input


class CoreLoad(NamedTuple):
    """The load of a population's busiest core. Shares are fractions of its real-time capacity."""

    population: str
    cores: int
    events_per_second: float
    mean_share: float
    peak_share: float  # in the busiest step
    peak_spikes: int  # packets arriving in one step
    substeps: int


def validate_delays(network: BoardNetwork, core_size: int) -> None:
    """Reject delays that would require sPyNNaker's delay extensions.

    These silently drop listed synapses from the second stage on, and delay STDP's spikes.
    """
    for spec in network.projections:
        neuron_count = max(min(network.populations[spec.target].size, core_size), 2)
        # The driver adds a step, and a plastic delay must be shorter than the ring buffer.
        max_steps = _RING_BUFFER_SLOTS // 2 ** ceil(log2(neuron_count)) - 1 - spec.is_plastic
        if spec.delay_steps.max() > max_steps:
            raise UnsupportedError(
                f"{spec.label} has a delay of {spec.delay_steps.max() * network.dt:g} ms, but "
                f"spinnaker allows {max_steps * network.dt:g} ms. Lower backend.neurons_per_core."
            )


def fit_membranes(network: BoardNetwork) -> None:
    """Shorten a `tau_m` that fixed point cannot hold, and reject a resistance that it cannot."""
    for spec in (spec for spec in network.populations if "tau_m" in spec.parameters):
        tau_m, max_tau = spec.parameters["tau_m"], min(network.dt / _MIN_LEAK, _MAX_RANGE - 1)
        if tau_m.max() >= _MAX_RANGE:
            message = (
                f"SpiNNaker has no perfect integrator: {spec.label} gets tau_m={max_tau:g} ms."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            tau_m = np.where(tau_m < _MAX_RANGE, tau_m, max_tau)
            spec.parameters = spec.parameters | {"tau_m": tau_m}
        if (resistance := np.max(tau_m / spec.parameters["cm"])) >= _MAX_RANGE:
            raise UnsupportedError(
                f"On spinnaker, tau_m / cm must be below {_MAX_RANGE:,} MΩ; got {resistance:.3g} "
                f"for {spec.label}."
            )


def get_unit_scale(target: PopulationSpec) -> int:
    """Return the factor from PyNN's unit of weight onto `target` to the chip's."""
    return CONDUCTANCE_SCALE if target.conductance_based else 1


def compute_time_scale_factor(loads: list[CoreLoad], core_size: int, dt: float) -> int:
    """Return the factor on real time with which every core completes each step."""
    update_fraction = core_size / NEURON_UPDATE_RATE / (dt / 1000)
    factors = [load.peak_share + load.substeps * update_fraction for load in loads]
    # Allow at most one full input buffer per millisecond of real time.
    factors += [load.peak_spikes / INPUT_BUFFER_PACKETS / dt for load in loads]
    # sPyNNaker's cores are designed for 1 ms of real time per step, whatever the time step.
    return ceil(max([1 / dt, *factors]))


class InputAnalysis:
    """The input of the population with the index `target`, given every population's `spikes`."""

    def __init__(self, network: BoardNetwork, target: int, spikes: list[SpikeSchedule]) -> None:
        self._network, self._spikes, self._row_count = network, spikes, network.step_count + 1
        self._target, self.inputs = network.populations[target], network.get_inputs(target)
        self._by_receptor = [[p for p in self.inputs if p.receptor_type == r] for r in RECEPTORS]

    def compute_weight_ranges(self) -> list[float]:
        """Return, per receptor, the summed input of one step that 16 bits hold, in the chip's unit.

        It is a power of two. For static input it covers all synapses at once, so it cannot
        overflow. STDP requires a fine resolution, so it covers only `HEADROOM` times the peak.
        """
        label, size = self._target.label, self._target.size
        scale, ranges = get_unit_scale(self._target), []
        for inputs in self._by_receptor:
            max_weight = max((_get_magnitudes(p).max() for p in inputs), default=0)
            if max_weight * scale > _MAX_RANGE - 1:
                raise UnsupportedError(f"A weight onto {label} is too large for spinnaker.")
            sums = sum(np.bincount(p.connections.post, _get_magnitudes(p), size) for p in inputs)
            limit = np.max(sums)
            if any(p.is_plastic for p in inputs):
                limit = min(limit, HEADROOM * max(self._compute_peak_input(inputs, 0), max_weight))
            # Add 1%, as the upper limit is exclusive and weights may round up.
            ranges.append(2.0 ** ceil(log2(np.clip(1.01 * limit * scale, _MIN_RANGE, _MAX_RANGE))))
        return ranges

    def compute_load(self, core_size: int) -> CoreLoad:
        """Return the load of the busiest core, with `core_size` neurons per core.

        Routes connect cores: a core receives one packet for every spike of each source core with a
        synapse onto it, however many projections connect them.
        """
        core_count, step_seconds = ceil(self._target.size / core_size), self._network.dt / 1000
        events, seconds, packets = np.zeros((3, self._row_count, core_count))
        routes: dict[int, np.ndarray] = {}
        for spec in self.inputs:
            pre, post, _ = spec.connections
            fan_out = np.zeros((spec.pre.size, core_count))
            np.add.at(fan_out, (pre, post // core_size), 1)
            event_counts = self._build_raster(spec.source) @ fan_out
            events += event_counts
            seconds += event_counts / (PLASTIC_EVENT_RATE if spec.rule else STATIC_EVENT_RATE)
            routes[spec.source] = routes.get(spec.source, 0) + fan_out
        for source, fan_out in routes.items():
            has_route = np.add.reduceat(fan_out, np.arange(0, len(fan_out), core_size)) > 0
            packets += self._build_raster(source) @ has_route[np.arange(len(fan_out)) // core_size]
        duration = self._network.step_count * step_seconds
        return CoreLoad(
            self._target.label,
            core_count,
            float(events.sum(axis=0).max() / duration),
            float(seconds.sum(axis=0).max() / duration),
            float(seconds.max() / step_seconds),
            int(packets.max()),
            self._compute_substeps() if self._target.conductance_based else 1,
        )

    def _compute_substeps(self) -> int:
        """Return the updates per step: a power of two, which divides a step exactly in fixed point.

        The chip keeps a conductance's current constant during an update. If the update is too long,
        v overshoots the reversal potential and oscillates, so that inhibition causes spikes.
        """
        p, dt = self._target.parameters, self._network.dt
        conductance = sum(
            self._compute_peak_input(inputs, exp(-dt / p[tau].max()))
            for inputs, tau in zip(self._by_receptor, ("tau_syn_E", "tau_syn_I"), strict=True)
            if inputs
        )
        required = conductance * dt / p["cm"].min()
        max_substeps = 2 ** floor(log2(max(dt / p["tau_m"].max() / _MIN_LEAK, 1)))
        if required > 2 * max_substeps:
            message = (
                f"Conductances of up to {conductance:.3g} µS onto {self._target.label} are too "
                "large for SpiNNaker to integrate stably, which may cause spurious spikes."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return min(2 ** ceil(log2(max(required, 1))), max_substeps)

    def _compute_peak_input(self, inputs: list[BoardProjection], decay: float) -> float:
        """Return the largest input of any neuron, if it decays by the factor `decay` per step."""
        size, terms = self._target.size, []
        for spec in inputs:
            pre, post, _ = spec.connections
            for delay in np.unique(spec.delay_steps):
                mask = spec.delay_steps == delay
                entries = _get_magnitudes(spec)[mask], (pre[mask], post[mask])
                weights = csr_array(entries, (spec.pre.size, size))
                terms.append((self._build_raster(spec.source, delay), weights))
        peak, state = 0.0, np.zeros((1, size))
        for start in range(0, self._row_count, _CHUNK_STEPS):
            sums = sum((raster[start : start + _CHUNK_STEPS] @ w).toarray() for raster, w in terms)
            filtered, state = lfilter([1], [1, -decay], sums, axis=0, zi=state)
            peak = max(peak, filtered.max())
        return peak

    def _build_raster(self, source: int, delay: int = 0) -> csr_array:
        """Return the spike counts of a population, delayed by `delay`, with one row per step."""
        ids, steps = self._spikes[source]
        shape = self._row_count + delay, self._network.populations[source].size
        return csr_array((np.ones(len(ids)), (steps + delay, ids)), shape)[: self._row_count]


def _get_magnitudes(spec: BoardProjection) -> np.ndarray:
    """Return the largest magnitude that each weight can reach."""
    return np.abs(np.full(spec.synapse_count, spec.rule.w_max) if spec.rule else spec.weights)
