"""Writing a `RunResult` to the run directory."""

from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from omegaconf import OmegaConf

from snnexp.report.html import Listing, Page, Table
from snnexp.tasks.run_directory import CHECKPOINT, write_record
from snnexp.tasks.task import Job, RunResult
from snnexp.utils.io import format_csv, open_atomic, write_text

STAGES = {
    "build": "building networks",
    "train": "training",
    "test": "testing",
    "report": "this report",
}


def write_outputs(job: Job, result: RunResult, start: float) -> None:
    """Write every output file. `start` is the `perf_counter` value at the start of the job."""
    seconds, report_start = result.metrics["seconds"], perf_counter()
    for name, text in result.csv_files.items():
        write_text(job.directory / name, text)
    if result.arrays is not None:
        with open_atomic(job.directory / "arrays.npz") as file:
            np.savez_compressed(file, allow_pickle=False, **result.arrays)
    report = result.build_report() if job.config.report and result.build_report else None
    if report and report.spikes is not None:
        from snnexp.analysis.neo_export import write_nix  # slow to import

        write_nix(report.spikes, job.directory / "spikes.nix")
    if report and report.recordings is not None:
        with open_atomic(job.directory / "recordings.npz") as file:
            np.savez(file, allow_pickle=False, **report.recordings)  # compression is slow
    if "report" in seconds:
        seconds["report"] += perf_counter() - report_start
    seconds["total"] = perf_counter() - start
    if report:
        _write_page(job.directory, report.page, seconds)
    write_record(job.directory / "metrics.json", result.metrics)
    (job.directory / CHECKPOINT).unlink(missing_ok=True)


def format_predictions(
    labels: Sequence[object],
    predictions: Sequence[object],
    names: Sequence[str] | None,
    source_indices: Sequence[int] | np.ndarray | None,
    **extra_columns: Sequence[object],
) -> str:
    """Return the text of predictions.csv. Without `source_indices`, samples count from 0."""
    count = len(predictions)
    indices = range(count) if source_indices is None else [int(i) for i in source_indices[:count]]
    columns = {"index": indices, "label": labels, "prediction": predictions}
    if names is not None:
        columns["sample"] = [str(name) for name in names[:count]]
    columns |= extra_columns
    return format_csv([columns, *zip(*columns.values(), strict=True)])


def _write_page(directory: Path, page: Page, seconds: dict[str, float]) -> None:
    """Write report.html with the timings and settings, and each figure as SVG and as data."""
    sections = dict(page.sections)
    if seconds.keys() >= STAGES.keys():
        sections["Time"] = [_build_time_table(seconds)]
    config: Any = OmegaConf.load(directory / "config.yaml")
    # Reports are shared, and the backend section may name a laboratory's servers.
    public_config = OmegaConf.masked_copy(config, ["dataset", "encoder", "rule", "network"])
    sections["Settings"] = [Listing("Data set and network", OmegaConf.to_yaml(public_config))]
    for picture in page.get_pictures():
        (directory / "figures").mkdir(exist_ok=True)
        write_text(directory / "figures" / f"{picture.name}.svg", picture.svg)
    if calls := page.get_figure_calls():
        from snnexp.report import figure_file  # slow to import

        figure_file.write_figure_calls(directory / figure_file.FILE_NAME, calls)
    write_text(directory / "report.html", page._replace(sections=sections).render_html())


def _build_time_table(seconds: dict[str, float]) -> Table:
    total = seconds["total"]
    durations = {title: seconds[key] for key, title in STAGES.items()}
    durations |= {"loading and saving": max(total - sum(durations.values()), 0), "total": total}
    rows = [
        {"stage": stage, "seconds": f"{duration:,.1f}", "fraction": f"{duration / total:.0%}"}
        for stage, duration in durations.items()
    ]
    return Table(rows, "Wall-clock time. A build that is deferred to run() counts as simulation.")
