"""Extracts the code blocks of the manual, and runs or validates them in this process.

A block with a `title` is written to that file. The comment `<!-- validate only: REASON -->` on the
line before a block marks an example that is validated but not run.
"""

import pkgutil
import re
import shlex
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
BLOCK_PATTERN = re.compile(
    r'^(<!-- validate only: .+ -->\n)?```(\w*)(?: title="(.+?)")?\n((?s:.*?))^```$', re.MULTILINE
)

# Overrides that reduce the size of a command that contains the key. Its own values take precedence.
SIZE_OVERRIDES = {
    "dataset=iris": "network.min_showings=0",
    "network=diehl": "network.n_neurons=10",
    "network=diehl_timing": "network.n_neurons=10 dataset.n_train=20 dataset.n_test=10",
    "network=lsm": "network.grid=[3,3,3]",
    "network=lsnn": "network.n_neurons=10 network.epochs=2 network.min_showings=0",
    "network=scnn": "network.epochs=1 network.n_calibration=10 network.layers=conv4k5s2-pool2 "
    "dataset.n_train=40 dataset.n_test=10",
    "network=evolution": "network.epochs=2",
    "network=synfire": "network.n_groups=3 network.sizes=[90] network.spreads=[1.0]",
    "network=nef": "network.duration=300",
    "network=hopf": "network.duration=300",
    "network=masquelier": "network.seconds=3 network.n_afferents=200",
    "network=reward": "network.trials=10 network.test_trials=4",
    "network=braitenberg": "network.episodes=1",
    "network=grasp": "network.duration=500 dataset=grasps dataset.per_grasp=5",
}
REPLACEMENTS = {"n_trials=40": "n_trials=2", "seed=range(100)": "seed=0"}
# The reports that the tests read. All other commands run with report=false.
REPORT_DIRECTORIES = {"brunel", "trained", "first", "track", "pole"}


class Block(NamedTuple):
    language: str
    filename: str
    text: str
    is_runnable: bool


def extract_blocks(page):
    matches = BLOCK_PATTERN.findall((ROOT / page).read_text(encoding="utf-8"))
    return [Block(language, name, text, not marker) for marker, language, name, text in matches]


def list_pages():
    """Return the repository-relative paths of the pages that contain code blocks."""
    paths = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
    return [path.relative_to(ROOT).as_posix() for path in paths if extract_blocks(path)]


def write_file(block):
    Path(block.filename).parent.mkdir(parents=True, exist_ok=True)
    Path(block.filename).write_text(block.text)


def call_cli(arguments):
    sys.argv = ["snnexp", *arguments]
    pkgutil.resolve_name(PROJECT["scripts"]["snnexp"])()


def reduce_arguments(arguments):
    settings = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
    overrides = " ".join(SIZE_OVERRIDES.get(argument, "") for argument in arguments).split()
    has_report = settings.get("hydra.run.dir") in REPORT_DIRECTORIES
    overrides += ["workers=1", f"report={has_report}"]
    return [item for item in overrides if item.split("=")[0] not in settings] + arguments


def run_command(command, is_runnable):
    for original, replacement in REPLACEMENTS.items():
        command = command.replace(original, replacement)
    match shlex.split(command, comments=True):
        case ["snnexp", *arguments] if is_runnable:
            call_cli(reduce_arguments(arguments))
        case ["snnexp", *arguments]:
            call_cli([*(item for item in arguments if item != "-m"), "--cfg", "job"])
        case ["make", target] if not is_runnable:
            assert re.search(rf"^{target}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
        case ["pip", "install", requirement] if not is_runnable:
            assert set(re.findall(r"\w+", requirement)) <= set(PROJECT["optional-dependencies"])
        case ["python", "-m", module, *_] if not is_runnable:
            assert find_spec(module)
        case _:
            raise ValueError(f"Unsupported example command: {command}")


def run_block(block, namespace):
    """Run `block` in the working directory. The Python blocks of a page share `namespace`."""
    if block.filename:
        write_file(block)
    elif block.language == "sh":
        for command in block.text.replace("\\\n", " ").splitlines():
            run_command(command, block.is_runnable)
    elif block.language == "python":
        # Numba reads the source of a custom cell type from its file.
        path = Path(f"example_{len(list(Path().glob('example_*.py')))}.py").resolve()
        path.write_text(block.text)
        code = compile(block.text, path, "exec")
        if block.is_runnable:
            exec(code, namespace)
    else:
        assert block.language == "text", f"A {block.language!r} block requires a title."
