"""The PyNN module for Brian2, with NEST's semantics.

`setup()` accepts `target`, Brian2's code generation target: "cython", "numpy" or "auto".
The default is Brian2's preference `codegen.target`.
"""

from snnexp.backends.brian2.engine import Brian2Engine
from snnexp.backends.pynn.module import build_module_namespace

_namespace = build_module_namespace("brian2", Brian2Engine, target=None)
globals().update(_namespace)
__all__ = list(_namespace)
