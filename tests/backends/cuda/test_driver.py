"""The errors for a missing GPU or driver, and the records' encoding, with a mock driver."""

from types import SimpleNamespace

import numpy as np
import pytest

from snnexp.backends.choice import Cuda
from snnexp.backends.cuda.kernels.records import (
    Group,
    Launch,
    ReleaseSites,
    Table,
    get_field_kinds,
)
from snnexp.errors import SnnexpError

driver = pytest.importorskip("cuda.bindings.driver")
gpu_module = pytest.importorskip("snnexp.backends.cuda.devices.gpu")
SUCCESS = driver.CUresult.CUDA_SUCCESS


def raise_missing_library():
    raise RuntimeError("Failed to dlopen libcuda.so.1")


@pytest.mark.parametrize(
    ("get_version", "message"),
    [
        (raise_missing_library, "found no NVIDIA driver. Use backend=numba"),
        (lambda: (SUCCESS, 12040), "for CUDA 13 .* this one supports CUDA 12.4"),
    ],
)
def test_unusable_driver_is_reported_on_load(monkeypatch, get_version, message):
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "0")
    monkeypatch.setattr(driver, "cuDriverGetVersion", get_version)
    with pytest.raises(SnnexpError, match=message):
        Cuda().load()


def test_load_leaves_cuda_uninitialized_for_the_forks_of_a_sweep(monkeypatch):
    calls = []
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "0")
    monkeypatch.setattr(driver, "cuDriverGetVersion", lambda: (SUCCESS, 13000))
    monkeypatch.setattr(driver, "cuInit", calls.append)
    Cuda().load()
    assert not calls


@pytest.mark.parametrize(
    ("status", "message"), [("NO_DEVICE", "no usable GPU"), ("NOT_INITIALIZED", "forked after")]
)
def test_failed_initialization_names_the_cause(monkeypatch, status, message):
    monkeypatch.setattr(driver, "cuDriverGetVersion", lambda: (SUCCESS, 13000))
    monkeypatch.setattr(
        driver, "cuInit", lambda _: (getattr(driver.CUresult, f"CUDA_ERROR_{status}"),)
    )
    with pytest.raises(SnnexpError, match=message):
        gpu_module.Gpu()


def test_encoded_records_locate_nested_lists_and_team_copies():
    def get_field(words, start, record_class, name):
        return words[start + list(get_field_kinds(record_class)).index(name)]

    buffer = SimpleNamespace(memory=SimpleNamespace(address=4096), team_stride=256)
    tables = [Table(), Table(release_sites=[ReleaseSites(dt=0.5, a=buffer)])]
    lists = {"groups": [Group()], "tables": tables, "restores": []}
    launch = Launch(**dict.fromkeys(get_field_kinds(Launch), 0) | lists)
    words = gpu_module.encode_records(launch, 3)[2]
    table = get_field(words, 0, Launch, "tables") + len(get_field_kinds(Table))
    sites = table + get_field(words, table, Table, "release_sites")
    assert get_field(words, sites, ReleaseSites, "dt").view(np.float64) == 0.5
    assert get_field(words, sites, ReleaseSites, "a") == 4096 + 2 * 256
