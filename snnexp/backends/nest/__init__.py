"""The PyNN module for NEST, which defines the reference semantics. `setup()` accepts `threads`."""

from snnexp.backends.nest.engine import NestEngine
from snnexp.backends.pynn.module import build_module_namespace

_namespace = build_module_namespace("nest", NestEngine, threads=None)
globals().update(_namespace)
__all__ = list(_namespace)
