"""What building a projection costs: `python -m benchmarks.connectors`."""

import tracemalloc
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

import numpy as np

import snnexp.backends.numba as sim
from experiments.common import markdown, publish

SIZES = 1000, 4000  # cells
DEGREE = 250
PROJECTION_COUNT, VIEW_SIZE, CELL_COUNT = 5000, 5, 2000
TEXT = f"""
# What building a projection costs

Written by `python -m benchmarks.connectors`. One projection connects a population of
{SIZES[0]:,} / {SIZES[1]:,} cells to itself, with about {DEGREE} synapses per cell (all-to-all and
one-to-one have their own counts). The figures are the CPU time and the peak of allocated memory
(`tracemalloc`, in a second pass) per synapse, until every synapse is listed; the engine's own
tables are not included. "Seeded" passes `NumpyRNG(1)`, which gives PyNN's own connections.
Weights and delays are constant unless the row says otherwise.

The time per synapse grows with the population wherever one number is drawn per pair of cells:
for a probability that varies by pair, and, if seeded, for a fixed probability or a fixed degree
without replacement.
"""
VIEWS_TEXT = f"""
## Many small projections

{PROJECTION_COUNT:,} calls of `connect()` between views of {VIEW_SIZE} of {CELL_COUNT:,} firing
cells, against one projection of the same synapses. CPU time in µs, on one thread, with a step of
0.1 ms. Brian2 uses its NumPy target.
"""


def list_rows(size: int) -> np.ndarray:
    pairs = np.random.default_rng(0).integers(size, size=(size * DEGREE, 2))
    return np.column_stack([pairs, np.full((len(pairs), 2), (0.1, 1.0))])


def build_file_connector(size: int, directory: Path) -> Any:
    if not (path := directory / f"{size}.txt").exists():
        np.savetxt(path, list_rows(size), "%g")
    return sim.FromFileConnector(str(path))


def build_clipped_parameters(rng: Any) -> dict[str, Any]:
    """Return the cortical microcircuit's distributions."""
    return {
        "weight": sim.RandomDistribution("normal_clipped", (0.1, 0.01, 0.0, np.inf), rng=rng),
        "delay": sim.RandomDistribution("normal_clipped", (1.5, 0.75, 0.1, np.inf), rng=rng),
    }


def build_cases(cells: Any, rng: Any, directory: Path) -> dict[str, Callable[[], tuple[Any, dict]]]:
    """Return, by name, a function that returns a connector and the parameters that vary."""
    size, total, p = cells.size, cells.size * DEGREE, DEGREE / cells.size
    sparse = sim.FixedProbabilityConnector(p, rng=rng)
    connectors = {
        "AllToAll": lambda: sim.AllToAllConnector(),
        "OneToOne": lambda: sim.OneToOneConnector(),
        "Array": lambda: sim.ArrayConnector(
            ~np.tri(size, k=-1, dtype=bool) & np.tri(size, k=DEGREE, dtype=bool)
        ),
        "FromList": lambda: sim.FromListConnector(list_rows(size)),
        "FromFile": lambda: build_file_connector(size, directory),
        "Clone": lambda: sim.CloneConnector(sim.Projection(cells, cells, sparse)),
        "FixedProbability": lambda: sparse,
        "FixedProbability, NoMutual": lambda: sim.FixedProbabilityConnector(
            2 * p, "NoMutual", rng=rng
        ),
        "FixedNumberPre": lambda: sim.FixedNumberPreConnector(DEGREE, rng=rng),
        "FixedNumberPre, with replacement": lambda: sim.FixedNumberPreConnector(
            DEGREE, True, True, rng=rng
        ),
        "FixedNumberPost": lambda: sim.FixedNumberPostConnector(DEGREE, rng=rng),
        "FixedNumberPost, with replacement, no self-connections": lambda: (
            sim.FixedNumberPostConnector(DEGREE, False, True, rng=rng)
        ),
        "FixedTotalNumber": lambda: sim.FixedTotalNumberConnector(total, rng=rng),
        "FixedTotalNumber, without replacement": lambda: sim.FixedTotalNumberConnector(
            total, True, False, rng=rng
        ),
        "DistanceDependent": lambda: sim.DistanceDependentProbabilityConnector(
            f"exp(-d / {DEGREE / 2})", rng=rng
        ),
        "DisplacementDependent (an IndexBased)": lambda: (
            sim.DisplacementDependentProbabilityConnector(
                lambda d: 0.5 * (abs(d[0]) < DEGREE), rng=rng
            )
        ),
    }
    cases: dict[str, Any] = {name: lambda f=f: (f(), {}) for name, f in connectors.items()}
    return cases | {
        "FixedTotalNumber, clipped normal weights and delays": lambda: (
            connectors["FixedTotalNumber"](),
            build_clipped_parameters(rng),
        ),
        "FixedProbability, distance-dependent delays": lambda: (sparse, {"delay": "0.2 + d / 200"}),
    }


