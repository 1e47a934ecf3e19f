"""Projections as Brian2 synapses.

As in NEST, a spike reads its weight when it is sent, and is then buffered at its target. Brian2's
delays would read the weight on arrival. Times here are in steps.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from snnexp.backends.brian2.populations import Brian2Population
from snnexp.backends.brian2.runtime import StandaloneSynapses, brian2
from snnexp.backends.brian2.stochastic import ReleaseSampler
from snnexp.backends.connectivity.connections import Values, select_values
from snnexp.backends.spec import ConnectionBlock, ProjectionSpec, locate_synapses
from snnexp.backends.standard_models.release import QUANTAL_MODELS, add_release_defaults
from snnexp.backends.standard_models.stdp import convert_vogels_parameters
from snnexp.utils.time_grid import to_steps

_NEVER = -1e12

_ACCUMULATE = """
cdef double accumulate(long index, long size, double amount):
    _namespace_arrivals[index - size if index >= size else index] += amount
    return 0
"""
_SEND = "sent = accumulate(head + slot + n_targets * int(amount < 0), ring_size, amount)"
_STATIC = "amount = polarity * weight\n" + _SEND
_STOCHASTIC = "amount = polarity * weight * released\n" + _SEND
# Several spikes of one step each carry the weight after their own update. They are sent after the
# last update, so each carries the mean: `excess` sums their differences from the final weight.
_PLASTIC = "amount = polarity * (weight + excess / (repeats + 1))\n" + _SEND

# Resources are ready, engaged or recovering. A spike releases the fraction `usage` of the ready.
_TSODYKS_MARKRAM = """
active_left = exp((t_source - now) / tau_psc)
recovered = 1 - exp((t_source - now) / tau_rec)
returned = ((1 - active_left) * tau_psc - recovered * tau_rec) / (tau_psc - tau_rec)
ready += returned * engaged + recovered * (1 - ready - engaged)
usage *= int(tau_facil > 0) * exp((t_source - now) / (tau_facil + int(tau_facil == 0)))
usage += U * (1 - usage)
released = usage * ready
ready -= released
engaged = engaged * active_left + released
t_source = now
amount = polarity * weight * released
"""

# See standard_models/stdp.py. `adds` is 1 if a spike adds to its trace, and 0 if it sets it.
_DEPRESS = """
coincident = int(t_target == now)
y_seen = coincident * y_before + (1 - coincident) * y_trace * exp((t_target - now) / tau_minus)
{y_factor}
distance = clip((weight - w_min) / w_max, 0, 1)
w_before = weight
weight = w_max * clip(weight / w_max - A_minus * distance**mu_minus * y_seen, w_min / w_max, 1)
{drift}
repeats = int(t_source == now) * (repeats + 1)
excess = int(t_source == now) * excess + repeats * (w_before - weight)
x_trace = adds * x_trace * exp((t_source - now) / tau_plus) + 1
t_source = now
"""
_POTENTIATE = """
x_seen = x_trace * exp((t_source - now) / tau_plus)
{x_factor}
distance = clip(1 - weight / w_max, 0, 1)
weight = w_max * clip(weight / w_max + A_plus * distance**mu_plus * x_seen, w_min / w_max, 1)
y_before = y_trace * exp((t_target - now) / tau_minus)
y_trace = adds * y_before + 1
t_target = now
"""
_VOGELS_DRIFT = "weight = w_max * clip(weight / w_max - A_plus * alpha, w_min / w_max, 1)"
_FACTORS = {  # for x and y, by timing rule
    "SpikeNearestTripletRule": ("x_seen *= exp((t_target - now) / tau_slow)", ""),
    "SpikeRestrictedPairRule": (
        "x_seen *= int(t_source >= t_target)",
        "y_seen *= int(t_target > t_source)",
    ),
}


def _build_accumulator(input_buffer: np.ndarray) -> Any:
    """Return a Brian2 function that adds an amount to an element of `input_buffer`."""
    ring = input_buffer.reshape(-1)

    def accumulate(index: np.ndarray, size: int, amount: np.ndarray) -> float:
        np.add.at(ring, index % size, amount)
        return 0.0

    function = brian2.Function(accumulate, arg_units=[1, 1, 1], return_unit=1, stateless=False)
    function.implementations.add_implementation("numpy", accumulate)
    namespace = {"_arrivals": ring}
    function.implementations.add_implementation("cython", _ACCUMULATE, namespace=namespace)
    return function


def _run_pathway(push: Callable, run: Callable, spikes: np.ndarray) -> None:
    """Run a pathway without delay. NumPy code can process each synapse only once per call."""
    while len(spikes):
        repeats = spikes[1:][spikes[1:] == spikes[:-1]]
        push(np.unique(spikes) if len(repeats) else spikes)
        run()
        spikes = repeats


class Brian2SynapseBlock:
    """The synapses of one `ConnectionBlock`."""

    def __init__(
        self, spec: ProjectionSpec, block: ConnectionBlock, populations: list[Brian2Population]
    ) -> None:
        pre, post = populations[block.source.index], populations[block.target.index]
        self._pre, self._post, self.is_plastic = pre, post, spec.is_plastic
        parameters, state, code = _build_synapse_model(spec)
        self._initial_state = {k: select_values(v, block.synapses) for k, v in state.items()}
        values = {name: select_values(v, block.synapses) for name, v in parameters.items()}
        values |= {name: v / post.dt for name, v in values.items() if name.startswith("tau")}
        delays = to_steps(values.pop("delay"), post.dt)
        post.reserve_input(int(np.max(delays)))
        self._bound_buffer, self._first_step = post.input_buffer, post.context.network.step
        values |= self._initial_state | {"now": 0.0, "polarity": spec.weight_sign}
        integers = {"head": 0, "n_targets": post.spec.size, "ring_size": post.input_buffer.size}
        integers["slot"] = (delays - 1) * post.input_buffer[0].size + block.post
        if post.spec.is_point_neuron:  # the name selects the receptor, not the weight's sign
            integers["slot"] += post.spec.receptor_types.index(spec.receptor_type) * post.spec.size
            integers["n_targets"] = 0
        per_synapse = {*self._initial_state, "weight", "A_plus", "A_minus"}  # may diverge later
        model = [
            f"{name} : {'integer' if name in integers else 1}"
            + ("" if name in per_synapse or np.ndim(value) else " (shared)")
            for name, value in (values | integers).items()
        ]
        self.synapses = synapses = StandaloneSynapses(
            *(pre.group, post.group, block.pre, block.post),
            model="\n".join(model),
            dtype={"slot": np.int64, "head": np.int64, "ring_size": np.int64},
            namespace={"accumulate": _build_accumulator(post.input_buffer)},
            delay=dict.fromkeys(code["on_pre"], 0 * brian2.ms),
            **code,
        )
        for name, value in (values | integers).items():
            synapses.get_array(name)[:] = value
        self._now, self._head = synapses.get_array("now"), synapses.get_array("head")
        target = post.context.code_target
        self._send = synapses.compile_pathway("send", target)
        if spec.is_stochastic:
            push, run = self._send
            variables = {name: synapses.get_array(name) for name in values}
            sampler = ReleaseSampler(variables, block.pre, pre.spec.size, post.context.rng, push)
            self._send = sampler.push_spikes, run
        if self.is_plastic:
            synapses.potentiate.variables["delay"].get_value()[:] = delays * post.dt / 1000
            self._depress = synapses.compile_pathway("depress", target)
            self._queue_post, self._potentiate = synapses.compile_pathway("potentiate", target)
            self._max_delay, self._last_queued_step = int(np.max(delays)), -1

    def bind_input_buffer(self) -> None:
        """Generate the code that sends spikes again if the target has replaced its buffer."""
        if (buffer := self._post.input_buffer) is not self._bound_buffer:
            self._bound_buffer, self.synapses.get_array("ring_size")[:] = buffer, buffer.size
            self.synapses.namespace["accumulate"] = _build_accumulator(buffer)
            _, run = self.synapses.compile_pathway("send", self._post.context.code_target)
            self._send = self._send[0], run

    def write_delays(self, indices: np.ndarray, delays: Values) -> None:
        """Set the `delays` in ms of synapses without STDP."""
        steps, slots = to_steps(delays, self._post.dt), self.synapses.get_array("slot")
        self._post.reserve_input(int(np.max(steps)))
        row_size = self._post.input_buffer[0].size
        slots[indices] = (steps - 1) * row_size + slots[indices] % row_size

    def restore_initial_state(self) -> None:
        self._first_step = 0
        for name, value in self._initial_state.items():
            self.synapses.get_array(name)[:] = value

    def send_spikes(self, step: int) -> None:
        """Add the weights of the presynaptic spikes of `step` to the targets' input buffer."""
        if len(self._pre.spikes) and step != self._first_step:  # those precede the synapses
            buffer = self._post.input_buffer
            self._now[0], self._head[0] = step, step % len(buffer) * buffer[0].size
            _run_pathway(*self._send, self._pre.spikes)

    def update_weights(self, step: int) -> None:
        """Apply the potentiation, then the depression, of `step`."""
        self._now[0] = step
        if len(self._post.spikes):
            self._queue_post(self._post.spikes)
            self._last_queued_step = step + self._max_delay
        if step <= self._last_queued_step:
            self._potentiate()
        _run_pathway(*self._depress, self._pre.spikes)


