"""The interface of a device, and arrays in its memory."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from snnexp.backends.cuda.kernels.loop import Variant
from snnexp.backends.cuda.kernels.records import Launch
from snnexp.errors import InputError, UnsupportedError

_MAX_INDEX = 2**31 - 2**16  # kernels count in 32 bits, and slightly beyond a row's end
_ALIGNMENT = 256  # bytes, so that no two teams share a cache line


class Grid(NamedTuple):
    """`team_count` teams of `team_size` blocks of `block_size` threads."""

    team_count: int
    team_size: int
    block_size: int


class Device(Protocol):
    """`memory` is a result of `allocate`, and `start` is an offset in bytes."""

    description: str
    warp_size: int
    max_block_size: int  # one such block fills a multiprocessor
    multiprocessor_count: int
    max_team_size: int

    def get_free_bytes(self) -> int: ...

    def allocate(self, byte_count: int) -> Any:
        """Return uninitialized memory, which is freed with its last reference."""

    def upload(self, memory: Any, start: int, values: np.ndarray) -> None: ...

    def download(self, memory: Any, start: int, values: np.ndarray) -> None: ...

    def copy(self, destination: Any, source: Any, byte_count: int) -> None: ...

    def clear(self, memory: Any, byte_count: int) -> None: ...

    def launch(self, variant: Variant, launch: Launch, grid: Grid) -> None:
        """Start a kernel. The next transfer waits for its end."""


def validate_device_memory(device: Device, description: str, byte_count: float) -> None:
    """Raise InputError if `byte_count` exceeds the free memory of `device`."""
    if byte_count > (free := device.get_free_bytes()):
        raise InputError(
            f"{description} would need about {byte_count / 1e9:,.1f} GB of GPU memory, but only "
            f"{free / 1e9:,.1f} GB is free. Use a smaller network, or backend=numba."
        )


def validate_index_range(description: str, count: int) -> None:
    """Raise UnsupportedError if a kernel cannot index `count` elements."""
    if count > _MAX_INDEX:
        raise UnsupportedError(
            f"{description} exceed cuda's limit of {_MAX_INDEX:,} elements. Use backend=numba."
        )


class Buffer:
    """A flat array on a device, which all teams share."""

    team_stride = 0  # bytes from one team's copy to the next

    def __init__(self, device: Device, dtype: Any, size: int = 0) -> None:
        self.device, self.dtype, self._capacity = device, np.dtype(dtype), 0
        self.resize(size)

    @classmethod
    def from_array(cls, device: Device, values: Any, dtype: Any) -> "Buffer":
        return cls(device, dtype, np.size(values)).assign(values)

    @property
    def byte_count(self) -> int:
        """The padded size of one copy."""
        return (self.size * self.dtype.itemsize // _ALIGNMENT + 1) * _ALIGNMENT

    def resize(self, size: int) -> None:
        """Change the size. The contents become undefined."""
        self.size = int(size)
        self._reserve_bytes(self.byte_count)

    def _reserve_bytes(self, byte_count: int) -> None:
        if byte_count > self._capacity:
            self.memory: Any = None  # frees it first
            self.memory, self._capacity = self.device.allocate(byte_count), byte_count

    def assign(self, values: Any) -> "Buffer":
        """Replace the size and the contents with those of `values`, and return the buffer."""
        self.resize(np.size(values))
        self.write(values)
        return self

    def write(self, values: Any, start: int = 0) -> None:
        values = np.ascontiguousarray(values, self.dtype).reshape(-1)
        if len(values):
            self.device.upload(self.memory, start * self.dtype.itemsize, values)

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        values = np.empty((self.size if stop is None else stop) - start, self.dtype)
        if len(values):
            self.device.download(self.memory, start * self.dtype.itemsize, values)
        return values

    def clear(self) -> None:
        self.device.clear(self.memory, self._capacity if self.team_stride else self.byte_count)


class TeamBuffer(Buffer):
    """An array of which each team has a copy. Transfers use the first, which a single run uses."""

    def __init__(self, device: Device, dtype: Any, size: int = 0) -> None:
        super().__init__(device, dtype, size)
        self.initial: Buffer | None = None  # the contents after a restart; None is all zeros

    def resize(self, size: int) -> None:
        super().resize(size)
        self.team_stride = self.byte_count

    def reserve_teams(self, team_count: int) -> None:
        """Make room for `team_count` copies. If that is more than before, all are undefined."""
        self._reserve_bytes(team_count * self.byte_count)

    def restore(self) -> None:
        if self.initial:
            self.device.copy(self.memory, self.initial.memory, self.byte_count)
        else:
            self.device.clear(self.memory, self.byte_count)


def build_state_buffer(device: Device, initial: np.ndarray, dtype: Any) -> TeamBuffer:
    """Return a buffer that holds `initial` now and after each restart."""
    buffer = TeamBuffer(device, dtype, initial.size)
    buffer.initial = Buffer.from_array(device, initial, dtype)
    buffer.restore()
    return buffer
