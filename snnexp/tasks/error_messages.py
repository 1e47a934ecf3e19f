"""Formatting an exception as one line. No other module of the tasks inspects traceback frames."""

from traceback import extract_tb, walk_tb
from typing import Any

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig
from omegaconf.errors import ConfigAttributeError, MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

from snnexp.errors import SnnexpError, build_unknown_name_error

ConfigError = HydraException | OmegaConfBaseException


def is_user_error(error: BaseException) -> bool:
    """Return whether the input or the environment is at fault. A bug keeps its traceback."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
    if isinstance(error, ValueError) and "".join(modules[-1:]).startswith("hydra."):
        return True  # Hydra raises a plain ValueError for some invalid commands
    return isinstance(error, SnnexpError | ConfigError | YAMLError | OSError | MemoryError)


def format_error(error: BaseException) -> str:
    """Return a one-line message. Hydra's own would advise adding a misspelled key."""
    cause, first_line = error.__cause__, str(error).partition("\n")[0]
    if isinstance(error, SnnexpError):
        return str(error)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return str(build_unknown_name_error(group, name, error.options))
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read {error.override!r}. Write key=value, and quote a value with spaces or "
            """special characters twice: "dataset.path='my data (1).csv'"."""
        )
    if isinstance(cause, OmegaConfBaseException) and cause.full_key in ("encoder", "rule"):
        return _format_unselected_group(cause.full_key, cause.parent_node)
    if isinstance(cause, ConfigAttributeError) and isinstance(cause.parent_node, DictConfig):
        return _format_unknown_setting(str(cause.full_key), cause.parent_node)
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} must be given."
    if first_line.startswith("Ambiguous value"):
        return f"{first_line}. Add -m to sweep over it, or write a list as [a,b]."
    if isinstance(error, HydraException) and cause:
        return f"{first_line.rstrip(':. ')}: {format_error(cause)}"
    if isinstance(error, ConfigError):
        return first_line
    text = " ".join(str(error).split())
    if is_user_error(error):
        return text
    location = (f" ({f.filename}, line {f.lineno})" for f in extract_tb(error.__traceback__)[-1:])
    return f"{type(error).__name__}: {text}{''.join(location)}"


def _format_unselected_group(group: str, config: Any) -> str:
    """A network's default encoder or rule is not in the config, so name its overrides."""
    # The command line imports this module before the slow ones.
    from snnexp.networks.plastic import RuleChoice
    from snnexp.tasks.config import GROUPS, find_class, get_defaults

    network = find_class(GROUPS["network"], config.network)
    if not (issubclass(network, RuleChoice) if group == "rule" else hasattr(network, group)):
        return f"This network takes no {group}=."
    component = GROUPS[group].from_config(getattr(network, group))
    defaults, settings = get_defaults(type(component)), component.get_settings()
    changes = "".join(f" {group}.{k}={v}" for k, v in settings.items() if v != defaults[k])
    return (
        f"To change a setting of the {group}, choose one too. "
        f"The network's default is {group}={component.name}{changes}."
    )


def _format_unknown_setting(full_key: str, section: DictConfig) -> str:
    from snnexp.tasks.config import GROUPS, get_defaults

    group, dot, key = full_key.rpartition(".")
    if full_key == "dataset.path":
        return "This data set takes no dataset.path. Add dataset=table, arrays, images or spikes."
    if group == "network" and key in (*GROUPS, "seed", "workers"):
        return f"Write {key}=, not {full_key}=."
    keys = [f"{group}{dot}{known!s}" for known in section if known != "_target_"]
    choices = GROUPS[group].choices if group in GROUPS else {}
    if owners := sorted(name for name, cls in choices.items() if key in get_defaults(cls)):
        return (
            f"{full_key} is a setting of {group}={' or '.join(owners)}. Add that choice, even for "
            f"a saved model. The command's {group} has: {', '.join(sorted(keys)) or 'none'}."
        )
    if not keys:
        return f"Unknown setting '{full_key}': this {group} has no settings."
    return str(build_unknown_name_error("setting", full_key, keys))
