"""The adaptive LIF cell, as per-step constants and as the equivalent PyNN population.

Potentials are in thresholds above rest. A spike does not reset `v`; it raises the threshold by 1,
which decays with tau_m. That is equivalent to reset by subtraction.
"""

from math import exp
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from snnexp.utils.time_grid import ceil_to_steps

LAG = 2  # steps from a spike to its effect: one of delay and one of synaptic current
TAU_SYN_STEPS = 1 / 200  # short enough that a current decays within its step
V_REST, THRESHOLD_DISTANCE = -65.0, 15.0  # mV
INITIAL_VALUES = {"v": V_REST, "theta_fast": 0.0, "theta_slow": 0.0}


class StepConstants(NamedTuple):
    """The constants of one time step of the forward pass."""

    leak: float  # decay factor of the potential and the reset
    decay: float  # decay factor of the adaptation
    increment: np.ndarray  # threshold increase per spike, for each cell
    refractory_steps: int


class AdaptiveCells(NamedTuple):
    """The parameters of the recurrent layer; times are in ms."""

    increment: np.ndarray
    tau_m: float
    tau_adaptation: float
    tau_refrac: float
    timestep: float

    def compute_step_constants(self) -> StepConstants:
        leak, decay = (exp(-self.timestep / tau) for tau in (self.tau_m, self.tau_adaptation))
        refractory_steps = int(ceil_to_steps(self.tau_refrac, self.timestep))
        return StepConstants(leak, decay, self.increment, refractory_steps)

    def build_population(self, sim: ModuleType, label: str) -> Any:
        """Return the layer, scaled so that a weight of 1 nA raises `v` by one threshold."""
        tau_syn, leak = TAU_SYN_STEPS * self.timestep, self.compute_step_constants().leak
        charge = (leak - exp(-1 / TAU_SYN_STEPS)) / (1 / tau_syn - 1 / self.tau_m)
        cell = sim.SRM_curr_exp(
            cm=charge / THRESHOLD_DISTANCE,
            v_rest=V_REST,
            v_thresh=V_REST + THRESHOLD_DISTANCE,
            tau_m=self.tau_m,
            tau_syn_E=tau_syn,
            tau_syn_I=tau_syn,
            tau_refrac=self.tau_refrac,
            eta_fast=THRESHOLD_DISTANCE,
            tau_fast=self.tau_m,
            eta_slow=THRESHOLD_DISTANCE * self.increment,
            tau_slow=self.tau_adaptation,
        )
        return sim.Population(len(self.increment), cell, initial_values=INITIAL_VALUES, label=label)
