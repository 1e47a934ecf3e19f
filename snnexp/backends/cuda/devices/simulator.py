"""Runs the kernels in the Python interpreter, with one thread per team, for tests without a GPU.

Numba's own simulator lacks warp operations and concurrent blocks, and takes milliseconds per
barrier, so only its environment variable is used.
"""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import psutil

from snnexp.backends.cuda.compiler.retarget import Target
from snnexp.backends.cuda.devices.base import Grid
from snnexp.backends.cuda.kernels import primitives
from snnexp.backends.cuda.kernels.loop import Variant, build_kernel
from snnexp.backends.cuda.kernels.records import NUMBER_KINDS, Launch, Pointer, get_field_kinds

_GARBAGE_BYTE = 0x7F  # as a number, it is too large to go unnoticed


class Simulator:
    description = "Python simulator (NUMBA_ENABLE_CUDASIM=1)"
    warp_size = max_block_size = max_team_size = 1
    multiprocessor_count = 2

    def __init__(self) -> None:
        self._block_index = 0
        self.get_kernel = cache(self._build_kernel)

    def get_free_bytes(self) -> int:
        return psutil.virtual_memory().available

    def allocate(self, byte_count: int) -> np.ndarray:
        return np.full(byte_count, _GARBAGE_BYTE, np.uint8)

    def upload(self, memory: np.ndarray, start: int, values: np.ndarray) -> None:
        memory[start : start + values.nbytes] = values.view(np.uint8)

    def download(self, memory: np.ndarray, start: int, values: np.ndarray) -> None:
        values.view(np.uint8)[:] = memory[start : start + values.nbytes]

    def copy(self, destination: np.ndarray, source: np.ndarray, byte_count: int) -> None:
        destination[:byte_count] = source[:byte_count]

    def clear(self, memory: np.ndarray, byte_count: int) -> None:
        memory[:byte_count] = 0

    def launch(self, variant: Variant, launch: Launch, grid: Grid) -> None:
        records = [_bind_record(launch, team, variant) for team in range(grid.team_count)]
        self.run_threads(self.get_kernel(variant), records, grid)

    def run_threads(self, kernel: Callable, records: list, grid: Grid) -> None:
        with np.errstate(all="ignore"):
            for self._block_index in range(grid.team_count):
                kernel(records, 0, grid.team_size)

    def get_primitives(self) -> dict[str, Any]:
        return vars(primitives) | {"get_block_index": lambda: self._block_index}

    def _build_kernel(self, variant: Variant) -> Callable:
        real = np.dtype(variant.precision).type
        target = Target(
            self.get_primitives(),
            lambda function: function,
            lambda layout: layout.build_view_class(self.warp_size, real),
        )
        return target.copy_function(build_kernel(variant))


def _bind_record(record: Any, team: int, variant: Variant) -> SimpleNamespace:
    """Return a copy of `record` whose buffers are views of the memory of `team`."""
    values = vars(record).copy()
    for name, kind in get_field_kinds(record.__class__).items():
        if kind in NUMBER_KINDS:
            values[name] = NUMBER_KINDS[kind](values[name])
        elif not isinstance(kind, Pointer):
            values[name] = [_bind_record(member, team, variant) for member in values[name]]
        elif buffer := values[name]:
            dtype = np.dtype(variant.precision if kind.dtype == "real" else kind.dtype)
            length = -(-buffer.size * buffer.dtype.itemsize // dtype.itemsize)
            values[name] = buffer.memory[team * buffer.team_stride :].view(dtype)[:length].data
    return SimpleNamespace(**values)
