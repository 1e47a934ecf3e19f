"""The user's YAML files in ./configs. No other module imports `hydra._internal`."""

import re
from pathlib import Path

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf

from snnexp.errors import InputError
from snnexp.tasks.config import GROUPS, find_class, get_defaults

BUILTIN_DIRECTORY = Path(__file__).parents[1] / "configs"
SUFFIXES = (".yaml", ".yml")
# Hydra itself reads the header only if nothing, not even a comment or `---`, precedes it.
PACKAGE_HEADER = re.compile(r"^\s*#\s*@package\s+(\S+)\s*$", re.MULTILINE)


class UserConfigSource(FileConfigSource):
    """A file that names a class gets the class's defaults, so that all can be overridden."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def is_config(self, config_path: str) -> bool:
        # configs/config.yaml may belong to another Hydra application.
        return _remove_suffix(config_path) != "config" and bool(self._find_files(config_path))

    def load_config(self, config_path: str) -> ConfigResult:
        result = self.read_config(config_path)
        node, group = result.config, GROUPS.get(config_path.partition("/")[0])
        if group and isinstance(node, DictConfig) and "_target_" in node:
            cls = find_class(group, node)
            defaults = get_defaults(cls)
            if "defaults" in node:  # a preset supplies what the class inherits
                defaults = {key: value for key, value in defaults.items() if key in vars(cls)}
            result.config = OmegaConf.merge(defaults, node)
        return result

    def read_config(self, config_path: str) -> ConfigResult:
        """Return the file's own settings, without the defaults of its class."""
        path, *duplicates = self._find_files(config_path)
        if duplicates:
            raise InputError(f"{path} and {duplicates[0]} have the same name. Rename one.")
        builtin = get_builtin_path(config_path)
        if builtin.is_file() and builtin.read_bytes() != path.read_bytes():
            raise InputError(
                f"{path} has the name of a built-in preset. Rename it; to extend the preset, "
                f"add `defaults: [{builtin.stem}, _self_]`."
            )
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        node = OmegaConf.load(path)
        if not isinstance(node, DictConfig):
            raise InputError(f"{path} must contain `key: value` pairs; got a list.")
        package = "_global_" if config_path.startswith("experiment/") else None
        if header := PACKAGE_HEADER.search(text):
            package = header[1]
        return ConfigResult(self.provider, self.full_path(), node, {"package": package})

    def _find_files(self, config_path: str) -> list[Path]:
        paths = (Path(self.path, _remove_suffix(config_path) + suffix) for suffix in SUFFIXES)
        return [path for path in paths if path.is_file()]


class UserSearchPath(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        """Precede the built-in presets, so that a name collision is detected, not ignored."""
        if (directory := Path.cwd() / "configs").is_dir():
            url = f"{UserConfigSource.scheme()}://{directory}"
            search_path.prepend("working directory", url, SearchPathQuery(provider="main"))


def register_user_configs() -> None:
    """Make Hydra search ./configs."""
    for plugin in (UserConfigSource, UserSearchPath):
        Plugins.instance().register(plugin)


def get_builtin_path(config_path: str) -> Path:
    """Return the path that a built-in preset of this name would have."""
    return BUILTIN_DIRECTORY / f"{_remove_suffix(config_path)}.yaml"


def _remove_suffix(config_path: str) -> str:
    return re.sub(r"\.ya?ml$", "", config_path)
