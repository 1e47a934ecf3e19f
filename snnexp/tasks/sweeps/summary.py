"""sweep.csv, with one row per job, and the page, figures and LaTeX table that summarize it."""

import csv
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snnexp.networks.system import flatten_metrics
from snnexp.report.latex import format_latex_table
from snnexp.tasks.sweeps.isolation import read_metrics, read_status
from snnexp.tasks.sweeps.sweep_directory import (
    FIGURE_DIRECTORY,
    OUTPUTS,
    archive_sweep_outputs,
    format_file_name,
    remove_stale_figures,
    write_sweep_outputs,
)
from snnexp.utils.io import format_csv

if TYPE_CHECKING:
    from snnexp.analysis.sweep_scores import SweepScores

Row = dict[str, Any]

STAGE_COST_KEY = re.compile(r"(runs\.\w+\.)?cost\.(network\.layers|(host|control)\.stages)\.")


def build_row(sweep_directory: Path, directory: Path, values: dict[str, Any]) -> dict[str, Any]:
    """Return the row of the job in `directory`, whose parsed overrides are `values`."""
    metrics = _select_scalars(read_metrics(directory))
    row: dict[str, Any] = {"job": str(directory.relative_to(sweep_directory))}
    for key, value in values.items():
        is_json = isinstance(value, list | dict | bool | None)
        row[key] = json.dumps(value, ensure_ascii=False) if is_json else value
    row |= read_status(directory)._asdict()
    row |= {"scored_on": metrics.get("scored_on") or "", "accuracy": metrics.get("accuracy")}
    return row | {key: value for key, value in metrics.items() if key not in (*row, "reads_data")}


def write_summary(
    directory: Path,
    rows: list[Row],
    swept_keys: list[str],
    search_scales: Mapping[str, bool] | None = None,
) -> "SweepScores | None":
    """Write the tables, the page and its figures. Previous ones that list other jobs are archived.

    `search_scales` is None for a grid. Return the scores, if any job has one.
    """
    table = directory / "sweep.csv"
    if table.exists():
        with table.open(newline="", encoding="utf-8", errors="replace") as file:
            previous_jobs = {row.get("job") for row in csv.DictReader(file)}
        if previous_jobs - {row["job"] for row in rows}:
            archive_sweep_outputs(directory, [*OUTPUTS, FIGURE_DIRECTORY])
    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = format_csv([columns, *(map(row.get, columns) for row in rows)])
    write_sweep_outputs(directory, {table.name: text})
    from snnexp.analysis.sweep_scores import SweepScores  # these are slow to import
    from snnexp.report.pages.sweep import build_ranking_table, build_sweep_page

    scores = SweepScores.from_rows(rows, swept_keys)
    page = build_sweep_page(rows, swept_keys, scores, search_scales)
    files: dict[str, str | bytes] = {"sweep.html": page.render_html()}
    if scores:
        text_column_count = len(scores.keys) + bool(scores.keys)
        files["sweep.tex"] = format_latex_table(build_ranking_table(scores), text_column_count)
    for picture in page.get_pictures():
        stem = f"{FIGURE_DIRECTORY}/{format_file_name(picture.name, 120)}"
        files |= {f"{stem}.svg": picture.svg, f"{stem}.pdf": picture.pdf or b""}
    write_sweep_outputs(directory, files)
    remove_stale_figures(directory, files.keys())
    ok_count = sum(row["status"] == "ok" for row in rows)
    print(f"{ok_count} of {len(rows)} jobs finished. Table and page: {table} and sweep.html")
    return scores


def _select_scalars(metrics: dict[str, Any]) -> Row:
    """Return the scalars by dotted key, without the cost of each layer and stage."""
    items = flatten_metrics(metrics)
    return {k: v for k, v in items if not isinstance(v, list) and not STAGE_COST_KEY.match(k)}
