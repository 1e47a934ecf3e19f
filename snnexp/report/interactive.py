"""The views of models, results and run directories. This module is the package's `Presenter`."""

import json
from collections.abc import Sequence
from copy import copy
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NoReturn

import neo
import numpy as np

from snnexp.analysis import neo_export, system_export
from snnexp.analysis.backend_comparison import compare_backends, validate_backends
from snnexp.analysis.population_statistics import compute_result_statistics
from snnexp.analysis.recording import Recording
from snnexp.analysis.scoring import Scoring
from snnexp.backends.choice import Backend
from snnexp.datasets import Split
from snnexp.errors import InputError
from snnexp.networks import SpikingClassifier
from snnexp.networks.system import Result, SpikingSystem
from snnexp.report import figure_file
from snnexp.report.html import Page, Table
from snnexp.report.pages.comparison import build_comparison_page
from snnexp.report.pages.evaluation import build_evaluation_page
from snnexp.report.pages.model import build_model_page
from snnexp.report.pages.system import build_system_page
from snnexp.report.view import ReportView


class _UnknownSystem(SpikingSystem, abstract=True):
    """Stands for the network of a `Result` that `run` did not return."""

    name = "unnamed"


def load_run(directory: str | PathLike[str]) -> ReportView:
    """Return the report, metrics, figures and recordings of a finished run.

    Parameters
    ----------
    directory : path
        The output directory of a run, or of one job of a sweep.
    """
    directory = Path(directory).expanduser().absolute()
    try:
        metrics = dict(json.loads((directory / "metrics.json").read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{directory} is not a finished run: no valid metrics.json.") from error
    if (path := directory / "report.html").is_file():
        html = path.read_text(encoding="utf-8")
    else:
        scalars = {k: v for k, v in metrics.items() if not isinstance(v, list | dict)}
        html = Page(directory.name, {"": [Table(scalars)]}, "The run has no report.").render_html()
    load_calls = partial(figure_file.read_figure_calls, directory / figure_file.FILE_NAME)
    load_block = partial(system_export.load_recordings, directory)
    return ReportView(str(directory), html, metrics, load_calls, load_block)


def view_model(model: SpikingClassifier) -> ReportView:
    """Return the view of what `model` learned, which needs no samples."""

    def reject_export(max_neurons: int | None) -> NoReturn:
        raise InputError("A model has no recording. Call model.to_neo(X).")

    return ReportView.from_page(build_model_page(model), {}, reject_export)


def view_evaluation(model: SpikingClassifier, data: Split) -> ReportView:
    """Score `model` on `data`, and return the view of task=evaluate's report."""
    model, n_train = _copy_for_arrays(model), len(data.y_train) or model.notes_.get("n_train")
    scoring = Scoring.from_split(model, data, None if model.is_pretrained else n_train)
    page, recording = build_evaluation_page(scoring)
    build_block = partial(_build_recording_block, [(model, recording)], data)
    return ReportView.from_page(page, scoring.metrics, build_block)


def view_comparison(
    model: SpikingClassifier, data: Split, backends: Sequence[Backend]
) -> ReportView:
    """Test `model` on each of `backends`, and return the view of task=compare's report."""
    model = _copy_for_arrays(model)
    validate_backends(model, backends, train=False)
    runs, metrics = compare_backends(model, backends, data, model.notes_.get("n_train"), False)
    recordings = [(run.evaluation.model, run.recording) for run in runs]
    build_block = partial(_build_recording_block, recordings, data)
    return ReportView.from_page(build_comparison_page(runs, metrics), metrics, build_block)


def view_result(result: Result) -> ReportView:
    """Return the view of the report that task=fit writes for `result`."""
    system, backend = _get_origin(result)
    statistics = {backend: compute_result_statistics(result, system.transient)}
    page = build_system_page(system, {backend: result}, statistics, {})
    return ReportView.from_page(page, result.metrics, partial(build_result_block, result))


def build_result_block(result: Result, max_neurons: int | None) -> neo.Block:
    """Return the recordings of `result`, as `load_recordings` would after task=fit."""
    system_export.validate_max_neurons(max_neurons)
    system, backend = _get_origin(result)
    archive = system_export.build_archive(system, {backend: result})
    return system_export.build_archive_block(archive, max_neurons, max_neurons)


def build_response_block(
    model: SpikingClassifier, X: np.ndarray, record: Sequence[str] | None, voltages: bool
) -> neo.Block:
    """Return the responses of `model` to the flat samples `X`, with one segment each."""
    return neo_export.record_responses(model, X, record, voltages)


def _get_origin(result: Result) -> tuple[SpikingSystem, str]:
    if result.system is None:
        return _UnknownSystem(), "an unknown backend"
    return result.system, Backend.from_config(result.system.backend).name


def _copy_for_arrays(model: SpikingClassifier) -> SpikingClassifier:
    """Return a copy that takes the validated arrays of a data frame without a warning."""
    model = copy(model)
    model.__dict__.pop("feature_names_in_", None)
    return model


def _build_recording_block(
    runs: list[tuple[SpikingClassifier, Recording]], data: Split, max_neurons: int | None
) -> neo.Block:
    system_export.validate_max_neurons(max_neurons)
    merged = (neo_export.build_classifier_block(r, model, data.y_test) for model, r in runs)
    first, *others = (system_export.split_merged_trains(block, max_neurons) for block in merged)
    first.segments.extend([block.segments[0] for block in others])
    if data.test_indices is not None:
        first.annotate(sample_indices=data.test_indices[: len(runs[0][1].responses)])
    return first
