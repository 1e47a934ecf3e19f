"""A trained CNN in NumPy, so that a saved model needs no PyTorch."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from snnexp.networks.classifiers.scnn.cell import SoftLif
from snnexp.networks.classifiers.scnn.layers import (
    Arrays,
    ConvLayer,
    Shape,
    compute_shapes,
    from_arrays,
    to_arrays,
)

_BATCH_SIZE = 50


class RateNetwork(NamedTuple):
    """A CNN whose input is `(image - centre) / scale`, with one value of each per channel."""

    centre: np.ndarray
    scale: np.ndarray
    layers: list[ConvLayer]
    curve: SoftLif | None  # None for ReLU

    def standardise(self, images: np.ndarray) -> np.ndarray:
        return ((images - self.centre) / self.scale).astype(np.float32)

    def activate(self, x: np.ndarray) -> np.ndarray:
        return x.clip(min=0) if self.curve is None else self.curve(x)

    def compute_preactivations(self, images: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the pre-activations of each layer; the last are the class scores."""
        x = self.layers[0](self.standardise(images))
        yield x
        for layer in self.layers[1:]:
            yield (x := layer(self.activate(x)))

    def decode_predictions(self, images: np.ndarray) -> np.ndarray:
        """Return the class index of each image."""
        batches = np.split(images, range(_BATCH_SIZE, len(images), _BATCH_SIZE))
        return np.concatenate(
            [[*self.compute_preactivations(batch)][-1].argmax(axis=3).ravel() for batch in batches]
        )

    def count_multiply_adds(self, shape: Shape) -> int:
        """Return the multiply-add count for one image of `shape`, including padded positions."""
        outputs = compute_shapes(self.layers, shape)[1:]
        return sum(
            layer.kernel.size * prod(output[:2])
            for layer, output in zip(self.layers, outputs, strict=True)
        )

    def to_arrays(self, prefix: str) -> Arrays:
        own = {"centre": self.centre, "scale": self.scale, "curve": np.array(self.curve or ())}
        return {f"{prefix}.{k}": v for k, v in own.items()} | to_arrays(self.layers, prefix)

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str) -> "RateNetwork | None":
        """Return the network stored under `prefix`, or None if there is none."""
        if not (layers := list(from_arrays(arrays, prefix))):
            return None
        centre, scale, curve = (arrays[f"{prefix}.{k}"] for k in ("centre", "scale", "curve"))
        return cls(centre, scale, layers, SoftLif(*curve.tolist()) if curve.size else None)
