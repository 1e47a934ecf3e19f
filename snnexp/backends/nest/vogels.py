"""`Vogels2011Rule` as NEST's vogels_sprekeler_synapse."""

import numpy as np

from snnexp.backends.connectivity.connections import Values, select_values
from snnexp.backends.nest.pending_updates import PendingUpdate
from snnexp.backends.nest.plasticity import NestStdpProjection
from snnexp.backends.spec import ALL_SYNAPSES, ProjectionSpec, SynapseIndices
from snnexp.backends.standard_models.stdp import convert_vogels_parameters


class NestVogelsProjection(NestStdpProjection):
    """Postsynaptic spikes potentiate as in the base class, whose `lambda` becomes NEST's `eta`."""

    _can_store_negative = False  # NEST's model takes the absolute value

    @staticmethod
    def _get_parameters(spec: ProjectionSpec) -> dict[str, Values]:
        return convert_vogels_parameters(spec.connections.parameters) | {"A_minus": 0.0}

    def _translate_parameters(self) -> dict[str, Values]:
        native = self._translate_rates(ALL_SYNAPSES, super()._translate_parameters())
        return native | {"tau": self.parameters["tau_plus"], "alpha": self.parameters["alpha"]}

    def _translate_rates(
        self, synapses: SynapseIndices, pair_values: dict[str, Values]
    ) -> dict[str, Values]:
        native: dict[str, Values] = {
            k: pair_values[k] for k in pair_values.keys() & {"weight", "Wmax"}
        }
        if "lambda" in pair_values:
            native["eta"] = pair_values["lambda"] * np.abs(self._get_span(synapses))
        return native

    def _set_status(self, synapses: np.ndarray, **native: Values) -> None:
        super()._set_status(synapses, **self._translate_rates(synapses, native))

    def _build_presynaptic_updates(
        self, indices: np.ndarray, trace: np.ndarray, gain: Values, rates: dict, p: dict
    ) -> list[PendingUpdate]:
        gains = np.full(len(indices), select_values(gain, indices))
        return [
            PendingUpdate(indices, gains * trace, 0.0, True),
            PendingUpdate(indices, gains * select_values(p["alpha"], indices), 0.0, False),
        ]
