"""The environment markers select NEST and Brian2 exactly where PyPI has wheels of them."""

import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from snnexp.backends.choice import Nest
from snnexp.errors import SnnexpError

PYPROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
DARWIN = "Darwin Kernel Version {}.6.0: Mon Jul 29 21:14:30 PDT 2024; root:xnu/RELEASE_ARM64_T6030"


@pytest.mark.parametrize(
    ("system", "machine", "kernel", "python", "expected"),
    [
        ("linux", "x86_64", "#1 SMP Debian 6.1.76-1", "3.11", {"nest-simulator", "brian2"}),
        ("linux", "x86_64", "#1 SMP Debian 6.1.76-1", "3.14", {"brian2"}),
        ("linux", "aarch64", "#1 SMP Debian 6.1.76-1", "3.12", {"brian2"}),
        ("darwin", "arm64", DARWIN.format(21), "3.12", {"brian2"}),
        ("darwin", "arm64", DARWIN.format(23), "3.12", {"brian2"}),
        ("darwin", "arm64", DARWIN.format(24), "3.12", {"nest-simulator", "brian2"}),
        ("win32", "AMD64", "10.0.22631", "3.12", {"brian2"}),
        ("win32", "ARM64", "10.0.22631", "3.12", set()),
    ],
)
def test_markers_select_simulators_with_wheels(system, machine, kernel, python, expected):
    environment = {"sys_platform": system, "platform_machine": machine}
    environment |= {"platform_version": kernel, "python_version": python}
    requirements = map(Requirement, PYPROJECT["project"]["dependencies"])
    selected = {r.name for r in requirements if not r.marker or r.marker.evaluate(environment)}
    assert selected & {"nest-simulator", "brian2", "numba"} == expected | {"numba"}


def test_absent_default_backend_names_numba(monkeypatch):
    monkeypatch.setitem(sys.modules, "snnexp.backends.nest", None)
    with pytest.raises(SnnexpError, match=r"Use backend=numba, or install it.*x86-64 Linux"):
        Nest().load()
