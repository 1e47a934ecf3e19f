import subprocess
import sys
from copy import copy
from importlib import import_module

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from snnexp import SpikingClassifier, preset
from snnexp.backends.choice import Numba
from snnexp.datasets import Iris
from snnexp.errors import InputError, SnnexpError
from snnexp.networks.classifiers.scnn import training
from snnexp.networks.classifiers.scnn.augmentation import augment_images

NO_AUGMENTATION = {"shift": 0.0, "rotation": 0.0, "zoom": 0.0}


def test_spiking_predictions_match_rate_network(model, digits):
    spiking, rates = model.predict(digits.X_test), model.predict_rates(digits.X_test)
    assert np.mean(spiking == digits.y_test) > 0.9
    assert np.mean(spiking == rates) > 0.93
    assert np.mean(model.predict_rates(digits.X_test, baseline=True) == digits.y_test) > 0.9
    assert model.baseline_.curve is None is not model.cnn_.curve


def test_predictions_are_insensitive_to_rest(model, digits):
    """The default rest leaves 2 % of each potential, which can tip a close call."""
    X, rested = digits.X_test[:100], copy(model).set_params(rest=200.0)
    assert_array_equal(rested.predict(X), rested.predict(X[::-1])[::-1])
    assert np.mean(model.predict(X) == rested.predict(X)) >= 0.95


@pytest.mark.parametrize("backend", ["nest", "brian2"])
def test_simulators_produce_identical_spikes(model, digits, backend, monkeypatch):
    monkeypatch.setitem(import_module("brian2").prefs, "codegen.target", "numpy")  # no compiling
    actual, reference = (
        list(copy(model).set_params(backend=b).simulate(digits.X_test[:4], record=None))
        for b in (Numba(precision="float64"), backend)
    )
    for label in model.spiking_.labels():
        for one, other in zip(actual, reference, strict=True):
            assert len(one[label].ids)
            assert_allclose(one[label], other[label])


