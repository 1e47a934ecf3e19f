"""scikit-learn's checks of the estimator interface, on every classifier.

Most checks exercise only the base class. By default, one classifier therefore runs all checks and
the others those in `NETWORK_CHECKS`. SNNEXP_ALL_CHECKS=1 runs every check on every classifier.
"""

import os
import re

import numpy as np
import pytest
from sklearn.utils.estimator_checks import estimator_checks_generator, parametrize_with_checks

from snnexp.networks import SpikingClassifier
from snnexp.networks.cache import caching
from tests.support.small_classifiers import SMALL_SETTINGS, build_small_classifier

FULLY_CHECKED = list(SMALL_SETTINGS) if os.environ.get("SNNEXP_ALL_CHECKS") else ["spikeprop"]
NETWORK_CHECKS = re.compile(
    r"classifiers_train.*float32|estimators_pickle.*memmap|estimators_dtypes|fit2d_1feature"
    r"|fit_idempotent|decision_proba|dict_unchanged|default_constructible|partial_fit"
)
# These require a class for every sample, but `predict` returns `no_answer_` for a silent or tied
# output. They run with such samples assigned to the first class with the highest score.
CHECKS_WITHOUT_NO_ANSWER = ("check_classifiers_classes", "check_classifiers_train")


@pytest.fixture(scope="module", autouse=True)
def cache_receptors(tmp_path_factory):
    with caching(tmp_path_factory.mktemp("receptors")):
        yield


def get_expected_failures(estimator):
    reason = "The default of `grid` is a list, as in YAML, and the check allows only tuples."
    return {"check_parameters_default_constructible": reason} if estimator.name == "lsm" else {}


def predict_without_no_answer(model, X, predict=SpikingClassifier.predict):
    labels = predict(model, X)
    if (is_missing := labels == model.no_answer_).any():
        scores = model.decision_function(np.asarray(X)[is_missing])
        indices = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)
        labels[is_missing] = model.classes_[indices]
    return labels


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@parametrize_with_checks(
    [build_small_classifier(name) for name in FULLY_CHECKED],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_check(estimator, check, monkeypatch):
    run_check(estimator, check, monkeypatch)


@pytest.mark.parametrize("name", [name for name in SMALL_SETTINGS if name not in FULLY_CHECKED])
def test_network_dependent_checks(name, monkeypatch):
    pairs = list(estimator_checks_generator(estimator := build_small_classifier(name)))
    checks = [check for _, check in pairs if NETWORK_CHECKS.search(repr(check))]
    assert len(checks) >= 9
    for check in checks:
        if not any(key in repr(check) for key in get_expected_failures(estimator)):
            with monkeypatch.context() as patch:
                run_check(estimator, check, patch)


def run_check(estimator, check, monkeypatch):
    if any(name in repr(check) for name in CHECKS_WITHOUT_NO_ANSWER):
        monkeypatch.setattr(SpikingClassifier, "predict", predict_without_no_answer)
    check(estimator)
