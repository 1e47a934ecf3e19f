"""The waveforms of the deterministic current sources, in nA for each of `steps`."""

from typing import Any

import numpy as np

from snnexp.errors import InputError
from snnexp.utils.time_grid import to_steps


def compute_active_mask(parameters: dict[str, Any], steps: np.ndarray, dt: float) -> np.ndarray:
    """Return whether each of `steps` lies between the parameters `start` and `stop`."""
    start, stop = to_steps([parameters["start"], parameters["stop"]], dt)
    return (start <= steps) & (steps < stop)


def _compute_dc(parameters: dict[str, Any], steps: np.ndarray, dt: float) -> np.ndarray:
    return parameters["amplitude"] * compute_active_mask(parameters, steps, dt)


def _compute_ac(parameters: dict[str, Any], steps: np.ndarray, dt: float) -> np.ndarray:
    elapsed_ms = steps * dt - parameters["start"]
    cycles = parameters["frequency"] * elapsed_ms / 1000 + parameters["phase"] / 360
    current = parameters["offset"] + parameters["amplitude"] * np.sin(2 * np.pi * cycles)
    return current * compute_active_mask(parameters, steps, dt)


def _compute_step(parameters: dict[str, Any], steps: np.ndarray, dt: float) -> np.ndarray:
    times, amplitudes = parameters["times"].value, parameters["amplitudes"].value
    if len(times) != len(amplitudes):  # checked only now: the two may be set one after the other
        raise InputError(
            f"StepCurrentSource needs as many amplitudes as times; got {len(amplitudes)} "
            f"amplitudes and {len(times)} times."
        )
    return np.r_[0.0, amplitudes][np.searchsorted(to_steps(times, dt), steps, "right")]


WAVEFORMS = {"DCSource": _compute_dc, "ACSource": _compute_ac, "StepCurrentSource": _compute_step}
