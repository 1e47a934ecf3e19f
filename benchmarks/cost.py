"""The time and memory of counting `cost` and of a sweep summary: `python -m benchmarks.cost`."""

import io
import multiprocessing
import resource
from collections.abc import Callable, Iterator
from contextlib import nullcontext, redirect_stdout
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from experiments.common import markdown, publish
from snnexp import networks
from snnexp.analysis.controls import score_controls
from snnexp.analysis.cost.control import count_rate_network
from snnexp.analysis.cost.metrics import build_system_cost, compare_with_control
from snnexp.analysis.cost.network import NetworkCost
from snnexp.analysis.evaluation import Evaluation
from snnexp.backends.choice import Nest, Numba
from snnexp.datasets import Mnist5k
from snnexp.networks.network import BaseNetwork
from snnexp.networks.system import flatten_metrics
from snnexp.tasks.sweeps.summary import write_summary

REPEATS = 3
CLASSIFIERS: list[tuple[str, dict[str, Any], Any, int]] = [
    ("diamond", {"min_showings": 0}, Numba(threads=1), 1000),
    ("diamond", {"min_showings": 0}, Nest(threads=1), 50),
    ("diehl", {}, Numba(threads=1), 1000),
    ("scnn", {"epochs": 1, "min_showings": 0, "n_calibration": 50}, Numba(threads=1), 250),
]
SYSTEMS: dict[str, dict[str, Any]] = {
    "brunel": {"size": 1000, "duration": 500.0},
    "lane": {"episodes": 1},
}
TEXT = f"""
# Overhead of the cost metrics and of a sweep's summary

Written by `python -m benchmarks.cost`. Times are CPU seconds on one thread of an x86-64 machine,
the minimum of {REPEATS} alternating runs with warm compile caches. Memory is the growth of
the peak resident size during one run, in a forked process.

The classifiers are trained on 500 images of `mnist5k`, and their times cover testing only. The
first 250 samples are counted, so the overhead does not grow with a larger test set. For `scnn` it
includes the operations of the rate network.
"""
SUMMARY_TEXT = """
A grid's summary, from the rows of `sweep.csv` to all files, with 5 seeds and every metric of a
classifier varying. It excludes importing Matplotlib and pandas.
"""


def measure_peak_growth(run: Callable[[], object]) -> float:
    """Return the MB by which `run` raises the resident size of a forked process, on Linux."""
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()

    def run_and_report() -> None:
        start = psutil.Process().memory_info().rss
        run()
        results.put((1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start) / 1e6)

    process = context.Process(target=run_and_report)
    process.start()
    process.join()
    if process.exitcode:
        raise RuntimeError(f"The measurement failed with exit code {process.exitcode}.")
    return results.get()


def measure_overhead(name: str, run: Callable[[bool], object]) -> dict[str, object]:
    """Compare `run(False)` with `run(True)`, which counts."""
    seconds = np.zeros((REPEATS, 2))
    megabytes = [measure_peak_growth(partial(run, counts)) for counts in (False, True)]
    for repeat, counts in product(range(REPEATS), range(2)):
        start = process_time()
        run(bool(counts))
        seconds[repeat, counts] = process_time() - start
    plain, counted = seconds.min(axis=0)
    row = {"Run": name, "Without (s)": f"{plain:.2f}", "With (s)": f"{counted:.2f}"}
    row |= {"Without (MB)": f"{megabytes[0]:.0f}", "With (MB)": f"{megabytes[1]:.0f}"}
    print(row, flush=True)
    return dict(row)


def evaluate_classifier(model: Any, X: np.ndarray, y: np.ndarray, counts: bool) -> None:
    Evaluation.from_samples(model, X, y, counts)
    if counts and model.name == "scnn":
        count_rate_network(model, X.reshape(len(X), -1)[: model.shard_size])


def run_system(system: Any, counts: bool) -> None:
    network = NetworkCost()
    with network.measure() if counts else nullcontext():
        system.run()
    build_system_cost(network)


def measure_runs(data: Any) -> Iterator[dict[str, object]]:
    for name, settings, backend, count in CLASSIFIERS:
        model = BaseNetwork.choices[name](backend=Numba(threads=1), workers=1, **settings)
        model.fit(data.X_train, data.y_train).set_params(backend=backend)
        run = partial(evaluate_classifier, model, data.X_test[:count], data.y_test[:count])
        run(False)
        yield measure_overhead(f"`{name}` on {backend.name}, {count:,} samples", run)
    for name, settings in SYSTEMS.items():
        run = partial(run_system, BaseNetwork.choices[name](backend=Numba(threads=1), **settings))
        run(False)
        details = "".join(f", {key}={value:g}" for key, value in settings.items())
        yield measure_overhead(f"`{name}` on numba{details}", run)


def measure_summaries(data: Any) -> Iterator[dict[str, object]]:
    model = networks.DiamondClassifier(backend="numba", n_receptors=20, min_showings=0)
    evaluation = Evaluation.from_split(model.fit(data.X_train, data.y_train), data, True)
    control = score_controls(model, data, None)["non_spiking"]
    cost = compare_with_control(evaluation.cost or {}, control.pop("cost"))
    metrics = evaluation.compute_metrics() | {"cost": cost, "controls": {"non_spiking": control}}
    metrics["seconds"] = dict.fromkeys(("train", "test", "total"), 1.0)
    values = {k: v for k, v in flatten_metrics(metrics) if not isinstance(v, list)}
    rng = np.random.default_rng(0)
    for shape in (1, 2, 5), (10, 10, 5):
        rows = [
            {"job": f"{a}_{b}_{seed}", "a": a, "b": b, "seed": seed, "status": "ok"}
            | {k: v * rng.uniform(0.9, 1) if isinstance(v, float) else v for k, v in values.items()}
            for a, b, seed in np.ndindex(shape)
        ]
        seconds = []
        for _ in range(REPEATS):
            with TemporaryDirectory() as directory, redirect_stdout(io.StringIO()):
                start = process_time()
                write_summary(Path(directory), rows, ["a", "b", "seed"][shape[0] == 1 :])
                seconds.append(process_time() - start)
        yield {"Jobs": len(rows), "Settings": len(rows) // 5, "Time (s)": f"{min(seconds):.1f}"}


if __name__ == "__main__":
    split = Mnist5k(n_train=500).load()
    with threadpool_limits(1):
        runs, summaries = markdown([*measure_runs(split)]), markdown([*measure_summaries(split)])
    publish("cost_overhead", TEXT, runs, SUMMARY_TEXT, summaries)
