from types import SimpleNamespace

import pytest

from snnexp.networks.training import compute_annealing_factor, train_online


def record_batches(trials, update, batch_size=1):
    """Return the batches that `train_online` presents to a network that echoes its input."""
    batches = []
    timeline = SimpleNamespace(show=lambda stimuli: batches.append(stimuli) or stimuli)
    train_online(timeline, trials, str.upper, update, batch_size)
    return batches


def test_train_online_passes_each_trial_with_its_response():
    pairs = []
    batches = record_batches("abc", lambda *pair: pairs.append(pair), batch_size=2)
    assert batches == [["A", "B"], ["C"]]
    assert pairs == [("a", "A"), ("b", "B"), ("c", "C")]


def test_train_online_presents_returned_trial_before_next_one():
    batches = record_batches("ab", lambda trial, response: {"a": "x", "x": "y"}.get(trial))
    assert batches == [["A"], ["X"], ["Y"], ["B"]]


@pytest.mark.parametrize(
    ("progress", "warm_up", "expected"), [(0, 0, 1), (0.5, 0, 0.5), (1, 0, 0), (0.5, 1, 0.25)]
)
def test_annealing_factor_is_warm_up_times_cosine(progress, warm_up, expected):
    assert compute_annealing_factor(progress, warm_up) == pytest.approx(expected)
