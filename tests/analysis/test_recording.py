import numpy as np

from snnexp.analysis.recording import Recording


def test_recording_has_rates_and_reached_layers(relay):
    recording = Recording.from_model(relay(), np.array([[0, 0], [3, 1]]))
    assert recording.compute_rates("output").tolist() == [30, 10]
    assert recording.reached == {"output", "listeners"}
    assert Recording.from_model(relay(), np.array([[0, 1]])).reached == {"output"}
