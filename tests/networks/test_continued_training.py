"""partial_fit and continue_fit."""

import numpy as np
import pytest

from snnexp import SpikingClassifier
from snnexp.errors import InputError
from tests.support.small_classifiers import build_small_classifier

ONLINE = ["association", "diamond", "diehl", "schmuker"]


@pytest.mark.parametrize("name", ONLINE)
def test_three_calls_equal_three_epochs(name, iris, tmp_path):
    X, y = iris.X_train[:30], iris.y_train[:30]
    expected = build_small_classifier(name, epochs=3, samples_per_build=30).fit(X, y)
    build_small_classifier(name).partial_fit(X, y).save(tmp_path / "model.npz")
    model = SpikingClassifier.load(tmp_path / "model.npz").continue_fit(X, y).partial_fit(X, y)
    assert model.history_ == expected.history_ == (3, 90)
    np.testing.assert_array_equal(model.state_["weights"], expected.state_["weights"])
    np.testing.assert_array_equal(model.predict(iris.X_test), expected.predict(iris.X_test))


@pytest.mark.parametrize("name", [*ONLINE, "lsnn", "spikeprop", "evolution"])
def test_stream_learns_class_that_first_batch_lacks(name, iris):
    X, y = iris.X_train, iris.y_train
    classes, model = np.unique(y), build_small_classifier(name)
    model.partial_fit(X[y != classes[1]], y[y != classes[1]], classes=classes)
    for _ in range({"lsnn": 25, "spikeprop": 15, "evolution": 70}.get(name, 2)):
        model.partial_fit(X, y)
    assert np.mean(model.predict(X[y == classes[1]]) == classes[1]) > 0.5
    assert model.predict_proba(iris.X_test).shape == (30, 3)


def test_small_batch_keeps_calibration_and_extends_range(iris):
    model = build_small_classifier("diamond").fit(iris.X_train, iris.y_train)
    temperature, X = model.temperature_, iris.X_test[:1] * 100
    assert model.input_range_.find_outliers(X) == 0
    model.partial_fit(X, iris.y_test[:1])
    assert model.temperature_ == temperature
    assert model.input_range_.find_outliers(X) == -1


def test_new_class_is_rejected_without_changing_the_model(iris):
    model = build_small_classifier("diamond").fit(iris.X_train, iris.y_train)
    with pytest.raises(InputError, match="cannot add the classes 'rose'"):
        model.partial_fit(iris.X_test[:1], ["rose"])
    with pytest.raises(InputError, match="classes must equal"):
        model.partial_fit(iris.X_test, iris.y_test, classes=["a", "b"])
    assert model.history_ == (1, 120)


def test_checkpoint_resumes_only_the_same_continuation(iris, tmp_path):
    X, y, checkpoint = iris.X_train[:30], iris.y_train[:30], tmp_path / "checkpoint.npz"
    build_small_classifier("diamond").fit(X, y).save(path := tmp_path / "model.npz")
    expected = SpikingClassifier.load(path).continue_fit(X, y, checkpoint)
    resumed = SpikingClassifier.load(path).continue_fit(X, y, checkpoint)
    np.testing.assert_array_equal(resumed.state_["weights"], expected.state_["weights"])
    assert resumed.history_ == (2, 60)
    for fit in resumed.continue_fit, resumed.fit:
        with pytest.raises(InputError, match="differs in initial model"):
            fit(X, y, checkpoint)


@pytest.mark.parametrize("name", ["lsm", "scnn"])
def test_batch_classifier_has_no_incremental_methods(name):
    assert not hasattr(build_small_classifier(name), "partial_fit")
    assert not hasattr(build_small_classifier(name), "continue_fit")
