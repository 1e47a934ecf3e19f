"""Writes results/cuda.md from the measurements in a directory."""

import json
from pathlib import Path

import numpy as np

from benchmarks.gpu.classifiers import CPU_TEST_COUNT, TRAINING_COUNT
from experiments.common import markdown, publish

CIRCUITS = {
    "full": "Microcircuit, 77,169 neurons, constant drive",
    "poisson": "The same with Poisson drive",
    "quarter": "Microcircuit, 19,292 neurons",
    "coba4k": "COBA, 4,000 neurons",
    "coba40k": "COBA, 40,000 neurons",
    "brunel": "Brunel, 12,500 neurons",
}
CLASSIFIERS = {
    "diehl6400": "Diehl, 6,400 neurons",
    "scnn": "Spiking CNN, default",
    "diehl": "Diehl, default",
    "diamond": "Diamond, default",
    "schmuker": "Schmuker, default",
}
TEST_COUNT = 10_000
INTRODUCTION = """
# The CUDA backend

Written by `python -m benchmarks.gpu`, on {machines}. All times are wall times of one run in
float32, without compilation.
"""
CIRCUIT_TEXT = """
## One large network

Seconds per simulated second, at a step of 0.1 ms, over 3 s (COBA with 4,000 neurons: 5 s) from the
initial state. Both simulators record all spikes, and exclude building. snnexp's time includes
copying the spikes to the host and sorting them. Brian2CUDA's is its own timer around the time loop.
The simulators draw their own connections, so the spike counts agree only statistically.
"""
CLASSIFIER_TEXT = f"""
## Testing {TEST_COUNT:,} MNIST digits

Each model is trained on numba with only {TRAINING_COUNT:,} digits, saved, and loaded on both
backends. numba tests the first {CPU_TEST_COUNT:,} digits on one core; its seconds are scaled to
{TEST_COUNT:,}, and the predictions are compared on those digits. "Simulation" is the time in the
engine, with all transfers. "All of `predict`" adds building, encoding and decoding, which run on
one CPU core with either backend.
"""
SNNTORCH_TEXT = """
snnTorch runs the same spiking CNN on the same GPU in {simulate:.2f} s, at its best batch size
({batch_size:,}): {ratio:.1f} times cuda's simulation. It is timed with its input spikes already on
the GPU, and only on the stimulus, whereas cuda also simulates the rest after it. They agree on
{agreement:.2%} of the predictions.
"""


def build_circuit_row(title: str, own: dict, peer: dict | None) -> dict:
    return {
        "Network": title,
        "cuda": f"{own['factor']:.3f}",
        "Brian2CUDA": f"{peer['factor']:.3f}" if peer else "not run",
        "Ratio": f"{peer['factor'] / own['factor']:.1f}x" if peer else "",
        "Spikes, cuda": f"{own['spikes']:,}",
        "Spikes, Brian2CUDA": f"{peer['spikes']:,}" if peer else "",
    }


def build_classifier_row(title: str, gpu: dict, cpu: dict, agreement: float) -> dict:
    row = {"Model": title}
    for key, heading in ("simulate", "Simulation"), ("total", "All of `predict`"):
        seconds = cpu[key] * gpu["count"] / cpu["count"]
        row[f"{heading}: numba, cuda"] = (
            f"{seconds:.1f} s, {gpu[key]:.2f} s ({seconds / gpu[key]:.1f}x)"
        )
    return row | {"Same prediction": f"{agreement:.2%}", "Accuracy": f"{gpu['accuracy']:.1%}"}


def write_page(directory: Path) -> None:
    results = {path.stem: json.loads(path.read_text()) for path in directory.glob("*.json")}

    def compute_agreement(name: str, peer: str) -> float:
        own, other = (np.load(directory / f"{name}-{key}.npy") for key in ("cuda", peer))
        return np.mean(own[: len(other)] == other)

    machines = " and ".join(
        sorted({f"one {r['gpu']} with an {r['cpu']}" for r in results.values()})
    )
    circuits = [
        build_circuit_row(title, results[f"{name}-snnexp"], results.get(f"{name}-brian2cuda"))
        for name, title in CIRCUITS.items()
    ]
    classifiers = [
        build_classifier_row(
            title,
            results[f"{name}-cuda"],
            results[f"{name}-numba"],
            compute_agreement(name, "numba"),
        )
        for name, title in CLASSIFIERS.items()
    ]
    peer = results["scnn-snntorch"]
    ratio = peer["simulate"] / results["scnn-cuda"]["simulate"]
    publish(
        "cuda",
        INTRODUCTION.format(machines=machines),
        CIRCUIT_TEXT,
        markdown(circuits),
        CLASSIFIER_TEXT,
        markdown(classifiers),
        SNNTORCH_TEXT.format(**peer, ratio=ratio, agreement=compute_agreement("scnn", "snntorch")),
    )
