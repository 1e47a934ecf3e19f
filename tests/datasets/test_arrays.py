import zipfile

import numpy as np
import pytest

from snnexp.datasets import Arrays
from snnexp.errors import InputError

X = np.arange(120, dtype=np.uint8).reshape(20, 2, 3)
Y = np.arange(20) % 2
IS_TEST = np.arange(20) >= 14


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ({"X": X, "y": Y, "is_test": IS_TEST}, {}),
        ({"images": X, "labels": Y[:, None] * 1.0, "is_test": IS_TEST.astype(int)}, {}),
        ({"x_train": X[:14], "y_train": Y[:14], "x_test": X[14:], "y_test": Y[14:]}, {}),
        (
            {"a": X, "b": Y.astype("S"), "c": np.where(IS_TEST, "test", "train")},
            {"features": "a", "label": "b", "split": "c"},
        ),
    ],
)
def test_supported_layouts_are_loaded(arrays, content, settings):
    data = arrays(content, **settings).load()
    order = np.argsort(data.X_test[:, 0, 0])
    assert data.X_test.dtype == np.uint8
    assert np.array_equal(data.X_test[order], X[14:])
    assert data.y_test[order].tolist() == Y[14:].tolist()


def test_class_names_apply_only_to_default_labels(arrays):
    content = {"X": X, "y": Y, "class_names": ["even", "odd"], "fine": Y + 5}
    data = arrays(content).load()
    assert ((data.y_test == "odd") == data.X_test[:, 0, 0] // 6 % 2).all()
    assert arrays(content, label="fine").load().schema["classes"] == [5, 6]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"a": X, "b": Y}, "Set dataset.features .*'a', 'b'"),
        ({"X": X}, "Set dataset.label"),
        ({"X": X, "y": Y[1:]}, "samples, but .* labels"),
        ({"X": X, "y": np.eye(2)[Y]}, "one-hot"),
        ({"X": X, "y": np.where(IS_TEST, np.nan, Y)}, "Sample 14, counted from 0, has no label"),
        ({"X": np.where(X == 50, np.nan, X), "y": Y}, "Sample 8, counted from 0, has a missing"),
        ({"X": X.astype(str), "y": Y}, "real numbers"),
        ({"X": X[:0], "y": Y[:0]}, "no samples"),
        ({"X": X, "y": Y.astype(object)}, "pickled"),
        ({"X": X, "y": Y + 1, "class_names": ["a", "b"]}, "labels run from 1 to 2"),
        ({"X": X, "y": Y, "is_test": IS_TEST[1:]}, "split marks of shape"),
    ],
)
def test_invalid_arrays_error_names_cause(arrays, content, message):
    with pytest.raises(InputError, match=message):
        arrays(content).load()


def test_unsupported_and_missing_files_are_rejected(tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n")
    with pytest.raises(InputError, match=r"a text file: an unsupported.*Try dataset=table"):
        Arrays(path=str(tmp_path / "data.csv")).load()
    with pytest.raises(InputError, match="does not exist"):
        Arrays(path=str(tmp_path / "data.npz")).load()


@pytest.mark.parametrize("shape", [(10**7, 1), (10, 10**7), (10**5, 10**5)])
def test_oversized_array_is_rejected_from_header(tmp_path, shape):
    with zipfile.ZipFile(tmp_path / "big.npz", "w") as file, file.open("X.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(InputError, match="but the limit is"):
        Arrays(path=str(tmp_path / "big.npz"), label=-1).load()


def test_new_samples_may_be_flat_but_not_transposed(arrays):
    schema = arrays({"X": X, "y": Y}).load().schema
    assert np.array_equal(arrays({"new": X.reshape(20, 6)}).load_for_prediction(schema)[0], X)
    with pytest.raises(InputError, match=r"shape \(2, 3\), but these have \(3, 2\)"):
        arrays({"new": X.transpose(0, 2, 1)}).load_for_prediction(schema)
