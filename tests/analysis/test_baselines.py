import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from snnexp.analysis import baselines
from snnexp.datasets import Split


@pytest.fixture
def wine():
    X, y = load_wine(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return Split(X[order[:120]], y[order[:120]], X[order[120:]], y[order[120:]])


def test_baselines_use_the_split_and_standardize_features(wine):
    scores = baselines.compute_baselines(wine)
    bayes = GaussianNB().fit(wine.X_train, wine.y_train).score(wine.X_test, wine.y_test)
    assert scores["naive_bayes"]["accuracy"] == bayes
    scaled = make_pipeline(StandardScaler(), KNeighborsClassifier()).fit(wine.X_train, wine.y_train)
    assert scores["nearest_neighbours"]["accuracy"] == scaled.score(wine.X_test, wine.y_test)
    assert scores["commonest_class"]["r_k"] == 0


def test_baselines_report_truncated_sample_counts(wine, monkeypatch):
    monkeypatch.setattr(baselines, "MAX_TRAIN", 50)
    sizes = {(s["n_train"], s["n_test"]) for s in baselines.compute_baselines(wine).values()}
    assert sizes == {(50, 58)}


def test_baselines_are_empty_without_training_data(wine):
    untrained = wine._replace(X_train=wine.X_train[:0], y_train=wine.y_train[:0])
    assert baselines.compute_baselines(untrained) == {}
