"""One neuron learns to detect a repeating pattern, after Masquelier, Guyonneau and Thorpe (2008).

STDP potentiates the afferents that fire just before the neuron. Only the pattern does so
repeatedly, so the neuron becomes selective for it, with decreasing latency.

Departures from the paper: the neuron is PyNN's IF_curr_exp, whose reset replaces the
after-potential and does not clear the synaptic current; its threshold is 520, not 500; spike times
are on a grid; and the input never repeats, whereas the paper presents 150 s three times.
"""

from collections.abc import Iterable
from types import ModuleType
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from tqdm import tqdm

from snnexp.decoders.detection import MAX_LATENCY, compute_latencies, score_detection
from snnexp.errors import InputError
from snnexp.networks.hidden_pattern import CHUNK, Chunk, HiddenPattern
from snnexp.networks.network import Probability
from snnexp.networks.system import Layer, Result, Score, SpikingSystem
from snnexp.plasticity import Stdp
from snnexp.spikes import Spikes
from snnexp.utils.memory import validate_memory

TAU_M, TAU_SYN = 10.0, 2.5
# nF, chosen so that 1 nA gives a peak potential of 1 mV, as in the paper's units
CM = TAU_SYN * (TAU_SYN / TAU_M) ** (TAU_SYN / (TAU_M - TAU_SYN))
RESET = -2.0  # thresholds: the paper's after-potential, without its fast part
RASTER_DURATION = 3000.0  # ms at the end of the run, in the raster


class VoltageTrace(NamedTuple):
    """The membrane potential during one input chunk."""

    start: float
    chunk: Chunk
    potential: np.ndarray  # mV, one value per time step from `start`


