"""The spikes of one trial."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from snnexp.datasets.notes import format_values
from snnexp.errors import InputError
from snnexp.spikes import Spikes, concatenate_spikes


@dataclass
class SpikeTrial:
    """The spikes of one trial or continuous recording.

    Attributes
    ----------
    neurons : sequence of str
        The neuron name for each id in `spikes`.
    spikes : Spikes
        Times are in ms, on the same clock as `start` and `stop`.
    tags : dict
        The label and other annotations, by name.
    identified_by : {"name", "id", "rank"}
        What `neurons` was read from.
    """

    neurons: Sequence[str]
    spikes: Spikes
    start: float = 0.0
    stop: float | None = None
    tags: dict[str, Any] = field(default_factory=dict)
    identified_by: Literal["name", "id", "rank"] = "name"

    def slice_trials(
        self, starts: np.ndarray, stops: np.ndarray, tags: Iterable[dict[str, Any]]
    ) -> Iterator[Self]:
        """Yield a trial for each interval [start, stop) in ms, with its additional tags."""
        order = np.argsort(self.spikes.times, kind="stable")
        ids, times = self.spikes.ids[order], self.spikes.times[order]
        for start, stop, new_tags in zip(starts.tolist(), stops.tolist(), tags, strict=True):
            if not start < stop:
                raise InputError(f"A trial starts at {start:g} ms, but stops at {stop:g} ms.")
            # With a tolerance, so that a spike on a boundary stays there in any unit of time.
            interval = slice(*np.searchsorted(times, [start - 5e-7, stop - 5e-7]))
            spikes = Spikes(ids[interval], times[interval])
            yield replace(self, spikes=spikes, start=start, stop=stop, tags=self.tags | new_tags)

    def rename_ids_to_ranks(self) -> Self:
        """Return the trial with neurons that are identified by id renamed to "0", "1", ..."""
        ranks = [str(rank) for rank in range(len(self.neurons))]
        return replace(self, neurons=ranks) if self.identified_by == "id" else self


def build_trial(trains: Sequence[np.ndarray], names: Sequence[str] | None = None) -> SpikeTrial:
    """Build a trial from one array of spike times in ms per neuron."""
    spikes = concatenate_spikes(Spikes(np.full(len(t), i), t) for i, t in enumerate(trains))
    return SpikeTrial(names or [str(i) for i in range(len(trains))], spikes)


def validate_train_counts(trials: list[SpikeTrial], source: str) -> None:
    """Raise InputError if trials that identify neurons by rank differ in their number."""
    if len(counts := {len(t.neurons) for t in trials if t.identified_by == "rank"}) > 1:
        raise InputError(
            f"{source} have {format_values(sorted(counts))} unnamed spike trains, so their order "
            "does not identify the neurons. Give all trains of a neuron the same name."
        )


def fit_end_time(trials: Iterable[SpikeTrial]) -> float:
    """Return the shortest trial length in ms or, if unknown, the last spike time rounded up."""
    ends = [
        (np.inf if t.stop is None else t.stop, t.spikes.times.max(initial=t.start), t.start)
        for t in trials
    ]
    stops, last_times, starts = np.transpose(ends)
    if np.isfinite(stops).all():
        return float(np.min(stops - starts))
    last = np.max(last_times - starts)
    step = 10 ** (np.floor(np.log10(last or 1)) - 1)  # two significant digits
    return float(step * (np.floor(last / step + 1e-9) + 1))
