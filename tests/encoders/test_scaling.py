import numpy as np
from numpy.testing import assert_allclose
from sklearn.preprocessing import MinMaxScaler

from snnexp.encoders.scaling import compute_robust_range, scale_to_unit_interval


def test_scaling_matches_scikit_learn_and_maps_constant_columns_to_zero():
    train, test = np.random.default_rng(0).normal(size=(2, 10, 3))
    train[:, 2] = -5
    scaled = scale_to_unit_interval(test, train.min(axis=0), np.ptp(train, axis=0))
    assert_allclose(scaled[:, :2], MinMaxScaler(clip=True).fit(train).transform(test)[:, :2])
    assert not scaled[:, 2].any()


def test_robust_range_excludes_outliers_unless_the_column_is_otherwise_constant():
    values = np.column_stack([np.arange(2000) % 2, np.zeros(2000)])
    values[0] = 100
    assert compute_robust_range(values).tolist() == [[0, 0], [1, 100]]
