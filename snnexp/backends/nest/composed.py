"""PointNeuron and GIF_cond_exp, whose NEST models take lists as parameters."""

from typing import Any

import numpy as np

from snnexp.backends.nest.kernel import PICO_PER_NANO, Clock, nest, pynn_cells
from snnexp.backends.nest.populations import NestPopulation, NestSpikeArray
from snnexp.backends.spec import PopulationSpec
from snnexp.utils import mpi

# By model: NEST's model, and its names of the receptors' parameters.
_POINT_NEURON_MODELS = {
    "PointNeuron(LIF, CurrExpPostSynapticResponse)": (
        "iaf_psc_exp_multisynapse",
        {"tau_syn": "tau_syn"},
    ),
    "PointNeuron(AdExp, CondAlphaPostSynapticResponse)": (
        "aeif_cond_alpha_multisynapse",
        {"tau_syn": "tau_syn", "e_syn": "E_rev"},
    ),
    "PointNeuron(AdExp, CondBetaPostSynapticResponse)": (
        "aeif_cond_beta_multisynapse",
        {"tau_rise": "tau_rise", "tau_decay": "tau_decay", "e_syn": "E_rev"},
    ),
}


class _PartlyReadablePopulation(NestPopulation):
    """Neurons with variables that only a multimeter can read, one step late."""

    def _has_advanced(self) -> bool:
        """`NetworkSpec.step` would still be 0 at the end of the first run."""
        return bool(self.clock.to_steps(nest.biological_time) > 0)

    def get_readable_name(self, variable: str) -> str:
        return self.translate_variable(variable)[0]

    def read(self, variable: str, indices: np.ndarray) -> np.ndarray:
        if self.get_readable_name(variable) in self._status_keys:
            return super().read(variable, indices)
        if self._has_advanced():
            return np.full(len(indices), np.nan)
        return self.spec.initial_state.get(variable, np.zeros(self.spec.size))[indices]


class NestPointNeurons(_PartlyReadablePopulation):
    def _select_model(self) -> tuple[Any, str]:
        membrane = pynn_cells.AdExp() if self.spec.conductance_based else pynn_cells.LIF()
        return membrane, _POINT_NEURON_MODELS[self.spec.model][0]

    def _translate_parameters(self) -> dict[str, np.ndarray]:
        stored, receptors = self.spec.parameters, self.spec.receptor_types
        native = super()._translate_parameters() | {
            native_name: np.column_stack([stored[f"{receptor}.{name}"] for receptor in receptors])
            for name, native_name in _POINT_NEURON_MODELS[self.spec.model][1].items()
        }
        if not self.spec.conductance_based:  # NEST rejects tau_syn == tau_m, but solves the limit
            native["tau_syn"][native["tau_syn"] == stored["tau_m"][:, None]] *= 1 + 1e-12
        return native

    def translate_variable(self, variable: str) -> tuple[str, float]:
        if not (receptor := variable.rpartition(".")[0]):
            return super().translate_variable(variable)
        prefix = "g" if self.spec.conductance_based else "I_syn"
        return f"{prefix}_{self.spec.receptor_types.index(receptor) + 1}", 1 / PICO_PER_NANO

    def read(self, variable: str, indices: np.ndarray) -> np.ndarray:
        receptor = variable.rpartition(".")[0]
        if not (receptor and "g" in self._status_keys and mpi.get_rank_count() == 1):
            return super().read(variable, indices)
        conductances = np.reshape(self.nodes[indices].get("g"), (len(indices), -1))
        if conductances.shape[1] != len(self.spec.receptor_types):  # resized by the first step
            return np.zeros(len(indices))
        return conductances[:, self.spec.receptor_types.index(receptor)] / PICO_PER_NANO


class NestEscapeNoiseNeurons(_PartlyReadablePopulation):
    def _translate_parameters(self) -> dict[str, np.ndarray]:
        stored = self.spec.parameters
        return super()._translate_parameters() | {
            "tau_stc": stored["tau_eta"],
            "q_stc": stored["a_eta"] * PICO_PER_NANO,
            "tau_sfa": stored["tau_gamma"],
            "q_sfa": stored["a_gamma"],
        }

    def read(self, variable: str, indices: np.ndarray) -> np.ndarray:
        if variable in ("v_t", "i_eta") and not self._has_advanced():
            return self.spec.initial_state[variable][indices]
        return super().read(variable, indices)

    def write(self, variable: str, indices: np.ndarray, values: np.ndarray) -> None:
        if variable not in ("v_t", "i_eta"):  # each step recomputes these from the past spikes
            super().write(variable, indices, values)


def build_population(spec: PopulationSpec, clock: Clock) -> NestPopulation:
    """Return the handle of neurons or of scheduled spike sources."""
    if spec.is_point_neuron:
        return NestPointNeurons(spec, clock)
    if spec.model == "GIF_cond_exp":
        return NestEscapeNoiseNeurons(spec, clock)
    return (NestSpikeArray if spec.is_scheduled else NestPopulation)(spec, clock)
