"""Which settings of a composed config were set explicitly, and by what.

The values cannot tell: a setting that a YAML file sets to its default is still explicit.
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode
from omegaconf import DictConfig

from snnexp.tasks.config import CONFIG_MODULE, to_dict
from snnexp.tasks.user_configs import UserConfigSource, get_builtin_path


class Origin(Enum):
    """Where an explicit setting comes from."""

    CLASS_FILE = auto()  # a network, encoder or rule file whose `_target_` is the user's class
    PRESET = auto()  # a built-in network preset
    FILE = auto()  # any other YAML file, such as an experiment
    OVERRIDE = auto()


def find_origins(hydra_config: DictConfig) -> dict[str, Origin]:
    """Return the origin of each explicit key: `dataset` for a choice, `dataset.path` for a setting.

    `hydra_config` is the `hydra` section of the composed config.
    """
    loader = GlobalHydra.instance().config_loader()
    overrides = to_dict(hydra_config.overrides, resolve=False)
    defaults_list = loader.compute_defaults_list(
        hydra_config.job.config_name, overrides["hydra"] + overrides["task"], RunMode.RUN
    )
    origins = dict.fromkeys(defaults_list.overrides.override_choices, Origin.FILE)
    for default in defaults_list.defaults:
        path = str(default.config_path)
        source = next((s for s in loader.get_sources() if s.is_config(path)), None)
        if source is None or source.provider == "schema" or path.startswith("hydra/"):
            continue
        if default.primary and source.path == CONFIG_MODULE:
            continue
        read = source.read_config if isinstance(source, UserConfigSource) else source.load_config
        settings = to_dict(read(path).config, resolve=False)
        settings.pop("defaults", None)
        keys = _iterate_keys(default.package or "", settings)
        origins |= dict.fromkeys(keys, _classify_file(path, settings))
    for override in defaults_list.config_overrides:
        if not override.is_hydra_override():
            keys = _iterate_keys(override.key_or_group, override.value())
            origins |= dict.fromkeys(keys, Origin.OVERRIDE)
    choices = {key.removesuffix("._target_"): origins[key] for key in origins if "._target_" in key}
    return {key: origin for key, origin in origins.items() if "._target_" not in key} | choices


def _classify_file(config_path: str, settings: dict[str, Any]) -> Origin:
    if not str(settings.get("_target_", "snnexp.")).startswith("snnexp."):
        return Origin.CLASS_FILE
    is_preset = config_path.startswith("network/") and get_builtin_path(config_path).is_file()
    return Origin.PRESET if is_preset else Origin.FILE


def _iterate_keys(key: str, value: Any) -> Iterator[str]:
    """Yield dotted keys, truncated to `section.setting`."""
    if isinstance(value, dict) and "." not in key:
        for name, inner in value.items():
            yield from _iterate_keys(f"{key}.{name}".lstrip("."), inner)
    else:
        yield ".".join(key.split(".")[:2])
