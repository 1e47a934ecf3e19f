"""A compiled function's cache key changes with each source file that it inlines."""

import shutil
import subprocess
import sys
from pathlib import Path

import snnexp

SCRIPT = """
import importlib, pathlib
from snnexp.backends.numba.compiler import kernels
from snnexp.networks.classifiers.lsnn import recurrence

def get_keys():
    compiled = (f for f in vars(importlib.reload(recurrence)).values() if hasattr(f, "py_func"))
    return [f.py_func.__qualname__ for f in compiled], importlib.reload(kernels).SOURCE_HASH

for name in "lanes.py", "networks/classifiers/lsnn/cells.py", "backends/spec.py":
    before, path = get_keys(), pathlib.Path("snnexp", name)
    path.write_text(path.read_text() + "# edited")
    print(*(old != new for old, new in zip(before, get_keys())))
"""


def test_cache_keys_depend_on_inlined_sources(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(snnexp.__file__).parent, tmp_path / "snnexp", ignore=ignore)
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, text=True)
    assert output.splitlines() == ["True True", "True False", "False True"]
