import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize

from snnexp.analysis.non_spiking.kmeans import fit_spherical_kmeans
from snnexp.datasets import Split


def split_samples(X, y):
    test, train = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 3])
    return Split(X[train], y[train], X[test], y[test])


def test_spherical_kmeans_is_as_accurate_as_scikit_learn():
    data = split_samples(*load_digits(return_X_y=True))
    reference = KMeans(60, random_state=0).fit(normalize(data.X_train))
    labels = np.array(
        [np.bincount(data.y_train[reference.labels_ == k]).argmax() for k in range(60)]
    )
    expected = np.mean(labels[reference.predict(normalize(data.X_test))] == data.y_test)
    rng = np.random.default_rng(0)
    predict = fit_spherical_kmeans(data.X_train, data.y_train, 60, np.asarray, rng).predict
    assert np.mean(predict(data.X_test) == data.y_test) > expected - 0.025
