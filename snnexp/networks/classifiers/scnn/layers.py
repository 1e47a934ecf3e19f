"""The only layer type: an average pool followed by a convolution.

A dense layer is a convolution whose kernel covers its input. Images, and the neurons of a layer,
are ordered (row, column, channel).
"""

from collections.abc import Iterator
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from snnexp.errors import InputError

Pair = tuple[int, int]  # vertical, horizontal
Shape = tuple[int, ...]
Arrays = dict[str, np.ndarray]


class ConvLayer(NamedTuple):
    """An average pool and a convolution, applied to images (image, row, column, channel)."""

    kernel: np.ndarray  # (rows, columns, channels in, channels out)
    bias: np.ndarray
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    pool: Pair = (1, 1)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return np.tensordot(self.extract_windows(images), self.kernel, axes=3) + self.bias

    def extract_windows(self, images: np.ndarray) -> np.ndarray:
        """Return the input patches, of shape (image, row, column, *kernel.shape[:3])."""
        n, height, width, channels = images.shape
        (pool_height, pool_width), (top, left) = self.pool, self.padding
        rows, columns = height // pool_height, width // pool_width
        blocks = images[:, : rows * pool_height, : columns * pool_width]
        pooled = blocks.reshape(n, rows, pool_height, columns, pool_width, channels).mean((2, 4))
        padded = np.pad(pooled, [(0, 0), (top, top), (left, left), (0, 0)])
        windows = sliding_window_view(padded, (1, *self.kernel.shape[:3]))
        return windows[:, :: self.stride[0], :: self.stride[1], 0, 0]

    def compute_output_shape(self, shape: Shape) -> Shape:
        """Return (height, width, channels) of the output for an input of `shape`."""
        if shape[2] != self.kernel.shape[2]:
            raise InputError(
                f"A layer takes {self.kernel.shape[2]} channels, but gets images of shape "
                f"{shape}. Samples are (height, width) or (height, width, channels)."
            )
        sizes = self.kernel.shape[:2]
        size = compute_output_size(shape, sizes, self.stride, self.padding, self.pool)
        return (*size, len(self.bias))

    def apply_affine(self, gain: Any, offset: Any = 0) -> "ConvLayer":
        """Return the layer that computes `gain * output + offset` per channel."""
        return self._replace(kernel=self.kernel * gain, bias=self.bias * gain + offset)


def compute_output_size(
    shape: Shape, kernel: Shape, stride: Pair, padding: Pair, pool: Pair
) -> Shape:
    """Return the height and width of a layer's output."""
    pooled = np.array(shape[:2]) // pool
    result = (pooled + 2 * np.array(padding) - kernel) // stride + 1
    if min(*result, *pooled) < 1:
        raise InputError(
            f"The images are too small for these layers: {shape[0]} x {shape[1]} pixels reach a "
            f"{pool[0]} x {pool[1]} pool and a {kernel[0]} x {kernel[1]} kernel."
        )
    return tuple(result.tolist())


def compute_pooled_shape(shape: Shape, pool: Pair) -> Shape:
    """Return (height, width, channels) after an average pool."""
    return (*compute_output_size(shape, (1, 1), (1, 1), (0, 0), pool), shape[2])


def compute_shapes(layers: list[ConvLayer], shape: Shape) -> list[Shape]:
    """Return `shape` followed by the output shape of each layer."""
    result = [shape]
    for layer in layers:
        result.append(layer.compute_output_shape(result[-1]))
    return result


def to_image_shape(sample_shape: Shape) -> Shape:
    """Return (height, width, channels); a feature row is one pixel with many channels."""
    if len(sample_shape) > 3:
        raise InputError(f"A CNN takes rows or images, not samples of shape {sample_shape}.")
    return {1: (1, 1, *sample_shape), 2: (*sample_shape, 1), 3: sample_shape}[len(sample_shape)]


def to_arrays(layers: list[ConvLayer], prefix: str) -> Arrays:
    """Return the fields of `layers` under the keys "PREFIX.INDEX.FIELD"."""
    return {
        f"{prefix}.{index}.{name}": np.asarray(value, np.float32 if name in _FLOAT_FIELDS else int)
        for index, layer in enumerate(layers)
        for name, value in layer._asdict().items()
    }


def from_arrays(arrays: Arrays, prefix: str) -> Iterator[ConvLayer]:
    """Yield the layers that `to_arrays` stored."""
    for index in takewhile(lambda index: f"{prefix}.{index}.kernel" in arrays, count()):
        kernel, bias, *geometry = (arrays[f"{prefix}.{index}.{name}"] for name in ConvLayer._fields)
        yield ConvLayer(kernel, bias, *(tuple(pair.tolist()) for pair in geometry))


_FLOAT_FIELDS = ("kernel", "bias")
