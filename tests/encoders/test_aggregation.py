from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from snnexp.encoders import VirtualReceptors
from snnexp.encoders.aggregation import MIN_GROUP_SIZE
from snnexp.encoders.distances import normalize_rows
from snnexp.networks import AssociationClassifier, DiamondClassifier, SchmukerClassifier


def build_samples(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 6))
    return {
        "small": X,
        "tiny": X[:4],
        "duplicates": np.tile(X, (4, 1)),
        "dominant_duplicate": np.vstack([X, np.tile(X[0] + 9, (200, 1))]),
        "outliers": np.vstack([rng.normal(size=(900, 6)), 50 * X[:5]]),
        "proportional": np.vstack([X, 2 * X, 4 * X]),
        "evenly_spaced": np.column_stack([np.arange(90.0), np.ones(90)]) - [45, -20],
    }[kind]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("max_count", [1, 10, 300])
@pytest.mark.parametrize(
    "kind",
    ["small", "tiny", "duplicates", "dominant_duplicate", "outliers", "proportional"],
)
def test_no_receptor_equals_a_training_sample(kind, max_count, metric):
    X = build_samples(kind)
    y = (X[:, 0] > 0).astype(int)
    receptors = VirtualReceptors.fit(X, max_count, np.random.default_rng(1), metric, False, y)
    centres = receptors.centres * receptors.scale + receptors.offset
    if metric == "cosine":
        centres, X = normalize_rows(centres), normalize_rows(X)
    assert 1 <= len(centres) <= max_count
    assert cdist(centres, X).min() > 0.01


def test_mean_of_evenly_spaced_samples_is_not_the_middle_sample():
    X = build_samples("evenly_spaced")
    receptors = VirtualReceptors.fit(X, 300, np.random.default_rng(1))
    assert cdist(receptors.centres * receptors.scale + receptors.offset, X).min() > 1e-4


@pytest.mark.parametrize("max_count", [5, 300])
def test_receptors_average_disjoint_groups(max_count):
    X = np.eye(60)  # a centre's coordinates are then the weights of the samples
    y = np.r_[0, 1, 1, 2 + np.arange(57) % 2]  # two classes are too small for a group each
    receptors = VirtualReceptors.fit(X, max_count, np.random.default_rng(1), y=y)
    weights = receptors.centres * receptors.scale + receptors.offset
    is_member = weights > 1e-4
    assert is_member.sum(axis=1).min() >= MIN_GROUP_SIZE
    assert is_member.sum(axis=0).tolist() == [1] * 60
    assert weights.max() < 0.5


@pytest.mark.parametrize("network", [DiamondClassifier, SchmukerClassifier, AssociationClassifier])
def test_checkpoint_contains_no_training_sample(network, tmp_path):
    X = build_samples("small")
    network(backend="numba", min_showings=0).fit(X, X[:, 0] > 0, tmp_path / "checkpoint.npz")
    stored = np.load(tmp_path / "checkpoint.npz")
    centres = stored["state.centres"] * stored["state.scale"] + stored["state.offset"]
    assert cdist(centres, X).min() > 0.01


@pytest.mark.parametrize("bit_count, copies", [(2, 1), (3, 1), (4, 10)])
def test_parity_with_few_distinct_samples_is_learned(bit_count, copies):
    X = np.tile(list(product([0, 1], repeat=bit_count)), (copies, 1))
    y = X.sum(axis=1) % 2
    model = DiamondClassifier(backend="numba", workers=1, min_showings=500).fit(X, y)
    assert model.score(X, y) == 1
