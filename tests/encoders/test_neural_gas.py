import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs

from snnexp.encoders.neural_gas import fit_neural_gas


def build_rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("metric", ["manhattan", "euclidean"])
def test_neural_gas_finds_separate_clusters(metric):
    centres = 10 * np.eye(6)
    X, _ = make_blobs(3000, centers=centres, cluster_std=0.3, random_state=0)
    assert cdist(centres, fit_neural_gas(X, 6, metric, build_rng())).min(axis=1).max() < 1


def test_neural_gas_quantization_error_matches_kmeans():
    X = load_digits().data
    error = np.sum(cdist(X, fit_neural_gas(X, 40, "euclidean", build_rng())).min(axis=1) ** 2)
    assert error < 1.03 * KMeans(40, random_state=0).fit(X).inertia_
