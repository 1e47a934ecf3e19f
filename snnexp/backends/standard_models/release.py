"""Stochastic transmitter release, as in NEST's quantal_stp_synapse (Fuhrmann et al. 2002).

A synapse has `n` release sites, of which `a` are available. At each spike but the first, with h
the time since the previous one, every other site recovers with probability 1 - exp(-h / tau_rec),
and u becomes U + u * (1 - U) * exp(-h / tau_facil). Each available site then releases with
probability u, which transmits `weight` once and makes the site unavailable.
"""

from typing import Any

QUANTAL_MODELS = ("StochasticTsodyksMarkramSynapse", "MultiQuantalSynapse")
STOCHASTIC_MODELS = ("SimpleStochasticSynapse", *QUANTAL_MODELS)


def add_release_defaults(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return a quantal model's `parameters` with `n`, and with `a` and `u` at the first spike."""
    site_count = parameters.get("n", 1.0)
    return {"n": site_count, "a": site_count, "u": parameters["U"]} | parameters
