"""Conversion between Hydra configs and the components that they describe."""

import pkgutil
import sys
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, Self, TypeVar

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigNode, ConfigStore
from omegaconf import DictConfig, OmegaConf

from snnexp.backends.choice import Backend
from snnexp.component import Component
from snnexp.datasets import Dataset
from snnexp.encoders import Encoder
from snnexp.errors import InputError
from snnexp.networks.network import BaseNetwork
from snnexp.networks.plastic import RuleChoice
from snnexp.plasticity import Rule
from snnexp.utils import mpi
from snnexp.utils.hashing import compute_hash

ComponentType = TypeVar("ComponentType", bound=Component)

CONFIG_MODULE = "snnexp.configs"
OPTIONAL_GROUPS: dict[str, type[Component]] = {"encoder": Encoder, "rule": Rule}
GROUPS = {cls.group: cls for cls in (BaseNetwork, Backend, Dataset)} | OPTIONAL_GROUPS
RUN_SETTINGS = {"backend", "encoder", "seed", "workers", "verbose"}  # not under `network.`


def to_dict(node: Any, resolve: bool = True) -> Any:
    """Return a config node as plain dictionaries and lists."""
    return OmegaConf.to_container(node, resolve=resolve)


def get_defaults(cls: type[Component]) -> dict[str, Any]:
    """Return the config node of a class: its `_target_` and the defaults of its settings."""
    node: dict[str, Any] = {"_target_": f"{cls.__module__}.{cls.__qualname__}"}
    top_level_keys = RUN_SETTINGS | {"rule"} if issubclass(cls, RuleChoice) else RUN_SETTINGS
    for field in fields(cls):
        if field.name not in top_level_keys:
            default = field.default if field.default_factory is MISSING else field.default_factory()
            node[field.name] = "???" if default is MISSING else default
    return node


def find_class(base: type[ComponentType], node: DictConfig | dict[str, Any]) -> type[ComponentType]:
    """Import the subclass of `base` that `node._target_` names, also from the working directory."""
    group, target = base.group, node.get("_target_")
    if target is None:
        raise InputError(
            f"The {group} settings name no class. Add {group}=NAME or, to its YAML "
            "file, `defaults: [NAME, _self_]` or `_target_: MODULE.CLASS`."
        )
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that a file such as numba.py shadows nothing
    try:
        cls = pkgutil.resolve_name(str(target))
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"{group}._target_ '{target}' cannot be imported: {error}.") from error
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise InputError(f"{group}._target_ '{target}' is not a subclass of {base.__name__}.")
    return cls


def build_component(base: type[ComponentType], node: DictConfig, **changes: Any) -> ComponentType:
    """Return the validated component that `node` describes, with `changes` applied."""
    settings: Any = OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
    settings.pop("_target_", None)
    return base.from_config(find_class(base, node).create(**settings | changes))


def build_backends(config: DictConfig) -> list[Backend]:
    """Return the distinct `backends`. The one that `backend` also selects has its settings."""
    names = dict.fromkeys(config.backends)
    if config.task == "compare" and len(names) < 2:
        raise InputError("task=compare needs two backends or more: 'backends=[nest,numba]'.")
    selected = build_component(Backend, config.backend)
    return [selected if name == selected.name else Backend.from_config(name) for name in names]


def build_run_settings(config: DictConfig) -> dict[str, Any]:
    """Return the network's parameters that are top-level keys of the config."""
    backend = build_component(Backend, config.backend)
    seed = {} if config.seed is None else {"seed": config.seed}
    settings = {"backend": backend, "workers": config.workers, "verbose": not mpi.get_rank()}
    return settings | seed | _build_optional_components(config)


def preset(name: str, **changes: Any) -> Any:
    """Return the network that `network=NAME` selects on the command line.

    Parameters
    ----------
    name : str
        A network or a preset, such as ``"diehl_paper"``.
    **changes
        Parameters that replace the preset's, such as ``seed=1``.
    """
    with initialize_config_module(CONFIG_MODULE, version_base=None):
        config = compose("config", [f"network={name}"])
    settings = _build_optional_components(config) | changes
    return build_component(BaseNetwork, config.network, **settings)


def _build_optional_components(config: DictConfig) -> dict[str, Any]:
    groups = OPTIONAL_GROUPS.items()
    return {key: build_component(base, config[key]) for key, base in groups if key in config}


def _compute_command_id(*, _root_: DictConfig) -> str:
    """Hash a sweep's command, except `workers` and `n_trials`, which may change on resuming."""
    hydra = to_dict(_root_.hydra, resolve=False)
    overrides = sorted(o for o in hydra["overrides"]["task"] if not o.startswith("workers="))
    sweeper = {key: value for key, value in hydra["sweeper"].items() if key != "n_trials"}
    return compute_hash(overrides, sweeper, hydra["job"]["config_name"])[:10]


class _SharedConfigNode(ConfigNode):
    """Is exempt from the deep copy of the store that starts each composition. `load` copies it."""

    def __deepcopy__(self, memo: dict) -> Self:
        return self


def _register_choices() -> None:
    """Make every component class a Hydra choice, so each default is defined only in its class."""
    store = ConfigStore.instance()
    for group, base in GROUPS.items():
        for name, cls in base.choices.items():
            store.store(name, get_defaults(cls), group)
        store.repo[group] = {k: _SharedConfigNode(**vars(v)) for k, v in store.repo[group].items()}


_register_choices()
OmegaConf.register_new_resolver("command_id", _compute_command_id)
