"""A backend self-test. It runs in a subprocess, because a broken simulator may crash or hang."""

import signal
import subprocess
import sys
from importlib import import_module
from math import ceil, log

from snnexp.backends.choice import Backend
from snnexp.errors import SnnexpError

TIMEOUT = 300  # s; the first run compiles
CELL_PARAMETERS = {"cm": 1.0, "tau_m": 20.0, "v_rest": -65.0, "v_thresh": -50.0}
SPIKE_TIME = ceil(20 * log(20 / (20 - 15)))  # ms to charge to 15 mV with an asymptote of 20 mV


def run_self_test(name: str) -> str | None:
    """Return a one-line description of the failure, or None if the backend `name` works."""
    command = [sys.executable, "-P", "-m", __name__, name]
    try:
        process = subprocess.run(command, capture_output=True, errors="replace", timeout=TIMEOUT)
    except subprocess.TimeoutExpired:
        return f"The self-test did not finish within {TIMEOUT} s."
    if process.returncode < 0:
        return f"The self-test crashed with {signal.Signals(-process.returncode).name}."
    if process.returncode:
        return process.stderr.strip().rpartition("\n")[2] or f"Exit code {process.returncode}."
    return None


def _simulate_two_neurons(backend: Backend) -> None:
    import_module(f"snnexp.backends.{backend.name}")
    if not backend.parallel:  # a self-test must never contact hardware
        return
    with backend.session(timestep=1.0, seed=0) as sim:
        cells = sim.Population(2, sim.IF_curr_exp(i_offset=[1.0, 0.0], **CELL_PARAMETERS))
        synapse = sim.StaticSynapse(weight=20.0, delay=1.0)
        sim.Projection(cells, cells, sim.FromListConnector([(0, 1)]), synapse)
        cells.record("spikes")
        sim.run(40.0)
        ids, times = cells.take_spikes()
    if times[ids == 0].tolist() != [SPIKE_TIME] or 1 not in ids:
        raise SnnexpError(
            f"Neuron 0 should fire at {SPIKE_TIME} ms and excite neuron 1, "
            f"but neurons {ids.tolist()} fired at {times.tolist()} ms."
        )


if __name__ == "__main__":
    try:
        _simulate_two_neurons(Backend.from_config(sys.argv[1]))
    except Exception as error:
        sys.exit(" ".join(f"{type(error).__name__}: {error}".split()))
