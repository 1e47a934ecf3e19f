"""Classical conditioning: each stimulus is presented while a teacher forces its response.

For a given response, the other stimuli are the unpaired controls. They have the same connectivity
and presentation count, but never coincide with the teacher of that response.
"""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from snnexp.encoders import Poisson
from snnexp.networks.plastic import Plastic, PlasticSystem
from snnexp.networks.system import Layer, Result, Score
from snnexp.networks.teacher import (
    TEACHER_CAPABILITIES,
    Teaching,
    build_output_population,
    build_teacher,
    compute_threshold_weight,
)
from snnexp.networks.timeline import Activity, Timeline
from snnexp.networks.wiring import connect
from snnexp.spikes import Spikes, concatenate_in_time

N_SNAPSHOTS = 10  # weight snapshots during training
MIN_RESPONSE_RATE = 0.9


class Conditioning(Teaching, PlasticSystem, name="conditioning"):
    """Pairs each stimulus with one output neuron, then tests without the teacher."""

    n_stimuli: Annotated[int, Field(ge=2, le=50)] = 2
    """Number of stimuli, and of output neurons."""
    stimulus_size: Annotated[int, Field(ge=1, le=1000)] = 40
    """Number of input neurons per stimulus. Stimuli do not overlap."""
    pairings: Annotated[int, Field(ge=1, le=10_000)] = 30
    """Training trials per stimulus."""
    tests: Annotated[int, Field(ge=1, le=100)] = 20
    """Test trials per stimulus."""
    noise_rate: NonNegativeFloat = 1.0
    """Rate of the inputs outside the presented stimulus, in Hz."""
    drive: PositiveFloat = 1.2
    """Depolarization by one spike per input of a stimulus at weight 1, in thresholds."""

    score = Score("contrast")
    shares = ("paired_response", "unpaired_response", "response_before")

    def needs(self) -> set[str]:
        return TEACHER_CAPABILITIES | self.rule_needs()

    def measure(self, data: None) -> Result:
        pairings = np.unique(np.linspace(0, self.pairings, N_SNAPSHOTS + 1).round().astype(int))
        weights = self._train_weights(pairings)
        indices = np.tile(np.arange(self.n_stimuli), self.tests)
        responses = self._test_weights(weights, indices)
        outputs = np.arange(len(pairings) * self.n_stimuli).reshape(len(pairings), -1)
        responded = np.array([np.isin(outputs, response["output"].ids) for response in responses])
        is_paired = indices[:, None] == np.arange(self.n_stimuli)
        paired, unpaired = (responded.swapaxes(0, 1)[:, k].mean(1) for k in (is_paired, ~is_paired))
        metrics = {
            "contrast": paired[-1] - unpaired[-1],
            "paired_response": paired[-1],
            "unpaired_response": unpaired[-1],
            "response_before": responded[:, 0].mean(),
        }
        arrays = {"pairings": pairings, "weights": weights, "paired": paired, "unpaired": unpaired}
        recorded = responses[: 4 * self.n_stimuli]
        return Result(
            "After pairing, a stimulus alone evokes its response in "
            f"{paired[-1]:.0%} of tests, and an unpaired one in {unpaired[-1]:.0%}.",
            metrics,
            self._build_layers(recorded, outputs),
            len(recorded) * (self.duration + self.rest),
            arrays=arrays,
            problems=_diagnose(metrics),
            details={"is_paired": np.eye(self.n_stimuli, dtype=bool).repeat(self.stimulus_size, 0)},
        )

    @property
    def _w_max(self) -> float:
        return self.drive * compute_threshold_weight(self.timestep) / self.stimulus_size

    def _build_stimulus(self, index: int, rng: np.random.Generator) -> Spikes:
        active = np.repeat(np.arange(self.n_stimuli) == index, self.stimulus_size)
        rates = np.where(active, self.max_rate, self.noise_rate)
        return Poisson().encode(rates, self.duration, self.timestep, rng)

    def _train_weights(self, pairings: np.ndarray) -> np.ndarray:
        """Return the weight matrix after each number of pairings in `pairings`."""
        n, rng = self.n_stimuli, self.stream("training")
        with self.session() as sim:
            source = sim.Population(n * self.stimulus_size, sim.SpikeSourceArray(), label="input")
            output = build_output_population(sim, n)
            plastic = Plastic(self, sim, source, output, self.w_initial, self._w_max, self.timestep)
            parts = [source, output, build_teacher(sim, output), plastic]
            timeline = Timeline(sim, parts, self.duration + self.rest, None)
            weights = [np.full((source.size, n), self.w_initial)]
            for count in np.diff(pairings):
                order, ids = rng.permutation(np.tile(np.arange(n), count)), np.arange(n)
                stimuli = (
                    self.build_training_stimulus(self._build_stimulus(k, rng), ids == k, rng)
                    for k in order
                )
                self.train_projection(timeline, stimuli)
                weights.append(plastic.weights)
        return np.array(weights)

    def _test_weights(self, weights: np.ndarray, indices: np.ndarray) -> list[Activity]:
        """Test all weight snapshots in one run, each with its own output neurons."""
        matrix, rng = self._w_max * np.hstack(list(weights)), self.stream("testing")
        with self.session() as sim:
            source = sim.Population(len(matrix), sim.SpikeSourceArray(), label="input")
            output = build_output_population(sim, matrix.shape[1])
            connect(sim, source, output, np.ones(matrix.shape, bool), matrix, self.timestep)
            timeline = Timeline(sim, [source, output], self.duration + self.rest, None)
            return timeline.show([{"input": self._build_stimulus(k, rng)} for k in indices])

    def _build_layers(self, responses: list[Activity], outputs: np.ndarray) -> dict[str, Layer]:
        """Return the input spikes, and the output spikes before and after training."""
        slot, n = self.duration + self.rest, self.n_stimuli
        source, (ids, times) = (
            concatenate_in_time((response[label] for response in responses), slot)
            for label in ("input", "output")
        )
        layers = {"input": Layer(n * self.stimulus_size, source)}
        for label, snapshot in (("output before", outputs[0]), ("output after", outputs[-1])):
            selected = np.isin(ids, snapshot)
            layers[label] = Layer(n, Spikes(ids[selected] % n, times[selected]))
        return layers


def _diagnose(metrics: dict[str, float]) -> list[str]:
    if metrics["response_before"] > 1 - MIN_RESPONSE_RATE:
        return ["The outputs respond before any pairing. Lower network.w_initial or network.drive."]
    if metrics["unpaired_response"] > 1 - MIN_RESPONSE_RATE:
        return ["Unpaired stimuli also evoke the response. Raise network.rest, or lower pairings."]
    if metrics["paired_response"] < MIN_RESPONSE_RATE:
        return [
            "The stimulus alone does not evoke its response. If the paired weights increase, raise "
            "network.pairings or network.drive. Otherwise lower rule.decay or rule.threshold, or "
            "change network.lag: an anti-Hebbian window requires a negative value such as -20."
        ]
    return []