class Masquelier(SpikingSystem, HiddenPattern, name="masquelier"):
    """Learns throughout the run. The last third of the run is scored."""

    timestep: Annotated[float, Field(ge=0.01, le=1)] = 0.1
    seconds: Annotated[int, Field(ge=3, le=100_000)] = 450
    """Simulated time, in s."""
    verbose: bool = False
    """Whether to show a progress bar."""

    threshold: PositiveFloat = 0.26
    """Firing threshold per afferent, in peak potentials of a synapse with weight 1."""
    initial_weight: Probability = 0.475
    """Initial weight of every synapse, from 0 to 1."""
    pairing: Literal["restricted", "nearest", "all"] = "restricted"
    """Which spike pairs STDP uses. See `rule.pairing`."""
    a_plus: Annotated[float, Field(ge=0, le=1)] = 2**-5
    """Potentiation amplitude, as a fraction of the maximum weight."""
    depression_ratio: NonNegativeFloat = 0.85
    """Depression amplitude divided by `a_plus`."""
    tau_plus: PositiveFloat = 16.8
    """Time constant of potentiation, in ms."""
    tau_minus: PositiveFloat = 33.7
    """Time constant of depression, in ms."""

    score = Score("f1")
    shares = ("hit_rate",)

    @property
    def v_thresh(self) -> float:
        return self.threshold * self.n_afferents

    @property
    def stdp(self) -> Stdp:
        return Stdp(
            pairing=self.pairing,
            A_plus=self.a_plus,
            A_minus=self.depression_ratio * self.a_plus,
            tau_plus=self.tau_plus,
            tau_minus=self.tau_minus,
        )

    def needs(self) -> set[str]:
        return {"IF_curr_exp", "SpikeSourceArray", *(self.stdp.features() or ())}

    def validate_parameters(self) -> None:
        super().validate_parameters()
        self.validate_steps("pattern_length")
        if not self.n_carriers:
            raise InputError(f"network.pattern_share={self.pattern_share} leaves no afferent.")
        validate_memory(f"Input from {self.n_afferents:,} afferents", 20 * CHUNK * self.n_afferents)

    def build(self, sim: ModuleType) -> Any:
        """Return the plastic projection from the afferents to the neuron."""
        cell = sim.IF_curr_exp(
            tau_m=TAU_M,
            tau_syn_E=TAU_SYN,
            cm=CM,
            v_rest=0.0,
            v_thresh=self.v_thresh,
            v_reset=RESET * self.v_thresh,
            tau_refrac=1.0,
        )
        afferents = sim.Population(self.n_afferents, sim.SpikeSourceArray(), label="afferents")
        neuron = sim.Population(1, cell, initial_values={"v": 0.0}, label="neuron")
        stdp = self.stdp.synapse(sim, 1.0, weight=self.initial_weight, delay=self.timestep)
        return sim.Projection(afferents, neuron, sim.AllToAllConnector(), stdp)

    def measure(self, data: Iterable[Chunk] | None) -> Result:
        """Learn from the chunks in `data`, or from a generated hidden pattern if it is None."""
        if data is None:
            chunks = self.generate_chunks(1000 * self.seconds, self.timestep, self.stream("input"))
            data = tqdm(chunks, "learning", self.seconds, unit=" s", disable=not self.verbose)
        arrays, input_rate, traces = self._simulate_chunks(data)
        times, onsets, weights = arrays.values()
        end, is_strong = traces[-1].chunk.end, weights > 0.5
        latencies = compute_latencies(times, onsets, self.pattern_length)
        metrics = score_detection(times, onsets, self.pattern_length, end * 2 / 3, end) | {
            "last_false_alarm_seconds": float(times[np.isnan(latencies)].max(initial=0) / 1000),
            "strong_synapses": int(is_strong.sum()),
            "strong_outside_pattern": int(is_strong[self.n_carriers :].sum()),
            "input_rate_hz": input_rate,
        }
        latency = metrics["latency_ms"]
        summary = (
            f"In the last {end / 3000:.4g} s the neuron detected {metrics['hit_rate']:.1%} of the "
            f"patterns{f' after {latency:.1f} ms' if latency else ''}, with "
            f"{metrics['false_alarms']:,} false alarms. That "
            f"{'meets' if metrics['success'] else 'misses'} the published criterion."
        )
        start = max(end - RASTER_DURATION, 0)
        layers = {
            label: Layer(1, Spikes(np.zeros(len(t), int), t).between(start, end).shifted(-start))
            for label, t in (("pattern onset", onsets), ("neuron", times))
        }
        return Result(
            summary,
            metrics,
            layers,
            end - start,
            arrays=arrays,
            problems=self._diagnose(metrics),
            details={"latencies": latencies, "traces": traces},
        )

    def _simulate_chunks(
        self, chunks: Iterable[Chunk]
    ) -> tuple[dict[str, np.ndarray], float, list[VoltageTrace]]:
        """Return the output arrays, the input rate (Hz) and the first and last voltage traces."""
        traces: list[VoltageTrace] = []
        spike_times, onsets, start, n_spikes = [], [], 0.0, 0
        with self.session() as sim:
            projection = self.build(sim)
            afferents, neuron = projection.pre, projection.post
            neuron.record(["spikes", "v"])
            for chunk in chunks:
                if not isinstance(chunk, Chunk):
                    raise InputError(f"run() takes hidden_pattern.Chunks, not {type(chunk)}.")
                if not chunk.end > start:
                    raise InputError(f"Chunk.end must be after {start:g} ms, not {chunk.end:g}.")
                afferents.feed(chunk.spikes)
                sim.run_until(chunk.end)
                spike_times.append(neuron.take_spikes().times)
                potential = neuron.get_data("v", clear=True).segments[0].analogsignals[0]
                traces[1:] = [VoltageTrace(start, chunk, potential.magnitude[:, 0])]
                onsets.append(chunk.onsets)
                start, n_spikes = chunk.end, n_spikes + len(chunk.spikes.ids)
            if not traces:
                raise InputError("The input has no chunks.")
            weights = projection.get_weights()[:, 0]
        arrays = {"spike_times": np.hstack(spike_times), "onsets": np.sort(np.hstack(onsets))}
        return arrays | {"weights": weights}, 1000 * n_spikes / self.n_afferents / start, traces

    def _diagnose(self, metrics: dict[str, Any]) -> list[str]:
        if metrics["success"]:
            return []
        alternative = "or make the pattern more distinct (network.jitter, network.pattern_share)"
        if self.pairing != "restricted":
            advice = f"Pairing '{self.pairing}' is known to fail. Use network.pairing=restricted"
        elif self.timestep > Masquelier.timestep:
            advice = f"The time step is too long. Remove network.timestep={self.timestep}"
        elif not metrics["patterns"]:
            advice = "No pattern occurred in the last third of the run. Raise network.seconds"
        elif metrics["false_alarms"] > 0.1 * metrics["patterns"]:
            advice = (
                "The neuron is not selective. Raise network.seconds or network.depression_ratio, "
                + alternative
            )
        elif metrics["hit_rate"] < 0.5:
            advice = (
                "The neuron stopped firing before it learned the pattern. Lower "
                f"network.depression_ratio or network.threshold, {alternative}"
            )
        elif metrics["latency_ms"] >= MAX_LATENCY:
            advice = (
                "The neuron detects the pattern, but not its onset. Raise network.seconds, or "
                "lower network.threshold by a few per cent"
            )
        else:
            advice = "The neuron makes occasional errors. Raise network.threshold by a few per cent"
        return [f"{advice}."]
