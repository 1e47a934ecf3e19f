"""Variants of IF_cond_exp."""

from types import SimpleNamespace
from typing import Any

from pyNN.standardmodels import cells as standard_cells

from snnexp.backends.numba.cells import (
    IF_cond_exp,
    IntegrateAndFire,
    apply_threshold,
    compute_conductance_constants,
    compute_leak_change,
    relax_potential,
)
from snnexp.backends.standard_models.cells import convert_facets_parameters
from snnexp.lanes import where


class IF_facets_hardware1(IntegrateAndFire, standard_cells.IF_facets_hardware1):
    step = staticmethod(IF_cond_exp.step)

    @staticmethod
    def constants(p: Any, dt: float) -> dict[str, Any]:
        return IF_cond_exp.constants(SimpleNamespace(**convert_facets_parameters(vars(p))), dt)


class IF_cond_exp_gsfa_grr(IntegrateAndFire, standard_cells.IF_cond_exp_gsfa_grr):
    """Each spike increments two further conductances, `g_s` and `g_r`, which are in nS."""

    @staticmethod
    def constants(p: Any, dt: float) -> dict[str, Any]:
        constants = compute_conductance_constants(p, dt)
        adapting = SimpleNamespace(**vars(p) | {"tau_syn_E": p.tau_sfa, "tau_syn_I": p.tau_rr})
        adaptation = compute_conductance_constants(adapting, dt)
        for name, scale in ("mean", 1e-3), ("tilt", 1e-3), ("decay", 1):
            constants[f"{name}_sfa"] = scale * adaptation[f"{name}_exc"]
            constants[f"{name}_rr"] = scale * adaptation[f"{name}_inh"]
        return constants

    @staticmethod
    def step(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
        rate, drive, tilt, tilted_drive = p.leak, compute_leak_change(s, p), 0 * s.v, 0 * s.v
        for conductance, mean_gain, tilt_gain, reversal in (
            (s.gsyn_exc, p.mean_exc, p.tilt_exc, p.e_rev_E),
            (s.gsyn_inh, p.mean_inh, p.tilt_inh, p.e_rev_I),
            (s.g_s, p.mean_sfa, p.tilt_sfa, p.e_rev_sfa),
            (s.g_r, p.mean_rr, p.tilt_rr, p.e_rev_rr),
        ):
            rate += mean_gain * conductance
            drive += mean_gain * conductance * (reversal - s.v)
            tilt += tilt_gain * conductance
            tilted_drive += tilt_gain * conductance * (reversal - s.v)
        v = relax_potential(s.v, rate, drive, rate * tilted_drive - drive * tilt)
        fired = apply_threshold(s, p, v)
        s.gsyn_exc = p.decay_exc * s.gsyn_exc + excitation
        s.gsyn_inh = p.decay_inh * s.gsyn_inh + inhibition
        s.g_s = p.decay_sfa * s.g_s + where(fired, p.q_sfa, 0)
        s.g_r = p.decay_rr * s.g_r + where(fired, p.q_rr, 0)
        return fired
