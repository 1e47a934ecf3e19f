"""Schmuker, Pfeil and Nawrot 2014: a classifier modelled on insect olfaction.

Receptor neurons (the input) -> glomeruli of projection and local neurons -> association neurons
(the output), winner takes all. The host applies a perceptron-like rule after each sample.
The manual lists each departure from the paper.
"""

from collections.abc import Iterator
from math import ceil
from types import ModuleType
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from snnexp.decoders import NO_ANSWER, LabelVote
from snnexp.encoders import Encoder
from snnexp.networks.classifiers.receptor_network import ReceptorNetwork
from snnexp.networks.network import Probability, State, Trial
from snnexp.networks.neurons import weight_unit
from snnexp.networks.timeline import Activity, Timeline
from snnexp.networks.training import train_online
from snnexp.networks.wiring import (
    build_cluster_mask,
    build_input_layer,
    build_reset_inhibition,
    connect,
    sample_cluster_connections,
    sample_connections,
)
from snnexp.spikes import build_single_spike

CELL = {
    "cm": 0.2,
    "tau_m": 20.0,
    "tau_refrac": 1.0,
    "v_rest": -65.0,
    "v_reset": -80.0,
    "v_thresh": -55.0,
    "e_rev_E": 0.0,
    "e_rev_I": -80.0,
}
DELAY = 1.0  # ms
RESET_INHIBITION_WEIGHT = 0.3  # µS
WEIGHT_LEVELS = 15  # the weight resolution of the paper's chip, and the unit of the rule


