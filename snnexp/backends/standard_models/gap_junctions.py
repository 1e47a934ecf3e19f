"""Gap junctions, with the semantics of NEST without waveform relaxation.

A junction of conductance g drives the current g * (v_other - v) into each of its two cells. During
a step, v_other keeps its value from the start of that step, while v is integrated with the cell's
own equations. The scheme is of first order in the time step, and stable for any conductance.

`network` is a `NetworkSpec`.
"""

from typing import Any

import numpy as np


def find_coupled_populations(network: Any) -> list:
    """Return the populations at either end of any electrical projection, in the network's order."""
    ends = (end for p in network.projections if p.is_electrical for end in (p.pre, p.post))
    coupled = {population for end in ends for population, _ in end.members}
    return sorted(coupled, key=lambda population: population.index)


def build_conductance_matrix(network: Any) -> Any:
    """Return the symmetric CSR array of the summed conductances in µS, by network-wide cell id."""
    from scipy.sparse import csr_array  # slow to import, and most networks do not need it

    matrix = csr_array((network.cell_count, network.cell_count))
    for projection in (p for p in network.projections if p.is_electrical):
        pre, post, parameters = projection.connections
        pre, post = projection.pre.get_cell_ids()[pre], projection.post.get_cell_ids()[post]
        weights = np.where(pre == post, 0.0, parameters["weight"])  # no current flows in an autapse
        matrix += csr_array((weights, (pre, post)), matrix.shape)
    return (matrix + matrix.T).tocsr().sorted_indices()
