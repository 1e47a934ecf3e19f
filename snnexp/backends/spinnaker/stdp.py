"""The host's part of on-chip STDP: range checks, and the updates still pending after a run."""

from typing import NamedTuple

import numpy as np

from snnexp.backends.spec import SpikeSchedule
from snnexp.backends.spinnaker.messages import BoardRecordings, RunRequest
from snnexp.backends.spinnaker.network import RECEPTORS, BoardNetwork, BoardProjection, StdpRule
from snnexp.backends.spinnaker.resources import get_unit_scale
from snnexp.errors import SnnexpError, UnsupportedError

TRACE_LIMIT = 16  # a trace is an int16 with 11 fractional bits

_DECAY_HORIZON = 30  # time constants after which a trace is negligible


class _Traces(NamedTuple):
    """One entry per spike, sorted by neuron and then by step."""

    ids: np.ndarray
    steps: np.ndarray
    before: np.ndarray  # the neuron's trace without this spike
    after: np.ndarray


def validate_reference_run(
    network: BoardNetwork, spikes: list[SpikeSchedule], weights: list[np.ndarray]
) -> None:
    """Reject a network whose reference simulation shows that the chip's STDP would overflow."""
    validate_traces(network, spikes)
    for spec, final_weights in zip(network.projections, weights, strict=True):
        if spec.rule:
            _validate_amplitudes(spec.label, spec.rule, np.abs(final_weights))


def validate_traces(network: BoardNetwork, spikes: list[SpikeSchedule]) -> None:
    """Reject `spikes` that wrap a trace, or can take a multiplicative weight past its bound."""
    for spec in network.projections:
        if (rule := spec.rule) is None:
            continue
        for side, events, neurons, suffix in (
            ("presynaptic", spikes[spec.source], spec.connections.pre, "plus"),
            ("postsynaptic", spikes[spec.target], spec.connections.post, "minus"),
        ):
            tau, amplitude = getattr(rule, f"tau_{suffix}"), getattr(rule, f"A_{suffix}")
            traces = _compute_traces(events, network.dt / tau, rule)
            peak = traces.after[np.isin(traces.ids, neurons)].max(initial=0)
            if amplitude and peak >= TRACE_LIMIT:
                raise UnsupportedError(
                    f"The {side} trace of {spec.label} reaches {peak:.3g} with tau_{suffix}="
                    f"{tau:g} ms, but on spinnaker it overflows at {TRACE_LIMIT}. Lower "
                    f"tau_{suffix} or the firing rate, or use a simulator."
                )
            if _is_multiplicative(rule) and amplitude * peak > 1:
                raise UnsupportedError(
                    f"spinnaker does not clamp multiplicative weights, so A_{suffix} times the "
                    f"{side} trace must not exceed 1; {spec.label} has A_{suffix}={amplitude:g} "
                    f"and a trace of {peak:.3g}. Lower A_{suffix}, or use a simulator."
                )


def compute_learned_weights(request: RunRequest, data: BoardRecordings) -> dict[int, np.ndarray]:
    """Return the validated, up-to-date weights of each plastic projection, by its index."""
    network, spikes, learned = request.network, list(data.spikes.values()), {}
    validate_traces(network, spikes)  # the board's spikes can differ from the reference
    for index, spec in enumerate(network.projections):
        if spec.rule:
            weight_range = request.weight_ranges[spec.target][RECEPTORS.index(spec.receptor_type)]
            resolution = weight_range / 2**16 / get_unit_scale(network.populations[spec.target])
            weights = _clip_rounding_errors(spec.label, spec.rule, data.weights[index], resolution)
            learned[index] = apply_pending_updates(network, spec, weights, spikes)
    return learned


def _clip_rounding_errors(
    label: str, rule: StdpRule, weights: np.ndarray, resolution: float
) -> np.ndarray:
    """Clip `weights` to the rule's bounds. An excess beyond rounding to `resolution` raises."""
    clipped = np.clip(np.abs(weights), abs(rule.w_min), abs(rule.w_max))
    excess = np.abs(np.abs(weights) - clipped)
    if excess.max() > 2 * resolution:
        raise SnnexpError(
            f"The board returned a weight of magnitude {abs(weights[excess.argmax()]):.4g}, "
            f"outside w_min={rule.w_min:g} to w_max={rule.w_max:g}, for {label}. "
            "Lower A_plus and A_minus, or use a simulator."
        )
    return np.copysign(clipped, rule.w_max)


