"""task=doctor: which backends work, what they can run, and how to repair the others."""

import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from snnexp.analysis.selftest import TIMEOUT, run_self_test
from snnexp.backends.capabilities import CAPABILITIES
from snnexp.backends.choice import Backend
from snnexp.errors import SnnexpError
from snnexp.tasks.config import build_backends
from snnexp.tasks.cores import get_core_count
from snnexp.tasks.identity import get_version
from snnexp.tasks.task import RunResult, Task

LIBRARIES = ["snnexp", "PyNN", "numpy", "neo", "elephant", "scikit-learn"]


class BackendStatus(NamedTuple):
    """The result of `check_backend`. `status` is works, installed, broken or absent."""

    backend: str
    version: str | None
    status: str
    remark: str = ""


class DoctorTask(Task):
    """Fails if no backend works, or if one that `backends=` names does not."""

    def validate(self) -> None:
        self.names = list(Backend.choices)
        if "backends" in self.job.origins:
            self.names = [backend.name for backend in build_backends(self.config)]

    def execute(self) -> RunResult:
        print(f"Python {platform.python_version()} on {platform.platform()}")
        print(", ".join(f"{name} {get_version(name)}" for name in LIBRARIES), flush=True)
        with ThreadPoolExecutor(get_core_count(self.config.workers)) as pool:
            results = list(pool.map(check_backend, self.names))

        rows = [[result.backend, result.version or "-", result.status] for result in results]
        _print_table([["backend", "version", "status"], *rows])
        capabilities = [CAPABILITIES[name] for name in self.names]
        features = sorted(set().union(*capabilities))
        rows = [[f, *("yes" if f in known else "-" for known in capabilities)] for f in features]
        _print_table([["capability", *self.names], *rows])
        for result in results:
            if result.remark:
                print(f"\n{result.backend}: {result.remark}")
        failed = [result.backend for result in results if result.status in ("absent", "broken")]
        if failed and ("backends" in self.job.origins or all(r.status != "works" for r in results)):
            raise SnnexpError(f"These backends do not work: {', '.join(failed)}.")
        return RunResult({result.backend: result.status for result in results})


def check_backend(name: str) -> BackendStatus:
    """Run the self-test of the backend `name` in a separate process."""
    backend = Backend.choices[name]
    version, error = get_version(backend.package), run_self_test(name)
    # A simulator built from source works without a version; board software is imported lazily.
    if version is None and (error or not backend.parallel):
        return BackendStatus(name, None, "absent", f"Fix: {backend.get_install_command()}")
    if (
        error
        and name == "cuda"
        and (cause := error.partition("SnnexpError: ")[2]).startswith("backend=cuda")
    ):
        return BackendStatus(name, version, "absent", cause)  # the GPU or its driver
    if error:
        fix = _format_fix(backend, str(version))
        return BackendStatus(name, version, "broken", f"{error}\n  Fix: {fix}")
    if not backend.parallel:
        remark = (
            f"No board was contacted. backend={name} backend.virtual=true checks the mapping "
            "without one; backend.host or backend.spalloc_server names one."
        )
        return BackendStatus(name, version, "installed", remark)
    if name == "nest":
        return BackendStatus(name, version, "works", _describe_mpi_support())
    if name == "cuda":
        return BackendStatus(name, version, "works", _describe_gpu())
    is_slow = name == "brian2" and not any(map(shutil.which, ["g++", "clang++", "cl"]))
    remark = "It is slower without a C++ compiler. Fix: install g++" if is_slow else ""
    return BackendStatus(name, version, "works", remark)


def _describe_mpi_support() -> str:
    """Ask NEST in a separate process, because importing a NEST with MPI initializes MPI."""
    code = "import nest; print(nest.build_info['have_mpi'])"
    process = subprocess.run([sys.executable, "-Pc", code], capture_output=True, timeout=TIMEOUT)
    if b"True" not in process.stdout.split():
        return "It was built without MPI. For mpirun and srun: make nest-mpi"
    if get_version("mpi4py") is None:
        return "It was built with MPI, but mpi4py is missing. Fix: pip install mpi4py"
    return "It was built with MPI."


def _describe_gpu() -> str:
    """Ask in a separate process, because one that has used the GPU cannot fork workers."""
    code = "from snnexp.backends.cuda import get_device; print(get_device().description)"
    command = [sys.executable, "-Pc", code]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT).stdout.strip()


def _format_fix(backend: type[Backend], version: str) -> str:
    numpy_version = _parse_version(str(get_version("numpy")))
    if backend.name == "brian2" and _parse_version(version) <= (2, 9) and numpy_version >= (2, 4):
        return "pip install 'numpy<2.4', as this Brian2 cannot be imported with a later one"
    return f"pip install --force-reinstall --no-deps '{backend.package}=={version}', then pip check"


def _parse_version(version: str) -> tuple[int, ...]:
    """Return the major and minor version numbers."""
    return tuple(map(int, version.split(".")[:2]))


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print("", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), sep="\n")
