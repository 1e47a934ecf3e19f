"""Base classes of networks: their common settings and the methods that a subclass overrides."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from math import ceil
from pathlib import Path
from time import perf_counter
from types import ModuleType
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from snnexp.backends.capabilities import validate_features
from snnexp.backends.choice import Backend, get_parameter_error_types
from snnexp.component import Component
from snnexp.decoders import LabelVote, VoteRule
from snnexp.encoders import Encoder
from snnexp.errors import InputError
from snnexp.networks.input_range import InputRange
from snnexp.networks.neurons import weight_unit
from snnexp.networks.timeline import LEAD_STEPS, Activity, IndependentTimeline, Timeline
from snnexp.spikes import Spikes
from snnexp.utils.rng import build_rng, build_sample_rng

State = dict[str, np.ndarray]
Probability = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]

MAX_STEPS = 10**7  # per time setting; a larger value indicates wrong units
FEATURE_CHUNK_SIZE = 250
TESTING, PROBING, FIRST_EPOCH = range(3)  # presentation indices, which seed the input spikes
MAX_EPOCHS = 10**6
MAX_PRESENTATIONS = 10**8  # per training run

# BLAS rounding depends on the thread count, and results must not.
limit_blas_threads = partial(ThreadpoolController().limit, limits=1, user_api="blas")


class Trial(NamedTuple):
    """One presentation of one sample."""

    features: np.ndarray
    label: int | None  # an index into the classes; None outside training
    rng: np.random.Generator


class TrainingHistory(NamedTuple):
    """The totals of a model's completed training calls, from which the next call counts on."""

    epochs: int = 0
    presentations: int = 0


class BaseNetwork(Component, group="network"):
    """Any choice of `network=`: a `SpikingClassifier` or a `SpikingSystem`."""

    backend: str | Backend = "nest"
    """The simulator: a name or a `Backend`."""
    seed: NonNegativeInt = 0
    """Seed of all random number streams."""
    timestep: PositiveFloat = 1.0
    """Simulation time step (ms)."""

    def stream(self, name: str) -> np.random.Generator:
        """Return a new generator for the random stream `name` of this seed."""
        return build_rng(self.seed, name)

    def sample_row_indices(self, name: str, row_count: int, max_count: int | None) -> np.ndarray:
        """Return up to `max_count` indices (None: all), shuffled by the stream `name`."""
        return self.stream(name).permutation(row_count)[:max_count]

    def validate_parameters(self) -> None:
        super().validate_parameters()
        Backend.from_config(self.backend)

    def validate_capabilities(self, needs: set[str], advice: str = "") -> None:
        """Raise an error if the backend is not installed or lacks one of `needs`."""
        backend = Backend.from_config(self.backend)
        validate_features(backend.name, needs, advice)
        backend.load()

    @contextmanager
    def session(self) -> Iterator[ModuleType]:
        """Yield the backend's PyNN module, set up and empty."""
        try:
            with Backend.from_config(self.backend).session(self.timestep, self.seed) as sim:
                yield sim
        except get_parameter_error_types() as error:
            raise InputError(
                f"network={self.name} cannot be built with its settings "
                f"(network.timestep={self.timestep:g}): {error}"
            ) from error

    def validate_steps(self, key: str, min_steps: int = 1) -> None:
        """Raise InputError unless the setting `key` (ms) is `min_steps` or more whole steps."""
        steps = getattr(self, key) / self.timestep
        if not min_steps - 1e-6 <= steps <= MAX_STEPS + 1e-6 or abs(steps - round(steps)) > 1e-6:
            raise InputError(
                f"network.{key} must be a whole number of time steps of {self.timestep} ms, "
                f"at least {min_steps} and at most {MAX_STEPS:,}; got {steps:g}."
            )


