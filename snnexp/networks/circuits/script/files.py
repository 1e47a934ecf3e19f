"""The files that a script reads, and the private copy of them in which it runs.

The script never works in the user's directory, so no relative path can overwrite a file there.
Copying that whole directory could be unbounded, so only the files that the source names are copied.
"""

import ast
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import translate
from functools import cache
from pathlib import Path

from snnexp.errors import InputError
from snnexp.networks.circuits.script.source import find_seed_lines, parse_script
from snnexp.utils.hashing import compute_hash

MAX_FILE_COUNT, MAX_BYTES = 20_000, 2 * 2**30
MAX_PATH_LENGTH = 255
PLACEHOLDER = re.compile(r"%(\(\w+\))?[-+#0-9.]*[a-zA-Z]|\{[^{}]*\}")
EXTENSION = re.compile(r"\.[A-Za-z]\w*$")
# Each occurrence in one expression ascends one directory, as does `parents[n]` n + 1 times.
ASCENT = re.compile(r"\.parent\b|dirname\(|\.pardir\b|(?<![\w.])\.\.(?![\w.])|parents\[(\d)\]")


@dataclass
class ScriptFiles:
    """A script with the modules and data files that it names. All paths are absolute."""

    script: Path
    root: Path
    """The highest directory that a relative path in the source reaches."""
    trees: dict[Path, ast.Module] = field(default_factory=dict)
    """The syntax trees of the script and of the modules that it imports from under `root`."""
    files: set[Path] = field(default_factory=set)
    directories: set[Path] = field(default_factory=set)

    def compute_content_hash(self) -> str:
        """Hash the relative path and the content of every file."""
        return compute_hash(
            *(
                (path.relative_to(self.root).as_posix(), _hash_file(path, _get_version(path)))
                for path in sorted(self.files)
            )
        )

    def find_seed_locations(self) -> tuple[list[str], list[str]]:
        """Return where the source seeds a generator explicitly, and where from system entropy."""
        explicit, entropy = [], []
        for path, tree in sorted(self.trees.items()):
            explicit_lines, entropy_lines = find_seed_lines(tree)
            explicit += [f"{path.name}:{line}" for line in explicit_lines]
            entropy += [f"{path.name}:{line}" for line in entropy_lines]
        return explicit, entropy

    @contextmanager
    def copy_to(self, directory: Path) -> Iterator[Path]:
        """Copy the files to `directory`, and yield the script's copy.

        Afterwards, the data files that are unchanged and the directories left empty are removed.
        """
        subdirectories = {directory / d.relative_to(self.root) for d in self.directories}
        for subdirectory in subdirectories:
            subdirectory.mkdir(parents=True, exist_ok=True)
        versions = {}
        for path in self.files:
            copy = directory / path.relative_to(self.root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy)
            if path not in self.trees:
                versions[copy] = _get_version(copy)
        try:
            yield directory / self.script.relative_to(self.root)
        finally:
            for copy, version in versions.items():
                if copy.is_file() and _get_version(copy) == version:
                    copy.unlink()
            for subdirectory in sorted(subdirectories, reverse=True):
                with suppress(OSError):
                    subdirectory.rmdir()


def find_script_files(
    script: Path, strings: Iterable[str], data_patterns: list[str] | None
) -> ScriptFiles:
    """Return the files that the source of `script`, its local imports or `strings` name.

    `data_patterns`, if given, are the glob patterns that select the data files instead.
    """
    trees, strings = {script: parse_script(script)}, {*strings, *(data_patterns or ())}
    while True:
        texts = strings.union(*map(_iterate_strings, trees.values()))
        level_count = max([*map(_count_ascents, trees.values()), *map(_count_dots, texts)])
        root = script.parents[min(level_count, len(script.parents) - 1)]
        matcher = _NameMatcher(texts, trees.values(), data_patterns is None)
        found = ScriptFiles(script, root, trees, {script})
        _add_matches(found, root, matcher)
        modules = {p for p in found.files - trees.keys() if matcher.is_module(p)}
        if not modules:
            break
        for module in modules:
            trees[module] = ast.Module([], [])
            with suppress(InputError):  # the script reports it, if it imports this file
                trees[module] = parse_script(module)
    for pattern in data_patterns or ():
        if Path(pattern).is_absolute() or not (matches := list(script.parent.glob(pattern))):
            raise InputError(f"network.files: '{pattern}' matches nothing in {script.parent}.")
        for match in matches:
            _add_tree(found, Path(os.path.normpath(match)))
    if (byte_count := sum(path.stat().st_size for path in found.files)) > MAX_BYTES:
        raise _build_size_error(found, f"{byte_count / 2**30:.1f} GiB", f"{MAX_BYTES >> 30} GiB")
    return found


