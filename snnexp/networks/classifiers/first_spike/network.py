"""A three-layer network in which each neuron fires at most once per sample."""

from collections.abc import Iterable, Iterator, Sequence
from math import e
from types import ModuleType
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from snnexp.decoders import NO_ANSWER, VoteRule
from snnexp.decoders.trains import first_times
from snnexp.encoders import Encoder, Population
from snnexp.encoders.scaling import compute_robust_range, scale_to_unit_interval
from snnexp.errors import InputError
from snnexp.networks.classifier import SpikingClassifier
from snnexp.networks.classifiers.first_spike.kernels import compute_psp, compute_spike_times
from snnexp.networks.network import FIRST_EPOCH, State, Trial
from snnexp.networks.timeline import Activity
from snnexp.networks.training import EpochTrainer
from snnexp.networks.wiring import RECEPTOR_SIGNS
from snnexp.spikes import Spikes
from snnexp.utils.memory import validate_memory
from snnexp.utils.time_grid import to_steps

LAYERS = ("hidden", "output")
DIVERGENCE_SYMPTOMS = ("silent", "no_answer", "ties", "one_class", "too_short")
THRESHOLD = 15.0  # mV above rest
MAX_SPIKE_COUNT = 10.0  # for the strongest input under a rate code
N_CALIBRATION = 200  # training samples that scale the initial weights
OUTLIER_DISTANCE = 3.0  # from the median, in 5-95 % ranges of the feature
DECAY_TIME_CONSTANTS = 8  # after which a spike has under 1 % of its peak effect
BYTES_PER_SYNAPSE = 200  # for training and a simulator together


class LayerSpikes(NamedTuple):
    """Spike steps and potential slopes of shape (sample, neuron)."""

    steps: np.ndarray
    slopes: np.ndarray


