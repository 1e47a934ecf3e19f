"""PyNN's cell types as Brian2 code that advances one step, in NEST's order of events.

Spikes that arrive in a step (`arrived_exc` >= 0, `arrived_inh` <= 0) act at its end. `countdown`
is the number of remaining refractory steps. `fired` is the number of spikes in the step.
"""

import math
import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm

from snnexp.backends.brian2.runtime import brian2
from snnexp.backends.standard_models.cells import compute_beta_peak, convert_facets_parameters
from snnexp.utils.time_grid import ceil_to_steps

Arrays = dict[str, np.ndarray]
_RECEPTORS = {"exc": "E", "inh": "I"}
_MAX_SUBSTEP = 0.01  # ms


class Brian2Model(NamedTuple):
    """The code of one cell type."""

    step_code: str
    compute_constants: Callable[[Arrays, float], dict]  # from PyNN's parameters and the time step
    substep_code: str = ""  # runs `count_substeps` times before `step_code`
    hidden_variables: tuple[str, ...] = ()  # further state that starts at 0


def count_substeps(dt: float) -> int:
    """Return the number of Runge-Kutta substeps in a time step of `dt` ms."""
    return int(ceil_to_steps(dt, _MAX_SUBSTEP))


THRESHOLD = """
v = int(countdown == 0) * v_next + int(countdown > 0) * v
fired = int(v >= v_thresh)
v = fired * v_reset + (1 - fired) * v
countdown = fired * refractory_steps + int(countdown > 0) * (countdown - 1)
"""


def _compute_cell_constants(p: Arrays, dt: float) -> Arrays:
    return {
        "refractory_steps": ceil_to_steps(p["tau_refrac"], dt),
        "g_leak": p["cm"] / p["tau_m"],
        "per_cm": 1 / p["cm"],
    }


def _compute_synapse_constants(p: Arrays, dt: float) -> dict:
    constants: dict = {"step_ms": dt}
    for r, letter in _RECEPTORS.items():
        tau = constants[f"tau_{r}"] = p[f"tau_syn_{letter}"]
        constants[f"decay_{r}"] = np.exp(-dt / tau)
    return constants


def _build_synapse_code(name: str, alpha: bool) -> str:
    """Return code for decay, then arrival. An alpha function peaks at the weight."""
    lines = []
    for r in _RECEPTORS:
        x = f"{name}_{r}"
        arrived = f"abs(arrived_{r})" if name == "gsyn" else f"arrived_{r}"
        if alpha:
            lines += [f"{x} = ({x} + step_ms * rise_{r}) * decay_{r}", flush_denormal(x)]
            x, arrived = f"rise_{r}", f"{arrived} * {math.e} / tau_{r}"
        lines += [f"{x} = {x} * decay_{r} + {arrived}", flush_denormal(x)]
    return "\n".join(["", *lines, ""])


def flush_denormal(name: str) -> str:
    """Return code that zeroes `name` before it decays to a denormal number, which is slow."""
    return f"{name} = {name} * int(abs({name}) > 1e-200)"


# Current-based cells are linear, so a step is exact.

LEAK = "v_next = v + (v_rest + (i_offset + i_inj) / g_leak - v) * leak"
_DELTA = LEAK + " + arrived_exc + arrived_inh"


def compute_leak_constants(p: Arrays, dt: float) -> Arrays:
    return _compute_cell_constants(p, dt) | {"leak": -np.expm1(-dt / p["tau_m"])}


