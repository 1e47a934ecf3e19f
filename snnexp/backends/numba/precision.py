"""The option `precision` of `setup()`."""

import numpy as np

from snnexp.backends.spec import NetworkSpec
from snnexp.errors import build_unknown_name_error

DEFAULT_PRECISION = "float64"
_PRECISIONS = ("float64", "float32")
# In ms. float32 drops a change of v below 4 nV per step; the error grows as 1 / timestep.
_MIN_FLOAT32_TIMESTEP = 0.05


def validate_precision(precision: str) -> None:
    if precision not in _PRECISIONS:
        raise build_unknown_name_error("precision", precision, _PRECISIONS)


def select_dtype(network: NetworkSpec) -> np.dtype:
    is_coarse = network.dt >= _MIN_FLOAT32_TIMESTEP
    return np.dtype(network.options["precision"] if is_coarse else "float64")
