"""task=evaluate: test a saved model on any backend."""

from functools import partial

from snnexp.analysis import controls
from snnexp.analysis.evaluation import Evaluation
from snnexp.analysis.scoring import Scoring
from snnexp.networks.plastic import format_rule_note
from snnexp.tasks.classifier_task import ClassifierTask
from snnexp.tasks.outputs import format_predictions
from snnexp.tasks.task import Metrics, Report, RunResult


class EvaluateTask(ClassifierTask):
    """Scores the model, its baselines and its controls on the held-out samples."""

    def execute(self) -> RunResult:
        scoring = Scoring.from_split(self.model, self.data, self.n_train)
        csv_files = {"predictions.csv": format_evaluation(scoring.evaluation)}
        build_report = partial(self._build_report, scoring)
        return RunResult(scoring.metrics, csv_files, build_report=build_report)

    def format_summary(self, metrics: Metrics) -> list[str]:
        findings = (f"- {item['seen']} {item['advice']}" for item in metrics.get("diagnosis", []))
        return [*format_scores(metrics), *format_rule_note(metrics), *findings]

    def _build_report(self, scoring: Scoring) -> Report:
        from snnexp.analysis.neo_export import build_classifier_block  # these are slow to import
        from snnexp.report.pages.evaluation import build_evaluation_page

        page, recording = build_evaluation_page(scoring)
        return Report(page, build_classifier_block(recording, self.model, self.data.y_test))


def format_evaluation(evaluation: Evaluation) -> str:
    """Return the text of predictions.csv. A sample without an answer has an empty prediction."""
    pairs = zip(evaluation.predictions.tolist(), evaluation.has_prediction, strict=True)
    predictions = [prediction if is_answered else "" for prediction, is_answered in pairs]
    labels = evaluation.labels.tolist()
    return format_predictions(labels, predictions, evaluation.names, evaluation.source_indices)


def format_scores(metrics: Metrics) -> list[str]:
    """Return the accuracy line, and one line per control that it does not quote."""

    def format_score(score: Metrics) -> str:
        subset = controls.format_subset(score, metrics)
        return f"{score['accuracy']:.1%} (R_K {score['r_k']:.3f}{subset and f', {subset}'})"

    name, strongest = controls.find_strongest(metrics) or ("", None)
    comparison = f"; strongest comparison: {name} {format_score(strongest)}" if strongest else ""
    lines = [
        f"Accuracy {metrics['accuracy']:.1%} on {metrics['n_test']:,} {metrics['scored_on']} "
        f"samples (R_K {metrics['r_k']:.3f}, no answer to {metrics['no_answer']}){comparison}."
    ]
    for key, control in metrics["controls"].items():
        if control["accuracy"] is None:
            lines.append(controls.format_missing(control))
        elif control is not strongest:
            title = controls.format_name(key, control)
            lines.append(f"{title[:1].upper()}{title[1:]}: {format_score(control)}.")
    return lines
