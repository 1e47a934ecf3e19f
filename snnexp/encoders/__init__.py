"""Encoders, which convert arrays to spikes."""

from snnexp.encoders.encoder import Encoder
from snnexp.encoders.group_codes import Population, Synchrony
from snnexp.encoders.rate_codes import BinarySampling, ExponentialFilter, Gamma, Poisson, Regular
from snnexp.encoders.receptors import VirtualReceptors
from snnexp.encoders.timing_codes import FirstSpike, Latency, Phase, RankOrder

__all__ = [
    "BinarySampling",
    "Encoder",
    "ExponentialFilter",
    "FirstSpike",
    "Gamma",
    "Latency",
    "Phase",
    "Poisson",
    "Population",
    "RankOrder",
    "Regular",
    "Synchrony",
    "VirtualReceptors",
]