class Network(BaseNetwork, abstract=True):
    """A network that is presented with samples and builds itself from the arrays in `state_`.

    A saved model, a checkpoint and a worker's copy therefore hold the same data on every backend.
    """

    encoder: str | Encoder = "poisson"
    """The code that converts input values to spikes: a name or an `Encoder`."""
    workers: PositiveInt | None = None
    """Number of processes for testing; None uses one per core."""

    duration: PositiveFloat = 50.0
    """Presentation time per sample (ms)."""
    rest: NonNegativeFloat = 50.0
    """Time without input after each sample (ms)."""
    epochs: PositiveInt = 1
    """Number of passes over the training set."""
    min_showings: NonNegativeInt = 0
    """Minimum number of training presentations; small data sets get extra epochs."""
    samples_per_build: PositiveInt = 1000
    """Training samples per network build and checkpoint; testing uses a quarter."""
    vote: VoteRule = "count"
    """The rule that decodes output spikes into a class."""
    verbose: bool = False
    """Whether to show progress bars."""

    output: ClassVar[str] = "output"  # label of the population that is decoded
    is_pretrained: ClassVar[bool] = False  # whether `fit` leaves the weights as a file has them
    remedies: ClassVar[dict[str, str]] = {}  # advice by diagnosed symptom
    unused_settings: ClassVar[tuple[str, ...]] = ()  # inherited; must keep their defaults
    refused_codes: ClassVar[dict[str, str]] = dict.fromkeys(  # reason by `Encoder.kind`
        ("population", "synchrony"), "it has one input neuron per value, not a group"
    )

    def needs(self, learning: bool) -> set[str]:
        """Return the backend capabilities required for training (`learning`) or testing."""
        return set()

    def list_input_files(self) -> list[Path]:
        """Return the files that `fit` reads, whose content identifies a run."""
        return []

    def initial_state(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> State:
        """Fit encoders and draw weights from flat samples `X` and class indices `y`.

        The entry `neuron_labels` of the returned state holds the class index of each output neuron.
        """
        raise NotImplementedError

    def build(self, sim: ModuleType, learning: bool) -> list[Any]:
        """Create the network from `state_`; return its labelled populations and projections."""
        raise NotImplementedError

    def features(self, X: np.ndarray) -> np.ndarray:
        """Transform a batch of flat samples to one row of `Trial.features` each."""
        return X

    def stimulus(self, trial: Trial) -> Activity:
        """Return the input spikes of one trial, by SpikeSourceArray population label."""
        raise NotImplementedError

    def train(self, timeline: Timeline, trials: Iterator[Trial]) -> None:
        """Present `trials` and store what was learned in `state_` (`OnlineTrainer`).

        The default suits plasticity inside the simulator: it stores the weights of each projection
        whose label is a key of `state_`.
        """
        for _ in self.respond(timeline, trials):
            pass
        for label in timeline.parts.keys() & self.state_.keys():
            projection = timeline[label]
            self.state_[label] = projection.get_weights() / weight_unit(projection.post)

    def respond(self, timeline: Timeline, trials: Iterator[Trial]) -> Iterator[Activity]:
        """Present `trials` in batches, and yield the recorded spikes of each."""
        size = Backend.from_config(self.backend).samples_per_run
        while batch := list(islice(trials, size)):
            yield from self.respond_to_batch(timeline, batch)

    def respond_to_batch(self, timeline: Timeline, batch: list[Trial]) -> list[Activity]:
        """Present one batch of trials; return the recorded spikes of each."""
        return timeline.show([self.stimulus(trial) for trial in batch])

    def train_epochs(self, X: np.ndarray, y: np.ndarray, epochs: range) -> Iterator[float]:
        """Train on the host, and yield the training accuracy after each epoch (`EpochTrainer`).

        At each yield, `state_` must hold everything that later epochs need, including the optimiser
        state. Draw from `build_epoch_rng`, so that a resumed run equals an uninterrupted one.
        `epochs` counts from 0 in each training call, so a learning rate schedule restarts.
        """
        raise NotImplementedError

    def train_stages(self, X: np.ndarray, y: np.ndarray) -> Iterator[None]:
        """Fit each stage that `state_` lacks on all samples; yield after each (`BatchTrainer`)."""
        raise NotImplementedError

    def finish(self, X: np.ndarray, y: np.ndarray) -> None:
        """Run a final step after training, such as assigning classes to neurons."""

    def finish_partial_fit(self, X: np.ndarray, y: np.ndarray) -> None:
        """Run the final step of `partial_fit` on its batch. The default calls `finish`."""
        self.finish(X, y)

    def extend_state(self, X: np.ndarray, y: np.ndarray) -> None:
        """Update statistics of the training data in `state_`, before training continues on `X`."""

    def get_learned_weights(self) -> dict[str, np.ndarray]:
        """Return matrices (sources, targets) by title for the report, with NaN for no synapse.

        The default returns the matrices in `state_` whose key contains "weights" or is the label
        of a projection.
        """
        keys = (key for key in self.state_ if "weights" in key or key in self.stored_projections_)
        matrices = {key: self.state_[key] for key in keys if np.ndim(self.state_[key]) == 2}
        mask = self.state_.get("mask")
        if mask is not None and "weights" in matrices and mask.shape == matrices["weights"].shape:
            matrices["weights"] = np.where(mask, matrices["weights"], np.nan)
        return matrices

    def build_epoch_rng(self, name: str, epoch: int) -> np.random.Generator:
        """Return the generator of the stream `name` for `epoch` of the current training call."""
        return build_rng(self.seed, name, self.history_.epochs + epoch)

    def sample_rows(self, name: str, X: np.ndarray, max_count: int) -> np.ndarray:
        """Return up to `max_count` rows of `X`, drawn from the random stream `name`."""
        return X[self.sample_row_indices(name, len(X), max_count)]

    def compute_epoch_count(self, n_samples: int) -> int:
        """Return the number of epochs, raised where necessary to reach `min_showings`."""
        return max(int(self.epochs), ceil(self.min_showings / n_samples))

    @contextmanager
    def timeline(self, learning: bool, record: Sequence[str] | None) -> Iterator[Timeline]:
        """Build the network. Unless `learning`, a simulator restarts it for each sample."""
        start = perf_counter()
        is_independent = not learning and Backend.from_config(self.backend).can_restart
        timeline_class = IndependentTimeline if is_independent else Timeline
        with self.session() as sim:
            sim.set_connector_seeding(self.seeds_connectors_)
            parts = self.build(sim, learning)
            timeline = timeline_class(sim, parts, self.duration + self.rest, record)
            labels = timeline.parts.keys() - timeline.populations.keys()
            self.stored_projections_.update(labels & self.state_.keys())
            self.seconds_["build"] += perf_counter() - start
            yield timeline

    def trials(
        self, X: np.ndarray, presentations: np.ndarray, y: np.ndarray | None = None
    ) -> Iterator[Trial]:
        """Yield a trial per row; `presentations` seeds its spikes and `y` has class indices."""
        for start in range(0, len(X), FEATURE_CHUNK_SIZE):
            with limit_blas_threads():
                chunk = self.features(X[start : start + FEATURE_CHUNK_SIZE])
            for row, features in enumerate(chunk, start):
                rng = build_sample_rng(self.seed, X[row], int(presentations[row]))
                yield Trial(features, None if y is None else int(y[row]), rng)

    def simulate_shard(
        self, X: np.ndarray, record: Sequence[str] | None, presentation: int
    ) -> Iterator[Activity]:
        """Simulate the flat samples `X` on a newly built network, without learning."""
        record = None if record is None else list(dict.fromkeys([self.output, *record]))
        with self.timeline(learning=False, record=record) as timeline:
            # A list, so that the simulator is free again when the caller gets a response.
            responses = list(self.respond(timeline, self.trials(X, np.full(len(X), presentation))))
        return iter(responses)

    def decode_predictions(self, responses: Iterable[Activity]) -> np.ndarray:
        """Return the class index of each response, or NO_ANSWER."""
        vote = LabelVote(self.state_["neuron_labels"], self.vote)
        return np.fromiter((vote(response[self.output]) for response in responses), np.int64)

    def build_progress_bar(self, description: str, total: int, initial: int = 0) -> tqdm:
        """Return a progress bar that counts samples and is shown only if `verbose`."""
        return tqdm(
            desc=description,
            total=total,
            initial=initial,
            unit=" samples",
            smoothing=0,
            mininterval=1,
            disable=not self.verbose,
        )

    def set_input_metadata(self, sample_shape: Sequence[int], notes: dict[str, Any]) -> None:
        """Set the attributes that accompany new training data or a loaded file."""
        self.sample_shape_, self.n_features_in_ = tuple(sample_shape), int(np.prod(sample_shape))
        self.notes_, self.seconds_ = notes, {"build": 0.0}
        self.seeds_connectors_ = True
        self.input_range_: InputRange | None = None
        self.stored_projections_: set[str] = set()  # labels that are keys of `state_`

    def set_training_results(self, classes: np.ndarray, learning_curve: np.ndarray) -> None:
        """Set `classes_` and `learning_curve_`, and reset `history_` and the calibration."""
        self.classes_, self.learning_curve_ = classes, learning_curve
        self.history_ = TrainingHistory()
        self.set_temperature(None)

    def set_temperature(self, temperature: float | None) -> None:
        """Set the divisor of the class scores in `predict_proba`; None if uncalibrated."""
        self.temperature_ = temperature
        self._recent_scores: list[tuple[np.ndarray, np.ndarray]] = []  # of `partial_fit`

    def start(self, state: State) -> None:
        """Set `state_` and the attributes that derive from it."""
        self.state_, self.encoder_ = state, Encoder.from_config(self.encoder)

    def encode(self, rates: np.ndarray, rng: np.random.Generator) -> Spikes:
        """Return the spikes of `encoder_` for `rates` (Hz) over `duration`."""
        return self.encoder_.encode(rates, self.duration, self.timestep, rng)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        for key in self.unused_settings:
            if (value := getattr(self, key)) != getattr(type(self), key):
                raise InputError(f"network={self.name} does not use network.{key}; got {value!r}.")
        encoder = Encoder.from_config(self.encoder)
        if reason := self.refused_codes.get(encoder.kind):
            raise InputError(f"network={self.name} cannot use encoder={encoder.name}: {reason}.")
        for key, limit in ("epochs", MAX_EPOCHS), ("min_showings", MAX_PRESENTATIONS):
            if (value := getattr(self, key)) > limit:
                raise InputError(f"network.{key} must be at most {limit:,}; got {value:,}.")
        encoder.validate_time_grid(self.duration, self.timestep)
        self.validate_steps("duration")
        self.validate_steps("rest", LEAD_STEPS)
