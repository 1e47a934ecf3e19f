"""Stochastic synapses as NEST's built-in models."""

import numpy as np

from snnexp.backends.connectivity.connections import Values
from snnexp.backends.nest.projections import NestProjection
from snnexp.backends.standard_models.release import add_release_defaults


class NestBernoulliProjection(NestProjection):
    """Synapses that transmit each spike with a fixed probability."""

    model = "bernoulli_synapse_lbl"

    def _translate_parameters(self) -> dict[str, Values]:
        return super()._translate_parameters() | {"p_transmit": self.parameters["p"]}


class NestQuantalProjection(NestProjection):
    """Synapses with release sites. One site gives the model of PyNN's stochastic_stp_synapse."""

    model = "quantal_stp_synapse_lbl"

    def _translate_parameters(self) -> dict[str, Values]:
        p = add_release_defaults(self.parameters)
        return super()._translate_parameters() | {
            **{name: p[name] for name in ("U", "u", "tau_rec")},
            **{name: np.asarray(p[name], np.int64)[()] for name in ("n", "a")},
            "tau_fac": p["tau_facil"],
        }
