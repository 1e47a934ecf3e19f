"""Networks trained in snnTorch, on our backends: `python -m experiments.nir FSDD N-MNIST`."""

import argparse
import gc
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

import nir
import numpy as np
import snntorch as snn
import torch
from snntorch.export_nir import export_to_nir
from snntorch.surrogate import fast_sigmoid
from threadpoolctl import threadpool_limits
from torch import nn

from benchmarks.scale.__main__ import describe_machine
from experiments.common import RUNS, markdown, publish
from experiments.liquid_data import load_official_digits
from experiments.pages import read_table
from snnexp import NirClassifier
from snnexp.datasets import Dataset, Split
from snnexp.utils.hashing import compute_hash

SAMPLE_COUNTS = {"numba": 1000, "nest": 300, "brian2": 50}
TRAINING_BATCH_SIZE, TEST_BATCH_SIZES = 32, (50, 1000)
TEXT = """
# NIR graphs from snnTorch

Written by `python -m experiments.nir FSDD N-MNIST`. Each network is briefly trained in snnTorch
{version}, exported with its `export_to_nir`, and run by `network=nir` with default settings except
`reset`. The targets are the same prediction as snnTorch's for 99 % of the samples, and twice its
speed on numba.

| Network | Layers | Data |
| --- | --- | --- |
| Recurrent | 128 `RSynaptic` and 10 `Synaptic` cells | The official split of the Free Spoken Digit Dataset (Jackson and contributors): 80 steps of 32 bands, each thresholded at two levels |
| Recurrent, real input | The same | The 32 levels themselves, as 16 binary digits each |
| CNN | 8,970 `Leaky` cells in three convolutions and two dense layers, sized as in the NIR paper | {event_count:,} training recordings of N-MNIST (Orchard et al. 2015): 30 steps of 2 x 34 x 34 pixels |

The samples are the test set, followed by training samples. The accuracy is that of the test set,
where a row includes all of it. "Same output spikes" counts the samples in which every output spike
has snnTorch's cell and step. snnTorch computes in float32, so a potential within rounding error of
the threshold can differ.

Times are CPU time on one thread, after compilation. They include building the PyNN
network and converting the input to spikes, but exclude snnTorch's conversion of the input to
tensors. The speed-up is relative to snnTorch with batches of {sizes} samples, whichever is faster.
Machine: {machine}.
"""  # noqa: E501


class Case(NamedTuple):
    description: str
    build_network: Callable[[], nn.Sequential]
    data_name: str
    reset: str
    epochs: int


def build_cells(cls: type, shape: Any, mechanism: str, **options: Any) -> nn.Module:
    """snnTorch exports a usable node only if each cell has its own parameters."""
    decays = {key: options.pop(key) for key in ("alpha", "beta") if key in options}
    values = {k: torch.full(shape, value) for k, value in (decays | {"threshold": 1.0}).items()}
    options |= {"reset_mechanism": mechanism, "spike_grad": fast_sigmoid(5), "init_hidden": True}
    return cls(**values, **options)


def build_recurrent_network(input_count: int, mechanism: str) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(input_count, 128),
        build_cells(snn.RSynaptic, [128], mechanism, alpha=0.75, beta=0.85, linear_features=128),
        nn.Linear(128, 10),
        build_cells(snn.Synaptic, [10], mechanism, alpha=0.45, beta=0.7),
    )


def build_cnn(mechanism: str) -> nn.Sequential:
    """The layer sizes of the NIR paper's network. snnTorch exports average pools only."""
    network = nn.Sequential(
        nn.Conv2d(2, 16, 5, stride=2, padding=1),
        build_cells(snn.Leaky, [16, 16, 16], mechanism, beta=0.9),
        nn.Conv2d(16, 16, 3, padding=1),
        build_cells(snn.Leaky, [16, 16, 16], mechanism, beta=0.9),
        nn.AvgPool2d(2),
        nn.Conv2d(16, 8, 3, padding=1),
        build_cells(snn.Leaky, [8, 8, 8], mechanism, beta=0.9),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(128, 256),
        build_cells(snn.Leaky, [256], mechanism, beta=0.9),
        nn.Linear(256, 10),
        build_cells(snn.Leaky, [10], mechanism, beta=0.9),
    )
    for name, parameter in network.named_parameters():
        parameter.data *= 2 if name.endswith("weight") else 0  # so that every layer fires
    return network


