"""`sim` runs a test on every backend. All must implement NEST's semantics."""

import importlib
import os

import numpy as np
import pytest

from snnexp.backends.capabilities import CAPABILITIES
from snnexp.errors import UnsupportedError

SIMULATORS = ["nest", "brian2", "numba", "cuda"]
BACKENDS = ["spinnaker"] if os.environ.get("SNNEXP_BOARD") == "1" else SIMULATORS
MAX_SIMULATED_CELL_STEPS = 20_000  # per test of cuda without a GPU
RELATIVE_STEP_COSTS = {
    "HH_cond_exp": 200,
    "EIF": 10,
    "adex": 10,
}  # by a part of the function's name
BEYOND_FIXED_POINT = ("conductance_psp[spinnaker-inhibitory", "end_writes_files")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Skip what SpiNNaker rejects as unsupported. On the simulators, a rejection is a failure."""
    try:
        return (yield)
    except UnsupportedError as error:
        if getattr(item, "funcargs", {}).get("backend") == "spinnaker":
            pytest.skip(str(error))
        raise


@pytest.fixture
def fixed_point(request, monkeypatch):
    """Widen the test's `assert_allclose` for a board, to 2 % of the expected values' span."""
    if any(name in request.node.name for name in BEYOND_FIXED_POINT):
        request.applymarker(pytest.mark.xfail(reason="beyond the chip's precision"))

    def assert_close(actual, desired, rtol=1e-7, atol=0):
        span = np.nanmax(desired) - np.nanmin(desired)
        np.testing.assert_allclose(actual, desired, max(rtol, 1e-4), max(atol, 0.02 * span))

    monkeypatch.setattr(request.module, "assert_allclose", assert_close, raising=False)


@pytest.fixture
def limit_cuda_simulator(monkeypatch):
    """Skip the rest of a test that is too large for kernels that run in Python."""
    from snnexp.backends.cuda.devices.simulator import Simulator

    cell_steps, run_launch = [], Simulator.launch

    def launch_or_skip(device, variant, launch, grid):
        names = "".join(function.__qualname__ for function in variant.functions)
        cost = max((cost for key, cost in RELATIVE_STEP_COSTS.items() if key in names), default=1)
        cell_steps.append(cost * launch.tile_count * launch.step_count * launch.instance_count)
        if sum(cell_steps) > MAX_SIMULATED_CELL_STEPS:
            pytest.skip("requires a GPU: make test-gpu")
        run_launch(device, variant, launch, grid)

    monkeypatch.setattr(Simulator, "launch", launch_or_skip)


@pytest.fixture
def load(request):
    """Return a function that imports a backend. Brian2 uses NumPy code, to avoid compiling."""
    import_module = importlib.import_module
    original_targets = []

    def load_backend(name):
        module = import_module(f"snnexp.backends.{name}")
        if name == "cuda":
            request.getfixturevalue("limit_cuda_simulator")
        if name == "brian2":
            codegen = import_module("brian2").prefs.codegen
            original_targets.append((codegen, codegen.target))
            codegen.target = "numpy"
        return module

    yield load_backend
    for codegen, target in reversed(original_targets):
        codegen.target = target


@pytest.fixture(params=BACKENDS)
def backend(request):
    if request.param == "spinnaker":
        request.getfixturevalue("fixed_point")
    return request.param


@pytest.fixture
def sim(backend, load):
    module = load(backend)
    module.setup(timestep=0.1)
    yield module
    module.end()


@pytest.fixture
def needs(backend):
    """Return a function that skips the test if the backend lacks any of the features."""

    def skip_without(*features):
        if missing := set(features) - CAPABILITIES[backend]:
            pytest.skip(f"{backend} has no {', '.join(sorted(missing))}")

    return skip_without
