"""Figures of the plasticity protocols and of the circuits that learn."""

from collections.abc import Iterator

import numpy as np

from snnexp.analysis.learning import compute_block_means, compute_onset_histogram
from snnexp.networks import Conditioning, Masquelier, RateTable, RewardedPatterns, Window
from snnexp.networks.system import Curve, Images, Plot, Result

MAX_POINTS = 1500
WEIGHT_UNIT = "Values are fractions of the maximum weight."


def build_window_figures(network: Window, result: Result) -> Iterator[Plot]:
    """Yield the measured and the analytical STDP window."""
    lags, formula = result.arrays["lags"], result.arrays["formula"]
    curves = {"measured": Curve(lags, result.arrays["changes"], "dots")}
    if not np.isnan(formula).any():
        curves["formula"] = Curve(lags, formula)
    caption = "The lag is the time from the presynaptic spike to the postsynaptic spike's arrival."
    if result.details["on_chip"]:
        caption += " At 0 the chip potentiates, and the formula is adjusted to match."
    else:
        caption += " At 0 the spikes do not pair."
    yield Plot("window", f"{caption} {WEIGHT_UNIT}", "Lag (ms)", "Weight change", curves)


def build_rate_table_figures(network: RateTable, result: Result) -> Iterator[Plot]:
    """Yield the weight change as a function of both rates."""
    columns = zip(result.arrays["post_rates"], result.arrays["changes"].T, strict=True)
    curves = {f"{hz:g} Hz": Curve(result.arrays["pre_rates"], changes) for hz, changes in columns}
    caption = f"rule={result.details['rule']}, one line per postsynaptic rate. {WEIGHT_UNIT}"
    yield Plot("rates", caption, "Presynaptic rate (Hz)", "Weight change", curves)


def build_conditioning_figures(network: Conditioning, result: Result) -> Iterator[Plot]:
    """Yield the acquisition curves and the mean weights."""
    arrays, is_paired = result.arrays, result.details["is_paired"]

    def build_curves(paired: np.ndarray, unpaired: np.ndarray) -> dict[str, Curve]:
        x = arrays["pairings"]
        return {"paired": Curve(x, paired), "unpaired": Curve(x, unpaired, "dashes")}

    curves = build_curves(arrays["paired"], arrays["unpaired"])
    caption = "Tested without the teacher and with fixed weights."
    yield Plot("acquisition", caption, "Pairings", "Fraction of tests with a response", curves)
    curves = build_curves(*(arrays["weights"][:, mask].mean(1) for mask in (is_paired, ~is_paired)))
    yield Plot("weights", WEIGHT_UNIT, "Pairings", "Mean weight", curves)


def build_reward_figures(network: RewardedPatterns, result: Result) -> Iterator[Plot | Images]:
    """Yield the learning curves, the synaptic turnover and the weights."""
    weights = result.arrays["weights"]
    ends, accuracy = compute_block_means(result.arrays["correct"], len(weights) - 1)
    _, reward = compute_block_means(result.arrays["rewards"], len(ends))
    curves = {"accuracy": Curve(ends, accuracy), "reward": Curve(ends, reward)}
    yield Plot("learning", "Training, in blocks of trials.", "Trial", "Mean", curves)
    curves = {"connected": Curve(np.r_[0, ends], (weights > 0).mean(axis=(1, 2)))}
    curves |= {name: Curve(ends, result.details[name]) for name in ("grown", "retracted")}
    caption = "Synapses with a weight above 0, and those that grew or retracted in each block."
    yield Plot("turnover", caption, "Trial", "Fraction of synapses", curves)
    caption = "Weights, with one column per input and one row per output, ordered by group."
    yield Images("weights", caption, {"Before": weights[0].T, "After": weights[-1].T})


def build_masquelier_figures(network: Masquelier, result: Result) -> Iterator[Plot]:
    """Yield the latencies, the weights, the voltage traces and the onset-aligned input rates."""
    latencies, traces = result.details["latencies"], result.details["traces"]
    points = np.array([result.arrays["spike_times"] / 1000, np.nan_to_num(latencies)])
    curves, weights = {}, result.arrays["weights"]
    for name, mask in ("in a pattern", ~np.isnan(latencies)), ("false alarm", np.isnan(latencies)):
        x, y = points[:, mask][:, :: 1 + mask.sum() // MAX_POINTS]
        curves[name] = Curve(x, y, "dots")
    caption = "Output spike times relative to the pattern onset. False alarms are plotted at 0."
    yield Plot("latency", caption, "Time (s)", "Latency (ms)", curves)

    groups = zip(("in the pattern", "others"), np.split(weights, [network.n_carriers]), strict=True)
    curves = {name: Curve(np.arange(len(group)), np.sort(group)[::-1]) for name, group in groups}
    yield Plot("weights", "The final weights, sorted.", "Afferents", "Weight", curves)

    level, length = 1.1 * network.v_thresh, network.pattern_length
    for name, (start, (_, onsets, end), potential) in zip(("start", "end"), traces, strict=False):
        bars = [np.array([[t, level], [min(t + length, end), level]]) for t in onsets]
        curves = {
            "potential": Curve(start + network.timestep * np.arange(len(potential)), potential),
            "pattern": Curve.from_paths([np.empty((0, 2)), *bars]),
            "threshold": Curve(np.array([start, end]), np.full(2, network.v_thresh), "dashes"),
        }
        caption = f"The membrane potential at the {name} of the run. Each spike resets it."
        yield Plot(f"potential_{name}", caption, "Time (ms)", "Potential", curves, wide=True)

    masks, chunk = {"strong synapses": weights > 0.5, "all": weights > -np.inf}, traces[-1].chunk
    curves = {k: Curve(*compute_onset_histogram(chunk, mask, length)) for k, mask in masks.items()}
    caption = "The mean afferent rate around the last pattern presentations."
    yield Plot("volley", caption, "Time from the onset (ms)", "Rate (Hz)", curves, wide=True)