def compute_current_gains(p: Arrays, tau: np.ndarray, dt: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the changes of v in a step for the currents exp(-t / tau) and t * exp(-t / tau)."""
    pairs, cells = np.unique(np.column_stack([p["tau_m"], tau]), axis=0, return_inverse=True)
    # The matrix exponential, unlike the closed form, holds for equal time constants too.
    systems = [[[-1 / m, 1, 0], [0, -1 / s, 1], [0, 0, -1 / s]] for m, s in pairs]
    gains = expm(np.array(systems) * dt)[cells.ravel(), 0] / p["cm"][:, None]
    return gains[:, 1], gains[:, 2]


def _compute_current_constants(p: Arrays, dt: float) -> Arrays:
    constants = compute_leak_constants(p, dt) | _compute_synapse_constants(p, dt)
    for r in _RECEPTORS:
        gains = compute_current_gains(p, constants[f"tau_{r}"], dt)
        constants[f"gain_{r}"], constants[f"rise_gain_{r}"] = gains
    return constants


def _build_current_model(alpha: bool, threshold: str = THRESHOLD) -> Brian2Model:
    terms = [f"gain_{r} * isyn_{r}" for r in _RECEPTORS]
    terms += [f"rise_gain_{r} * rise_{r}" for r in _RECEPTORS if alpha]
    code = " + ".join([LEAK, *terms]) + _build_synapse_code("isyn", alpha) + threshold
    return Brian2Model(code, _compute_current_constants)


_ADAPTIVE_THRESHOLD = f"""
v = v_next
theta_fast *= exp(-step_ms / tau_fast)
theta_slow *= exp(-step_ms / tau_slow)
{flush_denormal("theta_fast")}
{flush_denormal("theta_slow")}
fired = int(countdown == 0) * int(v >= v_thresh + theta_fast + theta_slow)
theta_fast += fired * eta_fast
theta_slow += fired * eta_slow
countdown = fired * refractory_steps + int(countdown > 0) * (countdown - 1)
"""


# A conductance-based cell relaxes to a time-varying equilibrium. Its conductances are exact.
# Boole's rule averages the equilibrium over the step, which is stable for any conductance.

_BOOLE_WEIGHTS = (7, 32, 12, 32, 7)


def _compute_conductance_constants(p: Arrays, dt: float) -> Arrays:
    constants = _compute_cell_constants(p, dt) | _compute_synapse_constants(p, dt)
    return constants | {f"quarter_{r}": constants[f"decay_{r}"] ** 0.25 for r in _RECEPTORS}


def _compute_beta_constants(p: Arrays, dt: float) -> Arrays:
    constants = _compute_conductance_constants(p, dt)
    for r, letter in _RECEPTORS.items():
        rise, decay = p[f"tau_rise_{letter}"], constants[f"tau_{r}"]
        constants[f"lead_{r}"] = np.exp(dt / 4 * (1 / decay - 1 / rise))
        constants[f"lag_{r}"] = 1 - rise / decay
        constants[f"peak_{r}"] = compute_beta_peak(rise, decay)
    return constants


# The contribution of `rise` before and after the k-th quarter of a step, without decay.
_RISES = {
    "exp": ("", ""),
    "alpha": (" + rise_{r} * step_ms * {k} / 4.0", " + tau_{r} * rise_{r} * left_{r}{k}"),
    "beta": (
        " + rise_{r} * (1 - lead_{r}**{k})",
        " + lag_{r} * rise_{r} * lead_{r}**{k} * left_{r}{k}",
    ),
}
_BETA = "".join(
    f"""
gsyn_{r} = g_{r}4
rise_{r} = rise_{r} * lead_{r}**4 * decay_{r} + abs(arrived_{r}) / peak_{r}
{flush_denormal(f"gsyn_{r}")}
{flush_denormal(f"rise_{r}")}"""
    for r in _RECEPTORS
)


def build_conductance_model(
    shape: str, current: str = "i_inj", threshold: str = THRESHOLD
) -> Brian2Model:
    lines = []
    for k in range(5):
        charges = [f"g_leak * step_ms * {1 - k / 4}"]
        for r in _RECEPTORS:
            rise, tail = (term.format(r=r, k=k) for term in _RISES[shape])
            lines += [f"left_{r}{k} = " + (f"left_{r}{k - 1} * quarter_{r}" if k else "1.0")]
            lines += [f"g_{r}{k} = (gsyn_{r}{rise}) * left_{r}{k}"]
            charges += [f"tau_{r} * (g_{r}{k}{tail})"]
        lines += [f"integral{k} = " + " + ".join(charges)]  # integrated conductance
    lines += [f"survival{k} = exp((integral4 - integral{k}) * per_cm)" for k in range(4)]
    lines += ["survival4 = 1.0", f"steady = g_leak * v_rest + i_offset + {current}"]
    numerator = "{w} * survival{k} * (steady + g_exc{k} * e_rev_E + g_inh{k} * e_rev_I)"
    denominator = "{w} * survival{k} * (g_leak + g_exc{k} + g_inh{k})"
    terms = list(enumerate(_BOOLE_WEIGHTS))
    sums = (" + ".join(t.format(w=w, k=k) for k, w in terms) for t in (numerator, denominator))
    lines += ["v_inf = ({}) / ({})".format(*sums), "v_next = v_inf + (v - v_inf) * survival0"]
    if shape == "beta":
        return Brian2Model("\n".join(lines) + _BETA + threshold, _compute_beta_constants)
    synapses = _build_synapse_code("gsyn", alpha=shape == "alpha")
    return Brian2Model("\n".join(lines) + synapses + threshold, _compute_conductance_constants)


def _build_facets_model() -> Brian2Model:
    def compute_constants(p: Arrays, dt: float) -> Arrays:
        converted = convert_facets_parameters(p)
        return converted | _compute_conductance_constants(converted, dt)

    return build_conductance_model("exp")._replace(compute_constants=compute_constants)


# Nonlinear cells use fixed substeps of Brian2's Runge-Kutta method, where NEST adapts its steps.


def _build_conductance_equations(alpha: bool) -> str:
    equations = ""
    for r in _RECEPTORS:
        rise = f" + rise_{r} * step_time" if alpha else ""
        equations += f"\ng_{r} = (gsyn_{r}{rise}) * exp(-step_time / tau_{r}) : 1"
    return equations


def _build_rk4_code(equations: str) -> str:
    """Return code for one substep. `step_time` is the time since the start of the step."""
    code = brian2.rk4(brian2.Equations(equations + "\ndstep_time/dt = 1 : 1"), {})
    return re.sub(r"\bdt\b", "substep_ms", code)


def _compute_substep_constants(p: Arrays, dt: float) -> dict:
    substeps = {"step_ms": dt, "substep_ms": dt / count_substeps(dt), "per_cm": 1 / p["cm"]}
    return (_compute_synapse_constants(p, dt) if "tau_syn_E" in p else {}) | substeps


_ADAPTIVE = """
dv/dt = free * per_cm * (g_leak * (v_rest - v_low) + i_spike + synaptic - w + i_offset + i_inj) : 1
dw/dt = (a / 1000 * (v_low - v_rest) - w) / tau_w : 1
v_low = clip(v, -1e9, v_peak) : 1
i_spike = g_leak * delta_T * exp((v_low - v_thresh) / sharpness) : 1
"""
_ADAPTIVE_INPUT = "synaptic = g_exc * (e_rev_E - v_low) + g_inh * (e_rev_I - v_low) : 1"
_ADAPTIVE_RESET = """
peaked = int(v >= v_peak)
v = peaked * v_reset + (1 - peaked) * v
w += peaked * b
countdown += peaked * int(refractory_steps > 0) * (refractory_steps + 1)
peak_count += peaked
"""
ADAPTIVE_END = """
fired = peak_count
peak_count = 0
countdown = int(countdown > 0) * (countdown - 1)
step_time = 0
"""


def compute_adaptive_constants(p: Arrays, dt: float) -> dict:
    is_smooth = p["delta_T"] > 0
    thresholds = {
        "v_peak": np.where(is_smooth, p["v_spike"], p["v_thresh"]),
        "sharpness": np.where(is_smooth, p["delta_T"], 1),
    }
    return _compute_cell_constants(p, dt) | _compute_substep_constants(p, dt) | thresholds


def build_adaptive_substep(input_equations: str) -> str:
    """Return code for one substep of AdExp. `input_equations` define the current `synaptic`."""
    integration = _build_rk4_code(_ADAPTIVE + input_equations)
    return "free = int(countdown == 0)\n" + integration + _ADAPTIVE_RESET


def _build_adaptive_model(alpha: bool) -> Brian2Model:
    substep = build_adaptive_substep(_ADAPTIVE_INPUT + _build_conductance_equations(alpha))
    step_code = ADAPTIVE_END + _build_synapse_code("gsyn", alpha)
    return Brian2Model(step_code, compute_adaptive_constants, substep)


# Traub and Miles's channels. A spike is the first step on which the potential falls from a peak.
_CHANNELS = """
dv/dt = per_cm * (g_leak * (e_rev_leak - v) + channels + synaptic + i_offset + i_inj) : 1
channels = gbar_Na * m**3 * h * (e_rev_Na - v) + gbar_K * n**4 * (e_rev_K - v) : 1
synaptic = g_exc * (e_rev_E - v) + g_inh * (e_rev_I - v) : 1
x = v - v_offset : 1
dm/dt = 1.28 / exprel((13 - x) / 4) * (1 - m) - 1.4 / exprel((x - 40) / 5) * m : 1
dn/dt = 0.16 / exprel((15 - x) / 5) * (1 - n) - 0.5 * exp((10 - x) / 40) * n : 1
dh/dt = 0.128 * exp((17 - x) / 18) * (1 - h) - 4 / (1 + exp((40 - x) / 5)) * h : 1
"""
_CHANNELS_END = """
fired = int(countdown == 0) * int(v >= v_offset + 30) * int(v < v_before)
countdown = fired * refractory_steps + int(countdown > 0) * (countdown - 1)
step_time = 0
"""


def _build_hodgkin_huxley_model() -> Brian2Model:
    def compute_constants(p: Arrays, dt: float) -> dict:
        return _compute_substep_constants(p, dt) | {"refractory_steps": ceil_to_steps(2.0, dt)}

    substep = "v_before = int(step_time == 0) * v + int(step_time > 0) * v_before\n"
    step_code = _CHANNELS_END + _build_synapse_code("gsyn", alpha=False)
    return Brian2Model(
        step_code,
        compute_constants,
        substep + _build_rk4_code(_CHANNELS + _build_conductance_equations(False)),
    )


# One Euler step, as in NEST. Currents are in pA.
_IZHIKEVICH = """
v_next = v + step_ms * (0.04 * v * v + 5.0 * v + 140.0 - u + 1000 * (i_offset + i_inj))
u += step_ms * a * (b * v - u)
v = v_next + arrived_exc + arrived_inh
fired = int(v >= 30)
v = fired * c + (1 - fired) * v
u += fired * d
"""

_MODELS: dict[str, Callable[[], Brian2Model]] = {
    "IF_curr_exp": lambda: _build_current_model(alpha=False),
    "IF_curr_alpha": lambda: _build_current_model(alpha=True),
    "IF_curr_delta": lambda: Brian2Model(_DELTA + THRESHOLD, compute_leak_constants),
    "IF_cond_exp": lambda: build_conductance_model("exp"),
    "IF_cond_alpha": lambda: build_conductance_model("alpha"),
    "IF_facets_hardware1": _build_facets_model,
    "IF_cond_beta": lambda: build_conductance_model("beta"),
    "SRM_curr_exp": lambda: _build_current_model(alpha=False, threshold=_ADAPTIVE_THRESHOLD),
    "EIF_cond_exp_isfa_ista": lambda: _build_adaptive_model(alpha=False),
    "EIF_cond_alpha_isfa_ista": lambda: _build_adaptive_model(alpha=True),
    "HH_cond_exp": _build_hodgkin_huxley_model,
    "Izhikevich": lambda: Brian2Model(_IZHIKEVICH, lambda p, dt: {"step_ms": dt}),
}


@cache
def get_model(name: str) -> Brian2Model:
    """Return the code of the PyNN cell type `name`."""
    return _MODELS[name]()
