"""network=association: virtual receptors connected to one output neuron per class by any rule."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat

from snnexp.encoders import Encoder
from snnexp.errors import InputError
from snnexp.networks.classifiers.receptor_network import ReceptorNetwork
from snnexp.networks.network import Probability, State, Trial
from snnexp.networks.plastic import Plastic
from snnexp.networks.teacher import (
    LATENCY,
    TEACHER_CAPABILITIES,
    Teaching,
    build_output_population,
    build_teacher,
    compute_threshold_weight,
)
from snnexp.networks.timeline import Activity, Timeline
from snnexp.networks.wiring import connect
from snnexp.plasticity import FOR_SPARSE_CODES, Defaults, RateRule, Stdp

SUBTHRESHOLD_WEIGHT = 0.001  # thresholds per unit weight; only the teacher causes spikes
MEMORY_PREFIX = "memory."  # of the keys of `state_` that hold the rule's memory
DEPRESSION_ADVICE = "If most weights are 0, lower rule.A_minus, rule.threshold or rule.decay."


class AssociationClassifier(Teaching, ReceptorNetwork, name="association"):
    """A classifier that associates receptor activity with a teacher signal, using `rule`."""

    encoder: str | Encoder = "regular"
    w_initial: Probability = 0.0
    test_gain: PositiveFloat = 1.0
    """Potential per spike through a receptor's strongest synapse in testing (thresholds)."""

    # 1 % of the usual amplitudes, so that weights do not saturate on large data sets.
    rule_defaults: ClassVar[Defaults] = FOR_SPARSE_CODES | {
        Stdp: {"A_plus": 2e-4, "A_minus": 1e-4},
        RateRule: {"learning_rate": 0.01},
    }
    refused_codes: ClassVar[dict[str, str]] = ReceptorNetwork.refused_codes | {
        "synchrony": "it has one input neuron for each receptor, not a group"
    }
    remedies: ClassVar[dict[str, str]] = {
        "silent": "Raise network.max_rate.",
        "silent output": DEPRESSION_ADVICE,
        "no_answer": f"Raise network.test_gain. {DEPRESSION_ADVICE}",
        "saturated output": "Lower network.test_gain.",
        "ties": "Lower network.test_gain, or raise network.duration.",
        "weights_high": "Lower rule.learning_rate, or rule.A_plus and rule.A_minus.",
        "weights_low": DEPRESSION_ADVICE,
        "weights_flat": "Raise rule.learning_rate, or rule.A_plus and rule.A_minus.",
        "below_baseline": "Raise network.n_receptors.",
    }

    def needs(self, learning: bool) -> set[str]:
        # Required even for a board's own rules: 16-bit weights would round these updates to 0.
        return (
            TEACHER_CAPABILITIES | self.rule_needs() | {"host_updates"}
            if learning
            else TEACHER_CAPABILITIES
        )

    def get_rule_metrics(self) -> dict[str, str]:
        """Return the values recorded in training, regardless of the current backend."""
        return {key: self.state_[key].item() for key in super().get_rule_metrics()}

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if (self.neuron, self.synapse, self.neuron_parameters) != ("lif", "exponential", None):
            raise InputError(
                "network=association requires neuron=lif, synapse=exponential and no "
                f"neuron_parameters; got {self.neuron}, {self.synapse}, {self.neuron_parameters}."
            )
        burst = np.linspace(0, self.duration, 4, endpoint=False) + max(-self.lag, 0)
        teacher_times = burst + self.lag + (LATENCY + 1) * self.timestep
        weight = self.get_rule().formula(burst, teacher_times, 0.5, self.duration + self.rest)
        if weight is not None and weight <= 0.5:
            raise InputError(
                f"At network.lag={self.lag:g}, the rule does not potentiate paired synapses. "
                "An anti-Hebbian window requires network.lag=-20, the others a lag near 5."
            )

    def initial_state(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> State:
        receptors = self.fit_receptors(X, y, 1)
        weights = np.full((len(receptors["centres"]), n_classes), self.w_initial)
        state = {"neuron_labels": np.arange(n_classes), "weights": weights, "builds": np.array(0)}
        return receptors | state | {k: np.array(v) for k, v in super().get_rule_metrics().items()}

    def build(self, sim: ModuleType, learning: bool) -> list[Any]:
        weights, unit = self.state_["weights"], compute_threshold_weight(self.timestep)
        source = sim.Population(len(weights), sim.SpikeSourceArray(), label="input")
        output = build_output_population(sim, len(self.classes_))
        if not learning:  # the range of the learned weights depends on the rule
            weights = weights - min(weights.min(), self.w_initial)  # remove the common offset
            gain = self.test_gain * unit / (weights.max(axis=1).mean() or 1.0)
            mask = np.ones(weights.shape, bool)
            static = connect(sim, source, output, mask, gain * weights, self.timestep)
            return [source, output, static]
        keys = (key for key in self.state_ if key.startswith(MEMORY_PREFIX))
        memory = {key.removeprefix(MEMORY_PREFIX): self.state_[key] for key in keys}
        rng = self.stream(f"rule {self.state_['builds']}")
        synapses = weights, SUBTHRESHOLD_WEIGHT * unit, self.timestep
        plastic = Plastic(self, sim, source, output, *synapses, memory=memory, rng=rng)
        return [source, output, build_teacher(sim, output), plastic]

    def stimulus(self, trial: Trial) -> Activity:
        spikes = self.encode(self.max_rate * trial.features, trial.rng)
        if trial.label is None:
            return {"input": spikes}
        return self.build_training_stimulus(
            spikes, np.arange(len(self.classes_)) == trial.label, trial.rng
        )

    def train(self, timeline: Timeline, trials: Iterator[Trial]) -> None:
        timeline.listen("input")
        self.train_projection(timeline, map(self.stimulus, trials))
        plastic = timeline["weights"]
        self.state_ |= {MEMORY_PREFIX + key: value for key, value in plastic.memory.items()}
        self.state_ |= {"weights": plastic.weights, "builds": self.state_["builds"] + 1}
