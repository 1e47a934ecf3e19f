"""Learning rules that any plastic network can use."""

from snnexp.plasticity.rates import (
    FOR_SPARSE_CODES,
    Covariance,
    Hebb,
    HebbWithDecay,
    PostsynapticGating,
    PresynapticGating,
    RateRule,
)
from snnexp.plasticity.reward import RewardRule, RewardStdp
from snnexp.plasticity.rule import Defaults, Episode, Memory, Rule
from snnexp.plasticity.sampling import Sampling
from snnexp.plasticity.stdp import Stdp

__all__ = [
    "FOR_SPARSE_CODES",
    "Covariance",
    "Defaults",
    "Episode",
    "Hebb",
    "HebbWithDecay",
    "Memory",
    "PostsynapticGating",
    "PresynapticGating",
    "RateRule",
    "RewardRule",
    "RewardStdp",
    "Rule",
    "Sampling",
    "Stdp",
]
