"""Numba types for the kernels: reals, pointers, named fields and records."""

import operator
from collections.abc import Callable
from typing import Any
from zlib import crc32

from llvmlite import ir
from numba.cuda import types
from numba.cuda.extending import (
    infer_getattr,
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)
from numba.cuda.typing.templates import AttributeTemplate

from snnexp.backends.cuda.kernels import records

WARP_SIZE = 32
GLOBAL_SPACE, SHARED_SPACE = 1, 3
INT32, INT64 = ir.IntType(32), ir.IntType(64)
_ELEMENTS = {"int32": INT32, "int64": INT64, "float32": ir.FloatType(), "float64": ir.DoubleType()}


class _Type(types.Type):
    """`llvm` is the type of its values."""

    def __init__(self, llvm: ir.Type, *key: Any) -> None:
        self.llvm = llvm
        super().__init__(f"{type(self).__name__}{key}")

    @property
    def mangling_args(self) -> tuple[str, tuple]:
        return f"{type(self).__name__}{crc32(self.name.encode())}", ()


class Real(_Type):
    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        super().__init__(_ELEMENTS[dtype], dtype)


class Pointer(_Type):
    """An address in global memory. Its elements are read as int64 or float64."""

    def __init__(self, dtype: str, is_constant: bool = False) -> None:
        self.dtype, self.is_constant = dtype, is_constant
        self.element = getattr(types, dtype)
        self.wide_element = types.int64 if dtype.startswith("int") else types.float64
        super().__init__(_ELEMENTS[dtype].as_pointer(GLOBAL_SPACE), dtype, is_constant)


class Fields(_Type):
    """A pointer to the reals `names`, which lie one warp size apart."""

    def __init__(self, pointer: Pointer, names: tuple[str, ...]) -> None:
        self.pointer, self.names = pointer, names
        super().__init__(pointer.llvm, pointer.name, names)

    def get_type(self, name: str) -> Any:
        return Real(self.pointer.dtype) if name in self.names else None


class Record(_Type):
    """A generic address of a record, or of the first in a list. Each field is one word."""

    def __init__(self, record_class: type, precision: str) -> None:
        self.record_class, self.precision = record_class, precision
        super().__init__(INT64.as_pointer(), record_class.__name__, precision)

    @property
    def names(self) -> list[str]:
        return list(records.get_field_kinds(self.record_class))

    def get_type(self, name: str) -> Any:
        kind = records.get_field_kinds(self.record_class).get(name)
        if isinstance(kind, records.Pointer):
            return Pointer(self.precision if kind.dtype == "real" else kind.dtype, kind.is_constant)
        if kind in records.NUMBER_KINDS:
            return types.float64 if kind is float else types.int64
        return kind and Record(kind, self.precision)


@register_model(Real)
@register_model(Pointer)
@register_model(Fields)
@register_model(Record)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Type) -> None:
        super().__init__(manager, kind, kind.llvm)


def cast_number(context: Any, builder: Any, value: Any, kind: Any, dtype: str) -> Any:
    """Emit the conversion of a real or another number to `dtype`."""
    source = getattr(types, kind.dtype) if isinstance(kind, Real) else kind
    return context.cast(builder, value, source, getattr(types, dtype))


@lower_cast(types.Number, Real)
def _cast_to_real(context: Any, builder: Any, kind: Any, real: Real, value: Any) -> Any:
    return cast_number(context, builder, value, kind, real.dtype)


def load_element(builder: Any, pointer: Pointer, address: Any, index: Any) -> Any:
    """A constant is loaded through the read-only cache, and may be moved across stores."""
    value = builder.load(builder.gep(address, [index]))
    if pointer.is_constant:
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = Fields

    def generic_resolve(self, kind: Any, name: str) -> Any:
        return kind.get_type(name)


@infer_getattr
class _RecordTypes(_FieldTypes):
    key = Record  # type: ignore[assignment]


@lower_getattr_generic(Fields)
def _get_field(context: Any, builder: Any, kind: Fields, address: Any, name: str) -> Any:
    return load_element(builder, kind.pointer, address, INT64(kind.names.index(name) * WARP_SIZE))


@lower_setattr_generic(Fields)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    index = signature.args[0].names.index(name) * WARP_SIZE
    builder.store(values[1], builder.gep(values[0], [INT64(index)]))


@lower_getattr_generic(Record)
def _get_record_field(context: Any, builder: Any, kind: Record, address: Any, name: str) -> Any:
    field, result = builder.gep(address, [INT64(kind.names.index(name))]), kind.get_type(name)
    if records.get_field_kinds(kind.record_class)[name] is int:
        return builder.sext(builder.load(builder.bitcast(field, INT32.as_pointer())), INT64)
    word = builder.load(field)
    if isinstance(result, Record):
        return builder.gep(address, [word])
    if isinstance(result, Pointer):
        return builder.inttoptr(word, result.llvm)
    return builder.bitcast(word, context.get_value_type(result))


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Callable:
    def get_result(kind: Any, index: Any) -> Any:
        if isinstance(kind, Pointer | Record) and isinstance(index, types.Integer):
            return kind.wide_element if isinstance(kind, Pointer) else kind
        return None

    return get_result


@lower_builtin(operator.getitem, Pointer, types.Integer)
def _get_element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer = signature.args[0]
    value = load_element(builder, pointer, *values)
    return context.cast(builder, value, pointer.element, pointer.wide_element)


@lower_builtin(operator.getitem, Record, types.Integer)
def _get_record(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [builder.mul(values[1], INT64(len(signature.args[0].names)))])


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Callable:
    return lambda kind, index, value: types.none if isinstance(kind, Pointer) else None


@lower_builtin(operator.setitem, Pointer, types.Integer, types.Any)
def _set_element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = cast_number(context, builder, values[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, builder.gep(values[0], values[1:2]))
    return context.get_dummy_value()


def find_real(*kinds: Any) -> Real | None:
    """Return the type of arithmetic on `kinds`, if they are numbers and one is a real."""
    if not all(isinstance(kind, Real | types.Number) for kind in kinds):
        return None
    return next((kind for kind in kinds if isinstance(kind, Real)), None)


def _register_binary(function: Callable, emit: Callable, compares: bool = False) -> None:
    def get_result(a: Any, b: Any) -> Any:
        return types.boolean if compares and find_real(a, b) else find_real(a, b)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        real: Any = find_real(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(cast_number(context, builder, *pair, real.dtype) for pair in pairs))

    type_callable(function)(lambda context: get_result)
    for kinds in (Real, Real), (Real, types.Number), (types.Number, Real):
        lower_builtin(function, *kinds)(lower)


def _build_comparison(sign: str) -> Callable:
    method = ir.IRBuilder.fcmp_unordered if sign == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, a, b: method(builder, sign, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in "", "i":
        _register_binary(getattr(operator, _prefix + _name), getattr(ir.IRBuilder, _instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _register_binary(getattr(operator, _name), _build_comparison(_sign), compares=True)
type_callable(operator.neg)(lambda context: lambda a: find_real(a))
lower_builtin(operator.neg, Real)(lambda _, builder, __, v: builder.fsub(v[0].type(-0.0), v[0]))
