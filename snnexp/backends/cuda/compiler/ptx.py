"""Compiles a kernel to PTX with Numba's CUDA target and NVVM. This needs no GPU and no driver.

`cuda.jit` and `cuda.compile_ptx` would require a GPU for every device function, and NVRTC, so this
module calls the steps that they consist of.
"""

import re
from collections.abc import Callable
from functools import cache
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Any

from cuda.pathfinder import find_bitcode_lib
from numba.cuda import types
from numba.cuda.compiler import compile_cuda, kernel_fixup
from numba.cuda.core.errors import NumbaError
from numba.cuda.cudadrv import nvvm
from numba.cuda.extending import intrinsic

from snnexp.backends.cuda.compiler import intrinsics
from snnexp.backends.cuda.compiler.retarget import Target
from snnexp.backends.cuda.kernels.loop import Variant, build_kernel
from snnexp.errors import UnsupportedError

_COLOR_CODE = r"\x1b\[\d+m"
_FRONT_END_ARCHITECTURE = (7, 5)  # the LLVM IR does not depend on it


def compile_ptx(
    variant: Variant, architecture: int, max_block_size: int, shared_word_count: int
) -> str:
    """Return the PTX of one kernel. The other arguments are those of `cache.Options`."""
    function = _get_target(variant.precision, shared_word_count).copy_function(
        build_kernel(variant)
    )
    result = compile_cuda(function, types.none, (types.int64,) * 3, cc=_FRONT_END_ARCHITECTURE)
    kernel = result.library.get_function(result.fndesc.llvm_func_name)
    kernel_fixup(kernel, debug=False)
    nvvm.set_launch_bounds(kernel, (max_block_size, 1))
    unit = nvvm.CompilationUnit({"arch": f"compute_{architecture}", "opt": 3})
    for module in result.library.llvm_strs:
        unit.add_module(nvvm.llvm_replace(module).encode())
    unit.verify()
    unit.lazy_add_module(Path(find_bitcode_lib("device")).read_bytes())
    return unit.compile().decode().strip("\0")


@cache
def _get_target(precision: str, shared_word_count: int) -> Target:
    functions = vars(intrinsics) | {
        "where": intrinsics.build_where(precision),
        "load_launch": _wrap_function(intrinsics.build_load_launch(precision, shared_word_count)),
    }
    return Target(functions, _wrap_function, intrinsics.build_view)


def _wrap_function(function: Callable) -> Any:
    """Return `function` as a device function that is compiled per argument types, and inlined."""

    @cache
    def compile_function(kinds: tuple) -> Any:
        try:
            return compile_cuda(function, None, kinds, forceinline=True, cc=_FRONT_END_ARCHITECTURE)
        except NumbaError as error:  # which every caller would compile again, and quote
            cause = next(line for line in error.msg.splitlines() if "pipeline" not in line)
            raise UnsupportedError(
                f"cuda cannot compile {function.__qualname__}: {re.sub(_COLOR_CODE, '', cause)}"
            ) from error

    def type_call(_: Any, *arguments: Any) -> Any:
        kinds = tuple(map(types.unliteral, arguments))
        result = compile_function(kinds)

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            context.add_linking_libs([result.library])
            return context.call_internal(builder, result.fndesc, result.signature, values)

        return result.signature.return_type(*kinds), emit

    # With `*arguments` in its signature, Numba would pack the arguments into one tuple.
    parameters = Parameter("_", Parameter.POSITIONAL_ONLY), *signature(function).parameters.values()
    type_call.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    type_call.__name__ = function.__name__
    return intrinsic(type_call)