CASES = {
    "recurrent_zero": Case(
        "Recurrent", partial(build_recurrent_network, 64, "zero"), "spikes", "zero_delayed", 8
    ),
    "recurrent_subtract": Case(
        "Recurrent",
        partial(build_recurrent_network, 64, "subtract"),
        "spikes",
        "subtract_delayed",
        4,
    ),
    "recurrent_values": Case(
        "Recurrent, real input",
        partial(build_recurrent_network, 32, "subtract"),
        "levels",
        "subtract_delayed",
        4,
    ),
    "cnn_zero": Case("CNN", partial(build_cnn, "zero"), "events", "zero", 2),
}


def load_data(fsdd_path: str, nmnist_path: str) -> dict[str, Split]:
    levels = load_official_digits(fsdd_path)

    def to_spikes(X: np.ndarray) -> np.ndarray:
        return np.concatenate([X > 0.4, X > 0.7], axis=2).astype(np.uint8)

    settings = {"path": nmnist_path, "pool": 1, "step": 10.0}
    return {
        "levels": levels,
        "spikes": levels._replace(
            X_train=to_spikes(levels.X_train), X_test=to_spikes(levels.X_test)
        ),
        "events": Dataset.from_config({"name": "events", "settings": settings}).load(),
    }


def to_tensor(X: np.ndarray) -> torch.Tensor:
    """Return (steps, samples, ...) with the channels first."""
    tensor = torch.from_numpy(X).transpose(0, 1)
    return (tensor.movedim(-1, 2) if X.ndim == 5 else tensor).float().contiguous()


def run_network(network: nn.Sequential, inputs: torch.Tensor) -> torch.Tensor:
    """Return the output spikes as (samples, steps, outputs)."""
    for module in network:
        if isinstance(module, snn.SpikingNeuron):
            module.reset_mem()
    return torch.stack([network(frame) for frame in inputs], dim=1)


def train_network(name: str, data: Split) -> nn.Sequential:
    """Return the trained network of a case, from an earlier run if there is one."""
    torch.manual_seed(0)
    case = CASES[name]
    network, labels = case.build_network(), np.unique(data.y_train, return_inverse=True)[1]
    initial = (parameter.detach().numpy() for parameter in network.parameters())
    path = RUNS / "nir" / f"{name}_{compute_hash(data.X_train, case.epochs, *initial)}.pt"
    if not path.exists():
        optimiser = torch.optim.Adam(network.parameters(), 0.002)
        for _ in range(case.epochs):
            for rows in torch.randperm(len(labels)).split(TRAINING_BATCH_SIZE):
                rates = run_network(network, to_tensor(data.X_train[rows])).mean(dim=1)
                optimiser.zero_grad()
                nn.functional.cross_entropy(10 * rates, torch.from_numpy(labels[rows])).backward()
                nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimiser.step()
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(network.state_dict(), path)
    network.load_state_dict(torch.load(path, weights_only=True))
    return network


def measure_seconds(run: Callable[[], np.ndarray], repeat_count: int) -> tuple[np.ndarray, float]:
    """Return the result of `run` and its shortest CPU time."""
    seconds = []
    for _ in range(repeat_count):
        gc.collect()
        start = process_time()
        output = run()
        seconds.append(process_time() - start)
    return output, min(seconds)


