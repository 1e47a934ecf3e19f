import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_wine

from snnexp.encoders import VirtualReceptors


def build_rng():
    return np.random.default_rng(0)


def test_published_responses_match_their_formulas():
    X = build_rng().random((60, 5))
    receptors = VirtualReceptors.fit(X, 7, build_rng(), "manhattan")
    distances = cdist(X, receptors.centres * receptors.scale + receptors.offset, "cityblock")
    diamond = np.maximum(0, 1 - distances / (1.1 * pdist(X, "cityblock").mean()))
    assert receptors.compute_linear_response(X, 1.1) == pytest.approx(
        diamond / diamond.max(axis=1, keepdims=True)
    )
    assert receptors.compute_minmax_response(X) == pytest.approx(
        1 - (distances - distances.min()) / np.ptp(distances)
    )


def test_only_the_nearest_receptors_respond():
    X = build_rng().random((200, 5))
    receptors = VirtualReceptors.fit(X, 20, build_rng())
    responses = receptors.compute_nearest_response(X, 3)
    assert np.all(np.count_nonzero(responses, axis=1) == 3)
    assert np.array_equal(responses.argmax(axis=1), receptors.compute_distances(X).argmin(axis=1))


def test_auto_standardizes_features_of_different_scales():
    X, y = load_wine(return_X_y=True)
    receptors = VirtualReceptors.fit(X, 10, build_rng(), "auto", "auto", y)
    assert receptors.scale == pytest.approx(X.std(axis=0))


@pytest.mark.parametrize("scale, offset", [(1e-30, 0), (1e30, 0), (1, 1e9)])
def test_responses_are_invariant_to_scale_and_offset(scale, offset):
    X = build_rng().random((200, 4))
    expected = VirtualReceptors.fit(X, 10, build_rng()).compute_nearest_response(X, 3)
    rescaled = X * scale + offset
    assert VirtualReceptors.fit(rescaled, 10, build_rng()).compute_nearest_response(
        rescaled, 3
    ) == pytest.approx(expected, abs=1e-3)
