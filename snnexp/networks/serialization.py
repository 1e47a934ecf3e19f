"""model.npz: plain arrays and a JSON header. Checkpoints have the same format."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from snnexp.backends.choice import Backend
from snnexp.encoders import Encoder
from snnexp.errors import InputError
from snnexp.networks.input_range import InputRange
from snnexp.networks.network import Network, TrainingHistory
from snnexp.plasticity import Rule
from snnexp.utils.io import open_atomic

FORMAT_VERSION = 2

Model = TypeVar("Model", bound=Network)


def write_model(path: Path, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Atomically write `header`, the format version and `arrays` to `path`."""
    text = json.dumps({"format_version": FORMAT_VERSION, "arrays": list(arrays), **header})
    with open_atomic(path) as file:
        np.savez(file, header=np.array(text), allow_pickle=False, **arrays)


def read_model(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header and arrays stored at `path`, migrated to the current format."""
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
            arrays = dict(file)
        header = json.loads(arrays.pop("header").item())
        version = int(header["format_version"])
        arrays = {name: arrays[name] for name in header["arrays"]}
    except (zipfile.BadZipFile, zlib.error, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is corrupt, or not a snnexp model ({error}).") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, newer than this snnexp's {FORMAT_VERSION}. Upgrade it."
        )
    if version == 1:  # connectors with no `rng` used PyNN's constant seed
        header["seeds_connectors"] = False
    return header, arrays


def save_model(model: Network, path: Path, notes: dict[str, Any]) -> None:
    """Write the settings and state of a fitted model, with JSON-serializable `notes`."""
    header = {
        "network": model.to_config(),
        "sample_shape": model.sample_shape_,
        "feature_names": list(getattr(model, "feature_names_in_", [])),
        "notes": model.notes_ | notes,
        "seeds_connectors": model.seeds_connectors_,
        "history": model.history_,
        "stored_projections": sorted(model.stored_projections_),
        "temperature": model.temperature_,
    }
    state = {f"state.{key}": value for key, value in model.state_.items()}
    arrays = {"classes": model.classes_, "learning_curve": model.learning_curve_, **state}
    if model.input_range_:
        arrays["input_range"] = np.array(model.input_range_)
    write_model(path, header, arrays)


def load_model(cls: type[Model], path: Path, changes: dict[str, Any]) -> Model:
    """Return the model stored at `path`, with the settings in `changes` overridden."""
    header, arrays = read_model(path)
    try:
        name, settings = header["network"]["name"], header["network"]["settings"]
        for key, group in (("backend", Backend), ("encoder", Encoder)):
            settings[key] = changes.pop(key, None) or group.from_config(settings[key])
        if isinstance(settings.get("rule"), dict):
            settings["rule"] = Rule.from_config(settings["rule"])
        model = cls.from_config({"name": name, "settings": settings | changes})
        model.set_training_results(arrays["classes"], arrays["learning_curve"])
        model.set_input_metadata(header["sample_shape"], header["notes"])
        model.seeds_connectors_ = bool(header["seeds_connectors"])
        model.history_ = TrainingHistory(*header.get("history") or _estimate_history(model))
        model.stored_projections_.update(header.get("stored_projections", ()))
        model.set_temperature(header.get("temperature"))
        model.input_range_ = InputRange(*arrays["input_range"]) if "input_range" in arrays else None
        if header["feature_names"]:
            vars(model)["feature_names_in_"] = np.array(header["feature_names"], object)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is corrupt: missing or invalid header entry {error}.") from error
    model.start({k.removeprefix("state."): v for k, v in arrays.items() if "state." in k})
    return model


def _estimate_history(model: Network) -> tuple[int, int]:
    """Return the epochs and presentations of a file that does not record them."""
    sample_count = model.notes_.get("n_train") or 0
    epochs = model.compute_epoch_count(sample_count) if sample_count else model.epochs
    return epochs, int(model.learning_curve_[:, 0].max(initial=epochs * sample_count))


def restore_checkpoint(model: Network, path: Path, config: dict[str, Any]) -> int:
    """Load the checkpoint of the training `config` into `model`; return its presentation count."""
    saved = load_model(type(model), path, {})
    # Settings that are newer than the checkpoint had their defaults.
    saved_config = saved.to_config()["settings"] | saved.notes_.get("recipe", {})
    if changed := [key for key in config if saved_config.get(key) != config[key]]:
        raise InputError(f"{path} is from another run: it differs in {changed[0]}.")
    model.start(saved.state_)
    model.learning_curve_, model.seeds_connectors_ = saved.learning_curve_, saved.seeds_connectors_
    model.set_temperature(saved.temperature_)
    return int(saved.notes_["shown"])
