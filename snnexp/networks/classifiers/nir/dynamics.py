"""The neuron nodes, as the constants of one update in discrete time."""

from typing import Literal, NamedTuple

import numpy as np

from snnexp.errors import InputError
from snnexp.networks.classifiers.nir.signals import broadcast_values
from snnexp.networks.classifiers.nir_graph import Node
from snnexp.networks.classifiers.scnn.layers import Shape

SPIKING_NODES = ("IF", "LIF", "CubaLIF", "Threshold")
NEURON_NODES = (*SPIKING_NODES, "I", "LI", "CubaLI")

Discretisation = Literal["euler", "exponential"]
Reset = Literal["zero", "zero_delayed", "subtract", "subtract_delayed"]


class Dynamics(NamedTuple):
    """Per cell, with the input x and the potential v measured from `origin`, its initial value:

        i[t] = current_decay * i[t - 1] + gain * x[t]
        v[t] = voltage_decay * v[t - 1] + drift + i[t]

    A cell fires if v[t] exceeds `threshold`, which is positive, or infinite for an integrator.
    """

    current_decay: np.ndarray
    voltage_decay: np.ndarray
    gain: np.ndarray
    drift: np.ndarray
    threshold: np.ndarray
    v_reset: np.ndarray
    origin: np.ndarray


def read_dynamics(node: Node, shape: Shape, dt: float, method: Discretisation) -> Dynamics:
    """Return the update of the neuron `node` for a step of `dt` seconds."""

    def get_values(name: str, default: float | None = None, finite: bool = True) -> np.ndarray:
        return broadcast_values(name, node.get_array(name, default, finite), shape)

    def read_filter(tau_name: str, gain_name: str) -> tuple[np.ndarray, np.ndarray]:
        tau, gain = get_values(tau_name, finite=False), get_values(gain_name, 1, finite=False)
        return _discretise_filter(tau_name, tau, gain, dt, method)

    v_leak, v_reset = get_values("v_leak", 0), get_values("v_reset", 0)
    current_decay, threshold = np.zeros_like(v_leak), np.full_like(v_leak, np.inf)
    if node.kind == "Threshold":
        threshold = get_values("threshold")
        voltage_decay, gain = np.zeros_like(v_leak), np.ones_like(v_leak)
        v_reset = np.where(threshold > 0, 0, threshold - 1)
    elif node.kind in ("IF", "I"):
        voltage_decay, gain = np.ones_like(v_leak), get_values("r")
    elif node.kind in ("LIF", "LI"):
        voltage_decay, gain = read_filter("tau", "r")
    else:
        voltage_decay, gain = read_filter("tau_mem", "r")
        current_decay, input_gain = read_filter("tau_syn", "w_in")
        gain = gain * input_gain
    if node.kind in ("IF", "LIF", "CubaLIF"):
        threshold = get_values("v_threshold")
    if (v_reset >= threshold).any():
        raise InputError("Its v_reset must be below its v_threshold.")
    origin = np.where(v_leak < threshold, v_leak, v_reset)
    drift = (1 - voltage_decay) * (v_leak - origin)
    return Dynamics(
        current_decay, voltage_decay, gain, drift, threshold - origin, v_reset - origin, origin
    )


def _discretise_filter(
    name: str, tau: np.ndarray, gain: np.ndarray, dt: float, method: Discretisation
) -> tuple[np.ndarray, np.ndarray]:
    """Return the decay factor and the input gain per step of `tau dy/dt = gain x - y`."""
    with np.errstate(all="ignore"):
        leak = dt / tau if method == "euler" else -np.expm1(-dt / tau)
        # snnTorch writes tau = dt / (1 - beta) and gain = tau / dt, which are infinite for
        # beta = 1. It does so before it clamps a learned beta to [0, 1].
        step_gain = np.where(np.isinf(tau) & np.isinf(gain), 1.0, gain * leak)
    is_valid = ((leak >= 0) & (leak <= 1 + 1e-5)) | np.isclose(step_gain, 1)
    if not is_valid.all():
        raise InputError(
            f"Its {name} must be at least network.dt={dt:g} s; got {tau[~is_valid].min():g} s. "
            "Set network.dt to the time step of training."
        )
    if not np.isfinite(step_gain).all():
        raise InputError(f"Its input gain is not finite for {name}={tau.min():g} s.")
    return (1 - leak).clip(0, 1), step_gain
