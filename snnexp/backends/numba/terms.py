"""Fields with a variable number of terms, such as one current per receptor.

The terms of a field are the columns that follow a placeholder column with the field's name.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from snnexp.lanes import intrinsic


def build_term_columns(**fields: Any) -> dict[str, Any]:
    """Return the columns of a `BlockTable`, from one sequence of terms per field."""
    columns: dict[str, Any] = {}
    for name, terms in fields.items():
        columns |= {name: 0} | {f"{name}[{index}]": term for index, term in enumerate(terms)}
    return columns


@intrinsic
def get_term(_: Any, block: Any, index: Any) -> Any:
    """Return a view of `block` in which each field is its term `index`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        column_offset = builder.add(values[1], cgutils.intp_t(1))
        return builder.gep(values[0], [builder.mul(column_offset, cgutils.intp_t(block.spacing))])

    return block(block, types.intp), emit
