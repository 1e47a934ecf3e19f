"""Teacher populations, the neurons that they force to fire, and supervised trials."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from snnexp.backends.choice import Backend
from snnexp.encoders import Regular
from snnexp.errors import InputError
from snnexp.networks.network import Probability
from snnexp.networks.plastic import RuleChoice
from snnexp.networks.timeline import LEAD_STEPS, Activity, Timeline
from snnexp.networks.training import train_online
from snnexp.networks.wiring import connect
from snnexp.spikes import Spikes

CM, V_REST, V_GAP = 0.25, -65.0, 15.0  # nF, mV, and mV from rest to threshold
TEACHER_WEIGHT = 3.0  # multiples of the threshold weight
LATENCY = 2  # time steps from a teacher spike to the forced spike
TEACHER_CAPABILITIES = {"IF_curr_exp", "SpikeSourceArray", "StaticSynapse"}


def build_output_population(sim: ModuleType, size: int) -> Any:
    """Return the population "output", whose neurons fire at most once per input spike."""
    step = sim.get_time_step()
    voltages = {"v_rest": V_REST, "v_reset": V_REST, "v_thresh": V_REST + V_GAP}
    cell = sim.IF_curr_exp(cm=CM, tau_m=20.0, tau_syn_E=step / 2, tau_refrac=step, **voltages)
    return sim.Population(size, cell, initial_values={"v": V_REST}, label="output")


def compute_threshold_weight(timestep: float) -> float:
    """Return the weight (nA) whose charge takes an output neuron from rest to threshold."""
    return CM * V_GAP / (timestep / 2)


def build_teacher(
    sim: ModuleType,
    target: Any,
    weight: float | None = None,
    label: str = "teacher",
    mask: np.ndarray | None = None,
) -> Any:
    """Return a spike source that excites the population `target` with a delay of one time step.

    `weight` is in the units of `wiring.connect`; the default forces one spike per teacher spike in
    this module's output neurons. `mask` has shape (n_sources, target.size); None is one to one.
    """
    size, timestep = target.size if mask is None else len(mask), sim.get_time_step()
    teacher = sim.Population(size, sim.SpikeSourceArray(), label=label)
    weight = TEACHER_WEIGHT * compute_threshold_weight(timestep) if weight is None else weight
    connect(sim, teacher, target, mask, weight, timestep)
    return teacher


class Teaching(RuleChoice, abstract=True):
    """Mixin for trials that consist of an input burst, a teacher burst and a rest."""

    duration: PositiveFloat = 20.0
    """Duration of the input burst and of the teacher burst, in ms."""
    rest: NonNegativeFloat = 80.0
    """Silent period after each trial, in ms."""
    lag: float = 5.0
    """Delay of the teacher burst after the input burst, in ms. If negative, the teacher is
    first."""
    max_rate: PositiveFloat = 200.0
    """Rate of a fully active input, in Hz."""
    teacher_rate: NonNegativeFloat = 200.0
    """Rate of an active teacher neuron, in Hz."""
    w_initial: Probability = 0.1
    """Initial weight, as a fraction of the maximum weight."""

    def validate_parameters(self) -> None:
        super().validate_parameters()
        self.validate_steps("duration")
        self.validate_steps("rest", LEAD_STEPS)
        if abs(self.lag) >= self.rest - (LEAD_STEPS + LATENCY) * self.timestep:
            raise InputError(
                f"network.rest={self.rest:g} is too short for network.lag={self.lag:g}: "
                "consecutive trials would overlap."
            )

    def build_training_stimulus(
        self, stimulus: Spikes, is_target: np.ndarray, rng: np.random.Generator
    ) -> Activity:
        """Return `stimulus` with teacher spikes for the outputs where `is_target` is true."""
        teacher = Regular().encode(self.teacher_rate * is_target, self.duration, self.timestep, rng)
        lag = round(self.lag / self.timestep) * self.timestep
        return {"input": stimulus.shifted(max(-lag, 0)), "teacher": teacher.shifted(max(lag, 0))}

    def train_projection(self, timeline: Timeline, stimuli: Iterable[Activity]) -> None:
        """Present `stimuli` and update the `Plastic` projection labelled "weights"."""
        plastic = timeline["weights"]
        size = 1 if plastic.on_host else Backend.from_config(self.backend).samples_per_run
        train_online(timeline, stimuli, dict, lambda _, spikes: plastic.learn_from(spikes), size)
