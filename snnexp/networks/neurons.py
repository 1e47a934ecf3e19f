"""Selection of the neuron model and the synapse kernel.

A network specifies each layer as a reference leaky integrate-and-fire (LIF) cell with exponential
synapses. The selected model is fitted to that cell, so that weights keep their effect.
"""

from dataclasses import dataclass
from math import e
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from snnexp.errors import InputError, build_unknown_name_error

Parameters = dict[str, Any]  # PyNN's; those of IF_cond_exp, or without e_rev_E of IF_curr_exp

# Where a model comes with both kinds of synapse, the current-based type is first.
CELL_TYPES = {
    ("lif", "exponential"): ("IF_curr_exp", "IF_cond_exp"),
    ("lif", "alpha"): ("IF_curr_alpha", "IF_cond_alpha"),
    ("lif", "double_exponential"): ("IF_cond_beta",),
    ("adaptive_lif", "exponential"): ("EIF_cond_exp_isfa_ista",),
    ("adaptive_lif", "alpha"): ("EIF_cond_alpha_isfa_ista",),
    ("izhikevich", "exponential"): ("Izhikevich",),  # the charge arrives at once
    ("hodgkin_huxley", "exponential"): ("HH_cond_exp",),
    ("srm", "exponential"): ("SRM_curr_exp",),
}
# ms. With longer steps, Euler integration overshoots and spike detection misses narrow spikes.
MAX_TIMESTEPS = {"izhikevich": 0.1, "hodgkin_huxley": 0.25}
DISTANT_REVERSAL = 1e4  # mV; at this distance a conductance acts as a current
RISE_FRACTION = 0.2  # of a double exponential's decay time
ADAPTATION, TAU_ADAPTATION = 0.1, 50.0  # current per spike, in rheobases; ms
TRAUB_THRESHOLD = 1.5  # mV from v_offset to the threshold of a LIF with the same rheobase
IZHIKEVICH_RHEOBASE = 0.0038  # nA
IZHIKEVICH_JUMP = 30.0  # mV, for the charge that takes the reference cell to threshold


@dataclass(kw_only=True, eq=False, repr=False)
class NeuronChoice:
    """Mixin that adds the settings `neuron`, `synapse` and `neuron_parameters` to a network."""

    neuron: Literal["lif", "adaptive_lif", "izhikevich", "hodgkin_huxley", "srm"] = "lif"
    """The neuron model."""
    synapse: Literal["exponential", "alpha", "double_exponential"] = "exponential"
    """The shape of the postsynaptic current or conductance."""
    neuron_parameters: dict[str, float] | None = None
    """PyNN cell parameters that override the fitted values."""

    if TYPE_CHECKING:
        timestep: float = 0.1  # the network's own

    def cell_type(self, lif: Parameters) -> str:
        """Return the name of the PyNN cell type that replaces the reference cell `lif`."""
        if (self.neuron, self.synapse) not in CELL_TYPES:
            supported = " or ".join(neuron for neuron, shape in CELL_TYPES if shape == self.synapse)
            raise InputError(
                f"network.neuron={self.neuron} has no {self.synapse} synapses in NEST, the "
                f"reference. Use network.neuron={supported}, or network.synapse=exponential."
            )
        if self.timestep > (max_timestep := MAX_TIMESTEPS.get(self.neuron, np.inf)):
            raise InputError(
                f"network.neuron={self.neuron} requires network.timestep={max_timestep} or less; "
                f"got {self.timestep}."
            )
        return CELL_TYPES[self.neuron, self.synapse][-1 if "e_rev_E" in lif else 0]

    def layer(self, sim: ModuleType, size: int, label: str, lif: Parameters, v: Any = None) -> Any:
        """Return a population of the selected model, fitted to the reference cell `lif`.

        `lif` holds the parameters of IF_curr_exp or IF_cond_exp. `v` is the initial potential in
        mV; None uses the resting potential.
        """
        model = getattr(sim, self.cell_type(lif))
        fitted, units = _fit_synapse_units(lif, model.conductance_based)
        fitted |= _fit_synapse_kernel(lif, self.synapse) | _fit_membrane(lif, self.neuron)
        initial_values = {"v": lif["v_rest"] if v is None else v}
        if self.neuron == "izhikevich":
            jump = IZHIKEVICH_JUMP / (lif["cm"] * _compute_threshold_distance(lif))
            units, initial_values = units * jump * [lif["tau_syn_E"], lif["tau_syn_I"]], {}
        known, overrides = model.default_parameters, self.neuron_parameters or {}
        for name in overrides.keys() - known.keys():
            raise build_unknown_name_error(f"parameter of {model.__name__}", name, known)
        cell = model(**{k: value for k, value in (lif | fitted | overrides).items() if k in known})
        try:
            population = sim.Population(size, cell, initial_values=initial_values, label=label)
        except sim.errors.InvalidParameterValueError as error:
            raise InputError(
                f"The {model.__name__} parameters of '{label}' are invalid: {error}"
            ) from error
        population.annotate(excitatory_unit=float(units[0]), inhibitory_unit=float(units[1]))
        return population


