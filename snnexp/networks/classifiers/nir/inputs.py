"""Converts samples to frames of the graph's input shape, and to spikes that carry their values."""

from math import prod
from typing import NamedTuple

import numpy as np

from snnexp.errors import InputError
from snnexp.networks.classifiers.nir.signals import compute_cell_order
from snnexp.networks.classifiers.scnn.layers import Shape

HEADROOM_BITS = 2  # above the largest training value
_MAX_COLOUR_CHANNELS = 4


class FrameLayout(NamedTuple):
    """How the values of a flat sample reach the graph's input cells."""

    frame_count: int | None  # None for a sample without a time axis
    cells: np.ndarray  # the cell of each value of a frame


def find_frame_layout(
    sample_shape: Shape, input_shape: Shape, channels_last: bool | None
) -> FrameLayout:
    """Match samples of `sample_shape`, with or without a leading time axis, to `input_shape`."""
    size = prod(input_shape)
    is_static = prod(sample_shape) == size
    frame_shape = sample_shape if is_static else sample_shape[1:]
    actual, expected = _squeeze_shape(frame_shape), _squeeze_shape(input_shape)
    moved = _squeeze_shape((*frame_shape[-1:], *frame_shape[:-1]))
    if channels_last is None:
        is_image = len(actual) == 3 and actual[-1] <= _MAX_COLOUR_CHANNELS
        if is_image and (len(expected) == 1 or actual == moved) and prod(actual) == size:
            raise InputError(
                f"Frames of shape {frame_shape} can reach the graph's input {input_shape} in two "
                "orders. Set network.channels_last=true if the graph was trained with their last "
                "axis first, as in PyTorch and Tonic, and network.channels_last=false if not."
            )
        channels_last = actual != expected and moved == expected
    is_flat = min(len(actual), len(expected)) <= 1
    if prod(frame_shape) != size or not (
        is_flat or expected == (moved if channels_last else actual)
    ):
        raise InputError(
            f"The graph takes frames of shape {input_shape}, but the samples have shape "
            f"{sample_shape}. A sample must be (steps, *frame) or one frame."
        )
    cells = np.argsort(compute_cell_order(input_shape))
    if channels_last:
        cells = cells[compute_cell_order((frame_shape[-1], size // frame_shape[-1]))]
    return FrameLayout(None if is_static else sample_shape[0], cells)


def _squeeze_shape(shape: Shape) -> Shape:
    return tuple(length for length in shape if length > 1)


def compute_input_factors(low: float, high: float, is_integer: bool, bit_count: int) -> np.ndarray:
    """Return the powers of two that represent values from `low` to `high`, with headroom.

    Binary values need only the factor 1. Fractions get `bit_count` binary digits.
    """
    if is_integer and 0 <= low <= high <= 1:
        return np.ones(1)
    top = int(np.frexp(max(-low, high))[1])  # the magnitudes are below 2**top
    # A lowest factor of 1 marks integer data, which must not be rounded.
    bottom = max(top - bit_count, 0) if is_integer else (top - bit_count or -1)
    factors = 2.0 ** np.arange(bottom, top + HEADROOM_BITS)
    return np.concatenate([factors, -factors]) if low < 0 else factors


def encode_values(
    frames: np.ndarray, cells: np.ndarray, factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the source and the frame of one spike per binary digit 1 in `frames`."""
    positions = np.flatnonzero(frames != 0)
    values, digit_count = frames.ravel()[positions], np.count_nonzero(factors > 0)
    quotients = values / factors[0]
    levels = np.rint(quotients)
    is_valid = (np.abs(levels) < 2**digit_count) & ((levels >= 0) | (factors[-1] < 0))
    if factors[0] == 1:  # the training data were integers
        is_valid &= levels == quotients
    if not is_valid.all():
        raise InputError(
            f"A sample has the input value {values[~is_valid][0]:g}, but the training samples "
            f"set up multiples of {factors[0]:g} from {factors[factors < 0].sum():g} to "
            f"{factors[factors > 0].sum():g}. Set network.input_range=[LOW,HIGH]."
        )
    frame_indices, columns = np.divmod(positions, frames.shape[1])
    if len(factors) == 1:
        return cells[columns], frame_indices
    rows, digits = np.nonzero(np.abs(levels).astype(int)[:, None] >> np.arange(digit_count) & 1)
    planes = digits + digit_count * (levels[rows] < 0)
    return cells[columns[rows]] * len(factors) + planes, frame_indices[rows]
