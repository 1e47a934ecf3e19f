"""Diehl and Cook 2015: unsupervised STDP in a layer of competing neurons.

input -> excitatory neurons (the output) <-> inhibitory neurons. Thresholds adapt and weights are
normalised between samples. The manual lists each departure from the paper.
"""

from collections.abc import Callable, Iterator
from math import ceil
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from snnexp.backends.capabilities import CAPABILITIES
from snnexp.backends.choice import Backend
from snnexp.decoders import NO_ANSWER, label_neurons
from snnexp.encoders import Encoder, Population
from snnexp.encoders.distances import normalize_rows
from snnexp.encoders.scaling import scale_to_unit_interval
from snnexp.errors import InputError
from snnexp.networks.classifiers.diehl_settings import TAU_STDP, DiehlSettings
from snnexp.networks.network import State, Trial
from snnexp.networks.timeline import Activity, Timeline
from snnexp.networks.training import train_online
from snnexp.networks.wiring import (
    build_input_layer,
    build_reset_inhibition,
    connect,
    validate_connection_memory,
)
from snnexp.plasticity.triplet import TripletParameters, compute_triplet_weights
from snnexp.spikes import Spikes, build_single_spike

G_LEAK = 0.001  # µS. The paper gives every weight as a multiple of the leak conductance.
SYNAPSES = {"tau_syn_E": 1.0, "tau_syn_I": 2.0, "e_rev_E": 0.0}
EXCITATORY = {"tau_m": 100.0, "v_rest": -65.0, "v_reset": -65.0}
INHIBITORY = {
    "tau_m": 10.0,
    "v_rest": -60.0,
    "v_reset": -45.0,
    "v_thresh": -40.0,
    "tau_refrac": 2.0,
    "e_rev_I": -85.0,
}
TAU_SLOW = 40.0  # ms, the triplet rule's second postsynaptic trace
REPEAT_RATE_INCREMENT = 0.5  # fraction of the input rate
RESET_INHIBITION_WEIGHT = 400.0  # pulls any voltage to the reversal potential
THETA_SAMPLES_PER_NEURON = 5  # if tau_theta is None
CALIBRATION_SAMPLES = 250  # for estimating the typical input
LABEL_DECAY = 0.9  # receptive fields drift, so labels weight recent spikes more
MAX_TABLE_COLUMNS = 200  # longer flat samples are taken for flattened images
TABLE_SHOWINGS_PER_NEURON = 20


