import pytest

from snnexp.datasets import Events, Grasps, Iris, Sounds, SpikeTrains
from snnexp.errors import InputError


@pytest.mark.parametrize(
    ("dataset", "key", "value"),
    [
        (Iris, "split_seed", 2**32),
        (Iris, "folds", 10**30),
        (Iris, "fold", 10**30),
        (Iris, "n_train", 10**30),
        (Grasps, "per_grasp", 10**12),
        (Grasps, "scatter", 1e308),
        (SpikeTrains, "bins", 10**12),
        (SpikeTrains, "start", -1e308),
        (SpikeTrains, "duration", 1e308),
        (Events, "duration", 1e308),
        (Events, "pool", 10**30),
        (Events, "sensor", [10**30, 1]),
        (Sounds, "decibels", 1e-320),
    ],
)
def test_extreme_setting_is_named_in_the_error(dataset, key, value):
    required = {} if dataset in (Iris, Grasps) else {"path": "unread"}
    with pytest.raises(InputError, match=rf"dataset\.{key}"):
        dataset(**required, **{key: value}).load()
