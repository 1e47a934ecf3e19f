"""Loading the model that `model=` names, and the data set that belongs to it."""

import logging
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from snnexp.backends.choice import Backend, Numba
from snnexp.component import Component
from snnexp.datasets import Dataset
from snnexp.datasets.samples import Schema
from snnexp.encoders import Encoder
from snnexp.errors import InputError, SnnexpError
from snnexp.networks import SpikingClassifier
from snnexp.networks.serialization import read_model
from snnexp.plasticity import Rule
from snnexp.tasks.config import build_component, build_run_settings, find_class, to_dict
from snnexp.tasks.origins import Origin
from snnexp.tasks.task import Job
from snnexp.tasks.validation import validate_accepts_rule

logger = logging.getLogger(__name__)


def load_model(job: Job) -> SpikingClassifier:
    """Return the saved model with the explicit settings applied, and with `notes_["schema"]`."""
    path = Path(str(job.config.model)).expanduser()
    selected = find_class(SpikingClassifier, job.config.network)
    network = read_model(path)[0].get("network", {})
    _validate_imported(SpikingClassifier, network)
    settings = network.get("settings", {})
    if "network" in job.origins and network.get("name") not in (None, selected.name):
        raise InputError(f"{path} holds the network '{network['name']}', not '{selected.name}'.")
    network_changes = _find_network_changes(job, settings)
    if "path" in network_changes:
        raise InputError(f"{path} does not read network.path again. Omit that, or fit a new model.")
    changes = network_changes | build_run_settings(job.config)
    if "encoder" not in changes:
        _validate_imported(Encoder, settings.get("encoder"))
    if "rule" in job.config:  # it only serves to import a user's class
        validate_accepts_rule(SpikingClassifier.choices.get(network.get("name"), selected))
        _validate_same_rule(job, changes.pop("rule"), settings.get("rule"))
    if isinstance(settings.get("rule"), dict):
        _validate_imported(Rule, settings["rule"])
    model = SpikingClassifier.load(path, **changes)
    if keys := " or ".join(f"network.{key}" for key in network_changes):
        _validate_build(model, keys)
        if job.config.task != "fit":
            logger.warning(
                "The model is not trained again, so a change of %s affects only testing.", keys
            )
    # A model saved from Python has no schema. Its column names move there, as tasks pass arrays.
    features = [{"name": name} for name in model.__dict__.pop("feature_names_in_", [])]
    schema = {"shape": [*model.sample_shape_], "classes": model.classes_.tolist()}
    model.notes_["schema"] = schema | {"features": features} | (model.notes_.get("schema") or {})
    return model


def build_model_dataset(job: Job, model: SpikingClassifier) -> Dataset:
    """Return the model's own data set and split, changed only by the explicit settings.

    A model that was tuned on a validation fold is scored on the test split.
    """
    saved, selected = model.notes_.get("dataset"), find_class(Dataset, job.config.dataset)
    if saved is None or ("dataset" in job.origins and selected.name != saved["name"]):
        return build_component(Dataset, job.config.dataset)
    _validate_imported(Dataset, saved)
    changes: dict[str, Any] = {"validate": False, "allow_out_of_range": False}
    if "dataset.path" in job.origins and "label_path" in saved["settings"]:
        changes["label_path"] = None  # the labels of the training file
    changes |= _get_explicit_settings(job, "dataset", *Origin)
    return Dataset.from_config(saved | {"settings": saved["settings"] | changes})


def list_column_names(schema: Schema) -> list[str]:
    """Return the name of each column of the prepared samples; none unless they are table rows."""
    names = []
    for feature in schema.get("features", []):
        suffixes = [f"={category}" for category in feature.get("categories", [])]
        names += [feature["name"] + suffix for suffix in suffixes or [""]]
    return names


def validate_input_range(model: SpikingClassifier, dataset: Dataset, X: np.ndarray) -> None:
    """Reject samples `X` with a column that is far from the saved model's training range."""
    if model.input_range_ is None:
        logger.warning("The model has no record of its training range, so units are not checked.")
    elif not dataset.allow_out_of_range:
        advice = " If they are correct, add dataset.allow_out_of_range=true."
        model.input_range_.validate_columns(X, list_column_names(model.notes_["schema"]), advice)


def _validate_imported(base: type[Component], saved: Any) -> None:
    """A model file only names its components; it cannot make snnexp import code."""
    name = saved.get("name") if isinstance(saved, dict) else saved
    if name is not None and name not in base.choices:
        raise InputError(
            f"The model was made with a {base.group} of your own, '{name}'. Run the command in "
            f"the directory that has its code, and select it as in training: {base.group}=NAME."
        )


def _validate_same_rule(job: Job, rule: Rule, saved: Any) -> None:
    name, settings = (saved["name"], saved["settings"]) if isinstance(saved, dict) else (saved, {})
    explicit = _get_explicit_settings(job, "rule", Origin.FILE, Origin.OVERRIDE)
    if rule.name != name or any(value != settings.get(key) for key, value in explicit.items()):
        raise InputError(
            f"The model has already learned, with rule={name}. To change the rule or its "
            "settings, train a new model: remove task= and model=."
        )


def _find_network_changes(job: Job, saved: dict[str, Any]) -> dict[str, Any]:
    """Return the explicit network settings that differ from the model's.

    The file of a user's class must be selected to import the class, so its settings are defaults.
    """
    for key, value in _get_explicit_settings(job, "network", Origin.PRESET).items():
        if value != saved.get(key, value):
            raise InputError(
                f"The preset sets network.{key}={value}, but the model has {saved[key]}. Set "
                f"network.{key} explicitly, or remove the preset to keep the model's settings."
            )
    explicit = _get_explicit_settings(job, "network", Origin.FILE, Origin.OVERRIDE)
    return {key: value for key, value in explicit.items() if value != saved.get(key)}


def _validate_build(model: SpikingClassifier, changed_keys: str) -> None:
    """Reject a change, such as a population's size, that the saved arrays do not fit."""
    probe = deepcopy(model)
    if not Backend.from_config(model.backend).parallel:  # no board is contacted for a check
        probe.set_params(backend=Numba())
    probe.validate_backend(learning=False)
    try:
        with probe.timeline(learning=False, record=[probe.output]):
            pass
    except SnnexpError:
        raise
    except (AssertionError, ValueError, LookupError) as error:
        raise InputError(
            f"The saved weights do not fit the change of {changed_keys}. "
            "Keep the model's value, or train a new model."
        ) from error


def _get_explicit_settings(job: Job, group: str, *origins: Origin) -> dict[str, Any]:
    settings = to_dict(job.config[group]).items()
    return {key: value for key, value in settings if job.origins.get(f"{group}.{key}") in origins}
