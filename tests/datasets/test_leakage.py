"""Duplicates in generated splits, and training samples in the data given to a saved model."""

import hashlib
import json
from base64 import b64encode
from importlib.resources import files
from itertools import product

import numpy as np
import pandas as pd
import pytest
import soundfile
from omegaconf import OmegaConf
from sklearn.model_selection import StratifiedKFold

from snnexp.datasets import Sounds, Table
from snnexp.errors import InputError


def make_frame(features, labels=None):
    labels = (
        np.random.default_rng(1).choice(["a", "b"], len(features)) if labels is None else labels
    )
    return pd.DataFrame(features).add_prefix("f").assign(kind=labels)


def get_samples(X):
    return set(map(tuple, X.tolist()))


def get_saved_schema(data):
    return json.loads(json.dumps(data.schema))


def get_legacy_schema(data, X, y):
    """Return the schema with the record of training samples that version 0.1 stored."""
    is_trained = ~np.isin(np.arange(len(y)), data.test_indices)
    hashes = sorted({hashlib.sha256(row.tobytes()).digest()[:6] for row in X[is_trained]})
    digest = hashlib.sha256(X.tobytes() + np.unique(y, return_inverse=True)[1].tobytes())
    return data.schema | {
        "seen": {
            "data": digest.hexdigest(),
            "rows": b64encode(np.packbits(is_trained).tobytes()).decode(),
            "prints": b64encode(b"".join(hashes)).decode(),
        }
    }


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("validate", [False, True])
def test_duplicates_stay_on_one_side_in_every_fold(table, rng, validate):
    frame = make_frame(rng.normal(size=(100, 3))).iloc[rng.integers(100, size=400)]
    frame.iloc[::9, 0] = np.nan
    dataset, test_indices = table(frame.to_csv(index=False), validate=validate), []
    for dataset.fold in range(5):
        data = dataset.load()
        assert not get_samples(data.X_train) & get_samples(data.X_test)
        assert len(data.y_test) == pytest.approx(64 if validate else 80, abs=12)
        assert data.scored_on == ("validation" if validate else "test")
        assert dataset.load(get_saved_schema(data)).test_indices.tolist() == list(data.test_indices)
        test_indices += data.test_indices.tolist()
    assert validate or sorted(test_indices) == list(range(400))


def test_validated_model_is_evaluated_on_the_test_split(arrays, rng):
    content = {"X": np.tile(rng.normal(size=(60, 2)), (2, 1)), "y": np.arange(120) % 2}
    schema = get_saved_schema(arrays(content, validate=True).load())
    data, expected = arrays(content).load(schema), arrays(content).load()
    assert (data.scored_on, list(data.test_indices)) == ("test", list(expected.test_indices))


