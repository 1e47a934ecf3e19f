import numpy as np
import pytest

from snnexp.analysis.comparison import (
    BackendRun,
    compare_layers,
    compare_weights,
    compute_agreement,
    compute_overlap,
)
from snnexp.datasets import Split
from snnexp.networks.system import Layer
from snnexp.spikes import NO_SPIKES, Spikes

X, Y = np.array([[0, 0], [3, 1]]), np.array(["b", "a"])


@pytest.mark.parametrize("size", [1, 4, 100])
def test_distances_of_a_shifted_spike_match_closed_forms(size):
    """Three quarters of the neurons, rounded up, fire 2 ms late."""
    is_shifted = np.arange(size) % 4 < 3
    on_time = Spikes(np.arange(size), np.full(size, 10.0))
    late = Spikes(on_time.ids, on_time.times + 2 * is_shifted)
    assert compare_layers(Layer(size, on_time), Layer(size, late), 100.0, 1.0) == pytest.approx(
        {
            "shared": 1 - is_shifted.mean(),
            "van_rossum": is_shifted.mean() * np.sqrt(2 * (1 - np.exp(-2 / 10))),
            "victor_purpura": is_shifted.mean() * 2 / 10,
        }
    )


def test_missing_spike_has_distance_one_and_empty_trains_zero():
    one, empty = Layer(1, Spikes(np.array([0]), np.array([5.0]))), Layer(1, NO_SPIKES)
    assert list(compare_layers(one, empty, 9.0, 1.0).values()) == pytest.approx([0, 1, 1])
    assert list(compare_layers(empty, empty, 9.0, 1.0).values()) == [1, 0, 0]


def test_first_divergence_is_the_earliest_unmatched_spike(relay):
    data = Split(X, Y, X, Y)
    early, late = (BackendRun.from_model(f"{d:g} ms", relay(delay=d), data) for d in (1.0, 3.0))
    agreement = compute_agreement(late, early)
    expected = {"sample": 1, "time": 11.0, "layer": "output", "neuron": 0, "only_on": "1 ms"}
    assert agreement["first_parting"] == expected
    assert (agreement["predictions"], agreement["output_spikes"]) == (1, 0.5)
    assert compute_agreement(early, early)["first_parting"] is None


def test_weight_differences_are_fractions_of_the_largest_weight(relay):
    a, b = relay(), relay()
    assert compare_weights(a, b) == {}
    a.state_["weights"], b.state_["weights"] = np.array([[4.0, 1.0]]), np.array([[4.0, 2.0]])
    assert compare_weights(a, b) == {"mean": 0.125, "largest": 0.25}


def test_overlap_weights_layers_by_spike_count():
    common = Layer(3, Spikes(np.arange(3), np.full(3, 5.0)))
    early, late = (Layer(1, Spikes(np.array([0]), np.array([time]))) for time in (1.0, 2.0))
    assert compute_overlap({"a": common, "b": early}, {"a": common, "b": late}, 1.0) == 0.75
    assert compute_overlap({"a": Layer(1, NO_SPIKES)}, {"a": Layer(1, NO_SPIKES)}, 1.0) == 1
