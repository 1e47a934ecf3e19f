"""The measurements as results/scale.md."""

from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks.scale.cases import (
    MICROCIRCUITS,
    REPEAT_COUNT,
    STANDARD_NETWORKS,
    Case,
    build_microcircuit,
    read_layers,
)
from experiments.common import markdown
from snnexp.analysis.distribution_distances import (
    STATISTIC_TITLES,
    compute_distances,
    compute_limits,
)
from snnexp.analysis.population_statistics import compute_population_statistics
from snnexp.networks.circuits.microcircuit import LABELS, REFERENCE_RATES, Microcircuit

TITLES = {
    "numba": "snnexp numba, float32",
    "nest": "Native NEST",
    "brian2": "Brian2 standalone, float32",
    "cuba": "CUBA, 40,000 neurons",
    "coba": "COBA, 40,000 neurons",
    "brunel": "Brunel, 12,500 neurons",
    "quarter": "Microcircuit, a quarter",
    "full": "Microcircuit, full scale",
}
INTRODUCTION = """# The microcircuit and threads

Written by `python -m benchmarks.scale` on {machine}. Times are wall-clock times. Each process
is confined to as many cores as it has threads. A factor is the time per simulated second, after
a transient of {transient:g} ms in the microcircuit, whose drive is DC."""
PEERS = """## The microcircuit beside its peers

One run each, with all spikes recorded. A quarter has 19,292 neurons with full in-degrees, and
75 million synapses. NEST uses its own connection rule and distributions. Brian2's synapses are
drawn in NumPy, and its build includes compiling. Numba's build loads cached kernels. Activity
is the rate of synaptic events, relative to numba's. Memory is the peak of the largest process."""
THREADS = f"""## Threads

The factor, and in brackets the speed-up over one thread. The spike counts are identical for all
thread counts. The first three networks show the median of {REPEAT_COUNT} runs."""
VALIDATION = """## Activity against native NEST

With `neuron_scale={scale:g}` and {seconds:g} simulated seconds after the transient. The simulators
draw different connections. Each cell has the largest Kolmogorov-Smirnov distance between a NEST
run and a numba run, then the largest between two seeds of one simulator, then the limit of
agreement that [`task=compare`](../docs/guide/comparing.md) derives from it. Seeds: {seeds}."""


def build_peer_rows(results: dict[Case, dict]) -> list[dict]:
    cases = sorted(case for case in results if case.network in ("quarter", "full"))
    references = {
        case.network: results[case] for case in cases if case.simulator == "numba" and not case.seed
    }
    return [
        {
            "Network": TITLES[case.network],
            "Simulator": TITLES[case.simulator],
            "Threads": case.threads,
            "Factor": f"{results[case]['factor']:.3g}",
            "Build": f"{results[case]['build']:.1f} s",
            "Memory": f"{results[case]['bytes'] / 1e9:.1f} GB",
            "Activity": f"{results[case]['events'] / references[case.network]['events']:.2f}",
        }
        for case in cases
        if case.threads <= 2 and not case.seed and case.network in references
    ]


def build_thread_rows(results: dict[Case, dict]) -> list[dict]:
    thread_counts = sorted({case.threads for case in results if case.network == "cuba"})
    rows = []
    for network in (*STANDARD_NETWORKS, "quarter", "full"):
        runs = [results.get(Case(network, "numba", count)) for count in thread_counts]
        if runs and all(runs):
            if len({run.get("spikes", run.get("events")) for run in runs}) > 1:
                raise SystemExit(f"The spike counts of {network} depend on the thread count.")
            cells = (
                f"{run['factor']:.3g} ({runs[0]['factor'] / run['factor']:.2f})" for run in runs
            )
            rows.append(
                {"Threads": TITLES[network], **dict(zip(thread_counts, cells, strict=True))}
            )
    return rows


def format_bandwidth(results: dict[Case, dict]) -> str:
    run, memory = (results.get(Case(network, "numba", 2)) for network in ("full", "bandwidth"))
    if not (run and memory):
        return ""
    rate = 6 * run["events"] / run["factor"]
    return (
        f"At full scale, two threads read {rate / 1e9:.1f} GB of synapses per second, "
        f"at 6 bytes each. That is {rate / memory['bandwidth']:.0%} of the "
        f"{memory['bandwidth'] / 1e9:.1f} GB/s at which two threads sum a 2 GB array."
    )


def build_validation(results: dict[Case, dict], directory: Path) -> list[str]:
    """Compare the runs at the largest scale that NEST has finished."""
    scales = [name for name in MICROCIRCUITS if (name, "nest") in {case[:2] for case in results}]
    if not scales:
        return []
    cases = [case for case in results if case.network == scales[-1] and case.simulator != "brian2"]
    by_seed = {(case.simulator, case.seed): case for case in cases}
    layers = {case: read_layers(case, directory) for case in by_seed.values()}
    network = build_microcircuit(cases[0])
    period = network.transient, network.duration
    statistics = {
        case: {label: compute_population_statistics(layer, *period) for label, layer in run.items()}
        for case, run in sorted(layers.items())
    }
    pairs = {
        pair: compute_distances(*map(statistics.get, pair)) for pair in combinations(statistics, 2)
    }
    seeds = [value for (a, b), value in pairs.items() if a.simulator == b.simulator]
    simulators = [value for (a, b), value in pairs.items() if a.simulator != b.simulator]
    limits, rows = compute_limits(next(iter(statistics.values())), seeds), []
    for index, label in enumerate(LABELS):
        row = {"Population": label, "Published rate": f"{REFERENCE_RATES[index]:.2f}"}
        for simulator in "nest", "numba":
            rates = [
                results[case]["rates"][index] for case in layers if case.simulator == simulator
            ]
            row[f"{simulator} (Hz)"] = f"{np.mean(rates):.2f}"
        for name, title in STATISTIC_TITLES.items():
            largest = [max(d[label][name] for d in group) for group in (simulators, seeds)]
            row[f"KS, {title}"] = " / ".join(f"{x:.3f}" for x in (*largest, limits[label][name]))
        rows.append(row)
    names = ", ".join(f"{case.simulator} {case.seed}" for case in statistics)
    seconds = (network.duration - network.transient) / 1000
    return [
        VALIDATION.format(scale=network.neuron_scale, seconds=seconds, seeds=names),
        markdown(rows),
    ]


def build_page(results: dict[Case, dict], directory: Path) -> str:
    machine = (directory / "machine.txt").read_text()
    paragraphs = [INTRODUCTION.format(machine=machine, transient=Microcircuit.transient)]
    if rows := build_peer_rows(results):
        paragraphs += [PEERS, markdown(rows), format_bandwidth(results)]
    if rows := build_thread_rows(results):
        paragraphs += [THREADS, markdown(rows)]
    return "\n\n".join(filter(None, [*paragraphs, *build_validation(results, directory)])) + "\n"
