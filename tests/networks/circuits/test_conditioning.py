import pytest

from snnexp.networks import Conditioning
from snnexp.plasticity import Stdp

RATE_RULES = ["hebb", "hebb_decay", "pre_gated", "post_gated", "covariance"]
WINDOWS = [Stdp(window=window) for window in ("asymmetric", "symmetric", "potentiating")]


@pytest.mark.parametrize(
    "settings",
    [
        *({"rule": rule} for rule in RATE_RULES + WINDOWS),
        {"rule": Stdp(window="anti_hebbian"), "lag": -20.0},
        pytest.param({"backend": "nest", "n_stimuli": 3}, marks=pytest.mark.needs_nest),
    ],
)
def test_only_paired_stimulus_evokes_response(settings):
    result = Conditioning(**{"backend": "numba"} | settings).run()
    assert result.metrics["response_before"] == 0
    assert result.metrics["paired_response"] >= 0.95
    assert result.metrics["unpaired_response"] <= 0.05
    assert not result.problems


@pytest.mark.parametrize(
    "settings", [{"teacher_rate": 0.0}, {"lag": -25.0}, {"rule": Stdp(window="depressing")}]
)
def test_no_learning_without_causal_teacher(settings):
    result = Conditioning(backend="numba", **settings).run()
    assert result.metrics["paired_response"] == 0
    assert "network.lag" in result.problems[0]
