"""Connectors that describe many static synapses with few weights, and list them on demand."""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from pyNN import connectors, errors

from snnexp.backends.connectivity.connections import Connections, Values
from snnexp.backends.standard_models.synapses import StaticSynapse
from snnexp.errors import UnsupportedError
from snnexp.utils.memory import validate_memory

_BYTES_PER_SYNAPSE = 32  # two indices and a weight, twice for temporary arrays


class CompactConnector(connectors.Connector):
    """The base of connectors that an engine can simulate without a list of synapses."""

    weights: np.ndarray  # the factor that determines the signs, which are validated
    group_shapes: tuple[tuple[int, ...], tuple[int, ...]]  # presynaptic and postsynaptic

    @property
    def synapse_count(self) -> int:
        raise NotImplementedError

    def compute_fan_out(self) -> np.ndarray:
        """Return the number of synapses from each presynaptic cell."""
        raise NotImplementedError

    def list_synapses(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the source index, target index and weight of each synapse, sorted by target."""
        raise NotImplementedError

    def build_compact_connections(self, projection: Any) -> "CompactConnections":
        """Validate the connector against the PyNN `projection`, and attach the delay."""
        name, (pre_shape, post_shape) = type(self).__name__, self.group_shapes
        if (sizes := projection.shape) != (prod(pre_shape), prod(post_shape)):
            raise errors.ConnectionError(
                f"This {name} takes {pre_shape} cells to {post_shape}, "
                f"but the populations have {sizes[0]} and {sizes[1]}."
            )
        delay = self._parameters_from_synapse_type(projection)["delay"]
        if not isinstance(projection.synapse_type, StaticSynapse) or not delay.is_homogeneous:
            raise UnsupportedError(f"A {name} needs a StaticSynapse with one delay.")
        delay_ms = float(delay.evaluate(simplify=True))
        return CompactConnections(self, {"weight": self.weights, "delay": delay_ms})


class CompactConnections(NamedTuple):
    """The synapses of a projection, as a compact connector with its weights and one delay."""

    connector: CompactConnector
    parameters: dict[str, Values]

    @property
    def synapse_count(self) -> int:
        return self.connector.synapse_count

    def expand(self, label: str) -> Connections:
        """List every synapse. `label` names the projection if they do not fit in memory."""
        count = self.connector.synapse_count
        validate_memory(f"The {count:,} synapses of {label}", count * _BYTES_PER_SYNAPSE)
        pre, post, weight = self.connector.list_synapses()
        return Connections(pre, post, self.parameters | {"weight": weight})