@torch.no_grad()
def time_snntorch(network: nn.Sequential, X: np.ndarray, size: int) -> tuple[np.ndarray, float]:
    """Return the output spikes and the CPU seconds, with batches of `size` samples."""
    batches = [to_tensor(X[first : first + size]) for first in range(0, len(X), size)]
    return measure_seconds(lambda: np.concatenate([run_network(network, x) for x in batches]), 2)


def export_network(network: nn.Sequential, frame: torch.Tensor, path: Path) -> None:
    with torch.no_grad():
        run_network(network, frame[None])
        nir.write(path, export_to_nir(network, frame, ignore_dims=[0]))


def measure_case(name: str, data: Split) -> list[dict[str, Any]]:
    case, network, path = CASES[name], train_network(name, data), RUNS / "nir" / f"{name}.nir"
    X = np.concatenate([data.X_test, data.X_train])[: SAMPLE_COUNTS["numba"]]
    timings = {size: time_snntorch(network, X, size) for size in TEST_BATCH_SIZES}
    best_size = min(timings, key=lambda size: timings[size][1])
    expected, reference_seconds = timings[best_size]
    export_network(network, to_tensor(X[:1])[0], path)
    model = NirClassifier(path=str(path), reset=case.reset, workers=1)
    model.initialise(data.X_train, data.y_train)

    def build_row(title: str, output: np.ndarray, seconds: float) -> dict[str, Any]:
        count, winners = len(output), output.sum(axis=1).argmax(axis=1)
        agreement = np.mean(winners == expected[:count].sum(axis=1).argmax(axis=1))
        test_count = len(data.y_test)
        is_correct = model.classes_[winners[:test_count]] == data.y_test[:count]
        return {
            "Network": case.description,
            "`reset`": f"`{case.reset}`",
            "Simulator": title,
            "Samples": f"{count:,}",
            "Test accuracy": f"{is_correct.mean():.1%}" if count >= test_count else "",
            "Same prediction": f"{agreement:.1%}",
            "Same output spikes": f"{np.mean((output == expected[:count]).all(axis=(1, 2))):.1%}",
            "ms per sample": f"{1000 * seconds / count:.3g}",
            "Speed-up": f"{reference_seconds / len(X) / (seconds / count):.2g}",
        }

    rows = [build_row(f"snnTorch, batches of {best_size:,}", expected, reference_seconds)]
    rows.append(build_row("snnTorch, batches of 1", *time_snntorch(network, X[:20], 1)))
    for backend, count in SAMPLE_COUNTS.items():
        model.set_params(backend=backend).predict(X[:1])  # compiles
        run = partial(model.simulate_output, X[:count])
        rows.append(build_row(backend, *measure_seconds(run, 2 if backend == "numba" else 1)))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fsdd", help="directory or zip file of the Free Spoken Digit Dataset")
    parser.add_argument("nmnist", help="directory or zip file of N-MNIST")
    parser.add_argument(
        "--cases", nargs="+", choices=CASES, help="measure these, and keep the other rows"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    data = load_data(arguments.fsdd, arguments.nmnist)
    text = TEXT.format(
        version=snn.__version__,
        event_count=len(data["events"].y_train),
        machine=describe_machine(os.cpu_count() or 1),
        sizes=" or ".join(f"{size:,}" for size in TEST_BATCH_SIZES),
    )
    rows = {get_row_key(row): row for row in read_table("nir", "Simulator")}
    for name in arguments.cases or CASES:
        with threadpool_limits(1):
            measured = measure_case(name, data[CASES[name].data_name])
        rows |= {get_row_key(row): row for row in measured}
        publish("nir", text, markdown(list(rows.values())))


def get_row_key(row: dict[str, Any]) -> tuple[str, str, str]:
    """The fastest batch size may differ between runs, so it is not part of the key."""
    simulator = row["Simulator"]
    is_batched = simulator.startswith("snnTorch") and not simulator.endswith(" 1")
    return row["Network"], row["`reset`"], "snnTorch" if is_batched else simulator


if __name__ == "__main__":
    main()
