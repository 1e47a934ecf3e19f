"""network=lsm: a liquid state machine that classifies time series."""

from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType
from typing import Annotated, Any, ClassVar

import numpy as np
from joblib import cpu_count
from pydantic import Field, NonNegativeFloat, PositiveFloat

from snnexp.decoders import NO_ANSWER
from snnexp.decoders.calibration import fit_temperature
from snnexp.decoders.readout import LinearReadout, filtered, fit_moments, predict_left_out
from snnexp.errors import InputError
from snnexp.networks.classifier import to_class_labels
from snnexp.networks.classifiers.lsm.liquid import CELL, NO_LIQUID_CONTROL, Liquid
from snnexp.networks.classifiers.series import N_CALIBRATION, SeriesClassifier
from snnexp.networks.network import State, limit_blas_threads
from snnexp.networks.timeline import Activity
from snnexp.networks.training import BatchTrainer
from snnexp.utils.memory import validate_memory

READOUT_POPULATIONS = (
    "liquid",
    "input",
)  # the populations with read-outs; that of the input is the control
PARALLEL_FIT_BYTES = 10**9  # memory for concurrent read-out fits


class LiquidClassifier(Liquid, SeriesClassifier, name="lsm"):
    """A fixed recurrent network (Maass and others, 2002) with ridge regression read-outs."""

    rest: NonNegativeFloat = 100.0

    moments: Annotated[int, Field(ge=1, le=100)] = 10
    """Number of evenly spaced times at which the state is read out."""
    history: bool = True
    """Whether a read-out also uses the states at earlier times."""
    ridge: PositiveFloat | None = None
    """Ridge penalty; None selects it by leave-one-out error on the training set."""

    trainer = BatchTrainer
    unused_settings = ("epochs", "min_showings", "vote")
    output: ClassVar[str] = "liquid"
    refused_codes: ClassVar[dict[str, str]] = {
        "synchrony": "its cells sum input over 30 ms, and do not detect coincidence"
    }
    remedies: ClassVar[dict[str, str]] = SeriesClassifier.remedies | {
        "silent": "Raise network.drive, or network.input_weight if it is set.",
        "no_answer": "Raise network.drive or network.fan_in.",
        "saturated": "Lower network.drive or network.recurrence.",
        "one_class": "Lower network.ridge, or add samples of the other classes.",
        "below_baseline": "Enlarge network.grid, or raise network.moments with network.history on.",
    }

    def train_stages(self, X: np.ndarray, y: np.ndarray) -> Iterator[None]:
        """Simulate each sample once, and solve for the read-outs."""
        if "liquid.weights" in self.state_:
            return
        order = self.sample_row_indices("order", len(y), None)
        width = self.moments * (self._get_size("liquid") + self._get_size("input"))
        stored_count = (len(y) + self.moments * len(self.classes_)) * width
        fit_count = 2 * (len(y) * width + min(len(y), width) ** 2)
        validate_memory("The read-outs", 4 * (stored_count + fit_count))
        threads = min(self.workers or cpu_count(), max(PARALLEL_FIT_BYTES // (4 * fit_count), 1))
        shape = len(y), self.moments
        states = {
            label: np.empty((*shape, self._get_size(label)), np.float32)
            for label in READOUT_POPULATIONS
        }
        for row, response in enumerate(self.simulate_rows(X[order], "training", ["input"])):
            for label, layer in states.items():
                layer[row] = self.compute_states(response, label)
        targets = y[order, None] == np.arange(len(self.classes_))
        with limit_blas_threads():
            for label, layer in states.items():
                readouts = fit_moments(layer, 1.0 * targets, self.history, self.ridge, threads)
                self.state_[f"{label}.weights"], self.state_[f"{label}.bias"] = readouts
            # The read-out can fit its training samples exactly, so their scores are too confident.
            final = states["liquid"][:, 0 if self.history else -1 :].reshape(len(y), -1)
            scores, rows = predict_left_out(final, 1.0 * targets, self.ridge)
            self.set_temperature(fit_temperature(scores, y[order][rows]))
        yield

    def predict_over_time(self, X: Any) -> np.ndarray:
        """Return predicted labels of shape (n_samples, moments), for the times `moments_`."""
        states = (self.compute_states(response, "liquid") for response in self.simulate(X))
        indices = [[self._decode_states(s, "liquid", k) for k in range(len(s))] for s in states]
        return to_class_labels(np.array(indices), self.classes_)

    def decode_predictions(self, responses: Iterable[Activity]) -> np.ndarray:
        return self.decode_predictions_at(responses, np.inf)

    def decode_predictions_at(
        self, responses: Iterable[Activity], time: float, label: str = "liquid"
    ) -> np.ndarray:
        moment = int(np.searchsorted(self.moments_, time + 1e-6)) - 1
        states = (self.compute_states(response, label) for response in responses)
        indices = (self._decode_states(each, label, moment) for each in states)
        return np.fromiter(indices, np.int64)

    def compute_class_scores(self, responses: Sequence[Activity]) -> np.ndarray:
        """Return the outputs of the last read-out, or zeros if the liquid has no spike."""
        states = (self.compute_states(response, "liquid") for response in responses)
        readout = self._get_readout("liquid", -1)
        return np.array([readout(each.ravel()) * each.any() for each in states])

    def get_learned_weights(self) -> dict[str, np.ndarray]:
        weights = self.state_.get("liquid.weights")
        return {} if weights is None else {"last read-out": weights[-1]}

    def controls(self, X: Any) -> dict[str, np.ndarray]:
        stimuli = self.stimuli(self._validate_samples(X))
        indices = self.decode_predictions_at(stimuli, np.inf, "input")
        return {NO_LIQUID_CONTROL: to_class_labels(indices, self.classes_)}

    @property
    def moments_(self) -> np.ndarray:
        """The read-out times, in ms from a sample's onset."""
        return np.linspace(0, self.duration, self.moments + 1)[1:]

    def initial_state(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> State:
        X = self.sample_rows("order", X, N_CALIBRATION)
        self.fit_input(X)
        size, tau = self.n_inputs_, CELL["tau_m"]
        inputs = [filtered(s["input"], size, self.moments_, tau) for s in self.stimuli(X)]
        return self.state_ | self.draw_liquid(np.vstack(inputs))

    def start(self, state: State) -> None:
        super().start(state)
        fitted = state.get("input.weights")
        if fitted is not None and fitted.shape[1] != self.moments * self._get_size("input"):
            raise InputError("The read-outs were fitted for another encoder or network.moments.")

    def build(self, sim: ModuleType, learning: bool) -> list[Any]:
        return self.build_liquid(sim, self.state_, self._get_size("input"))

    def _get_size(self, label: str) -> int:
        return len(self.state_["kinds"]) if label == "liquid" else self.n_inputs_

    def compute_states(self, response: Activity, label: str) -> np.ndarray:
        """Return the filtered spikes of the population `label`, as (moments, neurons)."""
        return filtered(response[label], self._get_size(label), self.moments_, self.tau_state)

    def _decode_states(self, states: np.ndarray, label: str, moment: int) -> int:
        if not states[: moment + 1].any():  # before the first read-out time, or no spikes
            return NO_ANSWER
        return int(self._get_readout(label, moment)(states.ravel()).argmax())

    def _get_readout(self, label: str, moment: int) -> LinearReadout:
        return LinearReadout(*(self.state_[f"{label}.{k}"][moment] for k in ("weights", "bias")))
