"""The Neural Engineering Framework of Eliasmith and Anderson (2003)."""

from snnexp.networks.nef.circuit import Circuit
from snnexp.networks.nef.ensemble import Ensemble, Tuning, decode_spikes
from snnexp.networks.nef.systems import (
    Dynamics,
    Integrator,
    LinearDynamics,
    NefSystem,
    Oscillator,
    Transformation,
)

__all__ = [
    "Circuit",
    "Dynamics",
    "Ensemble",
    "Integrator",
    "LinearDynamics",
    "NefSystem",
    "Oscillator",
    "Transformation",
    "Tuning",
    "decode_spikes",
]
