import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snnexp.decoders import NO_ANSWER, LabelVote, label_neurons
from snnexp.spikes import NO_SPIKES, Spikes


def compute_vote(labels, ids, times=None):
    times = np.zeros(len(ids)) if times is None else np.array(times, float)
    return LabelVote(np.array(labels))(Spikes(np.array(ids, int), times))


def test_vote_uses_the_mean_count_per_class():
    assert compute_vote([0, 0, 0, 1], [0, 1, 3]) == 1


def test_no_labelled_spike_gives_no_answer():
    assert LabelVote(np.array([0, 1]))(NO_SPIKES) == NO_ANSWER
    assert compute_vote([NO_ANSWER, NO_ANSWER], [0, 1]) == NO_ANSWER


def test_tie_is_resolved_by_mean_spike_time():
    assert compute_vote([0, 1], [1, 0], [3, 4]) == 1
    assert compute_vote([0, 1], [0, 1], [3, 3]) == NO_ANSWER


def test_neurons_without_a_unique_maximum_are_unlabelled():
    counts = np.array([[0, 2, 1, 0], [0, 2, 3, 0], [0, 1, 0, 5]])
    assert label_neurons(counts).tolist() == [NO_ANSWER, NO_ANSWER, 1, 2]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3))), st.permutations(range(3)))
def test_vote_is_equivariant_to_class_permutation(spikes, names):
    labels = np.array([0, 0, 1, 2, 2, 2])
    ids, times = [s[0] for s in spikes], [s[1] for s in spikes]
    assert (
        compute_vote(np.array(names)[labels], ids, times)
        == [*names, NO_ANSWER][compute_vote(labels, ids, times)]
    )


@pytest.mark.parametrize(
    ("ids", "times", "count", "first_spike", "rank_order"),
    [
        ([0, 2, 2], [1, 2, 3], 1, 0, 0),
        ([0, 2, 3], [1, 2, 3], 1, 0, 1),
        ([0, 2, 2, 0, 0], [1, 1, 2, 3, 4], 0, 1, NO_ANSWER),
        ([4, 2], [1, 2], 1, 1, 1),
        ([4], [1], NO_ANSWER, NO_ANSWER, NO_ANSWER),
    ],
)
def test_vote_rules_select_the_expected_class(ids, times, count, first_spike, rank_order):
    labels, spikes = np.array([0, 0, 1, 1, NO_ANSWER]), Spikes(np.array(ids), np.array(times))
    winners = [LabelVote(labels, rule)(spikes) for rule in ("count", "first_spike", "rank_order")]
    assert winners == [count, first_spike, rank_order]
