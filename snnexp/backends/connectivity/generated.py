"""Static synapses that are drawn on demand, one block of source cells at a time.

A connector and distributions whose generators leave the algorithm to the backend need no stored
list. Each block has its own random stream, so every backend and thread draws the same synapses.
"""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pyNN import connectors, random

from snnexp.backends.connectivity.candidates import compute_target_order
from snnexp.backends.connectivity.connections import (
    Connections,
    Values,
    build_lazy_parameters,
    to_scalar_if_uniform,
)
from snnexp.backends.connectivity.rng import BackendRNG
from snnexp.utils.memory import validate_memory

SOURCES_PER_BLOCK = 256  # a power of two; changing it changes the connectivity
_BYTES_PER_LISTED_SYNAPSE = 56  # two indices, a weight, a delay, and the copies that sorting makes


class _GeneratorRNG(random.NumpyRNG):
    """PyNN's distributions on a NumPy Generator, which is faster than PyNN's RandomState."""

    translations: ClassVar = random.NumpyRNG.translations | {
        "uniform_int": ("integers", {"low": "low", "high": "high"})
    }

    def __init__(self, generator: np.random.Generator) -> None:
        self.rng, self.parallel_safe = generator, True


class GeneratedConnections:
    """`out_degrees[i]` synapses from each source `i`, onto targets drawn with replacement.

    `normalize(name, values)` validates drawn parameter values and rounds delays.
    """

    def __init__(
        self,
        out_degrees: np.ndarray,
        post_size: int,
        seed: int,
        lazy_parameters: dict[str, Any],
        normalize: Callable[[str, Values], Values],
    ) -> None:
        self.out_degrees, self._post_size, self._seed = out_degrees, post_size, seed
        self._lazy_parameters, self._normalize = lazy_parameters, normalize
        firsts = np.arange(0, len(out_degrees), SOURCES_PER_BLOCK)
        self.block_sizes = np.add.reduceat(out_degrees, firsts)
        self.synapse_count = int(out_degrees.sum())
        # Of the largest block only. They reveal invalid values early, and which parameters vary.
        self.parameters = self.draw(int(self.block_sizes.argmax())).parameters

    def draw(self, block: int) -> Connections:
        """Return the synapses from one block of sources, sorted by source."""
        first, count = block * SOURCES_PER_BLOCK, int(self.block_sizes[block])
        degrees = self.out_degrees[first : first + SOURCES_PER_BLOCK]
        pre = np.repeat(np.arange(first, first + len(degrees), dtype=np.int32), degrees)
        post = _build_generator(self._seed, block).integers(
            self._post_size, size=count, dtype=np.int32
        )
        parameters = {
            name: self._normalize(name, _draw_values(lazy, block, count)) if count else np.empty(0)
            for name, lazy in self._lazy_parameters.items()
        }
        return Connections(pre, post, parameters)

    @cached_property
    def delay_range(self) -> tuple[float, float]:
        """The shortest and the longest delay in ms. Varied delays are drawn once to find them."""
        blocks = np.flatnonzero(self.block_sizes)[
            : None if np.ndim(self.parameters["delay"]) else 1
        ]
        lazy = self._lazy_parameters["delay"]
        delays = (_draw_values(lazy, block, self.block_sizes[block]) for block in blocks)
        extremes = self._normalize("delay", np.array([(np.min(d), np.max(d)) for d in delays]))
        return float(np.min(extremes)), float(np.max(extremes))

    def expand(self, label: str) -> Connections:
        """List every synapse. `label` names the projection if they do not fit in memory."""
        count = self.synapse_count
        validate_memory(f"The {count:,} synapses of {label}", count * _BYTES_PER_LISTED_SYNAPSE)
        blocks = [self.draw(block) for block in np.flatnonzero(self.block_sizes)]
        post = np.concatenate([block.post for block in blocks])
        order = compute_target_order(post, self._post_size)
        parameters = self.parameters.copy()
        for name, lazy in self._lazy_parameters.items():
            if not lazy.is_homogeneous:
                values = [np.broadcast_to(b.parameters[name], len(b.pre)) for b in blocks]
                parameters[name] = to_scalar_if_uniform(np.concatenate(values)[order])
        return Connections(np.concatenate([b.pre for b in blocks])[order], post[order], parameters)


def build_generated_connections(
    projection: Any, connector: Any, normalize: Callable[[str, Values], Values]
) -> GeneratedConnections | None:
    """Return None unless the PyNN `projection` can be drawn in independent blocks of sources."""
    is_total = type(connector) is connectors.FixedTotalNumberConnector
    if not (is_total or type(connector) is connectors.FixedNumberPostConnector):
        return None
    is_simple = connector.with_replacement and connector.allow_self_connections is True
    is_simple = is_simple and isinstance(connector.n, int) and connector.n > 0
    is_simple = is_simple and not connector.callback and connector.location_selector is None
    if not is_simple or not isinstance(connector.rng, BackendRNG):
        return None
    lazy = build_lazy_parameters(projection)
    if lazy.keys() != {"weight", "delay"} or not all(map(_is_drawable, lazy.values())):
        return None
    (pre_size, post_size), seed = projection.shape, connector.rng.seed
    count = connector.n if is_total else connector.n * pre_size
    validate_memory(f"The {count:,} synapses of {projection.label}", count * 6)
    if is_total:
        out_degrees = np.random.default_rng(seed).multinomial(
            count, np.full(pre_size, 1 / pre_size)
        )
    else:
        out_degrees = np.full(pre_size, connector.n)
    return GeneratedConnections(out_degrees, post_size, seed, lazy, normalize)


def _is_drawable(lazy: Any) -> bool:
    base, operands = lazy.base_value, (operand for _, operand in lazy.operations)
    is_random = isinstance(base, random.RandomDistribution) and isinstance(base.rng, BackendRNG)
    has_scalar_operands = all(operand is None or np.isscalar(operand) for operand in operands)
    return lazy.is_homogeneous or (is_random and has_scalar_operands)


def _build_generator(seed: int, block: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64([seed, block + 1]))


def _draw_values(lazy: Any, block: int, count: int) -> Values:
    if lazy.is_homogeneous:
        return float(lazy.evaluate(simplify=True))
    distribution = copy(lazy.base_value)
    distribution.rng = _GeneratorRNG(_build_generator(distribution.rng.seed, block))
    lazy = copy(lazy)
    lazy.base_value, lazy._shape = distribution, (int(count),)
    return np.array(lazy.evaluate(), float, ndmin=1, copy=None)
