"""Folding a chain of PyTorch modules or NIR nodes into layers."""

from math import prod
from typing import Any

import numpy as np

from snnexp.errors import InputError
from snnexp.networks.classifiers.scnn.layers import ConvLayer, Pair, Shape, compute_pooled_shape


def to_pair(value: Any) -> Pair:
    """Broadcast `value` to (vertical, horizontal) integers."""
    vertical, horizontal = np.broadcast_to(value, 2).tolist()
    return int(vertical), int(horizontal)


class LayerBuilder:
    """Folds a sequence of channels-first operations into `layers`.

    An InputError states why an operation is unsupported; the caller adds the operation's name.
    """

    def __init__(self, shape: Shape) -> None:
        self.layers: list[ConvLayer] = []
        self.is_open = False  # whether the last layer has no activation yet
        self._shape = shape  # output of the last layer
        self._pool: Pair = (1, 1)  # the pool, gain and offset are folded into the next layer
        self._gain: Any = 1.0
        self._offset: Any = 0.0

    @property
    def shape(self) -> Shape:
        """The output shape so far, including a pending pool."""
        return compute_pooled_shape(self._shape, self._pool)

    def add_convolution(self, weight: np.ndarray, bias: Any, operation: Any) -> None:
        """Add a convolution; `operation` has PyTorch's stride, padding, dilation and groups."""
        if operation.groups != 1 or to_pair(operation.dilation) != (1, 1):
            raise InputError("It has groups or dilation.")
        padding, sizes = operation.padding, np.array(weight.shape[2:])
        if isinstance(padding, str):
            if padding == "same" and not (sizes % 2).all():
                raise InputError("It pads one side more than the other.")
            padding = sizes // 2 if padding == "same" else 0
        kernel = weight.transpose(2, 3, 1, 0)
        self._append_layer(kernel, bias, to_pair(operation.stride), to_pair(padding))

    def add_dense(self, weight: np.ndarray, bias: Any) -> None:
        """Add a dense layer with `weight` of shape (outputs, inputs)."""
        height, width, channels = self.shape
        if weight.ndim != 2 or weight.shape[1] != prod(self.shape):
            raise InputError(f"It takes {weight.shape[-1]} values, but gets {prod(self.shape)}.")
        kernel = weight.reshape(-1, channels, height, width).transpose(2, 3, 1, 0)
        self._append_layer(kernel, bias, (1, 1), (0, 0))

    def add_pool(self, size: Any, stride: Any, padding: Any = 0) -> None:
        """Add an average pool."""
        size = to_pair(size)
        if to_pair(stride) != size or to_pair(padding) != (0, 0):
            raise InputError("Its windows overlap, leave gaps or have padding.")
        if not self.is_open:
            self._pool = to_pair(np.multiply(self._pool, size))
            return
        # Before the neurons, an average of neighbouring outputs is one wider kernel.
        last = self.layers[-1]
        rows, columns, *channels = last.kernel.shape
        extra = np.subtract(size, 1) * last.stride
        kernel = np.zeros((rows + extra[0], columns + extra[1], *channels))
        for top, left in np.array(list(np.ndindex(size))) * last.stride:
            kernel[top : top + rows, left : left + columns] += last.kernel / prod(size)
        stride = to_pair(np.multiply(last.stride, size))
        self.layers[-1] = last._replace(kernel=kernel, stride=stride)
        self._shape = compute_pooled_shape(self._shape, size)

    def add_scale(self, gain: Any, offset: Any = 0.0) -> None:
        """Add an affine map; `gain` and `offset` are scalars or have one value per channel."""
        if np.size(gain) not in (1, self._shape[2]):
            raise InputError(f"It takes {np.size(gain)} channels, but gets {self._shape[2]}.")
        if self.is_open:
            self.layers[-1] = self.layers[-1].apply_affine(gain, offset)
        else:
            self._gain, self._offset = self._gain * gain, self._offset * gain + offset

    def add_neurons(self) -> None:
        """Complete the current layer with its activation."""
        if not self.is_open:
            raise InputError("It does not follow a convolution or a linear layer.")
        self.is_open = False

    def _append_layer(self, kernel: np.ndarray, bias: Any, stride: Pair, padding: Pair) -> None:
        if self.is_open:
            raise InputError("It follows another layer with no neurons in between.")
        if any(padding) and np.any(self._offset):
            raise InputError("It pads the output of a batch norm. Put that before the activation.")
        bias = np.zeros(kernel.shape[3]) if bias is None else bias
        layer = ConvLayer(kernel, bias, stride, padding, self._pool)
        self._shape = layer.compute_output_shape(self._shape)
        gain, offset = (np.reshape(value, (-1, 1)) for value in (self._gain, self._offset))
        bias = bias + (kernel * offset).sum(axis=(0, 1, 2))
        if not (np.isfinite(kernel).all() and np.isfinite(bias).all()):
            raise InputError("Some of its weights are not finite.")
        self.layers.append(layer._replace(kernel=kernel * gain, bias=bias))
        self.is_open, self._pool, self._gain, self._offset = True, (1, 1), 1.0, 0.0
