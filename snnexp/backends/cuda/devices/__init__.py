"""Where kernels run: on the first visible GPU, or with NUMBA_ENABLE_CUDASIM=1 in Python."""

import os
from functools import cache
from typing import Any

from snnexp.backends.cuda.devices.base import Device
from snnexp.backends.cuda.devices.simulator import Simulator
from snnexp.errors import import_extra


def _is_simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM", "0") not in ("", "0")


def _import_gpu() -> Any:
    return import_extra(f"{__name__}.gpu", "cuda")


def validate_installation() -> None:
    """Raise if the libraries or the driver are missing. The process may still fork afterwards."""
    if not _is_simulated():
        _import_gpu().validate_driver()


def get_device() -> Device:
    """Return the device. After the first call, a forked process can no longer use the GPU."""
    return _open_device(_is_simulated(), os.getpid())


@cache
def _open_device(is_simulated: bool, process_id: int) -> Device:
    return Simulator() if is_simulated else _import_gpu().Gpu()
