"""The top-level settings, and the checks of a config that belong to no component."""

import math
import re
from dataclasses import fields
from typing import Annotated

from omegaconf import DictConfig
from pydantic import Field, NonNegativeInt, PositiveInt

from snnexp.component import Component
from snnexp.errors import InputError, build_unknown_name_error
from snnexp.networks.network import BaseNetwork
from snnexp.networks.plastic import RuleChoice
from snnexp.tasks.config import GROUPS, OPTIONAL_GROUPS, find_class, to_dict

TASKS = ("fit", "evaluate", "predict", "compare", "doctor")
MAX_SEED = 2**32 - 1  # the limit of scikit-learn and of NumPy's legacy generator
# A larger count, duration or rate cannot finish. A time constant may represent infinity.
MAX_MAGNITUDE, MAX_TIME_CONSTANT = 10**8, 1e30


class TopLevelSettings(Component, group="config"):
    """The settings outside any section. Their defaults are in configs/config.yaml."""

    task: str
    """What to run: fit (train and test), evaluate, predict, compare or doctor."""
    model: object
    """Path of a saved model.npz. Required by evaluate and predict; fit trains it further."""
    backends: Annotated[list[str], Field(min_length=1)]
    """The backends that task=compare runs on, or that task=doctor checks."""
    seed: NonNegativeInt | None
    """Seed of every random stream. null is 0 for a new model; a saved model keeps its own."""
    workers: PositiveInt | None
    """Maximum number of cores to use. null uses all of them."""
    report: bool
    """Whether to write report.html, its figures, spikes.nix and recordings.npz."""


def validate_top_level(config: DictConfig, hydra_config: DictConfig) -> None:
    """Reject a top-level key that is unknown, invalid or without effect."""
    keys = {field.name for field in fields(TopLevelSettings)}
    for key in map(str, config.keys() - keys - GROUPS.keys()):
        text = str([to_dict(node, resolve=False) for node in (config, hydra_config)])
        if not re.search(rf"\$\{{[^}}]*\b{re.escape(key)}\b", text):  # used by no interpolation
            raise build_unknown_name_error("top-level setting", key, [*keys, *GROUPS])
    if config.task not in TASKS:
        raise build_unknown_name_error("task", config.task, TASKS)
    values = to_dict(config)
    try:
        TopLevelSettings(**{key: values.get(key) for key in keys}).validate_parameters()
    except InputError as error:
        raise InputError(str(error).removeprefix("config.")) from None
    for group, base in GROUPS.items():
        if isinstance(section := values.get(group), str):
            raise InputError(
                f"`{group}: {section}` does not select a {group}. In a YAML file, write "
                f"`defaults: [override /{group}: {section}]`."
            )
        if not isinstance(section, dict) and (group in config or group not in OPTIONAL_GROUPS):
            raise build_unknown_name_error(group, section, base.choices)
    for key in ("backend", "workers", "seed", "encoder"):
        is_shadowed = key in ("backend", "workers") or config.get(key) is not None
        if key in config.network and is_shadowed:
            raise InputError(f"network.{key} has no effect. Set the top-level key {key} instead.")
    if "rule" in config and config.model is None:
        validate_accepts_rule(find_class(BaseNetwork, config.network))


def validate_magnitudes(config: DictConfig) -> None:
    """Reject numbers that would overflow, exhaust the memory or never finish."""
    if (config.seed or 0) > MAX_SEED:
        raise InputError(f"seed must be at most {MAX_SEED:,}; got {config.seed}.")
    for group in ("network", *OPTIONAL_GROUPS):
        for key, value in to_dict(config[group]).items() if group in config else ():
            limit = MAX_TIME_CONSTANT if "tau" in str(key) else MAX_MAGNITUDE
            limit = MAX_SEED if str(key).endswith("seed") else limit
            for number in value if isinstance(value, list) else [value]:
                if isinstance(number, int | float) and limit < abs(number) < math.inf:
                    raise InputError(
                        f"{group}.{key} must be at most {limit:,} in magnitude; got {number}."
                    )


def validate_accepts_rule(network: type[BaseNetwork]) -> None:
    """Reject `rule=` for a network whose learning rule is fixed."""
    if not issubclass(network, RuleChoice):
        choices = BaseNetwork.choices.items()
        names = ", ".join(sorted(name for name, cls in choices if issubclass(cls, RuleChoice)))
        raise InputError(f"network={network.name} takes no rule=. Remove it, or use: {names}.")
