"""The value on an edge of the graph, as a linear function of earlier cell outputs."""

from collections.abc import Callable, Iterable
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from snnexp.errors import InputError
from snnexp.networks.classifiers.scnn.chain import LayerBuilder
from snnexp.networks.classifiers.scnn.layers import Shape
from snnexp.utils.memory import validate_memory

BIAS = "/bias"  # a source of one value that is 1 in every step; no HDF5 name has a slash
MAX_CELLS = 10**7  # values on one edge
MAX_SYNAPSES = 2 * 10**8  # in one matrix
MAX_DELAY_STEPS = 10**4
MAX_TERMS = 2000  # pairs of a source and a delay, on one edge and over all layers
_BYTES_PER_SYNAPSE = 48  # while a sparse matrix is built

ConvolutionStep = Callable[[LayerBuilder], None]


class ShapeError(InputError):
    """A node does not fit the shape of its input."""


class Term(NamedTuple):
    """`matrix` times the output of the node `source`, `delay` steps earlier.

    `steps` repeats the operations that formed `matrix` on a `LayerBuilder`, so that a convolution
    can run without a list of synapses. It is None if that is not possible.
    """

    source: str
    delay: int
    matrix: sparse.csr_array
    steps: tuple[ConvolutionStep, ...] | None = None


class Signal(NamedTuple):
    """The sum of `terms`, with the channels-first `shape`."""

    shape: Shape
    terms: list[Term]

    @property
    def size(self) -> int:
        return prod(self.shape)

    def transform(
        self, matrix: sparse.csr_array, shape: Shape, step: ConvolutionStep | None = None
    ) -> "Signal":
        """Return `matrix` times this signal. `step` is the same operation on a LayerBuilder."""
        terms = []
        for source, delay, factor, steps in self.terms:
            steps = None if steps is None or step is None else (*steps, step)
            terms.append(Term(source, delay, multiply_matrices(matrix, factor), steps))
        return Signal(shape, terms)

    def scale(self, factors: np.ndarray) -> "Signal":
        """Multiply each value by its element of the flat `factors`."""
        by_channel = factors.reshape(to_image_axes(self.shape)[0], -1)
        is_per_channel = (by_channel == by_channel[:, :1]).all()
        step = (lambda builder: builder.add_scale(by_channel[:, 0])) if is_per_channel else None
        return self.transform(sparse.diags_array(factors, format="csr"), self.shape, step)

    def add_bias(self, values: np.ndarray) -> "Signal":
        """Add the flat `values` in every step."""
        bias = Term(BIAS, 0, sparse.csr_array(values[:, None]))
        return Signal(self.shape, merge_terms([*self.terms, bias]))

    def shift(self, step_counts: np.ndarray) -> "Signal":
        """Delay each value by its element of the flat `step_counts`."""
        terms, counts = [], np.unique(step_counts).astype(int).tolist()
        validate_term_count(len(counts) * len(self.terms))
        for count in counts:
            part = self if len(counts) == 1 else self.scale(1.0 * (step_counts == count))
            terms += [term._replace(delay=term.delay + count) for term in part.terms]
        if (delay := max((term.delay for term in terms), default=0)) > MAX_DELAY_STEPS:
            raise InputError(f"It delays by {delay:,} steps; the limit is {MAX_DELAY_STEPS:,}.")
        return Signal(self.shape, merge_terms(terms))


def build_source_signal(name: str, shape: Shape) -> Signal:
    """Return the output of the cells `name`, whose matrix columns are ordered channels last."""
    size, order = prod(shape), compute_cell_order(shape)
    matrix = sparse.csr_array((np.ones(size), (order, np.arange(size))), shape=(size, size))
    return Signal(shape, [Term(name, 0, matrix, ())])


def compute_cell_order(shape: Shape) -> np.ndarray:
    """Return the channels-first index of each cell of a population, which is channels last."""
    return np.arange(prod(shape)).reshape(to_image_axes(shape)[0], -1).T.ravel()


def to_image_axes(shape: Shape) -> Shape:
    """Return (channels, height, width). A vector is one pixel, and (channels, length) one row."""
    return shape[0], prod(shape[1:-1]), shape[-1] if len(shape) > 1 else 1


def merge_terms(terms: Iterable[Term]) -> list[Term]:
    """Return one term per source and delay, without the terms that are 0."""
    merged: dict[tuple[str, int], Term] = {}
    for term in terms:
        if other := merged.get(key := (term.source, term.delay)):
            term = Term(*key, term.matrix + other.matrix)
        merged[key] = term
    return [term for term in merged.values() if term.matrix.count_nonzero()]


def multiply_matrices(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    product_count = int(np.diff(right.indptr)[left.indices].sum(dtype=np.int64))
    validate_size(left.shape[0], min(product_count, left.shape[0] * right.shape[1]))
    return left @ right


def validate_size(cell_count: int, synapse_count: int = 0) -> None:
    """Raise InputError if a node's output or its matrix would exceed a limit."""
    if cell_count > MAX_CELLS:
        raise InputError(f"It has {cell_count:,} values; the limit is {MAX_CELLS:,}.")
    if synapse_count > MAX_SYNAPSES:
        raise InputError(f"It has {synapse_count:,} synapses; the limit is {MAX_SYNAPSES:,}.")
    validate_memory(f"Its {synapse_count:,} synapses", synapse_count * _BYTES_PER_SYNAPSE)


def validate_term_count(count: int) -> None:
    if count > MAX_TERMS:
        raise InputError(f"The graph has over {MAX_TERMS:,} pairs of a source node and a delay.")


def broadcast_values(name: str, values: np.ndarray, shape: Shape) -> np.ndarray:
    """Return the parameter `name` with one element per value of `shape`, flattened."""
    if values.size == prod(shape):
        return values.ravel()
    try:
        return np.broadcast_to(values.reshape(strip_batch_axes(values.shape)), shape).ravel()
    except ValueError:
        message = f"Its parameter {name} has shape {values.shape}, but its input has shape {shape}."
        raise ShapeError(message) from None


def strip_batch_axes(shape: Shape) -> Shape:
    """Return `shape` without its leading axes of length 1."""
    return strip_batch_axes(shape[1:]) if len(shape) > 1 and shape[0] == 1 else shape