def test_saved_model_evaluates_without_pytorch(model, digits, tmp_path):
    model.save(tmp_path / "model.npz")
    loaded = SpikingClassifier.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict(digits.X_test), model.predict(digits.X_test))
    script = (
        "import sys; from snnexp.tasks.cli import main; main(); "
        "assert not {'torch', 'nir'} & set(sys.modules)"
    )
    words = [
        "task=evaluate",
        "model=model.npz",
        "backend=numba",
        "dataset.n_test=20",
        "report=false",
    ]
    done = subprocess.run([sys.executable, "-c", script, *words], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"non-spiking control (the rate network before conversion)" in done.stdout.lower()


def test_changed_conversion_setting_requires_calibration(model, digits):
    finer = copy(model).set_params(timestep=0.5)
    with pytest.raises(InputError, match=r"converted with network\.timestep=1\."):
        finer.predict(digits.X_test)
    assert finer.calibrate(digits.X_train).score(digits.X_test[:100], digits.y_test[:100]) > 0.88


def test_training_without_pytorch_names_the_extra(build_classifier, tiles, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, training.__name__)
    with pytest.raises(SnnexpError, match=r"pip install '.\[deep\]'"):
        build_classifier().fit(*tiles)


def test_colour_images_use_signed_code_and_are_deterministic(build_classifier, tiles):
    X, y = tiles
    first = build_classifier(layers="conv4-pool", flips=True, stain=0.1, baseline=False, epochs=20)
    before = torch.get_rng_state()
    first.fit(X[:180], y[:180])
    assert torch.equal(torch.get_rng_state(), before)
    assert first.spiking_.code.signed
    assert first.score(X[180:], y[180:]) > 0.9
    again, other = (clone(first).set_params(seed=s).fit(X[:180], y[:180]) for s in (0, 1))
    assert_array_equal(again.state_["spiking.1.kernel"], first.state_["spiking.1.kernel"])
    assert not np.allclose(other.state_["spiking.1.kernel"], first.state_["spiking.1.kernel"])


def test_learns_feature_rows(build_classifier):
    iris = Iris().load()
    model = build_classifier(layers="dense32", epochs=30, activation="relu").fit(
        iris.X_train, iris.y_train
    )
    assert model.score(iris.X_test, iris.y_test) >= 0.9
    assert model.baseline_ is None


def test_early_stopping_restores_best_epoch(build_classifier, tiles):
    X, y = tiles[0], np.random.default_rng(0).permutation(240) % 2  # nothing to learn
    settings = {"layers": "dense64", "anneal": False, "label_smoothing": 0.0, "baseline": False}
    model = build_classifier(epochs=100, patience=3, **settings, **NO_AUGMENTATION).fit_rates(X, y)
    losses = model.state_["cnn.history"][:, 0]
    assert len(losses) == losses.argmin() + 4 < 100
    held = training.sample_validation_mask(model, y)
    scores = torch.tensor([*model.cnn_.compute_preactivations(X[held])][-1]).flatten(1)
    loss = torch.nn.functional.cross_entropy(scores, torch.tensor(y[held]))
    assert loss.item() == pytest.approx(losses.min(), abs=1e-3)


def test_checkpoint_skips_trained_rate_networks(build_classifier, tiles, tmp_path, monkeypatch):
    first = build_classifier(layers="conv4-pool", epochs=np.int64(1)).fit(
        *tiles, checkpoint=tmp_path / "c.npz"
    )
    monkeypatch.delattr(training, "train")
    resumed = clone(first).fit(*tiles, checkpoint=tmp_path / "c.npz")
    assert_array_equal(resumed.state_["spiking.1.bias"], first.state_["spiking.1.bias"])
    with pytest.raises(InputError, match="differs in noise"):
        clone(first).set_params(noise=5.0).fit(*tiles, checkpoint=tmp_path / "c.npz")


def test_flips_give_eight_symmetries_without_blur(build_classifier):
    torch.manual_seed(0)
    image = torch.arange(16.0).view(1, 1, 4, 4)
    shown = augment_images(
        image.repeat(200, 1, 1, 1), build_classifier(flips=True, **NO_AUGMENTATION)
    )
    assert_allclose(shown, shown.round(), atol=1e-4)
    turns = [side.rot90(k, (2, 3)) for side in (image, image.flip(3)) for k in range(4)]
    assert torch.equal(shown.round().unique(dim=0), torch.cat(turns).unique(dim=0))


def test_thesis_preset_layer_sizes(digits):
    model = preset("scnn_thesis").initialise(digits.X_train[:100], digits.y_train[:100])
    assert [len(layer.bias) for layer in model.cnn_.layers] == [32, 64, 128, 10]
    assert [layer.pool for layer in model.cnn_.layers] == [(1, 1), (1, 1), (2, 2), (2, 2)]


def test_parameter_count_matches_nengo_example(build_classifier, digits):
    model = build_classifier(layers="conv32p0-conv64p0-pool2-conv128p0-pool2", n_calibration=2)
    cnn = model.initialise(digits.X_train[:50], digits.y_train[:50]).cnn_
    assert sum(layer.kernel.size + layer.bias.size for layer in cnn.layers) == 124_682
    expected = 9 * (26**2 * 32 + 24**2 * 32 * 64 + 10**2 * 64 * 128) + 5**2 * 128 * 10
    assert cnn.count_multiply_adds((28, 28, 1)) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layers": "conv8-maxpool2"}, "'maxpool2', which is not a layer"),
        ({"layers": "conv0"}, "'conv0', which is not a layer"),
        ({"layers": "dense8-conv8"}, "after a dense layer"),
        ({"layers": "conv8k11p0"}, "too small for these layers"),
        ({"layers": "dense99999-dense99999"}, "the limit is"),
        ({"encoder": "latency"}, "its layers read rates"),
        ({"rate": 600.0}, "network.rate must be at most 500"),
        ({"diseased": ["adenomma"]}, "Did you mean 'adenoma'"),
        ({"optimiser": "sgd", "learning_rate": 1e30, "activation": "relu"}, "diverged"),
    ],
)
def test_invalid_settings_raise_input_error(build_classifier, tiles, changes, message):
    with pytest.raises(InputError, match=message):
        build_classifier(**changes).fit(*tiles)
