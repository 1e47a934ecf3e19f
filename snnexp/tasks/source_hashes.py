"""Hashes of the source code that determines a job's result. File paths are not hashed."""

import ast
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from snnexp.component import Component
from snnexp.networks.circuits.script.files import iterate_imports
from snnexp.networks.circuits.script.network import Script
from snnexp.tasks.config import GROUPS, build_component, find_class
from snnexp.utils.hashing import compute_hash

SNNEXP_SOURCE_KEY = "snnexp source"
PACKAGE_DIRECTORY = Path(__file__).parents[1]
STDLIB_DIRECTORY = sysconfig.get_path("stdlib")
DYNAMIC_IMPORT = re.compile(rb"import_module|__import__|resolve_name")
DOTTED_NAME = re.compile(r"[A-Za-z_]\w*(?:\.\w+)*")


def compute_package_hash(directory: Path) -> str:
    """Hash the content of every Python file under `directory`."""
    return compute_hash(*sorted(compute_hash(path) for path in directory.rglob("[!.]*.py")))


# Computed on import, so that it identifies the running code even if the files change later.
SNNEXP_SOURCE_HASH = compute_package_hash(PACKAGE_DIRECTORY)


def compute_source_hashes(config: DictConfig) -> dict[str, str]:
    """Hash snnexp, the files of the user's components, and the user's modules that those import."""
    nodes = ((GROUPS[group], config.get(group)) for group in GROUPS)
    classes = [find_class(base, node) for base, node in nodes if node]
    module_names = {
        ancestor.__module__
        for cls in classes
        for ancestor in cls.__mro__
        if issubclass(ancestor, Component) and not ancestor.__module__.startswith("snnexp.")
    }
    files = {getattr(sys.modules.get(name), "__file__", None) for name in module_names}
    # `_target_` may name a class that its module only imports or modifies.
    targets = [config[group]["_target_"] for group in GROUPS if config.get(group)]
    imported = find_user_modules({*module_names, *targets}, config)
    return {
        "code": compute_hash(*sorted(Path(file) for file in files if file)),  # as in format 1
        "imported modules": compute_hash(*sorted(map(compute_hash, imported))),
        SNNEXP_SOURCE_KEY: SNNEXP_SOURCE_HASH,
    } | ({"script files": _compute_script_hash(config)} if issubclass(classes[0], Script) else {})


def _compute_script_hash(config: DictConfig) -> str:
    """Hash the files that a script names, and the user's modules that it imports from elsewhere."""
    files = build_component(Script, config.network).find_files()
    names = {name for tree in files.trees.values() for name in iterate_imports(tree)}
    modules = find_user_modules(names, config, includes_installed=False) - files.files
    return compute_hash(files.compute_content_hash(), *sorted(map(compute_hash, modules)))


def find_user_modules(
    roots: set[str], config: DictConfig, includes_installed: bool = True
) -> set[Path]:
    """Return the files of `roots` and of their transitive imports, except installed libraries.

    The source is parsed, not run, so an import inside a function counts too. With
    `includes_installed`, the packages of `roots` count even if they are installed.
    """
    user_packages = {name.partition(".")[0] for name in roots if includes_installed}
    pending, visited, files = set(roots), set(), set()
    while pending:
        visited.add(name := pending.pop())
        for spec in _iterate_specs(name, user_packages):
            if not spec.has_location or (path := Path(str(spec.origin))) in files:
                continue
            files.add(path)
            source = path.read_bytes() if path.suffix == ".py" else b""
            names = set(_parse_imports(source, spec.parent or ""))
            if DYNAMIC_IMPORT.search(source):  # a setting may name the module
                names.update(DOTTED_NAME.findall(OmegaConf.to_yaml(config)))
            pending |= names - visited
    return files


def _iterate_specs(name: str, user_packages: set[str]) -> Iterator[ModuleSpec]:
    """Yield the specs of a dotted name's packages and module, without importing any."""
    package, *submodules = name.partition(":")[0].split(".")
    spec = None
    with suppress(ImportError, ValueError):
        spec = None if package in ("snnexp", "__main__") else find_spec(package)
    if spec is None:
        return
    location = Path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))
    if package not in user_packages and _is_library(location):
        return
    yield spec
    for submodule in submodules:
        # By its bare name, as the spec of a nested namespace package needs an imported parent.
        child = PathFinder.find_spec(submodule, list(spec.submodule_search_locations or []))
        if child is None:
            return
        child.name, spec = f"{spec.name}.{submodule}", child
        yield spec


def _is_library(path: Path) -> bool:
    is_installed = bool({"site-packages", "dist-packages"} & set(path.parts))
    return is_installed or path.is_relative_to(STDLIB_DIRECTORY)


@cache
def _parse_imports(source: bytes, package: str) -> tuple[str, ...]:
    """Return every dotted name that may be a module that `source` imports."""
    names: list[str] = []
    is_dynamic = DYNAMIC_IMPORT.search(source)
    with suppress(SyntaxError, ValueError):  # the job reports it, if it imports this file
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                prefix = "." * node.level + (f"{node.module}." if node.module else "")
                names += [prefix + alias.name for alias in node.names]
            elif is_dynamic and isinstance(node, ast.Constant) and isinstance(node.value, str):
                names += [node.value] if DOTTED_NAME.fullmatch(node.value.lstrip(".")) else []
    resolved = []
    for name in names:
        with suppress(ImportError):
            resolved.append(resolve_name(name, package))
    return tuple(resolved)
