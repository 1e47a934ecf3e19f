"""Every Python name and setting that the manual of version 0.1.0 shows still exists."""

import inspect
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from hydra import compose, initialize_config_module

import snnexp

DIRECTORY = Path(__file__).parent


def read_documented_names():
    """Return a dict from each owner's dotted path to its `NAME` and `NAME(PARAMETERS)` entries."""
    entries_by_owner = {}
    for line in (DIRECTORY / "documented_names.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            pattern, entries = line.split(": ")
            prefix, variants, suffix = re.fullmatch(r"([^{]*)\{?([^}]*)\}?(.*)", pattern).groups()
            for variant in variants.split(","):
                entries_by_owner.setdefault(prefix + variant + suffix, []).extend(entries.split())
    return entries_by_owner


NAMES = read_documented_names()
SETTINGS = yaml.safe_load((DIRECTORY / "documented_settings.yaml").read_text())


@pytest.mark.parametrize("owner_path", NAMES)
def test_documented_names_and_parameters_exist(owner_path):
    owner = pkgutil.resolve_name(owner_path)
    for entry in NAMES[owner_path]:
        name, _, parameters = entry.rstrip(")").partition("(")
        member = getattr(owner, name)
        if parameters:
            positional, _, keywords = (re.findall(r"\w+", s) for s in parameters.partition("*"))
            actual = [key for key in inspect.signature(member).parameters if key != "self"]
            assert actual[: len(positional)] == positional, entry
            assert set(keywords) <= set(actual), entry


@pytest.mark.parametrize("group", SETTINGS)
def test_documented_choices_and_settings_exist(group):
    snnexp.preset("diamond")  # registers the choices with Hydra
    with initialize_config_module("snnexp.configs", version_base=None):
        for choice, keys in SETTINGS[group].items():
            actual = compose("config", [f"{group}={choice}"])[group]
            assert set(keys.split()) <= set(actual), choice


def test_fitted_classifier_has_documented_attributes():
    model = snnexp.SpikePropClassifier(backend="numba", epochs=1, min_showings=0)
    model.fit(np.eye(4), [0, 0, 1, 1])
    assert model.classes_.tolist() == [0, 1]
    assert model.no_answer_ == -1
    assert model.encoder_.gain(100.0, 40.0) > 0
    assert {"hidden.weights", "hidden.delays", "output.weights", "output.delays"} <= {*model.state_}
