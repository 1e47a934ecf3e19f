"""Distinguishes the standard cell types from subclasses that change their behaviour."""

from typing import Any

from pyNN.standardmodels import cells

from snnexp.backends.standard_models import cells as own_cells
from snnexp.backends.standard_models.point_neurons import PointNeuron

_STANDARD_MODULES = cells.__name__, own_cells.__name__
# Subclasses in these packages implement a standard model without changing it.
_IMPLEMENTATION_PACKAGES = "pyNN.", "snnexp.backends."
_BEHAVIOUR_ATTRIBUTES = {
    *("step", "constants", "hidden_variables"),  # of the Numba backend
    *("translations", "extra_parameters", "nest_name", "eqs", "brian2_model", "model"),  # of PyNN
    *("conductance_based", "voltage_based_synapses", "receptor_types"),
}


def get_model_name(celltype: Any) -> str:
    """Return the name of the standard class that `celltype` derives from, or else of its own."""
    if isinstance(celltype, PointNeuron):
        return celltype.model_name
    return (_get_standard_class(celltype) or type(celltype)).__name__


def get_required_features(celltype: Any) -> list[str]:
    """Return the capabilities that a backend needs to run `celltype` as written."""
    standard = _get_standard_class(celltype)
    if (
        standard
        and standard is not cells.PointNeuron
        and not _changes_behaviour(celltype, standard)
    ):
        return [standard.__name__]
    name = type(celltype).__name__
    default = f"{name}, a custom cell type that is not a snnexp.backends.numba.cells.CellType"
    return list(getattr(celltype, "features", [default]))


def _get_standard_class(celltype: Any) -> Any:
    classes = type(celltype).__mro__
    return next((cls for cls in classes if cls.__module__ in _STANDARD_MODULES), None)


def _changes_behaviour(celltype: Any, standard: Any) -> bool:
    """Other default values and additional methods do not change the behaviour."""
    classes = type(celltype).__mro__
    subclasses = [cls for cls in classes if not cls.__module__.startswith(_IMPLEMENTATION_PACKAGES)]
    return (
        any(_BEHAVIOUR_ATTRIBUTES & vars(owner).keys() for owner in (celltype, *subclasses))
        or celltype.default_parameters.keys() != standard.default_parameters.keys()
        or celltype.default_initial_values.keys() != standard.default_initial_values.keys()
    )