def apply_pending_updates(
    network: BoardNetwork, spec: BoardProjection, weights: np.ndarray, spikes: list[SpikeSchedule]
) -> np.ndarray:
    """Add the potentiation since each synapse's last presynaptic spike to the board's `weights`.

    The chip would apply it only at the next presynaptic spike.
    """
    rule = spec.rule
    assert rule is not None
    decay_rate = network.dt / rule.tau_plus
    pre = _compute_traces(spikes[spec.source], decay_rate, rule)
    synapses = np.flatnonzero(np.isin(spec.connections.pre, pre.ids))
    last_pre = np.searchsorted(pre.ids, spec.connections.pre[synapses], "right") - 1

    # One sorted key per postsynaptic spike, so that a synapse's pending spikes are a slice.
    stride, delays = network.step_count + 2, spec.delay_steps[synapses]
    post_ids, post_steps = spikes[spec.target]
    post_keys = np.sort(post_ids * stride + post_steps)
    offsets = spec.connections.post[synapses] * np.int64(stride)
    first_steps = pre.steps[last_pre] - delays  # a spike of this step arrives at lag 0
    last_steps = np.minimum(network.step_count - delays, first_steps + _DECAY_HORIZON / decay_rate)
    starts = np.searchsorted(post_keys, offsets + np.maximum(first_steps, 0))
    counts = np.searchsorted(post_keys, offsets + last_steps, "right") - starts

    magnitudes, w_min, w_max = np.abs(weights), abs(rule.w_min), abs(rule.w_max)
    for rank in range(counts.max(initial=0)):
        active = np.flatnonzero(counts > rank)
        lags = post_keys[starts[active] + rank] - offsets[active] - first_steps[active]
        indices = last_pre[active]
        traces = np.where(lags, pre.after[indices], pre.before[indices])
        current = magnitudes[synapses[active]]
        scale = w_max - current if _is_multiplicative(rule) else w_max
        updated = current + rule.A_plus * scale * traces * np.exp(-lags * decay_rate)
        magnitudes[synapses[active]] = np.clip(updated, w_min, w_max)
    return np.copysign(magnitudes, rule.w_max)


def _validate_amplitudes(label: str, rule: StdpRule, final_magnitudes: np.ndarray) -> None:
    """The chip clamps potentiation only at `w_max` and depression only at `w_min`.

    With one negative amplitude a weight is monotonic, so its final value is its extreme.
    """
    if rule.A_plus < 0 and rule.A_minus < 0:
        raise UnsupportedError(
            f"spinnaker cannot bound the weights of {label} if both A_plus={rule.A_plus:g} and "
            f"A_minus={rule.A_minus:g} are negative. Use a simulator."
        )
    for name, bound in (("A_plus", "w_min"), ("A_minus", "w_max")):
        amplitude, limit = getattr(rule, name), getattr(rule, bound)
        if amplitude < 0 and np.isclose(final_magnitudes, abs(limit), atol=0).any():
            raise UnsupportedError(
                f"With {name}={amplitude:g}, projection {label!r} reaches {bound}={limit:g}, where "
                f"spinnaker does not clamp it. Lower the learning rate, or train on a simulator."
            )


def _is_multiplicative(rule: StdpRule) -> bool:
    return rule.weight_dependence == "MultiplicativeWeightDependence"


def _compute_traces(spikes: SpikeSchedule, decay_rate: float, rule: StdpRule) -> _Traces:
    """`decay_rate` is the time step divided by the trace's time constant."""
    order = np.lexsort((spikes.steps, spikes.ids))
    ids, steps = spikes.ids[order], spikes.steps[order]
    # In time constants, with the trains concatenated far enough apart not to interact.
    is_first = np.diff(ids, prepend=-1) != 0
    intervals = np.where(is_first, _DECAY_HORIZON, np.diff(steps, prepend=0) * decay_rate)
    if rule.timing_rule == "SpikeNearestPairRule":
        return _Traces(ids, steps, np.exp(-intervals), np.ones(len(ids)))
    times = intervals.cumsum()
    after = np.exp(np.logaddexp.accumulate(times) - times)
    return _Traces(ids, steps, after - 1, after)
