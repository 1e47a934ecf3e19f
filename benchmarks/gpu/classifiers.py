"""One step for one classifier: `python -m benchmarks.gpu.classifiers STEP MODEL DIRECTORY [MNIST]`.

`train` saves the model and comes first. `numba`, `cuda` and `snntorch` each test it on MNIST.
"""

import sys
from functools import partial
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

import numpy as np
from filelock import FileLock
from threadpoolctl import threadpool_limits

import snnexp
from benchmarks.gpu.cases import write_result
from snnexp.backends.choice import Cuda, Numba
from snnexp.backends.cuda.engine import CudaEngine
from snnexp.backends.numba.engine import NumbaEngine
from snnexp.datasets import Mnist

TRAINING_COUNT = 3000  # digits; enough for typical activity, and not for the best accuracy
MODELS = {
    "diehl": snnexp.DiehlClassifier,
    "diamond": snnexp.DiamondClassifier,
    "schmuker": snnexp.SchmukerClassifier,
    "diehl6400": partial(
        snnexp.DiehlClassifier, n_neurons=6400, anneal=3.0, samples_per_build=10_000
    ),
    "scnn": partial(snnexp.SpikingCNNClassifier, epochs=5, baseline=False),
}
CPU_TEST_COUNT = 2500  # the first test digits; one network build of the largest model
WARM_UP_COUNT = 4
SNNTORCH_BATCH_SIZES = 1000, 2500, 10_000


def measure_predictions(model, X: np.ndarray, engine_class: type) -> tuple[dict, np.ndarray]:
    """Return the seconds of `predict`, and those of them in the engine's `run`."""
    model.predict(X[:WARM_UP_COUNT])  # compiles
    run_seconds, run_engine = [], engine_class.run

    def run_timed(engine, step_count: int) -> None:
        start = perf_counter()
        run_engine(engine, step_count)
        run_seconds.append(perf_counter() - start)

    with patch.object(engine_class, "run", run_timed):
        start = perf_counter()
        predictions = model.predict(X)
        return {"total": perf_counter() - start, "simulate": sum(run_seconds)}, predictions


def measure_snntorch(model, X: np.ndarray) -> tuple[dict, np.ndarray]:
    """Time the stimulus alone, with the input spikes on the GPU, at the best batch size."""
    from benchmarks.scnn import input_frames, peer, run_peer

    net, frames, seconds = peer(model).cuda(), input_frames(model, X).cuda(), {}
    for batch_size in SNNTORCH_BATCH_SIZES * 2:  # the first pass warms up
        start = perf_counter()
        predictions = run_peer(net, frames, batch_size, len(model.classes_))
        seconds[batch_size] = perf_counter() - start
    batch_size = min(seconds, key=seconds.get)
    return {"simulate": seconds[batch_size], "batch_size": batch_size}, predictions


def run_step(step: str, name: str, directory: Path, mnist_path: str | None = None) -> None:
    data, path = Mnist(path=mnist_path).load(), directory / f"{name}.npz"
    if step == "train":
        model = MODELS[name](backend="numba", workers=1)
        model.fit(data.X_train[:TRAINING_COUNT], data.y_train[:TRAINING_COUNT]).save(path)
        return
    load_model = partial(snnexp.SpikingClassifier.load, path, workers=1)
    if step == "numba":
        with threadpool_limits(1):
            model, X = load_model(backend=Numba(threads=1)), data.X_test[:CPU_TEST_COUNT]
            result, predictions = measure_predictions(model, X, NumbaEngine)
    else:
        with FileLock(directory / "gpu.lock"):
            if step == "cuda":
                model = load_model(backend=Cuda())
                result, predictions = measure_predictions(model, data.X_test, CudaEngine)
            else:
                result, predictions = measure_snntorch(load_model(), data.X_test)
    np.save(directory / f"{name}-{step}.npy", predictions)
    accuracy = np.mean(predictions == data.y_test[: len(predictions)])
    result |= {"count": len(predictions), "accuracy": accuracy}
    write_result(directory, f"{name}-{step}", result)


if __name__ == "__main__":
    run_step(sys.argv[1], sys.argv[2], Path(sys.argv[3]), *sys.argv[4:])
