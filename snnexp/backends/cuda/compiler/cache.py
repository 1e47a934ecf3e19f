"""Keeps compiled kernels on disk. The driver has its own cache for their machine code."""

import os
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from snnexp.backends.cuda.kernels.loop import NeuronKind, Variant
from snnexp.backends.numba.compiler.kernels import SOURCE_HASH
from snnexp.utils.hashing import compute_hash
from snnexp.utils.io import open_atomic

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_SOURCES = "kernels/*.py", "compiler/*.py"
# Computed on import, so that a file edited later does not label the code loaded earlier.
_SOURCE_HASH = compute_hash(
    SOURCE_HASH, *sorted(path for name in _SOURCES for path in _PACKAGE_DIRECTORY.glob(name))
)


class Options(NamedTuple):
    architecture: int  # 90 for sm_90
    max_block_size: int
    shared_word_count: int  # shared memory for the records; 0 keeps them in global memory


def get_ptx(variant: Variant, options: Options) -> str:
    """Return the PTX of a kernel. One that contains a user's code is never cached."""
    names = [f"{function.__module__}.{function.__qualname__}" for function in variant.functions]
    is_cached = all(name.startswith("snnexp.backends.") for name in names)
    fields = [kind[1:] for kind in variant.cell_kinds if isinstance(kind, NeuronKind)]
    key = compute_hash(_SOURCE_HASH, variant.precision, names, fields, options)
    root = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    path = root / "snnexp-kernels" / f"{key}.ptx"
    with suppress(OSError):
        if is_cached:
            return path.read_text()
    compiler = import_module(f"{__package__}.ptx")  # takes a second
    ptx = compiler.compile_ptx(variant, *options)
    with suppress(OSError):  # such as a read-only home directory
        if is_cached:
            path.parent.mkdir(parents=True, exist_ok=True)
            with open_atomic(path) as file:
                file.write(ptx.encode())
    return ptx
