"""Gap junctions, as `snnexp.backends.standard_models.gap_junctions` defines them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from snnexp.backends.numba.compiler.kernels import Kernel, inlined
from snnexp.backends.numba.compiler.records import Record, copy_to_registers
from snnexp.backends.numba.compiler.schedule import Loop
from snnexp.backends.numba.nonlinear import HH_cond_exp
from snnexp.backends.spec import NetworkSpec
from snnexp.backends.standard_models.gap_junctions import (
    build_conductance_matrix,
    find_coupled_populations,
)
from snnexp.errors import UnsupportedError
from snnexp.lanes import get_width

_step_uncoupled = inlined(HH_cond_exp.step)


class CoupledHodgkinHuxley(HH_cond_exp):
    """Receives the current `gap_current - gap_conductance * v`, as part of its leak."""

    hidden_variables = (*HH_cond_exp.hidden_variables, "gap_current", "gap_conductance")  # type: ignore[assignment]

    @staticmethod
    def step(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
        coupled = copy_to_registers(p)
        coupled.g_leak = p.g_leak + s.gap_conductance
        coupled.i_offset = p.i_offset + (s.gap_current - s.gap_conductance * p.e_rev_leak)
        return _step_uncoupled(s, coupled, excitation, inhibition)


class GapJunctions:
    """The kernels of all electrical projections. `cells` is the engine's list of populations."""

    def __init__(self, network: NetworkSpec, cells: Sequence[Any]) -> None:
        self._network, self._cells = network, cells
        self._kernels: list[Kernel] | None = []

    def invalidate_kernels(self) -> None:
        """Read the junctions from the specs before the next run."""
        self._kernels = None

    def get_kernels(self) -> list[Kernel]:
        """Return the kernels for the exchange phase, which prepare the following step."""
        if self._kernels is None:
            self._kernels = self._build_kernels()
            loop = Loop(self._kernels)
            # The first step of a run needs them too, with any potentials that have been assigned.
            self._kernels[0].before = lambda first, last: loop.run(first, first)
        return self._kernels

    def _build_kernels(self) -> list[Kernel]:
        matrix = build_conductance_matrix(self._network)
        coupled = [self._cells[spec.index] for spec in find_coupled_populations(self._network)]
        kernels = []
        for target in coupled:
            if "gap_current" not in target.state.names:
                raise UnsupportedError(
                    f"Cannot add gap junctions to {target.spec.label} after run(). "
                    "Call reset() first."
                )
            for shard, cell_kernel in zip(target.shards, target.kernels, strict=True):
                indices = np.arange(shard.first, shard.stop)
                rows = matrix[target.spec.offset + indices]
                cells = Record(
                    size=shard.size,
                    values=target.state.flat,
                    current_offsets=target.state.get_offsets("gap_current", indices),
                    conductance_offsets=target.state.get_offsets("gap_conductance", indices),
                    is_inactive=cell_kernel.data.is_inactive,
                )
                for source in coupled:
                    data = _build_junctions(
                        rows, source, cells, accumulates=source is not coupled[0]
                    )
                    kernels.append(Kernel(_sum_currents, data, partition=shard.partition))
        return kernels


def _build_junctions(rows: Any, source: Any, cells: Record, accumulates: bool) -> Record:
    """Return the entries of the conductance matrix's `rows` in the columns of `source`."""
    block = rows[:, source.spec.offset : source.spec.offset + source.size].sorted_indices()
    return Record(
        cells=cells,
        accumulates=accumulates,
        starts=block.indptr.astype(np.int64),
        conductances=block.data,
        source_values=source.state.flat,
        v_offsets=source.state.get_offsets("v", block.indices),
    )


def _sum_currents(junctions: Any, now: int) -> None:
    cells, values = junctions.cells, junctions.cells.values
    for i in range(cells.size):
        current, conductance = 0.0, 0.0
        if junctions.accumulates:
            current += values[cells.current_offsets[i]]
            conductance += values[cells.conductance_offsets[i]]
        for k in range(junctions.starts[i], junctions.starts[i + 1]):
            current += junctions.conductances[k] * junctions.source_values[junctions.v_offsets[k]]
            conductance += junctions.conductances[k]
        values[cells.current_offsets[i]] = current
        values[cells.conductance_offsets[i]] = conductance
        cells.is_inactive[i // get_width(values)] = 0
