"""The components of an STDP mechanism, with the semantics that all backends implement.

The delay d is dendritic: a presynaptic spike reaches the synapse at once, a postsynaptic one
after d. With x and y the pre- and postsynaptic traces just before the event,

    postsynaptic spike arrives:  w += A_plus  * w_max * ((w_max - w) / w_max) ** mu_plus  * x
    presynaptic spike:           w -= A_minus * w_max * ((w - w_min) / w_max) ** mu_minus * y

and w is then clipped to lie between w_min and w_max. If both fall in one step, potentiation comes
first and neither trace includes the other spike. A presynaptic spike transmits the weight
after its own update.
"""

from typing import Any, ClassVar

import numpy as np
from pyNN.standardmodels import STDPTimingDependence, build_translations, synapses


class Untranslated:
    """Keeps a model's parameters in PyNN's names and units. Backends convert whole arrays later."""

    get_parameter_names: Any

    @property
    def translations(self) -> dict:
        return build_translations(*((name, name) for name in self.get_parameter_names()))


class AdditiveWeightDependence(Untranslated, synapses.AdditiveWeightDependence):
    """Weight changes do not depend on the weight."""

    extra_parameters: ClassVar = {"mu_plus": 0.0, "mu_minus": 0.0}


class MultiplicativeWeightDependence(Untranslated, synapses.MultiplicativeWeightDependence):
    """Weight changes are proportional to the distance from the bound that they approach."""

    extra_parameters: ClassVar = {"mu_plus": 1.0, "mu_minus": 1.0}


class AdditivePotentiationMultiplicativeDepression(
    Untranslated, synapses.AdditivePotentiationMultiplicativeDepression
):
    """Potentiation is additive, and depression is multiplicative."""

    extra_parameters: ClassVar = {"mu_plus": 0.0, "mu_minus": 1.0}


class GutigWeightDependence(Untranslated, synapses.GutigWeightDependence):
    """Gütig et al. (2003): any exponents between additive (0) and multiplicative (1)."""


class SpikePairRule(Untranslated, synapses.SpikePairRule):
    """All pairs count: a spike adds 1 to its trace."""


class SpikeNearestPairRule(Untranslated, synapses.SpikePairRule):
    """A spike sets its trace to 1, so each pairs only with the latest spike of the other side."""


class SpikeRestrictedPairRule(Untranslated, synapses.SpikePairRule):
    """Like `SpikeNearestPairRule`, but at each synapse potentiation and depression alternate: of
    consecutive spikes from one side, only the first changes the weight.

    This is the "reduced" scheme of Morrison et al. (2008), and NEST's stdp_nn_restr_synapse.
    """


class SpikeNearestTripletRule(Untranslated, STDPTimingDependence):
    """The rule of Diehl and Cook's (2015) released code.

    Like `SpikeNearestPairRule`, but potentiation is also multiplied by a second postsynaptic
    trace, which decays with `tau_slow` and is read before the new spike sets it to 1.
    """

    default_parameters: ClassVar = {
        "tau_plus": 20.0,
        "tau_minus": 20.0,
        "tau_slow": 40.0,
        "A_plus": 0.01,
        "A_minus": 0.0001,
    }


class Vogels2011Rule(Untranslated, synapses.Vogels2011Rule):
    """Inhibitory plasticity (Vogels et al. 2011), as in NEST's vogels_sprekeler_synapse.

    Both traces decay with `tau` (ms). A postsynaptic spike increases |w| by eta * x. A presynaptic
    spike increases it by eta * y, then decreases it by eta * alpha, with alpha = 2 * rho * tau.
    Each change is clipped. `eta` has the unit of the weight, and the target rate `rho` is in Hz.
    """


def convert_vogels_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return the parameters of a `Vogels2011Rule` as those of a `SpikePairRule`, and `alpha`."""
    pair = parameters.copy()
    tau, eta, rho = (pair.pop(name) for name in ("tau", "eta", "rho"))
    amplitude = eta / abs(pair["w_max"])
    pair |= {"tau_plus": tau, "tau_minus": tau, "A_plus": amplitude, "A_minus": -amplitude}
    return pair | {"alpha": 2 * rho * tau / 1000}


def compute_update_terms(p: dict[str, Any]) -> list[Any]:
    """Express each update as w += rate * trace * (base + slope * w) ** power, clipped to bounds.

    Returns rate, base, slope, power, low and high for potentiation, and then for depression.
    """
    terms = []
    low, high = np.minimum(p["w_min"], p["w_max"]), np.maximum(p["w_min"], p["w_max"])
    for rate, power, bound, sign in (
        (p["A_plus"], p["mu_plus"], p["w_max"], 1),
        (p["A_minus"], p["mu_minus"], p["w_min"], -1),
    ):
        base = np.where(power, sign * bound / p["w_max"], 1)
        slope = np.where(power, -sign / p["w_max"], 0)
        terms += [sign * rate * p["w_max"], base, slope, power, low, high]
    return terms
