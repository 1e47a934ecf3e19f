"""PointNeuron: LIF with exponential currents, and AdExp with alpha or beta conductances."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from snnexp.backends.numba import cells, nonlinear
from snnexp.backends.numba.buffers import InputRingBuffer, get_input_row
from snnexp.backends.numba.compiler.kernels import Kernel, inlined
from snnexp.backends.numba.compiler.records import Record
from snnexp.backends.numba.neurons import Neurons
from snnexp.backends.numba.nonlinear import compute_inverse_exprel, exp
from snnexp.backends.numba.partitions import Shard
from snnexp.backends.numba.terms import build_term_columns, get_term
from snnexp.backends.spec import PopulationSpec
from snnexp.backends.standard_models.point_neurons import compute_conductance_shape
from snnexp.lanes import get_width, load, pack_mask, store


def build_point_neuron_model(spec: PopulationSpec) -> Any:
    """Return the equivalent of a `CellType` whose input is in the state field `arrived`."""
    receptors, is_adaptive = spec.receptor_types, spec.conductance_based
    variables = [f"{name}.{'gsyn' if is_adaptive else 'isyn'}" for name in receptors]
    hidden_fields = ("arrived", "rise") if is_adaptive else ("arrived",)
    hidden_columns = build_term_columns(**dict.fromkeys(hidden_fields, receptors))
    compute_constants = _compute_adex_constants if is_adaptive else _compute_lif_constants
    return SimpleNamespace(
        default_initial_values=spec.initial_state,
        hidden_variables=("refractory", "response", *variables, *hidden_columns),
        constants=partial(compute_constants, receptors),
        step=_advance_adex if is_adaptive else _advance_lif,
    )


class PointNeurons(Neurons):
    """Before each step, one kernel per receptor moves its input into the state field `arrived`."""

    def __init__(
        self, spec: PopulationSpec, shards: list[Shard], dt: float, dtype: np.dtype
    ) -> None:
        super().__init__(spec, shards, build_point_neuron_model(spec), dt, dtype)
        for shard, kernel in zip(shards, self.kernels, strict=True):
            for index, receptor in enumerate(spec.receptor_types):
                # Replaces the buffer "excitatory" or "inhibitory" that `kernel` reads.
                inputs = shard.input_buffers[receptor] = InputRingBuffer(shard.size, dtype)
                start = self.state.get_offsets(f"arrived[{index}]", np.array(0))
                data = Record(cells=kernel.data, inputs=inputs, start=int(start))
                self.input_kernels.append(Kernel(_receive_input, data, partition=shard.partition))


def _receive_input(data: Any, now: int) -> None:
    target, row = data.cells, get_input_row(data.inputs, now)
    for block in range(target.block_count):
        weights = load(row, block * get_width(row))
        if pack_mask(weights != 0):
            store(target.values, data.start + block * target.block_length, weights)
            store(row, block * get_width(row), 0)
            target.is_inactive[block] = 0


def _compute_lif_constants(receptors: tuple[str, ...], p: Any, dt: float) -> dict[str, Any]:
    rates = [dt / getattr(p, f"{name}.tau_syn") for name in receptors]
    terms = build_term_columns(
        current_gain=[cells.compute_current_gain(p, dt, 0, rate) for rate in rates],
        decay=[np.exp(-rate) for rate in rates],
    )
    return cells.compute_leak_constants(p, dt) | terms | {"receptor_count": len(receptors)}


def _advance_lif(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
    change, index = cells.compute_leak_change(s, p), 0
    while pack_mask(p.receptor_count > index):
        state, constants = get_term(s, index), get_term(p, index)
        change += constants.current_gain * state.response
        state.response = constants.decay * state.response + state.arrived
        state.arrived = 0 * p.dt
        index += 1
    return cells.apply_threshold(s, p, s.v + change)


def _compute_adex_constants(receptors: tuple[str, ...], p: Any, dt: float) -> dict[str, Any]:
    shapes = [compute_conductance_shape(vars(p), name) for name in receptors]
    rise_rates = [shape["decay_rate"] + shape["rate_gap"] for shape in shapes]
    terms = {name: [shape[name] for shape in shapes] for name in shapes[0]}
    return (
        nonlinear.compute_adex_constants(p, dt)
        | build_term_columns(**terms, fade=[np.exp(-dt * rate) for rate in rise_rates])
        | {"receptor_count": len(receptors), "synaptic_rate": np.max(rise_rates, axis=0)}
    )


@inlined
def _compute_conductance(state: Any, constants: Any, time: Any) -> Any:
    """Return one receptor's conductance at `time` ms after the start of the step."""
    ramp = time / compute_inverse_exprel(-constants.rate_gap * time)
    return (state.response + state.rise * ramp) * exp(-constants.decay_rate * time)


@inlined
def _compute_slopes(y: tuple, s: Any, p: Any) -> tuple[tuple, Any]:
    v, w, time = y
    v = min(v, nonlinear.compute_adex_peak(s, p))
    current, total_conductance, index = p.i_offset + s.injected, 0 * v, 0
    while pack_mask(p.receptor_count > index):
        constants = get_term(p, index)
        conductance = _compute_conductance(get_term(s, index), constants, time)
        current += conductance * (constants.reversal - v)
        total_conductance += conductance
        index += 1
    dv, dw, max_rate = nonlinear.compute_adex_slopes(
        v, w, current, total_conductance, p.synaptic_rate, s, p
    )
    return (dv, dw, 0 * v + 1), max_rate


def _advance_adex(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
    _, fired = nonlinear.integrate_adex(_compute_slopes, (s.v, s.w, 0 * p.dt), s, p)
    index = 0
    while pack_mask(p.receptor_count > index):
        state, constants = get_term(s, index), get_term(p, index)
        state.response = _compute_conductance(state, constants, p.dt)
        state.rise = constants.fade * state.rise + constants.peak * state.arrived
        state.arrived = 0 * p.dt
        index += 1
    return fired
