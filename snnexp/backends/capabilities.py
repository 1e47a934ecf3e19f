"""The features that each backend supports. This module imports no simulator."""

from collections.abc import Iterable

from snnexp.errors import UnsupportedError

# Names of PyNN classes, and of these features:
#   closed_loop          feeding and reading spikes every few ms
#   custom_cell_types    subclasses of snnexp.backends.numba.cells.CellType
#   host_updates         changing weights or thresholds between samples
#   negative_amplitudes  STDP with A_plus or A_minus below 0, with immediate clipping
_COMMON_FEATURES = {
    "IF_curr_exp",
    "IF_curr_alpha",
    "IF_curr_delta",
    "IF_cond_exp",
    "IF_cond_alpha",
    "IF_cond_beta",
    "SRM_curr_exp",
    "EIF_cond_exp_isfa_ista",
    "EIF_cond_alpha_isfa_ista",
    "GIF_cond_exp",
    "IF_facets_hardware1",
    "PointNeuron",
    "PointNeuron(LIF, CurrExpPostSynapticResponse)",
    "PointNeuron(AdExp, CondAlphaPostSynapticResponse)",
    "PointNeuron(AdExp, CondBetaPostSynapticResponse)",
    "Izhikevich",
    "HH_cond_exp",
    "SpikeSourceArray",
    "SpikeSourcePoisson",
    "SpikeSourcePoissonRefractory",
    "SpikeSourceGamma",
    "SpikeSourceInhGamma",
    "StaticSynapse",
    "TsodyksMarkramSynapse",
    "SimpleStochasticSynapse",
    "StochasticTsodyksMarkramSynapse",
    "MultiQuantalSynapse",
    "Vogels2011Rule",
    "SpikePairRule",
    "SpikeNearestPairRule",
    "SpikeRestrictedPairRule",
    "AdditiveWeightDependence",
    "MultiplicativeWeightDependence",
    "AdditivePotentiationMultiplicativeDepression",
    "GutigWeightDependence",
    "closed_loop",
    "host_updates",
}

CAPABILITIES: dict[str, set[str]] = {
    "nest": _COMMON_FEATURES | {"IF_cond_exp_gsfa_grr"},
    "brian2": _COMMON_FEATURES
    | {
        "ElectricalSynapse",
        "SpikeNearestTripletRule",
        "negative_amplitudes",
    },
    "numba": _COMMON_FEATURES
    | {
        "ElectricalSynapse",
        "IF_cond_exp_gsfa_grr",
        "SpikeNearestTripletRule",
        "custom_cell_types",
        "negative_amplitudes",
    },
    "cuda": _COMMON_FEATURES
    | {
        "IF_cond_exp_gsfa_grr",
        "SpikeNearestTripletRule",
        "custom_cell_types",
        "negative_amplitudes",
    },
    "spinnaker": {
        "IF_curr_exp",
        "IF_cond_exp",
        "SpikeSourceArray",
        "SpikeSourcePoisson",
        "StaticSynapse",
        "SpikePairRule",
        "SpikeNearestPairRule",
        "AdditiveWeightDependence",
        "MultiplicativeWeightDependence",
    },
}


def validate_features(backend: str, features: Iterable[str], or_else: str = "") -> None:
    """Raise UnsupportedError if `backend` lacks any of `features`, naming the backends with all.

    `or_else` is appended to that advice.
    """
    required = set(features)
    if missing := required - CAPABILITIES[backend]:
        alternatives = [
            f"backend={name}" for name in CAPABILITIES if required <= CAPABILITIES[name]
        ]
        advice = f"Use {' or '.join(alternatives)}.{or_else}" if alternatives else "No backend can."
        raise UnsupportedError(f"{backend} cannot run {', '.join(sorted(missing))}. {advice}")
