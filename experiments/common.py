"""What the studies share: running the command, and writing to results/."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parents[1] / "results"
RUNS = RESULTS / "runs"
COMMAND = [sys.executable, "-c", "from snnexp.tasks.cli import main; main()"]


def snnexp(directory: Path, *overrides: str) -> dict[str, Any]:
    """Run or resume a command in `directory`, and return its metrics.

    The command itself skips a finished run, and rejects one of other settings, data or code.
    """
    if status := subprocess.run([*COMMAND, *overrides, f'hydra.run.dir="{directory}"']).returncode:
        sys.exit(status)
    return json.loads((directory / "metrics.json").read_text())


def markdown(rows: list[dict[str, Any]]) -> str:
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def publish(name: str, *paragraphs: str, **figures: str) -> None:
    """Write results/NAME.md, followed by its SVG figures."""
    for figure, svg in figures.items():
        (RESULTS / f"{figure}.svg").write_text(svg)
    links = [f"![{figure.replace('_', ' ')}]({figure}.svg)" for figure in figures]
    text = "\n\n".join(paragraph.strip() for paragraph in (*paragraphs, *links)) + "\n"
    (RESULTS / f"{name}.md").write_text(text)
    print(text)
