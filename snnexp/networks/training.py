"""Training loops: `SpikingClassifier.fit` calls the trainer that a classifier selects."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from math import ceil, cos, pi
from time import monotonic
from typing import ClassVar, TypeVar

import numpy as np
from tqdm import tqdm

from snnexp.networks.network import FIRST_EPOCH, PROBING, Network, limit_blas_threads
from snnexp.networks.timeline import Activity, Timeline

Item = TypeVar("Item")

LEARNING_CURVE_POINTS = 20
CHECKPOINT_SECONDS = 20.0


class Trainer:
    """Trains `model` from its current `state_` on flat samples `X` and class indices `y`."""

    is_incremental: ClassVar[bool] = True  # whether a trained model can learn further samples

    def __init__(
        self, model: Network, X: np.ndarray, y: np.ndarray, epoch_count: int | None = None
    ) -> None:
        self.model, self.X, self.y = model, X, y
        self.epoch_count = epoch_count or model.compute_epoch_count(len(y))
        self.total = self.epoch_count * len(y)

    def train(self, start: int) -> Iterator[int]:
        """Continue after `start` presentations, and yield their count when a checkpoint is due."""
        raise NotImplementedError

    def _record_accuracy(self, presentation_count: int, accuracy: float) -> None:
        point = [self.model.history_.presentations + presentation_count, accuracy]
        self.model.learning_curve_ = np.vstack([self.model.learning_curve_, point])


class OnlineTrainer(Trainer):
    """Presents shuffled samples to the simulated network, through `Network.train`."""

    def train(self, start: int) -> Iterator[int]:
        model, first_epoch = self.model, FIRST_EPOCH + self.model.history_.epochs
        with model.build_progress_bar("training", self.total, start) as bar:
            for first in range(start, self.total, model.samples_per_build):
                stop = min(first + model.samples_per_build, self.total)
                rows = self._compute_order(first, stop)
                presentations = first_epoch + np.arange(first, stop) // len(self.y)
                trials = model.trials(self.X[rows], presentations, self.y[rows])
                with model.timeline(learning=True, record=[model.output]) as timeline:
                    model.train(timeline, track_progress(trials, bar))
                self._evaluate_next_samples(stop)
                yield stop

    def _compute_order(self, start: int, stop: int) -> np.ndarray:
        """Return the row indices of presentations `start` to `stop`, counted over all epochs."""
        row_count, build_rng = len(self.y), self.model.build_epoch_rng
        epochs = range(start // row_count, ceil(stop / row_count))
        orders = [build_rng("order", epoch).permutation(row_count) for epoch in epochs]
        return np.concatenate(orders)[start % row_count :][: stop - start]

    def _evaluate_next_samples(self, start: int) -> None:
        """Add a learning curve point, if one is due, from the samples that are presented next."""
        counts = self.model.learning_curve_[:, 0] - self.model.history_.presentations
        interval = start - int(counts.max(initial=0))
        stop = min(start + min(interval // 10, 500), self.total)
        if stop > start and interval >= self.total / LEARNING_CURVE_POINTS:
            rows = self._compute_order(start, stop)
            responses = self.model.simulate_shard(self.X[rows], (), PROBING)
            is_correct = self.model.decode_predictions(responses) == self.y[rows]
            self._record_accuracy(start, is_correct.mean())


class EpochTrainer(Trainer):
    """Computes the weights on the host, epoch by epoch, through `Network.train_epochs`."""

    def train(self, start: int) -> Iterator[int]:
        model, row_count, checkpoint_time = self.model, len(self.y), monotonic()
        epochs = range(start // row_count, self.epoch_count)
        curve_interval = ceil(self.epoch_count / LEARNING_CURVE_POINTS)
        with model.build_progress_bar("training", self.total, start) as bar, limit_blas_threads():
            accuracies = model.train_epochs(self.X, self.y, epochs)
            for epoch, accuracy in enumerate(accuracies, epochs.start + 1):
                bar.update(row_count)
                if (self.epoch_count - epoch) % curve_interval == 0:
                    self._record_accuracy(epoch * row_count, accuracy)
                if monotonic() - checkpoint_time > CHECKPOINT_SECONDS:
                    yield epoch * row_count
                    checkpoint_time = monotonic()
        yield self.total  # also if `train_epochs` stopped early


class BatchTrainer(Trainer):
    """Fits read-outs or rate networks on the whole training set, through `Network.train_stages`."""

    is_incremental = False

    def train(self, start: int) -> Iterator[int]:
        return (self.total for _ in self.model.train_stages(self.X, self.y))


def train_online(
    timeline: Timeline,
    trials: Iterable[Item],
    build_stimulus: Callable[[Item], Activity],
    update: Callable[[Item, Activity], Item | None],
    batch_size: int = 1,
) -> None:
    """Present each trial to a network, and update the network from its response.

    Parameters
    ----------
    timeline
        The built network.
    trials
        Objects of any type. They are consumed lazily, one batch at a time.
    build_stimulus
        Returns the input spikes of a trial.
    update
        Called with each trial and its response. It may return another trial, which is presented
        before the next batch.
    batch_size
        Trials per simulator run. It must be 1 if `update` modifies the network.
    """
    remaining = iter(trials)
    batch: list[Item] = []
    while batch := batch or list(islice(remaining, batch_size)):
        responses = timeline.show([build_stimulus(trial) for trial in batch])
        batch = [trial for trial in map(update, batch, responses) if trial is not None]


def compute_annealing_factor(progress: float, warm_up: float = 0.0) -> float:
    """Return the learning rate factor at `progress` (0 to 1): linear warm-up, cosine decay."""
    return (progress / warm_up if progress < warm_up else 1) * (1 + cos(pi * progress)) / 2


def track_progress(items: Iterable[Item], bar: tqdm) -> Iterator[Item]:
    """Yield `items`, advancing `bar` after each one."""
    for item in items:
        yield item
        bar.update()
