"""Assigns each step of each layer to a step of the simulator.

A graph passes spikes through all layers within one step, whereas a simulator needs `LATENCY` steps
per connection. Each layer therefore runs with an offset, which the synaptic delays make exact. A
cycle must fit its latencies into one step of the graph, which then takes several simulator steps.
"""

from collections.abc import Collection
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from snnexp.networks.classifiers.nir.layers import LayerGraph
from snnexp.networks.classifiers.nir.signals import BIAS

LATENCY = 2  # one step of delay, and one for the current to change the potential


class Schedule(NamedTuple):
    """Step t of a spiking layer or a source ends at simulator step `offsets[name] + t * period`."""

    period: int
    offsets: dict[str, int]


def compute_schedule(graph: LayerGraph, refractory_layers: Collection[str]) -> Schedule:
    """Return the schedule with the shortest period.

    The `refractory_layers` cannot fire in consecutive simulator steps.
    """
    layers = {name: layer for name, layer in graph.layers.items() if layer.is_spiking}
    indices = {name: index for index, name in enumerate([graph.input_name, BIAS, *layers])}
    # The connection from the clock stands for the gate, which any layer may have.
    rows = [
        (indices[source], indices[name], delay, layer.dynamics.current_decay.any())
        for name, layer in layers.items()
        for source, delay in [(BIAS, 0), *((c.source, c.delay) for c in layer.inputs)]
    ]
    pre, post, delays, is_filtered = np.array(rows).T
    adjacency = np.zeros((len(indices), len(indices)), bool)
    adjacency[pre, post] = True
    components = connected_components(adjacency, connection="strong")[1]
    # Outside cycles, a synaptic current gets a whole period to act, so one synapse is enough.
    is_early = (is_filtered == 1) & (components[pre] != components[post])

    def solve_offsets(period: int) -> np.ndarray | None:
        lags = np.where(is_early, period + 1, LATENCY) - period * delays
        offsets = np.zeros(len(indices), int)
        for _ in range(len(indices) + 1):  # Bellman-Ford
            if (offsets[post] >= offsets[pre] + lags).all():
                return offsets
            np.maximum.at(offsets, post, offsets[pre] + lags)
        return None

    periods = count(2 if refractory_layers else 1)
    period, offsets = next((p, o) for p in periods if (o := solve_offsets(p)) is not None)
    return Schedule(period, dict(zip(indices, offsets.tolist(), strict=True)))
