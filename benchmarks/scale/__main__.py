"""Time the microcircuit beside its peers, and threads against one thread: results/scale.md.

Each measurement has its own process, confined to as many cores as it has threads. Finished ones are
kept in --directory, so the command resumes. Thread counts above the number of cores are skipped.
"""

import argparse
import json
import os
import subprocess
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

from benchmarks.machine import get_cpu_name
from benchmarks.scale.cases import MICROCIRCUITS, STANDARD_NETWORKS, Case
from benchmarks.scale.page import build_page
from experiments.common import RESULTS, RUNS

THREAD_COUNTS = 1, 2, 4, 8, 16
PACKAGES = "numba", "Brian2", "nest-simulator", "numpy"


def list_cases(core_count: int) -> list[Case]:
    thread_counts = [count for count in THREAD_COUNTS if count <= core_count]
    networks = *STANDARD_NETWORKS, "quarter", "full", "bandwidth"
    cases = [Case(network, "numba", threads) for network in networks for threads in thread_counts]
    cases += [
        Case("quarter", "nest", 2),
        Case("quarter", "brian2", 1),
        Case("quarter", "brian2", 2),
    ]
    cases += [Case(name, "numba", 2, seed) for name in MICROCIRCUITS for seed in (1, 2)]
    return [*cases, Case("full", "nest", thread_counts[-1])]


def run_case(case: Case, directory: Path, cores: list[int]) -> None:
    command = [sys.executable, "-m", "benchmarks.scale.cases", *map(str, case), str(directory)]
    confine = partial(os.sched_setaffinity, 0, cores[: case.threads])
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYNEST_QUIET": "1"}
    if status := subprocess.run(command, preexec_fn=confine, env=environment).returncode:
        print(f"{case.name} failed with exit status {status}.", file=sys.stderr)


def describe_machine(core_count: int) -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return f"{core_count} virtual cores of an {get_cpu_name()}; {versions}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""], help="such as quarter-numba")
    parser.add_argument("--directory", type=Path, default=RUNS / "scale")
    parser.add_argument("--page", type=Path, default=RESULTS / "scale.md")
    parser.add_argument("--page-only", action="store_true", help="measure nothing")
    arguments = parser.parse_args()
    directory, cores = arguments.directory, sorted(os.sched_getaffinity(0))
    directory.mkdir(parents=True, exist_ok=True)
    if not arguments.page_only:
        (directory / "machine.txt").write_text(describe_machine(len(cores)))
        for case in list_cases(len(cores)):
            is_finished = (directory / f"{case.name}.json").exists()
            if case.name.startswith(tuple(arguments.prefixes)) and not is_finished:
                run_case(case, directory, cores)
    results = {
        Case.from_name(path.stem): json.loads(path.read_text()) for path in directory.glob("*.json")
    }
    arguments.page.write_text(build_page(results, directory))


if __name__ == "__main__":
    main()
