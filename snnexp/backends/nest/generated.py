"""Generated projections as NEST connections, without a list of all their synapses."""

import numpy as np

from snnexp.backends.connectivity.connections import Values, select_values
from snnexp.backends.nest.projections import (
    NestProjection,
    compute_ports,
    compute_weight_scales,
    connect_synapses,
)
from snnexp.backends.spec import ProjectionSpec
from snnexp.utils import mpi
from snnexp.utils.memory import validate_memory

_NEST_BYTES_PER_SYNAPSE = 50  # a labelled static synapse, and its entry in the source table


class NestGeneratedProjection(NestProjection):
    """Connects one block of sources at a time. NEST keeps only the synapses onto local cells."""

    def __init__(self, spec: ProjectionSpec, label: int, node_ids: np.ndarray, dt: float) -> None:
        assert spec.generated
        self._arguments, self._is_listed = (spec, label, node_ids, dt), False
        self.spec, count = spec, spec.synapse_count
        local_bytes = count * _NEST_BYTES_PER_SYNAPSE / mpi.get_rank_count()
        validate_memory(f"The {count:,} synapses of {spec.label}", local_bytes)
        pre_nodes, post_nodes = (node_ids[group.get_cell_ids()] for group in (spec.pre, spec.post))
        scales, ports = compute_weight_scales(spec), compute_ports(spec)
        for block in np.flatnonzero(spec.generated.block_sizes):
            pre, post, parameters = spec.generated.draw(block)
            native = parameters | {"weight": parameters["weight"] * select_values(scales, post)}
            native["receptor_type"] = select_values(ports, post)
            connect_synapses(self.model, label, pre_nodes[pre], post_nodes[post], native)

    def _connect(self, model: str, native: dict[str, Values]) -> None:
        """Do nothing: the blocks are already connected."""

    def write(self, name: str, synapses: np.ndarray, values: Values) -> None:
        if not self._is_listed:  # `synapses` are indices into the list
            super().__init__(*self._arguments)
            self._is_listed = True
        super().write(name, synapses, values)
