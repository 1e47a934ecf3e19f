"""The membrane potentials of a classifier's neurons during the presentation of a sample."""

from collections.abc import Iterable, Iterator

import numpy as np

from snnexp.networks.network import TESTING, Network
from snnexp.networks.recordings import read_signal
from snnexp.networks.system import Signal
from snnexp.networks.timeline import LEAD_STEPS, Activity, Timeline


def record_voltages(timeline: Timeline, label: str, neurons: np.ndarray | slice) -> bool:
    """Record `neurons` of the population `label`, and return whether it has a potential."""
    cells = timeline[label]
    if has_voltage := "v" in cells.celltype.recordable:
        cells[neurons].record("v")
    return has_voltage


def present_singly(model: Network, timeline: Timeline, X: np.ndarray) -> Iterator[Activity]:
    """Yield the response to each flat test sample, while its potentials are still readable."""
    for trial in model.trials(X, np.full(len(X), TESTING)):
        yield from model.respond(timeline, iter([trial]))


def read_last_voltages(timeline: Timeline, label: str) -> Signal:
    """Return the potentials of the last presentation, timed from its onset."""
    signal = read_signal(timeline[label], "v")
    row_count = round(timeline.slot_steps * timeline.timestep / signal.interval)
    values = signal.values[-row_count - 1 : -1]  # the last row belongs to the next presentation
    return signal._replace(values=values, start=-LEAD_STEPS * timeline.timestep)


def concatenate_signals(signals: Iterable[Signal]) -> Signal:
    """Return the signals of consecutive presentations on one time axis."""
    parts = list(signals)
    return parts[0]._replace(values=np.concatenate([part.values for part in parts]))
