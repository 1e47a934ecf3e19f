"""sweep.html: every metric against the swept settings, and the test against the best setting."""

import re
from collections.abc import Iterator, Mapping
from math import isnan
from typing import Any

from snnexp.analysis.paired_tests import ALPHA
from snnexp.analysis.sweep_scores import BEST, WORSE, Row, SweepScores, find_score
from snnexp.networks.system import Score
from snnexp.report.html import Block, Card, Listing, Note, Page, Table, format_cell
from snnexp.report.pages.sweep_figures import COST, SweepFigures

MAX_ROWS, MAX_PLOTTED_METRICS = 200, 64
# Metrics that only sweep.csv has: the baselines' and controls' details, and the cost's breakdown.
DETAIL_METRIC = re.compile(
    r"cost\.(control|network|host)\.(?!effective_operations|effective_acs|effective_macs).*|"
    r"cost\.network\..*|per_sample\..*|seconds\.(build|report)|"
    r"(controls\..*|nearest_neighbours|logistic_regression|naive_bayes|commonest_class)"
    r"\.(r_k|n_train|n_test)"
)


def build_sweep_page(
    rows: list[Row],
    swept_keys: list[str],
    scores: SweepScores | None,
    search_scales: Mapping[str, bool] | None = None,
) -> Page:
    """Build the page from the rows of sweep.csv and their `scores`, if any job has one.

    `search_scales` is None for a grid. For a search, it says which ranges are logarithmic.
    """
    failures, score = [row for row in rows if row["status"] != "ok"], find_score(rows)
    headline: list[Block] = [Card("Jobs finished", f"{len(rows) - len(failures)} of {len(rows)}")]
    sections = {"": headline}
    if scores:
        figures = SweepFigures(scores, search_scales)
        headline += _build_headline(scores, is_search=search_scales is not None)
        sections["Ranking" if scores.keys else "Mean"] = [_truncate(build_ranking_table(scores))]
        sections[_to_title(score.name)] = [
            *figures.build_score_figures(),
            *figures.build_cost_figures(),
        ]
        sections["Other metrics"] = list(_build_metric_blocks(scores, figures))
    if failures:
        count = f"{len(failures)} of {len(rows)}"
        headline.append(Note(f"{count} jobs did not finish.", "They are excluded from the means."))
        sections["Jobs that did not finish"] = [_build_job_table(failures, ["status", "error"])]
    columns = [score.name, "r_k"] if score == Score() else [score.name]
    sections["Jobs"] = [_build_job_table(rows, ["status", *columns, "seconds.total"])]
    overrides = list(rows[0])[1 : list(rows[0]).index("status")]
    subtitle = " ".join(f"{key}={rows[0][key]}" for key in overrides if key not in swept_keys)
    kind = "Sweep" if search_scales is None else "Search"
    return Page(f"{kind} over {', '.join(swept_keys) or 'one job'}", sections, subtitle)


def build_ranking_table(scores: SweepScores) -> Table:
    """Return one row per setting, best first."""
    has_cost = COST in scores.metrics
    costs = scores.compute_means([COST], scores.keys)[COST]["mean"] if has_cost else None
    titles = {key: _shorten_key(key, scores.keys) for key in scores.keys}
    rows = []
    for rank, (index, setting) in enumerate(scores.ranking.to_dict("index").items(), start=1):
        row: Row = {"rank": rank} if scores.keys else {}
        row |= {title: str(scores.rows[setting["job"]][key]) for key, title in titles.items()}
        row["mean (%)" if scores.is_accuracy else "mean"] = _format_score(scores, setting["mean"])
        row |= {"95% CI": _format_interval(scores, setting)}
        if scores.keys:
            row |= {"against best": setting["verdict"], "p": _format_p_value(setting["p_value"])}
        row |= {"SD": _format_score(scores, setting["std"]), "runs": setting["count"]}
        row |= {} if costs is None else {"operations": round(costs[index], 0)}
        rows.append(row)
    repeats = f" over {', '.join(scores.repeat_keys)}" if scores.repeat_keys else ""
    return Table(rows, f"{_to_title(scores.name)}{repeats}. {_format_method(scores)}")


def _to_title(name: str) -> str:
    return name[:1].upper() + name[1:]  # `capitalize` would change the label in populations.E


def _shorten_key(key: str, keys: list[str]) -> str:
    """Omit the section `network`, unless the result could be another column's title."""
    name = key.removeprefix("network.")
    return key if name in (*keys, "rank", "mean", "p", "SD", "runs", "operations") else name


