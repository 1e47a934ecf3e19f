"""Cell types whose code depends on a number of terms: PointNeuron and GIF_cond_exp."""

from collections.abc import Sequence

import numpy as np

from snnexp.backends.brian2 import models
from snnexp.backends.brian2.models import Arrays, Brian2Model, flush_denormal
from snnexp.backends.standard_models.point_neurons import compute_conductance_shape


def build_lif_model(receptors: Sequence[str]) -> Brian2Model:
    """Return the code of LIF with one exponential current `response<k>` per receptor."""

    def compute_constants(p: Arrays, dt: float) -> Arrays:
        constants = models.compute_leak_constants(p, dt)
        for k, receptor in enumerate(receptors):
            tau = p[f"{receptor}.tau_syn"]
            constants[f"gain{k}"] = models.compute_current_gains(p, tau, dt)[0]
            constants[f"decay{k}"] = np.exp(-dt / tau)
        return constants

    indices = range(len(receptors))
    lines = [" + ".join([models.LEAK, *(f"gain{k} * response{k}" for k in indices)])]
    for k in indices:
        lines += [f"response{k} = response{k} * decay{k} + arrived{k}"]
        lines += [flush_denormal(f"response{k}")]
    hidden = tuple(f"{name}{k}" for name in ("response", "arrived") for k in indices)
    return Brian2Model("\n".join(lines) + models.THRESHOLD, compute_constants, "", hidden)


def build_adex_model(receptors: Sequence[str]) -> Brian2Model:
    """Return the code of AdExp with one alpha or beta conductance `response<k>` per receptor."""

    def compute_constants(p: Arrays, dt: float) -> dict:
        constants = models.compute_adaptive_constants(p, dt)
        for k, receptor in enumerate(receptors):
            shape = compute_conductance_shape(p, receptor)
            constants |= {f"{name}{k}": values for name, values in shape.items()}
        return constants

    indices, lines = range(len(receptors)), []
    conductance = (
        "(response{k} + rise{k} * {t} * exprel(-rate_gap{k} * {t})) * exp(-decay_rate{k} * {t})"
    )
    currents = [
        f"{conductance.format(k=k, t='step_time')} * (reversal{k} - v_low)" for k in indices
    ]
    for k in indices:
        fade = f"exp(-(decay_rate{k} + rate_gap{k}) * step_ms)"
        lines += [f"response{k} = {conductance.format(k=k, t='step_ms')}"]
        lines += [f"rise{k} = rise{k} * {fade} + peak{k} * abs(arrived{k})"]
        lines += [flush_denormal(f"response{k}"), flush_denormal(f"rise{k}")]
    substep = models.build_adaptive_substep(f"synaptic = {' + '.join(currents)} : 1")
    hidden = tuple(f"{name}{k}" for name in ("response", "rise", "arrived") for k in indices)
    return Brian2Model(models.ADAPTIVE_END + "\n".join(lines), compute_constants, substep, hidden)


# As in NEST, v is reset in the step after the spike. A cell fires when its integrated hazard
# exceeds the exponential variate `hazard_left`.
_ESCAPE_NOISE = """
v = int(countdown == 0) * v_next + int(countdown > 0) * v_reset
hazard = int(countdown == 0) * lambda0 * step_ms / 1000 * exp(clip((v - v_t) / delta_v, -80, 80))
fired = int(hazard > hazard_left)
hazard_left -= hazard
countdown = fired * refractory_steps + int(countdown > 0) * (countdown - 1)
"""


def build_gif_model(parameters: Arrays) -> Brian2Model:
    """Return the code of GIF_cond_exp, with as many adaptation terms as `parameters` define."""
    terms = [
        (name, k) for name in ("eta", "gamma") for k in range(parameters[f"a_{name}"].shape[1])
    ]
    base = models.build_conductance_model("exp", "i_inj - i_eta", _ESCAPE_NOISE)

    def compute_constants(p: Arrays, dt: float) -> Arrays:
        constants = base.compute_constants(p, dt)
        for name, k in terms:
            constants[f"{name}_decay{k}"] = np.exp(-dt / p[f"tau_{name}"][:, k])
            constants[f"{name}_jump{k}"] = p[f"a_{name}"][:, k]
        return constants

    lines = [
        " + ".join(["i_eta = 0", *(f"eta{k}" for name, k in terms if name == "eta")]),
        " + ".join(["v_t = v_t_star", *(f"gamma{k}" for name, k in terms if name == "gamma")]),
        base.step_code,
    ]
    for name, k in terms:
        lines += [f"{name}{k} = {name}{k} * {name}_decay{k} + fired * {name}_jump{k}"]
        lines += [flush_denormal(f"{name}{k}")]
    hidden = ("hazard_left", *(f"{name}{k}" for name, k in terms))
    return Brian2Model("\n".join(lines), compute_constants, "", hidden)