def weight_unit(post: Any, inhibitory: bool = False) -> float:
    """Return the signed PyNN weight onto `post` that equals 1 onto the reference cell."""
    annotations = post[0].parent.annotations
    if not inhibitory:
        return annotations.get("excitatory_unit", 1.0)
    return annotations.get("inhibitory_unit", 1.0) * (1 if post.conductance_based else -1)


def _compute_threshold_distance(lif: Parameters) -> float:
    return float(np.mean(lif["v_thresh"] - lif["v_rest"]))


def _fit_synapse_units(lif: Parameters, conductance_based: bool) -> tuple[Parameters, np.ndarray]:
    """Return reversal potentials and weight units that match currents at half threshold."""
    halfway = np.mean(lif["v_rest"]) + _compute_threshold_distance(lif) / 2
    if conductance_based == ("e_rev_E" in lif):
        return {}, np.ones(2)
    if conductance_based:
        reversals = {"e_rev_E": halfway + DISTANT_REVERSAL, "e_rev_I": halfway - DISTANT_REVERSAL}
        return reversals, np.full(2, 1 / DISTANT_REVERSAL)
    return {}, np.array([lif["e_rev_E"] - halfway, halfway - lif["e_rev_I"]])


def _fit_synapse_kernel(lif: Parameters, synapse: str) -> Parameters:
    """Return time constants that match the peak and area of the exponential kernel."""
    beta_scale = RISE_FRACTION ** (RISE_FRACTION / (1 - RISE_FRACTION))
    scale = {"alpha": 1 / e, "double_exponential": beta_scale}.get(synapse, 1)
    decays = {r: scale * lif[f"tau_syn_{r}"] for r in "EI"}
    rises = {f"tau_rise_{r}": RISE_FRACTION * tau for r, tau in decays.items()}
    return rises | {f"tau_syn_{r}": tau for r, tau in decays.items()}


def _fit_membrane(lif: Parameters, neuron: str) -> Parameters:
    leak = lif["cm"] / lif["tau_m"]
    rheobase = leak * _compute_threshold_distance(lif)
    match neuron:
        case "adaptive_lif":  # the adaptive exponential cell with a sharp threshold
            adaptation = {"a": 0.0, "b": ADAPTATION * rheobase, "tau_w": TAU_ADAPTATION}
            return adaptation | {"delta_T": 0.0, "v_spike": 100.0}
        case "izhikevich":  # regular spiking
            current = lif.get("i_offset", 0.0) * IZHIKEVICH_RHEOBASE / rheobase
            return {"a": 0.02, "b": 0.2, "c": -65.0, "d": 8.0, "i_offset": current}
        case "hodgkin_huxley":  # Traub and Miles's channel densities
            channels = {"gbar_Na": 100 * lif["cm"], "gbar_K": 30 * lif["cm"], "g_leak": leak}
            offset = lif["v_thresh"] - TRAUB_THRESHOLD
            return channels | {"e_rev_leak": lif["v_rest"], "v_offset": offset}
        case "srm":  # the reset, as a kernel
            depth = lif["v_rest"] + _compute_threshold_distance(lif) - lif["v_reset"]
            return {"eta_fast": depth, "tau_fast": lif["tau_m"], "eta_slow": 0.0}
    return {}
