import numpy as np
import pytest
from scipy import stats

from snnexp.analysis.paired_tests import compute_paired_p_value
from snnexp.analysis.sweep_scores import SweepScores

SAMPLES = {"n_test": 100, "n_train": 400}


def build_scores(values_by_setting, repeat_keys=("seed",), **metrics):
    """Each array has one axis per repeat key. NaN is a job without a score."""
    name = metrics.get("score.name", "accuracy")
    rows = [
        {"job": f"{setting}{index}", "x": setting, **dict(zip(repeat_keys, index, strict=True))}
        | {"status": "ok", "scored_on": "validation", name: float(value), **SAMPLES, **metrics}
        for setting, values in values_by_setting.items()
        for index, value in np.ndenumerate(values)
    ]
    return SweepScores.from_rows(rows, ["x", *repeat_keys])


def test_intervals_and_p_values_equal_scipy():
    rng = np.random.default_rng(0)
    seed_effects = rng.normal(0, 0.05, 6)
    means = {"close": 0.698, "best": 0.7, "worse": 0.67}
    values = {k: mean + seed_effects + rng.normal(0, 0.004, 6) for k, mean in means.items()}
    ranking = build_scores(values).ranking
    order = sorted(values, key=lambda name: -values[name].mean())
    assert ranking["verdict"].tolist() == ["best", "not distinguishable", "worse"]
    for name, row in zip(order, ranking.itertuples(), strict=True):
        expected = stats.ttest_1samp(values[name], 0).confidence_interval()
        assert (row.low, row.high) == pytest.approx(expected)
        if name != order[0]:
            p_value = stats.ttest_rel(values[order[0]], values[name]).pvalue
            assert row.p_value == pytest.approx(min(2 * p_value, 1))
    assert stats.ttest_ind(values["best"], values["worse"]).pvalue > 0.05  # only pairing shows it


def test_folds_are_the_replicates_and_have_nadeau_bengio_variance():
    rng = np.random.default_rng(1)
    a, b = 0.8 + rng.normal(0, 0.02, (2, 5, 3)) + np.array([0.03, 0])[:, None, None]
    best, other = build_scores({"a": a, "b": b}, ("dataset.fold", "seed")).ranking.itertuples()
    differences, factor = (a - b).mean(axis=1), 1 / 5 + 100 / 400
    statistic = differences.mean() / np.sqrt(factor * differences.var(ddof=1))
    assert other.p_value == pytest.approx(2 * stats.t.sf(statistic, 4))
    scale = np.sqrt(factor * a.mean(axis=1).var(ddof=1))
    assert (best.low, best.high) == pytest.approx(stats.t.interval(0.95, 4, a.mean(), scale))


def test_one_seed_has_no_interval_and_no_test():
    scores = build_scores({"a": np.array(0.5), "b": np.array(0.9)}, ())
    assert scores.ranking["verdict"].tolist() == ["best", "not tested"]
    assert scores.ranking[["low", "high", "p_value"]].isna().all(axis=None)
    assert scores.format_verdict().startswith("No test is possible")


def test_setting_with_missing_seeds_is_tested_on_common_seeds_and_is_not_the_best():
    complete, partial = [0.5, 0.81, 0.9, 0.7], [np.nan, 0.9, 0.99, 0.791]
    scores = build_scores({"partial": partial, "single": [np.nan, 1], "complete": complete})
    assert [scores.rows[job]["x"] for job in scores.ranking["job"]] == [
        "complete",
        "single",
        "partial",
    ]
    assert scores.ranking["verdict"].tolist() == ["best", "not tested", "not distinguishable"]
    expected = 2 * stats.ttest_rel(complete[1:], partial[1:]).pvalue
    assert scores.ranking["p_value"].iloc[2] == pytest.approx(expected)


def test_equal_differences_are_not_infinitely_significant():
    base = np.array([0.7, 0.8, 0.9])
    ranking = build_scores({"a": base, "b": base, "c": base - 0.01, "d": base - 0.5}).ranking
    assert ranking["verdict"].tolist()[1:] == ["not distinguishable"] * 2 + ["worse"]
    assert compute_paired_p_value(np.full(7, 0.3)) == stats.binomtest(7, 7).pvalue
    assert compute_paired_p_value(np.zeros(7)) == 1
    assert build_scores({"a": [0.1] * 3}).ranking["low"].isna().all()


def test_lower_score_can_be_better():
    score = {"score.name": "rmse", "score.lower_is_better": True}
    ranking = build_scores({"a": [5.0, 6.1, 7.0], "b": [1.0, 2.0, 3.1]}, **score).ranking
    assert ranking["mean"].is_monotonic_increasing
    assert ranking["verdict"].tolist() == ["best", "worse"]


def test_given_one_of_many_equal_settings_is_rarely_called_worse():
    rng = np.random.default_rng(0)
    is_worse = []
    for _ in range(60):
        ranking = build_scores(dict(enumerate(rng.normal(0.5, 0.05, (12, 4))))).ranking
        is_worse += (ranking["verdict"] == "worse").tolist()
    assert np.mean(is_worse) < 0.05  # it is 0.13 without the correction
