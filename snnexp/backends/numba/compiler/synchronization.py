"""Kernels with which the threads of a schedule wait for each other.

Each thread publishes the last step for which it has passed a point, in a cache line of its own.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from numba import types

from snnexp.backends.numba.compiler.kernels import Kernel, call_address
from snnexp.backends.numba.compiler.records import Record
from snnexp.lanes import allocate_aligned, intrinsic, offset

_STRIDE = 16  # counters lie two cache lines apart, because CPUs fetch lines in pairs
_SPINS_BEFORE_YIELD = 20_000  # about 10 µs


class Barrier:
    """A barrier whose arrival and wait are separate kernels, so that work can lie between them."""

    def __init__(self, thread_count: int) -> None:
        self.counters = allocate_aligned(thread_count * _STRIDE, np.int64)
        if sys.platform == "win32":
            yield_function = ctypes.windll.kernel32.SwitchToThread
        else:
            yield_function = ctypes.CDLL(None).sched_yield
        self._yield_address = ctypes.cast(yield_function, ctypes.c_void_p).value

    def build_arrival(self, thread: int) -> Kernel:
        return Kernel(_arrive, Record(counter=self.counters[thread * _STRIDE :]))

    def build_wait(self, lag: int) -> Kernel:
        """Return a kernel that waits until all threads have arrived in step `now - lag`."""
        counters, address = self.counters, self._yield_address
        return Kernel(_wait, Record(counters=counters, size=len(counters), lag=lag, yields=address))


def _arrive(data: Any, now: int) -> None:
    _store_release(data.counter, now)


def _wait(data: Any, now: int) -> None:
    for index in range(0, data.size, _STRIDE):
        spin_count = 0
        while _load_acquire(offset(data.counters, index)) < now - data.lag:
            spin_count += 1
            if spin_count > _SPINS_BEFORE_YIELD:  # the other thread may need this core
                call_address(data.yields, 0, 0)


@intrinsic
def _load_acquire(_: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda _, builder, __, v: builder.load_atomic(v[0], "acquire", 8)


@intrinsic
def _store_release(_: Any, pointer: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store_atomic(values[1], values[0], "release", 8)

    return types.none(pointer, types.int64), emit
