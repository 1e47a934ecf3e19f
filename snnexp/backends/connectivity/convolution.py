"""A connector whose synapses share the weights of one kernel."""

from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from pyNN import errors

from snnexp.backends.connectivity.compact import CompactConnector


class KernelTaps(NamedTuple):
    """Pixel `source[k]` connects to pixel `target[k]` through the kernel element `tap[k]`.

    All three are row-major flat indices, sorted by `source`.
    """

    source: np.ndarray
    target: np.ndarray
    tap: np.ndarray


class ConvolutionConnector(CompactConnector):
    """An average pool, then a cross-correlation as in PyTorch's Conv2d.

    Parameters
    ----------
    kernel : array, shape (rows, columns, input channels, output channels)
        The weights, in PyNN's units and signs. A weight of 0 creates no synapse.
    shape : (height, width, channels)
        The presynaptic image. The cells of both populations are numbered in this axis order.
    stride, padding, pool : int or (vertical, horizontal)
        In pixels.
    """

    parameter_names = ("shape", "stride", "padding", "pool")

    def __init__(
        self, kernel: Any, shape: Any, stride: Any = 1, padding: Any = 0, pool: Any = 1
    ) -> None:
        super().__init__()
        kernel, self.shape = np.asarray(kernel, float), tuple(shape)
        if kernel.ndim != 4 or len(self.shape) != 3 or kernel.shape[2] != self.shape[2]:
            raise errors.ConnectionError(
                f"A kernel of shape {kernel.shape} does not fit an image of shape {self.shape}. "
                "They are (rows, columns, channels in, channels out) and (height, width, channels)."
            )
        self.stride = _to_integer_pair("stride", stride, 1)
        self.padding = _to_integer_pair("padding", padding, 0)
        self.pool = _to_integer_pair("pool", pool, 1)
        self.weights = kernel.reshape(-1, *kernel.shape[2:]) / prod(self.pool)  # one per tap
        self._kernel_size = kernel.shape[:2]
        pooled = np.array(self.shape[:2]) // self.pool
        output_size = (pooled + 2 * self.padding - self._kernel_size) // self.stride + 1
        self.output_shape = (*output_size.clip(min=0).tolist(), kernel.shape[3])
        self.group_shapes = self.shape, self.output_shape

    @cached_property
    def taps(self) -> KernelTaps:
        widths = self.shape[1], self.output_shape[1], self._kernel_size[1]
        vertical, horizontal = self._compute_axis_taps(0), self._compute_axis_taps(1)
        source, target, tap = (
            (rows[:, None] * width + columns).ravel()
            for rows, columns, width in zip(vertical, horizontal, widths, strict=True)
        )
        order = np.argsort(source, kind="stable")
        return KernelTaps(source[order], target[order], tap[order])

    def _compute_axis_taps(self, axis: int) -> KernelTaps:
        pool, target_count = self.pool[axis], self.output_shape[axis]
        source, tap = np.indices((self.shape[axis] // pool * pool, self._kernel_size[axis]))
        target, remainder = np.divmod(source // pool + self.padding[axis] - tap, self.stride[axis])
        is_valid = (remainder == 0) & (target >= 0) & (target < target_count)
        return KernelTaps(source[is_valid], target[is_valid], tap[is_valid])

    @cached_property
    def synapse_count(self) -> int:
        return int(np.count_nonzero(self.weights, axis=(1, 2))[self.taps.tap].sum())

    def compute_fan_out(self) -> np.ndarray:
        counts = np.zeros((prod(self.shape[:2]), self.shape[2]), int)
        np.add.at(counts, self.taps.source, np.count_nonzero(self.weights, axis=2)[self.taps.tap])
        return counts.ravel()

    def list_synapses(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (source, target, tap), (_, in_channels, out_channels) = self.taps, self.weights.shape
        order = np.argsort(target, kind="stable")
        chunks = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))]
        for pixel, rows in enumerate(np.split(order, np.bincount(target).cumsum()[:-1])):
            weights = self.weights[tap[rows]].transpose(2, 0, 1)
            channel_out, row, channel_in = present = np.nonzero(weights)
            pre = source[rows][row] * in_channels + channel_in
            post = pixel * out_channels + channel_out
            chunks.append((pre.astype(np.int32), post.astype(np.int32), weights[present]))
        pre, post, weight = map(np.concatenate, zip(*chunks, strict=True))
        return pre, post, weight


def _to_integer_pair(name: str, value: Any, min_value: int) -> np.ndarray:
    pair = np.asarray(value)
    if pair.shape not in ((), (2,)) or pair.dtype.kind not in "iu" or (pair < min_value).any():
        raise errors.ConnectionError(
            f"{name} must be one or two integers of at least {min_value}; got {value}."
        )
    return np.broadcast_to(pair, 2)
