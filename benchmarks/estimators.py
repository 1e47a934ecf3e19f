"""Scaling, calibration and range checks of the estimators: `python -m benchmarks.estimators`."""

import tracemalloc
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn import datasets
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import snnexp
from experiments.common import markdown, publish
from snnexp.datasets import Mnist5k
from snnexp.errors import InputError
from snnexp.networks import Brunel
from snnexp.networks.classifiers.lsm import classifier as lsm
from snnexp.networks.input_range import InputRange
from snnexp.report import figure_file

SCALING = """
# Estimator methods: scaling, calibration and range checks

Written by `python -m benchmarks.estimators`. Times are CPU seconds of one run with warm compile
caches, on one core of a shared two-core x86-64 machine. The backend is numba unless stated.

## Time and memory

The model is `diamond` with 50 receptors on scikit-learn's 8 x 8 digits, resampled with noise. The
`Result` is that of a Brunel network of 500 neurons, and its size is the duration in ms. Memory is
the peak that `tracemalloc` records in a second run. The last column divides the largest input's
values by the middle one's, so 10 is linear growth. Single timings vary by about half.
"""
CALIBRATION = """
## Probability calibration

Each network has its default settings, 1,000 training digits of 8 x 8 pixels and 500 test digits.
"Added time" is the CPU time of the calibration as a fraction of the rest of `fit`. "Confidence" is
the mean highest probability, which equals the accuracy for a calibrated model. The last column is
the test loss after `calibrate_probabilities` on 297 other held-out digits. Guessing gives 2.30.
"""
RANGES = """
## Input range

The range is fitted on half of each data set (4,000 digits of `mnist5k`), and checked on the rest.
"Rejected" counts the unchanged test set and its subsets of one class. The other columns give the
fraction of columns that are rejected when one at a time is multiplied; for digits, all at once.
"""
NETWORKS = [
    "association",
    "diamond",
    "diehl",
    "schmuker",
    "lsm",
    "lsnn",
    "scnn",
    "spikeprop",
    "evolution",
]
FACTORS = 0.001, 0.01, 0.1, 2.54, 10, 100

X, y = datasets.load_digits(return_X_y=True)


