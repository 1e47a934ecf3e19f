"""The operations that each target supplies, as the simulator runs them: in one thread.

`compiler.intrinsics` has the GPU's functions of the same names. A "real" is a number that keeps the
precision of the simulation when it is combined with a literal, like a vector of `snnexp.lanes`. In
the simulator, it is a NumPy scalar, and a pointer is a memoryview.
"""

from typing import Any

import numpy as np


def get_thread_index() -> int:
    return 0


def get_block_index() -> int:
    return 0


def get_block_size() -> int:
    return 1


def get_warp_size() -> int:
    return 1


def load_launch(words: Any, team: int, word_count: int) -> Any:
    """Return the `Launch` record of `team`. All threads of a block call this together."""
    return words[team]


def sync_block() -> None:
    """Wait for all threads of the block, and make their writes visible."""


def sync_blocks(counter: Any, expected: int) -> None:
    """Add 1 to `counter[0]`, and wait until it is `expected`. One thread per block calls this."""


def vote_warp(condition: Any) -> int:
    """Return an integer in which bit k is the `condition` of the warp's lane k."""
    return int(condition)


def read_lane(value: int, lane: int) -> int:
    """Return the 32-bit `value` of another lane. All lanes call this together."""
    return value


def find_lowest_bit(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def add_atomic(pointer: Any, index: int, amount: int) -> int:
    """Add `amount` to the int64 `pointer[index]`, and return the previous value."""
    pointer[index] += amount
    return pointer[index] - amount


def accumulate(pointer: Any, index: int, amount: int) -> None:
    """Like `add_atomic`, without waiting. If `amount` is 0, `index` may be invalid."""
    if amount:
        pointer[index] += amount


def advance_index(index: int, increment: int) -> int:
    """Add 32-bit integers. A loop over the result needs fewer registers, and is not unrolled."""
    return index + increment


def load_volatile(pointer: Any, index: int) -> int:
    """Return `pointer[index]`, by a load that the compiler cannot defer."""
    return pointer[index]


def offset(pointer: Any, count: int) -> Any:
    return pointer[count:]


def divide(dividend: int, divisor: int) -> int:
    """Divide unsigned 32-bit integers, which a GPU does far faster than 64-bit ones."""
    return dividend // divisor


def to_fixed(value: float) -> int:
    return round(value)


def to_real(value: float, pointer: Any) -> Any:
    """Return `value` as a real with the precision of the elements of `pointer`."""
    return np.float32(value) if pointer.itemsize == 4 else np.float64(value)


def to_float(value: Any) -> float:
    return float(value)


def select_min(a: Any, b: Any) -> Any:
    """Replaces `min`. As in Python, a NaN in `a` propagates."""
    return type(a + b)(b if b < a else a)


def select_max(a: Any, b: Any) -> Any:
    return type(a + b)(b if b > a else a)


# The functions of `snnexp.lanes`, for vectors of one element.


def where(condition: Any, a: Any, b: Any) -> Any:
    value = a if condition else b
    if isinstance(value, np.floating):
        return value
    return type(a + b)(value) if isinstance(a + b, np.floating) else np.float64(value)


def pack_mask(condition: Any) -> int:
    return int(condition)


def get_width(pointer: Any) -> int:
    return 1


def load(pointer: Any, index: int) -> Any:
    return to_real(pointer[index], pointer)


def store(pointer: Any, index: int, value: Any) -> None:
    pointer[index] = value


def round_to_integer(x: Any) -> Any:
    return np.rint(x)


def compute_power_of_two(integer: Any) -> Any:
    return np.exp2(integer)


def add_scaled(y: tuple, slope: tuple, h: Any) -> tuple:
    return tuple(a + h * b for a, b in zip(y, slope, strict=True))


def get_term(fields: Any, index: int) -> Any:
    return type(fields)(fields._pointer[(index + 1) * fields._spacing :])


class FieldLayout:
    """Named reals that lie one warp size apart. A kernel calls it to view a pointer as such."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def build_view_class(self, spacing: int, real: type) -> type:
        """Return the simulator's equivalent of that call."""

        def build_property(index: int) -> property:
            return property(
                lambda self: real(self._pointer[index]),
                lambda self, value: self._pointer.__setitem__(index, value),
            )

        def initialize(self: Any, pointer: Any) -> None:
            self._pointer = pointer

        fields = {name: build_property(k * spacing) for k, name in enumerate(self.names)}
        return type("Fields", (), fields | {"__init__": initialize, "_spacing": spacing})
