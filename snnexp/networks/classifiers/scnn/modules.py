"""Conversion between `torch.nn.Sequential` and `ConvLayer` lists."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from snnexp.errors import InputError
from snnexp.networks.classifiers.scnn.architecture import LayerSpec
from snnexp.networks.classifiers.scnn.cell import SoftLif
from snnexp.networks.classifiers.scnn.chain import LayerBuilder, to_pair
from snnexp.networks.classifiers.scnn.layers import (
    ConvLayer,
    Shape,
    compute_output_size,
    compute_pooled_shape,
)

_SUPPORTED = "Conv2d, BatchNorm, AvgPool2d, AdaptiveAvgPool2d, Flatten, Linear, ReLU and Dropout"
_MAX_WEIGHTS = 10**8
_LIMIT, _RESOLUTION = 32, 256  # the table's range either side of 0; segments per unit


class NoisySoftLif(nn.Module):
    """The soft LIF activation; in training it adds `noise` Hz of Gaussian noise above threshold.

    The curve is a piecewise linear table, which is several times faster than the formula.
    """

    slopes: Tensor
    intercepts: Tensor

    def __init__(self, curve: SoftLif, noise: float) -> None:
        super().__init__()
        self.noise_std = noise / curve.unit_rate
        x = np.arange(-_LIMIT * _RESOLUTION, _LIMIT * _RESOLUTION + 1) / _RESOLUTION
        slopes = np.r_[0, np.diff(curve(x[1:])) * _RESOLUTION, 0]  # constant outside the table
        for name, values in (("slopes", slopes), ("intercepts", curve(x) - slopes * x)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        cells = x.permute(0, 2, 3, 1).contiguous()  # the memory order, so no copy
        flat = cells.detach().view(-1)
        position = (flat + _LIMIT).mul_(_RESOLUTION).nan_to_num_()
        index = position.clamp_(0, len(self.slopes) - 1).int()
        slopes, rates = (table.index_select(0, index) for table in (self.slopes, self.intercepts))
        if self.training:
            rates.addcmul_(torch.randn_like(flat), flat.sign().relu_(), value=self.noise_std)
        return rates.view_as(cells).addcmul(slopes.view_as(cells), cells).permute(0, 3, 1, 2)


def build_sequential(
    specs: list[LayerSpec], shape: Shape, n_classes: int, activation: nn.Module, batch_norm: bool
) -> nn.Sequential:
    """Return an untrained network, whose dense layers are also convolutions."""
    net = nn.Sequential()
    for index, spec in enumerate([*specs, LayerSpec("dense", n_classes)]):
        if spec.kind == "pool":
            pool = to_pair(spec.size or shape[:2])
            net.append(nn.AvgPool2d(pool))
            shape = compute_pooled_shape(shape, pool)
            continue
        margin = (spec.kernel - 1) // 2 if spec.padding is None else spec.padding
        kernel, padding = (spec.kernel, margin) if spec.kind == "conv" else (shape[:2], 0)
        geometry = to_pair(kernel), to_pair(spec.stride), to_pair(padding)
        if (n_weights := prod(geometry[0]) * shape[2] * spec.size) > _MAX_WEIGHTS:
            raise InputError(
                f"A layer would have {n_weights:,} weights, and the limit is {_MAX_WEIGHTS:,}. "
                "Use smaller images, or more strides or pools in network.layers."
            )
        net.append(nn.Conv2d(shape[2], spec.size, *geometry))
        shape = (*compute_output_size(shape, *geometry, (1, 1)), spec.size)
        if index < len(specs):
            net.extend([nn.BatchNorm2d(spec.size)] * batch_norm + [activation])
    return net.append(nn.Flatten())


def read_layers(net: nn.Module, shape: Shape) -> list[ConvLayer]:
    """Return the layers of `net` in evaluation mode, with batch norms and pools folded in."""
    if type(net) is not nn.Sequential:
        raise InputError(f"Only a torch.nn.Sequential can be converted, not {type(net).__name__}.")
    builder, modules = LayerBuilder(shape), list(_iterate_modules(net))
    if modules and type(modules[-1][1]) in (nn.Softmax, nn.LogSoftmax):  # the argmax is unchanged
        modules.pop()
    for name, module in modules:
        try:
            _add_module(module, builder)
        except InputError as error:
            kind = type(module).__name__
            raise InputError(f"Cannot convert layer {name}, {kind}. {error}") from None
    if builder.shape[:2] != (1, 1) or not builder.is_open:
        raise InputError("The network must end in a linear layer that gives each class a score.")
    return builder.layers


def _iterate_modules(net: nn.Sequential, prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    for index, module in enumerate(net):
        if type(module) is nn.Sequential:
            yield from _iterate_modules(module, f"{prefix}{index}.")
        else:
            yield f"{prefix}{index}", module


def _add_module(module: Any, builder: LayerBuilder) -> None:
    """Add `module` to `builder`, matching exact types because a subclass may override them."""
    kind = type(module)
    if kind is nn.Conv2d:
        if module.padding_mode != "zeros":
            raise InputError("It pads with other values than zeros.")
        builder.add_convolution(_to_numpy(module.weight), _to_numpy(module.bias), module)
    elif kind is nn.Linear:
        builder.add_dense(_to_numpy(module.weight), _to_numpy(module.bias))
    elif kind in (nn.BatchNorm1d, nn.BatchNorm2d):
        builder.add_scale(*_fold_batch_norm(module))
    elif kind is nn.AvgPool2d:
        if module.ceil_mode or module.divisor_override:
            raise InputError("It has ceil_mode or divisor_override.")
        builder.add_pool(module.kernel_size, module.stride, module.padding)
    elif kind is nn.AdaptiveAvgPool2d:
        output_size = np.broadcast_to(np.array(module.output_size, float), 2)  # None becomes NaN
        size = np.nan_to_num(builder.shape[:2] / output_size, nan=1)
        if (size % 1).any():
            raise InputError(f"Its output does not divide its input of {builder.shape[:2]}.")
        builder.add_pool(size, size)
    elif kind in (nn.ReLU, NoisySoftLif):
        builder.add_neurons()
    elif kind is nn.Flatten:
        if (module.start_dim, module.end_dim) not in ((1, -1), (1, 3)):
            raise InputError("It flattens only some axes.")
    elif kind not in (nn.Identity, nn.Dropout, nn.Dropout2d):
        raise InputError(f"The layers that have a spiking form are {_SUPPORTED}.")


def _fold_batch_norm(module: Any) -> tuple[np.ndarray, np.ndarray]:
    if module.running_var is None:
        raise InputError("It keeps no running statistics.")
    weight, bias = (_to_numpy(module.weight), _to_numpy(module.bias)) if module.affine else (1, 0)
    gain = weight / np.sqrt(_to_numpy(module.running_var) + module.eps)
    return gain, bias - gain * _to_numpy(module.running_mean)


def _to_numpy(tensor: Tensor | None) -> Any:
    return None if tensor is None else tensor.detach().cpu().double().numpy()