def measure_projection(cells: Any, connector: Any, parameters: dict) -> tuple[float, int]:
    """Return the CPU seconds and the number of synapses."""
    synapse, start = sim.StaticSynapse(**{"weight": 0.1, "delay": 1.0} | parameters), process_time()
    connections = sim.Projection(
        cells, cells, connector, synapse, None, "excitatory"
    ).spec.connections
    sim.simulator.state.network.projections.clear()
    return process_time() - start, connections.synapse_count


def measure_connectors(directory: Path) -> list[dict[str, str]]:
    results: dict[str, dict[str, list[str]]] = {}
    for mode, rng in ("unseeded", None), ("seeded", sim.NumpyRNG(1)):
        for size in SIZES:
            sim.setup(timestep=0.1)
            cells = sim.Population(size, sim.IF_curr_exp())
            for name, build_case in build_cases(cells, rng, directory).items():
                times, sizes = (
                    results.setdefault(name, {}).setdefault(f"{unit}, {mode}", [])
                    for unit in ("ns", "Bytes")
                )
                if rng and not name.startswith(("Fixed", "Dis")):
                    continue
                seconds, count = measure_projection(cells, *build_case())
                case = build_case()
                tracemalloc.start()
                measure_projection(cells, *case)
                times.append(f"{1e9 * seconds / count:,.0f}")
                sizes.append(f"{tracemalloc.get_traced_memory()[1] / count:.0f}")
                tracemalloc.stop()
    return [
        {"Connector": name} | {column: " / ".join(values) for column, values in columns.items()}
        for name, columns in results.items()
    ]


def measure_views(backend: str, is_divided: bool) -> dict[str, str]:
    options = {"numba": {"threads": 1}, "brian2": {"target": "numpy"}}.get(backend, {})
    starts = np.random.default_rng(0).integers(CELL_COUNT - VIEW_SIZE, size=(PROJECTION_COUNT, 2))
    module = import_module(f"snnexp.backends.{backend}")
    module.setup(timestep=0.1, **options)
    cell_type = module.IF_curr_exp(i_offset=np.linspace(0.7, 1.2, CELL_COUNT))
    cells = module.Population(CELL_COUNT, cell_type)
    cells.record("spikes")
    times = [process_time()]
    if is_divided:
        for i, j in starts.tolist():
            module.connect(cells[i : i + VIEW_SIZE], cells[j : j + VIEW_SIZE], 0.002, 1.0)
    else:
        pairs = starts[:, None] + np.indices((VIEW_SIZE, VIEW_SIZE)).reshape(2, -1).T
        synapse = module.StaticSynapse(weight=0.002, delay=1.0)
        module.Projection(cells, cells, module.FromListConnector(pairs.reshape(-1, 2)), synapse)
    times.append(process_time())
    for durations in [1.0], [500.0], [0.1] * 100:
        for duration in durations:
            module.run(duration)
        times.append(process_time())
    spike_count = len(cells.take_spikes().ids)
    module.end()
    connect, build, step, run = (
        1e6 * np.diff(times) / (PROJECTION_COUNT, PROJECTION_COUNT, 5000, 100)
    )
    return {
        "Backend": backend,
        "Projections": f"{PROJECTION_COUNT if is_divided else 1:,}",
        "Connecting, per pair of views": f"{connect:,.0f}",
        "First run, per pair of views": f"{build:,.0f}",
        "One step": f"{step:,.1f}",
        "A run of one step": f"{run:,.0f}",
        "Spikes": f"{spike_count:,}",
    }


def main() -> None:
    with TemporaryDirectory() as directory:
        connectors = measure_connectors(Path(directory))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of connect()
        measure_views("numba", False)  # loads the kernels
        views = [measure_views(b, d) for b in ("numba", "nest", "brian2") for d in (False, True)]
    publish("connectors", TEXT, markdown(connectors), VIEWS_TEXT, markdown(views))


if __name__ == "__main__":
    main()
