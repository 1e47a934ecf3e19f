"""network=evolution: an evolution strategy for weights and delays. It needs no gradient."""

from collections.abc import Iterator
from functools import partial
from heapq import nsmallest
from typing import ClassVar, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from snnexp.errors import InputError
from snnexp.networks.classifiers.first_spike.network import (
    DIVERGENCE_SYMPTOMS,
    LAYERS,
    SpikeTimeClassifier,
)
from snnexp.networks.network import State

DEFAULT_STEPS = {"gaussian": 0.3, "cauchy": 0.03}  # heavy tails require a smaller scale
WEIGHT_BOUND = 4.0  # in the layer's unit; prevents one mutation from dominating a neuron


class EvolutionClassifier(SpikeTimeClassifier, name="evolution"):
    """A spike time classifier whose weights and delays an evolution strategy optimises.

    An epoch is one generation: the mean of the best mutants replaces the network. The mutation
    scale decreases linearly to 0.
    """

    n_hidden: PositiveInt = 6
    terminals: PositiveInt = 1
    max_delay: PositiveFloat = 10.0

    epochs: PositiveInt = 200
    mutation: Literal["gaussian", "cauchy"] = "gaussian"
    """The distribution of mutations."""
    step: PositiveFloat | None = None
    """Initial mutation scale; None uses 0.3 for "gaussian" and 0.03 for "cauchy"."""
    delay_step: NonNegativeFloat = 2.0
    """Mutation scale of the delays for step=1 (ms); 0 keeps the initial delays."""
    offspring: PositiveInt = 40
    """Number of mutants per generation."""
    parents: PositiveInt = 10
    """Number of best mutants that are averaged."""
    batch_size: PositiveInt = 64
    """Number of samples on which a generation is evaluated."""

    remedies: ClassVar[dict[str, str]] = {
        **dict.fromkeys(DIVERGENCE_SYMPTOMS, "Lower network.step, or raise network.epochs."),
        "below_baseline": "Raise network.epochs or network.offspring. With many features or "
        "classes, network=spikeprop does better.",
    }

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if self.parents >= self.offspring:
            raise InputError(
                f"network.parents must be below network.offspring, {self.offspring}, or nothing "
                f"is selected; got {self.parents}."
            )

    def draw_initial_delays(
        self, shape: tuple[int, int, int], rng: np.random.Generator
    ) -> np.ndarray:
        return rng.uniform(self.timestep, self.max_delay, shape)

    def train_epochs(self, X: np.ndarray, y: np.ndarray, epochs: range) -> Iterator[float]:
        all_inputs = self.compute_input_steps(X)
        for generation in epochs:
            rng = self.build_epoch_rng("generation", generation)
            rows = rng.permutation(len(y))[: self.batch_size]
            inputs, labels = all_inputs[rows], y[rows]
            step = (self.step or DEFAULT_STEPS[self.mutation]) * (1 - generation / epochs.stop)
            offspring = (self.draw_mutant(step, rng) for _ in range(self.offspring))
            fittest = nsmallest(self.parents, offspring, partial(self.compute_loss, inputs, labels))
            self.state_ |= {key: np.mean([p[key] for p in fittest], axis=0) for key in fittest[0]}
            _, output = self.forward(inputs, self.state_)
            yield self.count_correct(output.steps, labels) / len(labels)

    def draw_mutant(self, step: float, rng: np.random.Generator) -> State:
        """Return mutated copies of the weights and delays, for the mutation scale `step`."""
        draw = rng.standard_normal if self.mutation == "gaussian" else rng.standard_cauchy
        child = {}
        for layer in LAYERS:
            unit = float(self.state_[f"{layer}.unit"])
            genes = {
                f"{layer}.weights": (unit, -WEIGHT_BOUND * unit, WEIGHT_BOUND * unit),
                f"{layer}.delays": (self.delay_step, self.timestep, self.max_delay),
            }
            for key, (scale, low, high) in genes.items():
                values = self.state_[key]
                child[key] = (values + step * scale * draw(values.shape)).clip(low, high)
        return child
