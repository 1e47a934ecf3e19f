"""The complete report of a scored classifier."""

from snnexp.analysis.diagnostics import diagnose_run
from snnexp.analysis.recording import Recording
from snnexp.analysis.scoring import Scoring
from snnexp.report.html import Page
from snnexp.report.pages.classifier import build_classifier_page
from snnexp.report.pages.conversion import build_conversion_section


def build_evaluation_page(scoring: Scoring) -> tuple[Page, Recording]:
    """Record every population, add the results to `scoring.metrics`, and build the page."""
    data, evaluation, conversion, metrics = scoring
    recording = Recording.from_model(evaluation.model, data.X_test, voltages=True)
    metrics["per_sample"] = {key: metrics["cost"][key] for key in ("spikes", "synaptic_events")}
    metrics["diagnosis"] = diagnose_run(evaluation, recording, metrics)
    page = build_classifier_page(evaluation, recording, data, metrics)
    if conversion:
        metrics["conversion"] |= conversion.compute_report_metrics(recording)
        section = build_conversion_section(conversion, recording, metrics)
        sections = {"": page.sections[""], "Beside the CNN": section, **page.sections}
        page = page._replace(sections=sections)
    return page, recording
