"""Restores the initial state of a built network, for which NEST has no function.

Ring buffers, refractory counters and synaptic currents cannot be written. They are flushed by
simulating a few steps with parameters under which no cell fires and currents decay in one step.
The parameters and the writable state variables are then restored.
"""

import numpy as np

from snnexp.backends.nest.kernel import build_status_rows, set_node_status
from snnexp.backends.nest.populations import NestPopulation
from snnexp.backends.nest.recorders import NestRecorder
from snnexp.backends.spec import CURRENT_LATENCY_STEPS, NetworkSpec
from snnexp.utils.time_grid import ceil_to_steps, to_steps

_MAX_VALUE = 1e30
_MIN_TAU = 1e-9  # ms; exp(-timestep / _MIN_TAU) is exactly 0
_CURRENT_DECAY = {"tau_syn_ex": _MIN_TAU, "tau_syn_in": _MIN_TAU}
# Constant variables also return the adaptive integrator to its initial step size.
_CONSTANT_CONDUCTANCE = {
    "C_m": _MAX_VALUE,
    "tau_syn_ex": _MAX_VALUE,
    "tau_syn_in": _MAX_VALUE,
}
_ZERO_SLOPES = {"dg_ex": 0.0, "dg_in": 0.0}
_BETA_TIME_CONSTANTS = {"tau_rise_ex": 1e9, "tau_rise_in": 1e9}
_BETA_TIME_CONSTANTS |= {"tau_decay_ex": 2e9, "tau_decay_in": 2e9}

# By NEST model: the values during the flush, and the values after it that PyNN has no name for.
_FLUSH_VALUES: dict[str, tuple[dict[str, float], dict[str, float]]] = {
    "iaf_psc_delta": ({"V_th": _MAX_VALUE}, {}),
    "iaf_psc_exp": ({"V_th": _MAX_VALUE} | _CURRENT_DECAY, {}),
    "iaf_psc_alpha": ({"V_th": _MAX_VALUE} | _CURRENT_DECAY, {}),
    "mat2_psc_exp": ({"omega": _MAX_VALUE} | _CURRENT_DECAY, {}),
    "iaf_cond_exp": (_CONSTANT_CONDUCTANCE, {}),
    "iaf_cond_alpha": (_CONSTANT_CONDUCTANCE, _ZERO_SLOPES),
    "iaf_cond_beta": ({"C_m": _MAX_VALUE} | _BETA_TIME_CONSTANTS, _ZERO_SLOPES),
    "aeif_cond_exp": (_CONSTANT_CONDUCTANCE | {"tau_w": _MAX_VALUE}, {}),
    "aeif_cond_alpha": (_CONSTANT_CONDUCTANCE | {"tau_w": _MAX_VALUE}, _ZERO_SLOPES),
    "izhikevich": ({"a": 0.0, "U_m": _MAX_VALUE, "V_min": -100.0}, {"V_min": -np.finfo(float).max}),
}
# From this mean on, C++'s Poisson distribution caches a normal deviate, which survives reseeding.
_MAX_SPIKES_PER_STEP = 10


def is_restartable(recorder: NestRecorder) -> bool:
    """Return whether a flush clears all the state of `recorder` and of its population."""
    population, spec = recorder.population, recorder.population.spec
    if recorder.has_multimeters:
        return False
    if spec.model == "SpikeSourcePoisson":
        return spec.parameters["rate"].max() * population.dt / 1000 < _MAX_SPIKES_PER_STEP
    return spec.is_scheduled or population.nest_model in _FLUSH_VALUES


def compute_delivery_steps(network: NetworkSpec) -> int:
    """Return the steps after which every spike and current in transit has had its effect."""
    max_delay = max((projection.max_delay for projection in network.projections), default=0)
    relay_and_decay_steps = 3
    return max(int(to_steps(max_delay, network.dt)), CURRENT_LATENCY_STEPS) + relay_and_decay_steps


class NeuronFlush:
    """The NEST status dictionaries of one population of neurons, for during and after a flush."""

    def __init__(self, population: NestPopulation) -> None:
        self._population, self._revision = population, -1
        self._flush_status, self._hidden_status = _FLUSH_VALUES[population.nest_model]

    def silence_neurons(self) -> int:
        """Apply the flush values. Return the steps after which no neuron is refractory."""
        if self._revision != self._population.revision:
            self._build_status()
        set_node_status(self._population.nodes, [self._flush_status])
        return self._refractory_steps

    def restore_neurons(self) -> None:
        """Restore the parameters and the initial state."""
        set_node_status(self._population.nodes, self._initial_rows)

    def _build_status(self) -> None:
        population, state = self._population, dict[str, float | np.ndarray]()
        for variable, values in population.spec.initial_state.items():
            name, scale = population.translate_variable(variable)
            state[name] = values / scale
        state |= self._hidden_status
        status = population.cell_type.extra_parameters | population.native_parameters | state
        columns = {name: np.atleast_1d(status[name]) for name in self._flush_status | state}
        # NEST applies a single dictionary to all nodes, which is twice as fast as one for each.
        is_uniform = all((column == column[0]).all() for column in columns.values())
        row_count = 1 if is_uniform else population.spec.size
        columns = {name: np.resize(column, row_count) for name, column in columns.items()}
        self._initial_rows, max_t_ref = build_status_rows(columns), np.max(status.get("t_ref", 0))
        self._refractory_steps = int(ceil_to_steps(max_t_ref, population.dt)) + 1
        self._revision = population.revision
