import json

import numpy as np
import pytest

from snnexp import SpikingClassifier, preset
from snnexp.backends.choice import Backend
from snnexp.errors import InputError
from snnexp.utils.io import open_atomic
from tests.support.stored_models import FORMAT1_MODELS

NAMES = ["diamond", "schmuker", "diehl"]


def build_classifier(name, **settings):
    return preset(name, backend="numba", min_showings=300, samples_per_build=50, **settings)


@pytest.fixture
def saved(tmp_path, iris):
    build_classifier("diamond").fit(iris.X_train, iris.y_train).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite_model(path, change):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].item())
    change(header, arrays)
    np.savez(path, **arrays | {"header": json.dumps(header)})


@pytest.mark.parametrize("name", NAMES)
def test_loaded_model_gives_same_predictions(name, iris, tmp_path):
    model = build_classifier(name, encoder="poisson", seed=4).fit(iris.X_train, iris.y_train)
    model.save(tmp_path / "model.npz")
    loaded = SpikingClassifier.load(tmp_path / "model.npz")
    assert type(loaded) is type(model)
    assert np.array_equal(loaded.predict(iris.X_test), model.predict(iris.X_test))


@pytest.mark.parametrize("name", [*NAMES, "lsm", "scnn"])
def test_format1_models_give_stored_predictions(name, monkeypatch):
    expected = np.load(FORMAT1_MODELS / "expected.npz")
    model = SpikingClassifier.load(FORMAT1_MODELS / f"{name}.npz")
    independent = model.predict(expected["X"])
    monkeypatch.setattr(Backend, "can_restart", False)  # the stored predictions are concatenated
    assert np.array_equal(model.predict(expected["X"]), expected[name])
    alone = [model.predict(sample[None])[0] for sample in expected["X"]]
    assert np.array_equal(independent, alone)


@pytest.mark.parametrize("name", NAMES)
def test_resumed_training_equals_uninterrupted_training(name, iris, tmp_path, monkeypatch):
    uninterrupted = build_classifier(name).fit(iris.X_train, iris.y_train)
    stopped, calls = build_classifier(name), []
    stimulus = type(stopped).stimulus

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 230:
            raise KeyboardInterrupt
        return stimulus(*arguments)

    monkeypatch.setattr(type(stopped), "stimulus", interrupted)
    with pytest.raises(KeyboardInterrupt):
        stopped.fit(iris.X_train, iris.y_train, tmp_path / "checkpoint.npz")
    assert SpikingClassifier.load(tmp_path / "checkpoint.npz").notes_["shown"] >= 100
    resumed = build_classifier(name).fit(iris.X_train, iris.y_train, tmp_path / "checkpoint.npz")
    assert len(calls) < 230 + 360  # it did not start again
    assert all(
        np.array_equal(value, resumed.state_[key]) for key, value in uninterrupted.state_.items()
    )
    assert np.array_equal(resumed.learning_curve_, uninterrupted.learning_curve_)


def test_checkpoint_of_another_run_is_rejected(iris, tmp_path):
    path = tmp_path / "checkpoint.npz"
    build_classifier("diamond").fit(iris.X_train, iris.y_train, path)
    with pytest.raises(InputError, match="differs in seed"):
        build_classifier("diamond", seed=1).fit(iris.X_train, iris.y_train, path)
    with pytest.raises(InputError, match="differs in data"):
        build_classifier("diamond").fit(iris.X_train + 1, iris.y_train, path)


def test_failed_write_preserves_existing_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), open_atomic(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("length", [0, 10, 0.5])
def test_truncated_file_raises_input_error(saved, length):
    data = saved.read_bytes()
    saved.write_bytes(data[: int(length if length >= 1 else length * len(data))])
    with pytest.raises(InputError, match="corrupt"):
        SpikingClassifier.load(saved)


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda header, arrays: header.update(format_version=99), "Upgrade"),
        (lambda header, arrays: header["network"].update(name="os.system"), "Unknown network"),
        (
            lambda header, arrays: arrays.update(classes=np.array([{}], object)),
            "not a snnexp model",
        ),
        (lambda header, arrays: arrays.pop("classes"), "corrupt"),
        (lambda header, arrays: arrays.pop("state.weights"), "corrupt"),
    ],
)
def test_invalid_content_raises_input_error(saved, change, message):
    rewrite_model(saved, change)
    with pytest.raises(InputError, match=message):
        SpikingClassifier.load(saved)
