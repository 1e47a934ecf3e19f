"""The converted network: plain arrays, and the PyNN populations and projections made of them."""

from math import prod
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from snnexp.errors import InputError
from snnexp.networks.classifiers.nir_graph import Node
from snnexp.networks.classifiers.scnn.cell import LifCell
from snnexp.networks.classifiers.scnn.layers import (
    Arrays,
    ConvLayer,
    Shape,
    compute_shapes,
    from_arrays,
    to_arrays,
    to_image_shape,
)
from snnexp.networks.wiring import RECEPTOR_SIGNS, connect

LAYER_STEPS = 2  # one step of delay, and one for the current to change the potential


class InputCode(NamedTuple):
    """Encodes a pixel as `gain * (value - centre)` spikes per step, with parameters per channel.

    If `signed`, a second set of channels encodes the values below `centre`.
    """

    centre: np.ndarray
    gain: np.ndarray
    signed: bool

    def __call__(self, images: np.ndarray) -> np.ndarray:
        levels = (images - self.centre) * self.gain
        return (np.concatenate([levels, -levels], axis=-1) if self.signed else levels).clip(0, 1)

    def shape(self, image: Shape) -> Shape:
        return (*image[:2], image[2] * (1 + self.signed))

    def to_metadata(self) -> dict[str, Any]:
        """Return the entries that describe this code in a NIR file."""
        return {f"input_{name}": value for name, value in self._asdict().items()}

    @classmethod
    def from_metadata(cls, metadata: dict[str, Any], sample_shape: Shape) -> "InputCode | None":
        """Return the code that `to_metadata` stored, if any."""
        keys = [f"input_{name}" for name in cls._fields]
        if not metadata.keys() >= set(keys):
            return None
        centre, gain, signed = (Node("metadata", metadata).get_array(key).ravel() for key in keys)
        if {len(centre), len(gain)} - {1, to_image_shape(sample_shape)[2]}:
            raise InputError(
                f"The graph encodes {len(gain)} channels, but samples have shape {sample_shape}."
            )
        return cls(centre, gain, bool(signed.all()))


class SpikingNetwork(NamedTuple):
    """Each layer maps the preceding layer's spikes per step to the drive of its cells."""

    code: InputCode
    layers: list[ConvLayer]
    cells: list[LifCell]

    def labels(self) -> list[str]:
        return ["input", *(f"layer {n}" for n in range(1, len(self.layers))), "output"]

    def shapes(self, image: Shape) -> list[Shape]:
        return compute_shapes(self.layers, self.code.shape(image))

    def build(self, sim: ModuleType, image: Shape) -> list[Any]:
        """Create the network. Biases come from the source "clock", so there is no input at rest."""
        (first, *labels), sizes, dt = self.labels(), self.shapes(image), sim.get_time_step()
        clock = sim.Population(1, sim.SpikeSourceArray(), label="clock")
        pre = sim.Population(prod(sizes[0]), sim.SpikeSourceArray(), label=first)
        parts = [pre, clock]
        for depth, (layer, cell) in enumerate(zip(self.layers, self.cells, strict=True)):
            model, size = sim.IF_curr_exp(**cell.parameters()), prod(sizes[depth + 1])
            post = sim.Population(size, model, initial_values={"v": 0}, label=labels[depth])
            parts.append(post)
            kernel, bias, *geometry = layer.apply_affine(np.float64(cell.compute_unit_weight(dt)))
            bias = np.tile(bias, (1, size // len(bias)))
            bias_delay = (1 + LAYER_STEPS * depth) * dt  # earliest arrival of input
            for receptor, sign in RECEPTOR_SIGNS.items():
                signed_kernel = np.where(sign * kernel > 0, kernel, 0)
                connector = sim.ConvolutionConnector(signed_kernel, sizes[depth], *geometry)
                synapse, label = sim.StaticSynapse(delay=dt), f"{post.label}, {receptor}"
                bias_synapses = sign * bias > 0, abs(bias), bias_delay
                parts += [
                    sim.Projection(pre, post, connector, synapse, None, receptor, label=label),
                    connect(sim, clock, post, *bias_synapses, sign < 0, f"{label} bias"),
                ]
            pre = post
        return parts

    def to_arrays(self) -> Arrays:
        code = {f"code.{name}": np.asarray(value) for name, value in self.code._asdict().items()}
        return code | {"cells": np.array(self.cells)} | to_arrays(self.layers, "spiking")

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "SpikingNetwork":
        code = InputCode(arrays["code.centre"], arrays["code.gain"], bool(arrays["code.signed"]))
        cells = [LifCell(*row) for row in arrays["cells"].tolist()]
        return cls(code, list(from_arrays(arrays, "spiking")), cells)
