"""Diamond, Nowotny and Schmuker 2016: a classifier that learns by STDP from a teaching signal.

input -> receptor neurons -> projection neurons -> association neurons (the output), with lateral
inhibition in the last two layers. The manual lists each departure from the paper.
"""

from types import ModuleType
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from snnexp.encoders import Encoder, Poisson, Regular
from snnexp.encoders.rate_codes import encode_truncated_intervals
from snnexp.errors import InputError
from snnexp.networks.classifiers.receptor_network import ReceptorNetwork
from snnexp.networks.network import Probability, State, Trial
from snnexp.networks.neurons import weight_unit
from snnexp.networks.timeline import LEAD_STEPS, Activity
from snnexp.networks.wiring import (
    build_cluster_mask,
    build_input_layer,
    connect,
    sample_connections,
)
from snnexp.plasticity import Stdp
from snnexp.spikes import Spikes

CELL = {
    "cm": 0.25,
    "tau_m": 20.0,
    "tau_refrac": 2.0,
    "tau_syn_E": 5.0,
    "tau_syn_I": 5.0,
    "v_rest": -65.0,
    "v_reset": -70.0,
    "v_thresh": -50.0,
}
DELAY = 1.0  # ms
NOISE_RATE = 100.0  # Hz
RELAY_WEIGHT = 1.5  # nA; one output spike per input spike
TEACHER_RATE = 300.0  # Hz, for the published rule
RULES: dict[str, dict[str, Any]] = {
    "balanced": {"mu_plus": 1.0, "mu_minus": 1.0},
    "published": {"window": "potentiating", "pairing": "nearest"},
}


