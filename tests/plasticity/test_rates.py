import numpy as np
import pytest

from snnexp.networks import RateTable
from snnexp.plasticity import Covariance, Hebb, HebbWithDecay, PostsynapticGating, PresynapticGating
from snnexp.spikes import Spikes, concatenate_spikes

SIGNS = {  # both on, only the presynaptic cell, only the postsynaptic one, neither
    "hebb": [1, 0, 0, 0],
    "hebb_decay": [1, -1, -1, -1],
    "pre_gated": [1, -1, 0, 0],
    "post_gated": [1, 0, -1, 0],
    "covariance": [1, -1, -1, 1],
}


def build_regular_spikes(*rates):
    """Return 100 ms of regular spikes at `rates` (Hz)."""
    counts = np.array(rates) // 10
    times = np.concatenate([10.0 + 10 * np.arange(count) for count in counts])
    return Spikes(np.repeat(np.arange(len(rates)), counts), times)


def repeat_episodes(n, *episodes):
    return concatenate_spikes(spikes.shifted(100 * k) for k, spikes in enumerate(episodes * n))


@pytest.mark.parametrize("backend", ["nest", "numba"])
@pytest.mark.parametrize("rule", SIGNS)
def test_weight_change_signs_match_table(rule, backend):
    result = RateTable(backend=backend, rule=rule, rates=[50.0, 0.0]).run()
    assert np.sign(result.arrays["changes"]).ravel().tolist() == SIGNS[rule]
    assert result.metrics["learned_on"] == "host"


@pytest.mark.parametrize(
    "rule, unchanged",
    [
        (HebbWithDecay(decay=0.16), [(0, 2), (1, 1), (2, 0)]),  # a product of 400 Hz²
        (PresynapticGating(threshold=0.4), [(0, 1), (1, 1), (2, 1)]),  # the target at 20 Hz
        (PostsynapticGating(threshold=0.2), [(0, 0), (0, 1), (0, 2)]),
    ],
)
def test_weights_are_constant_at_threshold_rates(rule, unchanged):
    changes = (
        RateTable(backend="numba", rule=rule, rates=[10.0, 20.0, 40.0]).run().arrays["changes"]
    )
    assert list(zip(*np.nonzero(abs(changes) < 1e-12), strict=True)) == unchanged


@pytest.mark.parametrize(
    "rule, axis",
    [
        (HebbWithDecay(decay="mean"), None),
        (PresynapticGating(threshold="mean"), 1),
        (PostsynapticGating(threshold="mean"), 0),
    ],
)
def test_mean_level_conserves_weight_sum(rule, axis):
    changes = RateTable(backend="numba", rule=rule, rates=[0.0, 5.0, 40.0]).run().arrays["changes"]
    assert changes[2, 2] > 0.05
    assert changes.sum(axis) == pytest.approx(0)


@pytest.mark.parametrize(
    "rule, drive",
    [
        (Hebb, [[0.48, 0.16], [0.24, 0.08]]),
        (HebbWithDecay, [[0.38, 0.06], [0.14, 0]]),
        (PresynapticGating, [[0.24, 0], [0.12, 0]]),
        (PostsynapticGating, [[0.3, 0.1], [0.06, 0.02]]),
    ],
)
def test_forgetting_converges_to_mean_drive(learn_from_spikes, rule, drive):
    pre, post = (
        repeat_episodes(10, build_regular_spikes(40, 20)),
        repeat_episodes(10, build_regular_spikes(30, 10)),
    )
    weights = learn_from_spikes(rule(learning_rate=40.0, forgetting=0.5), pre, post, 1000, 100)
    assert weights == pytest.approx(np.array(drive) / 0.5, abs=1e-6)


def test_covariance_rule_converges_to_covariance(learn_from_spikes):
    pre, post = np.array([[50, 10], [30, 20], [0, 60]]), np.array([[40, 0], [20, 10], [10, 50]])
    spikes = (
        repeat_episodes(200, *(build_regular_spikes(*row) for row in rates))
        for rates in (pre, post)
    )
    weights = learn_from_spikes(Covariance(learning_rate=0.2, forgetting=0.5), *spikes, 60_000, 100)
    covariance = np.cov(pre.T / 50, post.T / 50, bias=True)[:2, 2:]
    assert weights == pytest.approx(np.maximum(covariance / 0.5, 0), abs=0.005)
