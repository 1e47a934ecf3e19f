"""Restores the initial state, also at regular steps within a run with no return to Python."""

from typing import Any, NamedTuple

import numpy as np

from snnexp.backends.numba.compiler.kernels import Kernel
from snnexp.backends.numba.compiler.records import Record


class StateArray(NamedTuple):
    """An array that the kernels of `partition` change, and its initial contents (default: 0)."""

    partition: int
    array: np.ndarray
    initial: np.ndarray | None = None

    def restore(self) -> None:
        self.array[:] = 0 if self.initial is None else self.initial


def build_restore_kernel(state: StateArray, interval: int) -> Kernel:
    """Return a kernel that restores `state` after every `interval` steps."""
    partition, array, initial = state
    initial = np.zeros_like(array) if initial is None else initial
    data = Record(array=array, initial=initial, size=array.size, interval=interval, next_step=0)

    def set_next_step(first: int, last: int) -> None:
        data.next_step = first + (1 - first) % interval

    return Kernel(_restore_array, data, set_next_step, partition=partition)


def _restore_array(data: Any, now: int) -> None:
    if now == data.next_step:
        data.next_step += data.interval
        array, initial = data.array, data.initial
        for index in range(data.size):
            array[index] = initial[index]
