"""Spiking inference on numba against snnTorch: `python -m benchmarks.scnn`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import nir
import numpy as np
import snntorch
import torch
from snntorch.import_nir import import_from_nir
from threadpoolctl import threadpool_limits

from experiments.common import markdown, publish
from snnexp import SpikingCNNClassifier
from snnexp.datasets import Mnist5k
from snnexp.networks.network import TESTING

SAMPLES, REPEATS = 500, 2
BATCHES = (10, 50, 250)
TEXT = f"""
# Spiking inference against snnTorch

Written by `python -m benchmarks.scnn`. The default `network=scnn` is trained briefly on mnist5k and
exported to NIR, and snnTorch runs the modules that it reads from that file. Both get the same input
spikes for {SAMPLES} digits, in float32 on one core. Times are CPU time, the best of
{REPEATS} passes.

snnexp's time is all of `predict`: building the network, drawing input spikes, the stimulus and the
rest after it. snnTorch is timed on the stimulus alone, with its input ready and no gradients.
"""


def peer(model: SpikingCNNClassifier) -> torch.nn.Sequential:
    """snnTorch's own reading of the network, with a batch axis."""
    with TemporaryDirectory() as folder:
        model.to_nir(path := Path(folder) / "model.nir")
        graph = nir.read(path)
    read = dict(import_from_nir(graph).named_children())
    modules = [read[name] for _, name in graph.edges[:-1]]
    batched = (torch.nn.Flatten() if isinstance(m, torch.nn.Flatten) else m for m in modules)
    return torch.nn.Sequential(*batched)


def input_frames(model: SpikingCNNClassifier, X: np.ndarray) -> torch.Tensor:
    """(step, sample, channel, row, column)."""
    frames = np.zeros((round(model.duration / model.timestep), len(X), X[0].size), np.float32)
    for row, trial in enumerate(model.trials(X.reshape(len(X), -1), np.full(len(X), TESTING))):
        ids, times = model.stimulus(trial)["input"]
        frames[np.rint(times / model.timestep).astype(int), row, ids] = 1
    return torch.from_numpy(frames).view(len(frames), len(X), 1, *X.shape[1:])


@torch.inference_mode()
def run_peer(
    net: torch.nn.Sequential, frames: torch.Tensor, batch: int, n_classes: int
) -> np.ndarray:
    counts = []
    for part in frames.split(batch, dim=1):
        for module in net:
            if isinstance(module, snntorch.Synaptic):
                module.reset_mem()
        counts.append(sum(map(net, part)))
    return (
        torch.cat(counts)
        .view(frames.shape[1], n_classes, -1)
        .sum(dim=2)
        .argmax(dim=1)
        .cpu()
        .numpy()
    )


def timed(work: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    seconds = []
    for _ in range(REPEATS):
        start = process_time()
        answers = work()
        seconds.append(process_time() - start)
    return min(seconds), answers


def main() -> None:
    torch.set_num_threads(1)
    data = Mnist5k(n_test=SAMPLES).load()
    model = SpikingCNNClassifier(backend="numba", workers=1, epochs=3, baseline=False)
    model.fit(data.X_train, data.y_train)
    net, frames = peer(model), input_frames(model, data.X_test)
    results = {"snnexp, numba": timed(lambda: model.predict(data.X_test))}
    for batch in BATCHES:
        work = partial(run_peer, net, frames, batch, len(model.classes_))
        results[f"snnTorch {snntorch.__version__}, batches of {batch}"] = timed(work)
    our_time, our_answers = results["snnexp, numba"]
    rows = [
        {
            "Simulator": name,
            "ms a digit": f"{1000 * seconds / SAMPLES:.2f}",
            "Against numba": f"{seconds / our_time:.1f}x",
            "Accuracy": f"{np.mean(answers == data.y_test):.1%}",
            "Same answer": f"{np.mean(answers == our_answers):.1%}",
        }
        for name, (seconds, answers) in results.items()
    ]
    publish("scnn_speed", TEXT, markdown(rows))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
