"""Import and memory behaviour of the two backends that wrap an external simulator."""

import gc
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

from snnexp.errors import UnsupportedError
from tests.support.plastic_projection import build_plastic_projection


@pytest.fixture(params=["nest", "brian2"])
def backend(request):
    return request.param


def test_import_prints_and_compiles_nothing(backend, tmp_path):
    for name in ("nest-config", "cmake", "gcc", "g++"):
        tool = tmp_path / name
        tool.write_text(f"#!/bin/sh\necho {name} >> {tmp_path}/called\n")
        tool.chmod(0o755)
    script = f"import sys, snnexp.backends.{backend}; assert sys.excepthook is sys.__excepthook__"
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    assert not (tmp_path / "called").exists()


def test_large_plastic_matrix_keeps_its_layout(sim):
    weights = np.random.default_rng(0).random((784, 400)) / 1000
    projection = build_plastic_projection(sim, 784, 400, weight=weights)
    sim.run(1.5)
    assert_allclose(projection.get_weights(), weights)


def test_previous_network_is_released(sim):
    projection = build_plastic_projection(sim, 2, 2)
    sim.run(1)
    handle = weakref.ref(projection.handle)
    sim.end()
    assert_allclose(projection.get_weights(), 0.5)
    sim.setup()
    gc.collect()
    assert handle() is None
    with pytest.raises(UnsupportedError, match="no longer"):
        projection.get_weights()
    population = weakref.ref(projection.pre)
    del projection
    gc.collect()
    assert population() is None