def test_split_without_duplicates_is_scikit_learns(arrays, rng):
    X, y = rng.normal(size=(90, 2)), rng.integers(3, size=90)
    _, expected = next(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    assert sorted(arrays({"X": X, "y": y}).load().test_indices) == expected.tolist()


def test_duplicates_link_groups(arrays, rng):
    X, groups = rng.normal(size=(120, 2)), np.arange(120) // 4
    X[4::8] = X[::8]  # links groups 0 and 1, 2 and 3, and so on
    for fold in range(5):
        content = {"X": X, "y": np.arange(120) % 2, "g": groups}
        test_indices = arrays(content, group_by="g", fold=fold).load().test_indices
        assert set(np.bincount(groups[test_indices] // 2)) == {0, 8}
    X[::4] = 0
    with pytest.raises(InputError, match="link the data into 1 independent"):
        arrays(content, group_by="g").load()


def test_class_with_one_distinct_sample_is_trained_on(arrays, rng):
    X, y = np.r_[rng.normal(size=(40, 2)), np.zeros((10, 2))], np.repeat([0, 1, 2], [20, 20, 10])
    assert all(2 in arrays({"X": X, "y": y}, fold=fold).load().y_train for fold in range(5))


@pytest.mark.parametrize(
    ("levels", "variable_count", "copy_count", "is_by_row"),
    [((0, 1), 2, 10, True), ((0, 1), 4, 4, True), ("xyz", 3, 5, True), ("xyz", 5, 3, False)],
)
def test_small_discrete_space_is_split_by_row(table, levels, variable_count, copy_count, is_by_row):
    rows = list(product(levels, repeat=variable_count)) * copy_count
    text = make_frame(rows, [row.count(levels[0]) % 2 for row in rows]).to_csv(index=False)
    data = table(text).load()
    assert bool(get_samples(data.X_train) & get_samples(data.X_test)) == is_by_row


@pytest.mark.parametrize("feature_count", [1, 8])
def test_few_continuous_samples_are_not_discrete(arrays, rng, feature_count):
    content = {"X": np.tile(rng.normal(size=(20, feature_count)), (10, 1)), "y": np.arange(200) % 2}
    data, by_row = (arrays(content, group_duplicates=value).load() for value in (None, False))
    assert not get_samples(data.X_train) & get_samples(data.X_test)
    assert get_samples(by_row.X_test) <= get_samples(by_row.X_train)


@pytest.mark.parametrize(
    ("feature_count", "float_format"),
    [
        *product([1, 2, 3, 8, 40], ["%.15g", "%.7g", "float32"]),
        (3, "%g"),
        (8, "%.4g"),
        (40, "%.4g"),
    ],
)
def test_rounded_and_reordered_file_excludes_training_rows(table, rng, feature_count, float_format):
    scales = 10.0 ** rng.integers(-6, 6, feature_count)
    frame = make_frame(rng.normal(size=(300, feature_count)) * scales)
    data = table(frame.to_csv(index=False)).load()
    resaved = frame.sample(frac=1, random_state=0)
    if float_format == "float32":
        resaved, float_format = resaved.astype(dict.fromkeys(frame.columns[:-1], "float32")), None
    text = resaved.to_csv(index=False, float_format=float_format)
    test_indices = table(text).load(get_saved_schema(data)).test_indices
    assert set(resaved.index[test_indices]) <= set(data.test_indices)
    assert len(test_indices) >= (59 if feature_count == 1 else 60)


def test_outlier_does_not_make_new_rows_match(arrays, rng):
    X, y = rng.normal(size=(400, 2)), np.arange(400) % 2
    X[:10] = 1e12 * rng.normal(size=(10, 2))
    schema = get_saved_schema(arrays({"X": X[:200], "y": y[:200]}).load())
    assert len(arrays({"X": X[200:], "y": y[200:]}).load(schema).y_test) == 200


def test_new_rows_of_training_groups_are_excluded(table, rng):
    patients = np.repeat([f"{number:04}" for number in range(7000, 7020)] + ["007", "Smith"], 5)
    first, second = (make_frame(rng.normal(size=(110, 4))) for _ in range(2))
    data = table(first.assign(site=patients).to_csv(index=False), group_by="site").load()
    schema = get_saved_schema(data)
    respelled = [name.lstrip("0").upper() for name in patients]
    reloaded = table(second.assign(site=respelled).to_csv(index=False)).load(schema)
    assert sorted(reloaded.test_indices) == sorted(data.test_indices)
    assert "smith" not in json.dumps(schema).lower()


def test_record_of_training_samples_is_small(arrays, rng):
    data = arrays({"X": rng.normal(size=(2500, 30)), "y": np.arange(2500) % 2}).load()
    assert len(json.dumps(data.schema["seen"])) < 9 * len(data.y_train)


@pytest.mark.parametrize("settings", [{}, {"group_by": "g"}, {"group_by": "g", "folds": 3}])
def test_legacy_model_keeps_its_test_rows(arrays, rng, settings):
    X, y = np.tile(rng.normal(size=(50, 3)), (2, 1)), np.arange(100) % 2
    content = {"X": X, "y": y, "g": np.arange(100) // 10}
    data = arrays(content, group_duplicates=False).load()
    schema = get_legacy_schema(data, X, y)
    reloaded = arrays(content, test_seen=True, **settings).load(schema)
    assert list(reloaded.test_indices) == list(data.test_indices)


def test_legacy_model_excludes_test_rows_that_duplicate_training_rows(arrays, rng):
    X, y = np.tile(rng.normal(size=(50, 3)), (2, 1)), np.arange(100) % 2
    data = arrays({"X": X, "y": y}, group_duplicates=False).load()
    reloaded = arrays({"X": X, "y": y}).load(get_legacy_schema(data, X, y))
    expected = [row for row in data.test_indices if (row + 50) % 100 in data.test_indices]
    assert list(reloaded.test_indices) == expected


def test_legacy_model_excludes_training_rows_of_a_rounded_file(arrays, rng):
    X, y = rng.normal(size=(100, 3)), rng.integers(2, size=100)
    data = arrays({"X": X, "y": y}).load()
    reloaded = arrays({"X": X.round(5), "y": y}).load(get_legacy_schema(data, X, y))
    assert sorted(reloaded.test_indices) == sorted(data.test_indices)


@pytest.mark.parametrize("settings", [{}, {"classes": ["a", "b"], "n_test": 4}, {"validate": True}])
def test_indices_are_the_rows_that_pandas_reads(tmp_path, rng, settings):
    lines = make_frame(rng.normal(size=(60, 2)), list("abc") * 20).to_csv(index=False).splitlines()
    for position, line in (50, ",,"), (30, ""), (20, "  "), (9, ",,"), (1, ",,"):
        lines.insert(position, line)
    path = tmp_path / "data.csv"
    path.write_text("\n".join(lines))
    expected, dataset = pd.read_csv(path), Table(path=str(path), label="kind", **settings)
    data = dataset.load()
    np.testing.assert_allclose(expected.iloc[data.test_indices, :2], data.X_test)
    X, _, indices = dataset.load_for_prediction(data.schema)
    np.testing.assert_allclose(expected.iloc[indices, :2], X)


def test_indices_of_paired_arrays_refer_to_the_test_array(arrays, rng):
    X, y = rng.normal(size=(30, 2)), np.arange(30) % 2
    content = {"x_train": X[:20], "y_train": y[:20], "x_test": X[20:], "y_test": y[20:]}
    data = arrays(content).load()
    np.testing.assert_array_equal(X[20:][data.test_indices], data.X_test)


def test_validated_model_is_evaluated_on_the_datas_own_test_split(arrays):
    content = {"X": np.arange(60), "y": np.arange(60) % 2, "is_test": np.arange(60) >= 50}
    schema = get_saved_schema(arrays(content, validate=True, fold=2).load())
    assert sorted(arrays(content, fold=2).load(schema).test_indices) == list(range(50, 60))


@pytest.mark.parametrize("feature_count", [1, 3, 20])
def test_coarsely_rounded_file_excludes_training_rows(arrays, rng, feature_count):
    X, new = rng.normal(size=(2, 200, feature_count))
    y = np.repeat([0, 1], 100)
    data = arrays({"X": X, "y": y}).load()
    reloaded = arrays({"X": X.round(1), "y": y}).load(get_saved_schema(data))
    assert set(reloaded.test_indices) <= set(data.test_indices)
    assert len(reloaded.test_indices) >= 38
    assert len(arrays({"X": new, "y": y}).load(get_saved_schema(data)).y_test) >= 198


@pytest.mark.parametrize("validate", [False, True])
def test_spoken_digits_are_split_by_speaker(tmp_path, rng, validate):
    for digit, speaker, take in product("01", "abcdef", (0, 9)):
        soundfile.write(tmp_path / f"{digit}_{speaker}_{take}.wav", rng.random(400), 8000)
    settings = dict(OmegaConf.load(files("snnexp") / "configs/dataset/spoken_digits.yaml"))
    del settings["defaults"]
    data = Sounds(path=str(tmp_path), validate=validate, **settings).load()
    test_speakers = {name.split("_")[1] for name in data.test_names}
    assert len(data.y_test) == 4 * len(test_speakers)