def _format_method(scores: SweepScores) -> str:
    text = "Intervals are Student's t, and need two runs that differ."
    if scores.split_keys:
        text += (
            " Each split counts once, with the mean of its seeds, and variances have the "
            "Nadeau-Bengio correction for shared training data."
        )
    elif scores.repeat_keys and any(scores.splits):
        text += " They cover the choice of seed on one split, not the choice of samples."
    if scores.keys:
        text += (
            " p is from a two-sided paired t-test against the best, multiplied by the number of "
            f"other settings (Bonferroni). A setting is worse if p is below {ALPHA}."
        )
    if scores.ranking["count"].nunique() > 1:
        text += " Settings with missing runs are ranked last, and tested on the runs they have."
    if COST in scores.metrics:
        unit = next(row.get("cost.per", "run") for row in scores.rows if COST in row)
        text += f" Operations are effective ones per {unit}."
    return text


def _build_headline(scores: SweepScores, is_search: bool) -> Iterator[Block]:
    best, verdicts = scores.ranking.to_dict("records")[0], set(scores.ranking["verdict"])
    details = [scores.format_setting(best["job"])] if scores.keys else []
    details += [f"95% CI {interval}"] if (interval := _format_interval(scores, best)) else []
    details += [f"mean of {best['count']} runs"] if best["count"] > 1 else []
    title = f"{'Best' if scores.keys else 'Mean'} {scores.name}"
    value = f"{_format_score(scores, best['mean'])}{' %' * scores.is_accuracy}"
    yield Card(title, value, "; ".join(details))
    if not scores.keys:
        return
    if not scores.repeat_keys:
        text = "Differences may be due to chance. Add seed=0,1,2 to measure the spread."
        yield Note("Each setting ran with one seed.", text)
    elif verdicts <= {BEST, WORSE}:
        yield Note("One setting is the best.", scores.format_verdict(), problem=False)
    else:
        text = f"{scores.format_verdict()} More seeds may separate them."
        yield Note("The best setting is not established.", text)
    if "test" in scores.splits:
        text = "The best score is biased upward. To select settings, add dataset.validate=true."
        yield Note("These scores are on test data.", text)
    elif is_search:
        yield "The search adapted to these scores, so the best is biased upward, as is its lead."
    if keys := [key for key in scores.keys if key.partition(".")[0] == "dataset"]:
        yield f"{', '.join(keys)} changes the data, so the settings may not be comparable."


def _build_metric_blocks(scores: SweepScores, figures: SweepFigures) -> Iterator[Block]:
    """Plot the metrics that differ between settings, and tabulate the others."""
    names = [n for n in scores.metrics if n != scores.score.name and not DETAIL_METRIC.fullmatch(n)]
    tables = scores.compute_means(names, scores.keys)
    varying = [name for name in names if tables[name]["mean"].nunique() > 1]
    if varying:
        yield from figures.build_metric_figures(varying[:MAX_PLOTTED_METRICS])
    if omitted := varying[MAX_PLOTTED_METRICS:]:
        yield Listing(f"{len(omitted)} more metrics are only in sweep.csv", "\n".join(omitted))
    rows = []
    for name in (name for name in names if name not in varying):
        mean, low, high, _ = tables[name].dropna(subset="mean").iloc[0]
        interval = None if isnan(low) else f"[{format_cell(low)}, {format_cell(high)}]"
        rows.append({"metric": name, "mean": mean, "95% CI": interval})
    if rows:
        caption = "These means are equal for all settings." if scores.keys else "Means of all jobs."
        yield _truncate(Table(rows, caption))


def _format_score(scores: SweepScores, value: float) -> str | None:
    if isnan(value):
        return None
    return f"{100 * value:.1f}" if scores.is_accuracy else f"{value:.4g}"


def _format_interval(scores: SweepScores, setting: dict[str, Any]) -> str | None:
    low, high = (_format_score(scores, setting[key]) for key in ("low", "high"))
    return low and f"[{low},\N{NO-BREAK SPACE}{high}]"


def _format_p_value(p_value: float) -> str | None:
    if isnan(p_value):
        return None
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _build_job_table(rows: list[Row], columns: list[str]) -> Table:
    rows = [{key: row.get(key) for key in ["job", *columns]} for row in rows]
    return _truncate(Table(rows, "The job name is the name of its output directory."))


def _truncate(table: Table) -> Table:
    if isinstance(table.rows, dict) or len(table.rows) <= MAX_ROWS:
        return table
    note = f"Only the first {MAX_ROWS} rows are shown; sweep.csv lists every job."
    return Table(table.rows[:MAX_ROWS], f"{table.caption} {note}")
