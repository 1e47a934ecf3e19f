"""The Numba backend with a board's quantised weights, to estimate the board's accuracy."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from snnexp.backends.choice import Numba
from snnexp.backends.engine import RecorderSink
from snnexp.backends.numba.engine import NumbaEngine
from snnexp.backends.pynn.module import build_module_namespace
from snnexp.backends.spec import NetworkSpec


class Quantised(Numba, abstract=True):
    """Simulates a network with the weights that the virtual board stored for it."""

    run: Any
    """The `BoardRun` of the same network on the virtual board."""

    def load(self) -> Any:
        """Return a separate PyNN module, so that `snnexp.backends.numba` keeps its network."""
        namespace = build_module_namespace("numba", self._build_engine, **self.get_settings())
        return SimpleNamespace(**namespace)

    def _build_engine(self, network: NetworkSpec, sinks: Sequence[RecorderSink]) -> NumbaEngine:
        for block, weights in self.run.quantised_weights:
            projection = network.projections[block.parent_index]
            projection.get_writable_values("weight")[block.parent_synapses] = weights
        return NumbaEngine(network, sinks)
