"""network=nir: evaluates a graph in the Neuromorphic Intermediate Representation."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import fields
from itertools import islice
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import gen_batches

from snnexp.backends.choice import Backend
from snnexp.decoders import NO_ANSWER
from snnexp.encoders.series import encode_series
from snnexp.errors import build_unknown_name_error
from snnexp.networks.classifiers.nir.cells import get_cell_model
from snnexp.networks.classifiers.nir.circuit import CLOCK, INPUT
from snnexp.networks.classifiers.nir.inputs import encode_values
from snnexp.networks.classifiers.nir.program import Program, compile_program
from snnexp.networks.classifiers.nir.readout import compute_output, count_readout_operations
from snnexp.networks.classifiers.nir.settings import NirSettings
from snnexp.networks.classifiers.nir.signals import BIAS
from snnexp.networks.classifiers.nir_graph import validate_graph_file
from snnexp.networks.classifiers.scnn.layers import to_image_shape
from snnexp.networks.network import State, Trial
from snnexp.networks.operations import Operations
from snnexp.networks.timeline import LEAD_STEPS, Activity, IndependentTimeline, Timeline
from snnexp.spikes import Spikes

_MAX_READOUT_VALUES = 10**6  # per batch of responses
_MAX_DRAWN_WEIGHTS = 4 * 10**6  # per matrix in the report
_CHECK_SETTINGS = "Check that network.reset, network.dt and the input are as in training."
_RUN_SETTINGS = {"backend", "seed", "workers", "verbose", "samples_per_build", "duration", "rest"}
_get_program_settings = attrgetter(*{field.name for field in fields(NirSettings)} - _RUN_SETTINGS)


class NirClassifier(NirSettings, name="nir"):
    """A spiking network that was trained elsewhere and saved as a NIR graph.

    `fit` changes no weight. It reads the file, and takes the sample shape, the range of the values
    and the classes from the data.
    """

    # These follow from the graph and the samples, so they are properties and not settings.
    duration: ClassVar[float] = property(lambda self: self._get_duration())  # type: ignore
    rest: ClassVar[float] = property(lambda self: self._get_rest())  # type: ignore
    output: ClassVar[str] = property(lambda self: self.program_.recorded[-1])  # type: ignore

    remedies: ClassVar[dict[str, str]] = dict.fromkeys(
        ("silent", "saturated", "no_answer", "below_baseline"), _CHECK_SETTINGS
    ) | dict.fromkeys(("one_class", "chance"), f"{_CHECK_SETTINGS} Check network.classes too.")
    remedies["too_short"] = "Lengthen the samples, or network.steps if they have no time axis."

    def needs(self, learning: bool) -> set[str]:
        resets = [self.reset, *(self.node_resets or {}).values()]
        return {"SpikeSourceArray", "StaticSynapse", *map(get_cell_model, resets)}

    def list_input_files(self) -> list[Path]:
        return [validate_graph_file(Path(self.path).expanduser())]

    def initial_state(self, X: np.ndarray, y: np.ndarray, n_classes: int) -> State:
        batches = (X[rows] for rows in gen_batches(len(X), 100))
        is_integer = X.dtype.kind != "f" or all((x == np.rint(x)).all() for x in batches)
        return {
            "graph": np.frombuffer(self.list_input_files()[0].read_bytes(), np.uint8),
            "path": np.array(self.path),
            "value_range": np.array([X.min(), X.max()], float),
            "is_integer": np.array(is_integer),
        }

    def train_stages(self, X: np.ndarray, y: np.ndarray) -> Iterator[None]:
        return iter(())

    def start(self, state: State) -> None:
        super().start(state)
        self._program, self._program_settings = compile_program(self), _get_program_settings(self)

    @property
    def program_(self) -> Program:
        """The compiled graph, for the current settings."""
        if self._program_settings != _get_program_settings(self):
            self.start(self.state_)
        return self._program

    def session(self) -> AbstractContextManager[ModuleType]:  # type: ignore[override]
        model = copy(self)
        if any(cells.needs_double_precision for cells in self.program_.circuit.cells.values()):
            model.backend = Backend.from_config(self.backend).with_double_precision()
        return NirSettings.session(model)

    def build(self, sim: ModuleType, learning: bool) -> list[Any]:
        return self.program_.circuit.build(sim, self.fires_at_threshold)

    def features(self, X: np.ndarray) -> np.ndarray:
        """Return the graph's input values, with the axes of the samples flattened."""
        if code := self.program_.pixel_code:
            return code(X.reshape(len(X), *to_image_shape(self.sample_shape_))).reshape(len(X), -1)
        is_unscaled = (self.input_mean, self.input_std) == (0, 1)
        return X if is_unscaled else (X - float(self.input_mean)) / self.input_std

    def trials(
        self, X: np.ndarray, presentations: np.ndarray, y: np.ndarray | None = None
    ) -> Iterator[Trial]:
        if self.program_.is_rate_coded:
            return super().trials(X, presentations, y)
        rng = self.stream("input")  # unused; hashing a long sample for a seed would be slow
        return (Trial(self.scale_series(row), None, rng) for row in X)

    def stimulus(self, trial: Trial) -> Activity:
        circuit, (frame_count, cells), _, is_rate_coded, *_ = self.program_
        frames, steps = trial.features.reshape(-1, len(cells)), np.arange(circuit.step_count)
        if is_rate_coded:  # the encoder takes a step as 1 ms
            ids, times = encode_series(
                self.encoder_, 1e3 * frames.clip(0), len(steps), 1, trial.rng
            )
            ids = cells[ids]
        else:
            ids, times = encode_values(frames, cells, circuit.input_factors)
            if frame_count is None:
                ids, times = np.tile(ids, len(steps)), steps.repeat(len(ids))
        interval = circuit.period * float(self.timestep)
        ticks = np.arange(len(steps) + 1)  # one more, so that no cell fires just after the end
        clock = Spikes(np.zeros_like(ticks), ticks * interval)
        return {INPUT: Spikes(ids, times * interval), CLOCK: clock}

    def respond_to_batch(self, timeline: Timeline, batch: list[Trial]) -> list[Activity]:
        """A graph may never forget a sample. A board starts each run from the initial state."""
        batches = [batch] if isinstance(timeline, IndependentTimeline) else [[t] for t in batch]
        responses = [r for each in batches for r in timeline.show(list(map(self.stimulus, each)))]
        circuit = self.program_.circuit
        for name in (name for name in circuit.cells if circuit.labels[name] in timeline.recorded):
            label, end = circuit.labels[name], circuit.get_end_step(name) * self.timestep
            for response in responses:  # a layer runs on while the last step reaches later ones
                response[label] = response[label].before(end - self.timestep / 2)
        return responses

    def simulate_shard(
        self, X: np.ndarray, record: Sequence[str] | None, presentation: int
    ) -> Iterator[Activity]:
        labels = None if record is None else [*self.program_.recorded, *record]
        return super().simulate_shard(X, labels, presentation)

    def simulate_output(self, X: Any) -> np.ndarray:
        """Return the value of the graph's Output node, as (samples, steps, outputs)."""
        return np.concatenate(list(self._generate_outputs(self.simulate(X))))

    def simulate_node(self, X: Any, name: str) -> np.ndarray:
        """Return the spikes of the node `name` as booleans of shape (samples, steps, *shape)."""
        circuit = self.program_.circuit
        if name not in circuit.cells:
            raise build_unknown_name_error("spiking node", name, circuit.cells)
        label, (channels, *sides) = circuit.labels[name], circuit.graph.get_shape(name)
        trains = [response[label] for response in self.simulate(X, [label])]
        raster = circuit.build_raster(name, trains, self.timestep).astype(bool).toarray()
        return np.moveaxis(raster.reshape(len(trains), -1, *sides, channels), -1, 2)

    def decode_predictions(self, responses: Iterable[Activity]) -> np.ndarray:
        """Return the class of the highest score. As with `argmax`, the first output wins a tie."""
        return self.program_.output_classes[self._compute_scores(responses).argmax(axis=1)]

    def compute_class_scores(self, responses: Sequence[Activity]) -> np.ndarray:
        scores, classes = self._compute_scores(responses), self.program_.output_classes
        return scores[:, np.argsort(classes)[np.count_nonzero(classes == NO_ANSWER) :]]

    def count_readout(self, responses: Sequence[Activity]) -> Operations:
        """Return the mean operations of the host that turn a response into scores."""
        return count_readout_operations(self.program_.circuit, responses, self.timestep)

    def get_learned_weights(self) -> dict[str, np.ndarray]:
        """Return the matrices onto each neuron node, except convolutions and very large ones."""
        matrices = {}
        for name, layer in self.program_.circuit.graph.layers.items():
            for source, delay, matrix, _ in layer.inputs:
                is_small = np.prod(matrix.shape) <= min(_MAX_DRAWN_WEIGHTS, 4 * matrix.nnz)
                if source != BIAS and is_small:
                    matrices[f"{source} to {name}{f', delay {delay}' * (delay > 0)}"] = (
                        matrix.T.toarray()
                    )
        return matrices

    def scale_series(self, row: np.ndarray) -> np.ndarray:
        """Return the graph's input for a flat sample, as (frames, values)."""
        return self.features(row[None]).reshape(-1, len(self.program_.layout.cells))

    def _compute_scores(self, responses: Iterable[Activity]) -> np.ndarray:
        return np.concatenate(list(map(self._reduce_output, self._generate_outputs(responses))))

    def _reduce_output(self, output: np.ndarray) -> np.ndarray:
        values = output[:, -1] if self.readout == "last" else getattr(output, self.readout)(axis=1)
        return values.reshape(len(values), len(self.program_.output_classes), -1).sum(axis=2)

    def _generate_outputs(self, responses: Iterable[Activity]) -> Iterator[np.ndarray]:
        circuit, remaining = self.program_.circuit, iter(responses)
        batch_size = 1 + _MAX_READOUT_VALUES // (circuit.step_count * circuit.graph.output.size)
        while batch := list(islice(remaining, min(batch_size, 250))):
            yield compute_output(circuit, batch, self.timestep)

    def _get_duration(self) -> float:
        if not hasattr(self, "_program"):
            return self.steps * self.timestep
        return self.program_.circuit.step_count * self.program_.circuit.period * self.timestep

    def _get_rest(self) -> float:
        """Return the time in which the last step reaches the last layer."""
        offsets = self.program_.circuit.offsets.values() if hasattr(self, "_program") else [0]
        return (LEAD_STEPS + max(offsets)) * self.timestep
