"""Integrate-and-fire cell types, each with a vectorised function that advances it by a step."""

from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from pyNN.standardmodels import StandardCellType, cells
from scipy.special import exprel, hyp1f1

from snnexp.backends.numba.compiler.kernels import inlined
from snnexp.backends.standard_models import cells as own_cells
from snnexp.lanes import where
from snnexp.utils.time_grid import ceil_to_steps


class CellType(StandardCellType):
    """A PyNN cell type with the code that advances it, which the backend compiles.

    A subclass declares PyNN's `default_parameters`, `default_initial_values`, `recordable`,
    `units` and `conductance_based`, and implements `step`.
    """

    features = ("custom_cell_types",)  # required once a subclass departs from a standard model
    hidden_variables: ClassVar[tuple[str, ...]] = ()  # state that starts at 0

    @staticmethod
    def constants(p: Any, dt: float) -> dict[str, Any]:
        """Precompute values that `step` reads from `p`.

        Parameters
        ----------
        p
            The parameters as attributes, each of shape (n_neurons,), or (1,) if they are uniform.
        dt
            The time step in ms.
        """
        return {}

    @staticmethod
    def step(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
        """Advance a vector of neurons by one step, and return the mask of those that fired.

        Parameters
        ----------
        s
            The state variables, `injected` (nA), and `v_thresh` (mV) if that is a parameter.
        p
            The other parameters, `dt` (ms), and the result of `constants`.
        excitation, inhibition
            The summed weights that arrive at the end of this step.
        """
        raise NotImplementedError


class IntegrateAndFire(CellType):
    hidden_variables: ClassVar[tuple[str, ...]] = ("refractory",)


@inlined
def apply_threshold(s: Any, p: Any, v: Any) -> Any:
    """Move to the potential `v` unless refractory, and reset where it reaches the threshold."""
    is_refractory = s.refractory > 0
    fired = ~is_refractory & (v >= s.v_thresh)
    # Without the addition, LLVM emits a masked store, which is slow on AMD CPUs with AVX2.
    s.v = where(fired, p.v_reset, where(is_refractory, s.v + 0.0, v))
    s.refractory = where(fired, p.refractory_steps, max(s.refractory - 1, 0))
    return fired


def _compute_moment(order: int, x: np.ndarray) -> np.ndarray:
    """Return the integral of t**order * exp(-x t) for t from 0 to 1."""
    return hyp1f1(order + 1, order + 2, -x) / (order + 1)


def compute_leak_constants(p: Any, dt: float) -> dict[str, Any]:
    return {
        "refractory_steps": ceil_to_steps(p.tau_refrac, dt),
        "leak": -np.expm1(-dt / p.tau_m),
        "gain": dt / p.cm * exprel(-dt / p.tau_m),
    }


def _evaluate_per_receptor(p: Any, dt: float, **formulas: Any) -> dict[str, Any]:
    """Evaluate each formula at dt / tau_syn, as `name_exc` and `name_inh`."""
    rates = {"exc": dt / p.tau_syn_E, "inh": dt / p.tau_syn_I}
    formulas["decay"] = lambda x: np.exp(-x)
    return {f"{n}_{r}": formula(x) for n, formula in formulas.items() for r, x in rates.items()}


def compute_current_gain(p: Any, dt: float, order: int, x: np.ndarray) -> np.ndarray:
    """Return the change of v in a step for the current (t / dt)**order * exp(-x t / dt)."""
    leak = dt / p.tau_m
    return dt / p.cm * np.exp(-leak) * _compute_moment(order, x - leak)


def _compute_current_constants(p: Any, dt: float, **formulas: Any) -> dict[str, Any]:
    """`gain` and `ramp` are the changes of v per step for exp(-t / tau), and t / dt times that."""
    return compute_leak_constants(p, dt) | _evaluate_per_receptor(
        p,
        dt,
        gain=lambda x: compute_current_gain(p, dt, 0, x),
        ramp=lambda x: compute_current_gain(p, dt, 1, x),
        **formulas,
    )


@inlined
def compute_leak_change(s: Any, p: Any) -> Any:
    """Return the change of v in a step with no synaptic input."""
    return p.leak * (p.v_rest - s.v) + p.gain * (p.i_offset + s.injected)


class IF_curr_delta(IntegrateAndFire, cells.IF_curr_delta):
    constants = staticmethod(compute_leak_constants)

    @staticmethod
    def step(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
        return apply_threshold(s, p, s.v + (compute_leak_change(s, p) + excitation + inhibition))


@inlined
def _filter_currents(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
    """Advance exponential currents by a step, and return the resulting potential."""
    change = compute_leak_change(s, p) + p.gain_exc * s.isyn_exc + p.gain_inh * s.isyn_inh
    s.isyn_exc = p.decay_exc * s.isyn_exc + excitation
    s.isyn_inh = p.decay_inh * s.isyn_inh + inhibition
    return s.v + change


class IF_curr_exp(IntegrateAndFire, cells.IF_curr_exp):
    constants = staticmethod(_compute_current_constants)

    @staticmethod
    def step(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
        return apply_threshold(s, p, _filter_currents(s, p, excitation, inhibition))


class SRM_curr_exp(CellType, own_cells.SRM_curr_exp):
    hidden_variables = ("refractory",)

    @staticmethod
    def constants(p: Any, dt: float) -> dict[str, Any]:
        decays = {"decay_fast": np.exp(-dt / p.tau_fast), "decay_slow": np.exp(-dt / p.tau_slow)}
        return _compute_current_constants(p, dt) | decays

    @staticmethod
    def step(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
        s.v = _filter_currents(s, p, excitation, inhibition)
        fast, slow = p.decay_fast * s.theta_fast, p.decay_slow * s.theta_slow
        fired = (s.refractory == 0) & (s.v >= s.v_thresh + fast + slow)
        s.theta_fast = fast + where(fired, p.eta_fast, 0)
        s.theta_slow = slow + where(fired, p.eta_slow, 0)
        s.refractory = where(fired, p.refractory_steps, max(s.refractory - 1, 0))
        return fired


@inlined
def _advance_alpha(value: Any, rise: Any, decay: Any, fade: Any, arrived: Any) -> tuple[Any, Any]:
    """Advance (value + rise * t / dt) * exp(-t / tau) by one step. A rise that fades faster than
    the value decays makes it a double exponential."""
    return decay * (value + rise), fade * rise + arrived


def _compute_alpha_rise(x: np.ndarray) -> np.ndarray:
    """Return the rise for which an alpha function peaks at 1."""
    return np.e * x


class IF_curr_alpha(IntegrateAndFire, cells.IF_curr_alpha):
    hidden_variables = ("refractory", "rise_exc", "rise_inh")

    @staticmethod
    def constants(p: Any, dt: float) -> dict[str, Any]:
        return _compute_current_constants(p, dt, peak=_compute_alpha_rise)

    @staticmethod
    def step(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
        change = compute_leak_change(s, p) + p.gain_exc * s.isyn_exc + p.gain_inh * s.isyn_inh
        change += p.ramp_exc * s.rise_exc + p.ramp_inh * s.rise_inh
        s.isyn_exc, s.rise_exc = _advance_alpha(
            s.isyn_exc, s.rise_exc, p.decay_exc, p.decay_exc, p.peak_exc * excitation
        )
        s.isyn_inh, s.rise_inh = _advance_alpha(
            s.isyn_inh, s.rise_inh, p.decay_inh, p.decay_inh, p.peak_inh * inhibition
        )
        return apply_threshold(s, p, s.v + change)


def compute_conductance_constants(p: Any, dt: float, **formulas: Any) -> dict[str, Any]:
    """`mean` and `tilt` are a decaying conductance's mean over a step and 6 times its first moment
    about the middle, times dt / cm. Those of `ramp` are for the second term of an alpha function.
    """
    gain = dt / p.cm
    shared = {
        "refractory_steps": ceil_to_steps(p.tau_refrac, dt),
        "leak": dt / p.tau_m,
        "gain": gain,
    }
    return shared | _evaluate_per_receptor(
        p,
        dt,
        mean=lambda x: gain * _compute_moment(0, x),
        tilt=lambda x: 6 * gain * (_compute_moment(1, x) - _compute_moment(0, x) / 2),
        ramp_mean=lambda x: gain * _compute_moment(1, x),
        ramp_tilt=lambda x: 6 * gain * (_compute_moment(2, x) - _compute_moment(1, x) / 2),
        **formulas,
    )


@inlined
def relax_potential(v: Any, rate: Any, drive: Any, drift: Any) -> Any:
    """Take a fourth-order step of dv/dt = b(t) - a(t) v that is stable for any conductance.

    v relaxes exponentially under the step's means: `rate` is that of a, `drive` that of b - a v.
    `drift`, mean(a) tilt(b) - tilt(a) mean(b), follows the target as it moves in the step.
    exp(rate) is a series, so that both terms share one division.
    """
    third = 1 / 6 + rate * (1 / 24 + rate * (1 / 120 + rate * (1 / 720)))
    second = 1 / 2 + rate * third
    first = 1 + rate * second
    return v + (drive * first + drift * (second - 2 * third)) / (1 + rate * first)


@inlined
def filter_conductances(s: Any, p: Any, excitation: Any, inhibition: Any, current: Any) -> Any:
    """Advance exponential conductances by a step, and return the resulting potential."""
    exc, inh, steady = s.gsyn_exc, s.gsyn_inh, p.resting + p.gain * current
    rate = p.leak + p.mean_exc * exc + p.mean_inh * inh
    drive = steady + p.pull_exc * exc + p.pull_inh * inh - rate * s.v
    drift = exc * (p.drift_exc - p.tilt_exc * steady + p.drift_both * inh)
    drift += inh * (p.drift_inh - p.tilt_inh * steady)
    s.gsyn_exc = p.decay_exc * exc + excitation
    s.gsyn_inh = p.decay_inh * inh + inhibition
    return relax_potential(s.v, rate, drive, drift)


class IF_cond_exp(IntegrateAndFire, cells.IF_cond_exp):
    """The terms of `IF_cond_alpha.step`, multiplied out so that more of them are constant."""

    @staticmethod
    def constants(p: Any, dt: float) -> dict[str, Any]:
        c = compute_conductance_constants(p, dt)
        return c | {
            "resting": c["leak"] * p.v_rest + c["gain"] * p.i_offset,
            "pull_exc": c["mean_exc"] * p.e_rev_E,
            "pull_inh": c["mean_inh"] * p.e_rev_I,
            "drift_exc": c["tilt_exc"] * c["leak"] * p.e_rev_E,
            "drift_inh": c["tilt_inh"] * c["leak"] * p.e_rev_I,
            "drift_both": (c["mean_inh"] * c["tilt_exc"] - c["mean_exc"] * c["tilt_inh"])
            * (p.e_rev_E - p.e_rev_I),
        }

    @staticmethod
    def step(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
        return apply_threshold(s, p, filter_conductances(s, p, excitation, inhibition, s.injected))


class IF_cond_alpha(IntegrateAndFire, cells.IF_cond_alpha):
    hidden_variables = ("refractory", "rise_exc", "rise_inh")

    @staticmethod
    def constants(p: Any, dt: float) -> dict[str, Any]:
        return compute_conductance_constants(
            p, dt, peak=_compute_alpha_rise, fade=lambda x: np.exp(-x)
        )

    @staticmethod
    def step(s: Any, p: Any, excitation: Any, inhibition: Any) -> Any:
        exc, inh, to_exc, to_inh = s.gsyn_exc, s.gsyn_inh, p.e_rev_E - s.v, p.e_rev_I - s.v
        mean_exc = p.mean_exc * exc + p.ramp_mean_exc * s.rise_exc
        mean_inh = p.mean_inh * inh + p.ramp_mean_inh * s.rise_inh
        tilt_exc = p.tilt_exc * exc + p.ramp_tilt_exc * s.rise_exc
        tilt_inh = p.tilt_inh * inh + p.ramp_tilt_inh * s.rise_inh
        rate = p.leak + mean_exc + mean_inh
        drive = compute_leak_change(s, p) + mean_exc * to_exc + mean_inh * to_inh
        drift = rate * (tilt_exc * to_exc + tilt_inh * to_inh) - drive * (tilt_exc + tilt_inh)
        s.gsyn_exc, s.rise_exc = _advance_alpha(
            exc, s.rise_exc, p.decay_exc, p.fade_exc, p.peak_exc * excitation
        )
        s.gsyn_inh, s.rise_inh = _advance_alpha(
            inh, s.rise_inh, p.decay_inh, p.fade_inh, p.peak_inh * inhibition
        )
        return apply_threshold(s, p, relax_potential(s.v, rate, drive, drift))


class IF_cond_beta(IntegrateAndFire, own_cells.IF_cond_beta):
    hidden_variables = IF_cond_alpha.hidden_variables
    step = staticmethod(IF_cond_alpha.step)

    @staticmethod
    def constants(p: Any, dt: float) -> dict[str, Any]:
        """Replace the alpha function's ramp by a difference of exponentials with the same end."""
        c = compute_conductance_constants(p, dt)
        rising = SimpleNamespace(**vars(p) | {"tau_syn_E": p.tau_rise_E, "tau_syn_I": p.tau_rise_I})
        fast = compute_conductance_constants(rising, dt)
        for r, rise, tau in ("exc", p.tau_rise_E, p.tau_syn_E), ("inh", p.tau_rise_I, p.tau_syn_I):
            height = -np.expm1(dt / tau - dt / rise)
            c[f"peak_{r}"] = height / own_cells.compute_beta_peak(rise, tau)
            c[f"fade_{r}"] = fast[f"decay_{r}"]
            for name in f"mean_{r}", f"tilt_{r}":
                c[f"ramp_{name}"] = (c[name] - fast[name]) / height
        return c
