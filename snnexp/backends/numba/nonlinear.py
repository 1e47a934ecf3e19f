"""Cell types whose equations have no closed-form solution."""

from math import log
from typing import Any

import numpy as np
from pyNN.standardmodels import cells

from snnexp.backends.numba.cells import CellType
from snnexp.backends.numba.compiler.kernels import inlined
from snnexp.lanes import (
    add_scaled,
    compute_power_of_two,
    pack_mask,
    round_to_integer,
    where,
)
from snnexp.utils.time_grid import ceil_to_steps

_SUBSTEP = 0.25  # of the fastest time constant
_MIN_SUBSTEP = 1e-5  # of a step
_IZHIKEVICH_PEAK = 30.0  # mV
_HH_DEAD_TIME = 2.0  # ms in which the falling flank of a spike does not count again, as in NEST
_HH_SPIKE_HEIGHT = 30.0  # mV above v_offset
# Per ms. Far below rest two rates grow exponentially, and would shrink the substeps to nothing.
_HH_MAX_GATE_RATE = 100.0


@inlined
def exp(x: Any) -> Any:
    """Return exp(x) for a vector, to 11 digits between -80 and 80, and constant beyond."""
    x = min(max(x, -80), 80)
    exponent = round_to_integer(x * (1 / log(2)))
    remainder = x - exponent * log(2)
    series = 1 + remainder * (1 / 9)
    for k in range(8, 0, -1):
        series = 1 + remainder * (1 / k) * series
    return series * compute_power_of_two(exponent)


@inlined
def runge_kutta(slopes: Any, y: tuple, remaining: Any, s: Any, p: Any) -> tuple[tuple, Any]:
    """Take one classical Runge-Kutta substep, whose length is chosen per neuron.

    Parameters
    ----------
    slopes
        `slopes(y, s, p)` returns dy/dt and the inverse of the fastest time constant, in 1/ms.
    y
        A tuple with one vector per state variable.
    remaining
        The time to the end of the step, in ms.

    Returns
    -------
    The new `y` and the new remaining time.
    """
    k1, max_rate = slopes(y, s, p)
    h = min(remaining, max(_SUBSTEP / max_rate, _MIN_SUBSTEP * p.dt))
    k2, _ = slopes(add_scaled(y, k1, h * 0.5), s, p)
    k3, _ = slopes(add_scaled(y, k2, h * 0.5), s, p)
    k4, _ = slopes(add_scaled(y, k3, h), s, p)
    ends = add_scaled(add_scaled(y, k1, h * (1 / 6)), k4, h * (1 / 6))
    return add_scaled(add_scaled(ends, k2, h * (1 / 3)), k3, h * (1 / 3)), remaining - h


