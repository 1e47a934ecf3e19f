"""Derives every PyNN generator that the user did not seed from the `rng_seed` of `setup()`."""

from collections import Counter
from copy import copy, deepcopy
from functools import cached_property
from typing import Any

import numpy as np
from pyNN import random
from pyNN.connectors import Connector, FixedProbabilityConnector
from pyNN.models import BaseModelType
from pyNN.parameters import LazyArray, ParameterSpace
from pyNN.space import BaseStructure

from snnexp.utils.rng import build_rng

_CONNECTOR_DEFAULT_RNG = FixedProbabilityConnector(0).rng  # PyNN's, with a constant seed
_CONTAINER_TYPES = (
    random.RandomDistribution,
    LazyArray,
    ParameterSpace,
    BaseModelType,
    BaseStructure,
    Connector,
)


class BackendRNG(random.NumpyRNG):
    """Replaces a NativeRNG or an unseeded generator, which leave the algorithm to the backend.

    FixedProbabilityConnector then draws one number per synapse instead of one per pair of cells.
    """

    def __init__(self, seed: int) -> None:
        """Skip PyNN's initializer, which searches for mpi4py and seeds a generator twice."""
        self.seed, self.parallel_safe, self.mpi_rank, self.num_processes = seed, True, 0, 1

    @cached_property
    def rng(self) -> np.random.RandomState:
        return np.random.RandomState(self.seed)

    def __deepcopy__(self, memo: dict) -> "BackendRNG":
        """PyNN's version returns a plain NumpyRNG."""
        duplicate = type(self)(self.seed)
        duplicate.__dict__.update(deepcopy(vars(self)))
        return duplicate


class _NativeStream(BackendRNG):
    """Replaces a connector's NativeRNG. Saved models depend on the algorithms that it selects."""


def is_derived_stream(rng: Any) -> bool:
    """Return whether a connector's `rng` derives from `rng_seed`, so that any algorithm will do."""
    return type(rng) is BackendRNG


def build_probability_connector(p_connect: float, rng: Any) -> Connector:
    """Build the connector of `connect()`. It never advances its generator, so all can share one."""
    return FixedProbabilityConnector(p_connect, rng=rng or _CONNECTOR_DEFAULT_RNG)


def replace_native_rng(connector: Any, default_seed: int, projection_index: int) -> Any:
    """Return `connector`, or a copy whose NativeRNG is replaced by a stream of the projection."""
    if not isinstance(getattr(connector, "rng", None), random.NativeRNG):
        return connector
    seed = default_seed if connector.rng.seed is None else connector.rng.seed
    connector = copy(connector)
    stream = np.random.SeedSequence([seed, projection_index])
    connector.rng = _NativeStream(int(stream.generate_state(1)[0]))
    return connector


class RandomStreams:
    """The random streams of one `setup()`.

    A stream is keyed by a name and by the number of earlier uses of that name, so adding a
    population or projection to a network does not change the values drawn for the others.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.seeds_connectors = True  # if False, a connector with no `rng` keeps PyNN's seed
        self._use_counts: Counter[str] = Counter()

    def count_use(self, name: str) -> int:
        """Return the number of earlier calls with this `name`."""
        self._use_counts[name] += 1
        return self._use_counts[name] - 1

    def derive_seed(self, name: str, seed: int | None = None) -> int:
        generator = build_rng(self._seed if seed is None else seed, name, self.count_use(name))
        return int(generator.integers(2**32))

    def seed_generators(self, value: Any, name: str) -> Any:
        """Return `value`, or a copy in which each unseeded or native generator is replaced.

        `value` is not modified, so it gives the same draws again after the next `setup()`.
        """
        if isinstance(value, random.NativeRNG):
            return BackendRNG(self.derive_seed(name, value.seed))
        if isinstance(value, random.AbstractRNG):
            return BackendRNG(self.derive_seed(name)) if self._is_unseeded(value) else value
        if isinstance(value, dict):
            seeded = {key: self._seed_item(key, item, name) for key, item in value.items()}
            return value if all(seeded[key] is value[key] for key in value) else seeded
        if isinstance(value, _CONTAINER_TYPES):
            attributes = self.seed_generators(vars(value), name)
            if attributes is not vars(value):
                value = copy(value)
                vars(value).update(attributes)
        return value

    def _seed_item(self, key: str, item: Any, name: str) -> Any:
        if key == "operations" and isinstance(item, list) and item:  # of a lazy array
            return [(function, self.seed_generators(operand, name)) for function, operand in item]
        # Private attribute names stay out of the key: they can change with PyNN's version.
        return self.seed_generators(item, name if str(key).startswith("_") else f"{name}.{key}")

    def _is_unseeded(self, rng: random.AbstractRNG) -> bool:
        is_connector_default = (
            type(rng) is random.NumpyRNG and rng.seed == _CONNECTOR_DEFAULT_RNG.seed
        )
        return rng.seed is None or (is_connector_default and self.seeds_connectors)


class NumpyRNG(random.NumpyRNG):
    """PyNN's NumpyRNG. With `seed=None`, direct draws derive from the latest `setup()`."""

    _simulator: Any
    _streams: RandomStreams | None = None

    def __init__(self, seed: int | None = None, parallel_safe: bool = True) -> None:
        random.WrappedRNG.__init__(self, seed, parallel_safe)
        self._generator = np.random.RandomState(self.seed or 0)

    @property
    def rng(self) -> np.random.RandomState:
        streams = self._simulator.state.random_streams
        if self.seed is None and self._streams is not streams:
            self._streams = streams
            self._generator.seed(streams.derive_seed("NumpyRNG"))
        return self._generator


class RandomDistribution(random.RandomDistribution):
    """PyNN's RandomDistribution. With `rng=None`, `next()` derives from the latest `setup()`."""

    _simulator: Any

    def __init__(
        self, distribution: str, parameters_pos: Any = None, rng: Any = None, **parameters: Any
    ) -> None:
        rng = rng or self._simulator.NumpyRNG()
        super().__init__(distribution, parameters_pos, rng, **parameters)
