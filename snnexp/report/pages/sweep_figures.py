"""The figures of sweep.html."""

from collections.abc import Iterator, Mapping
from itertools import combinations, islice

import numpy as np
import pandas as pd

from snnexp.analysis.sweep_scores import WORSE, SweepScores
from snnexp.report.figures import sweeps
from snnexp.report.figures.sweep_axes import is_numeric
from snnexp.report.html import Picture
from snnexp.report.style import VectorFigure

MAX_HEAT_MAPS, MAX_SERIES, PANELS_PER_FIGURE = 6, 7, 16
MAX_LABEL_LENGTH = 13  # characters under a panel; longer values are replaced by their rank
COST = "cost.effective_operations"
CONTROL_COST, CONTROL_ACCURACY = (
    "cost.control.effective_operations",
    "controls.non_spiking.accuracy",
)
INTERVALS = "Means with 95% confidence intervals"


class SweepFigures:
    """Draws `scores`. `search_scales` says which ranges of a search are logarithmic, by key."""

    def __init__(self, scores: SweepScores, search_scales: Mapping[str, bool] | None) -> None:
        self.scores, self.search_scales = scores, search_scales
        self.factor = 100 if scores.is_accuracy else 1
        self.label = f"{scores.name} (%)" if scores.is_accuracy else scores.name
        self.ranking = self._scale(scores.ranking).assign(
            is_worse=scores.ranking["verdict"] == WORSE
        )

    def build_score_figures(self) -> Iterator[Picture]:
        """Yield the score against each swept key."""
        scores = self.scores
        if not scores.keys:
            for key in scores.repeat_keys:
                values = self.factor * scores.metrics[scores.score.name]
                figure = sweeps.plot_jobs(values, scores.settings[key], self.label)
                yield _build_picture(f"score_by_{key}", figure, "Each dot is a job.")
        elif self.search_scales is None:
            yield from self._build_heat_maps()
            yield from map(self._build_curve, scores.keys)
        else:
            yield from self._build_search_figures(self.search_scales)

    def build_cost_figures(self) -> Iterator[Picture]:
        """Yield the score against the operations, if the best setting has a cost."""
        scores, names = self.scores, [COST, CONTROL_COST, CONTROL_ACCURACY]
        means = (
            scores.metrics.reindex(columns=names).groupby(scores.get_group_ids(scores.keys)).mean()
        )
        ranking = self.ranking.assign(cost=means[COST])
        if not scores.keys or np.isnan(ranking["cost"].iloc[0]):
            return
        losses = ranking["mean"] if scores.score.lower_is_better else -ranking["mean"]
        by_cost = ranking.assign(loss=losses).dropna(subset="cost").sort_values(["cost", "loss"])
        is_efficient = by_cost["loss"] < by_cost["loss"].cummin().shift(fill_value=np.inf)
        ranking["is_efficient"] = is_efficient.reindex(ranking.index, fill_value=False)
        controls = pd.DataFrame(
            {"cost": means[CONTROL_COST], "mean": 100 * means[CONTROL_ACCURACY]}
        )
        unit = scores.rows[ranking["job"].iloc[0]].get("cost.per", "run")
        cost_label = f"effective operations per {unit}{', with host work' * (unit == 'sample')}"
        caption = (
            "Each dot is a setting, numbered by its rank in the table. The line joins those that "
            "no cheaper setting equals."
        )
        if (scores.metrics.reindex(columns=["cost.counted_fraction"]) < 1).any(axis=None):
            caption += " The operations are a lower bound, as some spikes were not recorded."
        if omitted_count := ranking["cost"].isna().sum():
            caption += f" Settings without a cost are omitted: {omitted_count}."
        figure = sweeps.plot_score_against_cost(ranking, controls.dropna(), cost_label, self.label)
        yield _build_picture("score_against_cost", figure, caption)

    def build_metric_figures(self, metrics: list[str]) -> Iterator[Picture]:
        """Yield one panel for each of `metrics`, with one point per setting."""
        scores = self.scores
        tables = scores.compute_means(metrics, scores.keys)
        jobs = scores.settings.iloc[scores.ranking["job"].sort_index()]
        x_key, *others = sorted(scores.keys, key=lambda key: -jobs[key].nunique())
        by_key = self._select_series_key(others)
        x, by = jobs[x_key], None if by_key is None else jobs[by_key]
        is_log = (self.search_scales or {}).get(x_key)
        has_long_labels = not is_numeric(x) and x.map(str).map(len).max() > MAX_LABEL_LENGTH
        if (others and not by_key) or has_long_labels:
            x = pd.Series(np.argsort(scores.ranking.index) + 1, dtype=object, name="rank")
            by, is_log = None, False
        for number, start in enumerate(range(0, len(metrics), PANELS_PER_FIGURE), start=1):
            panels = {name: tables[name] for name in metrics[start : start + PANELS_PER_FIGURE]}
            figure = sweeps.plot_metrics(panels, x, by, is_log)
            yield _build_picture(f"metrics_{number}", figure, f"{INTERVALS}, one per setting.")

    def _build_heat_maps(self) -> Iterator[Picture]:
        for x, y in islice(combinations(self.scores.keys, 2), MAX_HEAT_MAPS):
            means, jobs = self._compute_means([x, y])
            figure = sweeps.plot_heat_map(means, jobs[x], jobs[y], self.label)
            caption = "Mean score per cell. Blank cells have no job."
            yield _build_picture(f"score_by_{x}_and_{y}", figure, caption)

    def _build_curve(self, key: str) -> Picture:
        scores = self.scores
        others = [other for other in scores.keys if other != key]
        by = self._select_series_key(others)
        means, first_jobs = self._compute_means(keys := [key, by] if by else [key])
        values = self.factor * scores.metrics[scores.score.name]
        jobs = pd.DataFrame({"value": values, "row": scores.get_group_ids(keys)})
        series = first_jobs[by] if by else None
        figure = sweeps.plot_means(means, first_jobs[key], series, jobs, self.label)
        averaged = f", averaged over {', '.join(others)}" if others and not by else ""
        return _build_picture(
            f"score_by_{key}", figure, f"{INTERVALS}{averaged}. Small dots are jobs."
        )

    def _build_search_figures(self, scales: Mapping[str, bool]) -> Iterator[Picture]:
        scores, trials = self.scores, self.ranking.sort_index()["mean"]
        best = trials.cummin() if scores.score.lower_is_better else trials.cummax()
        caption = "Each dot is a distinct trial. The line is the cumulative best."
        yield _build_picture("progress", sweeps.plot_progress(trials, best, self.label), caption)
        for key in scores.keys:
            x = scores.settings[key].iloc[self.ranking["job"]]
            figure = sweeps.plot_trials(self.ranking, x, scales.get(key), self.label)
            yield _build_picture(f"score_by_{key}", figure, "Each dot is a trial's mean.")

    def _select_series_key(self, keys: list[str]) -> str | None:
        """Return the only one of `keys`, if each of its values can have a series."""
        is_suitable = len(keys) == 1 and self.scores.settings[keys[0]].nunique() <= MAX_SERIES
        return keys[0] if is_suitable and keys[0] not in (self.search_scales or ()) else None

    def _compute_means(self, keys: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the score by combination of `keys`, and the settings of each one's first job."""
        (means,) = self.scores.compute_means([self.scores.score.name], keys).values()
        return self._scale(means), self.scores.settings.iloc[means["job"]]

    def _scale(self, means: pd.DataFrame) -> pd.DataFrame:
        return means.assign(**{key: self.factor * means[key] for key in ("mean", "low", "high")})


def _build_picture(name: str, figure: VectorFigure, caption: str) -> Picture:
    return Picture(name, figure.svg, caption, figure.pdf)
