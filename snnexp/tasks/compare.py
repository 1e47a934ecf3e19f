"""task=compare: one saved model, or one training config, on several backends."""

from snnexp.analysis.backend_comparison import compare_backends, validate_backends
from snnexp.report.pages.comparison import build_comparison_page
from snnexp.tasks.classifier_task import ClassifierTask
from snnexp.tasks.config import build_backends
from snnexp.tasks.evaluate import format_evaluation
from snnexp.tasks.task import Metrics, Report, RunResult


class CompareTask(ClassifierTask):
    """Measures the differences between backends and, for reference, those between seeds."""

    def validate_backend(self) -> None:
        self.backends = build_backends(self.config)
        validate_backends(self.model, self.backends, self.is_new)

    def execute(self) -> RunResult:
        runs, metrics = compare_backends(
            self.model, self.backends, self.data, self.n_train, self.is_new
        )
        files = {f"predictions_{run.name}.csv": format_evaluation(run.evaluation) for run in runs}
        return RunResult(
            metrics,
            files | {"predictions.csv": format_evaluation(runs[0].evaluation)},
            build_report=lambda: Report(build_comparison_page(runs, metrics)),
        )

    def format_summary(self, metrics: Metrics) -> list[str]:
        lines = [f"Compared on {metrics['n_test']:,} {metrics['scored_on']} samples."]
        for pair in metrics["between_backends"] + metrics["between_seeds"]:
            name = " / ".join(pair["runs"])
            lines.append(f"{name}: same prediction for {pair['predictions']:.1%}")
        return lines
