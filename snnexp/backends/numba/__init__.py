"""PyNN compiled by Numba. `setup()` also takes `precision` and `threads`."""

from typing import Any

from snnexp.backends.numba.engine import NumbaEngine
from snnexp.backends.numba.precision import DEFAULT_PRECISION, validate_precision
from snnexp.backends.pynn.module import build_module_namespace

_namespace = build_module_namespace("numba", NumbaEngine, precision=DEFAULT_PRECISION, threads=None)
globals().update(_namespace)
__all__ = list(_namespace)


def setup(*args: Any, precision: str = DEFAULT_PRECISION, **options: Any) -> int:
    """Discard any earlier network and start the clock at 0."""
    validate_precision(precision)
    return _namespace["setup"](*args, precision=precision, **options)
