"""NEST's names and units by cell type: PyNN's translations, and those of the types it lacks."""

from typing import Any, ClassVar

from pyNN.standardmodels import build_translations

from snnexp.backends.nest.kernel import pynn_cells
from snnexp.backends.standard_models import cells


class NestIfCondBeta(cells.IF_cond_beta):
    translations = pynn_cells.IF_cond_exp.translations | build_translations(
        ("tau_syn_E", "tau_decay_ex"),
        ("tau_syn_I", "tau_decay_in"),
        ("tau_rise_E", "tau_rise_ex"),
        ("tau_rise_I", "tau_rise_in"),
    )
    variable_map = pynn_cells.IF_cond_exp.variable_map
    scale_factors = pynn_cells.IF_cond_exp.scale_factors
    nest_name: ClassVar[dict[str, str]] = {"on_grid": "iaf_cond_beta"}


class NestSrmCurrExp(cells.SRM_curr_exp):
    translations = pynn_cells.IF_curr_exp.translations | build_translations(
        ("v_thresh", "omega"),
        ("eta_fast", "alpha_1"),
        ("eta_slow", "alpha_2"),
        ("tau_fast", "tau_1"),
        ("tau_slow", "tau_2"),
    )
    variable_map: ClassVar[dict[str, str]] = {
        "theta_fast": "V_th_alpha_1",
        "theta_slow": "V_th_alpha_2",
    }
    scale_factors = dict.fromkeys(variable_map, 1.0)
    nest_name: ClassVar[dict[str, str]] = {"on_grid": "mat2_psc_exp"}


class NestIfCondExpGsfaGrr(pynn_cells.IF_cond_exp_gsfa_grr):
    """PyNN's class has no translation of the variables g_r and g_s."""

    variable_map = pynn_cells.IF_cond_exp.variable_map | {"g_r": "g_rr", "g_s": "g_sfa"}
    scale_factors = pynn_cells.IF_cond_exp.scale_factors | {"g_r": 1.0, "g_s": 1.0}


def build_cell_type(model: str) -> Any:
    """Return a PyNN cell type object that translates `model` to NEST's names and units."""
    additions: dict[str, Any] = {"IF_cond_beta": NestIfCondBeta, "SRM_curr_exp": NestSrmCurrExp}
    additions["IF_cond_exp_gsfa_grr"] = NestIfCondExpGsfaGrr
    return (vars(pynn_cells) | additions)[model]()
