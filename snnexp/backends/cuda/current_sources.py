"""Current sources. The host computes the amplitudes of a launch, and each cell sums its own."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from snnexp.backends.cuda.devices.base import Buffer, Device
from snnexp.backends.cuda.kernels.records import Group
from snnexp.backends.numba.storage import sort_by_key
from snnexp.backends.spec import (
    CURRENT_LATENCY_STEPS,
    CurrentSourceSpec,
    NetworkSpec,
    PopulationSpec,
)
from snnexp.backends.stochastic_cells.noise import NoiseGenerator, build_noise_seeds


class _Current(NamedTuple):
    """`amplitudes` has a row per step from `first_step`, and one column, or one per target."""

    first_step: int
    targets: np.ndarray
    amplitudes: np.ndarray


def index_by_cell(cells: np.ndarray, cell_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's start, and the indices that sort `cells` stably."""
    starts, positions = sort_by_key(cells, cell_count)
    order = np.empty_like(positions)
    order[positions] = np.arange(len(order))
    return starts, order


class CurrentInjector:
    """All current sources of a network, with the currents that are in transit."""

    def __init__(self, network: NetworkSpec, device: Device) -> None:
        self._network, self._device = network, device
        self._pending: dict[PopulationSpec, list[_Current]] = defaultdict(list)
        self._generators: dict[tuple, NoiseGenerator] = {}
        self._buffers: dict[PopulationSpec, list[Buffer]] = {}

    @cached_property
    def _seeds(self) -> np.random.SeedSequence:
        return build_noise_seeds(self._network)

    @property
    def column_count(self) -> int:
        """An upper bound of the amplitudes per step."""
        sources, population_count = self._network.current_sources, len(self._network.populations)
        return sum(len(s.targets) if s.is_noisy else population_count for s in sources)

    def load_amplitudes(self, groups: list[Group], first_step: int, step_count: int) -> None:
        """Set the current fields of `groups`, which begin with those of the populations."""
        for source in self._network.current_sources:
            self._send_current(source, first_step, step_count)
        for population in self._pending:
            self._load_group(groups[population.index], population, first_step, step_count)

    def _send_current(self, source: CurrentSourceSpec, first: int, step_count: int) -> None:
        if not source.is_noisy:
            amplitudes = source.compute_amplitudes(first - 1, step_count)[:, None]
        for population in self._network.populations:
            targets = source.targets - population.offset
            if not len(targets := targets[(targets >= 0) & (targets < population.size)]):
                continue
            if (key := (source, population)) not in self._generators:
                self._generators[key] = NoiseGenerator(source, self._seeds.spawn(1)[0])
            if source.is_noisy:
                last = first + step_count - 1
                amplitudes = self._generators[key].draw_amplitudes(first, last, len(targets))
            current = _Current(first + CURRENT_LATENCY_STEPS, targets, amplitudes)
            self._pending[population].append(current)

    def _load_group(
        self, group: Group, population: PopulationSpec, first: int, step_count: int
    ) -> None:
        currents, columns, remainders = self._pending[population], [], []
        edges = np.cumsum([0, *(current.amplitudes.shape[1] for current in currents)])
        matrix = np.zeros((step_count, edges[-1]))
        for (start, targets, amplitudes), left, right in zip(
            currents, edges, edges[1:], strict=False
        ):
            rows = matrix[start - first :][: len(amplitudes), left:right]
            rows[:] = amplitudes[: len(rows)]
            columns.append(np.broadcast_to(np.arange(left, right), targets.shape))
            if len(rows) < len(amplitudes):
                remainders.append(_Current(start + len(rows), targets, amplitudes[len(rows) :]))
        starts, order = index_by_cell(
            np.concatenate([c.targets for c in currents]), population.size
        )
        if population not in self._buffers:
            self._buffers[population] = [
                Buffer(self._device, t) for t in (np.int32, np.int32, float)
            ]
        arrays = starts, np.concatenate(columns)[order], matrix
        group.current_starts, group.current_columns, group.amplitudes = map(
            Buffer.assign, self._buffers[population], arrays
        )
        group.current_count, self._pending[population] = edges[-1], remainders
