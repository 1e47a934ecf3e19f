"""Chooses NEST's number of threads."""

import os

from snnexp.backends.spec import NetworkSpec
from snnexp.utils import mpi

_WORK_PER_THREAD = 5000  # in cells; NEST's threads synchronize several times per step
_SYNAPSES_PER_CELL = 1000  # that cost about as much as one cell
_DETERMINISTIC_SYNAPSES = ("StaticSynapse", "TsodyksMarkramSynapse", "STDPMechanism")


def choose_thread_count(network: NetworkSpec) -> int:
    """Return the option `threads`, or else as many as the network's size and the cores justify."""
    if threads := network.options["threads"]:
        return int(threads)
    synapse_count = sum(projection.synapse_count for projection in network.projections)
    useful_count = (network.cell_count + synapse_count // _SYNAPSES_PER_CELL) // _WORK_PER_THREAD
    # With MPI, the launcher assigns the cores, usually one per rank.
    if useful_count < 2 or mpi.get_rank_count() > 1 or _uses_nest_rng(network):
        return 1
    from joblib import cpu_count  # slow to import, and small networks do not need it

    limit = os.environ.get("OMP_NUM_THREADS", "")  # joblib sets it in its worker processes
    return max(1, min(useful_count, cpu_count(), int(limit) if limit.isdecimal() else useful_count))


def _uses_nest_rng(network: NetworkSpec) -> bool:
    """NEST has one random stream per thread and rank, so such results depend on their number."""
    return (
        any(p.is_random_source or p.model == "GIF_cond_exp" for p in network.populations)
        or any(source.is_noisy for source in network.current_sources)
        or any(p.synapse_model not in _DETERMINISTIC_SYNAPSES for p in network.projections)
    )