class _NameMatcher:
    """Decides whether a file or directory name occurs in a script's imports or strings."""

    def __init__(self, texts: set[str], trees: Iterable[ast.Module], finds_data: bool) -> None:
        paths = [Path(t).parts for t in texts if t and not Path(t).is_absolute()]
        self.finds_data = finds_data
        self.components = {part for parts in paths for part in parts}
        # A directory at the end of a path may be listed, or joined to any name.
        self.last_components = {
            parts[-2] if len(parts) > 1 and not _to_glob(parts[-1]).strip("*.") else parts[-1]
            for parts in paths
            if parts
        }
        self.modules = {"__init__"}.union(
            *(name.split(".") for tree in trees for name in iterate_imports(tree)),
            *(text.split(".") for text in texts if re.fullmatch(r"[\w.]+", text)),
        )
        globs = (_to_glob(part) for part in self.components if EXTENSION.search(part))
        self.pattern = re.compile("|".join(map(translate, globs)) or "(?!)")

    def is_module(self, path: Path) -> bool:
        return path.suffix == ".py" and (path.stem in self.modules or path.name in self.components)

    def is_data(self, path: Path) -> bool:
        is_named = path.name in self.components or path.stem in self.components
        return self.finds_data and bool(is_named or self.pattern.match(path.name))


def iterate_imports(tree: ast.Module) -> Iterator[str]:
    """Yield the dotted names that `tree` imports, without the dots of a relative import."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) and node.module else ""
            yield from (prefix + alias.name for alias in node.names)


def _add_matches(found: ScriptFiles, directory: Path, matcher: _NameMatcher) -> None:
    for path in _list_directory(directory):
        if path.is_file():
            if matcher.is_module(path) or matcher.is_data(path):
                found.files.add(path)
        elif path in found.script.parents:
            _add_matches(found, path, matcher)
        elif not _is_input_directory(path):
            continue
        elif matcher.finds_data and path.name in matcher.last_components:
            _add_tree(found, path)
        elif path.name in matcher.components or path.name in matcher.modules:
            found.directories.add(path)
            _add_matches(found, path, matcher)


def _add_tree(found: ScriptFiles, path: Path) -> None:
    if path.is_file():
        found.files.add(path)
        if len(found.files) > MAX_FILE_COUNT:
            raise _build_size_error(found, "too many files", f"{MAX_FILE_COUNT:,}")
    elif _is_input_directory(path):
        found.directories.add(path)
        for child in _list_directory(path):
            if not child.name.startswith("."):
                _add_tree(found, child)


def _list_directory(directory: Path) -> list[Path]:
    with suppress(PermissionError):
        return list(directory.iterdir())
    return []


def _is_input_directory(path: Path) -> bool:
    """Exclude the directories of runs, sweeps and environments, and links to an ancestor."""
    if not path.is_dir() or path.name == "__pycache__":
        return False
    names = {child.name for child in _list_directory(path)}
    is_cycle = path.parent.resolve().is_relative_to(path.resolve())
    return not (names & {".lock", "pyvenv.cfg"} or is_cycle)


def _iterate_strings(node: ast.AST) -> Iterator[str]:
    """Yield the string literals that may be paths, with * for each field of an f-string."""
    if isinstance(node, ast.JoinedStr):
        parts = (str(p.value) if isinstance(p, ast.Constant) else "*" for p in node.values)
        yield "".join(parts)[:MAX_PATH_LENGTH]
    elif isinstance(node, ast.Constant):
        if isinstance(node.value, str) and len(node.value) <= MAX_PATH_LENGTH:
            yield node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from _iterate_strings(child)


def _to_glob(name: str) -> str:
    """Convert the placeholders of a format string, and treat "_w.txt" as the end of a name."""
    pattern = PLACEHOLDER.sub("*", name)
    return pattern if pattern[:1].isalnum() else f"*{pattern}"


def _count_dots(text: str) -> int:
    return text.split("/").count("..")


def _count_ascents(tree: ast.Module) -> int:
    """Estimate how many directories above its own the source reaches from `__file__` or `..`."""
    counts = [0]
    for line in ast.unparse(tree).splitlines():
        count = sum(int(index or 0) + 1 for index in ASCENT.findall(line))
        if "__file__" in line:
            count -= 1  # the first ascent gives the file's own directory
        counts.append(count)
    return max(counts)


def _build_size_error(found: ScriptFiles, size: str, limit: str) -> InputError:
    return InputError(
        f"{found.script.name} names {size} under {found.root} to copy for each run; the limit is "
        f"{limit}. List the inputs, as in 'network.files=[data/*.txt]' or 'network.files=[]', "
        "and give large ones by absolute path."
    )


def _get_version(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@cache
def _hash_file(path: Path, version: tuple[int, int, int]) -> str:
    """`version` only keys the cache, as a sweep hashes the same files for each of its jobs."""
    return compute_hash(path)
