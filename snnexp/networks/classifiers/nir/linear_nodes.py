"""The nodes without state, and Delay, as operations on a `Signal`."""

from collections.abc import Callable
from math import prod
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from snnexp.errors import InputError
from snnexp.networks.classifiers.nir.signals import (
    MAX_DELAY_STEPS,
    ShapeError,
    Signal,
    broadcast_values,
    strip_batch_axes,
    validate_size,
)
from snnexp.networks.classifiers.nir_graph import Node
from snnexp.networks.classifiers.scnn.chain import LayerBuilder
from snnexp.networks.classifiers.scnn.layers import Shape


class _Axis(NamedTuple):
    """The geometry of a sliding window along one axis."""

    length: int
    kernel_size: int
    stride: int
    dilation: int
    padding: int  # before the first value
    total_padding: int

    @property
    def output_length(self) -> int:
        extent = self.dilation * (self.kernel_size - 1) + 1
        return (self.length + self.total_padding - extent) // self.stride + 1

    def list_taps(self) -> np.ndarray:
        """Return rows of output index, kernel index and input index, without the padding."""
        target, tap = np.indices((self.output_length, self.kernel_size))
        source = target * self.stride + tap * self.dilation - self.padding
        return np.stack([target, tap, source])[:, (source >= 0) & (source < self.length)]


def _apply_dense(node: Node, signal: Signal, dt: float) -> Signal:
    weight = node.get_array("weight")
    if weight.ndim < 2 or prod(weight.shape[:-2]) > 1:
        raise InputError(f"Its weight must be one matrix; got shape {weight.shape}.")
    weight = weight.reshape(-1, weight.shape[-1])
    if weight.shape[1] != signal.size:
        raise ShapeError(f"It takes {weight.shape[1]} values, but gets shape {signal.shape}.")
    validate_size(len(weight), weight.size)
    bias = broadcast_values("bias", node.get_array("bias", 0), weight.shape[:1])
    output = signal.transform(
        sparse.csr_array(weight), weight.shape[:1], lambda builder: builder.add_dense(weight, None)
    )
    return output.add_bias(bias)


