"""The settings section of `--help`, which configs/hydra/help/snnexp.yaml interpolates."""

import json
from textwrap import wrap

from omegaconf import DictConfig, OmegaConf

from snnexp.component import Component
from snnexp.tasks.config import GROUPS, find_class, to_dict
from snnexp.tasks.validation import TopLevelSettings


def format_settings(*, _root_: DictConfig) -> str:
    """Return each setting of the composed config with its value and description."""
    config = to_dict(_root_, resolve=False)
    sections = [_format_section(TopLevelSettings, config, "")]
    for group, base in GROUPS.items():
        if section := config.get(group):
            cls = find_class(base, section)
            sections.append(f"{group}={cls.name}\n{_format_section(cls, section, f'{group}.')}")
    return "\n".join(sections).replace("$", "$$")  # Hydra passes it to string.Template


def _format_section(cls: type[Component], values: dict[str, object], prefix: str) -> str:
    lines = []
    for key, description in cls.get_setting_descriptions().items():
        if key in values:
            lines.append(f"  {prefix}{key}: {json.dumps(values[key], ensure_ascii=False)}")
            lines += [f"      {line}" for line in wrap(description, 90)]
    return "".join(f"{line}\n" for line in lines)


OmegaConf.register_new_resolver("settings_help", format_settings)
