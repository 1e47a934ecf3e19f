import numpy as np
import pytest
from scipy.spatial.distance import cdist

from snnexp.encoders.distances import compute_distances

METRICS = {"manhattan": "cityblock", "euclidean": "euclidean", "cosine": "cosine"}


def build_rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("metric", METRICS)
def test_distances_match_scipy(metric):
    a, b = np.split(build_rng().normal(size=(100, 9)), [20])
    assert compute_distances(a, b, metric) == pytest.approx(cdist(a, b, METRICS[metric]))
