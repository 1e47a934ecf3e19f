"""Time backend=cuda beside Brian2CUDA, snnTorch and one CPU core: results/cuda.md.

Each measurement has its own process. Finished ones are kept in --directory, so the command resumes.
Brian2CUDA is not part of any extra: it needs `pip install brian2cuda` and the CUDA toolkit.
"""

import argparse
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from benchmarks.gpu.page import CIRCUITS, CLASSIFIERS, write_page
from experiments.common import RUNS


def run_module(output_path: Path, module: str, *arguments: object) -> None:
    if not output_path.exists():
        command = [sys.executable, "-m", f"benchmarks.gpu.{module}", *map(str, arguments)]
        subprocess.run(command, check=True)


def measure_all(directory: Path, mnist_paths: list[str]) -> None:
    for name in CIRCUITS:
        has_peer = find_spec("brian2cuda") and name != "poisson"
        for simulator in ("snnexp", "brian2cuda") if has_peer else ("snnexp",):
            run_module(directory / f"{name}-{simulator}.json", "cases", name, simulator, directory)
    for name in CLASSIFIERS:
        for step in "train", "numba", "cuda", *["snntorch"] * (name == "scnn"):
            path = directory / (f"{name}.npz" if step == "train" else f"{name}-{step}.json")
            run_module(path, "classifiers", step, name, directory, *mnist_paths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", type=Path, default=RUNS / "gpu")
    parser.add_argument("--mnist", nargs=1, default=[], help="the directory of MNIST's four files")
    parser.add_argument("--page-only", action="store_true", help="use the finished measurements")
    options = parser.parse_args()
    if not options.page_only:
        options.directory.mkdir(parents=True, exist_ok=True)
        measure_all(options.directory, options.mnist)
    write_page(options.directory)


if __name__ == "__main__":
    main()
