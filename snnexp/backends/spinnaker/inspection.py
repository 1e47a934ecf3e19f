"""Reads the mapping and the provenance from sPyNNaker after a run."""

from spinn_front_end_common.abstract_models import AbstractHasAssociatedBinary
from spinn_front_end_common.interface.provenance import ProvenanceReader
from spynnaker.pyNN.data import SpynnakerDataView

from snnexp.backends.spinnaker.messages import BoardMapping, Provenance
from snnexp.errors import UnsupportedError

# A router's counters are cleared after each load; a core's counters accumulate.
_ROUTER_QUERY = "SELECT SUM(the_value) FROM router_provenance WHERE description = ?"
_CORE_QUERY = """SELECT SUM(total) FROM (
    SELECT MAX(the_value) AS total FROM core_provenance WHERE description = ? GROUP BY core_id)"""
COUNTERS = {
    "dropped packets": (_ROUTER_QUERY, "RunDropped_Multicast_Packets"),
    "timer overruns": (_CORE_QUERY, "Times_the_timer_tic_over_ran"),
    "spikes lost from input buffers": (_CORE_QUERY, "Times_the_input_buffer_lost_packets"),
    "late spikes": (_CORE_QUERY, "Number_of_late_spikes"),
    "saturated inputs": (_CORE_QUERY, "Times_synaptic_weights_have_saturated"),
    "saturated plastic inputs": (_CORE_QUERY, "Times_plastic_synaptic_weights_have_saturated"),
    "skipped synapses": (_CORE_QUERY, "Skipped synapses"),
}


def read_mapping(step_count: int) -> BoardMapping:
    """Return the resources that were allocated for a run of `step_count` steps."""
    all_placements = list(SpynnakerDataView.iterate_placemements())
    placements = [p for p in all_placements if p.vertex.app_vertex is not None]
    steps_per_load = SpynnakerDataView.get_max_run_time_steps()
    loaded_steps = min(steps_per_load, step_count)
    tables = SpynnakerDataView.get_uncompressed().routing_tables
    vertices = [p.vertex for p in all_placements]
    executables = [v for v in vertices if isinstance(v, AbstractHasAssociatedBinary)]
    binaries = sorted({vertex.get_binary_file_name() for vertex in executables})
    for name in binaries:  # the virtual board does not detect a missing binary
        try:
            SpynnakerDataView.get_executable_path(name)
        except KeyError:
            raise UnsupportedError(f"sPyNNaker has no binary {name} for this network.") from None
    sdram_bytes = sum(p.vertex.sdram_required.get_total_sdram(loaded_steps) for p in placements)
    return BoardMapping(
        chips=len({p.xy for p in placements}),
        cores=len(placements),
        sdram_mib=sdram_bytes / 2**20,
        routing_entries=max((table.number_of_entries for table in tables), default=0),
        steps_per_load=steps_per_load,
        binaries=binaries,
    )


def read_provenance() -> Provenance:
    """Return the fault counters and the warnings of the last run."""
    with ProvenanceReader() as reader:
        counts = {k: reader.run_query(query, [name])[0][0] for k, (query, name) in COUNTERS.items()}
        return Provenance(counts, reader.messages())  # type: ignore[arg-type]