class DiehlClassifier(DiehlSettings, name="diehl"):
    """The network of Diehl and Cook (2015): unsupervised STDP with lateral inhibition.

    Weights are multiples of the leak conductance.
    """

    remedies: ClassVar[dict[str, str]] = {
        "silent": "Raise network.weight_norm or network.rate.",
        "no_answer": "Raise network.weight_norm or network.max_repeats.",
        "saturated": "Lower network.weight_norm or network.rate.",
        "ties": "Lower network.timestep or network.weight_norm, so fewer neurons win at once.",
        "weights_high": "Lower network.weight_norm, or raise network.w_max.",
        "weights_flat": "Raise network.potentiation.",
        "unlabelled": "Raise network.n_neurons or network.theta_plus.",
        "one_class": "Raise network.theta_plus, so that more neurons take part.",
        "below_baseline": "Raise network.n_neurons; for a table, try network=diamond.",
    }
    refused_codes: ClassVar[dict[str, str]] = {}

    def needs(self, learning: bool) -> set[str]:
        rule = "SpikePairRule" if self.rule == "pair" else "SpikeNearestTripletRule"
        training = {"host_updates"} if self._learns_on_host else {rule, "host_updates"}
        return {self.cell_type(SYNAPSES), *(training if learning else ())}

    @property
    def _learns_on_host(self) -> bool:
        if self.rule == "pair" or self.learn_on != "auto":
            return self.learn_on == "host"
        return "SpikeNearestTripletRule" not in CAPABILITIES[Backend.from_config(self.backend).name]

    def get_rule_metrics(self) -> dict[str, str]:
        """Return the `rule` and `learned_on` entries of metrics.json, if the host computed it."""
        on_host = self.state_.get("learned_on_host", False)
        return {"rule": self.rule, "learned_on": "host"} if on_host else {}

    def start(self, state: State) -> None:
        super().start(state)
        self.spreader_ = Population() if state.get("has_tuning_curves") else self.encoder_
        if len(self.spreader_.spread(np.zeros(self.n_features_in_))) != len(state["weights"]):
            raise InputError("The encoder has another number of neurons than in training.")

    @property
    def _was_fitted_to_table(self) -> bool:
        """Read from the state, so that a model or checkpoint without this entry is unchanged."""
        return bool(getattr(self, "state_", {}).get("is_table"))

    def compute_epoch_count(self, n_samples: int) -> int:
        showings = TABLE_SHOWINGS_PER_NEURON * self.n_neurons * self._was_fitted_to_table
        return max(super().compute_epoch_count(n_samples), ceil(showings / n_samples))

    def initial_state(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> State:
        validate_connection_memory(self.n_neurons)
        axis = None if len(self.sample_shape_) > 1 else 0  # an image's pixels share one scale
        low, high = X.min(axis=axis).astype(float), X.max(axis=axis).astype(float)
        span = np.where(high > low, high - low, 1)
        encoder, means = Encoder.from_config(self.encoder), np.abs(X.mean(axis=0) - low) / span
        is_narrow = axis == 0 and X.shape[1] <= MAX_TABLE_COLUMNS
        is_table = is_narrow if self.tabular is None else self.tabular
        # Neurons compare the directions of rate vectors, which would lose a row's magnitude.
        has_tuning_curves = is_table and encoder.kind == "rate"
        spreader = Population() if has_tuning_curves else encoder
        inputs = spreader.spread((self.sample_rows("survey", X, CALIBRATION_SAMPLES) - low) / span)
        if spreader.kind == "population":
            means = inputs.mean(axis=0)
        weights = self.stream("weights").random((len(means), self.n_neurons), np.float32) + 0.01
        if self.initial_weights == "shaped":
            weights *= np.sqrt(means + 1e-6)[:, None]
        return {
            "low": np.asarray(low),
            "span": span,
            "is_table": np.array(is_table),
            "has_tuning_curves": np.array(has_tuning_curves),
            "peak": self._normalise_inputs(inputs).max(axis=1).mean(),
            "weights": np.asfortranarray(self._normalise_weights(weights)),  # updated by column
            "theta": np.full(self.n_neurons, float(self.theta_initial)),
            "wins": np.zeros(self.n_neurons),
            "class_counts": np.zeros((n_classes, self.n_neurons)),
            "class_sizes": np.bincount(y, minlength=n_classes),
            "neuron_labels": np.full(self.n_neurons, NO_ANSWER),
        }

    def build(self, sim: ModuleType, learning: bool) -> list[Any]:
        overrides = {
            "v_thresh": self.v_thresh + self.state_["theta"],
            "e_rev_I": self.e_rev_inhibition,
            "tau_refrac": self.tau_refrac,
        }
        *inputs, source = build_input_layer(sim, self.encoder_, len(self.state_["weights"]))
        excitatory = self.layer(
            sim, self.n_neurons, self.output, _build_cell(EXCITATORY | overrides)
        )
        synapse = self._build_input_synapse(sim, learning)
        parts = [
            *(*inputs, source, excitatory),
            sim.Projection(source, excitatory, sim.AllToAllConnector(), synapse, label="weights"),
            *self._build_lateral_inhibition(sim, excitatory),
        ]
        if self.clear:
            parts += build_reset_inhibition(sim, [excitatory], G_LEAK * RESET_INHIBITION_WEIGHT)
        return parts

    def _build_lateral_inhibition(self, sim: ModuleType, excitatory: Any) -> list[Any]:
        source, parts, step = excitatory, [], self.timestep
        if not self.direct_inhibition:
            source = self.layer(sim, self.n_neurons, "inhibitory", _build_cell(INHIBITORY))
            parts = [source, connect(sim, excitatory, source, None, G_LEAK * self.excitation, step)]
        mask, weight = ~np.eye(self.n_neurons, dtype=bool), G_LEAK * self.inhibition
        return [*parts, connect(sim, source, excitatory, mask, weight, step, inhibitory=True)]

    @property
    def _weight_unit(self) -> float:
        """The conductance (µS) of an input weight of 1."""
        peak = self.rate * float(self.state_.get("peak", 1))
        return G_LEAK * self.encoder_.gain(peak, self.duration)

    @property
    def _rule_parameters(self) -> TripletParameters:
        return TripletParameters(TAU_STDP, TAU_STDP, TAU_SLOW, self.potentiation, self.depression)

    def _draw_input_delays(self) -> float | np.ndarray:
        """Return the delay in ms of each input synapse, or of all."""
        if (max_steps := round(self.max_input_delay / self.timestep)) <= 1:
            return self.timestep
        shape = self.state_["weights"].shape
        return self.timestep * self.stream("delays").integers(1, max_steps + 1, shape)

    def _build_input_synapse(self, sim: ModuleType, learning: bool) -> Any:
        weights = self._weight_unit * self.state_["weights"].astype(float)
        delay, rule = self._draw_input_delays(), self._rule_parameters._asdict()
        if not learning or self._learns_on_host:
            return sim.StaticSynapse(weight=weights, delay=delay)
        if self.rule == "pair":
            del rule["tau_slow"]
            timing = sim.SpikePairRule(**rule)
        else:
            timing = sim.SpikeNearestTripletRule(**rule)
        bounds = sim.AdditiveWeightDependence(w_min=0.0, w_max=self._weight_unit * self.w_max)
        return sim.STDPMechanism(timing, bounds, weight=weights, delay=delay)

    def features(self, X: np.ndarray) -> np.ndarray:
        intensities = scale_to_unit_interval(X, self.state_["low"], self.state_["span"])
        return self._normalise_inputs(self.spreader_.spread(intensities))

    def _normalise_inputs(self, intensities: np.ndarray) -> np.ndarray:
        return normalize_rows(intensities) if self.norm == "length" else intensities

    def stimulus(self, trial: Trial, repeat: int = 0) -> Activity:
        rates = self.rate * (1 + REPEAT_RATE_INCREMENT * repeat) * trial.features
        spikes = {"input": self.encode(rates, trial.rng)}
        if self.clear:
            spikes["clear"] = build_single_spike(self.duration)
        return spikes

    def train(self, timeline: Timeline, trials: Iterator[Trial]) -> None:
        class_counts, read_weights = self.state_["class_counts"], self._prepare_learning(timeline)

        def update(attempt: tuple[Trial, int], response: Activity) -> tuple[Trial, int] | None:
            trial, repeat = attempt
            fired, counts = np.unique(response[self.output].ids, return_counts=True)
            self._apply_homeostasis(timeline, fired, counts, read_weights(fired, response))
            if counts.sum() < self.min_spikes and repeat < self.max_repeats:
                return trial, repeat + 1
            class_counts[:, fired] *= LABEL_DECAY
            class_counts[trial.label, fired] += counts
            return None

        attempts = ((trial, 0) for trial in trials)
        train_online(timeline, attempts, lambda attempt: self.stimulus(*attempt), update)
        self._assign_labels(class_counts, self.state_["class_sizes"])

    def _prepare_learning(self, timeline: Timeline) -> Callable[[np.ndarray, Activity], np.ndarray]:
        """Return a function for the weights onto the neurons that fired, after their response."""
        projection, weights, unit = timeline["weights"], self.state_["weights"], self._weight_unit
        if not self._learns_on_host:
            return lambda fired, response: projection.get_weights(fired) / unit
        self.state_["learned_on_host"] = np.array(True)
        timeline.listen(projection.pre.label)
        delays = np.broadcast_to(self._draw_input_delays(), weights.shape)

        def compute_weights(fired: np.ndarray, response: Activity) -> np.ndarray:
            ids, times = response[self.output]
            spikes = response[projection.pre.label], Spikes(fired.searchsorted(ids), times)
            columns = weights[:, fired] / self.w_max, delays[:, fired]
            rule = self._rule_parameters
            return self.w_max * compute_triplet_weights(*columns, *spikes, rule, self.timestep)

        return compute_weights

    def _assign_labels(self, counts: np.ndarray, class_sizes: np.ndarray) -> None:
        """Label by the mean of `counts` per sample, as published, or for a table by their sum.

        The mean gives a rare class most neurons that it shares with a frequent one.
        """
        divisors = 1 if self._was_fitted_to_table else np.maximum(class_sizes, 1)[:, None]
        self.state_["neuron_labels"] = label_neurons(counts / divisors)

    def _apply_homeostasis(
        self, timeline: Timeline, fired: np.ndarray, counts: np.ndarray, learned: np.ndarray
    ) -> None:
        """Adapt the thresholds, and normalise the weights `learned` of the neurons that fired."""
        weights, theta, wins = (self.state_[key] for key in ("weights", "theta", "wins"))
        projection, period = timeline["weights"], self.duration + self.rest
        tau_theta = self.tau_theta or THETA_SAMPLES_PER_NEURON * self.n_neurons * period
        theta *= np.exp(-period / tau_theta)
        if len(fired):
            plasticity = gain = 1.0
            if self.anneal:
                plasticity = 1 / (1 + wins[fired] / self.anneal)
                gain = plasticity / counts.sum()
                wins[fired] += counts / counts.sum()
            theta[fired] += self.theta_plus * plasticity * gain * counts
            old = weights[:, fired]
            weights[:, fired] = self._normalise_weights(old + gain * (learned - old))
            projection.set_weights(self._weight_unit * weights[:, fired].astype(float), fired)
        timeline[self.output].set(v_thresh=self.v_thresh + theta)

    def respond_to_batch(self, timeline: Timeline, batch: list[Trial]) -> list[Activity]:
        responses: dict[int, Activity] = {}
        pending = list(range(len(batch)))
        for repeat in range(self.max_repeats + 1):
            results = timeline.show([self.stimulus(batch[i], repeat) for i in pending])
            responses.update(zip(pending, results, strict=True))
            pending = [i for i in pending if len(responses[i][self.output].ids) < self.min_spikes]
            if not pending:
                break
        return list(responses.values())

    def extend_state(self, X: np.ndarray, y: np.ndarray) -> None:
        self.state_["class_sizes"] += np.bincount(y, minlength=len(self.classes_))

    def finish_partial_fit(self, X: np.ndarray, y: np.ndarray) -> None:
        """Keep the labels from the spikes of training, as one batch activates few neurons."""

    def finish(self, X: np.ndarray, y: np.ndarray) -> None:
        if self.n_label == 0:
            return
        rows = self.sample_row_indices("labelling", len(y), self.n_label)
        counts = np.zeros_like(self.state_["class_counts"])
        for label, response in zip(y[rows], self.simulate_rows(X[rows], "labelling"), strict=True):
            np.add.at(counts[label], response[self.output].ids, 1)
        self._assign_labels(counts, np.bincount(y[rows], minlength=len(counts)))

    def _normalise_weights(self, weights: np.ndarray) -> np.ndarray:
        max_weight = self.w_max * (1 - 1e-6)  # still within bounds when rounded to float32
        norms = np.linalg.norm(weights, 2 if self.norm == "length" else 1, axis=0)
        return np.minimum(weights * (self.weight_norm / np.maximum(norms, 1e-30)), max_weight)


def _build_cell(membrane: dict[str, Any]) -> dict[str, Any]:
    return membrane | SYNAPSES | {"cm": G_LEAK * membrane["tau_m"]}
