"""Simulator-independent synapse types, whose parameters keep PyNN's names and units."""

from typing import Any, ClassVar

import numpy as np
from pyNN.standardmodels import synapses

from snnexp.backends.standard_models.stdp import Untranslated
from snnexp.errors import InputError, UnsupportedError

# The projection replaces this with the `min_delay` of `setup()`.
_UNSET_DELAY = np.nan


class PortableSynapse(Untranslated):
    """The base of the synapse types that every backend accepts."""

    synapse_model: ClassVar[str]

    def _get_minimum_delay(self) -> float:
        return _UNSET_DELAY

    @property
    def features(self) -> list[str]:
        """The entries of `CAPABILITIES` that a backend needs to run this type."""
        return self.get_stdp_names() or [_get_standard_name(self)]

    def get_stdp_names(self) -> list[str]:
        """Return the class names of the timing rule and the weight dependence, if any."""
        return []


class StaticSynapse(PortableSynapse, synapses.StaticSynapse):
    """A fixed `weight` (nA, µS or mV, by target cell type) and a `delay` in ms."""

    synapse_model = "StaticSynapse"


class TsodyksMarkramSynapse(PortableSynapse, synapses.TsodyksMarkramSynapse):
    """Short-term depression and facilitation, as in NEST's tsodyks_synapse."""

    synapse_model = "TsodyksMarkramSynapse"


class SimpleStochasticSynapse(PortableSynapse, synapses.SimpleStochasticSynapse):
    """Transmits each spike with probability `p`, as NEST's bernoulli_synapse does."""

    synapse_model = "SimpleStochasticSynapse"


class StochasticTsodyksMarkramSynapse(PortableSynapse, synapses.StochasticTsodyksMarkramSynapse):
    """A `MultiQuantalSynapse` with one release site."""

    synapse_model = "StochasticTsodyksMarkramSynapse"


class MultiQuantalSynapse(PortableSynapse, synapses.MultiQuantalSynapse):
    """`n` release sites that each transmit `weight`, as in NEST's quantal_stp_synapse."""

    synapse_model = "MultiQuantalSynapse"

    def get_schema(self) -> dict[str, type]:
        return super().get_schema() | {"n": float}  # a fractional n is rejected, not truncated


class ElectricalSynapse(PortableSynapse, synapses.ElectricalSynapse):
    """A bidirectional gap junction between `HH_cond_exp` cells. `weight` is in µS.

    It drives the current weight * (v_other - v) into each cell. As in NEST without waveform
    relaxation, v_other is constant during a step, while v is integrated with the cell's equations.
    """

    synapse_model = "ElectricalSynapse"
    default_parameters = StaticSynapse.default_parameters  # the delay has no effect

    def __init__(self, weight: Any = 0.0) -> None:
        super().__init__(weight=weight)


class STDPMechanism(PortableSynapse, synapses.STDPMechanism):
    """Spike-timing-dependent plasticity, as `snnexp.backends.standard_models.stdp` defines it."""

    synapse_model = "STDPMechanism"

    def __init__(
        self,
        timing_dependence: Any = None,
        weight_dependence: Any = None,
        voltage_dependence: None = None,
        dendritic_delay_fraction: float = 1.0,
        weight: Any = 0.0,
        delay: Any = None,
    ) -> None:
        if timing_dependence is None or weight_dependence is None:
            raise InputError("STDPMechanism needs a timing_dependence and a weight_dependence.")
        is_additive = isinstance(weight_dependence, synapses.AdditiveWeightDependence)
        if isinstance(timing_dependence, synapses.Vogels2011Rule) and not is_additive:
            raise UnsupportedError(
                "Vogels2011Rule requires AdditiveWeightDependence; "
                f"got {type(weight_dependence).__name__}."
            )
        if voltage_dependence is not None:
            raise UnsupportedError("No backend has voltage-dependent STDP.")
        if dendritic_delay_fraction != 1:
            raise UnsupportedError(
                f"dendritic_delay_fraction must be 1; got {dendritic_delay_fraction}."
            )
        super().__init__(timing_dependence, weight_dependence, weight=weight)
        if delay is not None:  # PyNN tests its truth value, which fails for a matrix
            self.delay = delay

    def _build_translations(self) -> None:
        """PyNN's version merges every mechanism's translations into one shared dictionary."""

    def get_stdp_names(self) -> list[str]:
        return [
            _get_standard_name(self.timing_dependence),
            _get_standard_name(self.weight_dependence),
        ]


def _get_standard_name(model: Any) -> str:
    """Return the name of the snnexp class that `model` is an instance of."""
    name = type(model).__name__
    own_classes = (cls for cls in type(model).__mro__ if cls.__module__.startswith("snnexp."))
    standard: Any = next(own_classes, None)
    if standard is None:
        return f"{type(model).__module__}.{name}"
    if getattr(standard, "default_parameters", {}).keys() != model.default_parameters.keys():
        return f"{name}, which has other parameters than {standard.__name__}"
    return standard.__name__
