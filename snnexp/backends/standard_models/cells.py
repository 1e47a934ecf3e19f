"""Cell types that PyNN lacks, defined like its standard cell types."""

from typing import Any, ClassVar

import numpy as np
from pyNN.standardmodels import StandardCellType, cells


class IF_cond_beta(StandardCellType):
    """Integrate and fire, with conductances exp(-t / tau_syn) - exp(-t / tau_rise) that are scaled
    to peak at the weight. NEST's iaf_cond_beta."""

    default_parameters = cells.IF_cond_exp.default_parameters | {
        "tau_rise_E": 1.0,
        "tau_rise_I": 1.0,
    }
    default_initial_values = cells.IF_cond_exp.default_initial_values
    recordable = cells.IF_cond_exp.recordable
    units = cells.IF_cond_exp.units | {"tau_rise_E": "ms", "tau_rise_I": "ms"}


def compute_beta_peak(rise: Any, decay: Any) -> Any:
    """Return the maximum over t of exp(-t / decay) - exp(-t / rise)."""
    ratio = np.divide(rise, decay)
    return (1 - ratio) * ratio ** (ratio / (1 - ratio))


def convert_facets_parameters(p: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters of the IF_cond_exp that IF_facets_hardware1 with `p` equals."""
    fixed = {"cm": 0.2, "tau_refrac": 1.0, "e_rev_E": 0.0, "i_offset": 0.0}
    arrays = {name: np.full_like(p["g_leak"], value) for name, value in fixed.items()}
    return p | arrays | {"tau_m": 1000 * fixed["cm"] / p["g_leak"]}


class SRM_curr_exp(StandardCellType):
    """The spike response model, with the after-potential counted as a rise of the threshold.

    v is the sum of the responses to all input, and is never reset. Each spike adds
    eta_fast * exp(-t / tau_fast) + eta_slow * exp(-t / tau_slow) to v_thresh; the two sums are the
    state variables theta_fast and theta_slow. NEST's mat2_psc_exp.
    """

    default_parameters = {
        k: v for k, v in cells.IF_curr_exp.default_parameters.items() if k != "v_reset"
    } | {"eta_fast": 15.0, "tau_fast": 20.0, "eta_slow": 0.0, "tau_slow": 200.0}
    default_initial_values = cells.IF_curr_exp.default_initial_values | {
        "theta_fast": 0.0,
        "theta_slow": 0.0,
    }
    recordable: ClassVar[list[str]] = ["spikes", "v"]
    conductance_based = False
    units = cells.IF_curr_exp.units | {
        "eta_fast": "mV",
        "tau_fast": "ms",
        "eta_slow": "mV",
        "tau_slow": "ms",
        "theta_fast": "mV",
        "theta_slow": "mV",
    }
