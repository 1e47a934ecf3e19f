""".npy, MATLAB and HDF5 files, written by NumPy, SciPy, h5py, hdf5storage and MATLAB."""

import gzip
import struct
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from scipy import sparse

from snnexp.datasets import Arrays, limits
from snnexp.datasets.array_files import open_arrays
from snnexp.errors import InputError

X = np.arange(120.0).reshape(20, 2, 3)
FLAT = X.reshape(20, 6)
Y = np.arange(20) % 2
NAMES = np.array(["lemon", "thé"])
# hdf5storage.savemat(format="7.3") of X, np.moveaxis(X, 0, -1) as `last`, the struct `set` with
# y = Y + 1.0, NAMES as the cell array `class_names`, and Y == 1 as the logical `is_odd`.
MAT73 = Path(__file__).parents[1] / "data" / "formats" / "version73.mat.gz"
MATLAB_DATA = Path(scipy.io.__file__).parent / "matlab" / "tests" / "data"


def assert_loads(path, samples=X, labels=Y, **settings):
    dataset = Arrays(path=str(path), **settings)
    data = dataset.load()
    actual = np.concatenate([data.X_train, data.X_test])
    order = np.argsort(actual.reshape(20, -1)[:, 0])
    assert actual[order].tolist() == samples.tolist()
    assert np.r_[data.y_train, data.y_test][order].tolist() == labels.tolist()
    assert dataset.load_for_prediction(data.schema).X.tolist() == samples.tolist()
    return data


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def test_npy_labels_come_from_a_file_a_column_or_a_field(tmp_path):
    np.save(tmp_path / "X.npy", np.asfortranarray(X))
    np.save(tmp_path / "y.npy", Y)
    assert_loads(tmp_path)
    assert_loads(tmp_path / "X.npy", label_path=str(tmp_path / "y.npy"))
    with pytest.raises(InputError, match=r"only the array 'X'.*dataset\.label_path"):
        Arrays(path=str(tmp_path / "X.npy")).load()
    np.save(tmp_path / "matrix.npy", np.c_[FLAT, Y])
    schema = assert_loads(tmp_path / "matrix.npy", FLAT, label=-1).schema
    unlabelled = Arrays(path=str(tmp_path / "X.npy"), label=-1)
    assert unlabelled.load_for_prediction(schema).X.tolist() == FLAT.tolist()
    records = np.array(list(zip(X, Y, strict=True)), [("X", float, (2, 3)), ("y", int)])
    np.save(tmp_path / "records.npy", records)
    assert_loads(tmp_path / "records.npy")


def test_label_file_of_training_is_not_used_for_new_samples(cli):
    np.save("mes données.npy", X)
    np.save("étiquettes (1).npy", Y)
    np.save("new.npy", X + 0.5)
    options = "dataset=arrays", "backend=numba", "report=false", "workers=1"
    paths = "dataset.path=mes données.npy", "dataset.label_path=étiquettes (1).npy"
    run = cli(*options, *paths, "network.min_showings=0")
    with pytest.raises(SystemExit, match=r"dataset\.label_path to a file"):
        cli(*options, "task=evaluate", f"model={run}/model.npz", "dataset.path=new.npy")


def test_npy_of_objects_is_not_unpickled(tmp_path):
    np.save(tmp_path / "X.npy", X.astype(object))
    with pytest.raises(InputError, match="pickled"):
        Arrays(path=str(tmp_path / "X.npy"), label=-1).load()


@pytest.mark.parametrize(
    ("variables", "samples", "labels"),
    [
        ({"X": X, "y": Y}, X, Y),
        ({"X": np.moveaxis(X, 0, -1), "y": Y[:, None]}, X, Y),
        ({"X": FLAT.T, "y": NAMES[Y]}, FLAT, NAMES[Y]),
        ({"X": sparse.csc_array(FLAT), "y": NAMES[Y].astype(object)}, FLAT, NAMES[Y]),
        ({"set": {"X": X, "y": Y + 1, "class_names": NAMES.astype(object)}}, X, NAMES[Y]),
        ({"XTrain": X[:14], "YTrain": Y[:14], "XTest": X[14:], "YTest": Y[14:]}, X, Y),
    ],
)
def test_matlab_version5_layouts_are_loaded(tmp_path, variables, samples, labels):
    scipy.io.savemat(tmp_path / "data.mat", variables, do_compression=True)
    assert_loads(tmp_path / "data.mat", samples, labels)


def test_square_matlab_matrix_requires_sample_axis(tmp_path):
    square = np.arange(400.0).reshape(20, 20)
    scipy.io.savemat(tmp_path / "data.mat", {"X": square, "y": Y}, format="4")
    with pytest.raises(InputError, match=r"Set dataset\.sample_axis"):
        Arrays(path=str(tmp_path / "data.mat")).load()
    assert_loads(tmp_path / "data.mat", square.T, sample_axis="last")


