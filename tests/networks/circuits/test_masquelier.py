import json
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from snnexp.backends.choice import Backend
from snnexp.decoders.detection import score_detection
from snnexp.errors import InputError, UnsupportedError
from snnexp.networks import Masquelier
from snnexp.networks.hidden_pattern import Chunk, HiddenPattern
from snnexp.report.pages.systems import add_figures
from snnexp.spikes import NO_SPIKES, Spikes, build_single_spike, concatenate_spikes, get_step_events


def generate_input(duration, **settings):
    chunks = list(
        HiddenPattern(**settings).generate_chunks(duration, 0.1, np.random.default_rng(0))
    )
    return (
        concatenate_spikes(c.spikes for c in chunks),
        np.hstack([c.onsets for c in chunks]),
        chunks,
    )


def test_input_rates_match_paper_and_are_independent_of_pattern():
    (ids, times), _, _ = generate_input(10_000)
    assert len(ids) / 2000 / 10 == pytest.approx(64, abs=1)
    assert np.histogram(times, 1000)[0].std() / 2000 / 0.01 < 2.5  # Hz, in bins of 10 ms
    (ids, times), _, _ = generate_input(2000, noise_rate=0.0, pattern_frequency=1e-9)
    assert len(ids) / 2000 / 2 == pytest.approx(54, abs=1)
    assert max(np.diff(times[ids == i]).max() for i in range(50)) < 51.1


@pytest.mark.parametrize("frequency", [0.1, 0.25, 0.5])
def test_pattern_frequency_is_met_without_consecutive_patterns(frequency):
    _, onsets, _ = generate_input(200_000, n_afferents=10, pattern_frequency=frequency)
    assert 50 * len(onsets) / 200_000 == pytest.approx(frequency, abs=0.015)
    assert np.diff(onsets).min() == 100


def test_only_carrier_afferents_repeat():
    spikes, onsets, _ = generate_input(3000, n_afferents=200, jitter=0.0, noise_rate=0.0)
    copies = [
        get_step_events(spikes.between(t + 0.05, t + 50.05).shifted(-t), 0.1) for t in onsets[:-1]
    ]
    common = set.intersection(*copies)
    assert len(common) > 200
    assert common == {(step, i) for step, i in copies[0] if i < 100}


@pytest.mark.parametrize(("length", "jitter"), [(50, 1.0), (70, 20.0), (499, 0.0)])
def test_chunks_are_contiguous_without_duplicate_spikes(length, jitter):
    spikes, _, chunks = generate_input(4000, n_afferents=50, pattern_length=length, jitter=jitter)
    assert len(get_step_events(spikes, 0.1)) == len(spikes.ids)
    for start, chunk in zip([0, *(c.end for c in chunks)], chunks, strict=False):
        assert start + 0.05 < chunk.spikes.times.min() < chunk.spikes.times.max() < chunk.end + 0.05
    assert chunks[-1].end == 4000


def test_memory_is_independent_of_duration():
    def measure_peak_memory(seconds):
        tracemalloc.start()
        Masquelier(backend="numba", seconds=seconds).run()
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    Masquelier(backend="numba", seconds=3).run()  # compiles
    assert measure_peak_memory(30) < 1.1 * measure_peak_memory(4)


def test_unit_weight_psp_matches_paper_kernel():
    network = Masquelier(backend="numba", initial_weight=1.0)
    result = network.run([Chunk(build_single_spike(1.0), np.empty(0), 50.0)])
    figures = add_figures(network, result).figures
    t, potential, _ = figures[2].curves["potential"]
    t = np.maximum(t - 1.1, 0)
    kernel = np.exp(-t / 10) - np.exp(-t / 2.5)
    assert_allclose(potential, kernel / kernel.max(), atol=1e-4)


def test_detection_scores_match_worked_example():
    onsets = np.array([0.0, 100.0, 200.0, 300.0, 380.0])  # the first and the last are not scored
    times = np.array([5.0, 60.0, 104.0, 110.0, 170.0, 304.0, 390.0])
    assert score_detection(times, onsets, 50, 90, 400) == {
        "success": False,
        "hit_rate": 2 / 3,
        "false_alarms": 1,
        "latency_ms": 6.0,
        "f1": 4 / 6,
        "patterns": 3,
    }
    assert score_detection(onsets + 9.9, onsets, 50, 90, 400)["success"]
    assert not score_detection(onsets + 10, onsets, 50, 90, 400)["success"]
    assert not score_detection(np.r_[onsets + 1, 499], onsets, 50, 90, 500)["success"]
    assert score_detection(np.empty(0), onsets, 50, 90, 400)["latency_ms"] is None


def test_neuron_learns_pattern():
    result = Masquelier(backend="numba").run()
    assert result.metrics["success"]
    assert result.metrics["strong_outside_pattern"] <= 2
    assert not result.problems


def test_time_to_selectivity_matches_paper():
    runs = [Masquelier(backend="numba", threshold=0.25, seconds=20, seed=k).run() for k in range(5)]
    times = [run.metrics["last_false_alarm_seconds"] for run in runs]
    assert np.median(times) == pytest.approx(13.5, abs=1.5)


@pytest.mark.parametrize("pairing", ["all", "nearest"])
def test_other_pairing_schemes_fail_as_published(pairing):
    result = Masquelier(backend="numba", pairing=pairing, seconds=45).run()
    assert result.metrics["f1"] < 0.5
    assert "network.pairing=restricted" in result.problems[0]


@pytest.mark.needs_nest
def test_nest_matches_numba_spikes_and_weights():
    exact = Backend.from_config({"name": "numba", "settings": {"precision": "float64"}})
    actual, reference = (Masquelier(backend=b, seconds=3).run().arrays for b in (exact, "nest"))
    assert len(actual["spike_times"]) > 100
    assert_array_equal(actual["spike_times"], reference["spike_times"])
    assert_allclose(actual["weights"], reference["weights"], atol=1e-9)


def test_invalid_settings_and_chunks_are_rejected():
    with pytest.raises(UnsupportedError, match=r"SpikeRestrictedPairRule.*backend=nest"):
        Masquelier(backend="spinnaker").run()
    with pytest.raises(InputError, match="pattern_share"):
        Masquelier(backend="numba", pattern_share=1e-5).run()
    with pytest.raises(InputError, match="no chunks"):
        Masquelier(backend="numba").run([])
    with pytest.raises(InputError, match="after 50 ms, not 50"):
        Masquelier(backend="numba").run([Chunk(NO_SPIKES, np.empty(0), 50.0)] * 2)
    with pytest.raises(InputError):
        Masquelier(backend="numba").run([Chunk(Spikes(np.r_[2000], np.r_[1.0]), np.empty(0), 9)])


def test_cli_reports_silent_neuron(cli):
    directory = cli(
        "network=masquelier", "backend=numba", "network.seconds=3", "network.threshold=9"
    )
    metrics = json.loads((directory / "metrics.json").read_text())
    assert (metrics["success"], metrics["latency_ms"]) == (False, None)
    assert "network.threshold" in (directory / "report.html").read_text()


def test_array_input_is_rejected():
    with pytest.raises(InputError, match="Chunks"):
        Masquelier(backend="numba").run(np.zeros((3, 2)))
