"""The kernels that the time loop calls through function pointers.

A kernel is a function `(record, step)`. It is compiled on first use for the record's field types,
never for sizes or values, so every network reuses the same machine code from the cache on disk.
"""

from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.ccallback import CFunc
from numba.extending import register_jitable

from snnexp import lanes
from snnexp.backends.numba.compiler.records import Fields, Record
from snnexp.utils.hashing import compute_hash

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_PACKAGE = "snnexp.backends.numba."
_BACKENDS_DIRECTORY = Path(__file__).parents[2]
# Computed on import, so that a file edited later does not label the code loaded earlier.
SOURCE_HASH = compute_hash(
    Path(lanes.__file__),
    *sorted(_BACKENDS_DIRECTORY.glob("numba/**/*.py")),
    _BACKENDS_DIRECTORY / "spec.py",  # kernels inline its constants
    _BACKENDS_DIRECTORY / "stochastic_cells/split_mix.py",
)


def inlined(function: Callable) -> Callable:
    """Mark `function` as callable from kernels, which inline it."""
    return register_jitable(forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


class Kernel:
    """A compiled `function(record, step)`, bound to its record.

    `before(first, last)` and `after(first, last)` are called in Python around each chunk of steps.
    `partition` selects the thread. `substitutes` are functions that replace global names
    of `function`.
    """

    def __init__(
        self,
        function: Callable,
        data: Record,
        before: Callable | None = None,
        after: Callable | None = None,
        partition: int = 0,
        **substitutes: Callable,
    ) -> None:
        self.data, self.before, self.after, self.partition = data, before, after, partition
        self.compiled = _compile(function, data.kind, **substitutes)


@lanes.intrinsic
def call_address(_: Any, function: Any, data: Any, now: Any) -> Any:
    """Call the C function at the address `function`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kernel = ir.FunctionType(ir.VoidType(), [value.type for value in values[1:]])
        builder.call(builder.inttoptr(values[0], kernel.as_pointer()), values[1:])

    return types.none(function, data, now), emit


@cache
def _compile(function: Any, kind: Fields, **substitutes: Callable) -> Any:
    """Compile `function` for one record type. Users' code is never cached on disk.

    Numba's cache detects edits only in a function's own file, so the name of each variant, and
    with it the cache file, depends on all inlined sources.
    """
    names = [f"{f.__module__}.{f.__qualname__}" for f in (function, *substitutes.values())]
    scope = dict(function.__globals__)
    for name, substitute in substitutes.items():
        shares_scope = substitute.__globals__ is function.__globals__
        scope[name] = inlined(
            FunctionType(substitute.__code__, scope) if shares_scope else substitute
        )
    variant = FunctionType(function.__code__, scope)
    variant.__qualname__ += "_" + sha256(f"{SOURCE_HASH}{names}{kind}".encode()).hexdigest()[:16]
    compiled = CFunc(variant, ((kind, types.int64), types.none), locals={}, options=_OPTIONS)
    if all(name.startswith(_PACKAGE) for name in names):
        compiled.enable_caching()
    compiled.compile()
    return compiled
