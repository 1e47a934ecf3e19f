"""The data that is exchanged with the sPyNNaker process."""

from typing import NamedTuple

import numpy as np

from snnexp.backends.spec import SpikeSchedule
from snnexp.backends.spinnaker.network import BoardNetwork


class RunRequest(NamedTuple):
    """A network and the settings with which to map it."""

    network: BoardNetwork
    virtual: bool
    neurons_per_core: int
    time_scale_factor: float
    weight_ranges: list[list[float]]  # by population and receptor
    substeps: dict[int, int]  # by the index of each population that has input


class BoardRecordings(NamedTuple):
    """Recordings by population index, and weights by projection index."""

    spikes: dict[int, SpikeSchedule]
    v: dict[int, np.ndarray]  # one row per step, from step 0
    weights: dict[int, np.ndarray]  # of plastic projections, or of all on a virtual board


class BoardMapping(NamedTuple):
    """The resources that sPyNNaker allocated."""

    chips: int
    cores: int  # without sPyNNaker's system cores
    sdram_mib: float  # including the input and recordings of one load
    routing_entries: int  # the maximum over chips, before compression
    steps_per_load: int  # between two pauses that load input and collect recordings
    binaries: list[str]


class Provenance(NamedTuple):
    """The board's fault counters and warnings. A count is None if it was not reported."""

    counts: dict[str, int | None]
    warnings: list[str]


RunResponse = tuple[BoardRecordings, BoardMapping, Provenance]
