"""One measurement: `python -m benchmarks.gpu.cases NETWORK SIMULATOR DIRECTORY`.

Several may run at once: they compile in parallel, and a lock gives each the GPU in turn.
"""

import json
import subprocess
import sys
from pathlib import Path
from time import perf_counter

from filelock import FileLock

from benchmarks.machine import get_cpu_name
from benchmarks.peers import networks
from snnexp.networks import Microcircuit

MICROCIRCUIT_SCALES = {"quarter": 0.25, "full": 1.0, "poisson": 1.0}
MICROCIRCUIT_DURATION = 3000.0  # ms
STANDARD_NETWORKS = {
    "coba4k": lambda: networks.vogels_abbott(True, 4000, 5000.0),
    "coba40k": lambda: networks.vogels_abbott(True, 40_000, 3000.0),
    "brunel": lambda: networks.brunel(12_500, 3000.0),
}


def build_microcircuit(name: str) -> Microcircuit:
    """Time the transient too, because Brian2CUDA rebuilds its synapse tables for each run()."""
    scale, drive = MICROCIRCUIT_SCALES[name], "poisson" if name == "poisson" else "dc"
    return Microcircuit(
        neuron_scale=scale, drive=drive, duration=MICROCIRCUIT_DURATION, transient=0.0
    )


def measure_standard_network(name: str, simulator) -> dict:
    network = STANDARD_NETWORKS[name]()
    result = simulator.measure(network)
    return {"factor": 1000 * result["simulate"] / network.duration, "spikes": result["spikes"][0]}


def measure_snnexp(name: str, lock_path: Path) -> dict:
    from benchmarks.peers.on_pynn import OnPyNN

    with FileLock(lock_path):
        if name in STANDARD_NETWORKS:
            simulator = OnPyNN("snnexp.backends.cuda", clock=perf_counter, precision="float32")
            return measure_standard_network(name, simulator)
        network = build_microcircuit(name)
        network.backend = "cuda"
        result = network.run()
    spike_count = sum(len(layer.spikes.ids) for layer in result.layers.values())
    seconds = {
        "factor": result.metrics["real_time_factor"],
        "build": result.metrics["build_seconds"],
    }
    return seconds | {"spikes": spike_count, "rate_error": result.metrics["rate_error"]}


def measure_brian2cuda(name: str, lock_path: Path) -> dict:
    import brian2 as b2
    import brian2cuda  # noqa: F401 (registers the device)

    from benchmarks.peers.on_brian2 import OnBrian2
    from benchmarks.scale.microcircuit import run_brian2

    b2.prefs.devices.cpp_standalone.run_cmd_unix = ["flock", str(lock_path), "./main"]
    # CUDA 13's Thrust rejects Brian2CUDA's default, C++11.
    b2.prefs.devices.cuda_standalone.cuda_backend.extra_compile_args_nvcc += ["-std=c++17"]
    b2.prefs.codegen.cpp.extra_compile_args_gcc += ["-std=c++17"]
    if name in STANDARD_NETWORKS:
        return measure_standard_network(name, OnBrian2("cuda_standalone"))
    result = run_brian2(build_microcircuit(name), 1, "cuda_standalone")
    return {"factor": result.real_time_factor, "spikes": sum(len(s.ids) for s in result.spikes)}


SIMULATORS = {"snnexp": measure_snnexp, "brian2cuda": measure_brian2cuda}


def get_gpu_name() -> str:
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0"]
    return subprocess.check_output(query, text=True).strip()


def write_result(directory: Path, name: str, result: dict) -> None:
    text = json.dumps(result | {"gpu": get_gpu_name(), "cpu": get_cpu_name()})
    (directory / f"{name}.json").write_text(text)
    print(name, text)


def main() -> None:
    name, simulator, directory = sys.argv[1:]
    result = SIMULATORS[simulator](name, Path(directory, "gpu.lock").resolve())
    write_result(Path(directory), f"{name}-{simulator}", result)


if __name__ == "__main__":
    main()
