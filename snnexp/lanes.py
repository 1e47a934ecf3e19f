"""A Numba type for a SIMD vector, so that plain arithmetic advances 8 or 16 neurons at once.

Vectors mix with numbers and keep their own precision. Comparing them gives a mask, which works
with `&`, `|`, `~`, `where` and `pack_mask`. A vector is 64 bytes on any CPU.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

VECTOR_BYTES = 64

intrinsic: Any = extending.intrinsic  # Numba's type hints take the typing context for an argument


def get_lane_count(dtype: Any) -> int:
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def pad_to_lanes(size: int, dtype: Any) -> int:
    """Round `size` up to a whole number of vectors."""
    return size + -size % get_lane_count(dtype)


def allocate_aligned(size: int, dtype: Any) -> np.ndarray:
    """Return zeros that start at a vector boundary and share no cache line with other data."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + 2 * VECTOR_BYTES, np.uint8)
    start = -raw.ctypes.data % VECTOR_BYTES
    return raw[start : start + n_bytes].view(dtype)


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = get_lane_count(dtype.name)
        super().__init__(f"Lanes({dtype})")


class Mask(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Mask({count})")


@register_model(Lanes)
@register_model(Mask)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        is_mask = isinstance(kind, Mask)
        element = ir.IntType(1) if is_mask else manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def broadcast_vector(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """Emit code that copies a number into every lane. A vector is returned unchanged."""
    if kind == lanes:
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    number = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(empty, number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, lanes.count)(None))


def _find_vector_type(*kinds: Any) -> Lanes | None:
    if not all(isinstance(kind, Lanes | types.Number) for kind in kinds):
        return None
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None)


def _register_binary(function: Callable, emit: Callable, compares: bool = False) -> None:
    """Register `function(a, b)` for the case that a or b is a vector."""

    def result(a: Any, b: Any) -> Any:
        lanes = _find_vector_type(a, b)
        return Mask(lanes.count) if lanes and compares else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes: Any = _find_vector_type(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(broadcast_vector(context, builder, *pair, lanes) for pair in pairs))

    type_callable(function)(lambda context: result)
    for kinds in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *kinds)(lower)


def _build_arithmetic(instruction: str) -> Callable:
    """The only fast-math flag is `contract`, which fuses a multiplication with an addition."""
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _build_comparison(sign: str) -> Callable:
    method = "fcmp_unordered" if sign == "!=" else "fcmp_ordered"
    return lambda builder, a, b: getattr(builder, method)(sign, a, b)


def _build_extremum(sign: str) -> Callable:
    """As in Python, `a` is kept unless the comparison holds, so a NaN in `a` propagates."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, b, a), b, a)


def _register_closed(kind: type, function: Callable, emit: Callable, arity: int) -> None:
    """Register a function whose arguments and result are all of one `kind`."""

    def result(a: Any, b: Any = None) -> Any:
        return a if isinstance(a, kind) and b in (a, None) else None

    type_callable(function)(lambda context: result)
    lower_builtin(function, *[kind] * arity)(lambda _, builder, __, values: emit(builder, *values))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _register_binary(getattr(operator, _name), _build_arithmetic(_instruction))
    _register_binary(getattr(operator, f"i{_name}"), _build_arithmetic(_instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _register_binary(getattr(operator, _name), _build_comparison(_sign), compares=True)
_register_binary(min, _build_extremum("<"))
_register_binary(max, _build_extremum(">"))
_register_closed(Lanes, operator.neg, ir.IRBuilder.fneg, 1)
_register_closed(Mask, operator.invert, ir.IRBuilder.not_, 1)
_register_closed(Mask, operator.and_, ir.IRBuilder.and_, 2)
_register_closed(Mask, operator.or_, ir.IRBuilder.or_, 2)


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes where `mask` holds, `b` in the others. Either may be a number."""
    lanes = Lanes(types.float32 if mask.count == get_lane_count(np.float32) else types.float64)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(
            values[0], *(broadcast_vector(context, builder, *p, lanes) for p in pairs)
        )

    return lanes(mask, a, b), emit


@intrinsic
def pack_mask(_: Any, mask: Any) -> Any:
    """Return the mask as an integer in which bit k is lane k."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def find_lowest_bit(_: Any, packed: Any) -> Any:
    return packed(packed), lambda _, builder, __, v: builder.cttz(v[0], cgutils.true_bit)


@intrinsic
def unpack_mask(_: Any, packed: Any) -> Any:
    """Return the mask of an integer with as many bits as a vector has lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return Mask(packed.bitwidth)(packed), emit


@intrinsic
def compute_power_of_two(_: Any, integer: Any) -> Any:
    """Return 2 ** `integer`, for integer values within the exponent's range."""
    info = np.finfo(integer.dtype.name)
    integers = ir.VectorType(ir.IntType(info.bits), integer.count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        exponent = builder.add(builder.fptosi(values[0], integers), integers(info.maxexp - 1))
        return builder.bitcast(builder.shl(exponent, integers(info.nmant)), values[0].type)

    return integer(integer), emit


@intrinsic
def round_to_integer(_: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name, vector = f"llvm.rint.v{x.count}f{x.dtype.bitwidth}", values[0].type
        rint = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector]), name
        )
        return builder.call(rint, values)

    return x(x), emit


@intrinsic
def add_scaled(_: Any, y: Any, slope: Any, h: Any) -> Any:
    """Return y + h * slope, for tuples of vectors."""
    add, multiply = _build_arithmetic("fadd"), _build_arithmetic("fmul")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, value) for value in values[:2]), strict=True)
        sums = [add(builder, a, multiply(builder, values[2], b)) for a, b in pairs]
        return context.make_tuple(builder, y, sums)

    return y(y, y, y.dtype), emit


def _get_vector_pointer(context: Any, builder: Any, pointer: Any, index: Any, lanes: Lanes) -> Any:
    return builder.bitcast(
        builder.gep(pointer, [index]), context.get_value_type(lanes).as_pointer()
    )


def _get_address(context: Any, builder: Any, kind: Any, values: Any) -> Any:
    """Emit the address for `load` and `store`, from their first two arguments."""
    start = values[0]
    if isinstance(kind, types.Array):
        start = context.make_array(kind)(context, builder, start).data
    return _get_vector_pointer(context, builder, start, values[1], Lanes(kind.dtype))


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    """Return the vector at `pointer[index]`, which must be aligned.

    A contiguous array also serves as a pointer, here and in the other intrinsics.
    """
    lanes = Lanes(pointer.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_get_address(context, builder, pointer, values))

    return lanes(pointer, types.intp), emit


@intrinsic
def store(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    lanes = Lanes(pointer.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = broadcast_vector(context, builder, values[2], value, lanes)
        builder.store(vector, _get_address(context, builder, pointer, values))

    return types.none(pointer, types.intp, value), emit


@intrinsic
def get_width(_: Any, pointer: Any) -> Any:
    """Return the number of the pointer's elements in one vector."""
    return types.intp(pointer), lambda *_: cgutils.intp_t(Lanes(pointer.dtype).count)


@intrinsic
def offset(_: Any, pointer: Any, count: Any) -> Any:
    """Return the address of `pointer[count]`."""
    return pointer(pointer, types.intp), lambda _, builder, __, v: builder.gep(v[0], v[1:])


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Start to load the cache line at `pointer`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, locality, data_cache = map(cgutils.int32_t, (0, 3, 1))
        address = builder.bitcast(values[0], cgutils.voidptr_t)
        builder.call(function, [address, read, locality, data_cache])

    return types.none(pointer), emit
