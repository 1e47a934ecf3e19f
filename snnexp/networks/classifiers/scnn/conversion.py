"""Layer-by-layer conversion of a rate network to a spiking network."""

from collections.abc import Callable
from math import prod

import numpy as np
from sklearn.linear_model import Ridge

from snnexp.networks.classifiers.scnn.layers import ConvLayer
from snnexp.networks.classifiers.scnn.rate_network import RateNetwork
from snnexp.networks.classifiers.scnn.settings import SpikingCNNSettings
from snnexp.networks.classifiers.scnn.spiking_network import InputCode, SpikingNetwork

# Returns the spikes per step of a network's last layer, for each calibration image.
RateProbe = Callable[[SpikingNetwork], np.ndarray]

PEAK_QUANTILE = 0.999  # defines a channel's peak value
PEAK_RATE = 3.0  # of a ReLU channel, in units of `firing_rate`
MIN_PEAK_FRACTION = 0.2  # lower bound of a channel's peak, relative to its layer's
WINNER_RATE, MEAN_RATE = 2.0, 0.5  # median winning class and mean class, in `firing_rate`
RIDGE_FACTOR = 0.3  # ridge penalty, relative to the total input variance
MAX_WINDOWS = 20_000  # regression samples per layer


def convert_network(
    network: RateNetwork,
    images: np.ndarray,
    settings: SpikingCNNSettings,
    measure: RateProbe | None,
) -> SpikingNetwork:
    """Return the spiking network, each layer refitted to its simulated input for `images`.

    If `measure` is None, the preceding layers are assumed to fire at their nominal rates.
    """
    step = settings.timestep / 1000  # s
    code, layer = _fit_input_code(network, images, settings.input_rate * step)
    spiking, spike_rates = SpikingNetwork(code, [], []), code(images)
    *hidden, scores = network.compute_preactivations(images)
    for sums, next_layer in zip(hidden, network.layers[1:], strict=True):
        activations = network.activate(sums)
        if network.curve is None:
            rate_scale = PEAK_RATE * settings.firing_rate / _compute_channel_peaks(activations)
        else:
            rate_scale = np.full(sums.shape[3], settings.firing_rate)
        gain, offset = _fit_drive_line(sums * rate_scale, activations * rate_scale, settings)
        layer = _refit_layer(layer, spike_rates, sums).apply_affine(gain * rate_scale, offset)
        spiking = _append_layer(spiking, layer, settings)
        nominal_rates = activations * rate_scale * step
        spike_rates = measure(spiking).reshape(sums.shape) if measure else nominal_rates
        layer = next_layer._replace(kernel=next_layer.kernel / (rate_scale * step)[:, None])
    output = _build_output_layer(layer, spike_rates, scores, settings)
    return _append_layer(spiking, output, settings)


def _append_layer(
    network: SpikingNetwork, layer: ConvLayer, settings: SpikingCNNSettings
) -> SpikingNetwork:
    return SpikingNetwork(network.code, [*network.layers, layer], [*network.cells, settings.cell])


def _fit_input_code(
    network: RateNetwork, images: np.ndarray, peak: float
) -> tuple[InputCode, ConvLayer]:
    """Return a code with `peak` spikes per step at the largest pixels, and the first layer."""
    values, first = network.standardise(images), network.layers[0]
    gain, signed = peak / _compute_channel_peaks(np.abs(values)), bool((values < 0).any())
    kernel = first.kernel / gain[:, None]
    kernel = np.concatenate([kernel, -kernel], axis=2) if signed else kernel
    return InputCode(network.centre, gain / network.scale, signed), first._replace(kernel=kernel)


def _compute_channel_peaks(values: np.ndarray) -> np.ndarray:
    peaks = np.quantile(values.reshape(-1, values.shape[3]), PEAK_QUANTILE, axis=0)
    return peaks.clip(min=MIN_PEAK_FRACTION * peaks.max() or values.max() or 1)


def _fit_drive_line(
    x: np.ndarray, rates: np.ndarray, settings: SpikingCNNSettings
) -> tuple[float, float]:
    """Return the least-squares gain and offset from `x` to the drive that gives `rates`."""
    rate_offset = 500 / settings.duration  # Hz; half a spike is lost at the end on average
    active = (x > 0) & (rates <= PEAK_RATE * settings.firing_rate)
    # Two anchor points keep the fit well-conditioned in a nearly silent layer.
    x, rates = (np.r_[values[active], 0, settings.firing_rate] for values in (x, rates))
    drives = settings.cell.compute_drive(rates + rate_offset, settings.timestep)
    gain, offset = np.polyfit(x, drives, 1)
    return gain, offset


def _refit_layer(layer: ConvLayer, spike_rates: np.ndarray, targets: np.ndarray) -> ConvLayer:
    """Return `layer` corrected by ridge regression to map `spike_rates` to `targets`."""
    windows, output_shape = layer.extract_windows(spike_rates), targets.shape[:3]
    flat_indices = np.random.default_rng(0).permutation(prod(output_shape))[:MAX_WINDOWS]
    indices = np.unravel_index(flat_indices, output_shape)
    inputs = windows[indices].reshape(len(flat_indices), -1)
    kernel = layer.kernel.reshape(-1, len(layer.bias))
    errors = targets[indices] - inputs @ kernel - layer.bias
    ridge = Ridge(RIDGE_FACTOR * inputs.var(axis=0).sum() or 1).fit(inputs.astype(float), errors)
    change = ridge.coef_.T.reshape(layer.kernel.shape)
    return layer._replace(kernel=layer.kernel + change, bias=layer.bias + ridge.intercept_)


def _build_output_layer(
    layer: ConvLayer, spike_rates: np.ndarray, scores: np.ndarray, settings: SpikingCNNSettings
) -> ConvLayer:
    """Return the output layer, with scores shifted so that the winning class fires.

    The neurons of a class have biases staggered by fractions of a spike, so that their mean count
    resolves differences below one spike.
    """
    arrays = layer.kernel, layer.bias, scores
    kernel, bias, scores = (values - values.mean(axis=-1, keepdims=True) for values in arrays)
    layer = _refit_layer(layer._replace(kernel=kernel, bias=bias), spike_rates, scores)
    winning_score = np.median(scores.max(axis=3)) or 1
    rate_scale = (WINNER_RATE - MEAN_RATE) * settings.firing_rate / winning_score
    copies = settings.neurons_per_class
    stagger = np.tile(np.arange(copies) / copies, len(bias)) * 1000 / settings.duration
    layer = layer._replace(kernel=layer.kernel.repeat(copies, 3), bias=layer.bias.repeat(copies))
    rates = np.linspace(0, WINNER_RATE * settings.firing_rate)
    layer = layer.apply_affine(rate_scale, MEAN_RATE * settings.firing_rate + stagger)
    return layer.apply_affine(*_fit_drive_line(rates, rates, settings))
