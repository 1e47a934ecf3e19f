"""A test sample's spikes and prediction do not depend on the other samples."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.utils import estimator_checks

from snnexp import DiamondClassifier
from snnexp.errors import InputError
from snnexp.networks import SpikingClassifier

SETTINGS = {
    "association": {"min_showings": 0},
    "diamond": {"min_showings": 0},
    "diehl": {"n_neurons": 10},
    "schmuker": {"min_showings": 0},
    "lsm": {"grid": [4, 4, 4], "duration": 50.0},
    "lsnn": {"n_neurons": 16, "duration": 30.0},
    "spikeprop": {"epochs": 1, "min_showings": 0},
    "evolution": {"epochs": 1, "min_showings": 0},
}


def create_classifier(name, **settings):
    settings = {"backend": "numba", "workers": 1, **SETTINGS[name], **settings}
    return SpikingClassifier.from_config({"name": name, "settings": settings})


def record_spikes(model, X):
    responses = model.simulate(X, None)
    return [{k: np.column_stack(v).tolist() for k, v in r.items()} for r in responses]


@pytest.mark.parametrize("name", SETTINGS)
def test_spikes_are_invariant_to_order_subset_and_shard_size(name):
    X, y = load_iris(return_X_y=True)
    model = create_classifier(name)
    train = model.initialise if name == "lsnn" else model.fit  # which would import PyTorch
    model, X = train(X[::3], y[::3]), X[1::15]
    expected = record_spikes(model, X)
    assert any(response[model.output] for response in expected)
    assert record_spikes(model, X[::-1]) == expected[::-1]
    assert record_spikes(model, X[4:5]) == expected[4:5]
    assert record_spikes(model.set_params(samples_per_build=12), X) == expected


@pytest.mark.parametrize("name", ["diamond", "lsm"])
@pytest.mark.parametrize("invariance", ["sample_order", "subset"])
def test_scikit_learn_invariance_checks(name, invariance):
    check = getattr(estimator_checks, f"check_methods_{invariance}_invariance")
    check(name, create_classifier(name))


def test_swapped_axes_are_rejected_and_flat_rows_accepted():
    X, y = np.random.default_rng(0).random((12, 2, 3)), np.arange(12) % 2
    model = create_classifier("diamond").fit(X, y)
    for method in model.predict, model.simulate:
        with pytest.raises(InputError, match=r"shape \(2, 3\).*got shape \(3, 2\)"):
            method(X.transpose(0, 2, 1))
    for equivalent in X.reshape(12, 6), X[..., None], X.reshape(12, 1, 6), X.tolist():
        np.testing.assert_array_equal(model.predict(equivalent), model.predict(X))


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"timestep": 5.0}, "timestep"),
        ({"timestep": 1e-320}, "time step|timestep"),
        ({"epochs": 10**9}, "epochs"),
        ({"epochs": 10**6}, "100,000,000 sample presentations"),
        ({"min_showings": 10**12}, "min_showings"),
    ],
)
def test_extreme_settings_raise_input_error(settings, message):
    with pytest.raises(InputError, match=message):
        DiamondClassifier(backend="numba", **settings).fit(*load_iris(return_X_y=True))
