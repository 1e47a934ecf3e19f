"""The first visible GPU, through the CUDA driver."""

import ctypes
import os
import re
import weakref
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from cuda.bindings import driver

from snnexp.backends.cuda.compiler.cache import Options, get_ptx
from snnexp.backends.cuda.devices.base import Buffer, Grid, validate_device_memory
from snnexp.backends.cuda.kernels.loop import Variant
from snnexp.backends.cuda.kernels.records import NUMBER_KINDS, Launch, Pointer, get_field_kinds
from snnexp.errors import SnnexpError, format_install_command

_MIN_DRIVER_VERSION = 13000  # CUDA 13.0, whose NVVM writes the PTX
_ARCHITECTURES = 75, 90  # the driver translates the PTX of one for any later GPU
_SHARED_WORD_COUNT = 1536  # larger records stay in global memory, which is slower
_ADVICE = "Use backend=numba"
_SUCCESS = driver.CUresult.CUDA_SUCCESS


def validate_driver() -> None:
    """Raise unless the compiler and a recent driver are installed. CUDA stays uninitialized."""
    if not find_spec("numba_cuda"):
        raise SnnexpError(f"backend=cuda requires numba-cuda: {format_install_command('cuda')}.")
    try:
        version = _check(*driver.cuDriverGetVersion())
    except (OSError, RuntimeError, SnnexpError) as error:
        raise SnnexpError(f"backend=cuda found no NVIDIA driver. {_ADVICE}.") from error
    if version < _MIN_DRIVER_VERSION:
        raise SnnexpError(
            f"backend=cuda requires an NVIDIA driver for CUDA 13 (release 580 or later); this one "
            f"supports CUDA {_format_version(version)}. {_ADVICE}, or update the driver."
        )


def _format_version(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def _check(status: Any, *results: Any) -> Any:
    """Return the first result of a driver call, if any."""
    if status != _SUCCESS:
        raise SnnexpError(f"The CUDA driver reported {status.name}.")
    return results[0] if results else None


class _Memory:
    def __init__(self, address: int) -> None:
        self.address = address


class Gpu:
    warp_size, max_block_size = 32, 1024

    def __init__(self) -> None:
        validate_driver()
        (status,) = driver.cuInit(0)
        if status == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED:
            raise SnnexpError(
                "backend=cuda cannot run in a process that was forked after its parent used the "
                "GPU. Start the process with the method 'spawn'."
            )
        if status != _SUCCESS:
            raise SnnexpError(f"backend=cuda found no usable GPU ({status.name}). {_ADVICE}.")
        self._device = _check(*driver.cuDeviceGet(0))
        name = _check(*driver.cuDeviceGetName(256, self._device)).partition(b"\0")[0].decode()
        major, minor = (self._get_attribute(f"COMPUTE_CAPABILITY_{k}") for k in ("MAJOR", "MINOR"))
        self._architecture = max((a for a in _ARCHITECTURES if a <= 10 * major + minor), default=0)
        if not self._architecture:
            raise SnnexpError(
                f"backend=cuda requires compute capability 7.5; the {name} has {major}.{minor}. "
                f"{_ADVICE}."
            )
        self._context = _check(*driver.cuDevicePrimaryCtxRetain(self._device))
        self.multiprocessor_count = self.max_team_size = self._get_attribute("MULTIPROCESSOR_COUNT")
        total_bytes = _check(*driver.cuDeviceTotalMem(self._device))
        version = _format_version(_check(*driver.cuDriverGetVersion()))
        self.description = (
            f"{name}, {total_bytes / 1e9:.0f} GB, compute capability {major}.{minor}, "
            f"driver for CUDA {version}"
        )
        self._process_id, self._get_function = os.getpid(), cache(self._load_function)
        self._words = Buffer(self, np.int64)

    def _get_attribute(self, name: str) -> int:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return _check(*driver.cuDeviceGetAttribute(attribute, self._device))

    def _call(self, function: Any, *arguments: Any) -> Any:
        _check(*driver.cuCtxSetCurrent(self._context))  # each host thread has its own
        return _check(*function(*arguments))

    def get_free_bytes(self) -> int:
        return self._call(driver.cuMemGetInfo)

    def allocate(self, byte_count: int) -> _Memory:
        try:
            memory = _Memory(int(self._call(driver.cuMemAlloc, byte_count)))
        except SnnexpError:
            validate_device_memory(self, "The rest of the network", byte_count)
            raise
        weakref.finalize(memory, self._free, memory.address).atexit = False
        return memory

    def _free(self, address: int) -> None:
        if os.getpid() == self._process_id:
            driver.cuCtxSetCurrent(self._context)
            driver.cuMemFree(address)

    def upload(self, memory: _Memory, start: int, values: np.ndarray) -> None:
        self._call(driver.cuMemcpyHtoD, memory.address + start, values.ctypes.data, values.nbytes)

    def download(self, memory: _Memory, start: int, values: np.ndarray) -> None:
        self._call(driver.cuMemcpyDtoH, values.ctypes.data, memory.address + start, values.nbytes)

    def copy(self, destination: _Memory, source: _Memory, byte_count: int) -> None:
        self._call(driver.cuMemcpyDtoD, destination.address, source.address, byte_count)

    def clear(self, memory: _Memory, byte_count: int) -> None:
        self._call(driver.cuMemsetD8, memory.address, 0, byte_count)

    def _load_function(self, variant: Variant, options: Options) -> Any:
        ptx = get_ptx(variant, options)
        module = self._call(driver.cuModuleLoadData, ptx.encode() + b"\0")
        (name,) = re.findall(r"\.entry (\w+)", ptx)
        return self._call(driver.cuModuleGetFunction, module, name.encode())

    def launch(self, variant: Variant, launch: Launch, grid: Grid) -> None:
        words = encode_records(launch, grid.team_count)
        shared_word_count = _SHARED_WORD_COUNT if words.shape[1] <= _SHARED_WORD_COUNT else 0
        options = Options(self._architecture, self.max_block_size, shared_word_count)
        function = self._get_function(variant, options)
        address = self._words.assign(words).memory.address
        arguments = (address, words.shape[1], grid.team_size), (ctypes.c_int64,) * 3
        shape = grid.team_count * grid.team_size, 1, 1, grid.block_size, 1, 1
        if grid.team_size > 1:  # guarantees that all blocks run at once, as their barrier requires
            self._call(driver.cuLaunchCooperativeKernel, function, *shape, 0, 0, arguments)
        else:
            self._call(driver.cuLaunchKernel, function, *shape, 0, 0, arguments, 0)


def encode_records(launch: Launch, team_count: int) -> np.ndarray:
    """Return a row of words per team: `launch`, then all lists. A list field is an offset."""
    words: list[int] = []
    strides: list[int] = []
    records: list[Any] = [launch]
    word_count = len(vars(launch))  # of `records`, which grows in the loop
    for record in records:
        start = len(words)
        for name, kind in get_field_kinds(record.__class__).items():
            word, stride = getattr(record, name), 0
            if kind is float:
                word = np.float64(word).view(np.int64)
            elif isinstance(kind, Pointer):
                word, stride = (word.memory.address, word.team_stride) if word else (0, 0)
            elif kind not in NUMBER_KINDS:
                members, word = word, word_count - start
                records += members
                word_count += len(members) * len(get_field_kinds(kind))
            words.append(word)
            strides.append(stride)
    return np.array(words, np.int64) + np.outer(np.arange(team_count), strides)
