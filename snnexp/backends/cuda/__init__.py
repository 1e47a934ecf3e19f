"""PyNN on an NVIDIA GPU. `setup()` also takes `precision`."""

from typing import Any

from snnexp.backends.cuda.devices import get_device, validate_installation
from snnexp.backends.cuda.engine import CudaEngine
from snnexp.backends.numba.precision import DEFAULT_PRECISION, validate_precision
from snnexp.backends.pynn.module import build_module_namespace

_namespace = build_module_namespace("cuda", CudaEngine, precision=DEFAULT_PRECISION)
globals().update(_namespace)
__all__ = [*_namespace, "get_device", "validate_installation"]


def setup(*args: Any, precision: str = DEFAULT_PRECISION, **options: Any) -> int:
    """Discard any earlier network and start the clock at 0. Raises if no GPU is usable."""
    validate_precision(precision)
    get_device()
    return _namespace["setup"](*args, precision=precision, **options)
