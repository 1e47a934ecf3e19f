"""One measurement: `python -m benchmarks.scale.cases NETWORK SIMULATOR THREADS SEED DIRECTORY`."""

import json
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numba import njit

from benchmarks.peers import networks
from benchmarks.peers.on_pynn import OnPyNN
from benchmarks.scale.microcircuit import SIMULATORS
from snnexp.networks import Microcircuit
from snnexp.networks.circuits.microcircuit import LABELS
from snnexp.networks.system import Layer
from snnexp.spikes import Spikes

MICROCIRCUITS = {"quarter": 0.25, "full": 1.0}  # the neuron_scale
DURATION = 2500.0  # ms, with the transient
STANDARD_NETWORKS = {
    "cuba": lambda: networks.vogels_abbott(False, 40_000, 5000.0),
    "coba": lambda: networks.vogels_abbott(True, 40_000, 3000.0),
    "brunel": lambda: networks.brunel(12_500, 2000.0),
}
REPEAT_COUNT = 3  # of the standard networks and the bandwidth; the median counts


class Case(NamedTuple):
    network: str  # a key of the dictionaries above, or "bandwidth"
    simulator: str
    threads: int
    seed: int = 0

    @property
    def name(self) -> str:
        return "-".join(map(str, self))

    @classmethod
    def from_name(cls, name: str) -> "Case":
        network, simulator, threads, seed = name.split("-")
        return cls(network, simulator, int(threads), int(seed))


def build_microcircuit(case: Case) -> Microcircuit:
    return Microcircuit(seed=case.seed, neuron_scale=MICROCIRCUITS[case.network], duration=DURATION)


def read_layers(case: Case, directory: Path) -> dict[str, Layer]:
    """Return the spikes that a run of the microcircuit stored, by population."""
    with np.load(directory / f"{case.name}.npz") as file:
        spikes = [
            Spikes(file[f"ids{k}"].astype(int), file[f"steps{k}"] / 10) for k in range(len(LABELS))
        ]
    return dict(zip(LABELS, map(Layer, build_microcircuit(case).sizes, spikes), strict=True))


def measure_microcircuit(case: Case, directory: Path) -> dict:
    network = build_microcircuit(case)
    build_seconds, factor, spikes = SIMULATORS[case.simulator](network, case.threads)
    counts = np.array([np.sum(times > network.transient) for _, times in spikes])
    rates = 1000 * counts / network.sizes / (network.duration - network.transient)
    arrays = {f"ids{k}": ids.astype(np.uint16) for k, (ids, _) in enumerate(spikes)}
    arrays |= {
        f"steps{k}": np.rint(10 * times).astype(np.int32) for k, (_, times) in enumerate(spikes)
    }
    np.savez_compressed(directory / f"{case.name}.npz", **arrays)
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return {
        "build": build_seconds,
        "factor": factor,
        "rates": rates.tolist(),
        "events": (rates * network.synapse_counts).sum(),
        "bytes": 1024 * max(usage.ru_maxrss for usage in usages),
    }


def measure_standard_network(case: Case) -> dict:
    network = STANDARD_NETWORKS[case.network]()
    options = {"precision": "float32", "threads": case.threads}
    runs = [
        OnPyNN("snnexp.backends.numba", clock=perf_counter, **options).measure(network)
        for _ in range(REPEAT_COUNT)
    ]
    factor = 1000 * np.median([run["simulate"] for run in runs]) / network.duration
    return {"factor": factor, "spikes": runs[0]["spikes"][0]}


@njit(nogil=True)
def _sum_array(array: np.ndarray) -> int:
    return array.sum()


def measure_bandwidth(threads: int) -> dict:
    """Return the rate at which `threads` read 2 GB sequentially, in bytes per second."""
    array, timings = np.ones(2**28, np.int64), []
    _sum_array(array[:1])
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(REPEAT_COUNT):
            start = perf_counter()
            list(pool.map(_sum_array, np.array_split(array, threads)))
            timings.append(perf_counter() - start)
    return {"bandwidth": array.nbytes / np.median(timings)}


def main() -> None:
    network, simulator, threads, seed, directory = sys.argv[1:]
    case = Case(network, simulator, int(threads), int(seed))
    if network in MICROCIRCUITS:
        result = measure_microcircuit(case, Path(directory))
    elif network in STANDARD_NETWORKS:
        result = measure_standard_network(case)
    else:
        result = measure_bandwidth(case.threads)
    Path(directory, f"{case.name}.json").write_text(json.dumps(result))
    print(case.name, {key: np.round(value, 3).tolist() for key, value in result.items()})


if __name__ == "__main__":
    main()
