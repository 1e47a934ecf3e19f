"""Every network, backend and task on a small and a large input: `python -m benchmarks.survey`.

It resumes. Delete results/runs/survey to measure again.
"""

import gc
import json
import os
import subprocess
import sys
import traceback
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import nir
import numba
import numpy as np
from hydra.core.utils import env_override

from experiments.common import COMMAND, RUNS, markdown, publish
from snnexp import preset
from snnexp.datasets import Mnist5k
from snnexp.networks.network import BaseNetwork
from snnexp.tasks.cli import main
from snnexp.tasks.cores import limit_cores
from snnexp.utils.hashing import compute_hash

DIRECTORY = RUNS / "survey"
DATA = os.path.relpath(DIRECTORY)  # so that no space in a parent's name splits an override
GROWTH = {"nest": 16, "brian2": 16, "numba": 40}  # of the job, from the small input to the large
PRELOADED = ["tasks.fit", "tasks.system"]
PRELOADED += [f"networks.classifiers.{name}.training" for name in ("lsnn", "scnn")]

SAMPLES = "dataset.n_train={n} dataset.n_test={n} network.min_showings=0"
DIGITS = f"{SAMPLES} network.epochs=1"
TWO_DIGITS = f"{DIGITS} dataset.classes=[0,1]"
SERIES = f"{DIGITS} dataset=arrays dataset.path={DATA}/series.npz"
SPIKES = f"dataset=arrays dataset.path={DATA}/spikes.npz"
EVENTS = f"dataset=events dataset.path={DATA}/events.bin dataset.pool=6 dataset.duration={{n}}"
SMALL_MICROCIRCUIT = "network.neuron_scale=0.02 network.indegree_scale=0.1 network.transient=0"
NETWORKS = {  # the overrides, and the small input's n
    "association": (DIGITS, 20),
    "braitenberg": ("network.episodes={n}", 1),
    "brunel": ("network.size=100 network.transient=0 network.duration={n}", 10),
    "conditioning": ("network.pairings={n}", 10),
    "diamond": (DIGITS, 20),
    "diamond_best": (DIGITS, 20),
    "diamond_demo": (TWO_DIGITS, 4),
    "diamond_paper": (TWO_DIGITS, 4),
    "diehl": (DIGITS, 10),
    "diehl_best": (f"{TWO_DIGITS} network.n_neurons=200", 4),
    "diehl_paper": (TWO_DIGITS, 4),
    "diehl_timing": (TWO_DIGITS, 4),
    "evolution": (SERIES, 10),
    "grasp": ("network.episodes={n} dataset.n_train=6", 2),
    "lane": ("network.episodes=1 network.time_limit={n}", 1000),
    "lsm": (SERIES, 10),
    "lsm_forecast": (EVENTS, 400),
    "lsm_paper": (SERIES, 4),
    "lsnn": (SERIES, 20),
    "masquelier": ("network.seconds={n}", 3),
    "microcircuit": (f"{SMALL_MICROCIRCUIT} network.duration={{n}}", 10),
    "nef": ("network.duration={n}", 500),
    "nef_integrator": ("network.duration={n}", 500),
    "nef_oscillator": ("network.duration={n}", 500),
    "nir": (f"{SAMPLES} network.path={DATA}/graph.nir {SPIKES}", 20),
    "rate_table": ("network.duration={n}", 200),
    "reward": ("network.trials={n} network.test_trials={n}", 10),
    "schmuker": (DIGITS, 20),
    "schmuker_best": (DIGITS, 20),
    "schmuker_paper": (TWO_DIGITS, 4),
    "scnn": (TWO_DIGITS, 5),
    "scnn_thesis": (TWO_DIGITS, 5),
    "scnn_tissue": (TWO_DIGITS, 5),
    "script": (f"network.path={DATA}/script.py +network.parameters.DURATION={{n}}", 100),
    "spikeprop": (SERIES, 20),
    "spikeprop_paper": (SERIES, 5),
    "synfire": ("network.n_groups={n} network.spreads=[0] network.trials=1", 3),
    "window": ("network.reach={n}", 30),
}
NO_DEFAULTS = ("evolution", "lsm_forecast", "nir", "script")  # for small tables, or need a file
SCRIPT = """
import pyNN.nest as sim
DURATION = 100
sim.setup(timestep=0.1)
cells = sim.Population(1000, sim.IF_curr_exp(i_offset=1.0))
sim.Projection(cells, cells, sim.FixedProbabilityConnector(0.1), sim.StaticSynapse(weight=0.001))
cells.record("spikes")
sim.run(DURATION)
"""
MODEL = f"model={DATA}/model/model.npz"
TASKS = {
    "fit, with its report": (f"backend=numba {DIGITS}", 100),
    "fit, report=false": (f"backend=numba {DIGITS} report=false", 100),
    "evaluate": (f"task=evaluate {MODEL} dataset.n_test={{n}}", 100),
    "predict": (f"task=predict {MODEL} dataset=mnist5k dataset.n_test={{n}}", 100),
    "compare": (f"task=compare {MODEL} dataset.n_test={{n}}", 20),
    "sweep": (f"-m backend=numba {DIGITS.format(n=100)} report=false seed=range({{n}})", 2),
    "SpiNNaker check": ("backend=spinnaker backend.virtual=true network.n_receptors={n}", 50),
}
TEXT = """
# A survey of time and memory

Written by `python -m benchmarks.survey`, from one run of each case on one core. Times are CPU
seconds. A cell gives the small input, then the large one. benchmarks/survey.py has their settings.
The machine is a virtual one, whose speed drifts by a quarter or more from hour to hour.

## Networks

`snnexp network=NAME report=false`, with warm compile caches and without the imports, which the
next tables include. Memory is the peak, less what the imports take. The large job is 16 times the
small one on NEST and Brian2, and 40 times on numba. **Bold** marks a large job that costs over 2.5
times as much as one of half its size; where the small job costs nearly as much, that shows little.
Diamond, Schmuker and association place up to a receptor a sample, so there the network grows too.
The last column is the whole command with every default, on numba: the report is included, and a
classifier learns 4,000 digits and is tested on 1,000.
"""
TASKS_TEXT = """
## Tasks

Whole commands for `network=diamond`, and the peak of their largest process. The large job is 4
times the small one. The last rows leave out the imports, and call `fit` and `predict` from Python.
"""
START_TEXT = """
## Starting

Whole commands. The first run finds no compiled code in the caches, and the next one does.
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(name: str, work: Callable[[], object], warm_up: bool = False) -> Cost | None:
    """The cost of `work` in a fork of this process, or None if snnexp rejects it."""
    path = DIRECTORY / f"{compute_hash(name)[:12]}.json"
    for _ in range(0 if path.exists() else 1 + warm_up):
        print(name, flush=True)
        if not (child := os.fork()):
            _work_and_exit(work, path)
        if os.waitpid(child, 0)[1]:
            sys.exit(f"That failed. {DIRECTORY / 'log.txt'} says why.")
    found = json.loads(path.read_text())
    return found and Cost(*found)


def _work_and_exit(work: Callable[[], object], path: Path) -> None:
    try:
        with (DIRECTORY / "log.txt").open("w") as log:
            for descriptor in (1, 2):
                os.dup2(log.fileno(), descriptor)
        imports = getrusage(RUSAGE_SELF).ru_maxrss
        rejected = work() == "rejected"
        own, children = getrusage(RUSAGE_SELF), getrusage(RUSAGE_CHILDREN)
        seconds = sum(usage.ru_utime + usage.ru_stime for usage in (own, children))
        peak = children.ru_maxrss if children.ru_utime > own.ru_utime else own.ru_maxrss - imports
        path.write_text(json.dumps(None if rejected else Cost(seconds, peak / 1000)))
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


def _build_arguments(overrides: str, directory: object) -> list[str]:
    return [
        *overrides.split(),
        "workers=1",
        *(f"hydra.{k}.dir='{directory}'" for k in ("run", "sweep")),
    ]


def run_command(overrides: str, directory: Path | None = None) -> None:
    with TemporaryDirectory() as scratch:
        subprocess.run([*COMMAND, *_build_arguments(overrides, directory or scratch)], check=True)


def run_with_size(template: str, n: int) -> None:
    run_command(template.format(n=n))


def run_in_process(overrides: str) -> str:
    with TemporaryDirectory() as scratch:
        sys.argv[1:] = _build_arguments(overrides, scratch)
        try:
            main()
        except SystemExit as error:
            if "cannot run" not in str(error):
                raise
            return "rejected"
    return "done"


def run_estimator(backend: str, n: int) -> None:
    data = Mnist5k(n_train=n, n_test=n).load()
    model = preset("diamond", backend=backend, min_showings=0, workers=1)
    model.fit(data.X_train, data.y_train).predict(data.X_test)


def format_costs(small: Cost | None, half: Cost | None, large: Cost | None) -> list[str]:
    """Seconds and megabytes."""
    if not (small and half and large):
        return ["rejected", ""]
    return [
        ("**{}**" if c > 2.5 * b else "{}").format(f"{a:.{digits}f}, {c:,.{digits}f}")
        for a, b, c, digits in zip(small, half, large, (1, 0), strict=True)
    ]


def build_network_row(network: str) -> dict[str, str]:
    (template, n), row = NETWORKS[network], {"Network": network}
    for backend, growth in GROWTH.items():
        costs = []
        for size in (n, growth * n // 2, growth * n):
            overrides = f"network={network} backend={backend} report=false {template}"
            overrides = overrides.format(n=size)
            costs.append(measure(overrides, partial(run_in_process, overrides), warm_up=size == n))
        row[f"{backend}, s"], row[f"{backend}, MB"] = format_costs(*costs)
    if network in BaseNetwork.choices and network not in NO_DEFAULTS:
        default: Any = measure(network, partial(run_command, f"network={network} backend=numba"))
        return row | {"Defaults, s": f"{default.seconds:.1f}"}
    return row | {"Defaults, s": ""}


def build_task_rows() -> list[dict[str, str]]:
    run_command(f"backend=numba {DIGITS.format(n=400)} report=false", DIRECTORY / "model")
    return [
        build_task_row(task, partial(run_with_size, template), n)
        for task, (template, n) in TASKS.items()
    ]


def build_task_row(task: str, work: Callable[[int], None], n: int) -> dict[str, str]:
    small, large = (measure(f"{task}, {size}", partial(work, size)) for size in (n, 4 * n))
    return dict(
        zip(("Task", "Seconds", "MB"), (task, *format_costs(small, large, large)), strict=True)
    )


def build_start_row(overrides: str) -> dict[str, str]:
    directory = DIRECTORY / f"caches_{compute_hash(overrides)[:12]}"
    row = {"Command": f"`{overrides}`"}
    with env_override(dict.fromkeys(("NUMBA_CACHE_DIR", "CYTHON_CACHE_DIR"), str(directory))):
        for run in ("First run", "Next run"):
            cost: Any = measure(f"{run}: {overrides}", partial(run_command, overrides))
            row[f"{run}, s"] = f"{cost.seconds:.1f}"
    return row


def write_inputs() -> None:
    """Write noisy series, events of a moving bar, random spikes, a NIR graph and a script."""
    DIRECTORY.mkdir(parents=True, exist_ok=True)
    rng, y = np.random.default_rng(0), np.arange(5000) % 2
    X = rng.random((2, 8, 4))[y] + 0.3 * rng.random((len(y), 8, 4))
    np.savez(DIRECTORY / "series.npz", X=X, y=y)
    times = np.sort(rng.integers(2**23, size=200_000))  # µs, in N-MNIST's 23 bits
    columns, rows = times // 20_000 % 34, rng.integers(34, size=len(times))
    events = np.c_[columns, rows, times >> 16 | times % 2 << 7, times >> 8, times]
    events.astype(np.uint8).tofile(DIRECTORY / "events.bin")
    np.savez(DIRECTORY / "spikes.npz", X=rng.random((len(y), 50, 40)) < 0.1, y=y)
    nodes = []
    for shape in (100, 40), (2, 100):
        ones = np.ones(shape[0])
        nodes += [nir.Linear(rng.normal(0, 0.3, shape)), nir.IF(ones, ones)]
    nir.write(DIRECTORY / "graph.nir", nir.NIRGraph.from_list(*nodes))
    (DIRECTORY / "script.py").write_text(SCRIPT)


def preload() -> None:
    for module in (*PRELOADED, *(f"backends.{backend}" for backend in GROWTH)):
        import_module(f"snnexp.{module}")
    import_module("torch._dynamo")  # as PyTorch's optimisers do
    numba.njit("void()")(lambda: None)  # which loads the rest of Numba
    gc.freeze()


if __name__ == "__main__":
    with limit_cores(1):
        write_inputs()
        tasks = build_task_rows()  # first, as a command's peak is never below this process's size
        preload()
        tasks += [
            build_task_row(f"Python, {name}", partial(run_estimator, name), 50) for name in GROWTH
        ]
        networks = list(map(build_network_row, NETWORKS))
        small = "network=diamond dataset=iris network.min_showings=0 report=false"
        starts = ["--help", "task=doctor", *(f"{small} backend={backend}" for backend in GROWTH)]
        tables = map(markdown, (networks, tasks, list(map(build_start_row, starts))))
    texts = zip((TEXT, TASKS_TEXT, START_TEXT), tables, strict=True)
    publish("survey", *(part for pair in texts for part in pair))
