"""Gap junctions, as `snnexp.backends.standard_models.gap_junctions` defines them."""

import numpy as np

from snnexp.backends.brian2.populations import Brian2Population
from snnexp.backends.spec import NetworkSpec
from snnexp.backends.standard_models.gap_junctions import (
    build_conductance_matrix,
    find_coupled_populations,
)


class Brian2GapJunctions:
    """The junctions during one run. Their currents become part of each cell's leak."""

    def __init__(self, network: NetworkSpec, populations: list[Brian2Population]) -> None:
        self._coupled = [populations[spec.index] for spec in find_coupled_populations(network)]
        self._matrix = build_conductance_matrix(network)
        self._potentials, self._totals = np.zeros(network.cell_count), self._matrix.sum(axis=1)

    def load_currents(self) -> None:
        """Set the currents for the next step from the present potentials."""
        for population in self._coupled:
            self._potentials[_get_ids(population)] = population.arrays["v"]
        currents = self._matrix @ self._potentials
        for population in self._coupled:
            p, ids, arrays = population.spec.parameters, _get_ids(population), population.arrays
            total = self._totals[ids]
            arrays["g_leak"][:] = p["g_leak"] + total
            arrays["i_offset"][:] = p["i_offset"] + (currents[ids] - total * p["e_rev_leak"])


def _get_ids(population: Brian2Population) -> slice:
    return slice(population.spec.offset, population.spec.offset + population.spec.size)
