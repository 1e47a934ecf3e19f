"""Time the Numba backend beside its peers, one process at a time, and write results/benchmarks.md.

Measurements that are not selected are kept from the last time.
"""

import argparse
import json
import os
import platform
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

from benchmarks.peers import report
from benchmarks.peers.cases import CASES, PEERS
from snnexp.tasks.identity import get_version

_ROOT = Path(__file__).parents[2]
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_PACKAGES = ("numba", "Brian2", "ANNarchy", "nest-simulator", "PyNN", "numpy")
_NOT_INSTALLED = {"missing": "not installed"}


def measure(case: str, peer: str) -> dict:
    command = [sys.executable, "-m", "benchmarks.peers.cases", case, peer]
    timeout, pipe, env = PEERS[peer].timeout, subprocess.PIPE, os.environ | _ONE_THREAD
    with subprocess.Popen(
        command, stdout=pipe, stderr=pipe, cwd=_ROOT, env=env, text=True, start_new_session=True
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            return {"missing": f"not done in {timeout:g} s", "slow": True}
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with any compiler that it started
    if process.returncode:
        print(errors, file=sys.stderr)
        return {"missing": f"failed with exit status {process.returncode}"}
    return json.loads(output.splitlines()[-1])


def median_run(case: str, peer: str) -> dict:
    runs = [measure(case, peer) for _ in range(PEERS[peer].runs)]
    return sorted(runs, key=lambda run: run.get("simulate", float("inf")))[len(runs) // 2]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--case", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peer", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--resume", action="store_true", help="skip what has been measured")
    parser.add_argument("--fresh", action="store_true", help="first forget all measurements")
    parser.add_argument("--out", type=Path, default=_ROOT / "results", help="the results' folder")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    store = args.out / "benchmarks.json"
    results = json.loads(store.read_text()) if store.exists() and not args.fresh else {}
    for case in args.case:
        done = results.setdefault(case, {})
        for peer in CASES[case].peers:
            is_measured = done.get(peer, _NOT_INSTALLED) != _NOT_INSTALLED
            if peer not in args.peer or (args.resume and is_measured):
                continue
            if (package := PEERS[peer].optional_package) and not get_version(package):
                done.setdefault(peer, _NOT_INSTALLED)  # keep a stored measurement
            elif results.get(easier := CASES[case].easier, {}).get(peer, {}).get("slow"):
                done[peer] = {"missing": f"not tried: too slow on {easier}", "slow": True}
            else:
                if PEERS[peer].caches_code:
                    measure(case, peer)
                done[peer] = median_run(case, peer)
            store.write_text(json.dumps(results, indent=1) + "\n")
            print(f"{case}, {peer}: {report.brief(done[peer])}", flush=True)
    versions = ", ".join(f"{name} {found}" for name in _PACKAGES if (found := get_version(name)))
    machine = f"{platform.machine()} ({get_host_cpu_name()}), {platform.system()}; {versions}"
    (args.out / "benchmarks.md").write_text(report.page(results, machine), encoding="utf-8")
    (args.out / "benchmarks.svg").write_text(report.plot(results), encoding="utf-8")
    if problems := report.mismatches(results):
        sys.exit(f"Activity differs from the Numba backend's in: {', '.join(problems)}.")


if __name__ == "__main__":
    main()
