"""The GPU's versions of `kernels.primitives`, which documents them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.cuda import cgutils, types
from numba.cuda.extending import intrinsic

from snnexp.backends.cuda.compiler.gpu_types import (
    INT32,
    INT64,
    SHARED_SPACE,
    WARP_SIZE,
    Fields,
    Real,
    Record,
    cast_number,
    find_real,
    load_element,
)
from snnexp.backends.cuda.kernels.primitives import FieldLayout
from snnexp.backends.cuda.kernels.records import Launch

_ALL_LANES = INT32(-1)
_SYNC_BLOCKS = """{
.reg .s32 count; .reg .pred is_waiting;
red.release.gpu.global.add.s32 [$0], 1;
wait: ld.acquire.gpu.global.s32 count, [$0];
sub.s32 count, count, $1;  // the counter may wrap around
setp.lt.s32 is_waiting, count, 0;
@is_waiting bra wait;
}"""
# A branch instead of the predicate would keep later loads from starting early.
_ACCUMULATE = "{.reg .pred p; setp.ne.s64 p, $1, 0; @p red.relaxed.gpu.global.add.u64 [$0], $1;}"


def _call(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _assemble(builder: Any, code: str, constraints: str, result: ir.Type, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.asm(kind, code, constraints, values, side_effect=True)


def _build_register_read(register: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(_call(builder, f"llvm.nvvm.read.ptx.sreg.{register}", INT32), INT64)

    return intrinsic(lambda _: (types.int64(), emit))


get_thread_index = _build_register_read("tid.x")
get_block_index = _build_register_read("ctaid.x")
get_block_size = _build_register_read("ntid.x")


@intrinsic
def get_warp_size(_: Any) -> Any:
    return types.int64(), lambda *_: INT64(WARP_SIZE)


@intrinsic
def sync_block(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _assemble(builder, "barrier.sync 0;", "~{memory}", ir.VoidType())

    return types.none(), emit


@intrinsic
def sync_blocks(_: Any, counter: Any, expected: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _assemble(builder, _SYNC_BLOCKS, "l,r,~{memory}", ir.VoidType(), *values)

    return types.none(counter, types.int32), emit


@intrinsic
def vote_warp(_: Any, condition: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = ir.LiteralStructType([INT32, ir.IntType(1)])
        vote = _call(builder, "llvm.nvvm.vote.sync", result, _ALL_LANES, INT32(3), values[0])
        return builder.zext(builder.extract_value(vote, 0), INT64)  # mode 3 is a ballot

    return types.int64(types.boolean), emit


@intrinsic
def read_lane(_: Any, value: Any, lane: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = ir.LiteralStructType([INT32, ir.IntType(1)])
        arguments = _ALL_LANES, INT32(0), *values, INT32(WARP_SIZE - 1)  # mode 0 names the lane
        shuffled = _call(builder, "llvm.nvvm.shfl.sync.i32", result, *arguments)
        return builder.sext(builder.extract_value(shuffled, 0), INT64)

    return types.int64(types.int32, types.int32), emit


@intrinsic
def find_lowest_bit(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.cttz(values[0], cgutils.true_bit), INT64)

    return types.int64(types.uint32), emit


@intrinsic
def add_atomic(_: Any, pointer: Any, index: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.gep(values[0], values[1:2])
        return builder.atomic_rmw("add", address, values[2], "monotonic")

    return types.int64(pointer, types.int64, types.int64), emit


@intrinsic
def accumulate(_: Any, pointer: Any, index: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.gep(values[0], values[1:2])
        _assemble(builder, _ACCUMULATE, "l,l", ir.VoidType(), address, values[2])

    return types.none(pointer, types.int64, types.int64), emit


@intrinsic
def advance_index(_: Any, index: Any, increment: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = _assemble(builder, "add.s32 $0, $1, $2;", "=r,r,r", INT32, *values)
        return builder.sext(total, INT64)

    return types.int64(types.int32, types.int32), emit


@intrinsic
def load_volatile(_: Any, pointer: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.gep(values[0], values[1:])
        return _assemble(builder, "ld.volatile.global.u64 $0, [$1];", "=l,l", INT64, address)

    return types.int64(pointer, types.int64), emit


@intrinsic
def offset(_: Any, pointer: Any, count: Any) -> Any:
    return pointer(pointer, types.int64), lambda _, builder, __, v: builder.gep(v[0], v[1:])


@intrinsic
def divide(_: Any, dividend: Any, divisor: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.udiv(*values), INT64)

    return types.int64(types.uint32, types.uint32), emit


@intrinsic
def to_fixed(_: Any, value: Any) -> Any:
    return types.int64(types.float64), lambda _, b, __, v: _call(b, "__nv_double2ll_rn", INT64, *v)


def _emit_cast(dtype: str) -> Callable:
    return lambda context, b, signature, v: cast_number(context, b, v[0], signature.args[0], dtype)


@intrinsic
def to_real(_: Any, value: Any, pointer: Any) -> Any:
    return Real(pointer.dtype)(value, pointer), _emit_cast(pointer.dtype)


@intrinsic
def to_float(_: Any, value: Any) -> Any:
    return types.float64(value), _emit_cast("float64")


def _build_extremum(sign: str) -> Any:
    def type_call(typing_context: Any, a: Any, b: Any) -> Any:
        is_integer = isinstance(a, types.Integer) and isinstance(b, types.Integer)
        real = find_real(a, b)
        dtype = real.dtype if real else "int64" if is_integer else "float64"

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            x, y = (cast_number(context, builder, *pair, dtype) for pair in pairs)
            compare = builder.icmp_signed if is_integer else builder.fcmp_ordered
            return builder.select(compare(sign, y, x), y, x)

        return (real or getattr(types, dtype))(a, b), emit

    return intrinsic(type_call)


select_min, select_max = _build_extremum("<"), _build_extremum(">")


def build_where(precision: str) -> Any:
    @intrinsic
    def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values[1:], signature.args[1:], strict=True)
            options = (cast_number(context, builder, *pair, precision) for pair in pairs)
            return builder.select(values[0], *options)

        return Real(precision)(types.boolean, a, b), emit

    return where


@intrinsic
def pack_mask(_: Any, condition: Any) -> Any:
    return types.int64(types.boolean), lambda _, builder, __, v: builder.zext(v[0], INT64)


@intrinsic
def get_width(_: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda *_: INT64(1)


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    signature = Real(pointer.dtype)(pointer, types.int64)
    return signature, lambda _, builder, __, values: load_element(builder, pointer, *values)


@intrinsic
def store(_: Any, pointer: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        number = cast_number(context, builder, values[2], value, pointer.dtype)
        builder.store(number, builder.gep(values[0], values[1:2]))

    return types.none(pointer, types.int64, value), emit


@intrinsic
def round_to_integer(_: Any, x: Any) -> Any:
    name = "__nv_rintf" if x.dtype == "float32" else "__nv_rint"
    return x(x), lambda _, builder, __, values: _call(builder, name, x.llvm, *values)


@intrinsic
def compute_power_of_two(_: Any, integer: Any) -> Any:
    info = np.finfo(integer.dtype)
    bits = ir.IntType(info.bits)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        exponent = builder.add(builder.fptosi(values[0], bits), bits(info.maxexp - 1))
        return builder.bitcast(builder.shl(exponent, bits(info.nmant)), integer.llvm)

    return integer(integer), emit


@intrinsic
def add_scaled(_: Any, y: Any, slope: Any, h: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, value) for value in values[:2]), strict=True)
        sums = [builder.fadd(a, builder.fmul(values[2], b)) for a, b in pairs]
        return context.make_tuple(builder, y, sums)

    return y(y, y, y.dtype), emit


@intrinsic
def get_term(_: Any, fields: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        column = builder.add(values[1], INT64(1))
        return builder.gep(values[0], [builder.mul(column, INT64(WARP_SIZE))])

    return fields(fields, types.int64), emit


def build_view(layout: FieldLayout) -> Any:
    def type_call(_: Any, pointer: Any) -> Any:
        return Fields(pointer, layout.names)(pointer), lambda _, __, ___, values: values[0]

    return intrinsic(type_call)


def build_load_launch(precision: str, shared_word_count: int) -> Callable:
    """Return a device function that copies the records to shared memory, if there is any.

    A barrier between blocks invalidates the L1 cache, so each step would read them from L2.
    """
    record = Record(Launch, precision)

    @intrinsic
    def view_global(_: Any, address: Any) -> Any:
        return record(types.int64), lambda _, builder, __, v: builder.inttoptr(v[0], record.llvm)

    @intrinsic
    def view_shared(_: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind = ir.ArrayType(INT64, shared_word_count)
            words = cgutils.add_global_variable(builder.module, kind, "records", SHARED_SPACE)
            words.linkage, words.initializer = "internal", kind(ir.Undefined)
            return builder.addrspacecast(builder.gep(words, [INT32(0), INT32(0)]), record.llvm)

        return record(), emit

    def view_launch(words: int, team: int, word_count: int) -> Any:
        return view_global(words + 8 * team * word_count)

    def load_launch(words: int, team: int, word_count: int) -> Any:
        launch = view_global(words + 8 * team * word_count)
        shared, index = view_shared(), get_thread_index()
        while index < word_count:
            _copy_word(shared, launch, index)
            index += get_block_size()
        sync_block()
        return shared

    return load_launch if shared_word_count else view_launch


@intrinsic
def _copy_word(_: Any, destination: Any, source: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word = builder.load(builder.gep(values[1], values[2:]))
        builder.store(word, builder.gep(values[0], values[2:]))

    return types.none(destination, source, types.int64), emit
