"""The two network-wide rings, which have one row per step: input in transit, and recent spikes."""

from math import frexp, ldexp

import numpy as np

from snnexp.backends.cuda.devices.base import Device, TeamBuffer, validate_index_range
from snnexp.backends.cuda.kernels.records import COUNT_BITS, COUNT_MASK
from snnexp.backends.numba.buffers import compute_ring_length
from snnexp.backends.spec import NetworkSpec, PopulationSpec
from snnexp.errors import UnsupportedError

# Of the largest weight in fixed point. 2**22 such weights may reach one receptor in one step.
_WEIGHT_BITS = 41
_MIN_WEIGHT_EXPONENT = -200
# A resolution is too coarse if it exceeds both: in nA, µS or mV, and of a projection's weights.
_MAX_RESOLUTION, _MAX_RELATIVE_RESOLUTION = 1e-9, 1e-5


class _Ring:
    def __init__(self, device: Device, network: NetworkSpec) -> None:
        self._network, self.buffer = network, TeamBuffer(device, np.int64)
        self.row_count, self.row_length = 1, 0

    def _get_live_steps(self) -> np.ndarray:
        raise NotImplementedError

    def reserve(self, row_count: int = 1, row_length: int = 0) -> None:
        """Grow to at least this shape, and keep the contents."""
        shape = (
            max(self.row_count, compute_ring_length(row_count)),
            max(self.row_length, row_length),
        )
        if shape == (self.row_count, self.row_length):
            return
        description = f"Delays of up to {shape[0]:,} steps for {shape[1]:,} inputs"
        validate_index_range(description, shape[0] * shape[1])
        if self._network.step:
            rows, steps = np.zeros(shape, np.int64), self._get_live_steps()
            rows[steps % shape[0], : self.row_length] = self._read_rows()[steps % self.row_count]
            self.buffer.assign(rows)
        else:
            self.buffer.resize(shape[0] * shape[1])
            self.buffer.restore()
        self.row_count, self.row_length = shape

    def _read_rows(self) -> np.ndarray:
        return self.buffer.read().reshape(self.row_count, self.row_length)


class InputRing(_Ring):
    """The summed weights for each receptor of each cell, as int64 multiples of 1 / `scale`."""

    _exponent = _MIN_WEIGHT_EXPONENT  # of a power of two above all weights
    _min_weight = np.inf  # the smallest of the projections' largest weights

    @property
    def scale(self) -> float:
        return ldexp(1.0, _WEIGHT_BITS - self._exponent)

    def _get_live_steps(self) -> np.ndarray:
        return self._network.step + 1 + np.arange(self.row_count)

    def reserve_weights(self, *weights: float | np.ndarray) -> None:
        """Reduce the scale, if the `weights` of one projection require it."""
        extremes = (extreme(values) for values in weights for extreme in (np.min, np.max))
        max_weight = max(map(abs, extremes))
        if not max_weight:
            return
        exponent = max(frexp(max_weight)[1], self._exponent)
        min_weight, resolution = min(max_weight, self._min_weight), 2.0 ** (exponent - _WEIGHT_BITS)
        if resolution > max(_MAX_RESOLUTION, _MAX_RELATIVE_RESOLUTION * min_weight):
            raise UnsupportedError(
                f"cuda sums input in fixed point, which cannot resolve a weight of {min_weight:g} "
                f"beside one above {2.0 ** (exponent - 1):.2g}. Use backend=numba."
            )
        self._min_weight = min_weight
        if exponent > self._exponent:
            if self._network.step:
                sums = np.ldexp(self.buffer.read(), self._exponent - exponent)
                self.buffer.write(np.rint(sums))
            self._exponent = exponent

    def add(self, delays: np.ndarray, columns: np.ndarray, amounts: np.ndarray) -> None:
        """Add weights to the input that arrives `delays` steps after the last one."""
        rows, steps = self._read_rows(), self._network.step + delays
        np.add.at(
            rows, (steps % self.row_count, columns), np.rint(amounts * self.scale).astype(int)
        )
        self.buffer.write(rows)


class SpikeHistory(_Ring):
    """The step and the count of each cell's spikes."""

    def _get_live_steps(self) -> np.ndarray:
        return self._network.step - np.arange(self.row_count)

    def read_last_counts(self, population: PopulationSpec) -> np.ndarray:
        """Return the spikes of each cell in the last step."""
        step = self._network.step
        start = step % self.row_count * self.row_length + population.offset
        entries = self.buffer.read(start, start + population.size)
        return np.where(entries >> COUNT_BITS == step, entries & COUNT_MASK, 0)