def _apply_convolution(node: Node, signal: Signal, dt: float) -> Signal:
    weight, (groups, *_) = node.get_array("weight"), node.get_integers("groups", 1, 1)
    axis_count = 1 if node.kind == "Conv1d" else 2
    if weight.ndim != 2 + axis_count or len(weight) % groups:
        raise InputError(f"Its weight of shape {weight.shape} is invalid for groups={groups}.")
    channels = weight.shape[1] * groups
    sides = (signal.size // channels,) if axis_count == 1 else _get_sides(node, signal)
    if signal.size != channels * prod(sides):
        raise ShapeError(f"It takes {channels} channels, but gets shape {signal.shape}.")
    axes = _build_axes(node, sides, weight.shape[2:])
    shape = (len(weight), *(axis.output_length for axis in axes))
    rows, columns = [_Axis(1, 1, 1, 1, 0, 0), *axes][-2:]
    weight = weight.reshape(*weight.shape[:2], rows.kernel_size, columns.kernel_size)

    def add_to_builder(builder: LayerBuilder) -> None:
        is_plain = all(2 * a.padding == a.total_padding < 2 * a.kernel_size for a in axes)
        if builder.shape != (rows.length, columns.length, channels) or not is_plain:
            raise InputError("Its input is reshaped, or padded unevenly or beyond the kernel.")
        pairs = {name: (getattr(rows, name), getattr(columns, name)) for name in _Axis._fields}
        builder.add_convolution(weight, None, SimpleNamespace(groups=groups, **pairs))

    matrix = _build_window_matrix(weight, groups, rows, columns)
    bias = broadcast_values("bias", node.get_array("bias", 0), shape[:1])
    return signal.transform(matrix, shape, add_to_builder).add_bias(bias.repeat(prod(shape[1:])))


def _apply_pool(node: Node, signal: Signal, dt: float) -> Signal:
    sides, size = _get_sides(node, signal), _get_per_axis(node, "kernel_size", 2, 1)
    rows, columns = _build_axes(node, sides, size)
    channels, gain = signal.size // prod(sides), prod(size) if node.kind == "SumPool2d" else 1

    def add_to_builder(builder: LayerBuilder) -> None:
        if builder.shape != (*sides, channels):
            raise InputError("Its input is reshaped.")
        builder.add_pool(size, (rows.stride, columns.stride), (rows.padding, columns.padding))
        builder.add_scale(gain)

    weight = np.broadcast_to(gain / prod(size), (channels, 1, *size))
    matrix = _build_window_matrix(weight, channels, rows, columns)
    shape = channels, rows.output_length, columns.output_length
    return signal.transform(matrix, shape, add_to_builder)


def _apply_scale(node: Node, signal: Signal, dt: float) -> Signal:
    return signal.scale(broadcast_values("scale", node.get_array("scale"), signal.shape))


def _apply_delay(node: Node, signal: Signal, dt: float) -> Signal:
    steps = np.rint(broadcast_values("delay", node.get_array("delay"), signal.shape) / dt)
    if not 0 <= steps.min() <= steps.max() <= MAX_DELAY_STEPS:
        raise InputError(
            f"Its delays must be from 0 to {MAX_DELAY_STEPS:,} steps of network.dt={dt:g} s; "
            f"got {steps.min():g} to {steps.max():g} steps."
        )
    return signal.shift(steps)


def _apply_flatten(node: Node, signal: Signal, dt: float) -> Signal:
    """Ignore start_dim and end_dim, since exporters disagree on whether they count a batch axis."""
    return signal._replace(shape=(signal.size,))


def _apply_identity(node: Node, signal: Signal, dt: float) -> Signal:
    return signal


LINEAR_NODES: dict[str, Callable[[Node, Signal, float], Signal]] = {
    **dict.fromkeys(("Affine", "Linear"), _apply_dense),
    **dict.fromkeys(("Conv1d", "Conv2d"), _apply_convolution),
    **dict.fromkeys(("SumPool2d", "AvgPool2d"), _apply_pool),
    "Scale": _apply_scale,
    "Delay": _apply_delay,
    "Flatten": _apply_flatten,
    **dict.fromkeys(("Identity", "Input", "Output"), _apply_identity),
}


def _get_sides(node: Node, signal: Signal) -> Shape:
    """Return the height and width of the input of a two-dimensional node."""
    if len(signal.shape) == 1 and "input_shape" in node.fields:
        return _get_per_axis(node, "input_shape", 2, 1)
    if len(signal.shape) < 2 or len(strip_batch_axes(signal.shape)) > 3:
        raise ShapeError(f"It takes (channels, height, width), but gets shape {signal.shape}.")
    return signal.shape[-2:]


def _get_per_axis(
    node: Node, name: str, axis_count: int, min_value: int, default: int | None = None
) -> Shape:
    values = node.get_integers(name, min_value, default)
    if len(values) not in (1, axis_count):
        raise InputError(f"Its parameter {name} must have one value per axis; got {values}.")
    return values * (axis_count // len(values))


def _build_axes(node: Node, sides: Shape, kernel: Shape) -> list[_Axis]:
    count, padding = len(sides), node.fields.get("padding")
    strides, dilations = (_get_per_axis(node, key, count, 1, 1) for key in ("stride", "dilation"))
    if isinstance(padding, str) and padding in ("same", "valid"):
        totals = [d * (k - 1) * (padding == "same") for d, k in zip(dilations, kernel, strict=True)]
    else:
        totals = [2 * value for value in _get_per_axis(node, "padding", count, 0, 0)]
    columns = sides, kernel, strides, dilations, [total // 2 for total in totals], totals
    axes = [_Axis(*values) for values in zip(*columns, strict=True)]
    if min(axis.output_length for axis in axes) < 1:
        raise ShapeError(f"Its kernel {kernel} is larger than its input {sides}.")
    return axes


def _build_window_matrix(
    weight: np.ndarray, groups: int, rows: _Axis, columns: _Axis
) -> sparse.csr_array:
    """Return the cross-correlation with `weight` (outputs, inputs per group, rows, columns)."""
    (output_channels, group_size, *_), input_pixels = weight.shape, rows.length * columns.length
    output_pixels = rows.output_length * columns.output_length
    validate_size(output_channels * output_pixels, weight.size * output_pixels)
    widths = np.array([columns.output_length, columns.kernel_size, columns.length])[:, None, None]
    taps = rows.list_taps()[:, :, None] * widths + columns.list_taps()[:, None, :]
    target, tap, source = taps.reshape(3, -1).astype(np.int32)
    post, member = np.indices((output_channels, group_size, 1), np.int32)[:2]
    pre = post // (output_channels // groups) * group_size + member
    values = weight.reshape(output_channels, group_size, -1)[:, :, tap]
    indices = (post * output_pixels + target).ravel(), (pre * input_pixels + source).ravel()
    shape = output_channels * output_pixels, groups * group_size * input_pixels
    return sparse.csr_array((values.ravel(), indices), shape=shape)