def test_matlab_version73_keeps_matlab_axis_order():
    assert_loads(MAT73, labels=NAMES[Y])
    assert assert_loads(MAT73, labels=NAMES[Y], features="last").schema["shape"] == [2, 3]
    assert set(Arrays(path=str(MAT73), split="is_odd").load().y_test) == {"thé"}


def test_matlab_version73_sparse_matrix_is_read(tmp_path):
    matrix = sparse.csc_array(FLAT)
    with h5py.File(tmp_path / "data.mat", "w", userblock_size=512) as file:
        file.update({"X/data": matrix.data, "X/ir": matrix.indices.astype("u8"), "y": Y[None]})
        file["X/jc"], file["X"].attrs["MATLAB_sparse"] = matrix.indptr.astype("u8"), 20
    with (tmp_path / "data.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_loads(tmp_path / "data.mat", FLAT)


@pytest.mark.skipif(not MATLAB_DATA.exists(), reason="SciPy is installed without its tests")
@pytest.mark.parametrize("name", ["testhdf5_7.4_GLNX86", "testdouble_7.4_GLNX86"])
def test_files_from_matlab_have_its_shape(name):
    with open_arrays(MATLAB_DATA / f"{name}.mat") as arrays:
        assert np.allclose(arrays["testdouble"].read(), [np.arange(9) * np.pi / 4])
        assert arrays["testdouble"].shape == (1, 9)


def test_matlab_sizes_are_validated_before_reading(tmp_path, monkeypatch):
    path = tmp_path / "data.mat"
    scipy.io.savemat(path, {"X": sparse.csc_array((2 * 10**6, 1000)), "y": Y})
    with pytest.raises(InputError, match=r"takes 16\.0 GB, but the limit"):
        Arrays(path=str(path)).load()
    header = path.read_bytes()[:128]
    for declared, message in (2**31, "but the limit"), (8, "exceeds its declared size"):
        element = zlib.compress(struct.pack("<II", 14, declared) + bytes(1000))
        path.write_bytes(header + struct.pack("<II", 15, len(element)) + element)
        monkeypatch.setattr(limits, "MAX_ARRAY_BYTES", 10**9)
        with pytest.raises(InputError, match=message):
            Arrays(path=str(path)).load()


def test_hdf5_groups_strings_and_compression_are_read(tmp_path):
    parts = {"train/data": X[:14], "test/data": X[14:], "train/target": Y[:14]}
    path = write_hdf5(tmp_path / "usps.h5", **parts, **{"test/target": Y[14:]})
    assert len(assert_loads(path).y_test) == 6
    path = write_hdf5(path, **{"a/b": X, "y": NAMES[Y].tolist(), "X": h5py.SoftLink("/a/b")})
    (tmp_path / "data.h5.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert_loads(tmp_path / "data.h5.gz", labels=NAMES[Y])
    assert_loads(path, labels=NAMES[Y], features="/a/b")
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(InputError, match="cannot be read as HDF5"):
        Arrays(path=str(path)).load()


@pytest.mark.parametrize("kind", ["link", "soft link", "storage", "virtual"])
def test_hdf5_never_reads_another_file(tmp_path, kind):
    other = str(write_hdf5(tmp_path / "other.h5", X=X))
    with h5py.File(write_hdf5(tmp_path / "data.h5", y=Y), "a") as file:
        if kind == "link":
            file["X"] = h5py.ExternalLink(other, "X")
        elif kind == "soft link":
            file["root"], file["X"] = h5py.ExternalLink(other, "/"), h5py.SoftLink("/root/X")
        elif kind == "storage":
            file.create_dataset("X", (20, 6), "u1", external=[(other, 0, 120)])
        else:
            layout = h5py.VirtualLayout(X.shape, X.dtype)
            layout[:] = h5py.VirtualSource(other, "X", X.shape)
            file.create_virtual_dataset("X", layout)
        assert file["X"][()].any()
    message = r"Set dataset\.features" if kind == "soft link" else "'X' is stored in another file"
    with pytest.raises(InputError, match=message):
        Arrays(path=str(tmp_path / "data.h5")).load()


def test_hdf5_declared_size_and_pandas_store_are_rejected(tmp_path):
    with h5py.File(path := write_hdf5(tmp_path / "data.h5", y=Y), "a") as file:
        file.create_dataset("X", (10**5, 10**5), "f8", compression="gzip")
    with pytest.raises(InputError, match=r"takes 80\.0 GB, but the limit"):
        Arrays(path=str(path)).load()
    with h5py.File(path, "a") as file:
        file.create_group("frame").attrs["pandas_type"] = "frame"
    with pytest.raises(InputError, match="pandas HDF store"):
        Arrays(path=str(path)).load()