class SpikeTimeClassifier(SpikingClassifier, abstract=True):
    """The network that SpikeProp and the evolution strategy train.

    `state_` holds "LAYER.weights" (thresholds) and "LAYER.delays" (ms) for the layers "hidden" and
    "output", of shape (source, terminal, target).
    """

    encoder: str | Encoder = "latency"
    vote: VoteRule = "first_spike"
    timestep: PositiveFloat = 0.1
    duration: PositiveFloat = 40.0  # covers input and output spikes
    rest: NonNegativeFloat = 60.0

    fields: Annotated[int, Field(ge=1, le=100)] = 4
    """Gaussian receptive fields per feature; 1 encodes the value directly."""
    field_width: Annotated[float, Field(ge=0.1, le=10)] = 1.0
    """Width of a receptive field, in spacings between field centres."""
    window: PositiveFloat = 10.0
    """Interval in which the inputs fire (ms)."""
    n_hidden: PositiveInt = 20
    """Number of hidden neurons."""
    terminals: PositiveInt = 4
    """Number of synapses between each pair of neurons."""
    max_delay: PositiveFloat = 12.0
    """Maximum synaptic delay (ms)."""
    tau: PositiveFloat = 7.0
    """Time from a spike's arrival to the peak of its postsynaptic potential (ms)."""
    initial_spread: NonNegativeFloat = 0.5
    """Standard deviation of the potentials before training (thresholds)."""

    outputs: Literal["per_class", "single"] = "per_class"
    """One output neuron per class, or a single one whose spike time encodes the class."""
    early: PositiveFloat = 16.0
    """Target spike time of the correct output (ms)."""
    late: PositiveFloat = 22.0
    """Target spike time of the other outputs (ms)."""

    trainer = EpochTrainer
    refused_codes: ClassVar[dict[str, str]] = dict.fromkeys(
        ("rate", "population", "synchrony"), "it takes one timed spike from each input neuron"
    )

    def validate_parameters(self) -> None:
        super().validate_parameters()
        self.validate_steps("window")
        self.validate_steps("max_delay", self.terminals)
        if not self.early < self.late < self.duration or self.window > self.duration:
            raise InputError(
                "network.early < late < duration and window <= duration are required; got "
                f"early={self.early:g}, late={self.late:g}, window={self.window:g} and "
                f"duration={self.duration:g}."
            )
        if self.tau < self.timestep:
            raise InputError(f"network.tau must be at least {self.timestep} ms; got {self.tau}.")
        if self.rest < (min_rest := max(self.duration, DECAY_TIME_CONSTANTS * self.tau)):
            raise InputError(
                f"network.rest must be at least {min_rest:g} ms, as it is also the refractory "
                f"period and the decay time after a sample; got {self.rest:g}."
            )

    def needs(self, learning: bool) -> set[str]:
        return {"IF_curr_exp"}

    def initial_state(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> State:
        n_inputs, n_outputs = self._get_layer_sizes()
        synapses = self.n_hidden * self.terminals * (n_inputs + n_outputs)
        size = BYTES_PER_SYNAPSE * synapses + 4 * len(X) * n_inputs
        size += round(8 * self.n_hidden * (self.duration + self.max_delay) / self.timestep)
        validate_memory(f"A network of {synapses:,} synapses, with its input,", size)
        low, high = compute_robust_range(_replace_outliers(X.astype(float)))
        self.start({"low": low, "high": high})
        if self.outputs == "per_class":
            self.state_["neuron_labels"] = np.arange(n_classes)
        steps = self.compute_input_steps(self.sample_rows("calibration", X, N_CALIBRATION))
        middle = (self.early + self.late) / 2
        steps = self._draw_layer("hidden", steps, self.n_hidden, middle / 2)
        self._draw_layer("output", steps, n_outputs, middle)
        return self.state_

    def start(self, state: State) -> None:
        super().start(state)
        if "output.weights" in state:
            trained = len(state["hidden.weights"]), state["output.weights"].shape[2]
            if trained != self._get_layer_sizes():
                raise InputError("The weights are for other network.fields or network.outputs.")

    def draw_initial_delays(
        self, shape: tuple[int, int, int], rng: np.random.Generator
    ) -> np.ndarray:
        """Return delays in ms, of `shape` (source, terminal, target)."""
        raise NotImplementedError

    def finish(self, X: np.ndarray, y: np.ndarray) -> None:
        self.state_["weights"] = self.state_["output.weights"].sum(axis=1)  # for the report

    def features(self, X: np.ndarray) -> np.ndarray:
        """Return each input neuron's strength. The last is always 1, and marks the onset."""
        low, high = self.state_["low"], self.state_["high"]
        values = scale_to_unit_interval(X, low, high - low)
        if self.fields == 1:
            strengths = (1 + values) / 2
        else:
            strengths = Population(size=self.fields, width=self.field_width).spread(values)
        strengths *= np.repeat(high > low, self.fields)
        return np.column_stack([strengths, np.ones(len(X))])

    def stimulus(self, trial: Trial) -> Activity:
        rates = trial.features * (1000 * MAX_SPIKE_COUNT / self.window)
        ids, times = self.encoder_.encode(rates, self.window, self.timestep, trial.rng)
        first = np.sort(np.unique(ids, return_index=True)[1])
        return {"input": Spikes(ids[first], times[first])}

    def build(self, sim: ModuleType, learning: bool) -> list[Any]:
        taus = dict.fromkeys(("tau_m", "tau_syn_E", "tau_syn_I"), self.tau)
        levels = {"v_rest": 0.0, "v_reset": 0.0, "v_thresh": THRESHOLD}
        cell = sim.IF_curr_exp(cm=1.0, tau_refrac=self.rest, **taus, **levels)
        n_inputs = len(self.state_["hidden.weights"])
        parts = [pre := sim.Population(n_inputs, sim.SpikeSourceArray(), label="input")]
        for label in LAYERS:
            weights, delays = self.get_synapses(self.state_, label)
            delays = np.broadcast_to(delays, weights.shape)
            post = sim.Population(weights.shape[2], cell, initial_values={"v": 0.0}, label=label)
            parts.append(post)
            for receptor, sign in RECEPTOR_SIGNS.items():
                sources, _, targets = np.nonzero(mask := sign * weights > 0)
                currents = weights[mask] * (THRESHOLD * e / self.tau)
                rows = np.column_stack([sources, targets, currents, delays[mask] * self.timestep])
                if len(rows):
                    options = {"receptor_type": receptor, "label": f"{receptor} onto {label}"}
                    parts.append(sim.Projection(pre, post, sim.FromListConnector(rows), **options))
            pre = post
        return parts

    def decode_predictions(self, responses: Iterable[Activity]) -> np.ndarray:
        if self.outputs == "per_class":
            return super().decode_predictions(responses)
        times = np.array([first_times(response[self.output], 1) for response in responses])
        return self._decode_times(times.reshape(-1, 1))

    def compute_class_scores(self, responses: Sequence[Activity]) -> np.ndarray:
        """For a single output, return its negated distance from each target time, in ms."""
        if self.outputs == "per_class":
            return super().compute_class_scores(responses)
        times = np.array([first_times(response[self.output], 1) for response in responses])
        distances = abs(times - self._compute_target_times().T)
        return -np.where(np.isfinite(times), distances, self.duration)

    def get_learned_weights(self) -> dict[str, np.ndarray]:
        titles = "input to hidden", "hidden to output"
        return {
            f"{title}, summed over terminals": self.state_[f"{layer}.weights"].sum(axis=1)
            for title, layer in zip(titles, LAYERS, strict=True)
        }

    # The same network on the host, for training

    def compute_calibration_responses(self, X: np.ndarray) -> Iterator[Activity]:
        for steps in self.forward(self.compute_input_steps(X), self.state_)[1].steps:
            ids = np.flatnonzero(steps < self.grid[1])
            yield {self.output: Spikes(ids, steps[ids] * self.timestep)}

    @property
    def grid(self) -> tuple[float, int]:
        """`tau` and `duration` in steps; the latter is also the spike step of a silent neuron."""
        return self.tau / self.timestep, round(self.duration / self.timestep)

    def compute_input_steps(self, X: np.ndarray) -> np.ndarray:
        """Return the spike step of each input neuron, of shape (sample, input)."""
        steps = np.full((len(X), self._get_layer_sizes()[0]), self.grid[1], np.int32)
        for row, trial in zip(steps, self.trials(X, np.full(len(X), FIRST_EPOCH)), strict=True):
            ids, times = self.stimulus(trial)["input"]
            row[ids] = np.rint(times / self.timestep)
        return steps

    def forward(self, inputs: np.ndarray, state: State) -> tuple[LayerSpikes, LayerSpikes]:
        """Return the spikes of the hidden and output layers, computed on the host."""
        hidden = self._forward_layer(inputs, state, "hidden")
        return hidden, self._forward_layer(hidden.steps, state, "output")

    def compute_errors(self, steps: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return spike time minus target time (ms); a silent output fires at `duration`."""
        return steps * self.timestep - self._compute_target_times()[y]

    def compute_loss(self, inputs: np.ndarray, y: np.ndarray, state: State) -> float:
        """Return half the squared error, summed over outputs and averaged over samples."""
        errors = self.compute_errors(self.forward(inputs, state)[1].steps, y)
        return float(np.square(errors).sum() / 2 / len(y))

    def count_correct(self, steps: np.ndarray, y: np.ndarray) -> int:
        """Return the number of samples whose output `steps` decode to their class in `y`."""
        times = np.where(steps < self.grid[1], steps * self.timestep, np.inf)
        return int(np.count_nonzero(self._decode_times(times) == y))

    def get_delays(self, state: State, layer: str) -> np.ndarray:
        """Return the delays of `layer` in ms."""
        return state[f"{layer}.delays"]

    def get_synapses(self, state: State, layer: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of `layer`, and its delays in steps."""
        delays = np.maximum(to_steps(self.get_delays(state, layer), self.timestep), 1)
        return state[f"{layer}.weights"], delays

    def _forward_layer(self, inputs: np.ndarray, state: State, layer: str) -> LayerSpikes:
        weights, delays = self.get_synapses(state, layer)
        return LayerSpikes(*compute_spike_times(inputs, weights, delays, *self.grid))

    def _get_layer_sizes(self) -> tuple[int, int]:
        """Return the sizes of the input and output layers."""
        n_outputs = 1 if self.outputs == "single" else len(self.classes_)
        return self.n_features_in_ * self.fields + 1, n_outputs

    def _compute_target_times(self) -> np.ndarray:
        """Return target spike times in ms, of shape (class, output)."""
        if self.outputs == "single":
            return np.linspace(self.late, self.early, len(self.classes_))[:, None]
        return np.where(np.eye(len(self.classes_)), self.early, self.late)

    def _decode_times(self, times: np.ndarray) -> np.ndarray:
        """Return the earliest output, or the nearest target of a single output; ties: NO_ANSWER."""
        scores = abs(times - self._compute_target_times().T) if self.outputs == "single" else times
        best = scores <= scores.min(axis=1, keepdims=True) + 1e-6
        return np.where(best.sum(axis=1) == 1, best.argmax(axis=1), NO_ANSWER)

    def _draw_layer(self, layer: str, inputs: np.ndarray, size: int, time: float) -> np.ndarray:
        """Draw weights so that the mean sample causes spikes near `time`; return their steps."""
        rng, shape = self.stream(layer), (inputs.shape[1], self.terminals, size)
        delays = self.state_[f"{layer}.delays"] = self.draw_initial_delays(shape, rng)
        typical_delays = np.quantile(delays, (np.arange(self.terminals) + 0.5) / self.terminals)
        lags = time - self.timestep * inputs[..., None] - typical_delays
        effects = compute_psp(lags, self.tau).reshape(len(inputs), -1)
        if not effects.any():
            raise InputError(
                f"No spike reaches the {layer} layer within {time:g} ms. Raise network.early and "
                "network.late, or network.terminals, or lower network.max_delay."
            )
        # Random changes of one unit in every weight move a potential by about one threshold.
        unit = self.state_[f"{layer}.unit"] = 1 / np.linalg.norm(effects, axis=1).mean()
        noise = self.initial_spread * unit * rng.standard_normal(shape)
        mean = 1 / effects.sum(axis=1).mean()
        self.state_[f"{layer}.weights"] = mean + noise - noise.mean(axis=0)
        return self._forward_layer(inputs, self.state_, layer).steps


def _replace_outliers(X: np.ndarray) -> np.ndarray:
    """Replace outliers by the median, so that they do not determine a feature's range."""
    low, median, high = np.quantile(X, [0.05, 0.5, 0.95], axis=0)
    return np.where((high > low) & (abs(X - median) > OUTLIER_DISTANCE * (high - low)), median, X)
