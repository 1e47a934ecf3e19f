import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from snnexp import (
    AssociationClassifier,
    DiamondClassifier,
    DiehlClassifier,
    SchmukerClassifier,
    preset,
)
from snnexp.backends.choice import Numba
from snnexp.encoders import Gamma
from snnexp.errors import InputError, UnsupportedError
from snnexp.plasticity import Stdp
from snnexp.utils import parallel

NETWORKS = [DiamondClassifier, SchmukerClassifier, DiehlClassifier]


def build_classifier(network=DiamondClassifier, **settings):
    return network(**{"backend": "numba", "min_showings": 300} | settings)


def record_spikes(model, X, layer):
    return [np.column_stack(r[layer]).tolist() for r in model.simulate(X, [layer])]


def test_pipeline_and_cross_validation():
    pipeline = make_pipeline(StandardScaler(), build_classifier())
    assert cross_val_score(pipeline, *load_iris(return_X_y=True), cv=3).mean() > 0.9


def test_grid_search_accepts_numpy_values(iris):
    search = GridSearchCV(
        build_classifier(), {"n_receptors": np.array([1, 30])}, cv=2, error_score="raise"
    )
    assert search.fit(iris.X_train, iris.y_train).best_params_ == {"n_receptors": 30}


@pytest.mark.parametrize("rule", ["stdp", Stdp(tau_plus=10.0)])
def test_grid_search_sets_component_settings(rule, iris):
    model = make_pipeline(AssociationClassifier(backend="numba", workers=1, rule=rule))
    key, before = "associationclassifier__rule__A_plus", repr(rule)
    search = GridSearchCV(model, {key: np.array([1.0, 0.001])}, cv=2, error_score="raise")
    search.fit(iris.X_train, iris.y_train)
    assert search.best_estimator_.get_params()[key] == 0.001
    assert repr(rule) == before


def test_nested_settings_modify_a_copy_and_reject_unknown_names():
    encoder = Gamma(order=3)
    model = build_classifier().set_params(
        encoder__order=5, encoder=encoder, backend__precision="float64"
    )
    assert (model.encoder.order, encoder.order, model.backend.precision) == (5, 3, "float64")
    with pytest.raises(InputError, match="Did you mean 'order'"):
        model.set_params(encoder__ordr=2)
    with pytest.raises(InputError, match="rule__A_plus: rule='pair' is not a component"):
        DiehlClassifier().set_params(rule__A_plus=0.1)


@pytest.mark.parametrize("network", NETWORKS)
def test_training_is_deterministic_per_seed(network, iris):
    model = build_classifier(network, encoder=Gamma(order=3), backend=Numba(precision="float64"))
    first, same, other = (
        m.fit(iris.X_train, iris.y_train).state_["weights"]
        for m in (model, clone(model), clone(model).set_params(seed=1))
    )
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("network", NETWORKS)
def test_simulation_does_not_modify_state(network, iris):
    model = build_classifier(network).fit(iris.X_train, iris.y_train)
    before = {key: value.copy() for key, value in model.state_.items()}
    first = record_spikes(model, iris.X_test, "output")
    assert record_spikes(model, iris.X_test, "output") == first
    assert all(np.array_equal(before[key], value) for key, value in model.state_.items())


def test_input_spikes_are_independent_of_batch_index(iris):
    model = build_classifier(encoder="poisson").fit(iris.X_train, iris.y_train)
    assert record_spikes(model, iris.X_test[::-1], "input")[::-1] == record_spikes(
        model, iris.X_test, "input"
    )


def test_spikes_are_independent_of_worker_count(iris, monkeypatch):
    model = build_classifier(samples_per_build=24, workers=1).fit(iris.X_train, iris.y_train)
    alone = record_spikes(model, iris.X_test, "output")
    monkeypatch.setattr(parallel, "MIN_PARALLEL_SECONDS", 0)
    assert record_spikes(model.set_params(workers=2), iris.X_test, "output") == alone


@pytest.mark.parametrize(
    "names, expected",
    [
        (["a", "b", "c"], ""),
        (np.uint8([0, 1, 2]), -1),
        ([-1, 0, 1], -2),
        ([True, False, False], -1),
    ],
)
def test_silent_network_predicts_no_answer(names, expected):
    X, y = load_iris(return_X_y=True)
    y = np.array(names)[y]
    model = build_classifier(test_gain=1e-6, min_showings=0).fit(X, y)
    assert set(model.predict(X[:5]).tolist()) == {expected} == {model.no_answer_}
    assert model.score(X[:5], y[:5]) == 0


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"n_receptors": -3}, "network.n_receptors should be greater than 0, not -3"),
        ({"n_receptors": 2.5}, "network.n_receptors should be a valid integer"),
        ({"max_rate": float("nan")}, "network.max_rate should be a finite number"),
        ({"backend": "nets"}, "Did you mean 'nest'"),
        ({"encoder": Gamma(order=0)}, "encoder.order"),
        ({"duration": 40.5}, "whole number of time steps"),
        ({"w_initial": 5.0}, "must not exceed network.w_max"),
        ({"metric": "cosinus"}, "'manhattan', 'euclidean' or 'cosine'"),
    ],
)
def test_invalid_settings_raise_input_error(settings, message, iris):
    with pytest.raises(InputError, match=message):
        build_classifier(**settings).fit(iris.X_train, iris.y_train)


def test_invalid_data_raises_input_error(iris):
    with pytest.raises(NotFittedError):
        build_classifier().predict(iris.X_test)
    with pytest.raises(InputError, match="NaN"):
        build_classifier().fit(iris.X_train * np.nan, iris.y_train)
    with pytest.raises(InputError, match="one class"):
        build_classifier().fit(iris.X_train, np.zeros(len(iris.X_train)))
    with pytest.raises(InputError, match="3 features"):
        build_classifier().fit(iris.X_train, iris.y_train).predict(iris.X_test[:, :3])


def test_unsupported_rule_raises_before_building(iris):
    with pytest.raises(UnsupportedError, match="backend=numba"):
        preset("diehl_paper", backend="nest", learn_on="simulator").fit(iris.X_train, iris.y_train)


@pytest.mark.parametrize(
    "model",
    [
        DiehlClassifier(backend="numba", n_neurons=10**7),
        DiamondClassifier(backend="numba", projection_cluster=10**5),
        SchmukerClassifier(backend="numba", local_cluster=10**5),
    ],
    ids=lambda model: model.name,
)
def test_network_exceeding_memory_raises_with_size(model, iris):
    with pytest.raises(InputError, match=r"would need about [\d,.]+ GB"):
        model.fit(iris.X_train, iris.y_train)