def draw_samples(count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    rows = rng.integers(len(y), size=count)
    return X[rows] + rng.random((count, X.shape[1])), y[rows]


def measure_call(call: Callable[[], object]) -> tuple[float, float]:
    """Return the CPU seconds and the peak MB of `call`."""
    start = process_time()
    call()
    seconds = process_time() - start
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def list_cases(directory: Path) -> Iterator[tuple[str, int, Callable[[int], Callable[[], Any]]]]:
    """Yield a name, the usual size, and a function that prepares the call for a size."""
    model = snnexp.DiamondClassifier(backend="numba", workers=1, n_receptors=50, min_showings=0)
    model.fit(*draw_samples(500))

    def bind_method(name: str, uses_labels: bool, *arguments: Any) -> Callable[[int], Any]:
        def prepare_call(count: int) -> Callable[[], Any]:
            data = draw_samples(count)[: 1 + uses_labels]
            return partial(getattr(deepcopy(model), name), *data, *arguments)

        return prepare_call

    def prepare_range_check(count: int) -> Callable[[], Any]:
        samples, input_range = draw_samples(count)[0], model.input_range_
        return lambda: (
            input_range.validate_columns(samples, []),
            input_range.find_outliers(samples),
        )

    def run_brunel(duration: int) -> Any:
        return Brunel(backend="numba", size=500, duration=float(duration), transient=0.0).run()

    def prepare_stored_figures(duration: int) -> Callable[[], Any]:
        calls = run_brunel(duration).build_report()._load_figure_calls()
        figure_file.write_figure_calls(directory / figure_file.FILE_NAME, calls)
        (directory / "metrics.json").write_text("{}")
        return lambda: snnexp.load_run(directory).plot()

    for name in "predict", "decision_function", "predict_proba", "transform":
        yield name, 500, bind_method(name, False)
    for name in "calibrate_probabilities", "partial_fit", "continue_fit", "build_report":
        yield name, 500, bind_method(name, True)
    yield "compare_backends", 30, bind_method("compare_backends", True, ["numba", "nest"])
    yield "to_neo", 10, bind_method("to_neo", False)
    yield "InputRange.fit", 10_000, lambda n: partial(InputRange.fit, draw_samples(n)[0], 64)
    yield "range check", 10_000, prepare_range_check
    yield "Result.to_neo", 500, lambda duration: run_brunel(duration).to_neo
    yield "Result.build_report", 500, lambda duration: run_brunel(duration).build_report
    yield "load_run().plot", 500, prepare_stored_figures


def measure_scaling() -> Iterator[dict[str, Any]]:
    with TemporaryDirectory() as directory:
        for name, size, prepare_call in list_cases(Path(directory)):
            sizes = size // 10, size, 10 * size
            prepare_call(sizes[0])()  # imports and loads kernels
            seconds, peaks = np.transpose([measure_call(prepare_call(n)) for n in sizes])
            growth = seconds[2] / seconds[1], peaks[2] / peaks[1]
            yield {
                "Method": f"`{name}`",
                "Sizes": " / ".join(f"{n:,}" for n in sizes),
                "Seconds": " / ".join(f"{value:.3f}" for value in seconds),
                "Peak MB": " / ".join(f"{value:.1f}" for value in peaks),
                "Growth of time, memory": ", ".join(f"{ratio:.1f}" for ratio in growth),
            }


def measure_calibration(name: str, backend: str = "numba") -> dict[str, Any]:
    images, durations = X.reshape(-1, 8, 8), []
    X_train, X_rest, y_train, y_rest = train_test_split(images, y, train_size=1000, random_state=0)
    X_test, y_test = X_rest[:500], y_rest[:500]
    model = snnexp.preset(name, backend=backend, workers=1)

    def patch_timer(owner: Any, attribute: str) -> Any:
        function = getattr(owner, attribute)

        def time_call(*arguments: Any) -> Any:
            start, result = process_time(), function(*arguments)
            durations.append(process_time() - start)
            return result

        return patch.object(owner, attribute, time_call)

    warm_up = {} if name == "lsm" else {"epochs": 1, "min_showings": 0}
    deepcopy(model).set_params(**warm_up).fit(X_train[:40], y_train[:40])
    with (
        patch_timer(type(model), "_calibrate_after_training"),
        patch_timer(lsm, "predict_left_out"),
    ):
        start = process_time()
        model.fit(X_train, y_train)
        seconds = process_time() - start
    probabilities = model.set_params(backend="numba").predict_proba(X_test)
    held_out = model.calibrate_probabilities(X_rest[500:], y_rest[500:]).predict_proba(X_test)
    return {
        "Network": f"`{name}`" + (f" on {backend}" if backend != "numba" else ""),
        "`fit` (s)": f"{seconds:.1f}",
        "Added time": f"{sum(durations) / (seconds - sum(durations)):.1%}",
        "Accuracy": f"{np.mean(probabilities.argmax(axis=1) == y_test):.1%}",
        "Confidence": f"{probabilities.max(axis=1).mean():.1%}",
        "Log loss": f"{log_loss(y_test, probabilities):.3f}",
        "With held-out calibration": f"{log_loss(y_test, held_out):.3f}",
    }


def is_rejected(input_range: InputRange, samples: np.ndarray) -> bool:
    try:
        input_range.validate_columns(samples, [])
    except InputError:
        return True
    return False


def measure_ranges() -> Iterator[dict[str, Any]]:
    mnist, splits = Mnist5k().load(), {}
    for name in "iris", "wine", "breast_cancer":
        values, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
        splits[name] = values[::2], values[1::2], labels[1::2], np.eye(values.shape[1], dtype=bool)
    for name, shape in ("mnist5k, as images", (28, 28)), ("mnist5k, as a table", (784,)):
        train, test = (part.reshape(-1, *shape) for part in (mnist.X_train, mnist.X_test))
        splits[name] = train, test, mnist.y_test, [True]
    for name, (train, test, labels, masks) in splits.items():
        input_range = InputRange.fit(train, train.shape[-1])
        subsets = [test, *(test[labels == label] for label in np.unique(labels))]
        row = {
            "Data": name,
            "Marked rows": f"{np.sum(input_range.find_outliers(test) >= 0)} of {len(test):,}",
            "Rejected": f"{sum(is_rejected(input_range, s) for s in subsets)} of {len(subsets)}",
        }
        for factor in FACTORS:
            hits = [is_rejected(input_range, test * np.where(mask, factor, 1)) for mask in masks]
            row[f"x {factor:g}"] = f"{np.mean(hits):.0%}"
        yield row


def collect_rows(rows: Iterator[dict[str, Any]]) -> str:
    """Return the table of `rows`, and print each one as progress."""
    return markdown([print(row, flush=True) or row for row in rows])


if __name__ == "__main__":
    ranges = collect_rows(measure_ranges())
    variants = [*((name, "numba") for name in NETWORKS), ("diamond", "nest")]
    calibration = collect_rows(measure_calibration(*variant) for variant in variants)
    scaling = collect_rows(measure_scaling())
    publish("estimators", SCALING, scaling, CALIBRATION, calibration, RANGES, ranges)
