"""Splits and subsets. Each sample's only feature is its row number."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snnexp.errors import InputError

Y = np.repeat([0, 1, 2], [60, 30, 10])


def build_indexed_arrays(y=Y, **other_arrays):
    return {"X": np.arange(len(y)), "y": y, **other_arrays}


def get_row_indices(X):
    return X[:, 0].tolist()


def get_saved_schema(data):
    return json.loads(json.dumps(data.schema))


@given(st.lists(st.integers(2, 25), min_size=1, max_size=4), st.integers(2, 6), st.integers(0, 9))
def test_folds_partition_samples_and_are_stratified(arrays, sizes, folds, seed):
    y = np.repeat(np.arange(len(sizes) + 1), [*sizes, 6])
    dataset, tested = arrays(build_indexed_arrays(y), folds=folds, split_seed=seed), []
    for dataset.fold in range(folds):
        data = dataset.load()
        assert sorted(get_row_indices(data.X_train) + get_row_indices(data.X_test)) == list(
            range(len(y))
        )
        assert (y[get_row_indices(data.X_test)] == data.y_test).all()
        class_counts = np.bincount(data.y_test, minlength=len(sizes) + 1)
        assert (abs(class_counts - np.bincount(y) / folds) < 1).all()
        tested += get_row_indices(data.X_test)
    assert sorted(tested) == list(range(len(y)))


@pytest.mark.parametrize("validate", [False, True])
def test_groups_are_not_divided(arrays, validate):
    patients = np.arange(100) % 17
    for fold in range(5):
        data = arrays(
            build_indexed_arrays(p=patients), group_by="p", fold=fold, validate=validate
        ).load()
        assert len(data.y_test) > 5
        assert not set(patients[get_row_indices(data.X_train)]) & set(
            patients[get_row_indices(data.X_test)]
        )


def test_validation_uses_only_training_rows(arrays):
    data, tuning = (arrays(build_indexed_arrays(), validate=v).load() for v in (False, True))
    assert sorted(get_row_indices(tuning.X_train) + get_row_indices(tuning.X_test)) == sorted(
        get_row_indices(data.X_train)
    )


def test_subsets_are_nested_and_stratified(arrays):
    small, large = (arrays(build_indexed_arrays(), n_train=n, n_test=10).load() for n in (20, 40))
    assert get_row_indices(small.X_train) == get_row_indices(large.X_train)[:20]
    assert get_row_indices(small.X_test) == get_row_indices(large.X_test)
    assert np.bincount(large.y_train) == pytest.approx([24, 12, 4], abs=1)


def test_class_filter_preserves_split(arrays):
    unfiltered, filtered = (
        arrays(build_indexed_arrays()).load(),
        arrays(build_indexed_arrays(), classes=[0, "2"]).load(),
    )
    assert sorted(get_row_indices(filtered.X_test)) == sorted(
        get_row_indices(unfiltered.X_test[unfiltered.y_test != 1])
    )


def test_singleton_class_is_trained_on_and_logged(arrays, capsys):
    for fold in range(5):
        assert (
            "rare"
            in arrays(build_indexed_arrays(["a", "b"] * 9 + ["rare"]), fold=fold).load().y_train
        )
    assert "fewer than 5 samples are missing from some folds: 'rare'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (build_indexed_arrays([0, 0, 1, 1]), {}, "largest class has 2 samples"),
        (build_indexed_arrays([7] * 20), {}, "two classes"),
        (build_indexed_arrays(np.linspace(0, 1, 50)), {}, "measurements"),
        (build_indexed_arrays(g=Y), {"group_by": "g"}, "3 groups"),
        (
            build_indexed_arrays(g=Y, is_test=np.arange(100) % 2 == 0),
            {"group_by": "g"},
            "divides the groups",
        ),
        (build_indexed_arrays(is_test=Y < 0), {}, "no samples to test"),
        (build_indexed_arrays(is_test=np.arange(100) % 2 == 0), {"fold": 1}, "its own test set"),
        (build_indexed_arrays(), {"fold": 5}, "below 5"),
        (build_indexed_arrays(), {"n_train": 81}, "there are 80"),
        (build_indexed_arrays(), {"n_test": -1}, "dataset.n_test"),
        (build_indexed_arrays(), {"classes": [0, 3]}, "Unknown class '3'"),
    ],
)
def test_invalid_split_error_names_cause(arrays, content, settings, message):
    with pytest.raises(InputError, match=message):
        arrays(content, **settings).load()


def test_saved_schema_reproduces_split_with_duplicates(arrays):
    dataset = arrays({"X": np.arange(100) % 7, "y": Y})
    data = dataset.load()
    assert get_row_indices(dataset.load(get_saved_schema(data)).X_test) == get_row_indices(
        data.X_test
    )


@pytest.mark.parametrize("change", [{"fold": 1}, {"split_seed": 1}, {"validate": True}])
def test_different_split_of_training_data_is_rejected(arrays, change):
    schema = get_saved_schema(arrays(build_indexed_arrays()).load())
    with pytest.raises(InputError, match="was trained on"):
        arrays(build_indexed_arrays(), **change).load(schema)
    assert len(arrays(build_indexed_arrays(), test_seen=True, **change).load(schema).y_test) > 10


def test_reordered_and_extended_file_excludes_training_samples(arrays):
    data = arrays(build_indexed_arrays()).load()
    later = {"X": np.arange(105.0)[::-1], "y": np.append(Y, [0] * 5)[::-1]}
    reloaded = arrays(later).load(get_saved_schema(data))
    assert sorted(get_row_indices(reloaded.X_test)) == sorted(
        [*get_row_indices(data.X_test), *range(100, 105)]
    )
    assert "80 of the 105 samples equal training samples" in reloaded.schema["notes"][0]
    assert len(reloaded.y_train) == 0
    assert len(arrays(later, test_seen=True).load(get_saved_schema(data)).y_test) == 105


def test_new_single_class_data_is_tested_entirely(arrays):
    schema = get_saved_schema(arrays(build_indexed_arrays(np.array(["1", "2", "x"])[Y])).load())
    data = arrays({"X": [500, 400], "y": [2, 2]}, n_test=20, classes=[2, "x"]).load(schema)
    assert (get_row_indices(data.X_test), data.y_test.tolist()) == ([500, 400], ["2", "2"])


def test_file_of_only_training_samples_is_rejected(arrays):
    data = arrays(build_indexed_arrays()).load()
    with pytest.raises(InputError, match="80 of the 80 samples equal training samples"):
        arrays({"X": data.X_train, "y": data.y_train}).load(get_saved_schema(data))
