import numpy as np
import pytest
from sklearn import datasets

from snnexp.errors import InputError
from snnexp.networks.input_range import InputRange

LOADERS = [
    datasets.load_iris,
    datasets.load_wine,
    datasets.load_breast_cancer,
    datasets.load_digits,
]


def assert_accepted(input_range, X):
    input_range.validate_columns(X, [])
    assert (input_range.find_outliers(X) == -1).all()


@pytest.mark.parametrize("load", LOADERS)
def test_held_out_rows_are_accepted_also_by_class(load):
    X, y = load(return_X_y=True)
    input_range = InputRange.fit(X[::2], X.shape[1])
    assert_accepted(input_range, X[1::2])
    for label in np.unique(y):
        assert_accepted(input_range, X[1::2][y[1::2] == label])


@pytest.mark.parametrize("column_count", [28, 784])
def test_rare_pixels_are_accepted_and_other_scale_is_rejected(column_count, digits):
    input_range = InputRange.fit(digits.X_train[:200], column_count)
    assert_accepted(input_range, digits.X_test)
    for factor in 255.0, 1 / 255:
        with pytest.raises(InputError, match="Check the units"):
            input_range.validate_columns(digits.X_test[:100] * factor, [])


@pytest.mark.parametrize("column", range(4))
@pytest.mark.parametrize("factor, offset", [(10, 0), (0.01, 0), (1, 273), (-1, -2)])
def test_column_in_other_units_is_named(column, factor, offset, iris):
    X = iris.X_test.copy()
    X[:, column] = X[:, column] * factor + offset
    message = f"Column '{'abcd'[column]}' ranges from {X[:, column].min():.4g} to"
    with pytest.raises(InputError, match=message):
        InputRange.fit(iris.X_train, 4).validate_columns(X, "abcd")


def test_single_outlier_is_marked_but_not_rejected(iris):
    input_range, X = InputRange.fit(iris.X_train, 4), iris.X_test.copy()
    X[7, 2] = -999
    input_range.validate_columns(X, [])
    assert input_range.find_outliers(X).tolist() == [-1] * 7 + [2] + [-1] * 22


def test_stored_range_does_not_depend_on_exact_values():
    X = np.random.default_rng(0).lognormal(10, 1, (200, 5))
    np.testing.assert_array_equal(InputRange.fit(X, 5), InputRange.fit(X * 1.001, 5))
    low, high, _ = InputRange.fit(X, 5)
    assert all(low < X.min(axis=0)) and all(high > X.max(axis=0))
