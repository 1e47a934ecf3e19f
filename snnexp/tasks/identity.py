"""A run's identity: its config with components identified by name, input hashes and versions."""

import json
import platform
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from snnexp.errors import InputError
from snnexp.tasks.config import GROUPS, find_class, get_defaults, to_dict

# Format 1 stored `_target_`. This file maps its class names to component names, and never changes.
FORMAT1_NAMES = Path(__file__).with_name("format1_names.json")
PACKAGES = "snnexp pynn nest-simulator brian2 numba spynnaker numpy neo elephant scikit-learn"


def get_version(package: str) -> str | None:
    """Return the installed version of `package`, or None."""
    return next((distribution.version for distribution in distributions(name=package)), None)


def get_versions() -> dict[str, Any]:
    """Return the content of versions.json."""
    versions = {name: version for name in PACKAGES.split() if (version := get_version(name))}
    return {"python": platform.python_version(), **versions}


def replace_targets(config: dict[str, Any]) -> dict[str, Any]:
    """Return a JSON copy of `config` with each `_target_` replaced by the component's `name`."""
    config = json.loads(json.dumps(config))
    for group, base in GROUPS.items():
        if "_target_" in (section := config.get(group) or {}):
            config[group] = {"name": find_class(base, section).name, **section}
            del config[group]["_target_"]
    return config


def find_config_differences(directory: Path, config: dict[str, Any]) -> list[str]:
    """Return the keys in which the stored config differs from `config`, except core counts."""
    stored = to_dict(OmegaConf.load(directory / "config.yaml"), resolve=False)
    if not isinstance(stored, dict):
        raise InputError(f"{directory / 'config.yaml'} is corrupt.")
    for group, base in GROUPS.items():
        section, current = stored.get(group), config.get(group)
        if not section or not current:
            continue
        if target := section.pop("_target_", None):
            section["name"] = _get_format1_name(group, target, current["name"])
        if section.get("name") == current["name"] and "settings" not in current:
            # Settings that were added since had their defaults; removed ones have no effect.
            known = json.loads(json.dumps(get_defaults(base.choices[current["name"]]))) | section
            stored[group] = {key: known.get(key) for key in current}
    keys = find_differences(stored, config)
    return [key for key in keys if key.split(".")[-1] != "workers" and key != "backend.threads"]


def find_differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Return the dotted keys whose values differ between two nested dictionaries."""
    keys = []
    for key in new | old:
        old_value, new_value = old.get(key), new.get(key)
        if isinstance(old_value, dict) and isinstance(new_value, dict):
            keys += [f"{key}.{inner}" for inner in find_differences(old_value, new_value)]
        elif old_value != new_value:
            keys.append(key)
    return keys


def _get_format1_name(group: str, target: str, current_name: str) -> str | None:
    """Nothing is imported: the module may have moved, and a stored file must not run code."""
    class_name = target.replace(":", ".").rpartition(".")[2]
    if target.startswith("snnexp."):
        return json.loads(FORMAT1_NAMES.read_bytes())[group].get(class_name)
    return current_name if GROUPS[group].choices[current_name].__name__ == class_name else None
