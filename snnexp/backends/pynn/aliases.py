"""Temporarily resolves the import of every PyNN simulator to one module."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import pyNN
from pyNN import random

import snnexp
from snnexp import backends
from snnexp.backends.capabilities import CAPABILITIES

SIMULATOR_NAMES = {"arbor", "brian", "brian2", "mock", "nest", "neuron", "spiNNaker", *CAPABILITIES}


@contextmanager
def redirect_imports(sim: ModuleType) -> Iterator[None]:
    """Resolve `pyNN.SIMULATOR` and `snnexp.backends.BACKEND` to copies of `sim` inside the block.

    `pyNN.random` gets the generators of `sim`, which are seeded by `setup()`. No existing module
    is modified, so a backend keeps the modules that it has already imported.
    """
    generators = {name: getattr(sim, name) for name in ("NumpyRNG", "RandomDistribution")}
    seeded_random = _build_module(vars(random) | generators)
    namespace = vars(sim) | {"random": seeded_random}
    aliases = {f"pyNN.{name}": _build_module(namespace) for name in SIMULATOR_NAMES}
    aliases["pyNN.random"] = seeded_random
    for name in CAPABILITIES:  # with `__path__`, so that an engine can still import its submodules
        path = [f"{directory}/{name}" for directory in backends.__path__]
        aliases[f"{backends.__name__}.{name}"] = _build_module(namespace | {"__path__": path})
    # `import pyNN.nest as sim` reads the attribute of the package, not `sys.modules`.
    for package in (pyNN, backends, snnexp):
        names = (name.rpartition(".") for name in aliases)
        children = {k: aliases[f"{p}.{k}"] for p, _, k in names if p == package.__name__}
        aliases[package.__name__] = _build_module(vars(package) | children)
    originals = {name: sys.modules.get(name) for name in aliases}
    sys.modules.update(aliases)
    try:
        yield
    finally:
        for name, original in originals.items():
            if original is None:
                sys.modules.pop(name, None)
                continue
            sys.modules[name] = original
            for key in vars(aliases[name]):  # submodules that were first imported in the block
                if (child := f"{name}.{key}") in sys.modules and child not in aliases:
                    vars(original).setdefault(key, sys.modules[child])


def _build_module(namespace: dict[str, Any]) -> ModuleType:
    module = ModuleType(namespace["__name__"])
    vars(module).update(namespace)
    return module
