"""Brian2's objects without a `Network`. Only this module uses its internals.

`Network.run` regenerates all code and collects garbage on every call. It also requires unique
names, which appear in the code. Without it, all groups of one model share one compiled module.
Variables are plain numbers in PyNN's units.
"""

import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from snnexp.errors import build_unknown_name_error

_excepthook = sys.excepthook
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import brian2
    from brian2.codegen.runtime.cython_rt import CythonCodeObject
    from brian2.codegen.runtime.numpy_rt import NumpyCodeObject
    from brian2.devices.device import auto_target
    from brian2.groups.group import CodeRunner
sys.excepthook = _excepthook  # Brian2's hook attributes every uncaught exception to Brian2
# Python's compiler flags request debugging symbols, which slow down the first run.
brian2.prefs.codegen.cpp.extra_compile_args_gcc += ["-g0"]
# Its unit check formats the result of every exprel() call as text.
brian2.prefs.codegen.runtime.numpy.discard_units = True


def get_code_target(name: str | None) -> type:
    """Return Brian2's code object class for the target `name`, or for its default if None."""
    targets = {"auto": None, "cython": CythonCodeObject, "numpy": NumpyCodeObject}
    name = name or brian2.prefs.codegen.target
    if name not in targets:
        raise build_unknown_name_error("code generation target", name, targets)
    return targets[name] or auto_target()


class _Standalone:
    variables: Any

    def get_array(self, name: str) -> np.ndarray:
        """Return the array that stores variable `name`. Brian2's indexing would generate code."""
        return self.variables[name].get_value()

    def __del__(self) -> None:
        """Suppress Brian2's warning that the object was never added to a network."""


class StandaloneGroup(_Standalone, brian2.NeuronGroup):
    def __init__(self, size: int, variables: Iterable[str], clock: Any) -> None:
        model = "\n".join(f"{name} : 1" for name in sorted(variables))
        super().__init__(size, model, events={"spike": "False"}, clock=clock, name="cells")

    def compile_code(self, code: str, target: type) -> Callable[[], None]:
        """Return a function that runs `code` for every cell."""
        options = {"clock": self.clock, "check_units": False, "codeobj_class": target}
        runner = CodeRunner(self, "stateupdate", code, **options)
        return runner.create_default_code_object({})


class StandaloneSynapses(_Standalone, brian2.Synapses):
    def __init__(self, pre: Any, post: Any, i: np.ndarray, j: np.ndarray, **kwargs: Any) -> None:
        # Connecting with NumPy is faster than compiling code for it.
        kwargs |= {"clock": pre.clock, "codeobj_class": NumpyCodeObject, "name": "synapses"}
        super().__init__(pre, post, **kwargs)
        self.connect(i=i, j=j, namespace={})

    def compile_pathway(self, name: str, target: type) -> tuple[Callable, Callable[[], None]]:
        """Return a function that queues spikes for a pathway, and one that runs it for a step."""
        pathway = getattr(self, name)
        pathway.codeobj_class, pathway.check_units = target, False
        pathway.initialise_queue()
        return pathway.queue.push, pathway.create_default_code_object({})
