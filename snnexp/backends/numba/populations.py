"""Selects the implementation of each of PyNN's cell types."""

import numpy as np

from snnexp.backends.numba import cells, conductance_variants, nonlinear
from snnexp.backends.numba.escape_noise import EscapeNoiseNeurons
from snnexp.backends.numba.gap_junctions import CoupledHodgkinHuxley
from snnexp.backends.numba.neurons import Neurons
from snnexp.backends.numba.partitions import Shard
from snnexp.backends.numba.point_neurons import PointNeurons
from snnexp.backends.numba.sources import PoissonSources, ScheduledSources
from snnexp.backends.spec import NetworkSpec, PopulationSpec
from snnexp.backends.standard_models.gap_junctions import find_coupled_populations

Cells = Neurons | ScheduledSources | PoissonSources

CELL_TYPES = vars(cells) | vars(nonlinear) | vars(conductance_variants)


def build_population(
    spec: PopulationSpec, shards: list[Shard], network: NetworkSpec, dtype: np.dtype
) -> Cells:
    if isinstance(spec.cell_type, cells.CellType):
        return Neurons(spec, shards, spec.cell_type, network.dt, dtype)
    if spec.is_scheduled:
        return ScheduledSources(spec, shards, network)
    if spec.is_point_neuron:
        return PointNeurons(spec, shards, network.dt, dtype)
    if spec.model == "GIF_cond_exp":
        return EscapeNoiseNeurons(spec, shards, network, dtype)
    if spec.model == "SpikeSourcePoisson":
        return PoissonSources(spec, shards, network)
    if spec.model == "HH_cond_exp" and spec in find_coupled_populations(network):
        return Neurons(spec, shards, CoupledHodgkinHuxley, network.dt, dtype)
    return Neurons(spec, shards, CELL_TYPES[spec.model], network.dt, dtype)
