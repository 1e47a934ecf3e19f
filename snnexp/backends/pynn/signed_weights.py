"""Projections without a named receptor, whose weights go to the receptor of their sign."""

from dataclasses import replace
from typing import Any

import numpy as np
from pyNN.connectors import FromListConnector

from snnexp.backends.connectivity.connections import Connections, Values, to_scalar_if_uniform
from snnexp.backends.spec import ProjectionSpec

_RECEPTORS = ("excitatory", "inhibitory")


def needs_both_receptors(spec: ProjectionSpec, connector: Any) -> bool:
    """Return whether any weight contradicts the guessed receptor, where PyNN does not check it."""
    is_unchecked = isinstance(connector, FromListConnector) or not connector.safe
    targets = [population for population, _ in spec.post.members]
    if not is_unchecked or spec.is_plastic or not isinstance(spec.storage, Connections):
        return False
    if spec.receptor_type not in _RECEPTORS or len({p.conductance_based for p in targets}) > 1:
        return False
    if not all(set(_RECEPTORS) <= set(p.receptor_types) for p in targets):
        return False
    weights = spec.storage.parameters["weight"]
    return bool(np.any(weights < 0 if spec.receptor_type == "excitatory" else weights > 0))


def split_by_receptor(spec: ProjectionSpec) -> list[ProjectionSpec]:
    """Return one projection per receptor. Each has all synapses, so a weight may change sign."""
    pre, post, parameters = spec.connections
    parts = [
        replace(spec, receptor_type=receptor, storage=Connections(pre, post, parameters.copy()))
        for receptor in _RECEPTORS
    ]
    for part in parts:
        part.connections.parameters["weight"] = select_receptor_weights(part, parameters["weight"])
    return parts


def select_receptor_weights(part: ProjectionSpec, weights: Values) -> Values:
    """Return the signed `weights` in the convention of `part`, with 0 for the other sign."""
    is_selected = np.less(weights, 0) == (part.receptor_type == "inhibitory")
    return to_scalar_if_uniform(np.where(is_selected, weights * part.weight_sign, 0.0))