def _build_synapse_model(spec: ProjectionSpec) -> tuple[dict, dict, dict]:
    """Return the parameters, the initial state and the pathway code of a projection."""
    parameters = spec.connections.parameters
    if spec.is_plastic:
        is_vogels = spec.timing_rule == "Vogels2011Rule"
        parameters = convert_vogels_parameters(parameters) if is_vogels else parameters
        x_factor, y_factor = _FACTORS.get(str(spec.timing_rule), ("", ""))
        state = dict.fromkeys(("x_trace", "y_trace", "y_before", "repeats", "excess"), 0.0)
        state |= {"t_source": _NEVER, "t_target": _NEVER}
        depress = _DEPRESS.format(y_factor=y_factor, drift=_VOGELS_DRIFT if is_vogels else "")
        code = {
            "on_pre": {"send": _PLASTIC, "depress": depress},
            "on_post": {"potentiate": _POTENTIATE.format(x_factor=x_factor)},
        }
        adds = is_vogels or spec.timing_rule == "SpikePairRule"
        return parameters | {"adds": float(adds)}, state, code
    if spec.is_stochastic:
        initial: dict[str, Values] = {"released": 0.0}
        if spec.synapse_model in QUANTAL_MODELS:
            parameters = add_release_defaults(parameters)
            initial |= {"a": parameters.pop("a"), "u": parameters.pop("u"), "t_source": _NEVER}
        return parameters, initial, {"on_pre": {"send": _STOCHASTIC}}
    if spec.synapse_model == "TsodyksMarkramSynapse":
        parameters = parameters | {"tau_psc": spec.get_synaptic_time_constants()}
        state = {"ready": 1, "engaged": 0, "usage": 0, "t_source": 0}
        return parameters, state, {"on_pre": {"send": _TSODYKS_MARKRAM + _SEND}}
    return parameters, {}, {"on_pre": {"send": _STATIC}}


class Brian2Projection:
    """The `ProjectionHandle`: one block, or several if either end is an assembly."""

    def __init__(self, spec: ProjectionSpec, populations: list[Brian2Population]) -> None:
        blocks = () if spec.is_electrical else spec.iterate_blocks()  # see `Brian2GapJunctions`
        self.blocks = [(b.synapses, Brian2SynapseBlock(spec, b, populations)) for b in blocks]

    def read(self, synapses: np.ndarray) -> np.ndarray:
        weights = np.empty(len(synapses))
        for block, selection, indices in locate_synapses(self.blocks, synapses):
            weights[selection] = block.synapses.get_array("weight")[indices]
        return weights

    def write(self, name: str, synapses: np.ndarray, values: Values) -> None:
        for block, selection, indices in locate_synapses(self.blocks, synapses):
            if name == "delay":
                block.write_delays(indices, select_values(values, selection))
            else:
                block.synapses.get_array(name)[indices] = select_values(values, selection)
