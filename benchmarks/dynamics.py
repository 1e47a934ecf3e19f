"""The NEF against its peers, and both networks on each backend: `python -m benchmarks.dynamics`."""

from dataclasses import replace
from timeit import repeat
from typing import Any

from benchmarks.peers.clock import cpu_seconds
from benchmarks.peers.nef_on_brian2 import on_brian2
from benchmarks.peers.nef_on_nengo import aligned_error, on_nengo
from experiments.common import markdown, publish
from snnexp.networks import SpikingSystem, Synfire
from snnexp.networks.classifier import limit_blas_threads
from snnexp.networks.nef import Integrator, Oscillator, Transformation

REPEATS = 3
PEERS = f"""
# Speed of the NEF and the synfire chain

Written by `python -m benchmarks.dynamics`. CPU seconds on one core, for 4 s of the oscillator or of
the square. snnexp and Nengo have the best of {REPEATS} runs, Brian2 has one. Building includes
solving for decoders, with Nengo's cache off, and for Brian2 compiling. Simulating includes
decoding. Nengo takes steps of 1 ms and the others of 0.2 ms; all keep decoders and encoders apart,
so that none has a full weight matrix.
"""
BACKENDS = """
A whole `run()` on each backend, with warm compile caches. The runs are short, as NEST and Brian2
store and deliver every synapse of an NEF connection.
"""
SHORT_RUNS = {
    "synfire, 10 groups, 8 packets": Synfire(spreads=[0.0], trials=1),
    "synfire, 100 groups, 8 packets": Synfire(spreads=[0.0], trials=1, n_groups=100),
    "nef_integrator, 200 neurons, 0.2 s": Integrator(duration=200.0),
    "nef_integrator, 2,000 neurons, 0.2 s": Integrator(duration=200.0, n_neurons=2000),
}


def on_numba(system: Any) -> dict[str, float]:
    """Building is the time of a run of two steps, and simulating is the rest."""

    def seconds(duration: float) -> float:
        each = replace(system, backend="numba", duration=duration)
        signal = each.signal(each.get_times())
        return min(
            repeat(lambda: each.simulate(signal), timer=cpu_seconds, number=1, repeat=REPEATS)
        )

    error = aligned_error(system, replace(system, backend="numba").run().arrays["decoded"])
    build = seconds(2 * system.timestep)
    return {"rmse": error, "build": build, "simulate": seconds(system.duration) - build}


def best_on_nengo(system: Any) -> dict[str, float]:
    runs = [on_nengo(system) for _ in range(REPEATS)]
    return {key: min(run[key] for run in runs) for key in runs[0]}


def against_peers(name: str, system: Any) -> list[dict[str, str]]:
    ours = on_numba(system)
    found = {"snnexp numba": ours, "Nengo": best_on_nengo(system)}
    if isinstance(system, Oscillator):
        found["Brian2 standalone"] = on_brian2(system)
    total = ours["build"] + ours["simulate"]
    return [
        {
            "Network": f"{name}, {system.n_neurons:,} neurons",
            "Simulator": peer,
            "Error": f"{run['rmse']:.4f}",
            "Building": f"{run['build']:.3f}",
            "Simulating": f"{run['simulate']:.3f}",
            "Simulating / snnexp": f"{run['simulate'] / ours['simulate']:.1f}",
            "Both / snnexp": f"{(run['build'] + run['simulate']) / total:.1f}",
        }
        for peer, run in found.items()
    ]


def timed(system: SpikingSystem, backend: str) -> str:
    start = cpu_seconds()
    replace(system, backend=backend).run()
    return f"{cpu_seconds() - start:.2f}"


if __name__ == "__main__":
    names = ("nest", "brian2", "numba")
    for backend in names:  # to load compiled code
        Synfire(backend=backend, sizes=[1], spreads=[0.0], trials=1, n_groups=2).run()
        Integrator(backend=backend, duration=1.0).run()
    rows = [{"Run": run} | {b: timed(s, b) for b in names} for run, s in SHORT_RUNS.items()]
    systems = {"oscillator": Oscillator(), "square": Transformation(function="square")}
    with limit_blas_threads():
        peers = [
            row
            for name, system in systems.items()
            for size in (200, 2000)
            for row in against_peers(name, replace(system, n_neurons=size))
        ]
    publish("dynamics_speed", PEERS, markdown(peers), BACKENDS, markdown(rows))