class SchmukerClassifier(ReceptorNetwork, name="schmuker"):
    """The classifier of Schmuker, Pfeil and Nawrot (2014), with a perceptron-like rule."""

    encoder: str | Encoder = "gamma"
    duration: PositiveFloat = 50.0
    rest: NonNegativeFloat = 30.0
    min_showings: NonNegativeInt = 1500

    receptor_cluster: PositiveInt = 6
    """Input neurons per virtual receptor."""
    projection_cluster: PositiveInt = 1
    """Projection neurons per glomerulus."""
    local_cluster: PositiveInt = 1
    """Local inhibitory neurons per glomerulus."""
    association_cluster: PositiveInt = 2
    """Association (output) neurons per class."""
    inhibitory_cluster: PositiveInt = 1
    """Inhibitory neurons per class."""
    connection_p: Probability = 1.0
    """Connection probability of every excitatory projection."""
    balanced_fan_in: bool = False
    """Whether all glomeruli and classes share one pattern of plastic synapses, of fixed fan-in."""

    min_rate: NonNegativeFloat = 0.0
    """Input rate for a receptor response of 0 (Hz)."""
    max_rate: PositiveFloat = 150.0
    """Input rate for a receptor response of 1 (Hz)."""
    tau_syn: PositiveFloat = 5.0
    """Synaptic time constant (ms)."""
    input_weight: PositiveFloat = 0.005
    """Weight from input neurons onto projection neurons (µS)."""
    local_weight: PositiveFloat = 0.015
    """Weight from projection neurons onto local neurons (µS)."""
    local_inhibition: NonNegativeFloat = 0.001
    """Weight from local neurons onto other glomeruli's projection neurons (µS)."""
    inhibitory_weight: PositiveFloat = 0.015
    """Weight from association neurons onto their inhibitory neurons (µS)."""
    association_inhibition: NonNegativeFloat = 0.01
    """Weight from inhibitory neurons onto the other classes' neurons (µS)."""
    clear: bool = True
    """Whether to reset the association layer by inhibition after each sample."""

    w_max: PositiveFloat = 0.015
    """Maximum plastic weight (µS), which equals 15 weight levels."""
    initial_level: Annotated[float, Field(ge=1, le=WEIGHT_LEVELS)] = 6.5
    """Mean initial plastic weight (levels)."""
    initial_spread: NonNegativeFloat = 0.5
    """Half-width of the uniform distribution of initial weights (levels)."""
    reward: NonNegativeFloat = 0.5
    """Increase of the winning class's weights if it is correct (levels)."""
    punishment: NonNegativeFloat = 1.0
    """Decrease of the winning class's weights if it is incorrect (levels)."""
    correction: NonNegativeFloat = 1.0
    """Increase of the target class's weights if it did not win (levels)."""
    margin: NonNegativeFloat = 0.0
    """Lead in spikes per neuron below which a correct winner is trained against the runner-up."""
    eligible_rate: NonNegativeFloat = 35.0
    """Projection neuron rate above which its synapses are updated (Hz)."""
    graded: bool = True
    """Whether a weight update is proportional to the projection neuron's rate."""

    remedies: ClassVar[dict[str, str]] = {
        "silent": "Raise network.input_weight or network.max_rate.",
        "silent local": "Raise network.local_weight.",
        "silent inhibitory": "Raise network.inhibitory_weight.",
        "silent output": "Raise network.w_max.",
        "no_answer": "Raise network.w_max or network.duration.",
        "saturated": "Lower network.input_weight or network.max_rate.",
        "saturated output": "Lower network.w_max.",
        "ties": "Raise network.association_cluster or network.duration.",
        "weights_high": "Lower network.reward.",
        "weights_low": "Lower network.punishment.",
        "weights_flat": "Lower network.eligible_rate, or raise network.correction.",
        "below_baseline": "Raise network.n_receptors.",
    }

    def needs(self, learning: bool) -> set[str]:
        return {self.cell_type(CELL), "host_updates"} if learning else {self.cell_type(CELL)}

    def initial_state(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> State:
        receptors = self.fit_receptors(X, y, max(self.projection_cluster, self.local_cluster))
        rng = self.stream("plastic")
        labels = np.repeat(np.arange(n_classes), self.association_cluster)
        shape = len(receptors["centres"]) * self.projection_cluster, len(labels)
        if self.balanced_fan_in:
            mask = np.tile(
                self._sample_plastic_pattern(rng), (len(receptors["centres"]), n_classes)
            )
        else:
            mask = sample_connections(np.ones(shape, bool), self.connection_p, rng)
        levels = self.initial_level + self.initial_spread * rng.uniform(-1, 1, shape)
        weights = np.clip(levels, 1, WEIGHT_LEVELS) * mask * self.w_max / WEIGHT_LEVELS
        return receptors | {"neuron_labels": labels, "mask": mask, "weights": weights}

    def _sample_plastic_pattern(self, rng: np.random.Generator) -> np.ndarray:
        """Return the mask from one glomerulus to one class, with the fan-in rounded up."""
        fan_in = ceil(round(self.connection_p * self.projection_cluster, 9))
        is_selected = np.arange(self.projection_cluster)[:, None] < fan_in
        return rng.permuted(np.tile(is_selected, self.association_cluster), axis=0)

    def build(self, sim: ModuleType, learning: bool) -> list[Any]:
        n_receptors, n_classes = len(self.state_["centres"]), len(self.classes_)
        rng = self.stream("wiring")

        def build_layer(size: int, label: str) -> Any:
            cell = CELL | {"tau_syn_E": self.tau_syn, "tau_syn_I": self.tau_syn}
            return self.layer(sim, size, label, cell)

        def excite_own_cluster(pre: Any, post: Any, n: int, weight: float) -> Any:
            sizes = pre.size // n, post.size // n
            mask = sample_cluster_connections(n, *sizes, self.connection_p, rng)
            return connect(sim, pre, post, mask, weight, DELAY)

        def inhibit_other_clusters(pre: Any, post: Any, n: int, weight: float) -> Any:
            mask = ~build_cluster_mask(n, pre.size // n, post.size // n)
            return connect(sim, pre, post, mask, weight, DELAY, inhibitory=True)

        inputs = build_input_layer(sim, self.encoder_, n_receptors * self.receptor_cluster)
        input_weight = self.input_weight * self.encoder_.gain(self.max_rate, self.duration)
        projection = build_layer(n_receptors * self.projection_cluster, "projection")
        local = build_layer(n_receptors * self.local_cluster, "local")
        output = build_layer(n_classes * self.association_cluster, self.output)
        inhibitory = build_layer(n_classes * self.inhibitory_cluster, "inhibitory")
        mask, weights = self.state_["mask"], self.state_["weights"]
        parts = [
            *(*inputs, projection, local, output, inhibitory),
            excite_own_cluster(inputs[-1], projection, n_receptors, input_weight),
            excite_own_cluster(projection, local, n_receptors, self.local_weight),
            inhibit_other_clusters(local, projection, n_receptors, self.local_inhibition),
            connect(sim, projection, output, mask, weights, DELAY, label="weights"),
            excite_own_cluster(output, inhibitory, n_classes, self.inhibitory_weight),
            inhibit_other_clusters(inhibitory, output, n_classes, self.association_inhibition),
        ]
        if self.clear:
            parts += build_reset_inhibition(sim, [output, inhibitory], RESET_INHIBITION_WEIGHT)
        return parts

    def stimulus(self, trial: Trial) -> Activity:
        rates = self.min_rate + (self.max_rate - self.min_rate) * trial.features
        spikes = {"input": self.encode(np.repeat(rates, self.receptor_cluster), trial.rng)}
        return spikes | ({"clear": build_single_spike(self.duration)} if self.clear else {})

    def train(self, timeline: Timeline, trials: Iterator[Trial]) -> None:
        weights, labels = self.state_["weights"], self.state_["neuron_labels"]
        mask, vote, level = self.state_["mask"], LabelVote(labels), self.w_max / WEIGHT_LEVELS
        unit = weight_unit(timeline[self.output])
        timeline.listen("projection")

        def update(trial: Trial, response: Activity) -> None:
            winner = vote(response[self.output])
            if self.margin and winner == trial.label:
                winner = self._apply_margin(response[self.output].ids, winner)
            counts = np.bincount(response["projection"].ids, minlength=len(weights))
            eligible = counts > self.eligible_rate * self.duration / 1000
            strength = eligible * (counts / max(counts.max(), 1) if self.graded else 1)
            if winner == trial.label:
                steps = self.reward * (labels == winner)
            else:
                steps = self.correction * (labels == trial.label)
                steps = steps - self.punishment * (labels == winner)
            change = np.outer(strength, steps)
            if not len(response[self.output].ids):
                change += 1  # a silent network would never learn
            if len(targets := np.flatnonzero(change.any(axis=0))):
                updated = weights[:, targets] + level * change[:, targets]
                weights[:, targets] = updated.clip(level, self.w_max) * mask[:, targets]
                timeline["weights"].set_weights(unit * weights[:, targets], targets)

        train_online(timeline, trials, self.stimulus, update)

    def _apply_margin(self, output_ids: np.ndarray, target: int) -> int:
        """Return the class that wins once the count of `target` is lowered by `margin`."""
        counts = np.bincount(self.state_["neuron_labels"][output_ids], minlength=len(self.classes_))
        scores = counts - self.margin * self.association_cluster * (
            np.arange(len(counts)) == target
        )
        # A silent runner-up is not punished: its index would depend on the order of the classes.
        if scores[target] >= scores.max():
            return target
        return int(scores.argmax()) if scores.max() > 0 else NO_ANSWER
