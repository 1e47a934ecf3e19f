"""A sweep's speed-up on two cores, and its memory over 200 jobs: `python -m benchmarks.sweep`."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import psutil

from experiments.common import COMMAND, markdown, publish

WARM_UP = "backend=numba dataset.n_train=100 dataset.n_test=20 network.min_showings=0"
SIXTEEN = "backend=numba network.n_active=4,6,8,12 seed=0,1,2,3"
TWO_HUNDRED = "backend=numba dataset=iris network.min_showings=0 report=false seed=range(200)"
BLOCK, REPEATS = 40, 3
SPEED = f"""
# Sweeps: speed-up and memory

Written by `python -m benchmarks.sweep` on {psutil.cpu_count()} cores, with warm compile caches.

Wall-clock time of the whole command `snnexp -m {SIXTEEN}`: 16 default runs on `mnist5k`, each with
its report, in a new folder. Times are medians of {REPEATS}, and the speed-up has its range over
those pairs. Starting and summing up take about 3 s on any number of cores.
"""
MEMORY = f"""
Memory during `snnexp -m {TWO_HUNDRED} workers=2`, read as each job finishes; medians of {BLOCK}
readings. The total is the proportional set size of all the sweep's processes at that moment,
when one job has just ended; it is not the peak.
"""


def finishing_jobs(overrides: str, workers: int) -> Iterator[psutil.Process]:
    """Run a sweep, and yield its process whenever a job finishes."""
    with TemporaryDirectory() as folder:
        command = [*COMMAND, "-m", *overrides.split()]
        command += [f"workers={workers}", f"hydra.sweep.dir='{folder}'"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sweep:
            for line in sweep.stdout or ():
                if ": finished" in line:
                    yield psutil.Process(sweep.pid)
    if sweep.returncode:
        sys.exit(sweep.returncode)


def seconds(overrides: str, workers: int) -> float:
    start = perf_counter()
    list(finishing_jobs(overrides, workers))
    return perf_counter() - start


def speed_up() -> list[dict[str, object]]:
    seconds(WARM_UP, 1)
    rows: list[dict[str, object]] = []
    for added in ("network=diamond", "network=diamond network.epochs=5"):
        pairs = [[seconds(f"{added} {SIXTEEN}", n) for n in (1, 2)] for _ in range(REPEATS)]
        (one, two), ratios = map(median, zip(*pairs, strict=True)), [a / b for a, b in pairs]
        times = {"workers=1": f"{one:.1f} s", "workers=2": f"{two:.1f} s"}
        ratio = f"{one / two:.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        rows.append({"With": f"`{added}`", **times, "Speed-up": ratio})
    return rows


def megabytes(sweep: psutil.Process) -> tuple[float, float]:
    total = 0
    for process in (sweep, *sweep.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return sweep.memory_info().rss / 1e6, total / 1e6


def memory() -> list[dict[str, object]]:
    readings = [megabytes(sweep) for sweep in finishing_jobs(TWO_HUNDRED, 2)]
    blocks = {start: readings[start : start + BLOCK] for start in range(0, len(readings), BLOCK)}
    return [
        {
            "Jobs": f"{start + 1} to {start + len(block)}",
            "Main process (MB)": round(median(own for own, _ in block)),
            "Total (MB)": round(median(total for _, total in block)),
        }
        for start, block in blocks.items()
    ]


if __name__ == "__main__":
    publish("sweep", SPEED, markdown(speed_up()), MEMORY, markdown(memory()))
