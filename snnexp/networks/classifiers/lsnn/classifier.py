"""network=lsnn, after Bellec, Salaj, Subramoney, Legenstein and Maass (2018)."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from math import ceil
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from snnexp.decoders import NO_ANSWER
from snnexp.decoders.readout import filtered
from snnexp.errors import InputError, import_extra
from snnexp.networks.classifier import to_class_labels
from snnexp.networks.classifiers.lsnn.cells import LAG
from snnexp.networks.classifiers.lsnn.recurrence import forward
from snnexp.networks.classifiers.lsnn.settings import LSNNSettings
from snnexp.networks.classifiers.series import N_CALIBRATION
from snnexp.networks.network import FIRST_EPOCH, TESTING, State, Trial
from snnexp.networks.timeline import Activity, Timeline
from snnexp.networks.training import compute_annealing_factor
from snnexp.networks.wiring import connect_signed
from snnexp.spikes import Spikes, build_single_spike
from snnexp.utils.memory import validate_memory

FORWARD_PASS_CONTROL = "as trained, with no simulator"
RESET_INHIBITION_WEIGHT = 1e6  # thresholds; stops all firing at the end of a sample
WARM_UP = 0.05  # fraction of the updates


class LSNNClassifier(LSNNSettings, name="lsnn"):
    """A recurrent layer of adaptive LIF neurons with a linear read-out of spike counts.

    Both are trained by backpropagation through time, after Bellec and others (2018).
    """

    output: ClassVar[str] = "recurrent"
    refused_codes: ClassVar[dict[str, str]] = {
        "synchrony": "its cells sum input over network.tau_m, and do not detect coincidence"
    }
    remedies: ClassVar[dict[str, str]] = LSNNSettings.remedies | {
        "silent": "Raise network.drive or network.rate_penalty.",
        "no_answer": "Widen network.window, or raise network.rate_penalty.",
        "saturated": "Raise network.rate_penalty, or lower network.learning_rate.",
        "one_class": "Raise network.epochs, or add samples of the other classes.",
        "below_baseline": "Raise network.epochs or network.n_neurons.",
    }

    def needs(self, learning: bool) -> set[str]:
        return {"SRM_curr_exp", "SpikeSourceArray", "StaticSynapse"}

    def validate_backend(self, learning: bool) -> None:
        super().validate_backend(learning)
        if learning:
            _import_training()

    def initial_state(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> State:
        X, size = self.sample_rows("calibration", X, N_CALIBRATION), self.n_neurons
        self.fit_input(X)
        n_inputs, rng = self.n_inputs_, self.stream("weights")
        rows, steps = n_inputs + size, self.batch_size * self.n_steps
        n_bytes = 48 * rows * size + steps * (n_inputs + 8 * (size + 64))  # including padding
        validate_memory(f"Training {size:,} cells", n_bytes)
        moments = np.linspace(0, self.duration, 21)[1:]
        traces = [filtered(s["input"], n_inputs, moments, self.tau_m) for s in self.stimuli(X)]
        if not (power := np.mean(np.square(traces)) * n_inputs):
            raise InputError("The training data makes no input spike.")
        weights = np.r_[
            rng.normal(0, self.drive / power**0.5, (n_inputs, size)),
            rng.normal(0, self.recurrence / size**0.5, (size, size)) * (1 - np.eye(size)),
        ]
        readout = rng.normal(0, size**-0.5, (size, n_classes))
        return self.state_ | {"weights": weights.astype("f4"), "readout": readout.astype("f4")}

    def train_epochs(self, X: np.ndarray, y: np.ndarray, epochs: range) -> Iterator[float]:
        optimiser = _import_training().BpttOptimiser(self, self.state_)
        n_batches = ceil(len(y) / self.batch_size)
        draw = cache(partial(self._pack_rasters, X))  # encoding costs more than an update
        for epoch in epochs:
            rng, correct_count = self.build_epoch_rng("order", epoch), 0
            index = 0 if self.state_["replayed"] else (self.history_.epochs + epoch) % self.draws
            packed = draw(FIRST_EPOCH + index)
            for batch, rows in enumerate(np.array_split(rng.permutation(len(y)), n_batches)):
                progress = (epoch + (batch + 0.5) / n_batches) / epochs.stop
                rate = self.learning_rate * compute_annealing_factor(progress, WARM_UP)
                inputs = np.unpackbits(packed[rows], axis=2, count=self.n_inputs_).view(bool)
                correct_count += optimiser.train_batch(inputs, y[rows], rate, rng)
            yield correct_count / len(y)

    def finish(self, X: np.ndarray, y: np.ndarray) -> None:
        self.start({k: v for k, v in self.state_.items() if not k.startswith("adam.")})

    def finish_partial_fit(self, X: np.ndarray, y: np.ndarray) -> None:
        """Keep Adam's state for the next batch."""

    def get_learned_weights(self) -> dict[str, np.ndarray]:
        inputs, recurrent = np.split(self.weights_, [self.n_inputs_])
        return {"input": inputs, "recurrent": recurrent, "read-out": self.state_["readout"]}

    @property
    def weights_(self) -> np.ndarray:
        """The weights in thresholds, of shape (inputs + neurons, neurons)."""
        if self.state_["weights"].shape != (self.n_inputs_ + self.n_neurons, self.n_neurons):
            raise InputError("The weights were trained for another encoder or network.n_neurons.")
        return self.state_["weights"]

    def generate_rasters(self, X: np.ndarray, presentation: int = TESTING) -> Iterator[np.ndarray]:
        """Yield the input spikes of flat samples in batches of shape (sample, step, input)."""
        for rows in np.array_split(X, ceil(len(X) / self.batch_size)):
            batch = np.zeros((len(rows), self.n_steps, self.n_inputs_), bool)
            for raster, stimulus in zip(batch, self.stimuli(rows, presentation), strict=True):
                ids, times = stimulus["input"]
                raster[np.rint(times / self.timestep).astype(int), ids] = True
            yield batch

    def as_trained(self, X: Any) -> Iterator[Activity]:
        """Like `simulate`, but computed by the forward pass of training, without PyTorch."""
        self.validate_parameters()
        return self.compute_calibration_responses(self._validate_samples(X))

    def compute_calibration_responses(self, X: np.ndarray) -> Iterator[Activity]:
        for inputs in self.generate_rasters(X):
            trace, _ = forward(inputs, self.weights_, self.cells.compute_step_constants())
            for excess in trace.excess:
                steps, ids = np.nonzero(excess >= 0)
                yield {self.output: Spikes(ids, (steps + LAG) * self.timestep)}

    def controls(self, X: Any) -> dict[str, np.ndarray]:
        return {
            FORWARD_PASS_CONTROL: to_class_labels(
                self.decode_predictions(self.as_trained(X)), self.classes_
            )
        }

    def decode_predictions(self, responses: Iterable[Activity]) -> np.ndarray:
        return np.fromiter((self._decode_spikes(r[self.output]) for r in responses), np.int64)

    def compute_class_scores(self, responses: Sequence[Activity]) -> np.ndarray:
        """Return the logits of the read-out, scaled as in training."""
        readout, steps = self.state_["readout"], self.n_steps - self.window_start_step
        sums = [readout[self.select_readout_ids(r[self.output])].sum(0, float) for r in responses]
        return np.array(sums) / steps**0.5

    def build(self, sim: ModuleType, learning: bool) -> list[Any]:
        source = sim.Population(self.n_inputs_, sim.SpikeSourceArray(), label="input")
        cells = self.cells.build_population(sim, self.output)
        reset = sim.Population(1, sim.SpikeSourceArray(), label="hush")
        blocks = np.split(self.weights_.astype(float), [source.size])
        blocks.append(np.full((1, cells.size), -RESET_INHIBITION_WEIGHT))
        parts = [source, cells, reset]
        for pre, weights in zip((source, cells, reset), blocks, strict=True):
            parts += connect_signed(sim, pre, cells, weights, self.timestep, "{} from " + pre.label)
        return parts

    def respond_to_batch(self, timeline: Timeline, batch: list[Trial]) -> list[Activity]:
        """Inhibit the cells after each stimulus, as training counts no later spike."""
        inhibition = {"hush": build_single_spike(self.duration)}
        return timeline.show([self.stimulus(trial) | inhibition for trial in batch])

    def _pack_rasters(self, X: np.ndarray, presentation: int) -> np.ndarray:
        batches = self.generate_rasters(X, presentation)
        return np.concatenate([np.packbits(batch, axis=2) for batch in batches])

    def select_readout_ids(self, spikes: Spikes) -> np.ndarray:
        """Return the neuron index of each spike that the read-out counts."""
        return spikes.ids[spikes.times > (self.window_start_step + LAG - 0.5) * self.timestep]

    def _decode_spikes(self, spikes: Spikes) -> int:
        ids = self.select_readout_ids(spikes)
        return int(self.state_["readout"][ids].sum(0, float).argmax()) if len(ids) else NO_ANSWER


def _import_training() -> ModuleType:
    return import_extra(f"{__package__}.training", "deep")
