"""Copies a function and all that it calls, with the primitives of one target in their scope."""

import builtins
from collections.abc import Callable, Iterator, Mapping
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from snnexp import lanes
from snnexp.backends.cuda.kernels import primitives
from snnexp.backends.cuda.kernels.primitives import FieldLayout
from snnexp.backends.numba import terms

_NAMES = [name for name, value in vars(primitives).items() if isinstance(value, FunctionType)]
# By id, because a global may be unhashable.
_PRIMITIVE_NAMES = {
    id(vars(module)[name]): name
    for module in (primitives, lanes, terms)
    for name in _NAMES
    if name in vars(module)
}
_COMPILED_MODULES = ("math", "numpy")  # Numba has its own versions of their functions


class Target:
    """`functions` has the names of `primitives`. `wrap` makes a copy callable on the target."""

    def __init__(
        self,
        functions: Mapping[str, Any],
        wrap: Callable[[Callable], Any],
        build_view: Callable[[FieldLayout], Any],
    ) -> None:
        self._functions, self._wrap, self._build_view = functions, wrap, build_view
        self._copies: dict[Callable, Any] = {}

    def copy_function(self, function: Any) -> FunctionType:
        names, original = set(_iterate_names(function.__code__)), function.__globals__
        scope = {name: self._convert(original[name], names) for name in names & original.keys()}
        extrema = {name: self._functions[f"select_{name}"] for name in ("min", "max")}
        scope = extrema | scope | {"__builtins__": builtins, "__name__": function.__module__}
        values = (self._convert(cell.cell_contents, names) for cell in function.__closure__ or ())
        closure = tuple(map(CellType, values))
        return FunctionType(function.__code__, scope, None, function.__defaults__, closure)

    def _convert(self, value: Any, names: set[str]) -> Any:
        if id(value) in _PRIMITIVE_NAMES:
            return self._functions[_PRIMITIVE_NAMES[id(value)]]
        if isinstance(value, FieldLayout):
            return self._build_view(value)
        if isinstance(value, ModuleType):
            return self._copy_module(value, names)
        if isinstance(value := getattr(value, "py_func", value), FunctionType):
            if value not in self._copies:
                self._copies[value] = self._wrap(self.copy_function(value))
            return self._copies[value]
        return value

    def _copy_module(self, module: ModuleType, names: set[str]) -> ModuleType:
        """Return a module with the attributes among `names`."""
        if module.__name__ in _COMPILED_MODULES:
            return module
        copy = ModuleType(module.__name__)
        for name in names & vars(module).keys():
            setattr(copy, name, self._convert(vars(module)[name], names - {name}))
        return copy


def _iterate_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_names(constant)
