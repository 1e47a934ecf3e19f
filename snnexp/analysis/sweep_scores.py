"""The metrics of a sweep's jobs by setting, and which settings are worse than the best."""

import re
from functools import cached_property
from math import isfinite
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from snnexp.analysis.paired_tests import ALPHA, compute_half_width, compute_paired_p_value
from snnexp.networks.system import Score

SPLIT_KEYS = ("dataset.fold", "dataset.split_seed")
REPEAT_KEYS = ("seed", *SPLIT_KEYS)  # averaged over, not compared
BEST, TIED, UNTESTED, WORSE = "best", "not distinguishable", "not tested", "worse"
# The ranges of built-in metrics, to which their intervals are clipped.
_LIMITS = {
    r"(.*\.)?accuracy|cost\..*_sparsity": (0, 1),
    r"r_k": (-1, 1),
    r"no_answer|(seconds|cost)\..*|populations\..*\.rate_hz": (0, np.inf),
}

Row = dict[str, Any]  # of sweep.csv


class SweepScores:
    """The jobs that have a score. A setting is one combination of the values of `keys`.

    The replicates of a setting are its seeds or, if splits are swept, its splits. The seeds of one
    split share their data, so they are averaged first.

    Attributes
    ----------
    settings, metrics : DataFrame
        One row per job: the swept values, and each numeric metric.
    """

    def __init__(self, rows: list[Row], swept_keys: list[str], score: Score) -> None:
        self.rows, self.score, self.is_accuracy = rows, score, score == Score()
        self.keys = [key for key in swept_keys if key not in REPEAT_KEYS]
        self.repeat_keys = [key for key in swept_keys if key in REPEAT_KEYS]
        self.split_keys = [key for key in swept_keys if key in SPLIT_KEYS]
        self.splits = sorted({row["scored_on"] for row in rows})
        self.name = f"{' and '.join(self.splits)} {score.name}".strip()
        self.settings = pd.DataFrame([[row[k] for k in swept_keys] for row in rows], dtype=object)
        self.settings.columns = pd.Index(swept_keys)
        numbers = ({k: v for k, v in row.items() if _is_number(v)} for row in rows)
        overrides = list(rows[0])[: list(rows[0]).index("status")]
        self.metrics = pd.DataFrame(numbers, dtype=float).drop(columns=overrides, errors="ignore")
        self.overlap = 0.0
        if self.split_keys and {"n_test", "n_train"} <= set(self.metrics):
            ratios = self.metrics["n_test"] / self.metrics["n_train"]
            self.overlap = float(np.nan_to_num(ratios[np.isfinite(ratios)].mean()))

    @classmethod
    def from_rows(cls, rows: list[Row], swept_keys: list[str]) -> Self | None:
        """Return None if no job has a score. A job that a search proposed twice counts once."""
        score = find_score(rows)
        scored = {row["job"]: row for row in rows if _is_number(row.get(score.name))}
        return cls(list(scored.values()), swept_keys, score) if scored else None

    def get_group_ids(self, keys: list[str]) -> np.ndarray:
        """Return each job's combination of `keys`, numbered in the order of their first jobs."""
        ids: dict[str, int] = {}
        values = self.settings[keys].to_numpy().tolist()
        return np.array([ids.setdefault(repr(value), len(ids)) for value in values])

    @cached_property
    def _replicate_ids(self) -> np.ndarray:
        return self.get_group_ids(self.split_keys or self.repeat_keys)

    def compute_means(self, metrics: list[str], keys: list[str]) -> dict[str, pd.DataFrame]:
        """Return a table per metric, with one row per group of `get_group_ids(keys)`.

        The columns are the `mean`, the bounds `low` and `high` of its 95 % interval, and `job`, the
        index of the first job. The bounds are NaN unless two replicates differ.
        """
        groups = self.get_group_ids(keys)
        replicates = self.metrics[metrics].groupby([groups, self._replicate_ids]).mean()
        by_group, first_jobs = replicates.groupby(level=0), np.unique(groups, return_index=True)[1]
        means, counts = by_group.mean(), by_group.count()
        deviations = by_group.std().where(by_group.max() > by_group.min())
        widths = compute_half_width(deviations, counts.clip(lower=1), self.overlap)
        tables = {}
        for name in metrics:
            mean, width = means[name].to_numpy(), widths[name].to_numpy()
            limits = (limits for pattern, limits in _LIMITS.items() if re.fullmatch(pattern, name))
            low, high = np.clip([mean - width, mean + width], *next(limits, (-np.inf, np.inf)))
            tables[name] = pd.DataFrame({"mean": mean, "low": low, "high": high, "job": first_jobs})
        return tables

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """`compute_means` of the score by setting, best first, with the test against the best.

        A setting with missing runs is ranked after the complete ones, as its mean may omit a
        difficult seed. `p_value` has Bonferroni's correction for the other settings.
        """
        name, setting_ids = self.score.name, self.get_group_ids(self.keys)
        scores = self.metrics[name]
        table = self.compute_means([name], self.keys)[name]
        table = table.join(scores.groupby(setting_ids).agg(["std", "min", "max", "count"]))
        sign = -1 if self.score.lower_is_better else 1
        is_incomplete = table["count"] < table["count"].max()
        table = table.iloc[np.lexsort((-sign * table["mean"].round(12), is_incomplete))]
        run_ids = self.get_group_ids(self.repeat_keys)
        runs = sign * scores.groupby([setting_ids, run_ids]).mean().unstack().loc[table.index]
        replicate_ids = pd.Series(self._replicate_ids).groupby(run_ids).first()
        differences = (runs.iloc[0] - runs).T.groupby(replicate_ids).mean().T.to_numpy()
        resolution = 1 / self.metrics["n_test"].min() if self._has_discrete_scores() else 0.0
        paired = [row[~np.isnan(row)] for row in differences]
        p_values = np.array([compute_paired_p_value(d, self.overlap, resolution) for d in paired])
        p_values = np.minimum(p_values * (len(table) - 1), 1)
        is_worse = (p_values < ALPHA) & (np.nansum(differences, axis=1) > 0)
        verdicts = np.select([is_worse, np.isnan(p_values)], [WORSE, UNTESTED], TIED)
        return table.assign(p_value=[np.nan, *p_values[1:]], verdict=[BEST, *verdicts[1:]])

    def _has_discrete_scores(self) -> bool:
        return self.is_accuracy and "n_test" in self.metrics and self.metrics["n_test"].min() > 0

    def format_setting(self, job_index: int) -> str:
        """Return the overrides of the setting of one job."""
        return ", ".join(f"{key}={self.rows[job_index][key]}" for key in self.keys)

    def format_verdict(self) -> str:
        """Return a sentence on how many settings the paired test separates from the best."""
        counts, other_count = self.ranking["verdict"].value_counts(), len(self.ranking) - 1
        if not other_count:
            return "No other setting has a score."
        if counts.get(UNTESTED) == other_count:
            return "No test is possible, as it needs two paired runs of each setting."
        remaining_count = other_count - counts.get(WORSE, 0)
        others = f"the {other_count} other settings" if other_count > 1 else "the other setting"
        if not remaining_count:
            return f"A paired test finds it better than {others}."
        subset = f"{remaining_count} of " if remaining_count < other_count else ""
        return f"A paired test cannot distinguish it from {subset}{others}."


def find_score(rows: list[Row]) -> Score:
    """Return the score of the first job that names one, or else accuracy."""
    named = (Score(r["score.name"], r["score.lower_is_better"]) for r in rows if "score.name" in r)
    return next(named, Score())


def _is_number(value: Any) -> bool:
    is_real = isinstance(value, float | int | Real)  # the abstract class alone is slow
    return is_real and not isinstance(value, bool) and isfinite(value)
