"""GIF_cond_exp, which fires stochastically.

A cell fires when its integrated hazard exceeds an exponential variate, which is equivalent to
NEST's Bernoulli trial per step but requires only one random number per spike.
"""

from math import log
from types import SimpleNamespace
from typing import Any

import numpy as np

from snnexp.backends.numba import cells
from snnexp.backends.numba.compiler.kernels import Kernel, inlined
from snnexp.backends.numba.compiler.records import Record
from snnexp.backends.numba.neurons import Neurons
from snnexp.backends.numba.nonlinear import exp
from snnexp.backends.numba.partitions import Shard
from snnexp.backends.numba.sources import draw_split_mix
from snnexp.backends.numba.terms import build_term_columns, get_term
from snnexp.backends.spec import NetworkSpec, PopulationSpec
from snnexp.backends.stochastic_cells import split_mix
from snnexp.lanes import pack_mask, where


def build_escape_noise_model(spec: PopulationSpec) -> Any:
    """Return the equivalent of a `CellType` that needs a new `hazard_left` after each spike."""
    terms = build_term_columns(eta=spec.parameters["a_eta"][0], gamma=spec.parameters["a_gamma"][0])
    return SimpleNamespace(
        default_initial_values=spec.initial_state,
        hidden_variables=("refractory", "hazard_left", *terms),
        constants=_compute_constants,
        step=_advance_cells,
    )


def draw_initial_hazards(spec: PopulationSpec, network: NetworkSpec) -> tuple[np.ndarray, ...]:
    """Return each cell's next seed and its `hazard_left`."""
    seeds = split_mix.build_cell_seeds(spec, network)
    return seeds, -np.log(split_mix.draw_uniform(seeds, np.arange(spec.size)))


@inlined
def draw_hazard(seed: Any) -> tuple[Any, float]:
    """Return the next seed and an exponential variate."""
    seed, bits, _ = draw_split_mix(seed)
    return seed, -log((bits + 0.5) / 2**32)


class EscapeNoiseNeurons(Neurons):
    """Before each step, a kernel redraws `hazard_left` of the cells that fired in the last one."""

    def __init__(
        self, spec: PopulationSpec, shards: list[Shard], network: NetworkSpec, dtype: np.dtype
    ) -> None:
        super().__init__(spec, shards, build_escape_noise_model(spec), network.dt, dtype)
        self._network, self._seeds = network, np.zeros(spec.size, np.int64)
        offsets = self.state.get_offsets("hazard_left", np.arange(spec.size))
        for shard in shards:
            data = Record(
                fired=shard.fired, seeds=self._seeds, values=self.state.flat, offsets=offsets
            )
            self.input_kernels.append(Kernel(_redraw_hazards, data, partition=shard.partition))
        self.restart()

    def restart(self) -> None:
        self._seeds[:], self.state["hazard_left"] = draw_initial_hazards(self.spec, self._network)


def _redraw_hazards(data: Any, now: int) -> None:
    for k in range(data.fired.count):
        cell = data.fired.ids[k]
        data.seeds[cell], data.values[data.offsets[cell]] = draw_hazard(data.seeds[cell])


def _compute_constants(p: Any, dt: float) -> dict[str, Any]:
    terms = build_term_columns(
        eta_decay=np.exp(-dt / p.tau_eta.T),
        eta_jump=p.a_eta.T,
        gamma_decay=np.exp(-dt / p.tau_gamma.T),
        gamma_jump=p.a_gamma.T,
    )
    return (
        cells.IF_cond_exp.constants(p, dt)
        | terms
        | {
            "eta_count": p.a_eta.shape[1],
            "gamma_count": p.a_gamma.shape[1],
            "step_hazard": p.lambda0 * dt / 1000,
        }
    )


def _advance_cells(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
    """As in NEST, v is reset in the step after the spike, and only if tau_refrac is not 0."""
    s.i_eta, s.v_t, index = 0 * s.v, p.v_t_star, 0
    while pack_mask(p.eta_count > index):
        s.i_eta += get_term(s, index).eta
        index += 1
    index = 0
    while pack_mask(p.gamma_count > index):
        s.v_t += get_term(s, index).gamma
        index += 1
    v = cells.filter_conductances(s, p, excitation, inhibition, s.injected - s.i_eta)
    is_refractory = s.refractory > 0
    s.v = where(is_refractory, p.v_reset, v)
    hazard = where(is_refractory, 0, p.step_hazard * exp((v - s.v_t) / p.delta_v))
    fired = hazard > s.hazard_left
    s.hazard_left = max(s.hazard_left - hazard, 0)
    s.refractory = where(fired, p.refractory_steps, max(s.refractory - 1, 0))
    index = 0
    while pack_mask(p.eta_count > index):
        state, constants = get_term(s, index), get_term(p, index)
        state.eta = constants.eta_decay * state.eta + where(fired, constants.eta_jump, 0)
        index += 1
    index = 0
    while pack_mask(p.gamma_count > index):
        state, constants = get_term(s, index), get_term(p, index)
        state.gamma = constants.gamma_decay * state.gamma + where(fired, constants.gamma_jump, 0)
        index += 1
    return fired
