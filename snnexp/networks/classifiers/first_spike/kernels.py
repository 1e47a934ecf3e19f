"""The spike times of a layer and their gradient, computed on the host.

Times are in steps and potentials in thresholds. A spike that arrived t steps ago contributes weight
* (t / tau) * exp(1 - t / tau), as in IF_curr_exp with tau_m = tau_syn = tau. Weights and delays
have shape (source, terminal, target); spike times have shape (sample, neuron), with the value `end`
for a silent neuron. Delays that depend only on the terminal may have length 1 on the other axes.

The compiled functions write to output arguments: returning an array runs Python code, in which
Numba would turn a pending KeyboardInterrupt into a SystemError.
"""

from math import e, exp

import numba
import numpy as np

Array = np.ndarray


def compute_psp(t: Array, tau: float) -> Array:
    """Return the postsynaptic potential `t` after a spike; its peak is 1, at `t` = `tau`."""
    return np.maximum(t / tau, 0) * np.exp(1 - np.maximum(t / tau, 0))


def compute_spike_times(
    inputs: Array, weights: Array, delays: Array, tau: float, end: int
) -> tuple[Array, Array]:
    """Return the first step at which each potential reaches 1, and its slope per step."""
    shape = len(inputs), weights.shape[2]
    times, slopes = np.full(shape, end, np.int32), np.zeros(shape)
    _integrate_layer(inputs, weights, delays, tau, end, times, slopes)
    return times, slopes


@numba.njit(cache=True)
def _integrate_layer(
    inputs: Array, weights: Array, delays: Array, tau: float, end: int, times: Array, slopes: Array
) -> None:
    n_sources, n_terminals, size = weights.shape
    arrivals = np.empty((end + delays.max(), size))
    decay, gain = exp(-1 / tau), e / tau
    for sample in range(len(inputs)):
        arrivals[:] = 0
        for i in range(n_sources):
            spike_step = inputs[sample, i]
            for k in range(n_terminals if spike_step < end else 0):
                if delays.size == n_terminals:
                    arrival = np.uint64(spike_step + delays[0, k, 0])
                    for j in range(size):
                        arrivals[arrival, j] += weights[i, k, j]
                else:
                    for j in range(size):
                        arrivals[np.uint64(spike_step + delays[i, k, j]), j] += weights[i, k, j]
        for j in range(size):
            v = current = 0.0
            for step in range(end):
                v = decay * (v + gain * current)
                current *= decay
                if v >= 1:
                    times[sample, j], slopes[sample, j] = step, gain * current - v / tau
                    break
                current += arrivals[step, j]


def backpropagate(
    inputs: Array,
    weights: Array,
    delays: Array,
    tau: float,
    end: int,
    times: Array,
    d_potential: Array,
) -> tuple[Array, Array]:
    """Return the loss gradients for the weights (summed over samples) and the input times.

    `d_potential` is the gradient for each potential at `times`. Delays depend only on the terminal.
    """
    d_weights, d_inputs = np.zeros(weights.shape), np.zeros(inputs.shape)
    lags = np.arange(end + 1)
    psp = compute_psp(lags, tau)
    psp_slope = psp * (1 / np.maximum(lags, 1) - 1 / tau)
    _backpropagate(inputs, weights, delays, psp, psp_slope, times, d_potential, d_weights, d_inputs)
    return d_weights, d_inputs


@numba.njit(cache=True, fastmath=True)
def _backpropagate(
    inputs: Array,
    weights: Array,
    delays: Array,
    psp: Array,
    psp_slope: Array,
    times: Array,
    d_potential: Array,
    d_weights: Array,
    d_inputs: Array,
) -> None:
    """`psp` and `psp_slope` tabulate the kernel and its derivative for lags up to `end`."""
    (n_sources, n_terminals, size), end = weights.shape, len(psp) - 1
    for i in range(n_sources):
        for sample in range(len(inputs)):
            spike_step = inputs[sample, i]
            if spike_step < end:
                total = 0.0
                for k in range(n_terminals):
                    for j in range(size):
                        lag = np.uint64(max(times[sample, j] - spike_step - delays[0, k, 0], 0))
                        d_weights[i, k, j] += d_potential[sample, j] * psp[lag]
                        total -= d_potential[sample, j] * weights[i, k, j] * psp_slope[lag]
                d_inputs[sample, i] = total
