"""Reading what PyNN populations and projections recorded into the fields of a `Result`."""

import re
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from snnexp.errors import InputError
from snnexp.networks.system import Layer, Signal
from snnexp.spikes import Spikes


def collect_recordings(
    populations: Iterable[Any], projections: Iterable[Any] = ()
) -> dict[str, Any]:
    """Return the recorded spikes and signals, and the plastic weights, without clearing them.

    Call it after `sim.run`, and before `sim.reset` or the end of the session.

    Parameters
    ----------
    populations : iterable of Population
        Those that record nothing are omitted. An unlabelled one is named by its creation order,
        as in "population0", and a repeated label gets a suffix, as in "cells (2)".
    projections : iterable of Projection
        Those without long-term plasticity are omitted.

    Returns
    -------
    dict
        The arguments `layers`, `duration`, `signals`, `weights`, `neuron_indices` and `start`,
        for `Result(summary, metrics, **recordings)`.
    """
    populations = list(populations)
    layers, signals, neuron_indices, start, duration = {}, {}, {}, 0.0, 0.0
    for cells in populations:
        if not hasattr(cells, "spec"):
            raise InputError(f"populations must hold Populations; got {type(cells).__name__}.")
    labels = _make_unique(get_stable_label(cells.spec) for cells in populations)
    for label, cells in zip(labels, populations, strict=True):
        state, mask = cells._simulator.state, cells.spec.spike_mask
        duration = state.t
        if mask is not None and mask.any():
            ids, times = cells.recorder.get_spikes()
            if not mask.all():
                neuron_indices[label], ids = np.flatnonzero(mask), (np.cumsum(mask) - 1)[ids]
            layers[label] = Layer(int(mask.sum()), Spikes(ids, times))
            start = max(start, cells.recorder.spike_start_step * state.dt)
        if variables := cells.spec.sampled_indices:
            signals[label] = {name: read_signal(cells, name) for name in variables}
    plastic = [p for p in projections if p.spec.is_plastic and p.handle]
    labels = _make_unique(map(_get_projection_label, plastic))
    weights = {k: p.handle.read(np.arange(len(p))) for k, p in zip(labels, plastic, strict=True)}
    return {
        "layers": layers,
        "duration": duration,
        "signals": signals,
        "weights": weights,
        "neuron_indices": neuron_indices,
        "start": start,
    }


def read_signal(cells: Any, name: str) -> Signal:
    """Return the recorded variable `name` of the population `cells`."""
    values, start = cells.recorder.get_signal(name)
    neurons, interval = cells.spec.sampled_indices[name], cells.recorder.sampling_interval
    units = cells.celltype.units.get(name) or "dimensionless"
    return Signal(values, neurons, interval, units, start)


def get_stable_label(spec: Any) -> str:
    """PyNN numbers unlabelled populations per process, so its labels differ between runs."""
    label = str(spec.label)
    return f"population{spec.index}" if re.fullmatch(r"population\d+", label) else label


def _get_projection_label(projection: Any) -> str:
    if projection.label and projection.label != f"{projection.pre.label}→{projection.post.label}":
        return str(projection.label)
    ends = projection.spec.pre, projection.spec.post
    return " to ".join("+".join(get_stable_label(spec) for spec, _ in end.members) for end in ends)


def _make_unique(labels: Iterable[str]) -> Sequence[str]:
    unique: list[str] = []
    for label in labels:
        candidates = (label if n == 1 else f"{label} ({n})" for n in count(1))
        unique.append(next(name for name in candidates if name not in unique))
    return unique