class Izhikevich(CellType, cells.Izhikevich):
    """Forward Euler, as in NEST. Weights are jumps in mV, and 1 nA drives 1,000 mV/ms."""

    @staticmethod
    def step(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
        current = 1000 * (p.i_offset + s.injected)
        v = s.v + p.dt * (0.04 * s.v * s.v + 5 * s.v + 140 - s.u + current)
        v += excitation + inhibition
        u = s.u + p.dt * p.a * (p.b * s.v - s.u)
        fired = v >= _IZHIKEVICH_PEAK
        s.v, s.u = where(fired, p.c, v), where(fired, u + p.d, u)
        return fired


@inlined
def _compute_input_current(v: Any, exc: Any, inh: Any, s: Any, p: Any) -> Any:
    return exc * (p.e_rev_E - v) + inh * (p.e_rev_I - v) + p.i_offset + s.injected


def _compute_synaptic_rates(p: Any) -> dict[str, Any]:
    return {"rate_exc": 1 / p.tau_syn_E, "rate_inh": 1 / p.tau_syn_I, "per_cm": 1 / p.cm}


@inlined
def compute_adex_peak(s: Any, p: Any) -> Any:
    """Cap v_spike at 40 slope factors above the threshold, from where v diverges at once."""
    return where(p.delta_T > 0, min(p.v_spike, s.v_thresh + 40 * p.delta_T), s.v_thresh)


def compute_adex_constants(p: Any, dt: float) -> dict[str, Any]:
    steps = ceil_to_steps(p.tau_refrac, dt)
    return {
        "refractory_steps": np.where(steps, steps + 1, 0),  # with the rest of the spike's step
        "g_leak": p.cm / p.tau_m,
        "per_cm": 1 / p.cm,
        "sharpness": 1 / np.where(p.delta_T, p.delta_T, np.inf),
        "rate_w": 1 / p.tau_w,
    }


@inlined
def compute_adex_slopes(
    v: Any, w: Any, input_current: Any, conductance: Any, synaptic_rate: Any, s: Any, p: Any
) -> tuple[Any, Any, Any]:
    """Return dv/dt, dw/dt and the fastest rate, for `v` at most `compute_adex_peak`."""
    upswing = where(p.delta_T > 0, exp((v - s.v_thresh) * p.sharpness), 0)
    current = p.g_leak * (p.v_rest - v + p.delta_T * upswing) - w + input_current
    dv = where(s.refractory > 0, 0, current * p.per_cm)
    dw = (p.a * 1e-3 * (v - p.v_rest) - w) * p.rate_w
    max_rate = (p.g_leak * (1 + upswing) + conductance) * p.per_cm + synaptic_rate
    return dv, dw, max_rate + (p.rate_w + max(dv, 0) * p.sharpness)


@inlined
def integrate_adex(slopes: Any, y: tuple, s: Any, p: Any) -> tuple[tuple, Any]:
    """Advance `y`, which begins with v and w, by a step. Store those two; return y and spikes."""
    remaining, fired = p.dt, p.dt < 0
    while pack_mask(remaining > 0):
        y, remaining = runge_kutta(slopes, y, remaining, s, p)
        peaked = (y[0] >= compute_adex_peak(s, p)) & (s.refractory == 0)
        # Numba cannot unpack into a tuple display.
        y = (where(peaked, p.v_reset, y[0]), where(peaked, y[1] + p.b, y[1])) + y[2:]  # noqa: RUF005
        s.refractory = where(peaked, p.refractory_steps, s.refractory)
        fired = fired | peaked
    s.v, s.w, s.refractory = y[0], y[1], max(s.refractory - 1, 0)
    return y, fired


@inlined
def _compute_exponential_slopes(y: tuple, s: Any, p: Any) -> tuple[tuple, Any]:
    v, w, exc, inh = y
    v = min(v, compute_adex_peak(s, p))
    current, rate = _compute_input_current(v, exc, inh, s, p), max(p.rate_exc, p.rate_inh)
    dv, dw, max_rate = compute_adex_slopes(v, w, current, exc + inh, rate, s, p)
    return (dv, dw, -exc * p.rate_exc, -inh * p.rate_inh), max_rate


class EIF_cond_exp_isfa_ista(CellType, cells.EIF_cond_exp_isfa_ista):
    """Brette and Gerstner's (2005) adaptive exponential cell. It resets within the step."""

    hidden_variables = ("refractory",)

    @staticmethod
    def constants(p: Any, dt: float) -> dict[str, Any]:
        return _compute_synaptic_rates(p) | compute_adex_constants(p, dt)

    @staticmethod
    def step(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
        y = s.v, s.w, s.gsyn_exc, s.gsyn_inh
        end, fired = integrate_adex(_compute_exponential_slopes, y, s, p)
        s.gsyn_exc, s.gsyn_inh = end[2] + excitation, end[3] + inhibition
        return fired


@inlined
def _compute_alpha_slopes(y: tuple, s: Any, p: Any) -> tuple[tuple, Any]:
    (dv, dw, d_exc, d_inh), max_rate = _compute_exponential_slopes(y[:4], s, p)
    return (dv, dw, d_exc + y[4], d_inh + y[5], -y[4] * p.rate_exc, -y[5] * p.rate_inh), max_rate


class EIF_cond_alpha_isfa_ista(CellType, cells.EIF_cond_alpha_isfa_ista):
    hidden_variables = ("refractory", "rise_exc", "rise_inh")
    constants = staticmethod(EIF_cond_exp_isfa_ista.constants)

    @staticmethod
    def step(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
        y = s.v, s.w, s.gsyn_exc, s.gsyn_inh, s.rise_exc, s.rise_inh
        end, fired = integrate_adex(_compute_alpha_slopes, y, s, p)
        s.gsyn_exc, s.rise_exc = end[2], end[4] + np.e * p.rate_exc * excitation
        s.gsyn_inh, s.rise_inh = end[3], end[5] + np.e * p.rate_inh * inhibition
        return fired


@inlined
def compute_inverse_exprel(x: Any) -> Any:
    """Return x / (exp(x) - 1), or its limit near 0."""
    return where(max(x, -x) < 0.05, 1 - x * (1 / 2 - x * (1 / 12)), x / (exp(x) - 1))


@inlined
def _compute_traub_slopes(y: tuple, s: Any, p: Any) -> tuple[tuple, Any]:
    v, m, h, n, exc, inh = y
    u = v - p.v_offset
    open_m, close_m = (
        1.28 * compute_inverse_exprel((13 - u) * 0.25),
        1.4 * compute_inverse_exprel((u - 40) * 0.2),
    )
    open_h, close_h = 0.128 * exp((17 - u) * (1 / 18)), 4 / (1 + exp((40 - u) * 0.2))
    open_n, close_n = 0.16 * compute_inverse_exprel((15 - u) * 0.2), 0.5 * exp((10 - u) * 0.025)
    open_h, close_n = min(open_h, _HH_MAX_GATE_RATE), min(close_n, _HH_MAX_GATE_RATE)
    sodium, potassium = p.gbar_Na * m * m * m * h, p.gbar_K * n * n * n * n
    current = sodium * (p.e_rev_Na - v) + potassium * (p.e_rev_K - v)
    current += p.g_leak * (p.e_rev_leak - v) + _compute_input_current(v, exc, inh, s, p)
    dm, dh = open_m * (1 - m) - close_m * m, open_h * (1 - h) - close_h * h
    dn = open_n * (1 - n) - close_n * n
    max_rate = max(open_m + close_m, (sodium + potassium + p.g_leak + exc + inh) * p.per_cm)
    max_rate = max(max(max_rate, open_h), max(p.rate_exc, p.rate_inh))
    return (current * p.per_cm, dm, dh, dn, -exc * p.rate_exc, -inh * p.rate_inh), max_rate


class HH_cond_exp(CellType, cells.HH_cond_exp):
    """Traub and Miles's Hodgkin-Huxley cell. A spike counts in the step after its peak."""

    hidden_variables = ("refractory",)

    @staticmethod
    def constants(p: Any, dt: float) -> dict[str, Any]:
        return _compute_synaptic_rates(p) | {"refractory_steps": ceil_to_steps(_HH_DEAD_TIME, dt)}

    @staticmethod
    def step(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
        y, remaining = (s.v, s.m, s.h, s.n, s.gsyn_exc, s.gsyn_inh), p.dt
        while pack_mask(remaining > 0):
            y, remaining = runge_kutta(_compute_traub_slopes, y, remaining, s, p)
        fired = (s.refractory == 0) & (y[0] >= p.v_offset + _HH_SPIKE_HEIGHT) & (y[0] < s.v)
        s.v, s.m, s.h, s.n = y[:4]
        s.gsyn_exc, s.gsyn_inh = y[4] + excitation, y[5] + inhibition
        s.refractory = where(fired, p.refractory_steps, max(s.refractory - 1, 0))
        return fired
