"""The settings that the faithful presets and the margin rule add to the receptor networks."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from snnexp import SchmukerClassifier, SpikingClassifier, preset
from snnexp.errors import InputError
from snnexp.networks.network import Trial


def test_range_response_spans_0_to_1_for_each_receptor(iris, tmp_path, monkeypatch):
    monkeypatch.setattr("snnexp.encoders.receptors.CHUNK_SIZE", 50)
    preset("schmuker_paper").initialise(iris.X_train, iris.y_train).save(tmp_path / "model.npz")
    model = SpikingClassifier.load(tmp_path / "model.npz")
    receptors = model.receptors_
    centres = receptors.centres * receptors.scale + receptors.offset
    distances = cdist(iris.X_train, centres, "cityblock")
    expected = 1 - (distances - distances.min(axis=0)) / np.ptp(distances, axis=0)
    assert model.features(iris.X_train) == pytest.approx(expected, abs=1e-6)


def test_other_responses_store_no_ranges(iris):
    model = SchmukerClassifier().initialise(iris.X_train, iris.y_train)
    with pytest.raises(InputError, match="trained with it"):
        model.set_params(response="range").features(iris.X_test)


def test_balanced_fan_in_connects_4_of_7_neurons_in_every_glomerulus_and_class(iris):
    model = preset("schmuker_paper").initialise(iris.X_train, iris.y_train)
    mask = model.state_["mask"].reshape(-1, 7, 3, 8)
    assert np.all(mask.sum(axis=1) == 4)
    assert np.all(mask == mask[:1, :, :1])
    assert len(np.unique(mask[0, :, 0], axis=1).T) > 4


def test_margin_rule_widens_the_lead_of_the_target_class(iris):
    def measure_lead(margin):
        settings = {"n_receptors": 12, "min_showings": 0, "reward": 0, "association_inhibition": 0}
        model = SchmukerClassifier(backend="numba", workers=1, margin=margin, **settings)
        model.fit(iris.X_train, iris.y_train)
        assert model.score(iris.X_test, iris.y_test) > 0.75
        responses = model.simulate(iris.X_test)
        counts = np.sort([np.bincount(r["output"].ids // 2, minlength=3) for r in responses])
        return np.mean(counts[:, -1] - counts[:, -2]) / 2

    assert measure_lead(2.0) > max(measure_lead(0.0), 1.5)


def test_diamond_preset_truncates_intervals_and_has_noise_during_the_rest(iris):
    model = preset("diamond_paper", n_receptors=5).initialise(iris.X_train, iris.y_train)
    stimulus = model.stimulus(Trial(np.eye(5)[0], 1, np.random.default_rng(0)))
    assert set(np.diff(stimulus["input"].times)) == {5}
    assert set(np.diff(stimulus["teacher"].times)) == {3}
    assert stimulus["noise"].times.max() == 117
