"""decision_function, predict_proba and transform."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

from snnexp import DiamondClassifier, SpikingClassifier
from snnexp.errors import InputError
from tests.support.small_classifiers import SMALL_SETTINGS, build_small_classifier
from tests.support.stored_models import FORMAT1_MODELS

VARIANTS = [
    *((name, {}) for name in SMALL_SETTINGS),
    ("diamond", {"vote": "first_spike", "rest": 100.0}),
    ("diamond", {"vote": "rank_order", "rest": 100.0}),
    ("spikeprop", {"outputs": "single", "epochs": 15}),
]


@pytest.mark.parametrize("name, settings", VARIANTS)
def test_saved_model_gives_informative_probabilities(name, settings, iris, tmp_path):
    model = build_small_classifier(name, **settings).fit(iris.X_train, iris.y_train)
    model.save(tmp_path / "model.npz")
    probabilities = SpikingClassifier.load(tmp_path / "model.npz").predict_proba(iris.X_test)
    predictions = model.predict(iris.X_test)
    has_answer = predictions != model.no_answer_
    assert all(model.classes_[probabilities.argmax(axis=1)][has_answer] == predictions[has_answer])
    assert log_loss(iris.y_test, probabilities) < 0.8 * np.log(3)


def test_roc_auc_scoring():
    X, y = load_iris(return_X_y=True)
    model = build_small_classifier("diamond")
    assert cross_val_score(model, X[50:], y[50:], cv=2, scoring="roc_auc").min() > 0.85
    assert cross_val_score(model, X, y, cv=2, scoring="roc_auc_ovr").min() > 0.85


def test_readout_that_memorises_random_labels_is_not_confident():
    rng = np.random.default_rng(0)
    X, y = rng.random((80, 6, 4)), rng.integers(2, size=80)
    model = build_small_classifier("lsm", grid=[4, 4, 4], moments=5, ridge=0.01).fit(X[:40], y[:40])
    assert model.score(X[:40], y[:40]) == 1
    assert model.predict_proba(X[40:]).max(axis=1).mean() < 0.7


@pytest.mark.parametrize("name, size", [("diamond", 12), ("lsm", 27)])
def test_transform_counts_output_spikes(name, size, iris):
    model = build_small_classifier(name).fit(iris.X_train, iris.y_train)
    table = model.set_output(transform="pandas").transform(iris.X_test[:4])
    ids = [response[model.output].ids.tolist() for response in model.simulate(iris.X_test[:4])]
    assert table.to_numpy().tolist() == [[row.count(n) for n in range(size)] for row in ids]
    assert table.to_numpy().any()


def test_format1_model_has_scores_and_can_be_calibrated():
    X = np.load(FORMAT1_MODELS / "expected.npz")["X"]
    model = SpikingClassifier.load(FORMAT1_MODELS / "diamond.npz")
    labels = model.predict(X)
    with pytest.raises(InputError, match="Call calibrate_probabilities"):
        model.predict_proba(X)
    probabilities = model.calibrate_probabilities(X, labels).predict_proba(X)
    assert all(model.classes_[probabilities.argmax(axis=1)] == labels)


def test_changed_setting_discards_calibration(iris, tmp_path):
    model = build_small_classifier("diamond").fit(iris.X_train, iris.y_train)
    model.save(path := tmp_path / "model.npz")
    assert SpikingClassifier.load(path, backend="brian2").temperature_ == model.temperature_ > 0
    assert SpikingClassifier.load(path, duration=80.0).temperature_ is None
    assert model.set_params(test_gain=50.0).temperature_ is None


def test_custom_decoder_has_no_inherited_scores(iris):
    class Constant(DiamondClassifier, abstract=True):
        def decode_predictions(self, responses):
            return np.array([0 for _ in responses])

    model = Constant(backend="numba", **SMALL_SETTINGS["diamond"]).fit(iris.X_train, iris.y_train)
    assert not hasattr(model, "decision_function")
    assert not hasattr(model, "predict_proba")
