import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import make_scorer, matthews_corrcoef
from sklearn.model_selection import StratifiedKFold, cross_val_score

from snnexp import DiamondClassifier, DiehlClassifier, SchmukerClassifier, preset
from snnexp.datasets import Mnist5k


def fit_and_score(model, data):
    return model.fit(data.X_train, data.y_train).score(data.X_test, data.y_test)


@pytest.mark.parametrize(
    "name, min_accuracy", [("diamond", 0.88), ("schmuker", 0.88), ("diehl", 0.8)]
)
def test_defaults_learn_digits(name, min_accuracy, digits):
    assert fit_and_score(preset(name, backend="numba"), digits) > min_accuracy


@pytest.mark.parametrize("backend", ["nest", "brian2"])
@pytest.mark.parametrize(
    "model",
    [
        DiamondClassifier(n_receptors=12, min_showings=0),
        SchmukerClassifier(n_receptors=12, min_showings=0),
        DiehlClassifier(n_neurons=12),
    ],
    ids=lambda model: model.name,
)
def test_simulators_agree_with_numba_after_training(model, backend):
    data = Mnist5k(classes=[0, 1, 7], n_train=90, n_test=60).load()
    actual, reference = (
        model.set_params(backend=name).fit(data.X_train, data.y_train).predict(data.X_test)
        for name in ("numba", backend)
    )
    assert np.mean(reference == data.y_test) > 0.8
    assert np.mean(reference == actual) > 0.9


@pytest.mark.parametrize("ablation", [{"n_noise": 0}, {"n_noise": 0, "receptor_cluster": 0}])
def test_diamond_learns_without_noise_and_receptor_layer(ablation, iris):
    model = DiamondClassifier(backend="numba", **ablation)
    assert fit_and_score(model, iris) > 0.85
    layers = next(model.simulate(iris.X_test[:1], record=None))
    assert "noise" not in layers
    assert ("receptor" in layers) == ("receptor_cluster" not in ablation)


def test_diamond_published_rule_saturates_and_balanced_rule_does_not(iris):
    long = {"backend": "numba", "n_receptors": 10, "epochs": 20, "learning_rate": 0.05}
    long |= {"receptor_cluster": 5, "projection_cluster": 5, "association_cluster": 5}
    published, balanced = preset("diamond_demo", **long), preset("diamond", **long)
    assert fit_and_score(published, iris) < 0.6 < 0.85 < fit_and_score(balanced, iris)
    assert np.median(published.state_["weights"][published.state_["mask"]]) > 0.99 * published.w_max
    assert balanced.state_["weights"].max() < 0.99 * balanced.w_max


def test_schmuker_preset_approximates_published_iris_score():
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    model, r_k = preset("schmuker_paper", backend="numba"), make_scorer(matthews_corrcoef)
    scores = cross_val_score(model, *load_iris(return_X_y=True), cv=folds, scoring=r_k)
    assert scores.mean() == pytest.approx(0.87, abs=0.1)


@pytest.fixture(scope="module")
def published_diehl(digits):
    model = preset("diehl_paper", backend="numba", n_neurons=30, epochs=1, max_input_delay=0.0)
    return model.fit(digits.X_train[:1500], digits.y_train[:1500])


def test_diehl_preset_learns_with_weight_sum_78(published_diehl, digits):
    assert published_diehl.state_["weights"].sum(axis=0) == pytest.approx(78, rel=0.02)
    assert published_diehl.score(digits.X_test[:200], digits.y_test[:200]) > 0.5


def test_diehl_repeats_low_intensity_sample_until_min_spikes(published_diehl, digits):
    low_intensity = digits.X_test[:5] // 4
    assert all(len(r["output"].ids) >= 5 for r in published_diehl.simulate(low_intensity))
    assert published_diehl.predict(0 * low_intensity[:1]) == published_diehl.no_answer_


def test_diehl_weights_are_independent_of_labels(digits):
    X, y = digits.X_train[:300], digits.y_train[:300]
    true, shuffled = (DiehlClassifier(backend="numba").fit(X, labels) for labels in (y, y[::-1]))
    assert np.array_equal(true.state_["weights"], shuffled.state_["weights"])
