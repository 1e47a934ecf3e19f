import pytest
from sklearn.datasets import load_iris

from snnexp.datasets import Iris


def test_iris_means_match_published_values():
    X, y, *_ = Iris().read()
    assert X[y == "setosa"].mean(axis=0) == pytest.approx([5.006, 3.428, 1.462, 0.246])
    assert set(Iris().load().y_test) == set(load_iris().target_names)
