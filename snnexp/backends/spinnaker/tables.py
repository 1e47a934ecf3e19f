"""Report tables for runs on a board."""

from typing import Any

import numpy as np

from snnexp.backends.spinnaker.energy import BOARDS, estimate_energy
from snnexp.backends.spinnaker.engine import BoardRun
from snnexp.backends.spinnaker.resources import INPUT_BUFFER_PACKETS

Row = dict[str, Any]

MAX_WARNINGS = 20


def build_board_tables(runs: list[BoardRun]) -> dict[str, Any]:
    """Return the provenance of all `runs`, and the mapping and load of the last, by title."""
    totals: Row = {"runs": len(runs), "simulated seconds": sum(r.milliseconds for r in runs) / 1000}
    for name in runs[0].provenance.counts:
        counts = [n for run in runs if (n := run.provenance.counts[name]) is not None]
        totals[name] = sum(counts) if len(counts) == len(runs) else "not reported"
    tables = {
        "SpiNNaker provenance": totals,
        "SpiNNaker mapping, last run": build_mapping_row(runs[-1]),
        "SpiNNaker load, last run": build_load_rows(runs[-1]),
    }
    if warnings := list(dict.fromkeys(text for run in runs for text in run.provenance.warnings)):
        tables["sPyNNaker's warnings"] = [{"warning": text} for text in warnings[:MAX_WARNINGS]]
    return tables


def build_mapping_row(run: BoardRun) -> Row:
    """Return the resources that `run` allocated."""
    mapping = run.mapping._asdict() | {"binaries": ", ".join(run.mapping.binaries)}
    return mapping | {"time_scale_factor": run.time_scale_factor}


def build_load_rows(run: BoardRun) -> list[Row]:
    """Return one row per population that has input."""
    return [load._asdict() for load in run.loads]


def build_energy_rows(run: BoardRun, sample_count: int | None) -> list[Row]:
    """Return one row per board that `run` fits: mJ per sample, or else per simulated second."""
    seconds, rows = run.milliseconds / 1000, []
    scale = 1000 / (sample_count or seconds)
    for name, board in BOARDS.items():
        if run.mapping.chips <= board.chips or name == "SpiNN-5":  # only these combine to a machine
            wall_seconds = seconds * run.time_scale_factor
            energies = estimate_energy(run.activity, board, run.mapping.chips, wall_seconds)
            energies = {"total": sum(energies.values()), **energies}
            row = {"board": name, "per": "sample" if sample_count else "second"}
            rows.append(row | {f"{cause}_mj": scale * value for cause, value in energies.items()})
    return rows


def find_overloads(run: BoardRun) -> list[str]:
    """Return one message for each limit of a core that the busiest step of `run` exceeds."""
    messages = []
    for load in run.loads:
        if load.peak_spikes > INPUT_BUFFER_PACKETS:
            messages.append(
                f"A core of {load.population} receives {load.peak_spikes:,} packets in one step, "
                f"but its input buffer holds {INPUT_BUFFER_PACKETS}. Spread the spikes over more "
                "steps, or raise incoming_spike_buffer_size in sPyNNaker's configuration."
            )
        if load.peak_share > run.time_scale_factor:
            messages.append(
                f"A core of {load.population} needs {load.peak_share:.3g} times real time for its "
                f"busiest step, but backend.time_scale_factor is {run.time_scale_factor:g}."
            )
    return messages


def build_quantisation_rows(run: BoardRun) -> list[Row]:
    """Return one row per projection. Errors are fractions of its largest weight."""
    rows = []
    for spec, weights in run.quantised_weights:
        errors = np.abs(weights - spec.weights) / (np.abs(spec.weights).max() or 1)
        row = {
            "projection": spec.label,
            "synapses": len(weights),
            "largest_error": float(errors.max()),
            "mean_error": float(errors.mean()),
            "rounded_to_zero": int(np.count_nonzero((weights == 0) & (spec.weights != 0))),
        }
        rows.append(row)
    return rows
