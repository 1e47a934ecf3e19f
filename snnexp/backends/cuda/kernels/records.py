"""The records that describe a network to the kernel. The kernel never changes their fields.

An *instance* is one copy of the network's state. A *team* of thread blocks simulates one instance
at a time, and has its own records, which point to its own state and to the shared synapses.
"""

from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, NamedTuple, get_type_hints

import numpy as np


class Pointer(NamedTuple):
    """The type of a field that is a `Buffer` on the host. "real" is the simulation's precision."""

    dtype: str
    is_constant: bool = False  # during a launch


Long = Annotated[int, np.int64]  # a field of type int has 32 bits, which saves registers
Integers = Annotated[Any, Pointer("int64")]
Floats = Annotated[Any, Pointer("float64")]
Reals = Annotated[Any, Pointer("real")]
ConstantIndices = Annotated[Any, Pointer("int32", True)]
ConstantIntegers = Annotated[Any, Pointer("int64", True)]
ConstantFloats = Annotated[Any, Pointer("float64", True)]
ConstantReals = Annotated[Any, Pointer("real", True)]

COUNT_BITS = 24  # the low bits of a history entry, log entry or work item hold a spike count
COUNT_MASK = 2**COUNT_BITS - 1
MAX_CHUNK_LENGTH = 2**16 - 1
QUEUE_COUNTER_MASK = 3  # the steps use four counters in turn

# Who delivers a spike: any warp after the next barrier, or at once the cell's own warp or thread.
QUEUED, BY_WARP, BY_THREAD = range(3)


@dataclass(kw_only=True, eq=False)
class Group:
    """Cells that one function advances. A *tile* of consecutive cells goes to one warp."""

    kind: int = 0
    size: int = 0
    first_tile: int = 0
    stop_tile: int = 0
    first_table: int = 0  # the outgoing synapses, in `Launch.tables`
    stop_table: int = 0
    first_cell: int = -1  # in a row of `Launch.history`; -1 for STDP sites
    log_base: Long = -1  # the first key in `Launch.log`; -1 if spikes are not recorded
    cell_count: int = 0  # of the population
    # Neurons. Tables have the shape (tile, field, lane).
    state: Reals = None
    field_count: int = 0
    constants: ConstantReals = None
    constants_stride: int = 0  # between tiles
    first_input: int = 0  # in a row of `Launch.inputs`
    receptor_count: int = 0
    hazard_seeds: Integers = None
    current_count: int = 0  # of columns in `amplitudes`
    current_starts: ConstantIndices = None  # by cell, into `current_columns`
    current_columns: ConstantIndices = None
    amplitudes: ConstantFloats = None
    sample_count: int = 0  # of columns in `samples`
    sample_starts: ConstantIndices = None  # by cell, into `sample_fields`
    sample_fields: ConstantIndices = None
    samples: Floats = None
    # Scheduled sources: cell ids, and their starts by step. STDP sites: pairs of cell and delay.
    # Poisson sources: the seed, start, stop and draw count of each cell, and exp(-mean) of a draw.
    entries: ConstantIntegers = None
    entry_starts: ConstantIntegers = None
    thresholds: ConstantFloats = None
    start_step: Long = 0  # STDP ignores the spikes up to this step


@dataclass(kw_only=True, eq=False)
class ReleaseSites:
    """The parameters and the state of stochastic synapses, with PyNN's names."""

    seed: Long = 0
    dt: float = 0.0
    spike_counts: Integers = None
    p: ConstantFloats = None
    n: ConstantFloats = None
    U: ConstantFloats = None
    tau_rec: ConstantFloats = None
    tau_facil: ConstantFloats = None
    a: Floats = None
    u: Floats = None


@dataclass(kw_only=True, eq=False)
class Table:
    """Synapses from one group. Those of cell i are `starts[i]` to `stops[i] - 1`."""

    kind: int = 0
    mode: int = QUEUED
    chunk_length: int = 0  # of one work item
    starts: ConstantIndices = None
    stops: ConstantIndices = None
    targets: ConstantIndices = None  # static: delay * row_length + input; else relative cells
    weights: ConstantReals = None
    weight_mask: int = -1  # 0 if all synapses have the first weight
    first_input: int = 0  # of the target population and receptor; a convolution's has its delay
    # Convolutions, whose "synapses" are kernel taps.
    rows: ConstantIndices = None  # by tap, into `weights`
    in_channels: int = 0
    out_channels: int = 0
    # Synapses with a state, whose arrays have the order of the projection.
    synapses: ConstantIndices = None
    sources: ConstantIndices = None
    delays: ConstantIndices = None
    values: Floats = None  # a row per synapse
    resources: Reals = None
    last_steps: Integers = None
    release_sites: Annotated[Any, ReleaseSites] = ()  # a list of one
    terms: ConstantFloats = None
    terms_stride: int = 0
    rule: int = 0
    first_source: int = 0  # in a row of `Launch.history`
    first_target: int = 0
    start_step: Long = 0


@dataclass(kw_only=True, eq=False)
class Restore:
    """An array that each instance of a batch resets to `initial`, or to 0."""

    words: Integers = None
    word_count: Long = 0
    initial: ConstantIntegers = None
    has_initial: int = 0


@dataclass(kw_only=True, eq=False)
class Launch:
    """`instance_count` instances, which each run `step_count` steps from `first_step`."""

    groups: Annotated[Any, Group]
    tables: Annotated[Any, Table]
    restores: Annotated[Any, Restore]
    restore_count: int
    tile_count: int
    team_count: int
    instance_count: int
    first_step: Long
    step_count: int
    has_queued_unit_delay: int  # which requires a second barrier per step
    inputs: Integers  # a ring with a row of fixed-point sums per step
    input_mask: int
    row_length: int
    ring_length: int
    scale: float  # from a weight to fixed point
    inverse_scale: float
    history: Integers  # a ring with a row per step, of step << COUNT_BITS | count
    history_mask: int
    history_length: int  # of a row
    queue: Integers  # two halves of two-word items
    queue_length: Long  # of a half, in words
    queue_counts: Integers
    arrival_count: Integers  # of blocks at the team's barriers
    log: Integers  # (log_base + time * cell_count + cell) << COUNT_BITS | count
    log_length: Long
    status: Integers  # the number of log entries; 1 + the first_cell of a diverged group


NUMBER_KINDS = {int: int, np.int64: int, float: float}  # with their Python types


@cache
def get_field_kinds(record_class: Any) -> dict[str, Any]:
    """Return, by field, int, np.int64, float, a `Pointer`, or the class of a list of records."""
    hints = get_type_hints(record_class, include_extras=True)
    kinds = {field.name: hints[field.name] for field in fields(record_class)}
    return {name: getattr(kind, "__metadata__", [kind])[0] for name, kind in kinds.items()}
