"""Inspecting a script's syntax tree, and compiling it with replaced constants."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from types import CodeType
from typing import Any

from snnexp.errors import InputError, build_unknown_name_error

OVERRIDE_FUNCTION = "__snnexp_override__"
# Calls whose first argument is a seed. Without one, these draw from the operating system.
ENTROPY_CALLS = {"default_rng", "RandomState", "Random", "SeedSequence", "seed"}
SEED_CALLS = {*ENTROPY_CALLS, "NumpyRNG", "NativeRNG", "GSLRNG"}
PLOT_BACKEND_CALL = re.compile(r"(matplotlib|mpl)\.use|.*\bswitch_backend")


def parse_script(path: Path) -> ast.Module:
    """Return the syntax tree of `path`, or raise InputError with the line of a syntax error."""
    try:
        return ast.parse(path.read_bytes(), path)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno or 1}: SyntaxError: {error.msg}") from error


def get_call_name(node: ast.AST) -> str | None:
    """Return the last component of the called name, or None if `node` is not a call."""
    if not isinstance(node, ast.Call):
        return None
    return getattr(node.func, "attr", getattr(node.func, "id", None))


def find_seed_lines(tree: ast.Module) -> tuple[list[int], list[int]]:
    """Return the lines that seed a generator explicitly, and those that use system entropy."""
    explicit_lines, entropy_lines = [], []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and (name := get_call_name(node)) in SEED_CALLS:
            seeds = [*node.args[:1], *(k.value for k in node.keywords if k.arg != "parallel_safe")]
            if any(ast.unparse(seed) != "None" for seed in seeds):
                explicit_lines.append(node.lineno)
            elif name in ENTROPY_CALLS:
                entropy_lines.append(node.lineno)
    return sorted(set(explicit_lines)), sorted(set(entropy_lines))


def expects_simulator_argument(tree: ast.Module) -> bool:
    """Return whether the script imports the simulator that its first argument names."""
    source = ast.unparse(tree)
    if any(get_call_name(node) == "get_simulator" for node in ast.walk(tree)):
        return True
    has_computed_import = re.search(r"(pyNN|snnexp\.backends)\.[%{'\"]", source)
    reads_argument = re.search(r"get_script_args\(|argv\[|add_argument\('(sim|backend)", source)
    return bool(has_computed_import and reads_argument)


def validate_overrides(tree: ast.Module, parameters: dict[str, Any]) -> None:
    """Reject a name that is not a module-level constant, and a value of another type."""
    values: dict[str, ast.expr | None] = {}
    for _, assignment, names in _iterate_assignments(tree.body):
        values |= dict.fromkeys(names, assignment.value if _is_simple(assignment) else None)
    for name, value in parameters.items():
        if name not in values:
            raise build_unknown_name_error("constant in network.parameters", name, values)
        node = values[name]
        if isinstance(node, ast.Dict) and None not in node.keys and isinstance(value, dict):
            keys = [key.value for key in node.keys if isinstance(key, ast.Constant)]
            if len(keys) == len(node.keys):
                apply_override(name, dict.fromkeys(keys), value)
        elif node and isinstance(value, str) and isinstance(_get_literal(node), int | float):
            raise InputError(
                f"network.parameters.{name} replaces {ast.unparse(node)}, so it must not be "
                f"a string; got {value!r}."
            )


def apply_override(name: str, original: Any, value: Any) -> Any:
    """Return the replacement of `original`. A dictionary `value` replaces only its own keys."""
    if isinstance(original, dict) and isinstance(value, dict):
        for key in value.keys() - original.keys():
            kind = f"key of network.parameters.{name}"
            raise build_unknown_name_error(kind, key, map(str, original))
        changes = {k: apply_override(f"{name}.{k}", original[k], v) for k, v in value.items()}
        return original | changes
    if isinstance(original, float) and type(value) is int:
        return float(value)
    is_tuple = isinstance(original, tuple) and isinstance(value, list)
    return tuple(value) if is_tuple else deepcopy(value)


def compile_script(path: Path, parameters: dict[str, Any], plot_backend: str) -> CodeType:
    """Compile `path` with `parameters` in place of its constants. Line numbers are preserved.

    The code needs `apply_override` as the global `OVERRIDE_FUNCTION`.
    """
    tree = parse_script(path)
    for block, assignment, names in list(_iterate_assignments(tree.body)):
        for name in parameters.keys() & names:
            statement = ast.parse(
                f"{name} = {OVERRIDE_FUNCTION}({name!r}, {name}, {parameters[name]!r})"
            ).body[0]
            for node in ast.walk(statement):
                ast.copy_location(node, assignment)
            block.insert(block.index(assignment) + 1, statement)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and PLOT_BACKEND_CALL.fullmatch(ast.unparse(node.func)):
            node.args, node.keywords = [ast.copy_location(ast.Constant(plot_backend), node)], []
    return compile(tree, path, "exec", dont_inherit=True)


def _iterate_assignments(
    block: list[ast.stmt],
) -> Iterator[tuple[list[ast.stmt], ast.Assign | ast.AnnAssign, set[str]]]:
    """Yield each assignment outside functions and loops, with its block and the names it defines.

    An update such as `g = 2 * g` defines nothing, so it applies to the replaced value.
    """
    for node in block:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            names = [child for child in ast.walk(node) if isinstance(child, ast.Name)]
            stored = {name.id for name in names if isinstance(name.ctx, ast.Store)}
            loaded = {name.id for name in names if isinstance(name.ctx, ast.Load)}
            yield block, node, stored - loaded
        elif isinstance(node, ast.If | ast.With | ast.Try):
            for field in ("body", "orelse", "finalbody"):
                yield from _iterate_assignments(getattr(node, field, []))
            for handler in getattr(node, "handlers", []):
                yield from _iterate_assignments(handler.body)


def _is_simple(assignment: ast.Assign | ast.AnnAssign) -> bool:
    targets = assignment.targets if isinstance(assignment, ast.Assign) else [assignment.target]
    return all(isinstance(target, ast.Name) for target in targets)


def _get_literal(node: ast.expr) -> Any:
    with suppress(ValueError, TypeError):
        return ast.literal_eval(node)
    return None