class DiamondClassifier(ReceptorNetwork, name="diamond"):
    """The classifier of Diamond, Nowotny and Schmuker (2016), trained by supervised STDP."""

    encoder: str | Encoder = "regular"
    duration: PositiveFloat = 40.0
    rest: NonNegativeFloat = 40.0
    min_showings: NonNegativeInt = 4000

    receptor_cluster: NonNegativeInt = 2
    """Receptor neurons per virtual receptor; 0 removes the receptor layer."""
    projection_cluster: PositiveInt = 2
    """Projection neurons per virtual receptor."""
    association_cluster: PositiveInt = 4
    """Association (output) neurons per class."""
    n_noise: NonNegativeInt = 60
    """Number of Poisson noise sources; 0 removes the noise."""
    noise_weight: PositiveFloat = 0.1
    """Weight of a noise source onto the first layer (nA)."""
    continuous_noise: bool = False
    """Whether the noise continues during the rest."""

    truncate_intervals: bool = False
    """Whether regular input and teacher intervals are rounded down to whole time steps."""
    max_rate: PositiveFloat = 400.0
    """Input rate for a receptor response of 1 (Hz)."""
    input_weight: PositiveFloat = 0.6
    """Weight from the input onto the first layer (nA)."""
    max_input_delay: PositiveFloat = 3.0
    """Maximum of the random delays of input and teacher synapses (ms)."""
    projection_inhibition: NonNegativeFloat = 0.02
    """Weight of lateral inhibition between projection clusters (nA)."""
    projection_inhibition_p: Probability = 0.4
    """Connection probability of the inhibition between projection clusters."""
    association_inhibition: NonNegativeFloat = 0.06
    """Weight of lateral inhibition between association clusters (nA)."""
    association_inhibition_p: Probability = 1.0
    """Connection probability of the inhibition between association clusters."""

    rule: Literal["balanced", "published"] = "balanced"
    """The STDP protocol; "published" only potentiates.

    With "balanced", the other classes fire at a sample's onset and the target class at its end, so
    a weight converges to the class's fraction of that receptor's activity.
    """
    plastic_p: Probability = 1.0
    """Connection probability of the plastic synapses."""
    learning_rate: PositiveFloat = 0.1
    """STDP amplitude, as a fraction of w_max."""
    tau_stdp: PositiveFloat = 12.0
    """Time constant of the STDP window (ms)."""
    w_initial: NonNegativeFloat = 0.002
    """Initial plastic weight (nA)."""
    w_max: PositiveFloat = 0.01
    """Maximum plastic weight (nA)."""
    teacher_weight: PositiveFloat = 1.5
    """Weight of the teacher onto the neurons of its class (nA)."""
    teacher_inhibition: NonNegativeFloat = 0.0
    """Inhibitory weight of the teacher onto the other classes (nA)."""
    test_gain: PositiveFloat = 100.0
    """Factor on the plastic weights in testing; in training, only the teacher causes spikes."""

    remedies: ClassVar[dict[str, str]] = {
        "silent": "Raise network.input_weight or network.max_rate.",
        "silent output": "Raise network.test_gain.",
        "no_answer": "Raise network.test_gain or network.duration.",
        "saturated": "Lower network.input_weight or network.max_rate.",
        "saturated output": "Lower network.test_gain.",
        "ties": "Raise network.duration or network.learning_rate.",
        "weights_high": "Use network.rule=balanced: the published rule only potentiates.",
        "weights_flat": "Raise network.learning_rate or network.teacher_weight.",
        "below_baseline": "Raise network.n_receptors.",
    }

    def needs(self, learning: bool) -> set[str]:
        rule = "SpikePairRule" if self.rule == "balanced" else "SpikeNearestPairRule"
        return {self.cell_type(CELL), rule} if learning else {self.cell_type(CELL)}

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if self.w_initial > self.w_max:
            raise InputError(
                f"network.w_initial must not exceed network.w_max={self.w_max}; "
                f"got {self.w_initial}."
            )

    def initial_state(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> State:
        receptors = self.fit_receptors(X, y, max(self.receptor_cluster, self.projection_cluster))
        labels = np.repeat(np.arange(n_classes), self.association_cluster)
        shape = len(receptors["centres"]) * self.projection_cluster, len(labels)
        mask = sample_connections(np.ones(shape, bool), self.plastic_p, self.stream("plastic"))
        return receptors | {"neuron_labels": labels, "mask": mask, "weights": self.w_initial * mask}

    def build(self, sim: ModuleType, learning: bool) -> list[Any]:
        n_receptors, n_classes = len(self.state_["centres"]), len(self.classes_)
        inputs = build_input_layer(sim, self.encoder_, n_receptors)
        projection = self.layer(sim, n_receptors * self.projection_cluster, "projection", CELL)
        output = self.layer(sim, n_classes * self.association_cluster, self.output, CELL)
        parts = [*inputs, *self._build_input_stage(sim, inputs[-1], projection), projection, output]
        for layer, n_clusters, weight, p in (
            (projection, n_receptors, self.projection_inhibition, self.projection_inhibition_p),
            (output, n_classes, self.association_inhibition, self.association_inhibition_p),
        ):
            if weight and p:
                size = layer.size // n_clusters
                lateral_mask = ~build_cluster_mask(n_clusters, size, size)
                mask = sample_connections(lateral_mask, p, self.stream(layer.label))
                parts.append(connect(sim, layer, layer, mask, weight, DELAY, inhibitory=True))
        if learning:
            return parts + self._build_training_circuit(sim, projection, output)
        mask, weights = self.state_["mask"], self.test_gain * self.state_["weights"]
        return [*parts, connect(sim, projection, output, mask, weights, DELAY, label="weights")]

    def _build_input_stage(self, sim: ModuleType, source: Any, projection: Any) -> list[Any]:
        parts, first, n = [], projection, source.size
        if self.receptor_cluster:
            first = self.layer(sim, n * self.receptor_cluster, "receptor", CELL)
            # One to one; between clusters of unequal size, each target takes one source in turn.
            cluster, member = np.divmod(np.arange(projection.size), self.projection_cluster)
            partner = cluster * self.receptor_cluster + member % self.receptor_cluster
            relay = np.arange(first.size)[:, None] == partner
            parts += [first, connect(sim, first, projection, relay, RELAY_WEIGHT, DELAY)]
        mask = build_cluster_mask(n, 1, first.size // n)
        weight = self.input_weight * self.encoder_.gain(self.max_rate, self.duration)
        parts.append(connect(sim, source, first, mask, weight, self._draw_delays(source, first)))
        if self.n_noise:
            noise = sim.Population(self.n_noise, sim.SpikeSourceArray(), label="noise")
            sources = self.stream("noise").integers(self.n_noise, size=first.size)
            noise_mask = np.arange(self.n_noise)[:, None] == sources
            parts += [noise, connect(sim, noise, first, noise_mask, self.noise_weight, DELAY)]
        return parts

    def _build_training_circuit(self, sim: ModuleType, projection: Any, output: Any) -> list[Any]:
        tau, rate, unit = self.tau_stdp, self.learning_rate, weight_unit(output)
        rule = Stdp(A_plus=rate, A_minus=rate, tau_plus=tau, tau_minus=tau, **RULES[self.rule])
        weights = unit * self.state_["weights"]
        stdp = rule.synapse(sim, unit * self.w_max, weight=weights, delay=DELAY)
        connector = sim.ArrayConnector(self.state_["mask"])
        plastic = sim.Projection(
            projection, output, connector, stdp, receptor_type="excitatory", label="weights"
        )
        teacher = sim.Population(len(self.classes_), sim.SpikeSourceArray(), label="teacher")
        mask = build_cluster_mask(teacher.size, 1, self.association_cluster)
        delays = self._draw_delays(teacher, output)
        parts = [plastic, teacher, connect(sim, teacher, output, mask, self.teacher_weight, delays)]
        if weight := self.teacher_inhibition:
            parts.append(connect(sim, teacher, output, ~mask, weight, delays, True, "teacher veto"))
        return parts

    def _draw_delays(self, pre: Any, post: Any) -> np.ndarray:
        """Return a random delay per synapse (ms), which desynchronizes a cluster's neurons."""
        max_delay = max(int(self.max_input_delay / DELAY), 1)
        rng = self.stream(f"{pre.label} delays")
        return DELAY * rng.integers(1, max_delay + 1, (pre.size, post.size))

    def stimulus(self, trial: Trial) -> Activity:
        encode = self._encode_regular if type(self.encoder_) is Regular else self.encode
        spikes = {"input": encode(self.max_rate * trial.features, trial.rng)}
        if self.n_noise:
            rates = np.full(self.n_noise, NOISE_RATE)
            extension = self.continuous_noise * (self.rest - LEAD_STEPS * self.timestep)
            duration = self.duration + extension
            spikes["noise"] = Poisson().encode(rates, duration, self.timestep, trial.rng)
        if trial.label is not None:
            spikes["teacher"] = self._encode_teacher_spikes(trial.label, trial.rng)
        return spikes

    def _encode_regular(self, rates: np.ndarray, rng: np.random.Generator) -> Spikes:
        encode = encode_truncated_intervals if self.truncate_intervals else Regular().encode
        return encode(rates, self.duration, self.timestep, rng)

    def _encode_teacher_spikes(self, label: int, rng: np.random.Generator) -> Spikes:
        is_target = np.arange(len(self.classes_)) == label
        if self.rule == "published":
            return self._encode_regular(TEACHER_RATE * is_target, rng)
        ids = np.argsort(is_target, kind="stable")
        return Spikes(ids, (self.duration - self.timestep) * is_target[ids])
