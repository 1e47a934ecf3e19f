"""The protocols between the PyNN front end and a simulator.

The front end validates all input. It changes a population's spec before it calls the handle, and
a projection's spec afterwards, so that the handle can read the previous values or raise.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from snnexp.backends.connectivity.connections import Values
from snnexp.backends.spec import NetworkSpec


class RecorderSink(Protocol):
    """Receives the recordings of one population, and copies what it keeps."""

    def add_spikes(self, indices: np.ndarray, steps: np.ndarray) -> None:
        """Store spikes. Those of cells outside `PopulationSpec.spike_mask` are dropped."""

    def add_samples(self, variable: str, first_step: int, values: np.ndarray) -> None:
        """Store `values`: one row per step from `first_step`, one column per sampled cell."""


class PopulationHandle(Protocol):
    """A population in a simulator."""

    def load_parameters(self, names: list[str]) -> None:
        """Load the changed entries `names` of `PopulationSpec.parameters`."""

    def load_spikes(self) -> None:
        """Replace the pending spikes with the future ones of `PopulationSpec.schedule`."""

    def read(self, variable: str, indices: np.ndarray) -> np.ndarray:
        """Return the current values of a state variable."""

    def write(self, variable: str, indices: np.ndarray, values: np.ndarray) -> None:
        """Set the current values of a state variable."""


class ProjectionHandle(Protocol):
    """A projection in a simulator. `synapses` are indices into `ProjectionSpec.connections`."""

    def read(self, synapses: np.ndarray) -> np.ndarray:
        """Return the current weights. Called only for a plastic projection."""

    def write(self, name: str, synapses: np.ndarray, values: Values) -> None:
        """Set the parameter `name`, which is "weight", "A_plus", "A_minus" or "delay"."""


class ColumnAccess(Protocol):
    """Optional methods of a plastic projection's handle, for `get_weights` and `set_weights`.

    `targets` is a one-dimensional int64 array, and matrices are float64 of shape
    (pre.size, len(targets)). The handle checks the values, and may decline any call: the front end
    then uses `read` or `write`, and reports any error.
    """

    def read_columns(self, targets: np.ndarray) -> np.ndarray | None:
        """Return the weights onto `targets`, with 0 where there is no synapse. None declines."""

    def write_columns(self, targets: np.ndarray, matrix: np.ndarray) -> bool:
        """Set the weights, also in `ProjectionSpec.get_writable_values`. False declines."""


class Engine(Protocol):
    """A network in a simulator, built at the first `run()` and closed by `reset()` or `setup()`.

    Four class attributes are optional. `max_chunk_steps` limits one call of `run` while signals
    are sampled or currents are injected (default 2000). `supports_restart_interval = True` declares
    that the engine implements `NetworkSpec.restart_interval`.
    `has_fixed_structure = True` declares that it cannot grow or change a delay after a run.
    `supports_mpi = True` declares that it divides a network among MPI ranks, and gives every rank
    all recordings and weights.
    """

    @property
    def population_handles(self) -> Sequence[PopulationHandle]:
        """In the order of `NetworkSpec.populations`. Read at each use, so they may be replaced."""

    @property
    def projection_handles(self) -> Sequence[ProjectionHandle]:
        """In the order of `NetworkSpec.projections`."""

    def run(self, step_count: int, /) -> None:
        """Simulate the steps after `NetworkSpec.step`, and pass recordings to the sinks."""

    def build_new(self) -> None:
        """Build the populations and projections that were added since the last run.

        A new projection transmits only the spikes of later steps.
        """

    def restart(self, elapsed_steps: int, /) -> bool:
        """Restore the initial state of a network without STDP, or return False to be rebuilt.

        `NetworkSpec.step` is already 0.
        """

    def close(self) -> None:
        """Release the simulator's resources."""


# Receives the network and one sink per population, indexed by `PopulationSpec.index`.
EngineFactory = Callable[[NetworkSpec, Sequence[RecorderSink]], Engine]
