"""The simulated LIF cell, and the smooth rate curve that replaces it in training.

The drive of a cell is its input current in units of the rheobase. Rates are in Hz and times in ms.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import exprel

from snnexp.utils.time_grid import compute_dead_time

_SOFTPLUS_CUTOFF = -20.0  # in smoothing widths; below it, softplus equals the exponential


class LifCell(NamedTuple):
    """IF_curr_exp with rest and reset at 0 mV, a threshold of 1 mV and a resistance of 1 MΩ."""

    tau_m: float
    tau_syn: float
    tau_refrac: float

    def parameters(self) -> dict[str, float]:
        """Return the PyNN parameters."""
        times = {"tau_m": self.tau_m, "tau_refrac": self.tau_refrac}
        synapses = {"tau_syn_E": self.tau_syn, "tau_syn_I": self.tau_syn}
        return times | synapses | {"cm": self.tau_m, "v_rest": 0, "v_reset": 0, "v_thresh": 1}

    def compute_unit_weight(self, timestep: float) -> float:
        """Return the weight (nA) for which one spike per step gives a drive of 1."""
        leak, decay = timestep / self.tau_m, timestep / self.tau_syn
        rise = leak * np.exp(-leak) * exprel(leak - decay)  # of v in a step, for 1 nA at its start
        return float(np.expm1(-leak) * np.expm1(-decay) / rise)

    def compute_drive(self, rate: Any, timestep: float) -> Any:
        """Return the constant drive that gives `rate`, limited to the cell's maximum rate."""
        dead_time = compute_dead_time(self.tau_refrac, timestep)
        time_to_threshold = np.maximum(1000 / rate - dead_time, timestep / 2)
        return -1 / np.expm1(-time_to_threshold / self.tau_m)


class SoftLif(NamedTuple):
    """Hunsberger and Eliasmith's curve, for a drive of `1 + gain * x`, in units of `unit_rate`."""

    tau_m: float
    dead_time: float
    smoothing: float
    gain: float
    unit_rate: float

    @classmethod
    def from_cell(
        cls, cell: LifCell, timestep: float, smoothing: float, unit_rate: float
    ) -> "SoftLif":
        """Return the curve that, like a ReLU, starts at x = 0 and has the value 1 at x = 1."""
        gain = float(cell.compute_drive(unit_rate, timestep)) - 1
        dead_time = compute_dead_time(cell.tau_refrac, timestep)
        return cls(cell.tau_m, dead_time, smoothing, gain, unit_rate)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        z = x * (self.gain / self.smoothing)
        clipped = z.clip(min=_SOFTPLUS_CUTOFF)
        excess = self.smoothing * (clipped.clip(min=0) + np.log1p(np.exp(-np.abs(clipped))))
        time_to_threshold = np.log1p(1 / excess) + (clipped - z)
        return (1000 / self.unit_rate) / (self.dead_time + self.tau_m * time_to_threshold)
