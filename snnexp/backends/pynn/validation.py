"""Range checks of cell and synapse parameters, with the exception types that PyNN defines."""

from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from pyNN import errors

from snnexp.backends.connectivity.connections import Values, to_scalar_if_uniform
from snnexp.utils.time_grid import to_steps

_POSITIVE = {"cm", "tau_m", "tau_syn_E", "tau_syn_I", "tau_w"}
_POSITIVE |= {"tau_rise_E", "tau_rise_I", "tau_fast", "tau_slow"}
_NON_NEGATIVE = {"tau_refrac", "rate", "start", "duration", "delta_T"}
_MAX_RELEASE_SITES = 10_000  # each takes a random number per spike
GAP_RECEPTOR = "source_section.gap"
_POSITIVE |= {"tau_syn", "tau_rise", "tau_decay", "tau_sfa", "tau_rr", "tau_eta", "tau_gamma"}
_POSITIVE |= {"alpha", "delta_v"}
_NON_NEGATIVE |= {"beta", "lambda0"}
_UPPER_BOUNDS = {"tau_rise_E": "tau_syn_E", "tau_rise_I": "tau_syn_I"}


def validate_cell_values(name: str, values: np.ndarray) -> None:
    """Check the range of one cell parameter or state variable."""
    if not np.isfinite(values).all():
        raise errors.InvalidParameterValueError(f"{name} must be finite.")
    base_name = name.rpartition(".")[2]  # without a PointNeuron's receptor
    if base_name in _POSITIVE and (lowest := values.min(initial=np.inf)) <= 0:
        raise errors.InvalidParameterValueError(f"{name} must be greater than 0; got {lowest:g}.")
    if name in _NON_NEGATIVE and (lowest := values.min()) < 0:
        raise errors.InvalidParameterValueError(f"{name} must be at least 0; got {lowest:g}.")


def validate_parameter_order(parameters: dict[str, np.ndarray]) -> None:
    """Check the cell parameters that must be less than another one."""
    threshold = "v_spike" if "v_spike" in parameters else "v_thresh"
    for low, high in (_UPPER_BOUNDS | {"v_reset": threshold}).items():
        if {low, high} <= parameters.keys() and (parameters[low] >= parameters[high]).any():
            raise errors.InvalidParameterValueError(f"{low} must be below {high}.")
    for amplitudes, taus in ("a_eta", "tau_eta"), ("a_gamma", "tau_gamma"):
        if len({parameters[name].shape for name in (amplitudes, taus) if name in parameters}) > 1:
            raise errors.InvalidParameterValueError(
                f"{amplitudes} and {taus} must have the same length."
            )


def merge_sequences(
    name: str, stored: np.ndarray | None, indices: np.ndarray | slice, sequences: Any, size: int
) -> np.ndarray:
    """Return `stored`, of shape (size, length), with PyNN's `sequences` in the rows `indices`."""
    rows: list[Any] = [None] * size if stored is None else list(stored)
    cells = np.arange(size)[indices]
    sequences = sequences if isinstance(sequences, np.ndarray) else [sequences]
    for index, sequence in zip(cells, cycle(sequences)):
        rows[index] = np.atleast_1d(sequence.value)
    if len(lengths := sorted(set(map(np.size, rows)))) > 1:
        raise errors.InvalidParameterValueError(
            f"{name} must have the same length for all cells of a population; got {lengths}."
        )
    return np.array(rows, float)


class SynapseLimits(NamedTuple):
    """The valid parameter values of one projection. Times are in ms."""

    dt: float
    min_delay: float
    max_delay: float | str
    has_negative_weights: bool | None  # None if the name of the receptor implies no sign

    def normalize_values(self, name: str, values: Values) -> Values:
        """Validate `values` of the parameter `name`, and return them as they are stored."""
        if not np.size(values):
            return values
        if name == "delay":
            return self._normalize_delays(values)
        low, high = np.min(values), np.max(values)
        if not np.isfinite([low, high]).all():
            raise errors.ConnectionError(f"Every {name} must be a finite number.")
        if name.startswith("tau") and name != "tau_facil" and low <= 0:
            raise errors.ConnectionError(f"{name} must be greater than 0; got {low:g}.")
        if name in ("p", "U", "u") and not 0 <= low <= high <= 1:
            raise errors.ConnectionError(f"{name} must be from 0 to 1; got {low:g} to {high:g}.")
        if name in ("n", "a", "eta", "rho", "tau_facil") and low < 0:
            raise errors.ConnectionError(f"{name} must be at least 0; got {low:g}.")
        if name in ("n", "a") and (np.mod(values, 1).any() or high > _MAX_RELEASE_SITES):
            raise errors.ConnectionError(
                f"{name} must be an integer up to {_MAX_RELEASE_SITES}; got {low:g} to {high:g}."
            )
        # Even with safe=False: NEST selects the receptor by the sign, the other engines by name.
        if (
            name in ("weight", "w_min", "w_max")
            and self.has_negative_weights is not None
            and (high > 0 if self.has_negative_weights else low < 0)
        ):
            raise errors.ConnectionError(
                "Weights must be negative for current-based, inhibitory synapses, and positive for "
                f"conductance-based or excitatory synapses; got {name} from {low:g} to {high:g}."
            )
        return values

    def _normalize_delays(self, delays: Values) -> Values:
        """Round `delays` to the time grid, with `min_delay` where none was given."""
        if np.isnan(np.min(delays)):
            delays = np.where(np.isnan(delays), self.min_delay, delays)
        steps = to_steps(delays, self.dt)
        max_steps = np.inf if self.max_delay == "auto" else to_steps(self.max_delay, self.dt)
        if steps.min() < to_steps(self.min_delay, self.dt) or steps.max() > max_steps:
            raise errors.ConnectionError(
                f"Delays of {np.min(delays):g} to {np.max(delays):g} ms are outside setup()'s "
                f"min_delay={self.min_delay} and max_delay={self.max_delay}."
            )
        return to_scalar_if_uniform(steps * self.dt)


def validate_gap_junction(is_electrical: bool, receptor_type: str, models: set[str]) -> None:
    """Check a projection with an ElectricalSynapse or its receptor. `models` are of both ends."""
    if others := models - {"HH_cond_exp"}:
        raise errors.ConnectionError(
            f"ElectricalSynapse connects only HH_cond_exp cells; got {', '.join(sorted(others))}."
        )
    if not is_electrical or receptor_type != GAP_RECEPTOR:
        raise errors.ConnectionError(
            f"ElectricalSynapse and receptor_type={GAP_RECEPTOR!r} must be used together."
        )


def validate_release_sites(parameters: dict[str, Values]) -> None:
    if np.any(parameters.get("a", 0) > parameters.get("n", 1)):
        raise errors.ConnectionError("The available release sites a must not exceed n.")


def validate_weight_bounds(w_min: Values, w_max: Values) -> None:
    if np.any((np.abs(w_min) >= np.abs(w_max)) | (np.multiply(w_min, w_max) < 0)):
        raise errors.ConnectionError(
            "w_max must lie further from 0 than w_min, with the same sign. For inhibition onto "
            "current-based cells, make w_max negative."
        )


def clip_to_bounds(weights: Values, w_min: Values, w_max: Values) -> Values:
    """Clip single-precision rounding errors, and reject weights further outside the bounds."""
    low, high = np.minimum(w_min, w_max), np.maximum(w_min, w_max)
    tolerance = 1e-6 * (high - low)
    if np.any((weights < low - tolerance) | (weights > high + tolerance)):
        raise errors.ConnectionError("Plastic weights must lie between w_min and w_max.")
    return np.clip(weights, low, high)
