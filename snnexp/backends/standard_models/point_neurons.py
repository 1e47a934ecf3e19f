"""PyNN's PointNeuron: a membrane model with any number of named receptors."""

from typing import Any

import numpy as np
from pyNN.parameters import ParameterSpace
from pyNN.standardmodels import StandardCellTypeComponent, cells, receptors
from pyNN.standardmodels.base import StandardPostSynapticResponse

from snnexp.backends.standard_models.cells import compute_beta_peak
from snnexp.errors import InputError

COMPONENT_CLASSES = {
    "LIF": cells.LIF,
    "AdExp": cells.AdExp,
    "CurrExpPostSynapticResponse": receptors.CurrExpPostSynapticResponse,
    "CondExpPostSynapticResponse": receptors.CondExpPostSynapticResponse,
    "CondAlphaPostSynapticResponse": receptors.CondAlphaPostSynapticResponse,
    "CondBetaPostSynapticResponse": receptors.CondBetaPostSynapticResponse,
    "ExpPSR": receptors.CondExpPostSynapticResponse,
    "AlphaPSR": receptors.CondAlphaPostSynapticResponse,
    "BetaPSR": receptors.CondBetaPostSynapticResponse,
}


class PointNeuron(cells.PointNeuron):
    """A neuron whose receptors have parameters and variables named like "AMPA.tau_syn".

    Parameters
    ----------
    neuron : LIF or AdExp
        The membrane model.
    **post_synaptic_receptors
        One postsynaptic response per receptor type.
    """

    def __init__(self, neuron: Any, **post_synaptic_receptors: Any) -> None:
        responses = post_synaptic_receptors.values()
        are_responses = [isinstance(r, StandardPostSynapticResponse) for r in responses]
        if not (isinstance(neuron, StandardCellTypeComponent) and responses and all(are_responses)):
            raise InputError(
                "PointNeuron requires a neuron and at least one postsynaptic response, as in "
                "PointNeuron(AdExp(), AMPA=AlphaPSR())."
            )
        super().__init__(neuron, **post_synaptic_receptors)
        parameters = dict(neuron.parameter_space.items())
        for receptor, response in post_synaptic_receptors.items():
            for name in sorted(response.default_parameters.keys() - {"locations"}):
                parameters[f"{receptor}.{name}"] = response.parameter_space[name]
        self.parameter_space = ParameterSpace(parameters, dict.fromkeys(parameters, float))
        response_names = sorted({type(r).__name__ for r in responses})
        self.model_name = f"PointNeuron({type(neuron).__name__}, {', '.join(response_names)})"
        self.features = (self.model_name,)

    @property
    def recordable(self) -> list[str]:
        return ["spikes", *self.default_initial_values]

    def get_schema(self) -> dict[str, type]:
        return dict(self.parameter_space.schema)

    def get_parameter_names(self) -> list[str]:
        return list(self.parameter_space.keys())

    def has_parameter(self, name: str) -> bool:
        return name in self.parameter_space.schema


def compute_conductance_shape(p: dict[str, np.ndarray], receptor: str) -> dict[str, np.ndarray]:
    """Return the constants of an alpha or beta conductance that peaks at the weight.

    A weight of 1 gives `peak * t * exprel(-rate_gap * t) * exp(-decay_rate * t)`.
    """
    if f"{receptor}.tau_syn" in p:
        rise = decay = p[f"{receptor}.tau_syn"]
    else:
        rise, decay = np.sort([p[f"{receptor}.tau_rise"], p[f"{receptor}.tau_decay"]], axis=0)
    rate_gap = 1 / rise - 1 / decay
    with np.errstate(divide="ignore", invalid="ignore"):
        peak = np.where(rate_gap > 0, rate_gap / compute_beta_peak(rise, decay), np.e / decay)
    reversal = p[f"{receptor}.e_syn"]
    return {"peak": peak, "rate_gap": rate_gap, "decay_rate": 1 / decay, "reversal": reversal}
