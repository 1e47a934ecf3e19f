"""Memory that Python and kernels share, with named fields.

A kernel sees an array as a bare pointer: no shape, no bounds check and no reference counting.
"""

from copy import copy
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from snnexp.lanes import (
    VECTOR_BYTES,
    Lanes,
    allocate_aligned,
    broadcast_vector,
    get_lane_count,
    intrinsic,
    pad_to_lanes,
)


class Fields(types.Type):
    """The Numba type of a pointer to named fields that lie `spacing` bytes apart."""

    def __init__(self, kinds: dict[str, Any], spacing: int) -> None:
        self.kinds = kinds
        self.spacing = spacing
        super().__init__(f"Fields({', '.join(f'{k}: {v}' for k, v in kinds.items())})")

    @property
    def mangling_args(self) -> tuple[str, tuple]:
        return "Fields", tuple(self.kinds.values())


@register_model(Fields)
class _FieldsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Fields) -> None:
        super().__init__(manager, kind, cgutils.voidptr_t)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = Fields

    def generic_resolve(self, fields: Fields, name: str) -> Any:  # type: ignore[override]
        return fields.kinds.get(name)


def _get_field_pointer(context: Any, builder: Any, fields: Fields, base: Any, name: str) -> Any:
    byte_offset = cgutils.intp_t(list(fields.kinds).index(name) * fields.spacing)
    pointer = context.get_value_type(fields.kinds[name]).as_pointer()
    return builder.bitcast(builder.gep(base, [byte_offset]), pointer)


@lower_getattr_generic(Fields)
def _get_field(context: Any, builder: Any, fields: Fields, base: Any, name: str) -> Any:
    return builder.load(_get_field_pointer(context, builder, fields, base, name))


@lower_setattr_generic(Fields)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    fields, given = signature.args
    kind = fields.kinds[name]
    convert = broadcast_vector if isinstance(kind, Lanes) else type(context).cast
    value = convert(context, builder, values[1], given, kind)
    builder.store(value, _get_field_pointer(context, builder, fields, values[0], name))


@intrinsic
def get_block(_: Any, table: Any, index: Any) -> Any:
    """Return one block of a `BlockTable`. Its fields are vectors."""
    size = cgutils.intp_t(len(table.kinds) * table.spacing)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], [builder.mul(values[1], size)])

    return table(table, types.intp), emit


@intrinsic
def copy_to_registers(_: Any, block: Any) -> Any:
    """Return a copy of a block that no store can alias, so LLVM loads each field once."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = context.get_value_type(next(iter(block.kinds.values())))
        registers = cgutils.alloca_once(builder, ir.ArrayType(vectors, len(block.kinds)))
        registers = builder.bitcast(registers, cgutils.voidptr_t)
        for name in block.kinds:
            value = _get_field(context, builder, block, values[0], name)
            builder.store(value, _get_field_pointer(context, builder, block, registers, name))
        return registers

    return block(block), emit


class BlockTable:
    """Named values for each neuron, in blocks that hold one vector of each."""

    def __init__(self, names: list[str], size: int, dtype: Any) -> None:
        self.names, self.size = names, size
        self.flat = allocate_aligned(pad_to_lanes(size, dtype) * len(names), dtype)
        self.blocks = self.flat.reshape(-1, len(names), get_lane_count(dtype))
        self.kind = Fields(dict.fromkeys(names, Lanes(from_dtype(dtype))), VECTOR_BYTES)
        self.address = self.flat.ctypes.data

    def get_view(self, first: int, stop: int) -> "BlockTable":
        """Return the table of the neurons `first` to `stop - 1`. `first` starts a block."""
        view, lane_count = copy(self), self.blocks.shape[2]
        view.size, view.blocks = (
            stop - first,
            self.blocks[first // lane_count : -(-stop // lane_count)],
        )
        view.flat, view.address = view.blocks.reshape(-1), view.blocks.ctypes.data
        return view

    def get_offsets(self, name: str, neurons: np.ndarray) -> np.ndarray:
        """Return the index in `flat` of the value `name` of each of `neurons`."""
        block, lane = np.divmod(neurons, self.blocks.shape[2])
        return np.ravel_multi_index((block, self.names.index(name), lane), self.blocks.shape)

    def __setitem__(self, name: str, values: Any) -> None:
        """Set a column. Padding lanes copy the last neuron, so that their values are valid."""
        column = self.blocks[:, self.names.index(name)]
        padded = np.empty(column.size)
        padded[: self.size] = values
        padded[self.size :] = padded[self.size - 1]
        column[:] = padded.reshape(column.shape)


class Record:
    """Integers, floats, arrays, tables and other records, as attributes on both sides.

    Either side may assign to a field, but not change its type.
    """

    kind: Fields
    address: int

    def __init__(self, **fields: Any) -> None:
        words = allocate_aligned(len(fields), np.int64)  # shares no cache line with another thread
        kind = Fields(
            {name: _get_numba_type(value) for name, value in fields.items()}, words.itemsize
        )
        slots = {
            name: words[index:].view(float if isinstance(value, float) else np.int64).data
            for index, (name, value) in enumerate(fields.items())
        }
        vars(self).update(kind=kind, address=words.ctypes.data, _slots=slots)
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                vars(self)[name] = value
            setattr(self, name, value)

    def __getattr__(self, name: str) -> Any:
        """Read a number from the shared memory, where a kernel may have changed it."""
        if name == "_slots" or name not in self._slots:
            raise AttributeError(name)
        return self._slots[name][0]

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, np.ndarray):
            if value.dtype != vars(self)[name].dtype or not value.flags.c_contiguous:
                raise TypeError(f"{name} must be a contiguous array of {vars(self)[name].dtype}.")
            vars(self)[name], value = value, value.ctypes.data
        elif isinstance(value, Record | BlockTable):
            vars(self)[name], value = value, value.address
        self._slots[name][0] = value


def _get_numba_type(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return types.CPointer(from_dtype(value.dtype))
    if isinstance(value, Record | BlockTable):
        return value.kind
    return types.float64 if isinstance(value, float) else types.int64
