import numpy as np
import pytest

from snnexp.errors import InputError
from snnexp.networks.system import Curve, Layer, Plot, Result, Score, Signal, SpikingSystem
from snnexp.spikes import Spikes

SPIKES = Spikes(np.array([0, 2]), np.array([1.0, 2.0]))
VALID = Result("", {"value": 1.0}, duration=5.0)


def run_system(result, score="value"):
    members = {"name": "custom", "score": Score(score), "measure": lambda self, data: result}
    return type("Custom", (SpikingSystem,), members, abstract=True)(backend="numba").run()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"measure": print}, r"Custom must define score = Score\("),
        ({"measure": print, "score": "value"}, "got 'value'"),
        ({"score": Score("value")}, r"Custom must define measure\(self, data\)"),
        ({"score": Score("value"), "measure": lambda self: None}, r"measure\(self, data\)"),
    ],
)
def test_incomplete_class_is_rejected_before_simulating(members, message):
    system = type("Custom", (SpikingSystem,), members, abstract=True)(backend="numba")
    with pytest.raises(InputError, match=message):
        system.validate_backend()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"summary": {"value": 1}}, "summary must be a str; got dict"),
        ({"metrics": {"other": 1}}, r"Score\('value'\).*They have: other"),
        ({"metrics": {"value": "high"}}, "score 'value' must be a number"),
        ({"metrics": {"value": 1, "cells": {1, 2}}}, r"metrics\['cells'\].*got set"),
        ({"layers": {"a": SPIKES}}, r"must be Layer\(size, spikes\); got Spikes"),
        ({"layers": {"a": Layer(3, [[1.0]])}}, r"\.spikes must be Spikes"),
        ({"layers": {"a": Layer(2, SPIKES)}}, "integers from 0 to 1; got int64 values from 0 to 2"),
        ({"layers": {"a": Layer(3, SPIKES)}, "duration": 0.0}, "duration must be the time"),
        ({"figures": [np.zeros(3)]}, "a Plot or Images; got ndarray"),
        ({"figures": [Plot("", "", "", "", {"c": Curve([1], [1, 2])})]}, "one y per x"),
        ({"tables": {"t": [[1, 2]]}}, "Each row of"),
        ({"arrays": {"a": [[1], [1, 2]]}}, "rectangular"),
        ({"problems": "text"}, "problems must be a list; got str"),
        ({"signals": {"a": {"v": Signal(np.zeros(4), [0], 1.0)}}}, r"shape \(n_samples, 1\)"),
    ],
)
def test_invalid_field_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        run_system(VALID._replace(**changes))


def test_missing_return_value_is_named():
    with pytest.raises(InputError, match=r"measure\(\) must be a Result; got NoneType"):
        run_system(None)


def test_nested_numpy_metrics_are_converted_and_can_be_the_score():
    result = run_system(Result("", {"a": {"b": np.int64(2), "c": [np.ones(1)]}}), "a.b")
    assert repr(result.metrics) == "{'a': {'b': 2, 'c': [[1.0]]}}"
