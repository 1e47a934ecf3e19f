"""PyNN cells whose exact integration equals the discrete update of a layer."""

from types import ModuleType
from typing import Any

import numpy as np
from scipy.special import exprel

from snnexp.networks.classifiers.nir.dynamics import Dynamics, Reset

THRESHOLD_MARGIN = 2**-23  # relative; the least that separates > from >= in float32
_MIN_DECAY, _MAX_DECAY = 1e-9, 1 - 1e-12  # as factors, since time constants must be finite
_TAU_DIFFERENCE = 1e-8  # relative; NEST's mat2_psc_exp rejects tau_syn == tau_m
_CURRENT_SCALE = 16  # nA per mV; keeps tau_m / cm within SpiNNaker's fixed-point range


class CellMapping:
    """The cells of a layer, for `period` simulator steps per step of the graph.

    With the decay factors a and b of a simulator step, the cells compute `i = a * i + weight` and
    `v = b * v + i`. A weight is in units of `weight_unit` nA, and acts one step after it arrives.
    """

    def __init__(self, dynamics: Dynamics, reset: Reset, period: int) -> None:
        self.dynamics, self.reset, self.period = dynamics, reset, period
        self.is_filtered = bool(dynamics.current_decay.any())
        self.has_gate = self.is_filtered and period > 1
        # Both leave the signal as the small difference of two large state variables.
        is_unbounded = get_cell_model(reset) == "SRM_curr_exp" and dynamics.voltage_decay.max() == 1
        self.needs_double_precision = self.has_gate or is_unbounded
        self._current_decay, self._voltage_decay = (
            decay.clip(_MIN_DECAY, _MAX_DECAY) ** (1 / period)
            for decay in (dynamics.current_decay, dynamics.voltage_decay)
        )
        if not self.is_filtered:
            self._current_decay = np.full_like(self._current_decay, _MIN_DECAY)
        # A power of two, so that the sums of integer weights stay exact.
        self._unit = 2.0 ** -np.ceil(np.log2(np.median(dynamics.threshold)))  # mV
        self.weight_unit = _CURRENT_SCALE * self._unit

    def compute_taps(self, lag: int) -> list[tuple[int, np.ndarray]]:
        """Return the delays in steps and the weight factors that deliver an input of 1.

        The input belongs to the step of the graph that ends `lag` simulator steps after the spike.
        """
        if not self.is_filtered:
            return [(lag - 1, np.ones(1))]
        period_gain = self._compute_gains()[-1]
        if lag > self.period:
            return [(lag - self.period, 1 / period_gain)]
        # Too late for a whole period: one synapse completes v, and a second corrects the current.
        correction = self._current_decay**self.period / period_gain - self._current_decay
        return [(lag - 1, np.ones(1)), (lag, correction)]

    def compute_gate_taps(self, offset: int, max_current: np.ndarray) -> list[tuple[int, Any]]:
        """Return the delays and weights from the clock that prevent spikes within a period.

        They lower v by more than `max_current` can raise it, and cancel at the end of the period.
        """
        if not self.has_gate:
            return []
        a, b, gains = self._current_decay, self._voltage_decay, self._compute_gains()
        depth = max_current * gains[:-1].max(axis=0) / gains[-1]
        weights = np.zeros((self.period + 1, len(depth)))
        for step in range(self.period - 1):  # the inverse of both filters
            weights[step : step + 3] -= depth * np.array([np.ones_like(a), -a - b, a * b])
        return list(enumerate(weights, offset - self.period))

    def build_cell_type(self, sim: ModuleType, fires_at_threshold: bool) -> Any:
        """Return the PyNN cell type, whose initial potential must be 0."""
        dt, dynamics = sim.get_time_step(), self.dynamics
        current_rate, voltage_rate = -np.log([self._current_decay, self._voltage_decay])
        is_equal = np.isclose(current_rate, voltage_rate, rtol=_TAU_DIFFERENCE / 2, atol=0)
        current_rate = current_rate * (1 + _TAU_DIFFERENCE * is_equal)
        margin = -THRESHOLD_MARGIN if fires_at_threshold else THRESHOLD_MARGIN
        parameters = {
            "cm": _CURRENT_SCALE * dt * self._voltage_decay * exprel(voltage_rate - current_rate),
            "tau_m": dt / voltage_rate,
            "tau_syn_E": dt / current_rate,
            "tau_syn_I": dt / current_rate,
            "v_rest": 0.0,
            "v_thresh": self._unit * dynamics.threshold * (1 + margin),
        }
        if get_cell_model(self.reset) == "IF_curr_exp":
            refractory_steps = self.period if self.reset == "zero_delayed" else 0
            parameters["v_reset"] = self._unit * dynamics.v_reset
        else:
            # A rise of the threshold that decays like v equals a subtraction from v.
            refractory_steps, rise = self.period - 1, dynamics.threshold - dynamics.v_reset
            if self.reset == "subtract_delayed":
                rise = rise / self._voltage_decay**self.period
            parameters |= {"eta_fast": self._unit * rise, "tau_fast": parameters["tau_m"]}
        cell_type = getattr(sim, get_cell_model(self.reset))
        return cell_type(tau_refrac=refractory_steps * dt, **parameters)

    def _compute_gains(self) -> np.ndarray:
        """Return v after 1 to `period` simulator steps of a current that starts at 1."""
        gains = [np.ones_like(self._voltage_decay)]
        for step in range(1, self.period):
            gains.append(self._voltage_decay * gains[-1] + self._current_decay**step)
        return np.array(gains)


def get_cell_model(reset: Reset) -> str:
    """Return the name of the PyNN cell type that implements `reset`."""
    return "SRM_curr_exp" if reset.startswith("subtract") else "IF_curr_exp"
